"""The parts of `form-tma`."""
