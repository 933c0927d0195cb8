"""Passes on `tile`."""
