"""Parallelism on a GPU for kernels that are a few long scans."""

from collections.abc import Sequence
from typing import TypeVar

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.effects import effects_of
from tilewright.dialects.common.scalar import constant_of
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter
from tilewright.passes.analysis.nests import extents_of, has_scatter, is_scheduled, iterations
from tilewright.passes.analysis.occupancy import wave
from tilewright.passes.analysis.strides import runs_down_columns
from tilewright.passes.analysis.walks import backward_slice, inputs_of, is_inside, kernels, nested_ops
from tilewright.passes.edits.chunks import restrict_to_chunk
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.loops import name_axes, new_tensor, reindex
from tilewright.passes.edits.rewriting import ValueMap, builder_for, clone, clone_block
from tilewright.targets.gpu import Gpu

T = TypeVar("T")
_ROW_CHUNK = 4096
_COLUMN_CHUNK = 256
_COLUMNS_PER_PROGRAM = 32
_LEAST_CHUNKS = 8
_ROWS_FOR_UNKNOWN_LENGTH = 8


def split_scans(function: FuncOp, gpu: Gpu) -> None:
    """Cuts each such scan into chunks: their totals, a scan of those, and the scan of each from its start."""
    if not nested_ops(function, tix.ScanOp):
        return
    analysis, builder = IndexAnalysis.for_function(function.body.block), builder_for(function)
    for kernel in kernels(function):
        if (scan := _lone_scan(kernel)) is None:
            continue
        columns, rows = runs_down_columns(kernel, analysis), iterations(kernel, analysis)
        programs, size = (rows // _COLUMNS_PER_PROGRAM, _COLUMN_CHUNK) if columns else (rows, _ROW_CHUNK)
        length = analysis.expr(scan.extents[0]).constant
        long = programs < _ROWS_FOR_UNKNOWN_LENGTH if length is None else length >= _LEAST_CHUNKS * size
        if long and programs < wave(gpu):
            _Split(kernel, scan, size, columns, analysis, builder.before(kernel)).run()
    remove_dead_code(function.body.block)


def _lone_scan(kernel: tix.KernelOp) -> tix.ScanOp | None:
    """The kernel's only loop, if it makes every store and none of its prefixes feeds another."""
    loops = nested_ops(kernel, tix.Loop)
    scan = loops[0] if len(loops) == 1 else None
    if not isinstance(scan, tix.ScanOp) or scan.parent is not kernel.block or not scan.prefixes:
        return None
    if (
        not kernel.results
        or is_scheduled(kernel)
        or is_inside(scan.extents[0], kernel)
        or has_scatter(kernel)
    ):
        return None
    if any(effects_of(op).writes for op in kernel.block.ops if op is not scan):
        return None
    feeding = backward_slice([value for prefix in scan.prefixes for value in prefix.values], scan.block)
    if any(isinstance(op, tix.PrefixOp) or effects_of(op).writes for op in feeding):
        return None
    # The totals are computed from a slice of the body, which would lose the asserts that protect its loads.
    asserts = any(op.name == "cf.assert" for op in kernel.walk())
    rereads = any(load.source in kernel.outs for load in nested_ops(kernel, tix.LoadOp))
    return None if asserts or rereads else scan


class _Split:
    def __init__(
        self,
        kernel: tix.KernelOp,
        scan: tix.ScanOp,
        size: int,
        chunks_first: bool,
        analysis: IndexAnalysis,
        build: Builder,
    ) -> None:
        self.kernel = kernel
        self.scan = scan
        self.size = size
        self.place = 0 if chunks_first else len(kernel.axes)
        self.analysis = analysis
        self.build = build
        self.write = IndexWriter(analysis, build)
        self.results = [value for prefix in scan.prefixes for value in prefix.results]
        self.chunks = analysis.ceildiv(analysis.expr(scan.extents[0]), size)
        # The last chunk, which alone may be short, is ahead of no other.
        self.whole_chunks = analysis.maximum(self.chunks - 1, Expr.of(0))

    def _with_chunk(self, others: Sequence[T], chunk: T) -> list[T]:
        return [*others[: self.place], chunk, *others[self.place :]]

    def _without_chunk(self, axes: Sequence[SSAValue]) -> list[SSAValue]:
        return [*axes[: self.place], *axes[self.place + 1 :]]

    def _kernel(self, extents: Sequence[SSAValue]) -> tuple[tix.KernelOp, Builder]:
        """A kernel with one result for each scanned value, and in that one element for each whole chunk."""
        sizes = self._with_chunk(extents_of(self.kernel, self.analysis), self.whole_chunks)
        tensors = [new_tensor(value, sizes, self.write) for value in self.results]
        kernel = self.build.insert(tix.KernelOp(extents, tensors))
        name_axes(kernel)
        return kernel, self.build.at_end(kernel.block)

    def run(self) -> None:
        starts = self._running_totals(self._totals())
        kernel, scan = self.kernel, self.scan
        extents = self._with_chunk(list[SSAValue](kernel.extents), self.write(self.chunks))
        reindex(kernel, extents, lambda _, axes: self._without_chunk(axes), self.build)
        self.analysis.forget(kernel)
        chunk = kernel.axes[self.place]
        restrict_to_chunk(scan, {0: self.size}, [chunk], self.analysis, self.build)
        carries = dict(zip(self.results, self._starts_of_chunk(starts, chunk), strict=True))
        for prefix in scan.prefixes:
            prefix.operands[0] = scan.axis
            uses = [list(value.uses) for value in prefix.results]
            sides = [*(carries[value] for value in prefix.results), *prefix.results]
            mapping = ValueMap(zip(prefix.merge.block.args, sides, strict=True))
            merged = clone_block(prefix.merge.block, self.build.after(prefix), mapping)
            for value, own in zip(merged, uses, strict=True):
                for use in own:
                    use.operation.operands[use.index] = value

    def _totals(self) -> Sequence[SSAValue]:
        """A merge need not be commutative, so a total is the last value of a scan and not a reduction."""
        old = self.scan
        kernel, inside = self._kernel(
            self._with_chunk(list[SSAValue](self.kernel.extents), self.write(self.whole_chunks))
        )
        mapping = ValueMap(zip(self.kernel.axes, self._without_chunk(kernel.axes), strict=True))
        clone(backward_slice(inputs_of(old), self.kernel.block), inside, mapping)
        size = inside.constant(self.size)
        scan = inside.insert(tix.ScanOp([size]))
        name_axes(scan)
        body = inside.at_end(scan.block)
        mapping[old.axis] = body.apply("addi", body.apply("muli", kernel.axes[self.place], size), scan.axis)
        clone(backward_slice(self.results, old.block), body, mapping)
        for prefix in scan.prefixes:
            prefix.operands[0] = scan.axis
        branch = body.branch(body.apply("cmpi.eq", scan.axis, body.constant(self.size - 1)), [])
        for value, out in zip(self.results, kernel.outs, strict=True):
            body.at_end(branch.true_region.block).insert(tix.StoreOp(mapping[value], out, kernel.axes))
        for region in branch.regions:
            body.at_end(region.block).end_scf()
        return kernel.results

    def _running_totals(self, totals: Sequence[SSAValue]) -> Sequence[SSAValue]:
        kernel, inside = self._kernel(self.kernel.extents)
        scan = inside.insert(tix.ScanOp([self.write(self.whole_chunks)]))
        name_axes(scan)
        body, at = inside.at_end(scan.block), self._with_chunk(kernel.axes, scan.axis)
        loaded = {r: body.insert(tix.LoadOp(t, at)).result for r, t in zip(self.results, totals, strict=True)}
        mapping: ValueMap = {}
        for old in self.scan.prefixes:
            identities = _identities(old, body)
            new = body.insert(tix.PrefixOp(scan.axis, [loaded[value] for value in old.results], identities))
            mapping.update(
                zip([*old.merge.block.args, *old.results], [*new.merge.block.args, *new.results], strict=True)
            )
            outside = [v for op in old.merge.block.ops for v in op.operands if not is_inside(v, old)]
            mapping.update({value: _constant(value, body) for value in outside})
            clone(old.merge.block.ops, body.at_end(new.merge.block), mapping)
        for value, out in zip(self.results, kernel.outs, strict=True):
            body.insert(tix.StoreOp(mapping[value], out, at))
        return kernel.results

    def _starts_of_chunk(self, starts: Sequence[SSAValue], chunk: SSAValue) -> Sequence[SSAValue]:
        build = self.build.before(self.scan)
        branch = build.branch(
            build.apply("cmpi.sgt", chunk, build.constant(0)), [r.type for r in self.results]
        )
        later, first = (build.at_end(region.block) for region in branch.regions)
        at = self._with_chunk(
            self._without_chunk(self.kernel.axes), later.apply("subi", chunk, build.constant(1))
        )
        later.end_scf([later.insert(tix.LoadOp(start, at)).result for start in starts])
        first.end_scf([value for prefix in self.scan.prefixes for value in _identities(prefix, build)])
        return branch.results


def _constant(value: SSAValue, build: Builder) -> SSAValue:
    """The same constant, at the top of the function."""
    number = constant_of(value)
    assert number is not None
    return build.constant(number, value.type)


def _identities(prefix: tix.PrefixOp, build: Builder) -> list[SSAValue]:
    return [_constant(identity, build) for identity in prefix.identities]
