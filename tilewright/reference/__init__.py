"""The NumPy interpreter that defines what each op means."""
