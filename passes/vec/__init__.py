"""`legalize-simd` and its parts."""
