"""Creates ops of any dialect, and writes and recognises merge regions."""
