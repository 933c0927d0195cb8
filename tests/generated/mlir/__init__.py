"""Random programs, and the means to check them. `docs/testing.md` describes `tests/fuzz.py`."""
