"""The expressions of emitted Python."""

from tilewright.lowering.emit.python.code import SUM, Code, fill


def test_braces_in_an_operand_are_not_read_as_fields():
    """The text of a user's op may have some, and goes into the line of its user."""
    operands = [Code("twice(x, {0: 2})"), Code("y + len('{t}')", SUM)]
    assert (
        fill("f({0}, {1}.to({t}))", operands, t="i8").text == "f(twice(x, {0: 2}), (y + len('{t}')).to(i8))"
    )
