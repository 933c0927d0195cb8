"""Finds the middle of a chain: short products, what follows from them, and the reductions that read it."""

import functools
from dataclasses import dataclass, field

from xdsl.dialects.builtin import f32
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from tilewright.dialects import tix
from tilewright.dialects.common.schedules import CHAIN
from tilewright.dialects.index.algebra import Expr, product
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.passes.analysis.chains import WIDEST
from tilewright.passes.analysis.contractions import factors_of
from tilewright.passes.analysis.nests import extents_of, inner_loops
from tilewright.passes.analysis.producers import Producer, as_producer
from tilewright.passes.analysis.walks import nested_ops, parent_block

_SHALLOWEST = 4
"""`fuse` repeats a shorter sum wherever it is read."""


class Declined(Exception):
    """Its text completes a remark."""


class Formulas:
    """The kernels of one block that can be computed elsewhere."""

    def __init__(self, function: FuncOp, analysis: IndexAnalysis) -> None:
        self.function, self.analysis = function, analysis
        self.retired: set[Operation] = set()
        self._producer = functools.cache(lambda kernel: as_producer(kernel, analysis))

    def of(self, op: object) -> Producer | None:
        if not isinstance(op, tix.KernelOp) or op.parent is None or CHAIN.of(op) or op in self.retired:
            return None
        producer = self._producer(op)
        return None if producer is None or producer.may_fail else producer

    def is_elementwise(self, op: object) -> bool:
        producer = self.of(op)
        return producer is not None and not producer.heavy and not inner_loops(producer.kernel)

    def reduction_of(self, op: Operation) -> tix.ReduceOp | None:
        """The one loop of a kernel, if that runs along one axis."""
        loops = nested_ops(op, tix.Loop)
        if len(loops) != 1 or not isinstance(loops[0], tix.ReduceOp) or len(loops[0].axes) != 1:
            return None
        return loops[0] if loops[0].parent_op() is op and self.of(op) is not None else None

    def is_product(self, op: Operation) -> bool:
        reduce = self.reduction_of(op)
        return reduce is not None and reduce.result_types == (f32,) and factors_of(reduce) is not None

    def is_source(self, op: Operation) -> bool:
        if (reduce := self.reduction_of(op)) is None or not self.is_product(op):
            return False
        depth = extents_of(reduce, self.analysis)[0].constant
        return depth is not None and _SHALLOWEST <= depth <= WIDEST

    def size(self, kernel: Operation) -> Expr:
        return product(self.analysis.sizes(kernel.results[0]))

    def middle_from(self, source: tix.KernelOp) -> "Middle | None":
        """`None` if nothing reduces it."""
        if not self.is_source(source):
            return None
        middle, block, pending, escapes = Middle(self), parent_block(source), [source], False
        sinks: set[tix.KernelOp] = set()
        while pending:
            if (kernel := pending.pop()) in middle.kernels:
                continue
            middle.kernels.add(kernel)
            for reader in readers_of(kernel):
                if reader is None or reader.parent is not block:
                    escapes = True
                elif self.is_elementwise(reader):
                    pending.append(reader)
                    pending += self._sources_beside(reader, self.size(source))
                elif self.reduction_of(reader) is not None:
                    sinks.add(reader)
                else:
                    escapes = True
        middle.sinks = [
            op for op in block.ops if isinstance(op, tix.KernelOp) and op in sinks - middle.kernels
        ]
        middle.products = [
            sink for sink in middle.sinks if self.is_product(sink) and self._widens(sink, middle)
        ]
        if escapes and middle.products:
            raise Declined("something other than a reduction needs it, or needs what follows from it")
        return middle if middle.sinks and not escapes else None

    def _sources_beside(self, kernel: tix.KernelOp, size: Expr) -> list[tix.KernelOp]:
        """Other products of the same size, such as the gradient of the middle, and what leads to them."""
        found, pending, seen = [], [kernel], set[object]()
        while pending:
            for owner in dict.fromkeys(load.source.owner for load in nested_ops(pending.pop(), tix.LoadOp)):
                if isinstance(owner, tix.KernelOp) and owner not in seen and owner.parent is kernel.parent:
                    seen.add(owner)
                    if self.of(owner) is not None and self.size(owner) == size:
                        if self.is_source(owner):
                            found.append(owner)
                        elif self.is_elementwise(owner):
                            pending.append(owner)
        return found

    def _widens(self, sink: tix.KernelOp, middle: "Middle") -> bool:
        """Whether it reads each element of the middle for several of its own."""
        reduce = self.reduction_of(sink)
        assert reduce is not None
        read = (load.source.owner for load in nested_ops(reduce, tix.LoadOp))
        work = self.size(sink) * extents_of(reduce, self.analysis)[0]
        return all(
            self.size(owner) != work
            for owner in read
            if isinstance(owner, Operation) and owner in middle.kernels
        )


def readers_of(kernel: Operation) -> list[tix.KernelOp | None]:
    """`None` stands for any use other than a load in a kernel."""
    users = (use.operation for result in kernel.results for use in result.uses)
    return [tix.enclosing_kernel(user) if isinstance(user, tix.LoadOp) else None for user in users]


@dataclass
class Middle:
    formulas: Formulas
    kernels: set[tix.KernelOp] = field(default_factory=set)
    sinks: list[tix.KernelOp] = field(default_factory=list)
    """The reductions that read it, in order."""
    products: list[tix.KernelOp] = field(default_factory=list)
    """Those of them that have columns."""

    def is_needed(self, sink: tix.KernelOp) -> bool:
        """Whether anything is left that reads it, apart from kernels that nothing needs in turn."""
        pending, seen = [sink], set[Operation]()
        while pending:
            for reader in readers_of(pending.pop()):
                if reader is None or CHAIN.of(reader) or self.formulas.of(reader) is None:
                    return True
                if reader not in seen:
                    seen.add(reader)
                    pending.append(reader)
        return False

    def retire(self) -> None:
        self.formulas.retired.update(self.kernels, self.sinks)
