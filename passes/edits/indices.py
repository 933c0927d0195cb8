"""Rewrites the indices, extents and guards of kernels in their simplest form."""

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp, i1
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from tilewright.dialects import tix
from tilewright.dialects.common.nodes import blocks_of
from tilewright.dialects.common.scalar import ELEMENT_TYPES, function_of, index
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter
from tilewright.passes.analysis.exact_floats import truncated
from tilewright.passes.analysis.walks import functions, kernels
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.rewriting import builder_for, erase, replace, take_branch


def simplify_indices(module: ModuleOp) -> None:
    for function in functions(module):
        if kernels(function):
            _Simplifier(function).run()


def simplify_within(function: FuncOp, kernels: Sequence[Operation]) -> None:
    _Simplifier(function).visit(kernels, ())


class _Simplifier:
    def __init__(self, function: FuncOp) -> None:
        self.body = function.body.block
        self.builder = builder_for(function)
        self.analysis = IndexAnalysis.for_function(self.body)

    def run(self) -> None:
        ops = list(self.body.ops)
        last = self.analysis.last_assumption
        # What an assert establishes must not be used to remove that assert.
        self.visit(ops[ops.index(last) + 1 :] if last else ops, ())
        remove_dead_code(self.body)

    def visit(self, ops: Sequence[Operation], facts: tuple[Expr, ...]) -> None:
        analysis = self.analysis
        write = IndexWriter(analysis, self.builder)
        for op in ops:
            write.builder = self.builder.before(op)
            function = function_of(op)
            if function is not None and function.startswith("cmpi") and op.results[0].type == i1:
                if (outcome := analysis.decide(op.results[0], facts)) is not None:
                    replace(op, [write.builder.constant(outcome, i1)])
                    continue
            elif function == "fptosi" and self._replace_exact_cast(op, write):
                continue
            elif op.name == "cf.assert" and analysis.decide(op.operands[0], facts):
                erase(op)
                continue
            elif isinstance(op, tix.CheckOp) and self._passes(op, facts):
                replace(op, [op.position])
                continue
            if op.name.startswith("tix.") or (function is not None and op.results[0].type != index):
                self._rewrite_operands(op, write)
            if op.name == "scf.if":
                self._visit_branches(op, facts)
            else:
                for block in blocks_of(op):
                    self.visit(list(block.ops), facts)

    def _replace_exact_cast(self, cast: Operation, write: IndexWriter) -> bool:
        type_ = cast.results[0].type
        is_scalar = type_ in ELEMENT_TYPES.values()
        whole = truncated(cast.operands[0], cast.results[0], self.analysis) if is_scalar else None
        if whole is not None:
            replace(cast, [write.builder.apply("index_cast", write(whole), to=type_)])
        return whole is not None

    def _passes(self, check: tix.CheckOp, facts: tuple[Expr, ...]) -> bool:
        return self.analysis.within(
            self.analysis.expr(check.position), self.analysis.expr(check.bound), facts
        )

    def _rewrite_operands(self, op: Operation, write: IndexWriter) -> None:
        for position, operand in enumerate(op.operands):
            names_scan = isinstance(op, tix.PrefixOp) and position == 0
            if operand.type == index and not names_scan:
                op.operands[position] = write(self.analysis.expr(operand))

    def _visit_branches(self, op: Operation, facts: tuple[Expr, ...]) -> None:
        outcome = self.analysis.decide(op.operands[0], facts)
        for region, holds in zip(op.regions, (True, False), strict=True):
            if outcome in (None, holds) and region.blocks:
                self.visit(list(region.block.ops), (*facts, *self.analysis.facts_from(op.operands[0], holds)))
        if outcome is not None:
            self.analysis.forget(op)
            take_branch(op, outcome)
