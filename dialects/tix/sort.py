"""Sorting, as one op on tensors."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import IntegerAttr, TensorType, i1, i64
from xdsl.ir import SSAValue
from xdsl.irdl import (
    SameVariadicOperandSize,
    irdl_op_definition,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from tilewright.dialects.common.buffers import layout_of, shape_of
from tilewright.dialects.common.merge_regions import parse_merge, print_merge, require_closed, verify_merge
from tilewright.dialects.common.nodes import OwnOp
from tilewright.dialects.common.scalar import element_type
from tilewright.dialects.common.syntax import (
    parse_attributes,
    parse_typed,
    print_typed,
    require,
    require_types,
)
from tilewright.dialects.tix.loops import empty_body


@irdl_op_definition
class SortOp(OwnOp):
    """Puts the elements of several tensors of one shape in the same order along an axis. The sort is stable.

    `less` takes one element of each tensor from two places, and yields whether the first place belongs
    strictly ahead of the second. It holds only elementwise ops on its arguments and on constants. If it is
    no strict weak order, the results hold unspecified elements of the row.

    `outs` give the results their shapes. Where they are shorter along the axis, only the first elements of
    the order are kept, which is a top-k. `expand-sorts` turns the op into kernels.

        %top, %at = tix.sort(%x : tensor<99xi32>, %iota : tensor<99xi32>) along 0
            outs(%e0 : tensor<5xi32>, %e1 : tensor<5xi32>) less (%a, %i, %b, %j) {
          %first = arith.cmpi sgt, %a, %b : i32
          tix.yield %first : i1
        }
    """

    name = "tix.sort"
    sources = var_operand_def(TensorType)
    destinations = var_operand_def(TensorType)
    tensors = var_result_def(TensorType)
    axis = prop_def(IntegerAttr.constr(i64))
    less = region_def("single_block")
    irdl_options = (SameVariadicOperandSize(),)
    traits = traits_def(Pure())

    def __init__(self, sources: Sequence[SSAValue], destinations: Sequence[SSAValue], axis: int) -> None:
        super().__init__(
            operands=[sources, destinations],
            result_types=[[out.type for out in destinations]],
            properties={"axis": IntegerAttr(axis, i64)},
            regions=[empty_body(0, [element_type(source.type) for source in sources] * 2)],
        )

    def verify_(self) -> None:
        require(bool(self.sources), "expected a tensor to sort")
        types, axis = [element_type(source.type) for source in self.sources], self.axis.value.data
        require_types("results", self.result_types, [out.type for out in self.destinations])
        require_types("elements in outs", list(map(element_type, self.result_types)), types)
        require(not any(map(layout_of, self.result_types)), "expected row-major outs")
        whole, kept = shape_of(self.sources[0].type), shape_of(self.result_types[0])
        require(0 <= axis < len(whole), f"axis {axis} is out of range for rank {len(whole)}")
        for values, shape in ((self.sources, whole), (self.destinations, kept)):
            require(all(shape_of(x.type) == shape for x in values), "expected tensors of one shape")
        fits = len(whole) == len(kept) and all(
            n is None or k is None or (k <= n if d == axis else k == n)
            for d, (n, k) in enumerate(zip(whole, kept, strict=True))
        )
        require(
            fits, f"expected outs that are at most shorter along axis {axis}, found {self.result_types[0]}"
        )
        verify_merge(self.less, types, [i1], "less")
        require_closed(self.less, "less")

    def print(self, printer: Printer) -> None:
        for head, values in (("", self.sources), (f" along {self.axis.value.data} outs", self.destinations)):
            printer.print_string(head)
            with printer.in_parens():
                printer.print_list(values, lambda value: print_typed(printer, value))
        printer.print_op_attributes(self.attributes, print_keyword=True)
        print_merge(printer, self.less, "less")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        sources = parser.parse_comma_separated_list(parser.Delimiter.PAREN, lambda: parse_typed(parser))
        parser.parse_keyword("along")
        axis = parser.parse_integer(allow_boolean=False)
        parser.parse_keyword("outs")
        outs = parser.parse_comma_separated_list(parser.Delimiter.PAREN, lambda: parse_typed(parser))
        if len(outs) != len(sources):
            parser.raise_error(f"expected {len(sources)} outs, found {len(outs)}")
        op = cls(sources, outs, axis)
        op.attributes.update(parse_attributes(parser))
        parse_merge(parser, op.less, "less")
        return op
