"""The loads and stores of the tile dialect: structured ones, and the pointers that they become."""

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import MemRefType, StringAttr, i1, i32
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from tilewright.dialects.common.buffers import shape_of
from tilewright.dialects.common.effects import ReadsBuffer, WritesBuffer
from tilewright.dialects.common.scalar import bit_width, element_type, index, is_float
from tilewright.dialects.common.syntax import require, require_types
from tilewright.dialects.tile.kernel import enclosing_kernel
from tilewright.dialects.tile.types import Dims, dims_of, joint_dims, require_broadcast

_INTEGER_ATOMICS = ("addi", "maxsi", "minsi", "andi", "ori", "xori")


def is_atomic(combiner: str | None, type_: Attribute) -> bool:
    """Whether a store can combine values of this type with what is in memory."""
    return combiner == "addf" if is_float(type_) else combiner in _INTEGER_ATOMICS and bit_width(type_) >= 32


def parse_value(parser: Parser) -> SSAValue:
    """An operand without its type, which its definition has already given."""
    operand = parser.parse_unresolved_operand()
    values = parser.ssa_values.get(operand.operand_name, ())
    if operand.index >= len(values):
        parser.raise_error(
            f"expected a value that is already defined, found %{operand.operand_name}", operand.span
        )
    return values[operand.index]


def print_clause(printer: Printer, keyword: str, value: SSAValue | None) -> None:
    if value is not None:
        printer.print_string(f" {keyword} ")
        printer.print_ssa_value(value)


def parse_clause(parser: Parser, keyword: str) -> SSAValue | None:
    return parse_value(parser) if parser.parse_optional_keyword(keyword) else None


def require_condition(value: SSAValue | None) -> None:
    if value is not None:
        require_types("a condition's element", [element_type(value.type)], [i1])


def _print_address(printer: Printer, op: "Load | Store") -> None:
    printer.print_string(" ")
    printer.print_ssa_value(op.buffer)
    if op.STRUCTURED:
        with printer.in_square_brackets():
            printer.print_list(op.indices, printer.print_ssa_value)
    else:
        for offset in op.indices:
            print_clause(printer, "+", offset)
    print_clause(printer, "mask", op.mask)


def _parse_address(parser: Parser, structured: bool) -> tuple[SSAValue, list[SSAValue], SSAValue | None]:
    buffer = parse_value(parser)
    indices = []
    if structured:
        indices = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, lambda: parse_value(parser))
    while not structured and parser.parse_optional_punctuation("+"):
        indices.append(parse_value(parser))
    return buffer, indices, parse_clause(parser, "mask")


def _print_word(printer: Printer, keyword: str, word: StringAttr | None) -> None:
    printer.print_string(f" {keyword} {word.data}" if word is not None else "")


def _parse_word(parser: Parser, keyword: str) -> StringAttr | None:
    return StringAttr(parser.parse_identifier()) if parser.parse_optional_keyword(keyword) else None


def _verify_access(op: "Load | Store", value: SSAValue) -> None:
    require(enclosing_kernel(op) is not None, f"expected {op.name} inside a tile.kernel")
    require_types("an element", [element_type(value.type)], [element_type(op.buffer.type)])
    require_condition(op.mask)
    require_broadcast(op.operands, op.dims)
    if op.evict is not None:
        valid = op.evict.data in ("first", "last")
        require(valid, f"expected evict first or evict last, found {op.evict.data}")
    elements = [element_type(position.type) for position in op.indices]
    if op.STRUCTURED:
        require_types("indices", elements, [index] * len(shape_of(op.buffer.type)))
    for element in elements:
        require(element in (index, i32), f"expected offsets of type index or i32, found {element}")


class Load(IRDLOperation):
    STRUCTURED: ClassVar[bool]
    source = operand_def(MemRefType)
    indices = var_operand_def()
    mask = opt_operand_def()
    fill = opt_operand_def()
    evict = opt_prop_def(StringAttr)
    result = result_def()
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(ReadsBuffer())

    def __init__(
        self,
        source: SSAValue,
        indices: Sequence[SSAValue],
        type_: Attribute,
        mask: SSAValue | None = None,
        fill: SSAValue | None = None,
        evict: StringAttr | None = None,
    ) -> None:
        super().__init__(
            operands=[source, indices, mask, fill], result_types=[type_], properties={"evict": evict}
        )

    @property
    def buffer(self) -> SSAValue:
        return self.operands[0]

    @property
    def dims(self) -> Dims:
        return dims_of(self.result.type)

    def verify_(self) -> None:
        _verify_access(self, self.result)
        if self.fill is not None:
            require(self.mask is not None, "expected a mask beside the fill value")
            require_types("a fill value", [self.fill.type], [element_type(self.result.type)])

    def print(self, printer: Printer) -> None:
        _print_address(printer, self)
        print_clause(printer, "fill", self.fill)
        _print_word(printer, "evict", self.evict)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_attribute(self.result.type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source, indices, mask = _parse_address(parser, cls.STRUCTURED)
        fill = parse_clause(parser, "fill")
        evict = _parse_word(parser, "evict")
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        op = cls(source, indices, parser.parse_type(), mask, fill, evict)
        op.attributes.update(attributes)
        return op


class Store(IRDLOperation):
    STRUCTURED: ClassVar[bool]
    value = operand_def()
    target = operand_def(MemRefType)
    indices = var_operand_def()
    mask = opt_operand_def()
    evict = opt_prop_def(StringAttr)
    atomic = opt_prop_def(StringAttr)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(WritesBuffer())

    def __init__(
        self,
        value: SSAValue,
        target: SSAValue,
        indices: Sequence[SSAValue],
        mask: SSAValue | None = None,
        evict: StringAttr | None = None,
        atomic: StringAttr | None = None,
    ) -> None:
        super().__init__(
            operands=[value, target, indices, mask], properties={"evict": evict, "atomic": atomic}
        )

    @property
    def buffer(self) -> SSAValue:
        return self.operands[1]

    @property
    def dims(self) -> Dims:
        return joint_dims(self.operands)

    def verify_(self) -> None:
        _verify_access(self, self.value)
        if self.atomic is not None:
            require(
                is_atomic(self.atomic.data, self.value.type),
                f"expected atomic addf, or one of {', '.join(_INTEGER_ATOMICS)} on 32 or 64 bits, "
                f"found {self.atomic.data} on {element_type(self.value.type)}",
            )

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.value)
        printer.print_string(",")
        _print_address(printer, self)
        _print_word(printer, "evict", self.evict)
        _print_word(printer, "atomic", self.atomic)
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value = parse_value(parser)
        parser.parse_punctuation(",")
        op = cls(
            value,
            *_parse_address(parser, cls.STRUCTURED),
            _parse_word(parser, "evict"),
            _parse_word(parser, "atomic"),
        )
        op.attributes.update(parser.parse_optional_attr_dict())
        return op


@irdl_op_definition
class LoadOp(Load):
    """Reads one element per lane, with one index per axis of the buffer. A scalar index adds no dimension.

    Lanes that are inactive or masked off touch no memory. They hold `fill`, or else poison. `evict first`
    and `evict last` tell the cache whether the data will be read again.

        %v = tile.load %x[%i, %j] mask %m fill %zero : !tile.block<B0 x B1 x f32>
    """

    name = "tile.load"
    STRUCTURED: ClassVar[bool] = True


@irdl_op_definition
class StoreOp(Store):
    """Writes one element per lane, except in lanes that are inactive or masked off.

    With `atomic`, each lane combines its value with the element instead, and many may name the same one.

        tile.store %v, %y[%i, %j] mask %m evict first
        tile.store %v, %sums[%row, %j] atomic addf
    """

    name = "tile.store"
    STRUCTURED: ClassVar[bool] = True


@irdl_op_definition
class PointerLoadOp(Load):
    """A `tile.load` at offsets, in elements, that are added in turn to the buffer's 64-bit address.

    %v = tile.pointer_load %x + %start + %lanes mask %m : !tile.block<B0 x f32>
    """

    name = "tile.pointer_load"
    STRUCTURED: ClassVar[bool] = False


@irdl_op_definition
class PointerStoreOp(Store):
    """A `tile.store` at offsets, in elements, that are added in turn to the buffer's 64-bit address.

    tile.pointer_store %v, %y + %start + %lanes mask %m
    """

    name = "tile.pointer_store"
    STRUCTURED: ClassVar[bool] = False


@irdl_op_definition
class BarrierOp(IRDLOperation):
    """Orders a program's accesses to a buffer: those after it see the stores ahead of it, from any lane.

    tile.barrier %y
    """

    name = "tile.barrier"
    target = operand_def(MemRefType)
    traits = traits_def(WritesBuffer())

    def __init__(self, target: SSAValue) -> None:
        super().__init__(operands=[target])

    def verify_(self) -> None:
        require(enclosing_kernel(self) is not None, f"expected {self.name} inside a tile.kernel")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.target)
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        op = cls(parse_value(parser))
        op.attributes.update(parser.parse_optional_attr_dict())
        return op
