"""Which attributes and properties an upstream op may carry, so that none with a meaning is dropped.

A property is always part of an op's meaning, so it must be listed here, even if xDSL or a later MLIR defines
it. An entry of the attribute dictionary is a user's note, unless MLIR knows its name or its prefix.
"""

from xdsl.dialects.builtin import IntegerAttr, i32
from xdsl.ir import Attribute, Operation
from xdsl.irdl import IRDLOperation
from xdsl.utils.exceptions import VerifyException

from tilewright.dialects.upstream import DIALECT_NAMES

HONOURED = frozenset({
    "callee", "case_operand_segments", "case_values", "cases", "cast", "dilations", "dim", "dimensions",
    "function_type", "indexing_maps", "iterator_types", "kind", "map", "msg", "operandSegmentSizes",
    "permutation", "predicate", "reassociation", "scatter_dims", "static_high", "static_low",
    "static_offsets", "static_output_shape", "static_sizes", "static_strides", "strides", "sym_name",
    "value", "constant", "dimension", "gather_dims", "initial_value", "inner_dims_pos", "outer_dims_perm",
    "static_inner_tiles", "staticLowerBound", "staticStep", "staticUpperBound",
})  # fmt: skip
"""Where the op defines them, the interpreter and the lowering follow these, or refuse the whole op."""

ONLY: dict[str, tuple[Attribute, str]] = {"roundingmode": (IntegerAttr(0, i32), "to_nearest_even")}
"""The one value of these that is supported, and its name."""

HARMLESS = frozenset({
    # Promises and permissions
    "fastmath", "isExact", "nonNeg", "overflowFlags", "read_only", "restrict", "unique", "writable",
    # Notes and hints that change no value, from MLIR and from exporters
    "arg_attrs", "branch_weights", "debug_name", "doc", "library_call", "lowering_config", "no_inline",
    "nofold", "note", "res_attrs", "sym_visibility", "xla_shape", "alignment",
    "mapping", "nontemporal",
    # What our own passes leave on `scf.for` and on math functions
    "approximate", "stages", "unroll",
})  # fmt: skip

_OF_GLOBALS = ("name", "type")
"""Honoured as properties, and common as the names of notes."""
_ADVICE = {"unsignedCmp": "extend the bounds with arith.extui, and compare them as signed"}
_NAMES_WITH_MEANING = frozenset({*HONOURED, *ONLY, *_ADVICE, "denormal"})
# A data layout can change the width of `index`.
_PREFIXES_WITH_MEANING = frozenset({*DIALECT_NAMES, "dlti"})


def separate_properties(op: Operation) -> None:
    """Moves each entry to where the op keeps it, among its properties or in its attribute dictionary.

    MLIR also reads a property from the dictionary, where xDSL would leave it unseen.
    """
    if not (op.attributes or op.properties) or not _is_upstream(op):
        return
    assert isinstance(op, IRDLOperation)
    defined = op.get_irdl_definition().properties
    for name in [name for name in op.attributes if name in defined]:
        value = op.attributes.pop(name)
        if op.properties.get(name) not in (None, value, defined[name].default_value):
            raise VerifyException(f"has two values for '{name}': {op.properties[name]} and {value}")
        op.properties[name] = value
    for name in [name for name in op.properties if name in HARMLESS and name not in defined]:
        op.attributes[name] = op.properties.pop(name)


def verify_attributes(op: Operation) -> None:
    if not (op.attributes or op.properties) or not _is_upstream(op):
        return
    assert isinstance(op, IRDLOperation)
    for name, value in op.properties.items():
        if name not in op.get_irdl_definition().properties:
            raise _unsupported(name)
        if name in ONLY:
            if value != ONLY[name][0]:
                raise VerifyException(f"supports '{name}' only as {ONLY[name][1]}")
        elif name not in HONOURED and name not in HARMLESS and name not in _OF_GLOBALS:
            raise _unsupported(name)
    for name in op.attributes:
        if name not in HARMLESS and not _is_note(name):
            raise _unsupported(name)


def meaningful_attributes(op: Operation) -> dict[str, Attribute]:
    entries = {name: value for name, value in op.attributes.items() if not _is_note(name)} | op.properties
    return {name: value for name, value in entries.items() if name not in HARMLESS}


def _is_upstream(op: Operation) -> bool:
    return isinstance(op, IRDLOperation) and op.name.partition(".")[0] in DIALECT_NAMES


def _is_note(name: str) -> bool:
    prefix, dot, _ = name.partition(".")
    return prefix not in _PREFIXES_WITH_MEANING if dot else name not in _NAMES_WITH_MEANING


def _unsupported(name: str) -> VerifyException:
    advice = _ADVICE.get(
        name, "if it is only a note, delete it or give it a prefix of your own, as in 'my.note'"
    )
    return VerifyException(f"has the attribute '{name}', which is not supported: {advice}")
