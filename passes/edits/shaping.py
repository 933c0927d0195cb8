"""Reorders, splits and joins the axes of loops, so that they follow memory."""

from xdsl.ir import Operation

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.effects import effects_of, may_alias
from tilewright.dialects.common.nodes import walk
from tilewright.dialects.common.scalar import function_of, index
from tilewright.dialects.index.algebra import Expr, product
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.passes.analysis.contractions import contractions_in
from tilewright.passes.analysis.nests import accesses, extents_of, inner_loops, keeps_order
from tilewright.passes.analysis.strides import executions, strides_along
from tilewright.passes.analysis.walks import is_inside
from tilewright.passes.edits.flatten import flatten
from tilewright.passes.edits.loops import reindex, split_for_divisions
from tilewright.passes.edits.rewriting import erase, move

_FAR = 2**40
"""Stands for an uneven stride, which sorts ahead of all others."""
_NEGLIGIBLE = 16
"""An input so many times smaller than the rest, such as a filter, stays in the cache in any order."""


class Shaper:
    def __init__(self, analysis: IndexAnalysis, builder: Builder) -> None:
        self.analysis = analysis
        self.builder = builder

    def shape(self, loop: tix.Loop) -> None:
        analysis = self.analysis
        if isinstance(loop, tix.ScanOp):
            for inner in inner_loops(loop):
                self.shape(inner)
            return
        while self._absorb_inner_loop(loop):
            pass

        def offsets() -> list[Expr]:
            return [analysis.offset(access.buffer, access.indices) for access in accesses(loop)]

        split_for_divisions(loop, offsets, analysis, self.builder)
        for inner in inner_loops(loop):
            self.shape(inner)
        flatten(loop, self._groups(loop), analysis, self.builder.before(loop))

    def _groups(self, loop: tix.Loop) -> list[list[int]]:
        """The axes longer than 1 by falling stride, those that all accesses walk as one in a group."""
        analysis = self.analysis
        extents = extents_of(loop, analysis)
        strides = {axis.index: strides_along(axis, loop, analysis) for axis in loop.axes}
        moving = [position for position, extent in enumerate(extents) if extent != 1]
        pinned = self._axes_used_as_values(loop)
        # A contraction's operands are rearranged anyway, so its stores alone decide.
        is_product = isinstance(loop, tix.KernelOp) and bool(contractions_in(loop, analysis))
        deciding = [a for a in accesses(loop) if not is_product or not isinstance(a, tix.LoadOp)]
        # A write that follows data along every axis is as slow in any order.
        deciding = [
            a for a in deciding if isinstance(a, tix.LoadOp) or any(strides[p][a] is not None for p in moving)
        ]
        distances = {p: self._distance({access: strides[p][access] for access in deciding}) for p in moving}
        groups: list[list[int]] = []
        for position in (
            moving if keeps_order(loop) else sorted(moving, key=distances.__getitem__, reverse=True)
        ):
            outer = groups[-1][-1] if groups else None
            if (
                outer is not None
                and pinned.isdisjoint((outer, position))
                and all(
                    stride is not None and strides[outer][access] == stride * extents[position]
                    for access, stride in strides[position].items()
                )
            ):
                groups[-1].append(position)
            else:
                groups.append([position])
        return groups

    def _absorb_inner_loop(self, loop: tix.Loop) -> bool:
        inner = next(iter(inner_loops(loop)), None)
        if (
            isinstance(loop, tix.ReduceOp)
            or not isinstance(inner, tix.ForOp)
            or inner.parent is not loop.block
        ):
            return False
        if any(is_inside(extent, loop) for extent in inner.extents):
            return False
        written = effects_of(inner).writes
        never_empty = all(self.analysis.nonnegative(n - 1) for n in extents_of(inner, self.analysis))
        # The other ops will run once in each iteration of `inner`.
        for op in (op for op in loop.block.ops if op is not inner):
            effects = effects_of(op)
            if effects.writes or effects.allocates or _loops(op) or (effects.may_fail and not never_empty):
                return False
            if any(may_alias(read, buffer) for read in effects.reads for buffer in written):
                return False
        count = len(loop.extents)
        reindex(loop, [*loop.extents, *inner.extents], lambda _, axes: axes[:count], self.builder)
        for axis, new in zip(inner.axes, loop.axes[count:], strict=True):
            axis.replace_all_uses_with(new)
        move(inner.block.ops, self.builder.before(inner))
        erase(inner)
        self.analysis.forget(loop)
        return True

    def _distance(self, strides: dict[tix.Access, Expr | None]) -> tuple[int, int]:
        """Sorts by the accesses that run most often, and among those by the stores."""
        analysis = self.analysis
        sizes = {a: analysis.estimate(product(analysis.sizes(a.buffer))) for a in strides if strides[a] != 0}
        least = max(sizes.values(), default=0) // _NEGLIGIBLE
        distances = [
            (
                -executions(access, analysis),
                isinstance(access, tix.LoadOp),
                _FAR if stride is None else abs(analysis.estimate(stride)),
            )
            for access, stride in strides.items()
            if stride != 0 and (sizes[access] >= least or not isinstance(access, tix.LoadOp))
        ]
        return (min(distances)[2], max(distance for *_, distance in distances)) if distances else (_FAR, _FAR)

    def _axes_used_as_values(self, loop: tix.Loop) -> set[int]:
        """The axes that guards, extents or data depend on. Joining those would cost a division."""
        axes = {atom: axis.index for axis in loop.axes for atom in self.analysis.expr(axis).atoms()}
        used: set[int] = set()
        for op in walk(loop):
            for operand in () if op is loop or self._only_indexes(op) else op.operands:
                if operand.type == index:
                    used.update(axes[atom] for atom in self.analysis.expr(operand).variables if atom in axes)
        return used

    def _only_indexes(self, op: Operation) -> bool:
        if function_of(op) is not None and op.results[0].type == index:
            atom = self.analysis.expr(op.results[0]).atom
            return atom is None or atom.source is not op.results[0]
        return isinstance(op, tix.LoadOp) or (
            isinstance(op, tix.StoreOp | tix.ScatterOp) and op.value.type != index
        )


def _loops(op: Operation) -> bool:
    return any(isinstance(nested, tix.Loop) or nested.name == "scf.for" for nested in walk(op))
