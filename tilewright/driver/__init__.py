"""From a source and its options to emitted code, through the cache."""
