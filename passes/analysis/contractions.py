"""Finds sums of products, and among them matrix products and convolutions by what the factors depend on."""

from collections.abc import Iterable
from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.merges import combiner_of
from tilewright.dialects.common.effects import effects_of
from tilewright.dialects.common.nodes import walk
from tilewright.dialects.common.scalar import definition, function_of, index
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.passes.analysis.nests import guards_of, has_reduction
from tilewright.passes.analysis.walks import (
    backward_slice,
    inputs_of,
    is_inside,
    ops_in,
    parent_block,
    terminator,
)

_PRODUCTS = {"addf": "mulf", "addi": "muli"}


@dataclass(frozen=True)
class Contraction:
    """`reduce k { left(batch, rows, k) * right(batch, k, columns) }`, directly in a kernel's body.

    A factor is any expression: casts, guards and indirect loads included. The last of the kernel's axes that
    is not a batch axis is a column. Axes are given by their positions in the kernel.
    """

    reduce: tix.ReduceOp
    left: SSAValue
    right: SSAValue
    rows: tuple[int, ...]
    columns: tuple[int, ...]
    batch: tuple[int, ...]

    def transposed(self) -> "Contraction":
        return Contraction(self.reduce, self.right, self.left, self.columns, self.rows, self.batch)


def factors_of(reduce: tix.ReduceOp) -> tuple[SSAValue, ...] | None:
    """The two factors, if the reduction is one sum of products."""
    if len(reduce.results) != 1:
        return None
    function, factors = definition(terminator(reduce.block).operands[0])
    product = _PRODUCTS.get(combiner_of(reduce.merge.block, 0) or "")
    return factors if product is not None and function == product else None


def contractions_in(kernel: tix.KernelOp, analysis: IndexAnalysis) -> list[Contraction]:
    found = (as_contraction(reduce, analysis) for reduce in ops_in(kernel.block, tix.ReduceOp))
    return [contraction for contraction in found if contraction is not None]


def as_contraction(reduce: Operation, analysis: IndexAnalysis) -> Contraction | None:
    """`None` unless each factor is reused along some axis. A matrix times a vector is a plain reduction."""
    kernel = reduce.parent_op()
    if not isinstance(reduce, tix.ReduceOp) or not isinstance(kernel, tix.KernelOp):
        return None
    if len(kernel.axes) < 2 or not reduce.axes or (factors := factors_of(reduce)) is None:
        return None
    if any(is_inside(value, kernel) for value in reduce.operands):
        return None
    left, right = (axes_of([factor], kernel, analysis) for factor in factors)
    rows, columns = tuple(sorted(left - right)), tuple(sorted(right - left))
    if not rows or not columns or not _factors_stand_alone(reduce, factors, kernel, analysis):
        return None
    batch = tuple(axis.index for axis in kernel.axes if axis.index not in left ^ right)
    contraction = Contraction(reduce, factors[0], factors[1], rows, columns, batch)
    return contraction if columns[-1] > rows[-1] else contraction.transposed()


def axes_of(values: Iterable[SSAValue], kernel: tix.KernelOp, analysis: IndexAnalysis) -> set[int]:
    """The positions of the kernel's axes along which any of the values may change."""
    pending, seen = list(values), set[SSAValue]()
    while pending:
        if (value := pending.pop()) in seen or not is_inside(value, kernel):
            continue
        seen.add(value)
        if isinstance(owner := value.owner, Operation):
            # An index may cancel an axis that its ops mention, as `(i * n + j) mod n` does.
            arithmetic = value.type == index and function_of(owner) is not None
            sources = [atom.source for atom in analysis.expr(value).variables] if arithmetic else [value]
            exact = [source for source in sources if isinstance(source, SSAValue)]
            pending += inputs_of(owner) if value in exact else exact
    return {axis.index for axis in kernel.axes if axis in seen and analysis.expr(axis) != 0}


def factor_ops(factor: SSAValue, reduce: tix.ReduceOp) -> list[Operation]:
    """The ops that compute a factor, in order: those of the kernel's body, then those of the reduction's."""
    inner = backward_slice([factor], reduce.block)
    needed = [factor, *(value for op in inner for value in inputs_of(op))]
    return [*backward_slice(needed, parent_block(reduce)), *inner]


def _factors_stand_alone(
    reduce: tix.ReduceOp, factors: Iterable[SSAValue], kernel: tix.KernelOp, analysis: IndexAnalysis
) -> bool:
    """Whether each factor can be computed ahead of the rest of the kernel, losing no check."""
    ops = {op for factor in factors for op in factor_ops(factor, reduce)}
    if any(has_reduction(op) or not effects_of(op).reads.isdisjoint(kernel.outs) for op in ops):
        return False
    written = effects_of(kernel).writes
    if any(
        effects.writes or effects.allocates or effects.reads & written for effects in map(effects_of, ops)
    ):
        return False
    others = [op for op in reduce.block.ops if op not in ops]
    if not all(effects_of(op).removable for op in others):
        return False
    # An assert ahead of the reduction may be all that keeps its loads in range.
    ahead = list(kernel.block.ops)[: kernel.block.get_operation_index(reduce)]
    if not any(nested.name == "cf.assert" for op in ahead for nested in walk(op)):
        return True
    loads = [load for op in ops for load in walk(op) if isinstance(load, tix.LoadOp)]
    return all(analysis.in_range(load, guards_of(load, analysis)) for load in loads)
