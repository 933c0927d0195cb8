"""A kernel's own axes are its tasks, which threads share out."""

from collections.abc import Sequence

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.index.algebra import Expr, product
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter
from tilewright.passes.edits.chunks import chunk_counts, restrict_to_chunk
from tilewright.passes.edits.loops import reindex

_ENOUGH_TASKS = 64


def axes_for_tasks(extents: Sequence[Expr]) -> int | None:
    """How many of the outermost axes surely give enough tasks, if they can."""
    enough = (k for k in range(len(extents) + 1) if product(extents[:k]).range[0] >= _ENOUGH_TASKS)
    return next(enough, None)


def cut_into_tasks(
    kernel: tix.KernelOp, loop: tix.Loop, size: int, analysis: IndexAnalysis, builder: Builder
) -> None:
    """Gives the kernel a last axis over chunks of the first axis of `loop`, unless that fits in one."""
    if analysis.expr(loop.extents[0]).range[1] <= size:
        return
    (count,) = map(IndexWriter(analysis, builder.before(kernel)), chunk_counts(loop, {0: size}, analysis))
    reindex(kernel, [*kernel.extents, count], lambda _, axes: axes[:-1], builder)
    analysis.forget(kernel)
    restrict_to_chunk(loop, {0: size}, kernel.axes[-1:], analysis, builder)
