"""A plugin for the tests of --check-each-pass and `tilewright reduce`: most of its passes are wrong."""

from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, f32
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, result_def
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter


def named(module, name):
    return [op for op in module.walk() if op.name == name]


@dataclass(frozen=True)
class SwapSubtractions(ModulePass):
    """a - b => b - a. Like most passes written for xDSL, it gives the new op no location."""

    name = "swap-subtractions"

    def apply(self, ctx, op):
        for old in named(op, "arith.subf"):
            Rewriter.replace_op(old, arith.SubfOp(*reversed(old.operands)))


@dataclass(frozen=True)
class Reciprocals(ModulePass):
    """a / b => a * (numerator / b), which is right up to rounding if the numerator is 1."""

    name = "reciprocals"
    numerator: str = "1"

    def apply(self, ctx, op):
        for old in named(op, "arith.divf"):
            one = arith.ConstantOp(FloatAttr(float(self.numerator), f32))
            inverse = arith.DivfOp(one, old.operands[1])
            Rewriter.replace_op(old, [one, inverse, arith.MulfOp(old.operands[0], inverse)])


@dataclass(frozen=True)
class DeclaredReciprocals(Reciprocals):
    name = "declared-reciprocals"
    changes_rounding = True


@dataclass(frozen=True)
class ClampAtThousand(ModulePass):
    """-x => min(-x, 1000), which only large finite inputs and infinities show."""

    name = "clamp-at-thousand"

    def apply(self, ctx, op):
        for old in named(op, "arith.negf"):
            bound, negated = arith.ConstantOp(FloatAttr(1000.0, f32)), arith.NegfOp(old.operands[0])
            Rewriter.replace_op(old, [bound, negated, arith.MinimumfOp(negated, bound)])


@dataclass(frozen=True)
class DropNans(ModulePass):
    name = "drop-nans"

    def apply(self, ctx, op):
        for old in named(op, "arith.maximumf"):
            Rewriter.replace_op(old, arith.MaxnumfOp(*old.operands))


@dataclass(frozen=True)
class CrashOnExp(ModulePass):
    name = "crash-on-exp"

    def apply(self, ctx, op):
        for found in named(op, "math.exp"):
            found.operands[1]


@dataclass(frozen=True)
class KnotDivisions(ModulePass):
    """Makes a division use its own result."""

    name = "knot-divisions"

    def apply(self, ctx, op):
        for found in named(op, "arith.divf"):
            found.operands[0] = found.results[0]


@irdl_op_definition
class MinusOp(IRDLOperation):
    name = "toy.minus"
    left = operand_def(f32)
    right = operand_def(f32)
    result = result_def(f32)


TOY = Dialect("toy", [MinusOp])


@dataclass(frozen=True)
class RaiseToToy(ModulePass):
    name = "raise-to-toy"

    def apply(self, ctx, op):
        for old in named(op, "arith.subf"):
            Rewriter.replace_op(old, MinusOp(operands=old.operands, result_types=[f32]))


@dataclass(frozen=True)
class LowerToy(ModulePass):
    name = "lower-toy"
    wrongly: bool = False

    def apply(self, ctx, op):
        for old in named(op, "toy.minus"):
            Rewriter.replace_op(old, (arith.MulfOp if self.wrongly else arith.SubfOp)(*old.operands))
