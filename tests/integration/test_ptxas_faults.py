"""The emitted text gives ptxas neither of the two patterns that its releases 12.8 and 12.9 miscompile."""

import re

import numpy as np
import pytest
from support import assert_close, run_pipeline
from support.dot_programs import arguments_for, contraction
from support.triton_support import compile_ahead, compile_for, emitted_for, needs_gpu, on_each_device, to_gpu

from tilewright.reference.interpreter import interpret

CONVOLUTION = contraction(
    "b,c,2*h+y,2*w+x;o,c,y,x;b,o,h,w",
    {"b": 64, "o": 512, "h": 14, "w": 14, "c": 256, "y": 3, "x": 3},
    ("bf16", "bf16", "f32"),
    pad=1,
)
STRIDED_SLICE = """
func.func @main(%x: tensor<31x15xi32>, %rows: tensor<4x15xi32>) -> tensor<48x47xi32> {
  %zero = arith.constant 0 : i32
  %y = tensor.insert_slice %rows into %x[8, 0] [4, 15] [5, 1] : tensor<4x15xi32> into tensor<31x15xi32>
  %z = tensor.pad %y low[16, 16] high[1, 16] { ^bb0(%i: index, %j: index): tensor.yield %zero : i32 }
      : tensor<31x15xi32> to tensor<48x47xi32>
  return %z : tensor<48x47xi32>
}"""


def elementwise(type_, body):
    """`body` makes `%y` of `%a`, which is the same in a whole row, and `%b`."""
    return f"""
    func.func @main(%as: tensor<2x{type_}>, %bs: tensor<2x4096x{type_}>) -> tensor<2x4096x{type_}> {{
      %rows = arith.constant 2 : index
      %columns = arith.constant 4096 : index
      %zero = arith.constant 0 : {type_}
      %five = arith.constant 5 : {type_}
      %e = tix.empty() : tensor<2x4096x{type_}>
      %r = tix.kernel (%i < %rows, %j < %columns) outs(%out = %e : tensor<2x4096x{type_}>) {{
        %a = tix.load %as[%i] : tensor<2x{type_}>
        %b = tix.load %bs[%i, %j] : tensor<2x4096x{type_}>
        {body.replace("TYPE", type_)}
        tix.store %y, %out[%i, %j] : tensor<2x4096x{type_}>
      }}
      return %r : tensor<2x4096x{type_}>
    }}"""


def exact_quotient(divide, remainder):
    return f"""%one = arith.constant 1 : TYPE
        %x = arith.shrui %b, %one : TYPE
        %q = arith.{divide} %x, %five : TYPE
        %rest = arith.{remainder} %x, %five : TYPE
        %whole = arith.cmpi eq, %rest, %zero : TYPE
        %y = arith.select %whole, %q, %a : TYPE"""


IN_RANGE = """
        %end = arith.constant 99 : TYPE
        %above = arith.cmpi sge, %s, %five : TYPE
        %below = arith.cmpi slt, %s, %end : TYPE
        %inside = arith.andi %above, %below : i1
        %y = arith.select %inside, %b, %zero : TYPE"""
TRUNCATED_SUM = """%wide_a = arith.extsi %a : TYPE to i32
        %wide_b = arith.extsi %b : TYPE to i32
        %sum = arith.addi %wide_a, %wide_b : i32
        %s = arith.trunci %sum : i32 to TYPE"""
PROGRAMS = {
    "strided slice": STRIDED_SLICE,
    "signed": elementwise("i64", exact_quotient("divsi", "remsi")),
    "unsigned": elementwise("i64", exact_quotient("divui", "remui")),
    "i16 sum": elementwise("i16", "%s = arith.addi %a, %b : TYPE" + IN_RANGE),
    "i16 difference": elementwise("i16", "%s = arith.subi %b, %a : TYPE" + IN_RANGE),
    "truncated sum": elementwise("i16", TRUNCATED_SUM + IN_RANGE),
}


@pytest.mark.parametrize("text", [CONVOLUTION[0], *PROGRAMS.values()], ids=["convolution", *PROGRAMS])
def test_no_packed_addition_and_no_product_of_which_both_halves_are_used(text, tmp_path):
    kernels = compile_ahead(emitted_for(text), tmp_path / "kernels.py")
    ptx = kernels[-1].asm["ptx"]
    low, high = (re.findall(rf"(?:mul|mad)\.{half}\.[su]64.*?, (-?\d+)[,;]", ptx) for half in ("lo", "hi"))
    assert not re.search(r"add\.[su]16x2", ptx)
    assert set(high).isdisjoint(low)
    if text is CONVOLUTION[0]:
        assert "ld.global" not in ptx, "hiding a range must not hide that the loads are contiguous"


@on_each_device
@pytest.mark.parametrize("text", PROGRAMS.values(), ids=PROGRAMS)
def test_values(device, text):
    call, random = compile_for(device, text), np.random.default_rng(0)
    arguments = []
    for *shape, type_ in (found.split("x") for found in re.findall(r"%\w+: tensor<(\w+)>", text)):
        limits = np.iinfo(type_.replace("i", "int"))
        arguments.append(random.integers(limits.min, limits.max, list(map(int, shape)), limits.dtype))
    assert_close(call(*arguments), interpret(run_pipeline(text), arguments))


@needs_gpu
def test_a_large_strided_convolution_on_a_gpu():
    import torch

    x, w = arguments_for(*CONVOLUTION)
    expected = torch.conv2d(*(to_gpu(a).double() for a in (x, w)), stride=2, padding=1)
    assert np.array_equal(compile_for("gpu", CONVOLUTION[0])(x, w)[0], expected.cpu().numpy())
