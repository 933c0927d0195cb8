"""Small kernels that do not depend on each other, in one launch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import BlockArgument, Operation
from xdsl.rewriter import Rewriter

from tilewright.dialects import tile, tix
from tilewright.dialects.common.aliases import may_be_same
from tilewright.dialects.common.donation import is_donated
from tilewright.dialects.common.effects import Effects, effects_of, is_elementwise
from tilewright.dialects.common.scalar import integer_of
from tilewright.dialects.common.schedules import NUMBER
from tilewright.dialects.tile.builder import TileBuilder
from tilewright.dialects.tile.types import Configuration, block_type, dims_of, ordered
from tilewright.passes.analysis.occupancy import wave
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.targeted import GpuPass
from tilewright.passes.analysis.walks import functions
from tilewright.passes.edits.rewriting import erase, move

_MOST_WAVES, _MOST_PARTS = 32, 4


@dataclass(frozen=True)
class JoinLaunches(GpuPass):
    """Gives neighbouring kernels that share no result one grid, as for the query, key and value of a token.

    - `kernel (%p < 4) {a}; kernel (%p < 2) {b}` => `kernel (%p < 6) { if %p < 4 {a} else {b} }`

    It takes up to 4 kernels of a few waves of programs, with static grids and a `tile.await`. They must have
    the same warps, unless they fill less than one wave.

    Options:
    - `target`: a GPU, as for `lower`.
    """

    name = "join-launches"
    contract = Contract(Stage.TILE, prerequisites=("tile-to-pointers", "overlap-launches"))
    target: str = "cuda"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        one_wave = wave(self.gpu())
        for function in functions(op):
            runs: list[list[tile.KernelOp]] = [[]]
            for inner in function.body.block.ops:
                if isinstance(inner, tile.KernelOp) and 0 < _programs(inner) <= _MOST_WAVES * one_wave:
                    if not _can_join(runs[-1], inner, one_wave):
                        runs.append([])
                    runs[-1].append(inner)
                elif not (is_elementwise(inner) or isinstance(inner, tix.AllocOp)):
                    runs.append([])
            for run in runs:
                if len(run) > 1:
                    _join(run)


def _counts(kernel: tile.KernelOp) -> list[int]:
    sizes = kernel.configurations[0].sizes
    return [
        max(0, -(-(integer_of(extent) or 0) // (sizes[step] if step else 1))) for extent, step in kernel.grid
    ]


def _programs(kernel: tile.KernelOp) -> int:
    """0 for one that must keep its own launch."""
    is_plain = len(kernel.configurations) == 1 and kernel.group == 1 and not NUMBER.is_on(kernel)
    waits = any(isinstance(op, tile.AwaitOp) for op in kernel.body.block.ops)
    return math.prod(_counts(kernel)) if is_plain and waits and not kernel.is_narrow else 0


def _can_join(run: Sequence[tile.KernelOp], kernel: tile.KernelOp, one_wave: int) -> bool:
    own, warps = effects_of(kernel), max(x.configurations[0].warps for x in (*run, kernel))
    for other in map(effects_of, run):
        if _disturbs(own, other) or _disturbs(other, own):
            return False
    suit = all(x.configurations[0].warps == warps or _programs(x) <= one_wave for x in (*run, kernel))
    return suit and len(run) < _MOST_PARTS


def _disturbs(first: Effects, second: Effects) -> bool:
    """An argument that is written and not donated might be another one too."""
    is_unknown = any(isinstance(x, BlockArgument) and not is_donated(x) for x in first.writes)
    return is_unknown or any(may_be_same(x, y) for x in first.writes for y in second.reads | second.writes)


def _join(run: Sequence[tile.KernelOp]) -> None:
    build, counts = TileBuilder.ahead_of(run[-1]), list(map(_programs, run))
    build.location, sizes = run[0].location, dict[str, int]()
    shapes = list(map(_counts, run))
    for kernel in run:
        own = kernel.configurations[0].sizes
        names = {old: f"B{len(sizes) + number}" for number, old in enumerate(ordered(own))}
        sizes |= {names[old]: size for old, size in own.items()}
        for op in list(kernel.body.walk()):
            _rename_dims(op, names)
    warps = max(kernel.configurations[0].warps for kernel in run)
    joined = build.insert(tile.KernelOp([(build.constant(sum(counts)), None)], [Configuration(sizes, warps)]))
    (program,), build = joined.program_ids, build.at_end(joined.body.block)
    for number, (kernel, shape) in enumerate(zip(run, shapes, strict=True)):
        side = build
        if kernel is not run[-1]:
            is_ours = build.apply("cmpi.slt", program, build.constant(sum(counts[: number + 1])))
            ends = [build.at_end(region.block) for region in build.branch(is_ours, []).regions]
            for end in ends:
                end.end_scf()
            side, build = (end.at_start(end.block) for end in ends)
        # Any run of so many numbers has each remainder once.
        for axis, old in enumerate(kernel.program_ids):
            steps = side.apply("divui", program, side.constant(math.prod(shape[axis + 1 :])))
            old.replace_all_uses_with(side.apply("remui", steps, side.constant(shape[axis])))
        move(kernel.body.block.ops, side)
        erase(kernel)


def _rename_dims(op: Operation, names: dict[str, str]) -> None:
    for value in (*op.results, *(x for region in op.regions for block in region.blocks for x in block.args)):
        if dims := dims_of(value.type):
            Rewriter.replace_value_with_new_type(value, block_type(value.type, [names[dim] for dim in dims]))
    for key in ("size", "dim"):
        if isinstance(name := op.properties.get(key), StringAttr):
            op.properties[key] = StringAttr(names[name.data])
