"""Short paths to what xDSL does generically: making, placing and walking ops, and asking about types.

Lowering spends most of its time in these. They touch xDSL's private fields, as the mended parser and printer
do, so the package pins xDSL's minor version; `tests/unit/test_nodes.py` holds each path to xDSL's own.
"""

import functools
from abc import ABCMeta
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from xdsl.dialects.builtin import UNKNOWN_LOC, DenseIntOrFPElementsAttr, FileLineColLoc, IntAttr, StringAttr
from xdsl.ir import Attribute, Block, Operation, OpResult, Region, SSAValue, SSAValues, Use
from xdsl.irdl import IRDLOperation, OptionalDef

OpT = TypeVar("OpT", bound=Operation)
T = TypeVar("T")
_REMEMBERED = 4096


class _PlainChecks(ABCMeta):
    __instancecheck__ = type.__instancecheck__


class OwnOp(IRDLOperation, metaclass=_PlainChecks):
    """`isinstance` against an abstract class asks Python code about virtual subclasses, which ops lack."""


def remembered(question: Callable[[Attribute], T]) -> Callable[[Attribute], T]:
    """Caches a pure function of an attribute by its identity, since hashing one walks all of its parts."""
    answers: dict[int, tuple[Attribute, T]] = {}

    @functools.wraps(question)
    def ask(attribute: Attribute) -> T:
        if (known := answers.get(id(attribute))) is None:
            if isinstance(attribute, DenseIntOrFPElementsAttr):
                return question(attribute)  # Weights must not outlive their module.
            if len(answers) > _REMEMBERED:
                answers.clear()
            known = answers[id(attribute)] = attribute, question(attribute)
        return known[1]

    return ask


class _Key(int):
    """Hashes as fast as a number, and is equal where its attribute is."""

    attribute: Attribute
    __hash__ = int.__hash__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Key) and self.attribute == other.attribute


@remembered
def key_of(attribute: Attribute) -> Hashable:
    """Stands for `attribute` in the key of a dictionary."""
    key = _Key(hash(attribute))
    key.attribute = attribute
    return key


def file_position(filename: StringAttr, line: int, column: int) -> FileLineColLoc:
    position = object.__new__(FileLineColLoc)
    position.__dict__.update(filename=filename, line=_number(line), column=_number(column))
    return position


_number = functools.lru_cache(maxsize=_REMEMBERED)(IntAttr)


@functools.cache
def _default_properties(op_type: type[Operation]) -> dict[str, Attribute]:
    defined = op_type.get_irdl_definition().properties if issubclass(op_type, IRDLOperation) else {}
    return {
        name: definition.default_value
        for name, definition in defined.items()
        if definition.default_value is not None and not isinstance(definition, OptionalDef)
    }


def initialize(
    op: OpT,
    operands: Iterable[SSAValue] = (),
    result_types: Sequence[Attribute] = (),
    properties: dict[str, Attribute] | None = None,
    regions: Iterable[Region] = (),
) -> OpT:
    """As `Operation.__init__`. The op keeps `properties`."""
    values, uses = SSAValues(operands), list[Use]()
    for position, value in enumerate(values):
        first = value.first_use
        use = value.first_use = Use(op, position, None, first)
        if first is not None:
            first._prev_use = use
        uses.append(use)
    op._operands, op._operand_uses = values, tuple(uses)
    op.results = SSAValues([OpResult(type_, op, position) for position, type_ in enumerate(result_types)])
    op.properties, op.attributes, op.location = properties or {}, {}, UNKNOWN_LOC
    for name, default in _default_properties(type(op)).items():
        op.properties.setdefault(name, default)
    for region in regions:
        op.add_region(region)
    return op


def create(
    op_type: type[OpT],
    operands: Iterable[SSAValue] = (),
    result_types: Sequence[Attribute] = (),
    properties: dict[str, Attribute] | None = None,
    regions: Iterable[Region] = (),
) -> OpT:
    return initialize(op_type.__new__(op_type), operands, result_types, properties, regions)


def copy_of(op: OpT, mapping: dict[SSAValue, SSAValue]) -> OpT:
    """As `Operation.clone`, for regions of at most one block."""
    operands = [mapping.get(value, value) for value in op._operands]
    twin = create(type(op), operands, [result._type for result in op.results], op.properties.copy())
    twin.attributes, twin.location = op.attributes.copy(), op.location
    for region in op.regions:
        twin.add_region(Region([_copy_of_block(block, mapping) for block in region.blocks]))
    for result, new in zip(op.results, twin.results, strict=True):
        mapping[result], new._name = new, result._name
    return twin


def _copy_of_block(block: Block, mapping: dict[SSAValue, SSAValue]) -> Block:
    twin = Block(arg_types=block.arg_types)
    for argument, new in zip(block.args, twin.args, strict=True):
        mapping[argument], new._name, new.location = new, argument._name, argument.location
    for op in ops_of(block):
        link(copy_of(op, mapping), twin, None)
    return twin


def link(op: Operation, block: Block, anchor: Operation | None) -> None:
    """Puts a detached op ahead of `anchor`, or at the end of `block`."""
    assert op.parent is None and (anchor is None or anchor.parent is block)
    previous = block._last_op if anchor is None else anchor._prev_op
    op.parent, op._prev_op, op._next_op = block, previous, anchor
    if previous is None:
        block._first_op = op
    else:
        previous._next_op = op
    if anchor is None:
        block._last_op = op
    else:
        anchor._prev_op = op


def operands_of(op: Operation) -> tuple[SSAValue, ...]:
    """The operands as they are now, where `op.operands` is a view."""
    return tuple(op._operands)


def ops_of(block: Block) -> list[Operation]:
    """The block's own ops as they are now."""
    found, op = [], block._first_op
    while op is not None:
        found.append(op)
        op = op._next_op
    return found


def blocks_of(op: Operation) -> list[Block]:
    found = []
    for region in op.regions:
        block = region._first_block
        while block is not None:
            found.append(block)
            block = block._next_block
    return found


def walk(root: Operation | Block) -> list[Operation]:
    """As `root.walk()`, but the ops as they are now."""
    found: list[Operation] = []
    if isinstance(root, Block):
        _collect(root, found)
    else:
        found.append(root)
        for block in blocks_of(root):
            _collect(block, found)
    return found


def _collect(block: Block, found: list[Operation]) -> None:
    op = block._first_op
    while op is not None:
        found.append(op)
        if op.regions:
            for inner in blocks_of(op):
                _collect(inner, found)
        op = op._next_op
