"""Builds `tix` programs from Python. `tilewright.builder` has the public names."""
