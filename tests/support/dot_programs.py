"""Contractions and windows, as text, with arguments for them."""

import re

import numpy as np

from support import tensor_type
from tilewright.element_types import numpy_dtype

MATMUL, LINEAR = "m,k;k,n;m,n", "m,k;n,k;m,n"
BF16 = ("bf16", "bf16", "f32")


def contraction(spec, sizes, types=("f32", "f32", "f32"), dynamic="", pad=0):
    """A `linalg.generic` for `spec`, such as "m,k;k,n;m,n", and the shapes of its two arguments.

    An index may be a sum such as "2*h+y". The sizes of the axes in `dynamic` are left open, and `pad` zeros
    surround the first argument along its summed indices.
    """
    indices = [operand.split(",") for operand in spec.split(";")]
    last = {axis: size - 1 for axis, size in sizes.items()}
    shapes = [[eval(position, {}, last) + 1 for position in operand] for operand in indices]
    shown = [
        ["?" if position in dynamic else size for position, size in zip(*pair, strict=True)]
        for pair in zip(indices, shapes, strict=True)
    ]
    padded, right, result = (tensor_type(*pair) for pair in zip(shown, types, strict=True))
    margins = [pad * ("+" in position) for position in indices[0]]
    shapes[0] = [size - 2 * margin for size, margin in zip(shapes[0], margins, strict=True)]
    left = tensor_type([s if s == "?" else n for s, n in zip(shown[0], shapes[0], strict=True)], types[0])
    suffix, zero = ("f", "0.0") if "f" in types[2] else ("i", "0")
    lines = [f"%zero = arith.constant {zero} : {types[2]}"]
    for axis in (axis for axis in indices[2] if axis in dynamic):
        side = 0 if axis in indices[0] else 1
        lines.append(f"%at_{axis} = arith.constant {indices[side].index(axis)} : index")
        lines.append(f"%{axis} = tensor.dim %arg{side}, %at_{axis} : {(left, right)[side]}")
    if pad:
        lines.append(f"""%padded = tensor.pad %arg0 low{margins} high{margins} {{
          ^bb0({", ".join(f"%p{k}: index" for k in range(len(margins)))}):
            %fill = arith.constant {zero} : {types[0]}
            tensor.yield %fill : {types[0]}
          }} : {left} to {padded}""")
    widen = "arith.extf" if suffix == "f" else "arith.extsi"
    casts = [f"%w{k} = {widen} %x{k} : {types[k]} to {types[2]}" for k in (0, 1) if types[k] != types[2]]
    factors = [f"%w{k}" if types[k] != types[2] else f"%x{k}" for k in (0, 1)]
    maps = ", ".join(f"affine_map<({', '.join(sizes)}) -> ({', '.join(operand)})>" for operand in indices)
    kinds = ", ".join('"parallel"' if axis in indices[2] else '"reduction"' for axis in sizes)
    newline = "\n"
    text = f"""func.func @main(%arg0: {left}, %arg1: {right}) -> {result} {{
      {newline.join(lines)}
      %empty = tensor.empty({", ".join(f"%{axis}" for axis in indices[2] if axis in dynamic)}) : {result}
      %zeros = linalg.fill ins(%zero : {types[2]}) outs(%empty : {result}) -> {result}
      %result = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
          ins({"%padded" if pad else "%arg0"}, %arg1 : {padded}, {right}) outs(%zeros : {result}) {{
      ^bb0(%x0: {types[0]}, %x1: {types[1]}, %total: {types[2]}):
        {newline.join(casts)}
        %product = arith.mul{suffix} {", ".join(factors)} : {types[2]}
        %sum = arith.add{suffix} %total, %product : {types[2]}
        linalg.yield %sum : {types[2]}
      }} -> {result}
      return %result : {result}
    }}"""
    return text, [tuple(shape) for shape in shapes[:2]]


def arguments_for(text, shapes):
    """Small integers in each argument's type, so that sums are exact in any order."""
    types = re.findall(r"%arg\d+: tensor<(?:[\d?]+x)*(\w+)>", text)
    random = np.random.default_rng(0)
    return [random.integers(-4, 5, s).astype(numpy_dtype(t)) for s, t in zip(shapes, types, strict=True)]
