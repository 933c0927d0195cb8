"""Keeps kernels short, since the time that C++ and Triton compilers take grows faster than a function."""

from collections import Counter
from collections.abc import Iterable, Sequence

from xdsl.ir import Block, Operation

from tilewright.dialects import tix
from tilewright.dialects.common.nodes import walk
from tilewright.dialects.common.scalar import function_of, index
from tilewright.passes.analysis.walks import inputs_of

LARGEST_KERNEL = 512
"""In arithmetic ops and loops. Storing a value once in so many steps costs little."""
_SIDE_BRANCH = LARGEST_KERNEL // 16


def _size_of(ops: Iterable[Operation]) -> int:
    nested = (inner for op in ops for inner in walk(op))
    return sum(bool(op.regions or (function_of(op) and op.operands[-1].type != index)) for op in nested)


class KernelSizes:
    """A kernel keeps its block when it is rebuilt."""

    def __init__(self, kernels: Sequence[tix.KernelOp]) -> None:
        self._sizes = {kernel.block: _size_of(kernel.block.ops) for kernel in kernels}
        last_readers = {value.owner: kernel for kernel in kernels for value in inputs_of(kernel)}
        self._trees = Counter[Block](self._sizes)
        """The size of each kernel with all those whose last reader it is, and theirs in turn."""
        for kernel in kernels:
            if (reader := last_readers.get(kernel)) is not None:
                self._trees[reader.block] += self._trees[kernel.block]
                if self._is_side_branch(kernel):
                    self._sizes[reader.block] += self._trees[kernel.block]

    def _is_side_branch(self, kernel: tix.KernelOp) -> bool:
        """These count for their reader from the start, so that it always has room for them."""
        return self._trees[kernel.block] <= _SIDE_BRANCH

    def may_inline(self, producer: tix.KernelOp, readers: Iterable[tix.KernelOp]) -> bool:
        return self._is_side_branch(producer) or all(self.fit_together(producer, r) for r in readers)

    def fit_together(self, first: tix.KernelOp, second: tix.KernelOp) -> bool:
        return self._sizes[first.block] + self._sizes[second.block] <= LARGEST_KERNEL

    def is_full(self, kernel: tix.KernelOp) -> bool:
        return self._sizes[kernel.block] > LARGEST_KERNEL

    def note_inlined(self, producer: tix.KernelOp, reader: tix.KernelOp) -> None:
        if not self._is_side_branch(producer):
            self.note_joined(producer.block, reader.block)

    def note_joined(self, source: Block, target: Block) -> None:
        self._sizes[target] += self._sizes[source]
