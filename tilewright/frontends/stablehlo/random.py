"""`rng_bit_generator`, with the bits that XLA gives on a CPU."""

from collections.abc import Sequence

from tilewright.element_types import held_as
from tilewright.frontends.builder.values import Scalar, Size, apply, where
from tilewright.frontends.stablehlo.elementwise import is_float, width_of
from tilewright.frontends.stablehlo.program import Op
from tilewright.frontends.stablehlo.translator import Rule, Translator
from tilewright.frontends.stablehlo.values import Index, Value, linear, replaced, size_of

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)


def _halves(x: Scalar) -> list[Scalar]:
    return [x.to("i32"), apply("shrui", x, 32).to("i32")]


def _joined(low: Scalar, high: Scalar) -> Scalar:
    return low.to("i64", unsigned=True) | apply("shli", high.to("i64"), 32)


def _threefry(key: Scalar, counter: Scalar) -> list[Scalar]:
    keys = [*(words := _halves(key)), words[0] ^ words[1] ^ 0x1BD11BDA]
    a, b = (x + k for x, k in zip(_halves(counter), keys, strict=False))
    for turn in range(1, 6):
        for distance in _ROTATIONS[1 - turn % 2]:
            a += b
            b = (apply("shli", b, distance) | apply("shrui", b, 32 - distance)) ^ a
        a, b = a + keys[turn % 3], b + keys[(turn + 1) % 3] + turn
    return [a, b]


def _philox(key: Scalar, low: Scalar, high: Scalar) -> list[Scalar]:
    (k0, k1), (a, b), (c, d) = _halves(key), _halves(low), _halves(high)
    for _ in range(10):
        (low0, high0), (low1, high1) = (
            _halves(x.to("i64", True) * m) for x, m in ((a, 0xD2511F53), (c, 0xCD9E8D57))
        )
        a, b, c, d = high1 ^ b ^ k0, low1, high0 ^ d ^ k1, low0
        k0, k1 = k0 + 0x9E3779B9, k1 + 0xBB67AE85
    return [a, b, c, d]


def _one_of(words: Sequence[Scalar], position: Scalar) -> Scalar:
    result = words[0]
    for number, word in enumerate(words[1:], 1):
        result = where(position == number, word, result)
    return result


def generated(t: Translator, op: Op, state: Value, shape: Index) -> list[Value]:
    f, element, length = t.f, op.types[1].element, state.shape[0] if state.rank == 1 else 0
    is_philox, is_wide = op.word("rng_algorithm") != "THREE_FRY", width_of(element) == 64
    if (
        state.element != "ui64"
        or not isinstance(length, int)
        or length not in (2, 2 + is_philox)
        or is_float(element)
    ):
        raise op.error("expected a state of two ui64, or three for Philox, and integers as its result")
    # Threefry gives two words at a time, which go side by side along one axis.
    static = [size if isinstance(size, int) else 1 for size in shape]
    axis = next(
        (d for d, size in enumerate(static) if size % 2 == 0), static.index(max(static)) if shape else 0
    )
    pairs = shape if is_wide or not shape else replaced(shape, axis, (shape[axis] + 1) // 2)
    each = 2 if is_wide else 4

    def advanced(steps: Size) -> list[Scalar]:
        low = state.at([1]) + f.scalar(steps, "i64")
        return [
            state.at([0]),
            low,
            state.at([2 if length == 3 else 0]) + apply("cmpi.ult", low, state.at([1])).to("i64"),
        ]

    def bits(at: Index) -> Scalar:
        if is_philox:
            place = f.scalar(linear(at, shape), "index")
            words, which = _philox(*advanced(place // each)), place % each
        else:
            pair = at if pairs is shape else replaced(at, axis, at[axis] // 2)
            words = _threefry(*advanced(linear(pair, pairs))[:2])
            which = f.scalar(0 if pairs is shape else at[axis] % 2, "index")
        words = list(map(_joined, words[::2], words[1::2])) if is_wide else words
        return _one_of(words, which).to(held_as(element))

    used = (size_of(shape) + each - 1) // each if is_philox else size_of(pairs)
    following = t.compute(
        [length], "ui64", lambda at: _one_of(advanced(used)[:length], f.scalar(at[0], "index"))
    )
    return [following, t.compute(shape, element, bits)]


def _generate(t: Translator, op: Op, state: Value) -> list[Value]:
    return generated(t, op, state, [size or 0 for size in op.types[1].shape or ()])


RULES: dict[str, Rule] = {"stablehlo.rng_bit_generator": _generate}
