"""Passes on `tix` for CPUs."""
