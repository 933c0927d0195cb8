"""Bufferized `tix` in which a branch or a loop gives a buffer a second name."""

import numpy as np
import pytest
from support import assert_close
from support.each_target import GPU, compiled

import tilewright
from tilewright import ir
from tilewright.dialects.common.aliases import may_be_same

ROWS = "memref<64x40xf32>"
X = np.random.default_rng(0).standard_normal((64, 40), dtype=np.float32)


def program(body, first="%y"):
    """`%y` starts as a copy of `%x`, and `%too` is `%y` if `%flag` is 0."""
    return f"""
    func.func @main(%x: {ROWS}, %flag: index) -> ({ROWS}, {ROWS}) {{
      %c0 = arith.constant 0 : index
      %m = arith.constant 64 : index
      %n = arith.constant 40 : index
      %zero = arith.constant 0.0 : f32
      %y = tix.alloc() : {ROWS}
      %z = tix.alloc() : {ROWS}
      %spare = tix.alloc() : {ROWS}
      %holds = arith.cmpi eq, %flag, %c0 : index
      %too = scf.if %holds -> ({ROWS}) {{ scf.yield %y : {ROWS} }} else {{ scf.yield %spare : {ROWS} }}
      tix.kernel (%i < %m, %j < %n) {{
        %e = tix.load %x[%i, %j] : {ROWS}
        tix.store %e, {first}[%i, %j] : {ROWS}
        tix.store %e, %z[%i, %j] : {ROWS}
      }}
      tix.kernel (%i < %m) {{ {body} }}
      return %y, %z : {ROWS}, {ROWS}
    }}"""


def sum_of(function):
    return f"""
    %sum = tix.reduce (%k < %n) identity(%zero : f32) {{
      %e = tix.load %too[%i, %k] : {ROWS}
      %term = math.{function} %e : f32
      tix.yield %term : f32
    }} merge (%a, %b) {{
      %c = arith.addf %a, %b : f32
      tix.yield %c : f32
    }}"""


COMPUTED_AGAIN = f"""{sum_of("exp")}
    tix.for (%j < %n) {{ tix.store %zero, %y[%i, %j] : {ROWS} }}
    tix.for (%j < %n) {{
      %e = tix.load %too[%i, %j] : {ROWS}
      %power = math.exp %e : f32
      %share = arith.divf %power, %sum : f32
      tix.store %share, %z[%i, %j] : {ROWS}
    }}"""
READ_AHEAD = f"""%first = tix.load %too[%i, %c0] : {ROWS} {sum_of("absf")}
    %scale = math.rsqrt %sum : f32
    tix.for (%j < %n) {{ tix.store %scale, %y[%i, %j] : {ROWS} }}
    tix.for (%j < %n) {{
      %scaled = arith.mulf %first, %scale : f32
      tix.store %scaled, %z[%i, %j] : {ROWS}
    }}"""


@pytest.mark.parametrize("target", ["cpu", "emulated", GPU])
@pytest.mark.parametrize("body", [COMPUTED_AGAIN, READ_AHEAD], ids=["computed again", "read ahead"])
def test_a_store_shows_under_the_other_name(body, target):
    text = program(body)
    assert_close(compiled(text, target)(X, 0), compiled(text, "interpreter")(X, 0), 1e-5, 1e-5)


def test_pallas_refuses_a_kernel_that_would_hold_two_copies():
    with pytest.raises(tilewright.Error, match="its kernel has another of that buffer"):
        compiled(program(COMPUTED_AGAIN), "pallas")


@pytest.mark.parametrize("target", ["cpu", "emulated", GPU, "pallas"])
def test_a_kernel_keeps_what_an_earlier_one_stored_under_the_other_name(target):
    text = program(f"tix.store %zero, %y[%i, %c0] : {ROWS}", first="%too")
    np.testing.assert_array_equal(compiled(text, target)(X, 0)[0], X * (np.arange(40) > 0))


@pytest.mark.parametrize("target", ["cpu", "emulated", "pallas"])
@pytest.mark.parametrize("name", ["%x", "%too"])
def test_only_a_donated_argument_may_be_written(name, target):
    text = program(f"tix.store %zero, {name}[%i, %c0] : {ROWS}").replace("yield %spare", "yield %x")
    with pytest.raises(tilewright.Error, match="writes to argument 0, which is not donated") as caught:
        compiled(text, target)
    assert caught.value.location.line == 17


@pytest.mark.parametrize("target", ["interpreter", "cpu"])
def test_a_select_of_buffers_is_a_located_error(target):
    choice = f"%chosen = arith.select %holds, %y, %z : {ROWS}\n%too ="
    with pytest.raises(tilewright.Error, match=r"arith.select'? on buffers") as caught:
        compiled(program("").replace("%too =", choice), target)(X, 0)
    assert caught.value.location.line == 11


@pytest.mark.parametrize(
    ("start", "yielded", "expected"),
    [
        ("%y", "%b, %a", False),
        ("%y", "%new, %a", False),
        ("%x", "%b, %a", True),
        ("%y", "%a, %a", True),
        ("%y", "%new, %new", True),
        ("%y", "%either, %a", True),
    ],
)
def test_what_a_loop_carries_is_the_same_only_if_some_trip_makes_it_so(start, yielded, expected):
    module = ir.parse(f"""
    func.func @main(%x: {ROWS}, %y: {ROWS}, %n: index, %holds: i1) {{
      %r:2 = scf.for %i = %n to %n step %n iter_args(%a = %x, %b = {start}) -> ({ROWS}, {ROWS}) {{
        %new = tix.alloc() : {ROWS}
        %either = scf.if %holds -> ({ROWS}) {{ scf.yield %a : {ROWS} }} else {{ scf.yield %b : {ROWS} }}
        scf.yield {yielded} : {ROWS}, {ROWS}
      }}
      return
    }}""")
    loop = next(op for op in module.walk() if op.name == "scf.for")
    assert may_be_same(*loop.body.block.args[1:]) == may_be_same(*loop.results) == expected
