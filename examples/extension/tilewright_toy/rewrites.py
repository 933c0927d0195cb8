"""A pattern for `canonicalize`, and a lowering pass."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import Rewriter

from tilewright.extend import Canonicalization
from tilewright_toy.dialect import ExcessOp, SoftsignOp


def _operands(value: SSAValue, name: str) -> list[SSAValue]:
    owner = value.owner
    return list(owner.operands) if isinstance(owner, Operation) and owner.name == name else []


def _is_one(value: SSAValue) -> bool:
    constant = value.owner.value if isinstance(value.owner, arith.ConstantOp) else None
    return isinstance(constant, FloatAttr) and constant.value.data == 1


class RecogniseSoftsign(Canonicalization):
    """`x / (abs(x) + 1)` => `toy.softsign x`"""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if op.name == "arith.divf":
            x, terms = op.operands[0], _operands(op.operands[1], "arith.addf")
            if terms and _operands(terms[0], "math.absf") == [x] and _is_one(terms[1]):
                rewriter.replace_op(op, SoftsignOp(x))


@dataclass(frozen=True)
class LowerToy(ModulePass):
    """`toy.excess a, b` => `max(a, b) - b`"""

    name = "lower-toy"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for excess in [inner for inner in op.walk() if isinstance(inner, ExcessOp)]:
            larger = arith.MaximumfOp(excess.a, excess.b)
            ops = [larger, arith.SubfOp(larger, excess.b)]
            for new in ops:
                new.location = excess.location
            Rewriter.replace_op(excess, ops)
