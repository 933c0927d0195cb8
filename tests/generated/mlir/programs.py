"""The generator of well-typed programs in the style of exporters.

Floats start as small whole numbers and mostly stay so, which makes ties common and sums exact.
"""

import math

from hypothesis import strategies as st

from generated.mlir import arithmetic, nests, reductions, views
from generated.mlir.choices import Choices, from_seed
from generated.mlir.layouts import LAYOUTS
from generated.mlir.orders import random_order
from generated.mlir.trial import Trial
from generated.mlir.writer import PRECISION, SIZES, WIDTH, Writer

LARGE, SMALL = 6_000_000, 60_000
"""The most points in a loop nest. Interpreted Triton and Pallas are too slow for large programs."""
_LONG_SIZES = (127, 130, 257, 1000, 1024, 2051, 9000, 70001, 262144)
_LARGEST_ERROR = 0.2
_LARGEST_HALF = 30_000
_ON_ANY_RANK = [
    arithmetic.unary, arithmetic.unary, arithmetic.binary, arithmetic.binary, arithmetic.binary,
    arithmetic.cast, arithmetic.cast, arithmetic.compare, arithmetic.select, views.broadcast,
]  # fmt: skip
STEPS = [
    *_ON_ANY_RANK, views.transpose, views.transpose, views.reshape, views.reshape, views.extract_slice,
    views.insert_slice, views.concat, views.pad, views.flip, views.roll, views.gather, views.triangle,
    reductions.reduce, reductions.reduce, reductions.normalize, reductions.normalize, reductions.argmax,
    reductions.log_softmax, reductions.variance, reductions.scan, reductions.scan, nests.contraction,
    nests.window, views.scatter, arithmetic.hashed_mask,
]  # fmt: skip


def _first_shape(choose, opening, most_elements):
    ranks = {nests.contraction: (2, 2, 3, 4), nests.window: (4, 4, 3, 2)}.get(opening, (1, 2, 2, 3, 4))
    shape = []
    for _ in range(choose.pick(ranks)):
        sizes = nests.LENGTHS if opening else _LONG_SIZES if choose.chance(0.15) else SIZES
        shape.append(choose.pick([n for n in sizes if n * math.prod(shape) <= most_elements] or [1]))
    if choose.chance(0.05):
        shape[0] = 0
    return choose.shuffled(shape)


def _first_argument(write, shape):
    element = write.choose.pick(["f32"] * 6 + [*PRECISION, "f16", "bf16", *WIDTH])
    if element in WIDTH and write.choose.chance(0.3):
        half = 2 ** (WIDTH[element] - 1)
        return write.argument(shape, element, -half, half - 1)
    return write.argument(shape, element)


@st.composite
def trials(draw, most_points=LARGE):
    choose = Choices(draw)
    write, most_elements = Writer(choose, most_points), most_points // 15

    def acceptable(x):
        overflows = x.is_float and x.bound > (_LARGEST_HALF if x.element == "f16" else 1e30)
        return x.count <= most_elements and x.rank <= 5 and x.error <= _LARGEST_ERROR and not overflows

    opening = choose.pick([None] * 4 + [nests.contraction, nests.window])
    shape = _first_shape(choose, opening, most_elements // (4 if opening else 1))
    write.tensors.append(_first_argument(write, shape))
    if opening:
        write.attempt(opening, write.tensors[0], acceptable)
    for _ in range(12):
        if not choose.chance(0.65 if opening else 0.97 if len(write.tensors) < 3 else 0.8):
            break
        x = choose.pick([write.tensors[-1], *reversed(write.tensors[-3:])])
        write.attempt(choose.pick(STEPS if x.rank else _ON_ANY_RANK), x, acceptable)
    results = [write.tensors[-1], *(x for x in write.tensors[:-1] if choose.chance(0.25))]
    return Trial(
        write.function(results),
        write.arguments,
        # The interpreter rounds too.
        atol=[2 * result.error for result in results],
        layouts=[choose.pick(LAYOUTS) if choose.chance(0.15) else LAYOUTS[0] for _ in write.arguments],
        order=random_order(choose) if choose.chance(0.3) else None,
        literal=write.literal,
    )


def trial_for(seed, most_points=LARGE):
    return from_seed(trials(most_points), seed)
