"""Steps that reduce or scan one tensor."""

import math
from dataclasses import replace

from generated.mlir.arithmetic import approximate, combine
from generated.mlir.writer import PRECISION, Size, identity, with_item

_FLOAT_MERGES = [("addf", 0), ("addf", 0), ("addf", 1), ("maximumf", -3), ("minimumf", 2)]
_INTEGER_MERGES = [
    ("addi", 0), ("addi", 3), ("maxsi", -100), ("minui", -1), ("muli", 1), ("xori", 1),
    ("ori", 0), ("andi", -1),
]  # fmt: skip


def merged(result, op, terms, bound, error):
    """`result` after `op` has merged into it that many terms, each with this bound and error."""
    if op.startswith("add"):
        return result.holding(result.bound + terms * bound, terms * error, roundings=terms)
    return result.holding(math.inf if op == "muli" else 2 * max(result.bound, bound), error)


def _reduced(write, x, axes, op, start, keep=False):
    """The result and its map."""
    kept = [k for k in range(x.rank) if keep or k not in axes]
    results = ["0" if k in axes else f"d{k}" for k in kept]
    output = write.filled([Size(1) if k in axes else x.sizes[k] for k in kept], x.element, start)
    body = [f"%y = arith.{op} %x0, %x1 : {x.element}", f"linalg.yield %y : {x.element}"]
    (result,) = write.generic(x.rank, [(x, identity(x.rank))], [(output, results)], body, axes)
    return merged(result, op, math.prod(x.shape[k] for k in axes), x.bound, x.error), results


def _some_axes(write, x):
    count = write.choose.integer(1, x.rank) if write.choose.chance(0.35) else 1
    return write.choose.shuffled(reversed(range(x.rank)))[:count]


def _any_reduction(write, x):
    op, start = write.choose.pick(_FLOAT_MERGES if x.is_float else _INTEGER_MERGES)
    return _reduced(write, x, _some_axes(write, x), op, start, keep=write.choose.chance(0.5))


def reduce(write, x):
    return _any_reduction(write, x)[0]


def normalize(write, x):
    return combine(write, x, *_any_reduction(write, x))


def log_softmax(write, x):
    if x.element not in ("f32", "f64") or x.count == 0:
        return None
    t, axes = x.element, _some_axes(write, x)
    terms = math.prod(x.shape[k] for k in axes)
    lowest = write.emit(f"arith.constant {'0xFF800000' if t == 'f32' else '0xFFF0000000000000'} : {t}")
    largest = _reduced(write, x, axes, "maximumf", lowest)
    shifted = write.pointwise(x.sizes, [x, largest], t, [f"%y = arith.subf %x0, %x1 : {t}"])
    powers = write.pointwise(x.sizes, [shifted], t, [f"%y = math.exp %x0 : {t}"])
    body = [f"%log = math.log %x1 : {t}", f"%y = arith.subf %x0, %log : {t}"]
    result = write.pointwise(x.sizes, [shifted, _reduced(write, powers, axes, "addf", 0)], t, body)
    return approximate(result, 2 * x.bound + math.log(terms) + 1, 4 * x.error + terms / 2 ** PRECISION[t])


def variance(write, x):
    if x.element not in ("f32", "f64") or x.count == 0:
        return None
    t, axes = x.element, _some_axes(write, x)
    terms = math.prod(x.shape[k] for k in axes)
    divide = [f"%y = arith.divf %x0, {write.constant(terms, t)} : {t}"]
    total, results = _reduced(write, x, axes, "addf", 0)
    mean = write.pointwise(total.sizes, [total], t, divide)
    body = [f"%off = arith.subf %x0, %x1 : {t}", f"%y = arith.mulf %off, %off : {t}"]
    squares = write.pointwise(x.sizes, [x, (mean, results)], t, body)
    result = write.pointwise(total.sizes, [_reduced(write, squares, axes, "addf", 0)[0]], t, divide)
    error = 4 * x.bound * (x.error + total.error / terms) + terms * x.bound**2 / 2 ** PRECISION[t]
    return approximate(result, x.bound**2 + 1, error)


def argmax(write, x):
    if x.error or x.element == "i1":
        return None
    t, axis = x.element, write.choose.integer(0, x.rank - 1)
    sizes, results = with_item(x.sizes, axis), with_item(identity(x.rank), axis)
    floats = [("maximumf", "cmpf ogt", -50), ("minimumf", "cmpf olt", 50)]
    integers = [("maxsi", "cmpi sgt", -128), ("minsi", "cmpi slt", 127)]
    extremum, comparison, start = write.choose.pick(floats if x.is_float else integers)
    # A NaN wins the index, which the body does not say.
    write.literal &= not (write.special and x.is_float)
    body = [
        f"%k = linalg.index {axis} : index",
        "%position = arith.index_cast %k : index to i64",
        f"%y = arith.{extremum} %x0, %x1 : {t}",
        f"%better = arith.{comparison}, %x0, %x1 : {t}",
        "%at = arith.select %better, %position, %x2 : i64",
        f"linalg.yield %y, %at : {t}, i64",
    ]
    outputs = [(write.filled(sizes, t, start), results), (write.filled(sizes, "i64", 0), results)]
    value, position = write.generic(x.rank, [(x, identity(x.rank))], outputs, body, [axis])
    write.tensors.append(replace(value, bound=max(x.bound, value.bound)))
    return position.holding(x.shape[axis])


def scan(write, x):
    """A window as long as the axis, over padding that is sometimes not neutral."""
    axes = [k for k, size in enumerate(x.shape) if 0 < size * x.count <= write.most_points]
    if not axes:
        return None
    rank, t, axis = x.rank, x.element, write.choose.pick(axes)
    length, none = x.sizes[axis], [Size(0)] * rank
    op, fill = write.choose.pick(_FLOAT_MERGES if x.is_float else _INTEGER_MERGES)
    reach = with_item(none, axis, write.compute("subi", length.value - 1, length, Size(1)))
    padded = write.padded(x, *write.choose.shuffled([reach, none]), fill)
    sliding = with_item(identity(rank), axis, f"d{axis} + d{rank}")
    inputs = [(padded, sliding), (write.empty([length], t), [f"d{rank}"])]
    body = [f"%y = arith.{op} %x2, %x0 : {t}", f"linalg.yield %y : {t}"]
    (result,) = write.generic(
        rank + 1, inputs, [(write.filled(x.sizes, t, fill), identity(rank))], body, [rank]
    )
    return merged(result, op, length.value, padded.bound, x.error)
