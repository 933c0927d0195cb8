"""Analyses and rewrites within a dialect."""
