"""What callers see in an integer argument or result: `%x: tensor<8xi8> {tix.element = ui8}`."""

from collections.abc import Iterable, Mapping

from xdsl.dialects import builtin
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IntegerType, Signedness
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute
from xdsl.utils.exceptions import VerifyException

from tilewright.dialects.common.scalar import ELEMENT_TYPES, element_type
from tilewright.element_types import HELD_AS

ELEMENT = "tix.element"
OUTER_TYPES: dict[str, Attribute] = {
    **{f"ui{bits}": IntegerType(bits, Signedness.UNSIGNED) for bits in (8, 16, 32, 64)},
    "f8E4M3FN": builtin.Float8E4M3FNType(),
    "f8E5M2": builtin.Float8E5M2Type(),
    "f8E4M3FNUZ": builtin.Float8E4M3FNUZType(),
    "f8E5M2FNUZ": builtin.Float8E5M2FNUZType(),
}
_NAMES = {type_: name for name, type_ in OUTER_TYPES.items()}


def outer_name(type_: Attribute) -> str | None:
    """The name of its element type, if our dialects hold that as bits."""
    return _NAMES.get(element_type(type_))


def marks_in(entries: Iterable[DictionaryAttr] | None, name: str) -> dict[int, Attribute]:
    return {number: entry.data[name] for number, entry in enumerate(entries or ()) if name in entry.data}


def with_marks(
    entries: ArrayAttr[DictionaryAttr] | None, count: int, name: str, marks: Mapping[int, Attribute]
) -> ArrayAttr[DictionaryAttr] | None:
    """The attributes of `count` arguments or results, which keep those that they have."""
    if not marks:
        return entries
    old = [dict(entry.data) for entry in entries or ()]
    old += [{}] * (count - len(old))
    return ArrayAttr(
        DictionaryAttr(entry | ({name: marks[n]} if n in marks else {})) for n, entry in enumerate(old)
    )


def outer_elements(entries: Iterable[DictionaryAttr] | None) -> dict[int, str]:
    return {number: _NAMES[mark] for number, mark in marks_in(entries, ELEMENT).items()}


def mark_elements(function: FuncOp, arguments: Iterable[str | None], results: Iterable[str | None]) -> None:
    """Takes the element type of each. Those that our dialects have need no mark."""

    def marked(
        entries: ArrayAttr[DictionaryAttr] | None, names: list[str | None]
    ) -> ArrayAttr[DictionaryAttr] | None:
        marks = {number: OUTER_TYPES[name] for number, name in enumerate(names) if name in OUTER_TYPES}
        return with_marks(entries, len(names), ELEMENT, marks)

    function.arg_attrs = marked(function.arg_attrs, list(arguments))
    function.res_attrs = marked(function.res_attrs, list(results))


def verify_elements(function: FuncOp) -> None:
    signature = function.function_type
    sides = (
        ("argument", function.arg_attrs, signature.inputs),
        ("result", function.res_attrs, signature.outputs),
    )
    for noun, entries, types in sides:
        for number, mark in marks_in(entries, ELEMENT).items():
            if mark not in _NAMES:
                raise VerifyException(
                    f"expected one of {', '.join(OUTER_TYPES)} as '{ELEMENT}', found {mark}"
                )
            holder = HELD_AS[_NAMES[mark]]
            if number >= len(types) or element_type(types.data[number]) != ELEMENT_TYPES[holder]:
                raise VerifyException(f"expected {noun} {number} to hold its {mark} as {holder}")
