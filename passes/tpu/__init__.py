"""Passes for Pallas on a TPU."""
