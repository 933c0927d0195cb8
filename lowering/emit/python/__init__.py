"""What the emitters of Python share: its text, its operators, the emitted file, and host code."""
