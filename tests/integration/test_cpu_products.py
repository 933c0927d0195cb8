"""Matrix products and their epilogues on each CPU target, by value."""

import numpy as np
import pytest
from support import LIT, assert_close
from support.each_target import compiled

import tilewright

EPILOGUE = LIT / "lowering" / "epilogue.mlir"
CPUS = pytest.mark.parametrize("target", ["scalar", "avx2", "avx512"])


def table_arguments():
    rng = np.random.default_rng(0)
    x, w, table = (
        rng.integers(-3, 4, shape).astype(np.float32) for shape in ((400, 300), (203, 300), (64, 203))
    )
    return x, w, table, rng.integers(-64, 64, 400)


@CPUS
def test_epilogue_with_negative_ids_and_a_tail(target):
    x, w, table, ids = table_arguments()
    assert_close(compiled(EPILOGUE, target, "plus_table")(x, w, table, ids), x @ w.T + table[ids])


@CPUS
@pytest.mark.parametrize("bad", [64, -65])
@pytest.mark.parametrize("row", [0, 399], ids=["first task", "last task"])
def test_a_bad_id_raises_from_any_thread(target, bad, row):
    x, w, table, ids = table_arguments()
    ids[row] = bad
    program = compiled(EPILOGUE, target, "plus_table")
    assert "tw::parallel(" in program.source
    with pytest.raises(tilewright.Error, match="out of range for size 64"):
        program(x, w, table, ids)


def matmul(a, b, c):
    return f"""
    func.func @main(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
      %r = linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c}) -> {c}
      return %r : {c}
    }}"""


ANY_MATMUL = matmul(*["tensor<?x?xf32>"] * 3)


@CPUS
def test_one_dynamic_program_serves_every_shape(target):
    program, rng = compiled(ANY_MATMUL, target), np.random.default_rng(0)
    for m, k, n in [(1, 1, 1), (0, 3, 4), (4, 0, 5), (5, 3, 0), (7, 257, 17), (193, 385, 1), (200, 9, 270)]:
        a, b, c = (rng.integers(-3, 4, shape).astype(np.float32) for shape in ((m, k), (k, n), (m, n)))
        assert_close(program(a, b, c), a @ b + c)


@CPUS
def test_special_values_stay_in_their_row_and_column(target):
    a, b, c = np.ones((7, 21), np.float32), np.ones((21, 19), np.float32), np.zeros((7, 19), np.float32)
    a[6, 20], b[0, 18], a[2, 0] = np.nan, np.inf, 0
    with np.errstate(invalid="ignore"):
        expected = (a[:, :, None] * b).sum(1)
    assert_close(compiled(ANY_MATMUL, target)(a, b, c), expected)


def test_a_long_product_is_summed_in_chunks():
    a, b = np.full((8, 200_000), 0.1, np.float32), np.ones((200_000, 16), np.float32)
    result = tilewright.compile(ANY_MATMUL)(a, b, np.zeros((8, 16), np.float32))
    # One running sum would be off by 2e-3.
    assert_close(result, np.full((8, 16), 20_000, np.float32), rtol=2e-5)


@CPUS
def test_two_products_share_a_kernel(target):
    text = """
    func.func @main(%x: tensor<20x300xf32>, %u: tensor<300x37xf32>, %y: tensor<20x9xf32>,
                    %v: tensor<9x37xf32>, %c: tensor<20x37xf32>) -> tensor<20x37xf32> {
      %p = linalg.matmul ins(%x, %u : tensor<20x300xf32>, tensor<300x37xf32>)
           outs(%c : tensor<20x37xf32>) -> tensor<20x37xf32>
      %q = linalg.matmul ins(%y, %v : tensor<20x9xf32>, tensor<9x37xf32>)
           outs(%c : tensor<20x37xf32>) -> tensor<20x37xf32>
      %r = arith.mulf %p, %q : tensor<20x37xf32>
      return %r : tensor<20x37xf32>
    }"""
    rng, shapes = np.random.default_rng(0), [(20, 300), (300, 37), (20, 9), (9, 37), (20, 37)]
    x, u, y, v, c = (rng.integers(-3, 4, shape).astype(np.float32) for shape in shapes)
    program = compiled(text, target)
    assert "kernel1" not in program.source
    assert_close(program(x, u, y, v, c), (x @ u + c) * (y @ v + c))
