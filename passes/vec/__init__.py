"""Passes on `vec`: `place-buffers`, and `legalize-simd` with its parts."""
