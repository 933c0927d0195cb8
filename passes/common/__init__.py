"""Passes on `tix` for every target."""
