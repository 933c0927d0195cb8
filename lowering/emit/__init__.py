"""The emitters, which print lowered IR as source code."""
