"""Makes a `tix` kernel safe to run on past a failed check, as it does on a GPU."""

from collections.abc import Sequence
from typing import cast

from xdsl.dialects import scf
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Block, Operation

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.scalar import is_float
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter


def check_accesses_after_failures(kernel: tix.KernelOp, analysis: IndexAnalysis, builder: Builder) -> None:
    """Gives a `tix.check` to each index that may rely on an earlier check which a mask cannot follow.

    Such a check is a `cf.assert`, or one inside a region that yields integers.
    """
    message: str | None = None

    def visit(block: Block, facts: Sequence[Expr]) -> None:
        nonlocal message
        for op in list(block.ops):
            if isinstance(op, scf.IfOp):
                for region, holds in ((op.true_region, True), (op.false_region, False)):
                    for inner in region.blocks:
                        visit(inner, [*facts, *analysis.facts_from(op.cond, holds)])
            elif op.regions:
                message = message or (_escaping_check(op) if isinstance(op, scf.ForOp) else None)
                visit(op.regions[0].block, facts)
            elif isinstance(op, tix.Access) and message is not None:
                check(op, facts, message)
            if op.name == "cf.assert":
                message = cast(StringAttr, op.get_attr_or_prop("msg")).data or "assertion failed"
            message = message or _escaping_check(op)

    def check(op: tix.Access, facts: Sequence[Expr], text: str) -> None:
        build, first = builder.before(op), len(op.operands) - len(op.indices)
        for axis, (position, size) in enumerate(zip(op.indices, analysis.sizes(op.buffer), strict=True)):
            if not analysis.within(analysis.expr(position), size, facts):
                checked = tix.CheckOp(position, IndexWriter(analysis, build)(size), text)
                op.operands[first + axis] = build.insert(checked).result

    visit(kernel.block, ())


def _escaping_check(op: Operation) -> str | None:
    if not op.regions or all(is_float(type_) for type_ in op.result_types):
        return None
    checks = (inner for inner in op.walk() if isinstance(inner, tix.CheckOp))
    return next((check.message.data or "index out of range" for check in checks), None)
