"""A pass of our own. `opt-tool --load-plugin merge_exponentials.py` registers it."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, math
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter


@dataclass(frozen=True)
class MergeExponentials(ModulePass):
    """Rewrites `exp(a) * exp(b)` as `exp(a + b)`, where nothing else uses the factors. Changes rounding."""

    name = "merge-exponentials"
    changes_rounding = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for product in [inner for inner in op.walk() if inner.name == "arith.mulf"]:
            factors = [operand.owner for operand in product.operands if operand.has_one_use()]
            if [getattr(factor, "name", None) for factor in factors] == ["math.exp", "math.exp"]:
                total = arith.AddfOp(*(factor.operands[0] for factor in factors))
                power = math.ExpOp(total)
                total.location = power.location = product.location
                Rewriter.replace_op(product, [total, power])
                for factor in factors:
                    Rewriter.erase_op(factor)
