"""`scf`, with the checks on yielded types that xDSL omits."""

from typing import Self

from xdsl.dialects import scf
from xdsl.dialects.builtin import IndexType, UnitAttr, i1
from xdsl.dialects.utils import parse_assignment
from xdsl.ir import Region
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.traits import SingleBlockImplicitTerminator, ensure_terminator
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
        counter = parser.parse_argument(expect_type=False)
        parser.parse_punctuation("=")
        bounds = [parser.parse_unresolved_operand()]
        for keyword in ("to", "step"):
            parser.parse_keyword(keyword)
            bounds.append(parser.parse_unresolved_operand())
        arguments, initial = [], []
        if parser.parse_optional_keyword("iter_args"):
            position, pairs = parser.pos, _parse_assignments(parser)
            types = parse_result_types(parser)
            initial = list(parser.resolve_operands([operand for _, operand in pairs], types, position))
            arguments = [name.resolve(type_) for (name, _), type_ in zip(pairs, types, strict=True)]
        type_ = parser.parse_type() if parser.parse_optional_punctuation(":") else IndexType()
        start, stop, step = (parser.resolve_operand(bound, type_) for bound in bounds)
        op = cls(start, stop, step, initial, parser.parse_region((counter.resolve(type_), *arguments)))
        op.attributes |= parser.parse_optional_attr_dict()
        if is_unsigned:
            op.attributes["unsignedCmp"] = UnitAttr()
        if not initial:
            ensure_terminator(op, SingleBlockImplicitTerminator(scf.YieldOp))
        return op


class WhileOp(scf.WhileOp):
    def verify_(self) -> None:
        verify_body(self.before_region, self.operand_types, "scf.condition", [i1, *self.result_types])
        verify_body(self.after_region, self.result_types, "scf.yield", self.operand_types)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        """As in MLIR, a loop that carries nothing needs no parentheses."""
        position, pairs = parser.pos, []
        if parser.parse_optional_punctuation(":") is None:
            pairs = _parse_assignments(parser)
            parser.parse_punctuation(":")
        signature = parser.parse_function_type()
        types = signature.inputs.data
        initial = parser.resolve_operands([operand for _, operand in pairs], types, position)
        before = parser.parse_region([name.resolve(t) for (name, _), t in zip(pairs, types, strict=True)])
        parser.parse_keyword("do")
        op = cls(initial, signature.outputs.data, before, parser.parse_region())
        if (attributes := parser.parse_optional_attr_dict_with_keyword()) is not None:
            op.attributes |= attributes.data
        return op


def _parse_assignments(parser: Parser) -> list[tuple[Parser.UnresolvedArgument, UnresolvedOperand]]:
    return parser.parse_comma_separated_list(parser.Delimiter.PAREN, lambda: parse_assignment(parser))


SCF = with_ops(scf.Scf, [ForOp, IfOp, WhileOp])
