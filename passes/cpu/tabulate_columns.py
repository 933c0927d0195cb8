"""Costly values that are the same in every row, such as the source positions of a resized image."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, TensorType, i32, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.buffers import tensor_type
from tilewright.dialects.common.scalar import (
    DIVISIONS,
    TRANSCENDENTALS,
    function_of,
    index,
    integer_of,
    signed_range,
)
from tilewright.dialects.index.algebra import Expr, product
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter
from tilewright.passes.analysis.nests import extents_of, inner_loops, unscheduled_functions
from tilewright.passes.analysis.plain import plain_kernels
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import backward_slice, inputs_of, is_inside
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.loops import name_axes
from tilewright.passes.edits.rewriting import ValueMap, builder_for, clone, erase

_FEWEST_ROWS = 16
_LONGEST_ROW = 2**14
"""Longer tables would not stay in a near cache."""
_MOST_TABLES = 12


@dataclass(frozen=True)
class TabulateColumns(ModulePass):
    """Computes once, into tables, the costly values that depend on a kernel's last axis alone.

    - `kernel(i, j) { x[i, check(f(j))] }` => `t = kernel(j) { check(f(j)) }; kernel(i, j) { x[i, t[j]] }`
    - Checks, casts of floats to integers, math functions and divisions by a variable count as costly.
    - An index is stored in 32 bits where it fits.
    """

    name = "tabulate-columns"
    contract = Contract(Stage.TENSORS)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in unscheduled_functions(op):
            analysis, builder = IndexAnalysis.for_function(function.body.block), builder_for(function)
            for kernel in plain_kernels(function, analysis):
                values = _costly_column_values(kernel, analysis) if _has_many_rows(kernel, analysis) else []
                if 0 < len(values) <= _MOST_TABLES:
                    _tabulate(kernel, values, analysis, builder.before(kernel))


def _has_many_rows(kernel: tix.KernelOp, analysis: IndexAnalysis) -> bool:
    if len(kernel.axes) < 2 or not kernel.results or inner_loops(kernel):
        return False
    *rows, columns = extents_of(kernel, analysis)
    return analysis.estimate(product(rows)) >= _FEWEST_ROWS and analysis.estimate(columns) <= _LONGEST_ROW


def _may_move(op: Operation, analysis: IndexAnalysis) -> bool:
    """A load that is not known to be in range may rely on an assert, which stays behind."""
    if isinstance(op, tix.LoadOp):
        return isinstance(op.source.type, TensorType) and analysis.in_range(op)
    return function_of(op) is not None or isinstance(op, tix.CheckOp)


def _is_costly(op: Operation) -> bool:
    function = function_of(op)
    if function in DIVISIONS:
        return integer_of(op.operands[1]) is None
    return isinstance(op, tix.CheckOp) or function in TRANSCENDENTALS or function in ("fptosi", "fptoui")


def _costly_column_values(kernel: tix.KernelOp, analysis: IndexAnalysis) -> list[SSAValue]:
    """Those that the rest of the kernel uses."""
    shared: set[SSAValue] = {kernel.axes[-1]}
    varying: set[SSAValue] = {kernel.axes[-1]}
    costly: set[SSAValue] = set()
    used: dict[SSAValue, None] = {}
    for op in kernel.block.ops:
        if not _may_move(op, analysis) or any(
            value not in shared and is_inside(value, kernel) for value in op.operands
        ):
            used.update(dict.fromkeys(value for value in inputs_of(op) if value in costly))
            continue
        shared.update(op.results)
        if not varying.isdisjoint(op.operands):
            varying.update(op.results)
            if _is_costly(op) or not costly.isdisjoint(op.operands):
                costly.update(op.results)
    return list(used)


def _stored_type(value: SSAValue, analysis: IndexAnalysis) -> Attribute:
    if value.type != index:
        return value.type
    (low, high), (least, most) = analysis.expr(value).range, signed_range(i32)
    return i32 if least <= low and high <= most else i64


def _tabulate(kernel: tix.KernelOp, values: list[SSAValue], analysis: IndexAnalysis, build: Builder) -> None:
    write, column = IndexWriter(analysis, build), kernel.axes[-1]
    *rows, columns = extents_of(kernel, analysis)
    # Without rows nothing may be read or checked.
    length = product([analysis.minimum(analysis.maximum(row, Expr.of(0)), Expr.of(1)) for row in rows])
    length *= analysis.maximum(columns, Expr.of(0))
    sizes, types = [write(length)], [_stored_type(value, analysis) for value in values]
    dynamic = sizes if length.constant is None else []
    tables = [build.insert(tix.EmptyOp(tensor_type(t, [length.constant]), dynamic)).result for t in types]
    filler = build.insert(tix.KernelOp(sizes, tables))
    name_axes(filler)
    ops, inside = backward_slice(values, kernel.block), build.at_end(filler.block)
    copies: ValueMap = {column: filler.axes[0]}
    clone(ops, inside, copies)

    def cast(value: SSAValue, type_: Attribute, build: Builder) -> SSAValue:
        return value if value.type == type_ else build.apply("index_cast", value, to=type_)

    reader = build.at_start(kernel.block)
    for value, type_, output, table in zip(values, types, filler.outs, filler.results, strict=True):
        inside.insert(tix.StoreOp(cast(copies[value], type_, inside), output, filler.axes))
        loaded = reader.insert(tix.LoadOp(table, [column])).result
        value.replace_all_uses_with(cast(loaded, value.type, reader))
    for op in reversed(ops):
        if op.results[0].first_use is None:
            erase(op)
    remove_dead_code(kernel.block)
    analysis.forget(kernel)
