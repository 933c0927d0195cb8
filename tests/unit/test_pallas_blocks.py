"""Hand-scheduled kernels: a tile's start as an index, and the alignment of blocks for a TPU."""

import re

import numpy as np
import pytest
from support import assert_close, run_pipeline

import tilewright
from tilewright.dialects import tile
from tilewright.element_types import numpy_dtype
from tilewright.reference.interpreter import interpret

pytest.importorskip("jax")

from support.pallas_support import check, emitted_for, export_for_tpu


def memref(shape, element="f32"):
    return f"memref<{'x'.join([*map(str, shape), element])}>"


def counting(shape, element="f32"):
    return (np.arange(np.prod(shape)) % 251).reshape(shape).astype(numpy_dtype(element))


def from_starts(place):
    """y[p, j, i] = x[start, i, j] + z[start, j], with `start` at `place` among the indices of `x`."""
    shape, indices = [20, 9], ["%i", "%j"]
    shape.insert(place, 10)
    indices.insert(place, "%start")
    text = f"""
    func.func @main(%x: {memref(shape)}, %z: memref<10x9xf32>) -> memref<3x9x20xf32> {{
      %c0 = arith.constant 0 : index
      %c9 = arith.constant 9 : index
      %c10 = arith.constant 10 : index
      %c20 = arith.constant 20 : index
      %y = tix.alloc() : memref<3x9x20xf32>
      tile.kernel (%p < %c10 by B0, %q < %c20 by B1) configs [(B0 = 4, B1 = 8, B2 = 16, warps = 4)] {{
        %b0 = tile.block_size "B0" : index
        %b1 = tile.block_size "B1" : index
        %start = arith.muli %p, %b0 : index
        %first = arith.muli %q, %b1 : index
        %i = tile.range %first to %c20 : !tile.block<B1 x index>
        %j = tile.range %c0 to %c9 : !tile.block<B2 x index>
        %v = tile.load %x[{", ".join(indices)}] : !tile.block<B1 x B2 x f32>
        %w = tile.load %z[%start, %j] : !tile.block<B2 x f32>
        %sum = tile.apply addf(%v, %w) : !tile.block<B1 x B2 x f32>
        tile.store %sum, %y[%p, %j, %i]
      }}
      return %y : memref<3x9x20xf32>
    }}"""
    x, z = counting(shape), counting((10, 9))
    return text, [x, z], np.moveaxis(x, place, 0)[::4].transpose(0, 2, 1) + z[::4, :, None]


@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_tiles_start_is_a_scalar_on_pallas_and_on_triton(place):
    text, arguments, expected = from_starts(place)
    assert_close(interpret(run_pipeline(text), arguments), expected)
    source = check(text, arguments).source
    assert "only with interpret=True" not in source
    assert re.search(r"= in0\[0, :, :\]", source), "the start drops its dimension"
    assert re.search(r"BlockSpec\(\(B0, B1, B2\), lambda p0, p1: \(p0, p1, 0\)\)", source), (
        "and is still tiled"
    )
    assert re.search(r"out0\[...\] = jnp.transpose\(v\d, \(1, 0\)\)", source), "a permutation of rank 2"
    assert re.search(r"v0 \+ v1\[None, :\]", source), "a new axis among the two that are left"
    assert re.search(r"B0, B1, B2 = 4, 128, 128", source), "B0 decides the result, so it may not grow"
    pytest.importorskip("triton")
    assert_close(tilewright.compile(text, "cuda", emulate=True)(*arguments), expected)


def copy(shape, source, target, element="f32"):
    """A copy whose axis `k` has the block `Bk`, and lies at its place in `source` and in `target`."""
    x, y = (
        memref([shape[k] for k in order], element).replace("memref", "tensor") for order in (source, target)
    )
    return f"""
    func.func @main(%x: {x}) -> {y} {{
      {" ".join(f"%n{k} = arith.constant {size} : index" for k, size in enumerate(shape))}
      %e = tix.empty() : {y}
      %y = tix.kernel ({", ".join(f"%i{k} < %n{k}" for k in range(len(shape)))}) outs(%out = %e : {y})
          lanes {[2] * len(shape)} {{
        %v = tix.load %x[{", ".join(f"%i{k}" for k in source)}] : {x}
        tix.store %v, %out[{", ".join(f"%i{k}" for k in target)}] : {y}
      }}
      return %y : {y}
    }}"""


def block_sizes(text):
    (kernel,) = tile.kernels_in(run_pipeline(text, "lower{target=pallas}"))
    return list(kernel.configurations[0].sizes.values())


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (1, 2, 0)], ids=str)
def test_alignment_follows_the_map_and_not_the_position(order):
    shape = (5, 11, 131)
    text = copy(shape, order, order)
    assert [block_sizes(text)[k] for k in order] == [2, 8, 128]
    check(text, [counting([shape[k] for k in order])])


def test_a_block_takes_the_strictest_of_its_axes():
    text = copy((5, 11, 131), (0, 1, 2), (0, 2, 1))
    assert block_sizes(text) == [2, 128, 128]
    check(text, [counting((5, 11, 131))])


@pytest.mark.parametrize(("element", "least"), [("f32", 128), ("bf16", 256), ("i8", 512), ("i1", 128)])
def test_a_lone_axis_takes_512_bytes(element, least):
    text = copy((700,), [0], [0], element)
    assert block_sizes(text) == [least]
    check(text, [counting((700,), element)])


def test_export_refuses_the_blocks_without_the_pass():
    source = emitted_for(copy((16, 256), (0, 1), (0, 1)), "tix-to-tile,form-block-specs,infer-masks").source
    with pytest.raises(ValueError, match="divisible by 8 and 128"):
        export_for_tpu(source, [counting((16, 256))])


SUMS = """
func.func @main(%x: memref<300xf32>) -> memref<300xf32> {
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  %c300 = arith.constant 300 : index
  %zero = arith.constant 0.0 : f32
  %y = tix.alloc() : memref<300xf32>
  tile.kernel (%p < %c300 by B0) configs [(B0 = 4, B1 = 4, warps = 4)] {
    %size = tile.block_size "B0" : index
    %start = arith.muli %p, %size : index
    %i = tile.range %start to %c300 : !tile.block<B0 x index>
    %j = tile.range %c0 to %c3 : !tile.block<B1 x index>
    %v = tile.load %x[%i] : !tile.block<B0 x f32>
    %terms = tile.pad %v with %zero beyond RANGE
    %sum = tile.reduce %terms along REDUCED merge (%a, %b) {
      %c = arith.addf %a, %b : f32
      tile.yield %c : f32
    }
    tile.store %sum, %y[%i]
  }
  return %y : memref<300xf32>
}"""


def test_a_block_that_maps_to_no_axis_is_unconstrained():
    text = SUMS.replace("RANGE", "%j : !tile.block<B0 x B1 x f32>").replace(
        "REDUCED", "B1 : !tile.block<B0 x f32>"
    )
    assert block_sizes(text) == [128, 4]
    assert_close(check(text, [counting((300,))])(counting((300,))), counting((300,)) * 3)


def test_a_block_whose_size_shows_in_the_result_does_not_grow():
    text = SUMS.replace("RANGE", "%i : !tile.block<B0 x f32>").replace("REDUCED", "B0 : f32")
    assert block_sizes(text) == [4, 4]
    x = counting((300,))
    assert_close(check(text, [x])(x), x.reshape(-1, 4).sum(1).repeat(4))
