"""Toolchain, cache, argument checks and launch. Nothing here imports xDSL."""
