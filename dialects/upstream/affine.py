"""The `affine` ops that compute an index: apply, min and max."""

from typing import Self

from xdsl.dialects import affine
from xdsl.dialects.builtin import AffineMapAttr, IndexType
from xdsl.ir import Dialect, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, prop_def, result_def, traits_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from tilewright.dialects.upstream.mending import redefine


@irdl_op_definition
class _MapApplication(IRDLOperation):
    name = "affine.apply"

    arguments = var_operand_def(IndexType)
    map = prop_def(AffineMapAttr)
    result = result_def(IndexType)

    traits = traits_def(Pure())

    def verify_(self) -> None:
        map = self.map.data
        if len(self.operands) != map.num_dims + map.num_symbols:
            raise VerifyException(f"has {len(self.operands)} operands for the map {map}")
        if self.name == "affine.apply" and len(map.results) != 1:
            raise VerifyException(f"expected a map with one result, found {map}")
        if not map.results:
            raise VerifyException(f"expected a map with results, found {map}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_index() -> SSAValue:
            return parser.parse_operand(IndexType())

        map = parser.parse_attribute()
        dimensions = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_index)
        symbols = parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, parse_index) or []
        return cls.create(
            operands=dimensions + symbols,
            result_types=[IndexType()],
            properties={"map": map},
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_attribute(self.map)
        dimension_count = self.map.data.num_dims
        printer.print_operands(self.operands[:dimension_count])
        if symbols := self.operands[dimension_count:]:
            with printer.in_square_brackets():
                printer.print_list(symbols, printer.print_operand)
        printer.print_op_attributes(self.attributes)


class MaxOp(_MapApplication):
    name = "affine.max"


_STOCK_OPS = (affine.ApplyOp, affine.MinOp)
AFFINE = Dialect(
    "affine", [*(redefine(stock, _MapApplication, _MapApplication.traits) for stock in _STOCK_OPS), MaxOp]
)
