"""A dialect, patterns and a target that plug into Tilewright."""
