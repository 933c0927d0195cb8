"""Creates ops at a place in a function, each with a source location."""

from collections.abc import Sequence
from functools import cache, reduce
from typing import Self, TypeVar, cast

from xdsl.dialects import scf
from xdsl.dialects.builtin import FloatAttr, LocationAttr, StringAttr, f32, i1, i64
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from tilewright.dialects import tix, vec
from tilewright.dialects.common.custom import CustomFunction
from tilewright.dialects.common.nodes import create, link
from tilewright.dialects.common.scalar import (
    OP_NAMES,
    PREDICATES,
    FloatType,
    Number,
    element_type,
    index,
    integer_attribute,
    is_float,
    is_half,
    type_name,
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

    def copy(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def _moved(self, block: Block, anchor: Operation | None) -> Self:
        moved = self.copy()
        moved.block, moved.anchor = block, anchor
        return moved

    def insert(self, op: OpT) -> OpT:
        """Places a new op and gives it the builder's location."""
        op.location = self.location
        return self.place(op)

    def place(self, op: OpT) -> OpT:
        """Places a detached or cloned op, which keeps its own location."""
        link(op, self.block, self.anchor)
        return op

    def constant(self, number: Number, type_: Attribute = index) -> SSAValue:
        """A scalar constant, or a splat of it when `type_` is a vector."""
        element = element_type(type_)
        if (lanes := vec.lanes_of(type_)) is not None:
            return self.splat(self.constant(number, element), lanes)
        attribute: Attribute
        key: object
        if is_float(element):
            key = attribute = FloatAttr(float(number), cast(FloatType, element))
        else:
            key = wrap(int(number), element), type_name(element)
        if (value := self._reuse(key)) is None:
            attribute = attribute if is_float(element) else integer_attribute(int(number), element)
            value = self._share(key, create(op_class("arith.constant"), [], [element], {"value": attribute}))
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
        if lanes := max([vec.lanes_of(argument.type) or 0 for argument in arguments]):
            arguments = tuple([self.splat(argument, lanes) for argument in arguments])
            result = vec.vector_type(result, lanes)
        return self._function_op(function, arguments, result)

    def _function_op(self, function: str, arguments: Sequence[SSAValue], result: Attribute) -> SSAValue:
        if isinstance(function, CustomFunction):
            op = create(function.op_type, arguments, [result], dict(function.properties))
            op.attributes.update(function.attributes)
            return self.insert(op).result
        op_type, properties = _op_for(function)
        return self.insert(create(op_type, arguments, [result], properties.copy())).results[0]

    def logical_not(self, condition: SSAValue) -> SSAValue:
        return self.apply("xori", condition, self.constant(1, i1))

    def all_of(self, conditions: Sequence[SSAValue]) -> SSAValue:
        if not conditions:
            return self.constant(1, i1)
        return reduce(lambda left, right: self.apply("andi", left, right), conditions)

    def require(self, condition: SSAValue, message: str) -> None:
        """Fails the call with `message` unless `condition` holds."""
        self.insert(
            op_class("cf.assert").create(operands=[condition], properties={"msg": StringAttr(message)})
        )

    def branch(self, condition: SSAValue, result_types: Sequence[Attribute]) -> scf.IfOp:
        """An `scf.if` with two empty blocks, each to be ended with `end_scf`."""
        return self.insert(
            create(scf.IfOp, [condition], result_types, regions=[Region(Block()), Region(Block())])
        )

    def serial_loop(
        self, start: SSAValue, stop: SSAValue, step: SSAValue, carried: Sequence[SSAValue] = ()
    ) -> scf.ForOp:
        """An `scf.for` with an empty block, to be ended with `end_scf`."""
        types = [value.type for value in carried]
        body = Region(Block(arg_types=[index, *types]))
        return self.insert(create(scf.ForOp, [start, stop, step, *carried], types, regions=[body]))

    def end_scf(self, values: Sequence[SSAValue] = ()) -> None:
        self.insert(create(scf.YieldOp, values))


@cache
def _op_for(function: str) -> tuple[type[Operation], dict[str, Attribute]]:
    name, _, predicate = function.partition(".")
    properties = {"predicate": integer_attribute(PREDICATES[name].index(predicate), i64)} if predicate else {}
    return _TIX_FUNCTIONS.get(OP_NAMES[name]) or op_class(OP_NAMES[name]), properties


def result_element(function: str, arguments: Sequence[SSAValue], to: Attribute | None = None) -> Attribute:
    """The element type that `function` gives for these arguments."""
    if to is not None:
        return element_type(to)
    if isinstance(function, CustomFunction):
        # Only `widen` applies a function of halves without naming its result.
        return f32 if is_half(function.result) else function.result
    if function.startswith(("cmp", "is")):
        return i1
    return element_type(arguments[1 if function == "select" else 0].type)


def entry_block(block: Block) -> Block:
    """The body of the function that holds `block`."""
    while (op := block.parent_op()) is not None and op.name != "func.func" and op.parent is not None:
        block = op.parent
    return block
