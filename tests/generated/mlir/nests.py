"""Steps that sum products or slide a window: one `linalg.generic` with two inputs."""

import math

from generated.mlir.reductions import merged
from generated.mlir.writer import PRECISION, Size, identity

LENGTHS = (1, 2, 3, 5, 6, 7, 13, 16, 17, 31, 33, 64, 70, 131, 300, 530)
_WIDER = {"f16": "f32", "bf16": "f32", "i8": "i32", "i16": "i32"}


def _sometimes_shuffled(write, axes):
    return write.choose.shuffled(axes) if write.choose.chance(0.4) else axes


def _length(write, points):
    """The length of one more loop around that many points."""
    return write.choose.pick([n for n in LENGTHS if n * points <= write.most_points] or [1])


def _nest(write, lengths, image, weight_axes, result_axes, what):
    """Loops are numbered, and `image` is a tensor with its map. `what` is "product", "sum" or "max"."""
    x, stored = image[0], image[0].element
    summed = stored if write.choose.chance(0.2) else _WIDER.get(stored, stored)
    kind = "f" if stored in PRECISION else "i"
    weights = write.weights([lengths[k] for k in weight_axes], stored)
    shape = [lengths[k] for k in result_axes]
    if write.choose.chance(0.5):
        start = write.weights(shape, summed)
    else:
        start = write.filled(list(map(Size, shape)), summed, 0)
    body, factors = [], ["%x0", "%x1"]
    if stored != summed:
        widen = "extf" if kind == "f" else "extsi"
        body = [f"{name}.wide = arith.{widen} {name} : {stored} to {summed}" for name in factors]
        factors = [f"{name}.wide" for name in factors]
    merge = f"add{kind}" if what != "max" else "maximumf" if kind == "f" else "maxsi"
    body += [
        f"%product = arith.mul{kind} {factors[0]}, {factors[1]} : {summed}",
        f"%y = arith.{merge} %x2, {'%product' if what == 'product' else factors[0]} : {summed}",
        f"linalg.yield %y : {summed}",
    ]
    inputs = [image, (weights, [f"d{k}" for k in weight_axes])]
    inputs = inputs[::-1] if what == "product" and write.choose.chance(0.3) else inputs
    reduced = [k for k in range(len(lengths)) if k not in result_axes]
    (result,) = write.generic(len(lengths), inputs, [(start, [f"d{k}" for k in result_axes])], body, reduced)
    if math.prod(lengths) > write.most_points or (write.special and x.error):
        return None
    terms, scale = math.prod(lengths[k] for k in reduced), weights.bound if what == "product" else 1
    return merged(result, merge, terms, x.bound * scale, x.error * scale)


def contraction(write, x):
    """`x` is one factor. Each of its axes is a batch, a row or a part of the sum."""
    order, lengths = _sometimes_shuffled(write, list(range(x.rank))), x.shape
    deep = [order.pop() for _ in range(2 if x.rank > 2 and write.choose.chance(0.3) else 1)]
    batches = write.choose.integer(0, max(0, len(order) - 1))
    batch, rows = order[:batches], order[batches:]
    for _ in range(write.choose.pick([1, 1, 1, 1, 2, 0])):
        lengths.append(_length(write, math.prod(lengths)))
    columns = list(range(x.rank, len(lengths)))
    axes = (_sometimes_shuffled(write, [*batch, *first, *columns]) for first in (deep, rows))
    return _nest(write, lengths, (x, identity(x.rank)), *axes, "product")


def window(write, x):
    """A convolution, dense or depthwise, or pooling. Channels come first or last."""
    if x.rank < 2 or x.count == 0:
        return None
    pick = write.choose.pick
    what = pick(["dense", "dense", "depthwise", "max", "sum"])
    others = list(range(x.rank))
    channel = others.pop(pick([max(0, x.rank - 3), x.rank - 1]))
    places = others[-pick([2, 2, 1]) :]
    lengths, reads, low, high = x.shape, identity(x.rank), [Size(0)] * x.rank, [Size(0)] * x.rank
    for place in places:
        low[place], high[place] = Size(pick([0, 1, 1, 2])), Size(pick([0, 1, 1, 2]))
        room = x.shape[place] + low[place].value + high[place].value
        stride, dilation = pick([1, 1, 2, 3]), pick([1, 1, 2])
        width = pick([n for n in (1, 2, 3, 3, 5) if (n - 1) * dilation < room])
        reads[place] = f"d{place} * {stride} + d{len(lengths)} * {dilation}"
        lengths[place] = (room - (width - 1) * dilation - 1) // stride + 1
        lengths.append(width)
    image = write.padded(x, low, high, pick([0, -2])), reads
    taps, result = list(range(x.rank, len(lengths))), list(range(x.rank))
    if what in ("max", "sum"):
        return _nest(write, lengths, image, taps, result, what)
    weights = [channel, *taps]
    if what == "dense":
        result[channel] = len(lengths)
        weights = _sometimes_shuffled(write, [len(lengths), *weights])
        lengths.append(_length(write, math.prod(lengths)))
    return _nest(write, lengths, image, weights, result, "product")
