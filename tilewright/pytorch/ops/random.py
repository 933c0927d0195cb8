"""Random bits as a pure function of a key and a position: Threefry-2x32 with 13 rounds.

It needs no wide product, which SIMD lacks.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from tilewright.builder import Scalar, Size, apply
from tilewright.pytorch.ops.registry import LIBRARY, lowers
from tilewright.pytorch.ops.views import flatten
from tilewright.pytorch.values import Context, Value, is_zero

_ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24)
_ROUNDS = 13
_PARITY = 0x1BD11BDA
_KEY_WORDS = 4
"""Two are the cipher's key, and two are mixed into the counter. Each key of a block is then aligned."""


def threefry(key: Sequence[Any], a: Any, b: Any, rotated: Callable[[Any, int], Any]) -> tuple[Any, Any]:
    """On words of 32 bits that wrap, whether Scalars or tensors."""
    keys = key[0], key[1], key[0] ^ key[1] ^ _PARITY
    a, b = a + keys[0], b + keys[1]
    for done in range(1, _ROUNDS + 1):
        a = a + b
        b = rotated(b, _ROTATIONS[(done - 1) % 8]) ^ a
        if done % 4 == 0:
            a, b = a + keys[done // 4 % 3], b + (keys[(done // 4 + 1) % 3] + done // 4)
    return a, b


def draw_keys(count: int, device: Any) -> Any:
    """From PyTorch's generator for the device, so that its seeds, saved states and CUDA graphs apply."""
    return torch.randint(-(2**31), 2**31, (count, _KEY_WORDS), dtype=torch.int32, device=device).unbind()


def _bits_in_eager(key: Any, size: Sequence[int]) -> tuple[Any, Any]:
    """For the bodies of ops that run in eager."""
    at = torch.arange(math.prod(size), device=key.device).view(size)
    return threefry(
        key,
        at.int() ^ key[2],
        (at >> 32).int() ^ key[3],
        lambda x, n: x << n | (x >> 32 - n) & (1 << n) - 1,
    )


# The number keeps two draws from being taken for a common subexpression.
LIBRARY.define("draw_key(Device device, int number) -> Tensor")
LIBRARY.impl("draw_key", lambda device, _: draw_keys(1, device)[0], "CompositeExplicitAutograd")
torch.library.register_fake(
    "tilewright::draw_key",
    lambda device, _: torch.empty(_KEY_WORDS, dtype=torch.int32, device=device),
    lib=LIBRARY,
)
LIBRARY.define("random_bits(Tensor key, SymInt[] size) -> (Tensor, Tensor)")
LIBRARY.impl("random_bits", _bits_in_eager, "CompositeExplicitAutograd")
torch.library.register_fake(
    "tilewright::random_bits", lambda key, size: (key.new_empty(size), key.new_empty(size)), lib=LIBRARY
)
DRAW_KEY, RANDOM_BITS = torch.ops.tilewright.draw_key.default, torch.ops.tilewright.random_bits.default


@lowers("tilewright.random_bits")
def _bits(c: Context, key: Value, _: Any) -> list[Value]:
    def words(*at: Size) -> Sequence[Scalar]:
        keys = [key.at([k]) for k in range(_KEY_WORDS)]
        if any(map(is_zero, c.shape)):
            return keys[:2]
        position = c.f.scalar(flatten(at, c.shape), "index")
        return threefry(
            keys,
            position.to("i32") ^ keys[2],
            (position // 2**32).to("i32") ^ keys[3],
            lambda x, n: apply("shli", x, n) | apply("shrui", x, 32 - n),
        )

    return [r.held_in(tensor) for r, tensor in zip(c.results, c.f.compute_all(c.shape, words), strict=True)]
