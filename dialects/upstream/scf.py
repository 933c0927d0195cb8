"""`scf`, with the checks on yielded types that xDSL omits."""

from typing import Self

from xdsl.dialects import scf
from xdsl.dialects.builtin import UnitAttr, i1
from xdsl.ir import Region
from xdsl.parser import Parser
from xdsl.utils.exceptions import VerifyException

from tilewright.dialects.upstream.mending import parse_result_types, type_list, verify_body, with_ops


class IfOp(scf.IfOp):
    def verify_(self) -> None:
        super().verify_()
        if self.results and not self.false_region.blocks:
            raise VerifyException("has results, so it needs an else region")
        for region in self.regions:
            if region.blocks:
                verify_body(region, (), "scf.yield", self.result_types)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition = parser.parse_operand(i1)
        result_types = parse_result_types(parser)
        then = cls.parse_region_with_yield(parser)
        otherwise = cls.parse_region_with_yield(parser) if parser.parse_optional_keyword("else") else Region()
        return cls(condition, result_types, then, otherwise, parser.parse_optional_attr_dict())


class ForOp(scf.ForOp):
    def verify_(self) -> None:
        super().verify_()  # type: ignore[no-untyped-call]
        if tuple(self.result_types) != tuple(self.iter_args.types):
            raise VerifyException(
                f"carries {type_list(self.iter_args.types)} but has results {type_list(self.result_types)}"
            )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        is_unsigned = parser.parse_optional_keyword("unsigned") is not None
        op = super().parse(parser)
        if is_unsigned:
            op.attributes["unsignedCmp"] = UnitAttr()
        return op


SCF = with_ops(scf.Scf, [ForOp, IfOp])
