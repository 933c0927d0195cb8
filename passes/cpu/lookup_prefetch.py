"""Prefetches the rows of a table that loaded positions will name, which no processor can foresee."""

from xdsl.ir import Operation, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.effects import effects_of
from tilewright.dialects.common.scalar import byte_width, function_of
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter, is_host
from tilewright.passes.analysis.nests import extents_of, work_of
from tilewright.passes.analysis.strides import dependents, strides_along
from tilewright.passes.analysis.walks import ancestors, nested_ops
from tilewright.passes.edits.rewriting import ValueMap, clone

_BYTES_AHEAD, _MOST_ROWS_AHEAD, _LONGEST_ROW_BYTES = 2048, 16, 2**13
_SMALLEST_TABLE_BYTES = 2**20
_HARMLESS = ("addi", "subi", "muli", "cmpi", "select", "index_cast", "extsi", "minsi", "maxsi")


def prefetch_lookups(kernel: tix.KernelOp, analysis: IndexAnalysis, builder: Builder) -> None:
    for row in nested_ops(kernel, tix.ForOp):
        rows = row.parent_op()
        if not isinstance(rows, tix.Loop) or not rows.axes or max(row.lane_counts, default=1) == 1:
            continue
        down = strides_along(rows.axes[-1], rows, analysis)
        for load, step in strides_along(row.axes[-1], row, analysis).items():
            if isinstance(load, tix.LoadOp) and step == 1 and down[load] is None:
                _prefetch(load, row, rows, analysis, builder)


def _prefetch(
    load: tix.LoadOp, row: tix.Loop, rows: tix.Loop, analysis: IndexAnalysis, builder: Builder
) -> None:
    width, axis = byte_width(load.source.type), rows.axes[-1]
    row_bytes = width * max(1, work_of(row, analysis))
    table_bytes = width * analysis.estimate(analysis.strides(load.source)[0] * analysis.sizes(load.source)[0])
    around = [op for op in ancestors(load) if rows.is_ancestor(op) and op is not rows]
    is_regular = all(
        isinstance(op, tix.Loop) and all(map(is_host, extents_of(op, analysis))) for op in around
    )
    if not is_regular or row_bytes > _LONGEST_ROW_BYTES or table_bytes < _SMALLEST_TABLE_BYTES:
        return
    varying, steps = dependents(axis, rows), list[Operation]()
    if not all(_trace(index, varying, steps, may_load=True) for index in load.indices):
        return
    sources = {op.source for op in steps if isinstance(op, tix.LoadOp)}
    if not sources or not sources.isdisjoint(effects_of(rows).writes):
        return
    build = builder.before(load)
    distance = build.constant(min(_MOST_ROWS_AHEAD, -(-_BYTES_AHEAD // row_bytes)))
    last = build.apply("subi", rows.extents[-1], build.constant(1))
    ahead: ValueMap = {axis: build.apply("minsi", build.apply("addi", axis, distance), last)}
    for op in steps:
        if isinstance(op, tix.CheckOp):  # It fails when its turn comes.
            position, bound = (ahead.get(operand, operand) for operand in op.operands)
            ahead[op.result] = build.apply("maxsi", build.apply("minsi", position, bound), build.constant(0))
        else:
            clone([op], build, ahead)
    offset = analysis.offset(load.source, [ahead.get(index, index) for index in load.indices])
    build.insert(tix.PrefetchOp(load.source, IndexWriter(analysis, build)(offset)))


def _trace(value: SSAValue, varying: set[SSAValue], steps: list[Operation], may_load: bool) -> bool:
    """Lists the ops that compute `value`, if they can run early. Unchecked data must not lead to a load."""
    if value not in varying or not isinstance(op := value.owner, Operation):
        return True
    if op in steps and may_load:
        return True
    is_load = isinstance(op, tix.LoadOp)
    is_harmless = (function_of(op) or "").startswith(_HARMLESS)
    if not (may_load if is_load or isinstance(op, tix.CheckOp) else is_harmless):
        return False
    if not all(_trace(operand, varying, steps, may_load and not is_load) for operand in op.operands):
        return False
    if op not in steps:
        steps.append(op)
    return True
