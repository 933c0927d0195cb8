"""`scf`, with the checks on yielded types that xDSL omits, and with `forall`."""

from typing import ClassVar, Self

from xdsl.dialects import scf
from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseArrayBase, IndexType, TensorType, UnitAttr, i1, i64
from xdsl.dialects.utils import parse_assignment, print_assignment
from xdsl.ir import Block, Region, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, NoTerminator, SingleBlockImplicitTerminator, ensure_terminator
from xdsl.utils.exceptions import VerifyException

from tilewright.dialects.common import syntax
from tilewright.dialects.common.syntax import require, values_of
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

    def print(self, printer: Printer) -> None:
        """xDSL would put the location after the type, where no parser takes it."""
        printer.print_string(" ")
        with printer.in_parens():
            pairs = zip(self.before_region.block.args, self.arguments, strict=True)
            printer.print_list(pairs, lambda pair: self._print_pair(printer, pair))
        printer.print_string(" : ")
        printer.print_function_type(self.operand_types, self.result_types)
        printer.print_string(" ")
        printer.print_region(self.before_region, print_entry_block_args=False)
        printer.print_string(" do ")
        printer.print_region(self.after_region)
        printer.print_op_attributes(self.attributes, print_keyword=True)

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
        op.attributes |= syntax.parse_attributes(parser)
        return op


@irdl_op_definition
class InParallelOp(IRDLOperation):
    name = "scf.forall.in_parallel"
    body = region_def("single_block")
    traits = traits_def(IsTerminator(), NoTerminator())

    def verify_(self) -> None:
        require(isinstance(self.parent_op(), ForallOp) and self.parent is not None, "must end an scf.forall")
        for op in self.body.block.ops:
            is_shared = op.name == "tensor.parallel_insert_slice" and op.operands[1].owner is self.parent
            require(is_shared, "expected only tensor.parallel_insert_slice into the shared outs")

    def print(self, printer: Printer) -> None:
        syntax.print_body(printer, self.body)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.create(regions=[syntax.parse_body(parser, ())])


@irdl_op_definition
class ForallOp(IRDLOperation):
    name = "scf.forall"
    lower = var_operand_def(IndexType)
    upper = var_operand_def(IndexType)
    steps = var_operand_def(IndexType)
    outputs = var_operand_def(TensorType)
    staticLowerBound = prop_def(DenseArrayBase.constr(i64))
    staticUpperBound = prop_def(DenseArrayBase.constr(i64))
    staticStep = prop_def(DenseArrayBase.constr(i64))
    res = var_result_def(TensorType)
    body = region_def("single_block")
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    BOUNDS: ClassVar[tuple[str, ...]] = "staticLowerBound", "staticUpperBound", "staticStep"

    @property
    def bounds(self) -> list[list[int | SSAValue]]:
        """The starts, the ends and the steps."""
        dynamic = iter(self.operands)
        return [syntax.mixed_list(self.properties[name], dynamic) for name in self.BOUNDS]

    def verify_(self) -> None:
        static, types = [values_of(self.properties[name]) for name in self.BOUNDS], self.outputs.types
        for numbers, operands in zip(static, (self.lower, self.upper, self.steps), strict=True):
            fits = len(numbers) == len(static[0]) > 0 and numbers.count(DYNAMIC_INDEX) == len(operands)
            require(fits, "expected a start, an end and a step for each loop")
        syntax.require_types("results", self.result_types, types)
        verify_body(self.body, [*[IndexType()] * len(static[0]), *types], InParallelOp.name, ())

    def print(self, printer: Printer) -> None:
        rank, arguments = len(self.bounds[0]), self.body.block.args
        with printer.delimited(" (", ")"):
            printer.print_list(arguments[:rank], printer.print_ssa_value)
        for word, bounds in zip(("=", "to", "step"), self.bounds, strict=True):
            with printer.delimited(f" {word} (", ")"):
                syntax.print_mixed(printer, bounds)
        if self.outputs:
            with printer.delimited(" shared_outs(", f") -> {type_list(self.result_types)}"):
                pairs = zip(arguments[rank:], self.outputs, strict=True)
                printer.print_list(pairs, lambda pair: print_assignment(printer, *pair))
        syntax.print_body(printer, self.body)
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        parens = parser.Delimiter.PAREN
        counters = parser.parse_comma_separated_list(parens, lambda: parser.parse_argument(expect_type=False))
        bounds: list[tuple[DenseArrayBase, list[SSAValue]]] = [
            (syntax.integers([n] * len(counters)), []) for n in (0, 0, 1)
        ]
        if parser.parse_optional_keyword("in"):
            bounds[1] = syntax.parse_mixed(parser, parens)
        else:
            for number, word in enumerate(("=", "to", "step")):
                parser.parse_characters(word)
                bounds[number] = syntax.parse_mixed(parser, parens)
        position = parser.pos
        pairs = _parse_assignments(parser) if parser.parse_optional_keyword("shared_outs") else []
        types = parse_result_types(parser)
        outputs = parser.resolve_operands([operand for _, operand in pairs], types, position)
        shared = (name.resolve(type_) for (name, _), type_ in zip(pairs, types, strict=True))
        body = syntax.parse_body(parser, [*(counter.resolve(IndexType()) for counter in counters), *shared])
        if not isinstance(body.block.last_op, InParallelOp):
            body.block.add_op(InParallelOp.create(regions=[Region(Block())]))
        return cls(
            operands=[*(dynamic for _, dynamic in bounds), outputs],
            result_types=[types],
            properties=dict(zip(cls.BOUNDS, (static for static, _ in bounds), strict=True)),
            regions=[body],
            attributes=parser.parse_optional_attr_dict(),
        )


def _parse_assignments(parser: Parser) -> list[tuple[Parser.UnresolvedArgument, UnresolvedOperand]]:
    return parser.parse_comma_separated_list(parser.Delimiter.PAREN, lambda: parse_assignment(parser))


SCF = with_ops(scf.Scf, [ForOp, ForallOp, IfOp, InParallelOp, WhileOp])
