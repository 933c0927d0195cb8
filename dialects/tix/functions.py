"""The elementwise functions that `tix` adds to `arith` and `math`."""

from typing import ClassVar

from xdsl.irdl import (
    AnyAttr,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure

from tilewright.dialects.common.nodes import OwnOp
from tilewright.dialects.common.scalar import is_float, is_half, type_name
from tilewright.dialects.common.syntax import require


class _Activation(OwnOp):
    T: ClassVar = VarConstraint("T", AnyAttr())
    operand = operand_def(T)
    result = result_def(T)
    traits = traits_def(Pure())
    assembly_format = "$operand attr-dict `:` type($result)"

    def verify_(self) -> None:
        require(is_float(self.result.type), f"expected a float operand, found {self.result.type}")


@irdl_op_definition
class SigmoidOp(_Activation):
    """`1 / (1 + exp(-x))`. Every target computes it directly."""

    name = "tix.sigmoid"


@irdl_op_definition
class SiluOp(_Activation):
    """`x * sigmoid(x)`."""

    name = "tix.silu"


@irdl_op_definition
class GeluOp(_Activation):
    """`x * (1 + erf(x / sqrt(2))) / 2`."""

    name = "tix.gelu"


@irdl_op_definition
class GeluTanhOp(_Activation):
    """`x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2`."""

    name = "tix.gelu_tanh"


@irdl_op_definition
class ReluOp(_Activation):
    """`x` where it is positive or NaN, otherwise 0."""

    name = "tix.relu"


@irdl_op_definition
class SoftplusOp(_Activation):
    """`log(1 + exp(x))`, without overflow."""

    name = "tix.softplus"


@irdl_op_definition
class NarrowOp(OwnOp):
    """Rounds f32 to f16 or bf16 for storage, to nearest even.

    Unlike `arith.truncf` the rounding is optional: extending the result may give the operand back.
    """

    name = "tix.narrow"
    operand = operand_def()
    result = result_def()
    traits = traits_def(Pure())
    assembly_format = "$operand attr-dict `:` type($operand) `to` type($result)"

    def verify_(self) -> None:
        source, result = self.operand.type, self.result.type
        require(
            is_float(source) and type_name(source) == "f32" and is_half(result),
            f"expected f32 to f16 or bf16, found {source} to {result}",
        )


FUNCTION_OPS = (SigmoidOp, SiluOp, GeluOp, GeluTanhOp, ReluOp, SoftplusOp, NarrowOp)
