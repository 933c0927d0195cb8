"""Creates ops at a place in a function, each with a source location."""

import copy
from collections.abc import Sequence
from typing import Self, TypeVar, cast

from xdsl.dialects import scf
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, IntegerType, LocationAttr, StringAttr, i1, i64
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from tilewright.dialects import tix, vec
from tilewright.dialects.common.scalar import (
    OP_NAMES,
    PREDICATES,
    FloatType,
    Number,
    element_type,
    index,
    wrap,
)
from tilewright.dialects.tix.functions import FUNCTION_OPS
from tilewright.dialects.upstream import op_class

OpT = TypeVar("OpT", bound=Operation)
_TIX_FUNCTIONS: dict[str, type[Operation]] = {op.name: op for op in FUNCTION_OPS}


class Builder:
    """Inserts before `anchor`, or at the end of `block`. The block must already be inside a function.

    Constants and the sizes of arguments go to the top of the function, where they dominate every use.
    Builders derived with `before`, `at_end` and `at_start` share them.
    """

    def __init__(self, block: Block, anchor: Operation | None, location: LocationAttr) -> None:
        self.block = block
        self.anchor = anchor
        self.location = location
        self._entry = entry_block(block)
        self._shared: dict[object, SSAValue] = {}

    @classmethod
    def ahead_of(cls, op: Operation) -> Self:
        return cls(cast(Block, op.parent), op, op.location)

    def before(self, op: Operation) -> Self:
        """A builder that inserts before `op` and gives new ops its location."""
        moved = self._moved(cast(Block, op.parent), op)
        moved.location = op.location
        return moved

    def after(self, op: Operation) -> Self:
        moved = self.before(op)
        moved.anchor = op.next_op
        return moved

    def at_end(self, block: Block) -> Self:
        return self._moved(block, None)

    def at_start(self, block: Block) -> Self:
        return self._moved(block, block.first_op)

    def _moved(self, block: Block, anchor: Operation | None) -> Self:
        moved = copy.copy(self)
        moved.block, moved.anchor = block, anchor
        return moved

    def insert(self, op: OpT) -> OpT:
        """Places a new op and gives it the builder's location."""
        op.location = self.location
        return self.place(op)

    def place(self, op: OpT) -> OpT:
        """Places a detached or cloned op, which keeps its own location."""
        if self.anchor is None:
            self.block.add_op(op)
        else:
            self.block.insert_op_before(op, self.anchor)
        return op

    def constant(self, number: Number, type_: Attribute = index) -> SSAValue:
        """A scalar constant, or a splat of it when `type_` is a vector."""
        element = element_type(type_)
        if (lanes := vec.lanes_of(type_)) is not None:
            return self.splat(self.constant(number, element), lanes)
        attribute: Attribute
        if isinstance(element, FloatType):
            attribute = FloatAttr(float(number), element)
        else:
            attribute = IntegerAttr(wrap(int(number), element), cast(IntegerType, element))
        if (value := self._reuse(attribute)) is None:
            op = op_class("arith.constant").create(result_types=[element], properties={"value": attribute})
            value = self._share(attribute, op)
            value.name_hint = f"c{number}" if element == index else "cst"
        return value

    def argument_fact(self, query: type[tix.DimOp | tix.StrideOp], argument: SSAValue, axis: int) -> SSAValue:
        """A size or stride of one of the function's arguments."""
        key = (query, argument, axis)
        return self._reuse(key) or self._share(key, query(argument, axis))

    def _reuse(self, key: object) -> SSAValue | None:
        value = self._shared.get(key)
        return value if value is not None and value.owner.parent is not None else None

    def _share(self, key: object, op: Operation) -> SSAValue:
        self._shared[key] = self.at_start(self._entry).insert(op).results[0]
        return op.results[0]

    def splat(self, value: SSAValue, lanes: int) -> SSAValue:
        """`value` as a vector, unless it is one already."""
        return value if vec.lanes_of(value.type) else self.insert(vec.SplatOp(value, lanes)).result

    def apply(self, function: str, *arguments: SSAValue, to: Attribute | None = None) -> SSAValue:
        """Applies an elementwise function. A cast names its element type in `to`.

        Scalars are splatted when another argument is a vector.
        """
        result = result_element(function, arguments, to)
        lanes = max(vec.lanes_of(argument.type) or 0 for argument in arguments)
        if lanes:
            arguments = tuple(self.splat(argument, lanes) for argument in arguments)
            result = vec.vector_type(result, lanes)
        name, _, predicate = function.partition(".")
        properties = {"predicate": IntegerAttr(PREDICATES[name].index(predicate), i64)} if predicate else {}
        op_type = _TIX_FUNCTIONS.get(OP_NAMES[name]) or op_class(OP_NAMES[name])
        op = op_type.create(operands=arguments, result_types=[result], properties=properties)
        return self.insert(op).results[0]

    def logical_not(self, condition: SSAValue) -> SSAValue:
        return self.apply("xori", condition, self.constant(1, i1))

    def require(self, condition: SSAValue, message: str) -> None:
        """Fails the call with `message` unless `condition` holds."""
        self.insert(
            op_class("cf.assert").create(operands=[condition], properties={"msg": StringAttr(message)})
        )

    def branch(self, condition: SSAValue, result_types: Sequence[Attribute]) -> scf.IfOp:
        """An `scf.if` with two empty blocks, each to be ended with `end_scf`."""
        return self.insert(scf.IfOp(condition, result_types, Region(Block()), Region(Block())))

    def serial_loop(
        self, start: SSAValue, stop: SSAValue, step: SSAValue, carried: Sequence[SSAValue] = ()
    ) -> scf.ForOp:
        """An `scf.for` with an empty block, to be ended with `end_scf`."""
        block = Block(arg_types=[index, *(value.type for value in carried)])
        return self.insert(scf.ForOp(start, stop, step, carried, Region(block)))

    def end_scf(self, values: Sequence[SSAValue] = ()) -> None:
        self.insert(scf.YieldOp(*values))


def result_element(function: str, arguments: Sequence[SSAValue], to: Attribute | None = None) -> Attribute:
    """The element type that `function` gives for these arguments."""
    if to is not None:
        return element_type(to)
    if function.startswith(("cmp", "is")):
        return i1
    return element_type(arguments[1 if function == "select" else 0].type)


def entry_block(block: Block) -> Block:
    """The body of the function that holds `block`."""
    while (op := block.parent_op()) is not None and op.name != "func.func" and op.parent is not None:
        block = op.parent
    return block
