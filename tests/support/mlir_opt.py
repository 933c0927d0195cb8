"""Has mlir-opt 22 tile, pack and bufferize a few programs."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import tensor_type

HAS_TOOLS = all(map(shutil.which, ("mlir-opt-22", "mlir-runner-22")))
needs_mlir = pytest.mark.skipif(not HAS_TOOLS, reason="mlir-opt-22 and mlir-runner-22 are not installed")
_HANDLE = "!transform.any_op"


def product(rows, depth, columns):
    shapes = (rows, depth), (depth, columns), (columns,), (rows, columns)
    a, b, c, r = (tensor_type(shape, "f32") for shape in shapes)
    size = "%n" * (rows == "?")
    return f"""
    #all = affine_map<(i, j) -> (i, j)>
    func.func @main(%a: {a}, %b: {b}, %c: {c}) -> {r} {{
      %zero = arith.constant 0.0 : f32
      %c0 = arith.constant 0 : index
      %n = tensor.dim %a, %c0 : {a}
      %e = tensor.empty({size}) : {r}
      %f = linalg.fill ins(%zero : f32) outs(%e : {r}) -> {r}
      %m = linalg.matmul ins(%a, %b : {a}, {b}) outs(%f : {r}) -> {r}
      %r = linalg.generic {{indexing_maps = [#all, affine_map<(i, j) -> (j)>, #all],
          iterator_types = ["parallel", "parallel"]}} ins(%m, %c : {r}, {c}) outs(%e : {r}) {{
      ^bb0(%x: f32, %y: f32, %o: f32):
        %s = arith.addf %x, %y : f32
        %t = arith.maximumf %s, %zero : f32
        linalg.yield %t : f32
      }} -> {r}
      return %r : {r}
    }}"""


def softmax(rows, columns):
    t = f"tensor<{rows}x{columns}xf32>"
    return f"""
    func.func @main(%x: {t}) -> {t} {{
      %e = tensor.empty() : {t}
      %r = linalg.softmax dimension(1) ins(%x : {t}) outs(%e : {t}) -> {t}
      return %r : {t}
    }}"""


def convolution(side):
    x, w, r = (
        f"tensor<2x{side}x{side}x8xf32>",
        "tensor<3x3x8x16xf32>",
        f"tensor<2x{side // 2}x{side // 2}x16xf32>",
    )
    return f"""
    func.func @main(%x: {x}, %w: {w}) -> {r} {{
      %zero = arith.constant 0.0 : f32
      %e = tensor.empty() : {r}
      %f = linalg.fill ins(%zero : f32) outs(%e : {r}) -> {r}
      %r = linalg.conv_2d_nhwc_hwcf {{strides = dense<2> : tensor<2xi64>}}
        ins(%x, %w : {x}, {w}) outs(%f : {r}) -> {r}
      return %r : {r}
    }}"""


def mlir_opt(text, *flags):
    done = subprocess.run(["mlir-opt-22", *flags], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def step(op, action, results):
    """A transform of each `op`. In `action`, `%m` stands for those."""

    def apply(text):
        handles = ", ".join([_HANDLE] * results)
        script = f"""module attributes {{transform.with_named_sequence}} {{
          transform.named_sequence @__transform_main(%root: {_HANDLE} {{transform.readonly}}) {{
            %m = transform.structured.match ops{{["{op}"]}} in %root : ({_HANDLE}) -> {_HANDLE}
            %r:{results} = transform.structured.{action} : ({_HANDLE}) -> ({handles})
            transform.yield }} }}"""
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "script.mlir").write_text(script)
            library = f"--transform-preload-library=transform-library-paths={folder}/script.mlir"
            return mlir_opt(text, library, "--transform-interpreter")

    return apply


def passes(*flags):
    return lambda text: mlir_opt(text, *flags)


def tile(op, *sizes):
    return step(op, f"tile_using_for %m tile_sizes {list(sizes)}", 1 + sum(map(bool, sizes)))


def tile_parallel(op, how, *sizes):
    return step(op, f"tile_using_forall %m {how} {list(sizes)}", 2)


def fuse(op, *sizes):
    return step(op, f"fuse %m tile_sizes {list(sizes)}", 1 + sum(map(bool, sizes)))


CLEAN = passes("--canonicalize", "--cse")
BUFFERIZE = passes("--one-shot-bufferize")
BUFFERIZE_ALL = passes("--one-shot-bufferize=bufferize-function-boundaries", "--buffer-deallocation-pipeline")
PACK = passes("--linalg-block-pack-matmul=block-factors=32,16,8")
DECOMPOSE = step("linalg.softmax", "decompose_interface %m", 1)
MATMUL = "linalg.matmul"
PRODUCT_RECIPES = {
    "tiled": [tile(MATMUL, 32, 16, 8)],
    "tiled twice": [tile(MATMUL, 64, 32), tile(MATMUL, 8, 16, 8), CLEAN],
    "sum outermost": [step(MATMUL, "tile_using_for %m tile_sizes [32, 16, 8] interchange = [2, 0, 1]", 4)],
    "forall": [tile_parallel(MATMUL, "tile_sizes", 32, 16)],
    "threads": [tile_parallel(MATMUL, "num_threads", 3, 4), CLEAN],
    "fused": [fuse("linalg.generic", 32, 16)],
    "fused and tiled": [fuse("linalg.generic", 32, 16), tile(MATMUL, 0, 0, 8), CLEAN],
    "packed": [PACK],
    "bufferized": [BUFFERIZE],
    "bufferized whole": [BUFFERIZE_ALL],
    "tiled and bufferized": [tile(MATMUL, 32, 16, 8), BUFFERIZE],
    "tiled twice and bufferized": [tile(MATMUL, 64, 32), tile(MATMUL, 8, 16, 8), CLEAN, BUFFERIZE_ALL],
    "fused and bufferized": [fuse("linalg.generic", 32, 16), CLEAN, BUFFERIZE_ALL],
    "forall and bufferized": [tile_parallel(MATMUL, "tile_sizes", 32, 16), BUFFERIZE_ALL],
}
SOFTMAX_RECIPES = {
    "as it is": [],
    "decomposed": [DECOMPOSE],
    "tiled": [tile("linalg.softmax", 32)],
    "forall and bufferized": [tile_parallel("linalg.softmax", "tile_sizes", 32), BUFFERIZE],
    "tiled and decomposed": [tile("linalg.softmax", 32), DECOMPOSE, CLEAN],
    "decomposed and tiled": [DECOMPOSE, tile("linalg.generic", 16, 8), CLEAN],
    "all": [tile("linalg.softmax", 8), DECOMPOSE, CLEAN, BUFFERIZE_ALL],
}


def made_by(recipe, text):
    for apply in recipe:
        text = apply(text)
    return text
