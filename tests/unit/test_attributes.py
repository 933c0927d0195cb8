"""An attribute that could change a result is followed or refused, and never dropped."""

import numpy as np
import pytest
from support import TARGETS
from xdsl.dialects.builtin import UnitAttr
from xdsl.irdl import IRDLOperation
from xdsl.passes import ModulePass

import tilewright
from tilewright import ir
from tilewright.dialects.upstream import DIALECT_NAMES, attributes, load_dialect

FUNCTION = """func.func @main(%x: f32, %t: tensor<4xf32>, %h: tensor<4xf16>, %n: i8, %b: tensor<1xi8>) {{
  {}
  return
}}"""
ROUNDING, UNSIGNED = "supports 'roundingmode' only as to_nearest_even", "has the attribute 'unsignedCmp'"
LOOP = '"scf.for"(%n, %n, %n) {} ({{ ^bb0(%i: i8): "scf.yield"() : () -> () }}) {} : (i8, i8, i8) -> ()'
COPY = """%0 = "linalg.copy"(%b, %t) <{{operandSegmentSizes = array<i32: 1, 1>}}> ({{
  ^bb0(%in: i8, %out: f32): {} linalg.yield %1 : f32 }}) : (tensor<1xi8>, tensor<4xf32>) -> tensor<4xf32>"""
REFUSED = [
    ("%0 = arith.truncf %x downward : f32 to f16", ROUNDING),
    ("%0 = arith.truncf %t {roundingmode = 2 : i32} : tensor<4xf32> to tensor<4xf16>", ROUNDING),
    ('%0 = "arith.truncf"(%x) <{roundingmode = 4 : i32}> : (f32) -> f16', ROUNDING),
    ('%0 = "arith.truncf"(%x) {roundingmode = 3 : i32} : (f32) -> f16', ROUNDING),
    ("%0 = arith.truncf %x to_nearest_even {roundingmode = 2 : i32} : f32 to f16", "has two values"),
    (
        "%0 = linalg.map { arith.truncf {roundingmode = 1 : i32} }"
        " ins(%t : tensor<4xf32>) outs(%h : tensor<4xf16>)",
        ROUNDING,
    ),
    ("%0 = arith.addf %x, %x {roundingmode = 1 : i32} : f32", "has the attribute 'roundingmode'"),
    ("scf.for unsigned %i = %n to %n step %n : i8 {}", UNSIGNED),
    ("scf.for %i = %n to %n step %n : i8 {} {unsignedCmp}", UNSIGNED),
    (LOOP.format("<{unsignedCmp}>", ""), UNSIGNED),
    (LOOP.format("", "{unsignedCmp}"), UNSIGNED),
    ('%0 = "arith.negf"(%x) <{saturate}> : (f32) -> f32', "'saturate'"),
    ("%0 = arith.negf %x {arith.saturate} : f32", "has the attribute 'arith.saturate'"),
    (
        "%0 = linalg.conv_1d {strides = dense<2> : tensor<1xi64>}"
        " ins(%t, %t : tensor<4xf32>, tensor<4xf32>) outs(%t : tensor<4xf32>) -> tensor<4xf32>",
        "has the attribute 'strides'",
    ),
    (COPY.format("%1 = arith.uitofp %in : i8 to f32"), "has another body than its name stands for"),
]


@pytest.mark.parametrize(("op", "saying"), REFUSED)
def test_refused_on_every_target(op, saying):
    for target in TARGETS:
        with pytest.raises(tilewright.Error, match=saying) as caught:
            tilewright.compile(FUNCTION.format(op), target, emulate=True)
        assert caught.value.location == ("<string>", 2, 3)


def test_notes_and_permissions_change_nothing():
    text = """module attributes {mhlo.num_replicas = 1 : i32, torch.debug_module_name = "Net"} {
      func.func @main(%x: f32 {jax.arg_info = "x"}) -> f16 attributes {llvm.emit_c_interface, no_inline} {
        %0 = arith.addf %x, %x {fastmath = #arith.fastmath<fast>, _origin = "add", my.note, tag} : f32
        %1 = "func.call"(%0) <{callee = @narrow, no_inline}> : (f32) -> f16
        return %1 : f16
      }
      func.func private @narrow(%x: f32) -> f16 {
        %0 = arith.truncf %x {roundingmode = 0 : i32} : f32 to f16
        return %0 : f16
      }
    }"""
    for target in ("interpreter", "scalar"):
        assert tilewright.compile(text, target)(1025.5) == np.float16(2052)
    assert "arith.addf %x, %x fastmath<fast>" in ir.to_text(ir.parse(text))


def test_a_module_or_a_pass_cannot_bring_one_in():
    class MakeUnsigned(ModulePass):
        name = "make-unsigned"

        def apply(self, ctx, op):
            next(inner for inner in op.walk() if inner.name == "scf.for").attributes["unsignedCmp"] = (
                UnitAttr()
            )

    module = ir.parse(FUNCTION.format(LOOP.format("", "")))
    with pytest.raises(tilewright.Error, match=f"after pass 'make-unsigned'.*{UNSIGNED}"):
        ir.PassManager(MakeUnsigned()).run(module)
    with pytest.raises(tilewright.Error, match=UNSIGNED):
        tilewright.compile(module, "interpreter")


def test_each_property_that_an_op_defines_has_been_judged():
    ops = [op for name in DIALECT_NAMES for op in load_dialect(name).operations]
    defined = {
        name for op in ops if issubclass(op, IRDLOperation) for name in op.get_irdl_definition().properties
    }
    assert defined - attributes.HARMLESS == {*attributes.HONOURED, *attributes.ONLY, *attributes._OF_GLOBALS}
