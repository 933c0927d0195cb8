"""Passes by name, pipelines of them, and how they run."""
