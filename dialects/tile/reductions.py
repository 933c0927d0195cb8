"""The ops of the tile dialect that combine the lanes along one dimension."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import StringAttr, bf16, f16, f32, f64, i8, i32
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from tilewright.dialects.common.merge_regions import parse_merge, print_merge, verify_merge
from tilewright.dialects.common.scalar import element_type
from tilewright.dialects.common.syntax import require, require_types
from tilewright.dialects.tile.base import (
    TileOp,
    parse_region_results,
    parse_value,
    print_operands,
    print_results,
    require_kernel,
    tile_format,
)
from tilewright.dialects.tile.types import BlockType, block_type, dims_of

DOT_LANES = 16
"""The fewest lanes along any dimension of `tile.dot`."""
DOT_TOTALS: dict[Attribute, Attribute] = {f16: f32, bf16: f32, f32: f32, f64: f64, i8: i32}
"""For each operand type of `tile.dot`, the type that it sums in."""


class Merging(TileOp):
    """An op that combines the lanes of some blocks along `dim`, by a region that works on scalars."""

    blocks = var_operand_def(BlockType)
    dim = prop_def(StringAttr)
    values = var_result_def()
    merge = region_def("single_block")
    traits = traits_def(Pure())

    def __init__(self, blocks: Sequence[SSAValue], dim: str) -> None:
        elements = [element_type(block.type) for block in blocks]
        super().__init__(
            operands=[blocks],
            result_types=[self._types(blocks, dim)],
            properties={"dim": StringAttr(dim)},
            regions=[Region(Block(arg_types=elements * 2))],
        )

    def _types(self, blocks: Sequence[SSAValue], dim: str) -> list[Attribute]:
        return [block.type for block in blocks]

    def verify_(self) -> None:
        shapes = sorted({dims_of(block.type) for block in self.blocks})
        valid = len(shapes) == 1 and self.dim.data in shapes[0]
        require(valid, f"expected blocks of one shape with the dimension {self.dim.data}, found {shapes}")
        require_types("results", self.result_types, self._types(self.blocks, self.dim.data))
        verify_merge(self.merge, [element_type(block.type) for block in self.blocks])

    def print(self, printer: Printer) -> None:
        print_operands(printer, self.blocks)
        printer.print_string(f" along {self.dim.data}")
        print_results(printer, self)
        print_merge(printer, self.merge)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        blocks = parser.parse_comma_separated_list(parser.Delimiter.NONE, lambda: parse_value(parser))
        parser.parse_keyword("along")
        dim = StringAttr(parser.parse_identifier())
        attributes, types = parse_region_results(parser)
        merge = Region(Block(arg_types=[element_type(block.type) for block in blocks] * 2))
        parse_merge(parser, merge)
        op = cls.create(operands=blocks, result_types=types, properties={"dim": dim}, regions=[merge])
        return op.with_attributes(attributes)


@irdl_op_definition
class ReduceOp(Merging):
    """Merges all lanes along one dimension, in any order and grouping. `merge` works on scalars.

    %sum = tile.reduce %v along B1 : !tile.block<B0 x f32> merge (%a, %b) {
      %c = arith.addf %a, %b : f32
      tile.yield %c : f32
    }
    """

    name = "tile.reduce"

    def _types(self, blocks: Sequence[SSAValue], dim: str) -> list[Attribute]:
        return _reduced_types(blocks, dim)


@irdl_op_definition
class ScanOp(Merging):
    """Gives each lane the merge of the lanes up to it along one dimension, in order but in any grouping.

    %sums = tile.scan %v along B1 : !tile.block<B0 x B1 x f32> merge (%earlier, %later) {
      %c = arith.addf %earlier, %later : f32
      tile.yield %c : f32
    }
    """

    name = "tile.scan"


@irdl_op_definition
class LastOp(TileOp):
    """The last lane along one dimension, such as what one step of a scan hands to the next.

    %carry = tile.last %sums along B1 : !tile.block<B0 x f32>
    """

    name = "tile.last"
    value = operand_def(BlockType)
    dim = prop_def(StringAttr)
    result = result_def()
    traits = traits_def(Pure())
    assembly_format = tile_format("%value `along` custom<Word>($dim) attr-dict `:` type($result)")

    def __init__(self, value: SSAValue, dim: str) -> None:
        super().__init__(
            operands=[value], result_types=_reduced_types([value], dim), properties={"dim": StringAttr(dim)}
        )

    def verify_(self) -> None:
        dim, dims = self.dim.data, dims_of(self.value.type)
        require(dim in dims, f"expected a block with the dimension {dim}, found {list(dims)}")
        require_types("a result", self.result_types, _reduced_types([self.value], dim))


def _reduced_types(blocks: Sequence[SSAValue], dim: str) -> list[Attribute]:
    return [block_type(b.type, [other for other in dims_of(b.type) if other != dim]) for b in blocks]


@irdl_op_definition
class DotOp(TileOp):
    """Adds to `total` the products of `left` and `right`, summed in any order over the dimension they share.

    The dimensions of each operand may come in either order, and each has at least 16 lanes. Products are
    formed in the type of `total`: f32 for f16, bf16 and f32 operands, f64 for f64, and i32 for i8.

        %sum = tile.dot %a, %b into %total : !tile.block<B0 x B1 x f32>
    """

    name = "tile.dot"
    left = operand_def(BlockType)
    right = operand_def(BlockType)
    total = operand_def(BlockType)
    result = result_def(BlockType)
    traits = traits_def(Pure())
    assembly_format = tile_format("%left `,` %right `into` %total attr-dict `:` type($result)")

    def __init__(self, left: SSAValue, right: SSAValue, total: SSAValue) -> None:
        super().__init__(operands=[left, right, total], result_types=[total.type])

    @property
    def dim(self) -> str:
        """The dimension that is summed over."""
        return next(dim for dim in dims_of(self.left.type) if dim in dims_of(self.right.type))

    def verify_(self) -> None:
        kernel = require_kernel(self)
        require_types("a result", self.result_types, [self.total.type])
        left, right, total = (dims_of(type_) for type_ in self.operand_types)
        fits = len(left) == len(right) == len(total) == 2 and {*left} ^ {*right} == {*total}
        require(
            fits and total[0] in left,
            f"expected blocks of rows x K, K x columns and rows x columns, found {[left, right, total]}",
        )
        elements = [element_type(type_) for type_ in self.operand_types]
        require(elements[0] in DOT_TOTALS, f"expected operands of a float type or i8, found {elements[0]}")
        require_types("operand elements", elements, [elements[0], elements[0], DOT_TOTALS[elements[0]]])
        for configuration in kernel.configurations:
            for dim in (*total, self.dim):
                least = least_depth(elements[0]) if dim == self.dim else DOT_LANES
                size = configuration.sizes.get(dim, least)
                require(size >= least, f"expected at least {least} lanes along {dim}, found {size}")


def least_depth(element: Attribute) -> int:
    """The fewest lanes that `tile.dot` can sum over."""
    return 2 * DOT_LANES if element == i8 else DOT_LANES
