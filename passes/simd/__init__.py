"""The steps of `legalize-simd`."""
