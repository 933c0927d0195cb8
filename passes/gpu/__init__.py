"""Passes on `tix` for GPUs."""
