"""Facts about hardware. Nothing here imports xDSL."""
