"""Local rewrites as xDSL patterns: ours under xDSL's driver, and a plugin's under `canonicalize`."""

import numpy as np
import pytest
from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr, i64
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, prop_def, result_def, traits_def
from xdsl.pattern_rewriter import GreedyRewritePatternApplier, PatternRewriteWalker, RewritePattern
from xdsl.traits import HasCanonicalizationPatternsTrait, Pure

import tilewright
from tilewright import ir
from tilewright.passes.common import decompose
from tilewright.passes.edits import folding


class PeelFactor(RewritePattern):
    """Never ends on a negative exponent, and leaves 0 alone."""

    def match_and_rewrite(self, op, rewriter):
        if (exponent := op.exponent.value.data) == 1:
            rewriter.replace(op, [], [op.base])
        elif exponent:
            rest = PowerOp.create(
                operands=[op.base],
                result_types=[op.base.type],
                properties={"exponent": IntegerAttr(exponent - 1, i64)},
            )
            rewriter.replace(op, [rest, arith.MulfOp(rest, op.base)])


class PowerPatterns(HasCanonicalizationPatternsTrait):
    @classmethod
    def get_canonicalization_patterns(cls):
        return (PeelFactor(),)


@irdl_op_definition
class PowerOp(IRDLOperation):
    name = "toy.power"
    base = operand_def()
    exponent = prop_def(IntegerAttr)
    result = result_def()
    traits = traits_def(Pure(), PowerPatterns())


def canonicalized(base, exponent):
    text = f"""func.func @main(%x: f32) -> f32 {{
      %two = arith.constant 2.0 : f32
      %y = "toy.power"({base}) <{{exponent = {exponent}}}> : (f32) -> f32
      %z = arith.addf %x, %y : f32
      return %z : f32
    }}"""
    toy = Dialect("toy", [PowerOp])
    module = ir.parse(text, "toy.mlir", [toy])
    ir.PassManager("canonicalize", dialects=[toy]).run(module)
    return module


def names(module):
    return [op.name for op in module.walk()][2:-1]


def test_the_patterns_of_a_plugin_run_until_none_matches():
    module = canonicalized("%x", 3)
    assert names(module) == ["arith.mulf", "arith.mulf", "arith.addf"]
    assert [op.location.line.data for op in module.walk() if op.name == "arith.mulf"] == [3, 3]
    assert tilewright.compile(module, "scalar")(np.float32(3)) == 30


def test_what_a_plugin_makes_is_folded():
    module = canonicalized("%two", 3)
    assert names(module) == ["arith.constant", "arith.addf"]
    assert "8.000000e+00" in ir.to_text(module)


def test_an_op_that_no_pattern_matches_stays():
    assert names(canonicalized("%x", 0)) == ["toy.power", "arith.addf"]


def test_patterns_that_never_end_are_an_error():
    with pytest.raises(tilewright.Error, match=r"toy.mlir:3:7: error: .*'toy.power' still match after 1000"):
        canonicalized("%x", -1)


def test_our_patterns_run_under_the_driver_of_xdsl():
    module = ir.parse("""func.func @main(%x: f32) -> f32 {
      %one = arith.constant 1.0 : f32
      %true = arith.constant true
      %y = scf.if %true -> f32 {
        %product = arith.mulf %x, %one : f32
        scf.yield %product : f32
      } else {
        scf.yield %one : f32
      }
      %z = tix.silu %y : f32
      return %z : f32
    }""")
    patterns = GreedyRewritePatternApplier([*folding.PATTERNS, *decompose.PATTERNS])
    PatternRewriteWalker(patterns).rewrite_module(module)
    assert [name for name in names(module) if name != "arith.constant"] == ["tix.sigmoid", "arith.mulf"]
