"""How many rows and keys a chain takes at a time, from its sizes and a target's facts."""

from dataclasses import dataclass

from tilewright.dialects.tile.reductions import DOT_LANES
from tilewright.passes.analysis.lanes import power_above
from tilewright.targets.cpu import Cpu
from tilewright.targets.gpu import REGISTERS, Gpu

_CPU_TILE = 64
"""A tile of f32 then takes half of the first cache."""
_GROUP_ROWS = 64
"""Of four warps that share a matrix instruction. Such small programs overlap, which beats larger tiles."""
_LEAST_SPLIT = 256
"""The fewest keys that are worth a task of their own."""
_MOST_STAGES = 3
_SPARE_BYTES = 2048
"""Of shared memory, left for what the estimate does not count."""


@dataclass(frozen=True)
class ChainSizes:
    """Estimates, where they are not known."""

    batch: int
    rows: int
    keys: int
    depths: tuple[int, ...]
    """The terms of each first product."""
    columns: tuple[int, ...]
    """Those of each second product."""
    width: int
    """The bytes of an element of the factors."""


@dataclass(frozen=True)
class ChainTile:
    rows: int
    keys: int
    splits: int
    """How many tasks share the keys of one block of rows."""


def choose_chain_tile(sizes: ChainSizes, target: Cpu | Gpu) -> ChainTile:
    rows, keys = _on_gpu(sizes, target) if isinstance(target, Gpu) else _on_cpu(sizes, target)
    tasks = sizes.batch * -(-sizes.rows // rows)
    wanted = 2 * target.multiprocessors if isinstance(target, Gpu) else target.cores
    return ChainTile(rows, keys, max(1, min(wanted // tasks, sizes.keys // max(_LEAST_SPLIT, 8 * rows))))


def _on_cpu(sizes: ChainSizes, cpu: Cpu) -> tuple[int, int]:
    return max(cpu.isa.bits // 32, min(_CPU_TILE, power_above(sizes.rows))), _CPU_TILE


def lanes_of(size: int) -> int:
    return max(DOT_LANES, power_above(size))


def _on_gpu(sizes: ChainSizes, gpu: Gpu) -> tuple[int, int]:
    totals = sum(map(lanes_of, sizes.columns))
    rows, keys = (_GROUP_ROWS, 64) if sizes.width == 2 else (64 if totals <= 64 else 32, 32)
    rows, keys = min(rows, lanes_of(sizes.rows)), min(keys, lanes_of(sizes.keys))
    while keys > DOT_LANES and rows * (totals + 2 * keys * len(sizes.depths)) > REGISTERS * 3 // 4:
        keys //= 2
    while stages_for(sizes, rows, keys, gpu) < 2 and max(rows, keys) > DOT_LANES:
        if rows < 2 * keys and keys > DOT_LANES:
            keys //= 2
        else:
            rows //= 2
    return rows, keys


def stages_for(sizes: ChainSizes, rows: int, keys: int, gpu: Gpu, loaded: int = 0) -> int:
    """How many chunks of keys fit in shared memory, beside the rows' factors and the middle.

    A chunk has `loaded` bytes besides its factors, such as those of a bias.
    """
    depth, columns = sum(map(lanes_of, sizes.depths)), sum(map(lanes_of, sizes.columns))
    # Hopper's matrix instructions take the middle from registers.
    middle = 0 if gpu.capability >= 90 and sizes.width == 2 and rows >= _GROUP_ROWS else 4 * rows * keys
    room = gpu.shared_bytes - rows * depth * sizes.width - middle - _SPARE_BYTES
    return min(_MOST_STAGES, room // (keys * (depth + columns) * sizes.width + loaded))
