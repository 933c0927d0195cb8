"""The `math` ops of MLIR 22 that xDSL lacks."""

from typing import ClassVar, Self

from xdsl.dialects import math
from xdsl.dialects.arith import FastMathFlagsAttr
from xdsl.dialects.builtin import i1
from xdsl.irdl import (
    IRDLOperation,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from tilewright.dialects.upstream.arith import NO_FASTMATH, parse_fastmath, print_fastmath, verify_is_mask_of
from tilewright.dialects.upstream.mending import element_type, with_element_type, with_ops


@irdl_op_definition
class ErfcOp(math.FloatingPointLikeUnaryMathOperation):
    name = "math.erfc"
    traits = traits_def(Pure())


@irdl_op_definition
class ClampFOp(IRDLOperation):
    name = "math.clampf"
    T: ClassVar = VarConstraint("T", math.floatingPointLike)

    value = operand_def(T)
    min = operand_def(T)
    max = operand_def(T)
    result = result_def(T)
    fastmath = prop_def(FastMathFlagsAttr, default_value=NO_FASTMATH)

    traits = traits_def(Pure())
    assembly_format = (
        "$value `to` ` ` `[` $min `,` $max `]` (`fastmath` `` $fastmath^)? attr-dict `:` type($result)"
    )


@irdl_op_definition
class SincosOp(IRDLOperation):
    name = "math.sincos"
    T: ClassVar = VarConstraint("T", math.floatingPointLike)

    operand = operand_def(T)
    sin = result_def(T)
    cos = result_def(T)
    fastmath = prop_def(FastMathFlagsAttr, default_value=NO_FASTMATH)

    traits = traits_def(Pure())
    assembly_format = "$operand (`fastmath` `` $fastmath^)? attr-dict `:` type($operand)"


class FPowIOp(math.FPowIOp):
    def verify_(self) -> None:
        super().verify_()
        if with_element_type(self.lhs.type, element_type(self.rhs.type)) != self.rhs.type:
            raise VerifyException(
                f"expected operands of one shape, found {self.lhs.type} and {self.rhs.type}"
            )


class _Classification(IRDLOperation):
    operand = operand_def(math.floatingPointLike)
    result = result_def()
    fastmath = prop_def(FastMathFlagsAttr, default_value=NO_FASTMATH)

    traits = traits_def(Pure())

    def verify_(self) -> None:
        verify_is_mask_of(self.result.type, self.operand.type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operand = parser.parse_unresolved_operand()
        properties = parse_fastmath(parser)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type = parser.parse_type()
        return cls.create(
            operands=[parser.resolve_operand(operand, type)],
            result_types=[with_element_type(type, i1)],
            properties=properties,
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.operand)
        print_fastmath(printer, self.fastmath)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_attribute(self.operand.type)


@irdl_op_definition
class IsFiniteOp(_Classification):
    name = "math.isfinite"


@irdl_op_definition
class IsInfOp(_Classification):
    name = "math.isinf"


@irdl_op_definition
class IsNaNOp(_Classification):
    name = "math.isnan"


@irdl_op_definition
class IsNormalOp(_Classification):
    name = "math.isnormal"


MATH = with_ops(math.Math, [ClampFOp, ErfcOp, FPowIOp, IsFiniteOp, IsInfOp, IsNaNOp, IsNormalOp, SincosOp])
