"""Tensor descriptors, the accesses through them, and the ops that rearrange the boxes that they move."""

from collections.abc import Sequence, Set
from typing import Self, cast

from xdsl.dialects.builtin import DenseArrayBase, IndexType, MemRefType, i1, i32
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import (
    SameVariadicOperandSize,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    EffectInstance,
    MemoryEffect,
    MemoryEffectKind,
    NoTerminator,
    Pure,
    RecursiveMemoryEffect,
)

from tilewright.dialects.common import syntax
from tilewright.dialects.common.scalar import byte_width, element_type, index
from tilewright.dialects.common.syntax import require, require_types
from tilewright.dialects.tile.base import (
    TileOp,
    parse_value,
    print_clause,
    print_operands,
    print_results,
    require_kernel,
    tile_format,
)
from tilewright.dialects.tile.boxes import (
    ALIGNMENT,
    MAX_RANK,
    SHAPED,
    UNIT,
    BoxType,
    DescriptorType,
    extents_of,
    lane_count,
    lengths_of,
)
from tilewright.dialects.tile.kernel import KernelOp, enclosing_kernel
from tilewright.dialects.tile.types import MAX_LANES


def _print_list(printer: Printer, values: Sequence[SSAValue]) -> None:
    with printer.in_square_brackets():
        printer.print_list(values, printer.print_ssa_value)


def _parse_list(parser: Parser) -> list[SSAValue]:
    return parser.parse_comma_separated_list(parser.Delimiter.SQUARE, lambda: parse_value(parser))


def _require_lengths(op: Operation, type_: Attribute) -> list[tuple[int, ...]]:
    """The shape of a box or a block in each configuration of the kernel around `op`."""
    kernel, extents = require_kernel(op), extents_of(type_)
    names = [name.data for name in kernel.size_names]
    unknown = sorted({extent.size for extent in extents} - {"", *names})
    require(not unknown, f"expected block sizes among {names}, found {unknown}")
    shapes = []
    for configuration in kernel.configurations:
        shapes.append(shape := lengths_of(extents, configuration.sizes))
        valid = all(map(syntax.is_power_of_two, shape))
        require(valid, f"expected lengths that are powers of two, found {list(shape)}")
        lanes = lane_count(extents, configuration.sizes)
        require(lanes <= MAX_LANES, f"expected boxes of at most {MAX_LANES} lanes, found {lanes}")
    return shapes


@irdl_op_definition
class TryDescriptorsOp(TileOp):
    """Launches the first kernel if it can, and otherwise the second, which does the same with pointers.

    It can if `condition` holds, the GPU has tensor descriptors and enough shared memory for the kernel, and
    every descriptor ahead of the kernel meets the conditions of `tile.descriptor`.

        tile.try_descriptors if %large {
          %d = tile.descriptor ...
          tile.kernel ...
        } else {
          tile.kernel ...
        }
    """

    name = "tile.try_descriptors"
    condition = opt_operand_def(i1)
    body = region_def("single_block")
    fallback = region_def("single_block")
    traits = traits_def(NoTerminator(), RecursiveMemoryEffect())

    def __init__(self, condition: SSAValue | None = None, regions: Sequence[Region] = ()) -> None:
        super().__init__(operands=[condition], regions=regions or [Region(Block()), Region(Block())])

    def verify_(self) -> None:
        require(enclosing_kernel(self) is None, f"expected {self.name} outside a tile.kernel")
        first = [op.name for op in self.body.block.ops if not isinstance(op, DescriptorOp)]
        for region, names in ((self.body, first), (self.fallback, [op.name for op in self.fallback.ops])):
            require(names in ([], [KernelOp.name]), f"expected one tile.kernel in a region, found {names}")
            require_types("block arguments", region.block.arg_types, [])

    def print(self, printer: Printer) -> None:
        print_clause(printer, "if", self.condition)
        print_results(printer, self)
        syntax.print_body(printer, self.body)
        printer.print_string(" else")
        syntax.print_body(printer, self.fallback)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition = parse_value(parser) if parser.parse_optional_keyword("if") else None
        attributes = syntax.parse_attributes(parser)
        body = syntax.parse_body(parser, [])
        parser.parse_keyword("else")
        return cls(condition, [body, syntax.parse_body(parser, [])]).with_attributes(attributes)


@irdl_op_definition
class DescriptorOp(TileOp):
    """Describes, on the host, an array that starts `offset` elements into a buffer. Strides count elements.

    It can be made if its address and all strides but the last are multiples of 16 bytes, the last stride is
    1, the other strides are positive, the offset is not negative, and each size is between 1 and 2^30.

        %d = tile.descriptor %x + %c0 sizes [%m, %k] strides [%k, %c1] : !tile.descriptor<B0 x B2 x bf16>
    """

    name = "tile.descriptor"
    buffer = operand_def(MemRefType)
    offset = operand_def(IndexType)
    sizes = var_operand_def(IndexType)
    strides = var_operand_def(IndexType)
    result = result_def(DescriptorType)
    irdl_options = (SameVariadicOperandSize(),)
    traits = traits_def(Pure())

    def __init__(
        self,
        buffer: SSAValue,
        offset: SSAValue,
        sizes: Sequence[SSAValue],
        strides: Sequence[SSAValue],
        type_: Attribute,
    ) -> None:
        super().__init__(operands=[buffer, offset, sizes, strides], result_types=[type_])

    def verify_(self) -> None:
        parent = self.parent_op()
        placed = isinstance(parent, TryDescriptorsOp) and self.parent is parent.body.block
        require(placed, f"expected {self.name} in the first region of a tile.try_descriptors")
        rank, element = len(extents_of(self.result.type)), element_type(self.result.type)
        require(rank <= MAX_RANK, f"expected at most {MAX_RANK} dimensions, found {rank}")
        require(len(self.sizes) == rank, f"expected {rank} sizes and strides, found {len(self.sizes)}")
        require_types("an element", [element], [element_type(self.buffer.type)])
        require(element != i1, "expected an element of one or more bytes, found i1")

    def print(self, printer: Printer) -> None:
        print_operands(printer, [self.buffer])
        print_clause(printer, "+", self.offset)
        for keyword, values in (("sizes", self.sizes), ("strides", self.strides)):
            printer.print_string(f" {keyword} ")
            _print_list(printer, values)
        print_results(printer, self)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        buffer = parse_value(parser)
        parser.parse_punctuation("+")
        offset = parse_value(parser)
        parser.parse_keyword("sizes")
        sizes = _parse_list(parser)
        parser.parse_keyword("strides")
        if len(strides := _parse_list(parser)) != len(sizes):
            parser.raise_error(f"expected {len(sizes)} strides, found {len(strides)}")
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        return cls(buffer, offset, sizes, strides, parser.parse_type()).with_attributes(attributes)


class _TouchesDescribedBuffer(MemoryEffect):
    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance]:
        kind = MemoryEffectKind.READ if op.results else MemoryEffectKind.WRITE
        return {EffectInstance(kind, cast(DescriptorOp, op.operands[0].owner).buffer)}


class DescriptorAccess(TileOp):
    """A load or a store, whose first operand is its descriptor."""

    traits = traits_def(_TouchesDescribedBuffer())

    def verify_access(self, coordinates: Sequence[SSAValue], box: SSAValue) -> None:
        type_, extents = self.operands[0].type, extents_of(self.operands[0].type)
        require(isinstance(self.operands[0].owner, DescriptorOp), "expected the result of a tile.descriptor")
        require_types("a box", [box.type], [BoxType.of(type_, extents)])
        found = [coordinate.type for coordinate in coordinates]
        require_types("coordinates", [index if t == i32 else t for t in found], [index] * len(extents))
        for shape in _require_lengths(self, type_):
            row = shape[-1] * byte_width(element_type(type_))
            require(row >= ALIGNMENT, f"expected rows of at least {ALIGNMENT} bytes, found {row}")


@irdl_op_definition
class DescriptorLoadOp(DescriptorAccess):
    """Reads the box that starts at some coordinates. Lanes outside the descriptor's sizes hold zero.

    The last coordinate is a multiple of 16 bytes. All may be negative.

        %box = tile.descriptor_load %d[%row, %k] : !tile.box<B0 x B2 x bf16>
    """

    name = "tile.descriptor_load"
    descriptor = operand_def(DescriptorType)
    coordinates = var_operand_def()
    result = result_def(BoxType)
    assembly_format = tile_format("%descriptor `[` %coordinates `]` attr-dict `:` type($result)")

    def __init__(self, descriptor: SSAValue, coordinates: Sequence[SSAValue]) -> None:
        type_ = BoxType.of(descriptor.type, extents_of(descriptor.type))
        super().__init__(operands=[descriptor, coordinates], result_types=[type_])

    def verify_(self) -> None:
        self.verify_access(self.coordinates, self.result)


@irdl_op_definition
class DescriptorStoreOp(DescriptorAccess):
    """Writes the lanes of a box that lie within the descriptor's sizes.

    The last coordinate and the last size are multiples of 16 bytes, and no coordinate is negative. The write
    is not ordered with the kernel's other accesses.

        tile.descriptor_store %box, %d[%row, %column]
    """

    name = "tile.descriptor_store"
    descriptor = operand_def(DescriptorType)
    value = operand_def(BoxType)
    coordinates = var_operand_def()
    assembly_format = tile_format("%value `,` %descriptor `[` %coordinates `]` attr-dict")

    def __init__(self, value: SSAValue, descriptor: SSAValue, coordinates: Sequence[SSAValue]) -> None:
        super().__init__(operands=[descriptor, value, coordinates])

    def verify_(self) -> None:
        self.verify_access(self.coordinates, self.value)


class Rearrangement(TileOp):
    """An op that only moves or repeats the lanes of its operand."""

    value = operand_def(SHAPED)
    result = result_def(SHAPED)
    traits = traits_def(Pure())

    def __init__(self, value: SSAValue, type_: Attribute) -> None:
        super().__init__(operands=[value], result_types=[type_])

    def verify_(self) -> None:
        require_types("an element", [element_type(self.result.type)], [element_type(self.value.type)])
        for type_ in (self.value.type, self.result.type):
            _require_lengths(self, type_)
            valid = isinstance(type_, BoxType) or isinstance(self, ReshapeOp)
            require(valid, f"expected a box, found {type_}")


@irdl_op_definition
class ReshapeOp(Rearrangement):
    """The same lanes in the same row-major order, as a box or a block of another shape.

    %v = tile.reshape %box : !tile.block<B0 x B1 x f32>
    """

    name = "tile.reshape"
    assembly_format = tile_format("%value attr-dict `:` type($result)")

    def verify_(self) -> None:
        super().verify_()
        for configuration in require_kernel(self).configurations:
            old, new = (
                lane_count(extents_of(v.type), configuration.sizes) for v in (self.value, self.result)
            )
            require(old == new, f"expected a result of {old} lanes, found {new}")


@irdl_op_definition
class RepeatOp(Rearrangement):
    """Broadcasts a box by position: its dimensions of length 1 take the lengths that the result has there.

    %wide = tile.repeat %box : !tile.box<B0 floordiv 4 x B0 mod 4 x f32>
    """

    name = "tile.repeat"
    assembly_format = tile_format("%value attr-dict `:` type($result)")

    def verify_(self) -> None:
        super().verify_()
        old, new = extents_of(self.value.type), extents_of(self.result.type)
        valid = len(old) == len(new) and all(a in (UNIT, b) for a, b in zip(old, new, strict=True))
        require(valid, f"expected a box that broadcasts to {self.result.type}, found {self.value.type}")


@irdl_op_definition
class TransposeOp(Rearrangement):
    """Reorders the dimensions of a box: dimension `k` of the result is dimension `order[k]` of the operand.

    %t = tile.transpose %box [1, 2, 0] : !tile.box<B1 x B2 x B0 x f32>
    """

    name = "tile.transpose"
    order = prop_def(DenseArrayBase)
    assembly_format = tile_format("%value custom<Integers>($order) attr-dict `:` type($result)")

    def __init__(self, value: SSAValue, order: Sequence[int]) -> None:
        extents = extents_of(value.type)
        super().__init__(value, BoxType.of(value.type, [extents[position] for position in order]))
        self.order = syntax.integers(order)

    @property
    def permutation(self) -> tuple[int, ...]:
        return syntax.values_of(self.order)

    def verify_(self) -> None:
        super().verify_()
        extents, order = extents_of(self.value.type), list(self.permutation)
        valid = sorted(order) == list(range(len(extents)))
        require(valid, f"expected a permutation of {len(extents)} dimensions, found {order}")
        require_types(
            "a result", self.result_types, [BoxType.of(self.value.type, [extents[k] for k in order])]
        )
