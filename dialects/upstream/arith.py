"""`arith` as MLIR 22 has it: casts, comparisons and selects on vectors and tensors, and all flags."""

import operator
from collections.abc import Callable
from typing import ClassVar, NamedTuple, Self

from xdsl.dialects import arith
from xdsl.dialects.arith import FastMathFlagsAttr, IntegerOverflowAttr
from xdsl.dialects.builtin import (
    I32,
    I64,
    AnyFloat,
    IndexType,
    IntegerAttr,
    IntegerType,
    UnitAttr,
    i1,
    i32,
    i64,
)
from xdsl.ir import Attribute
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoMemoryEffect, Pure
from xdsl.utils.exceptions import VerifyException

from tilewright.dialects.upstream.mending import element_type, redefine, with_element_type, with_ops

NO_FASTMATH = FastMathFlagsAttr("none")
# In the order of the `roundingmode` property's values.
ROUNDING_MODES = ("to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away")


def parse_fastmath(parser: Parser) -> dict[str, Attribute]:
    if parser.parse_optional_keyword("fastmath") is None:
        return {}
    return {"fastmath": FastMathFlagsAttr(FastMathFlagsAttr.parse_parameter(parser))}


def print_fastmath(printer: Printer, flags: Attribute | None) -> None:
    if isinstance(flags, FastMathFlagsAttr) and flags != NO_FASTMATH:
        printer.print_string(" fastmath")
        flags.print_parameter(printer)


def verify_is_mask_of(mask: Attribute, values: Attribute) -> None:
    if mask != (expected := with_element_type(values, i1)):
        raise VerifyException(f"expected {expected} to go with {values}, found {mask}")


class _CastRule(NamedTuple):
    description: str
    holds: Callable[[Attribute, Attribute], bool]


def _is_integer(type: Attribute) -> bool:
    return isinstance(type, IntegerType)


def _is_float(type: Attribute) -> bool:
    return isinstance(type, AnyFloat)


def _widths(
    is_kind: Callable[[Attribute], bool], compare: Callable[[int, int], bool]
) -> Callable[[Attribute, Attribute], bool]:
    def holds(source: Attribute, result: Attribute) -> bool:
        return (
            isinstance(source, IntegerType | AnyFloat)
            and isinstance(result, IntegerType | AnyFloat)
            and is_kind(source)
            and is_kind(result)
            and compare(source.bitwidth, result.bitwidth)
        )

    return holds


_WIDER_INTEGER = _CastRule("an integer to a wider integer", _widths(_is_integer, operator.lt))
_TO_FLOAT = _CastRule("an integer to a float", lambda a, b: _is_integer(a) and _is_float(b))
_TO_INTEGER = _CastRule("a float to an integer", lambda a, b: _is_float(a) and _is_integer(b))
_INDEX = _CastRule("an integer to index or back", lambda a, b: {type(a), type(b)} == {IntegerType, IndexType})
CAST_RULES = {
    "arith.bitcast": _CastRule(
        "between integers or floats of one width", _widths(lambda _: True, operator.eq)
    ),
    "arith.extf": _CastRule("a float to a wider float", _widths(_is_float, operator.lt)),
    "arith.extsi": _WIDER_INTEGER,
    "arith.extui": _WIDER_INTEGER,
    "arith.fptosi": _TO_INTEGER,
    "arith.fptoui": _TO_INTEGER,
    "arith.index_cast": _INDEX,
    "arith.index_castui": _INDEX,
    "arith.sitofp": _TO_FLOAT,
    "arith.truncf": _CastRule("a float to a narrower float", _widths(_is_float, operator.gt)),
    "arith.trunci": _CastRule("an integer to a narrower integer", _widths(_is_integer, operator.gt)),
    "arith.uitofp": _TO_FLOAT,
}
_CAST_TYPES = "attr-dict `:` type($input) `to` type($result)"


class _Cast(IRDLOperation):
    input = operand_def()
    result = result_def()

    traits = traits_def(Pure())

    def verify_(self) -> None:
        source, result = self.input.type, self.result.type
        rule = CAST_RULES[self.name]
        if not rule.holds(element_type(source), element_type(result)):
            raise VerifyException(f"casts {rule.description}, found {source} to {result}")
        if with_element_type(source, element_type(result)) != result:
            raise VerifyException(f"cannot change the shape, found {source} to {result}")


@irdl_op_definition
class _PlainCast(_Cast):
    name = "arith.index_cast"
    assembly_format = f"$input {_CAST_TYPES}"


class IndexCastUIOp(_PlainCast):
    name = "arith.index_castui"


@irdl_op_definition
class _ExtF(_Cast):
    name = "arith.extf"
    fastmath = opt_prop_def(FastMathFlagsAttr)
    assembly_format = f"$input (`fastmath` `` $fastmath^)? {_CAST_TYPES}"


@irdl_op_definition
class _TruncI(_Cast):
    name = "arith.trunci"
    overflow_flags = prop_def(
        IntegerOverflowAttr, default_value=IntegerOverflowAttr("none"), prop_name="overflowFlags"
    )
    assembly_format = f"$input (`overflow` `` $overflowFlags^)? {_CAST_TYPES}"


@irdl_op_definition
class _TruncF(_Cast):
    name = "arith.truncf"
    roundingmode = opt_prop_def(IntegerAttr[I32])
    fastmath = opt_prop_def(FastMathFlagsAttr)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operand = parser.parse_unresolved_operand()
        properties: dict[str, Attribute] = {}
        if (mode := parser.parse_optional_keyword_in(ROUNDING_MODES)) is not None:
            properties["roundingmode"] = IntegerAttr(ROUNDING_MODES.index(mode), i32)
        properties |= parse_fastmath(parser)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        source = parser.resolve_operand(operand, parser.parse_type())
        parser.parse_keyword("to")
        return cls.create(
            operands=[source],
            result_types=[parser.parse_type()],
            properties=properties,
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.input)
        if self.roundingmode is not None:
            printer.print_string(f" {ROUNDING_MODES[self.roundingmode.value.data]}")
        print_fastmath(printer, self.fastmath)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_attribute(self.input.type)
        printer.print_string(" to ")
        printer.print_attribute(self.result.type)


class _Comparison(IRDLOperation):
    PREDICATES: ClassVar[list[str]]

    predicate = prop_def(IntegerAttr[I64])
    result = result_def()

    def verify_(self) -> None:
        if not 0 <= self.predicate.value.data < len(self.PREDICATES):
            raise VerifyException(f"has no predicate {self.predicate.value.data}")
        verify_is_mask_of(self.result.type, self.operands[0].type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position = parser.pos
        predicate = parser.parse_optional_identifier_or_str_literal()
        if predicate not in cls.PREDICATES:
            parser.raise_error(f"expected one of the predicates {', '.join(cls.PREDICATES)}", position)
        parser.parse_punctuation(",")
        operands = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)
        properties = {
            "predicate": IntegerAttr(cls.PREDICATES.index(predicate), i64),
            **parse_fastmath(parser),
        }
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type = parser.parse_type()
        return cls.create(
            operands=parser.resolve_operands(operands, [type, type], position),
            result_types=[with_element_type(type, i1)],
            properties=properties,
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.PREDICATES[self.predicate.value.data]}, ")
        printer.print_list(self.operands, printer.print_operand)
        print_fastmath(printer, self.properties.get("fastmath"))
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_attribute(self.operands[0].type)


@irdl_op_definition
class _CmpI(_Comparison):
    name = "arith.cmpi"
    PREDICATES: ClassVar[list[str]] = arith.CMPI_COMPARISON_OPERATIONS
    T: ClassVar = VarConstraint("T", arith.signlessIntegerLike)

    lhs = operand_def(T)
    rhs = operand_def(T)


@irdl_op_definition
class _CmpF(_Comparison):
    name = "arith.cmpf"
    PREDICATES: ClassVar[list[str]] = arith.CMPF_COMPARISON_OPERATIONS
    T: ClassVar = VarConstraint("T", arith.floatingPointLike)

    lhs = operand_def(T)
    rhs = operand_def(T)
    fastmath = prop_def(FastMathFlagsAttr, default_value=NO_FASTMATH)


@irdl_op_definition
class _Select(IRDLOperation):
    name = "arith.select"
    T: ClassVar = VarConstraint("T", AnyAttr())

    cond = operand_def()
    lhs = operand_def(T)
    rhs = operand_def(T)
    result = result_def(T)

    def verify_(self) -> None:
        if self.cond.type != i1:
            verify_is_mask_of(self.cond.type, self.result.type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position = parser.pos
        operands = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        condition: Attribute = i1
        type = parser.parse_type()
        if parser.parse_optional_punctuation(","):
            condition, type = type, parser.parse_type()
        return cls.create(
            operands=parser.resolve_operands(operands, [condition, type, type], position),
            result_types=[type],
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list(self.operands, printer.print_operand)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        types = [self.result.type] if self.cond.type == i1 else [self.cond.type, self.result.type]
        printer.print_list(types, printer.print_attribute)


@irdl_op_definition
class _MaybeExact(arith.SignlessIntegerBinaryOperation):
    """A division or right shift, which may promise to drop no set bit."""

    name = "arith.divsi"
    is_exact = opt_prop_def(UnitAttr, prop_name="isExact")
    assembly_format = "$lhs `,` $rhs (`exact` $isExact^)? attr-dict `:` type($result)"


class AddUIExtendedOp(arith.AddUIExtendedOp):
    def verify_(self) -> None:
        # The stock verifier fails on index operands.
        self.get_irdl_definition().verify(self)
        verify_is_mask_of(self.overflow.type, self.sum.type)


class RemUIOp(arith.RemUIOp):
    traits = traits_def(NoMemoryEffect())


@irdl_op_definition
class RemFOp(arith.FloatingPointLikeBinaryOperation):
    name = "arith.remf"
    traits = traits_def(Pure())


_PLAIN_CASTS = (
    arith.BitcastOp,
    arith.ExtSIOp,
    arith.ExtUIOp,
    arith.FPToSIOp,
    arith.FPToUIOp,
    arith.IndexCastOp,
    arith.SIToFPOp,
    arith.UIToFPOp,
)

ARITH = with_ops(
    arith.Arith,
    [
        *(redefine(stock, _PlainCast, _PlainCast.traits) for stock in _PLAIN_CASTS),
        *(
            redefine(stock, _MaybeExact)
            for stock in (arith.DivSIOp, arith.DivUIOp, arith.ShRSIOp, arith.ShRUIOp)
        ),
        redefine(arith.CmpfOp, _CmpF),
        redefine(arith.CmpiOp, _CmpI),
        redefine(arith.ExtFOp, _ExtF),
        redefine(arith.SelectOp, _Select),
        redefine(arith.TruncFOp, _TruncF),
        redefine(arith.TruncIOp, _TruncI),
        AddUIExtendedOp,
        IndexCastUIOp,
        RemFOp,
        RemUIOp,
    ],
)
