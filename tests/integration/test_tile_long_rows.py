"""The passes that restructure long rows and columns keep their values, special ones included."""

import numpy as np
import pytest
from support import assert_close, run_pipeline
from support import tile_programs as programs
from support.tile_programs import normal
from support.triton_support import compile_for, on_each_device

from tilewright.frontends.printer import print_module
from tilewright.passes.gpu.schedule import search
from tilewright.reference.interpreter import interpret


def check(device, text, arguments, rtol=0.0, atol=0.0):
    """Compares with the interpreter on the input, both the tile IR and the emitted code. Gives that code."""
    expected = interpret(run_pipeline(text), arguments)
    assert_close(interpret(run_pipeline(text, "lower{target=cuda}"), arguments), expected, rtol, atol)
    call = compile_for(device, text)
    assert_close(call(*arguments), expected, rtol, atol)
    return call.source


@on_each_device
@pytest.mark.parametrize("columns", [16400, 20001, 20002])
def test_online_softmax(device, columns):
    x = 5 * normal(8, columns)
    x[1] = -np.inf
    x[2, :-1] = -np.inf
    x[3, 1:] = -np.inf
    x[4, 777], x[5, -1] = np.nan, np.inf
    x[6] = np.linspace(-3e38, -2e38, columns)
    x[7] = np.linspace(-100, 100, columns)
    assert "tl.fma" in check(device, programs.softmax(8, columns), [x], 3e-5, 1e-30)


@on_each_device
def test_every_sum_whose_dependence_factors_out_joins_the_maximum(device):
    """A logarithm of a sum that keeps infinities, and a mean that the softmax weighs."""
    m = programs.Matrix(6, 20001)
    x, y = m.argument(), m.argument()

    def rows(operands, body, *initial):
        return m.generic(operands, "row", f"{body}; linalg.yield %t : $", *initial)

    top = rows([x], "%t = arith.maximumf %x0, %o0 : $", [("f32", "0xFF800000")])
    power = (
        "%z = arith.constant 0.0 : $; %f = math.isfinite %x1 : $; %m = arith.select %f, %x1, %z : $;"
        "%d = arith.subf %x0, %m : $; %e = math.exp %d : $"
    )
    total = rows([x, top], f"{power}; %t = arith.addf %e, %o0 : $")
    weighed = "%p = arith.divf %e, %x2 : $; %w = arith.mulf %p, %x3 : $; %t = arith.addf %w, %o0 : $"
    text = m.text(total, rows([x, top, total, y], f"{power}; {weighed}"))
    data = 5 * normal(6, 20001)
    data[1], data[2, :-1], data[3, 777] = -np.inf, -np.inf, np.nan
    check(device, text, [data, normal(6, 20001)], 1e-4, 1e-6)
    joined = print_module(run_pipeline(text, "linalg-to-tix,fuse,online-softmax"))
    assert "< %c20001" not in joined and joined.count("math.fma") == 6
    data[4, 5] = np.inf
    assert compile_for(device, text)(data, data)[0][4] == np.inf


@on_each_device
@pytest.mark.parametrize(
    ("columns", "type_", "smallest"), [(4096, "f32", False), (20001, "bf16", False), (5003, "f32", True)]
)
def test_grouped_argmax(device, columns, type_, smallest):
    x = normal(9, columns, type_=type_)
    x[1], x[2] = -np.inf, np.inf
    x[3, [0, 2000]] = x[4, [2001, 2002, columns - 1]] = x[5, -1] = x[6, [1, -2]] = -9 if smallest else 9
    x[7] = 1
    check(device, programs.argmax(9, columns, type_, smallest), [x])
    x[:, [columns // 2, -1]] = np.nan
    _, positions = compile_for(device, programs.argmax(9, columns, type_, smallest))(x)
    assert positions.tolist() == [columns // 2] * 9


@on_each_device
def test_argmax_of_a_row_that_is_split_among_programs(device):
    x = normal(2, 40003)
    x[1, -1] = 9
    check(device, programs.argmax(2, 40003), [x])


@on_each_device
def test_a_long_kernel_of_odd_length(device):
    assert "else:" in check(device, programs.square(3, 87383, "bf16"), [normal(3, 87383, type_="bf16")])


@on_each_device
@pytest.mark.parametrize("rows", [1400, 1401])
def test_short_odd_rows_run_on_into_each_other(device, rows, monkeypatch):
    # Its launch would hide what so small a kernel gains.
    monkeypatch.setattr(search, "_LAUNCH_CYCLES", 0)
    arguments = [normal(rows, 197, type_="bf16"), normal(197, type_="bf16")]
    assert "% 197" in check(device, programs.add_row(rows, 197, "bf16"), arguments)


@on_each_device
@pytest.mark.parametrize("rows", [1024, 1025, 1100])
def test_column_variance_in_one_read_is_stable(device, rows):
    x = normal(rows, 8)
    x[:, 1] += 1000
    x[0, 2] = 1e4
    x[:, 3] = 0.25
    x[5, 4], x[-1, 5] = np.nan, np.inf
    x[:, 6] += np.arange(rows)
    x[7, 7] = 1e30
    source = check(device, programs.column_variance(rows, 8), [x], 2e-5, 1e-9)
    assert source.split("def tw_main(")[1].count("arg0,") == 2, "the signature and one launch"


@on_each_device
@pytest.mark.parametrize(("rows", "columns"), [(512, 256), (531, 300)])
def test_row_and_column_sums_in_one_read(device, rows, columns):
    arguments = [normal(rows, columns), normal(rows, columns, seed=1)]
    source = check(device, programs.rows_and_columns(rows, columns), arguments, 1e-5, 1e-4)
    assert source.split("def tw_main(")[1].count("arg0,") == 2, "the signature and one launch"


@on_each_device
@pytest.mark.parametrize(
    "text",
    [
        programs.softmax(None, None),
        programs.softmax(None, None, normalize=False),
        programs.argmax(None, None),
    ],
    ids=["softmax", "log-sum-exp", "argmax"],
)
def test_block_sizes_follow_a_dynamic_row(device, text):
    call, reference = compile_for(device, text), run_pipeline(text)
    assert "elif" in call.source
    for shape in [(300, 3), (5, 197), (3, 1024), (2, 9001), (0, 4), (4, 0)]:
        x = normal(*shape)
        x[:1] = -np.inf
        assert_close(call(x), interpret(reference, [x]), 1e-5)


@on_each_device
@pytest.mark.parametrize(("rows", "columns"), [(3, 700), (100, 70), (3001, 20), (None, None)])
def test_column_sums(device, rows, columns):
    check(device, programs.column_sum(rows, columns), [normal(rows or 1500, columns or 9)], 1e-5, 1e-4)


@on_each_device
def test_a_long_sum_stays_accurate(device):
    x = np.full((2**16, 2), 0.1, np.float32)
    assert_close(compile_for(device, programs.column_sum(*x.shape))(x), x[0] * 2**16, 1e-6)
