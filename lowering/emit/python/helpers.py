"""Definitions that host code may need on any target, by name."""

HOST_HELPERS = {
    "CheckFailed": """
class CheckFailed(Exception):
    def __init__(self, check):
        super().__init__(FAILURES[check])
        self.check = check
""",
    "wrap": '''
def wrap(number, bits):
    """The signed integer of that width."""
    return (number + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)
''',
    "quotient": '''
def quotient(a, b):
    """Rounds toward zero; x / 0 is 0."""
    return b and abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
''',
}
