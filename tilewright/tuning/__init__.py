"""Searches for faster configurations of kernels, and keeps the winners in a record."""
