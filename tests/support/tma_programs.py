"""Seeded kernels that load or store through a permuted index, and what NumPy says they give."""

import itertools
import math
import random
import re
from dataclasses import dataclass

import numpy as np

from tilewright.dialects import tile
from tilewright.passes.edits.rewriting import erase

BLOCK_SIZES = (1, 2, 4, 8, 16, 32, 64)
SPLIT = 4
_MOST_LANES = 2048
_ALIGNED = 4
"""The f32 elements in 16 bytes."""


def _memref(shape):
    return f"memref<{'x'.join(map(str, shape))}xf32>"


def _block(dims):
    return f"!tile.block<{''.join(f'B{dim} x ' for dim in dims)}{{}}>"


@dataclass(frozen=True)
class Permuted:
    """A copy between an array in the kernel's order and one whose axis `k` takes the index `order[k]`.

    The indices are those of the kernel's dimensions, where the one at `split` gives two: `i floordiv 4` and
    `i mod 4`. The dimension at `broadcast` is one that the source lacks, and the permuted array then also has
    a unit axis.
    """

    order: tuple[int, ...]
    stores: bool
    extents: tuple[int, ...]
    blocks: tuple[int, ...]
    split: int | None = None
    broadcast: int | None = None

    def __str__(self):
        kinds = ["split"] * (self.split is not None) + ["broadcast"] * (self.broadcast is not None)
        words = ["store" if self.stores else "load", "".join(map(str, self.order)), *kinds]
        return "-".join([*words, "x".join(map(str, self.blocks))])

    @property
    def indices(self):
        """The name, the dimension, the extent and the lanes of each index, in the kernel's order."""
        found = []
        for dim, (extent, lanes) in enumerate(zip(self.extents, self.blocks, strict=True)):
            if dim == self.split:
                found += [
                    ("%q", dim, extent // SPLIT, -(-lanes // SPLIT)),
                    ("%r", dim, SPLIT, min(lanes, SPLIT)),
                ]
            elif self.stores or dim != self.broadcast:
                found.append((f"%i{dim}", dim, extent, lanes))
        return found

    @property
    def is_describable(self):
        """Whether the rows of the permuted box have 16 bytes. A split that stays in order is no split."""
        *_, before, last = (self.indices[position] for position in self.order)
        return (self.blocks[last[1]] if (before[0], last[0]) == ("%q", "%r") else last[3]) >= _ALIGNED

    @property
    def _permuted_shape(self):
        *outer, inner = (self.indices[position][2] for position in self.order)
        return (*outer, -(-inner // _ALIGNED) * _ALIGNED)

    @property
    def _plain_dims(self):
        return [dim for dim in range(len(self.extents)) if not (self.stores and dim == self.broadcast)]

    def _arrays(self):
        """The shape and the indices of the source and of the target."""
        permuted = list(self._permuted_shape), [self.indices[position][0] for position in self.order]
        if self.broadcast is not None:
            permuted[0].insert(1, 1)
            permuted[1].insert(1, "%c0")
        plain = [self.extents[dim] for dim in self._plain_dims], [f"%i{dim}" for dim in self._plain_dims]
        return (plain, permuted) if self.stores else (permuted, plain)

    @property
    def text(self):
        (source, read), (target, written) = self._arrays()
        dims = range(len(self.extents))
        lines = [f"%n{dim} = arith.constant {self.extents[dim]} : index" for dim in dims]
        lines += [f"%c{number} = arith.constant {number} : index" for number in (0, SPLIT)]
        grid = ", ".join(f"%p{dim} < %n{dim} by B{dim}" for dim in dims)
        sizes = ", ".join(f"B{dim} = {self.blocks[dim]}" for dim in dims)
        lines += [
            f"%y = tix.alloc() : {_memref(target)}",
            f"tile.kernel ({grid}) configs [({sizes}, warps = 4)] {{",
        ]
        for dim in dims:
            positions = _block([dim]).format("index")
            lines += [
                f'%size{dim} = tile.block_size "B{dim}" : index',
                f"%start{dim} = arith.muli %p{dim}, %size{dim} : index",
                f"%i{dim} = tile.range %start{dim} to %n{dim} : {positions}",
            ]
            if dim == self.split:
                lines.append(f"%q = tile.apply divui(%i{dim}, %c{SPLIT}) : {positions}")
                lines.append(f"%r = tile.apply remui(%i{dim}, %c{SPLIT}) : {positions}")
        loaded = _block([dim for dim in dims if dim != self.broadcast]).format("f32")
        lines += [
            f"%v = tile.load %x[{', '.join(read)}] : {loaded}",
            f"tile.store %v, %y[{', '.join(written)}]",
            "}",
        ]
        head = f"func.func @main(%x: {_memref(source)}) -> {_memref(target)} {{"
        return "\n".join([head, *lines, f"return %y : {_memref(target)}", "}"])

    def sample(self):
        """A source whose elements all differ, and the result."""
        (source, _), (target, _) = self._arrays()
        x = np.arange(1, math.prod(source) + 1, dtype=np.float32).reshape(source)
        lengths = [extent for _, _, extent, _ in self.indices]
        if self.stores:
            whole = x if self.broadcast is None else np.expand_dims(x, self.broadcast)
            return x, np.broadcast_to(whole, self.extents).reshape(lengths).transpose(self.order).reshape(
                target
            )
        used = x.reshape(self._permuted_shape)[..., : lengths[self.order[-1]]].transpose(
            np.argsort(self.order)
        )
        kept = [1 if dim == self.broadcast else extent for dim, extent in enumerate(self.extents)]
        return x, np.broadcast_to(used.reshape(kept), self.extents)


def _draw(order, stores, splits, broadcasts, block, rng):
    """`block` goes to the split dimension, or else to any. Extents leave the last blocks part empty."""
    rank = len(order) - splits + (broadcasts and not stores)
    dims = rng.sample(range(rank), rank)
    split = dims[0] if splits else None
    broadcast = dims[-1] if broadcasts and rank > 1 else None
    draft = Permuted(order, stores, (SPLIT,) * rank, (1,) * rank, split, broadcast)
    inner = draft.indices[order[-1]][1]
    blocks = [1] * rank
    blocks[inner] = rng.choice((16, 32) if inner == split else (4, 8, 16))
    blocks[dims[0]] = block
    for dim in (dim for dim in dims[1:] if dim != inner):
        blocks[dim] = rng.choice([size for size in BLOCK_SIZES if size * math.prod(blocks) <= _MOST_LANES])
    extents = []
    for dim, lanes in enumerate(blocks):
        step = SPLIT if dim == split or (stores and dim == inner) else 1
        if dim == split and draft.indices[order[-1]][0] == "%q" and stores:
            step *= _ALIGNED
        extents.append((lanes // step + rng.choice((1, 3))) * step + step * (lanes < step))
    return Permuted(order, stores, tuple(extents), tuple(blocks), split, broadcast)


def permuted_cases(every_block_size=False):
    """Every order of ranks 2 to 4, for loads and stores, with and without a split and a broadcast dimension.

    Each takes every block size, or else the next one in turn.
    """
    rng, turns = random.Random(0), itertools.cycle(BLOCK_SIZES)
    orders = [order for rank in (2, 3, 4) for order in itertools.permutations(range(rank))]
    kinds = itertools.product(orders, (False, True), (False, True), (False, True))
    return [
        _draw(*kind, block, rng)
        for kind in kinds
        for block in (BLOCK_SIZES if every_block_size else [next(turns)])
    ]


def tiled(source, body, shape=(20, 24), blocks=(8, 16), type_="f32"):
    """A kernel that stores `%v` to `%y[%i, %j]`, where `body` makes `%v` from `%x`, a memref of `source`.

    In `body`, `%7` is that constant, and `[I]`, `[J]` and `[IJ]` are blocks of `index`, unlike `[I f32]`.
    `%p` and `%q` are the program ids.
    """
    numbers = sorted({*map(int, re.findall(r"%(\d+)", body)), *shape})
    body = re.sub(
        r"\[([IJ]+) ?(\w*)\]", lambda m: f"!tile.block<{' x '.join([*m[1], m[2] or 'index'])}>", body
    )
    body = re.sub(r"%(\d+)", r"%c\1", body).replace("; ", "\n")
    constants = "\n".join(f"%c{number} = arith.constant {number} : index" for number in numbers)
    result = f"memref<{shape[0]}x{shape[1]}x{type_}>"
    return f"""func.func @main(%x: memref<{source}>) -> {result} {{
      {constants}
      %y = tix.alloc() : {result}
      tile.kernel (%p < %c{shape[0]} by I, %q < %c{shape[1]} by J)
          configs [(I = {blocks[0]}, J = {blocks[1]}, warps = 4)] {{
        %rows = tile.block_size "I" : index
        %columns = tile.block_size "J" : index
        %top = arith.muli %p, %rows : index
        %left = arith.muli %q, %columns : index
        %i = tile.range %top to %c{shape[0]} : !tile.block<I x index>
        %j = tile.range %left to %c{shape[1]} : !tile.block<J x index>
        {body}
        tile.store %v, %y[%i, %j]
      }}
      return %y : {result}
    }}"""


def without_pointers(module):
    """Removes the kernels that launches fall back on, so that right values prove that descriptors ran."""
    for choice in [op for op in module.walk() if isinstance(op, tile.TryDescriptorsOp)]:
        erase(choice.fallback.block.first_op)
    return module
