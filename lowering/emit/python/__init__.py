"""What the emitters of Python share: its text, the emitted file, and the printer of host code."""
