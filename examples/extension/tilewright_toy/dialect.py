"""Two ops: one that stands inside kernels, and one on whole tensors."""

from typing import Any

import numpy as np
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, result_def, traits_def
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from tilewright.builder import Function, Scalar
from tilewright.extend import Elementwise, HasMeaning, Text

_IN_TRITON = """
@triton.jit
def softsign(x):
    return x / (1 + tl.abs(x))
"""


@irdl_op_definition
class SoftsignOp(Elementwise):
    """`%y = toy.softsign %x : (f32) -> f32`"""

    name = "toy.softsign"
    traits = traits_def(Pure())

    def verify_(self) -> None:
        if len(self.dtypes) != 2 or len(set(self.dtypes)) != 1 or "f" not in self.dtypes[0]:
            raise VerifyException("expected one float, and a result of its type")

    def meaning(self, x: Any) -> Any:
        return x / (1 + np.abs(x))

    def decompose(self, f: Function, x: Scalar) -> Scalar:
        return x / (abs(x) + 1)

    def text(self, language: str, x: str) -> str | Text | None:
        if language == "triton":
            return Text(f"softsign({x})", preamble=_IN_TRITON)
        if language == "avx2" and self.dtypes[0] == "f32":
            size = f"_mm256_andnot_ps(_mm256_set1_ps(-0.0f), {x})"
            return f"_mm256_div_ps({x}, _mm256_add_ps({size}, _mm256_set1_ps(1.0f)))"
        return None


@irdl_op_definition
class ExcessOp(IRDLOperation, HasMeaning):
    """How far `a` lies above `b`, or else 0. The pass `lower-toy` turns it into upstream ops."""

    name = "toy.excess"
    a = operand_def(TensorType)
    b = operand_def(TensorType)
    result = result_def(TensorType)
    traits = traits_def(Pure())
    assembly_format = "$a `,` $b attr-dict `:` functional-type(operands, results)"

    def meaning(self, a: Any, b: Any) -> Any:
        return np.maximum(a, b) - b


TOY = Dialect("toy", [SoftsignOp, ExcessOp])
