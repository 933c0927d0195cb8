"""Loop-invariant code motion."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.effects import Effects, effects_of, is_elementwise, may_alias
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import functions, inputs_of, is_inside
from tilewright.passes.edits.rewriting import builder_for, move


@dataclass(frozen=True)
class Hoist(ModulePass):
    """Moves what is the same in every iteration out of the loops in a kernel, but not out of the kernel.

    - `for j { a = f(i); g(a, j) }` => `a = f(i); for j { g(a, j) }`
    - A load moves if nothing in the loop may overwrite it, and it is in range or the loop is sure to run.
    - From a branch in a reduction, such as the border of a window, moves what is harmless anywhere.
    - A `tix.check` moves, so an index is checked once per row. Ahead of an empty loop it checks a valid one.
    """

    name = "hoist"
    contract = Contract(Stage.TIX)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            analysis, builder = IndexAnalysis.for_function(function.body.block), builder_for(function)
            for loop in list(function.walk(region_first=True)):
                if not isinstance(loop, tix.InnerLoop):
                    continue
                effects = effects_of(loop)
                for inner in list(loop.block.ops):
                    if isinstance(inner, scf.IfOp) and isinstance(loop, tix.ReduceOp):
                        for guarded in (op for region in inner.regions for op in list(region.walk())):
                            if _is_invariant(guarded, loop) and _is_harmless(guarded, effects, analysis):
                                move([guarded], builder.before(loop))
                    if _is_invariant(inner, loop) and _may_leave(inner, loop, effects, analysis):
                        if isinstance(inner, tix.CheckOp):
                            _pass_unless_entered(inner, loop, analysis, builder.before(loop))
                        move([inner], builder.before(loop))


def _is_invariant(op: Operation, loop: tix.Loop) -> bool:
    return not any(is_inside(value, loop) for value in inputs_of(op))


def _is_harmless(op: Operation, loop_effects: Effects, analysis: IndexAnalysis) -> bool:
    if isinstance(op, tix.LoadOp):
        return not loop_effects.writes and not loop_effects.unknown and analysis.in_range(op)
    return is_elementwise(op)


def _doubtful_extents(loop: tix.Loop, analysis: IndexAnalysis) -> list[SSAValue]:
    """Those that may leave the loop empty."""
    return [extent for extent in loop.extents if not analysis.nonnegative(analysis.expr(extent) - 1)]


def _pass_unless_entered(check: tix.CheckOp, loop: tix.Loop, analysis: IndexAnalysis, build: Builder) -> None:
    for extent in _doubtful_extents(loop, analysis):
        entered = build.apply("cmpi.sgt", extent, build.constant(0))
        check.operands[0] = build.apply("select", entered, check.position, build.constant(0))
        if not analysis.nonnegative(analysis.expr(check.bound) - 1):
            check.operands[1] = build.apply("select", entered, check.bound, build.constant(1))
            # What was proved from the old bound now holds only inside the loop.
            analysis.forget(loop)


def _may_leave(op: Operation, loop: tix.Loop, loop_effects: Effects, analysis: IndexAnalysis) -> bool:
    if is_elementwise(op) or isinstance(op, tix.CheckOp | tix.DimOp):
        return True
    effects = effects_of(op)
    if isinstance(op, tix.YieldOp) or effects.writes or effects.allocates or loop_effects.unknown:
        return False
    if any(may_alias(read, written) for read in effects.reads for written in loop_effects.writes):
        return False
    if isinstance(op, tix.LoadOp) and analysis.in_range(op):
        return True
    return not _doubtful_extents(loop, analysis)
