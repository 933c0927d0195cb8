"""From `tix` to `vec`."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, i1
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from tilewright.diagnostics import error_at
from tilewright.dialects import tix, vec
from tilewright.dialects.common.limits import MAX_VECTOR_LANES
from tilewright.dialects.common.nodes import walk
from tilewright.dialects.index.algebra import Expr, product
from tilewright.dialects.index.analysis import IndexAnalysis, is_host
from tilewright.lowering.tix_to_vec.loops import BODY
from tilewright.lowering.tix_to_vec.scope import Scope
from tilewright.passes.analysis.costs import price
from tilewright.passes.analysis.nests import extents_of, inner_loops
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import functions, kernels
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.rewriting import builder_for, erase

_WORTH_THREADS = 100_000
"""The price of a kernel, in additions, from which waking other threads pays."""


@dataclass(frozen=True)
class TixToVec(ModulePass):
    """Turns scheduled kernels into tasks, serial loops and vector ops of any width.

    - A kernel's axes => one `vec.parallel`, threaded if there is enough work.
    - An axis with lanes => a loop over whole vectors and a masked tail. What all lanes share stays scalar.
    - An access => contiguous, reversed, shuffled, transposed or gathered, by its stride across the lanes.
    - Accesses at fixed distances from one place => one `vec.pick` or `vec.place`.
    - A loop that is marked `matrix` => `vec.matmul`, if it has that form.
    - A guard => a branch if all lanes agree, a blend if each lane's side is known, and masks otherwise.
    - `sum += a * b` in a vectorised `tix.reduce` => `fma`, which changes rounding.
    - A `tix.prefix` => a merge with a carry, after a network of shuffles if the lanes run along its scan.
      An f32 sum is carried in f64.
    - A `tix.scatter` => a load, the combiner and a store; lane by lane where the lanes may collide.
    """

    name = "tix-to-vec"
    contract = Contract(
        Stage.TIX, Stage.VEC, ("widen", "decompose", "bufferize", "schedule-cpu{target=avx512}")
    )
    changes_rounding = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            if not (pending := kernels(function)):
                continue
            analysis, builder = IndexAnalysis.for_function(function.body.block), builder_for(function)
            for kernel in pending:
                _lower_kernel(Scope(analysis, builder.before(kernel), kernel), kernel)
                erase(kernel)
            remove_dead_code(function.body.block)


def _lower_kernel(scope: Scope, kernel: tix.KernelOp) -> None:
    for loop in walk(kernel):
        if isinstance(loop, tix.Loop) and (lanes := max(loop.lane_counts, default=1)) > MAX_VECTOR_LANES:
            raise error_at(loop, f"expected at most {MAX_VECTOR_LANES} lanes on a CPU, found {lanes}")
    count = product(extents_of(kernel, scope.analysis))
    parallel = scope.build.insert(
        vec.ParallelOp(scope.first_lane(count), _worth_threads(scope, kernel, count))
    )
    inner = scope.inside(parallel.body.block)
    task: SSAValue = parallel.body.block.args[0]
    task.name_hint = "task"
    for axis, extent in reversed(list(zip(kernel.axes, kernel.extents, strict=True))):
        inner.values[axis] = inner.build.apply("remui", task, extent) if axis.index else task
        task = inner.build.apply("divui", task, extent)
    BODY.block(inner, kernel.block)


def _worth_threads(scope: Scope, kernel: tix.KernelOp, tasks: Expr) -> SSAValue:
    build = scope.build
    if tasks.range[1] <= 1:
        return build.constant(0, i1)
    cost = _cost(kernel, scope.analysis)
    if cost.constant is not None:
        return build.constant(cost.constant >= _WORTH_THREADS, i1)
    enough = build.apply("cmpi.uge", scope.first_lane(cost), build.constant(_WORTH_THREADS))
    return build.apply("andi", enough, build.apply("cmpi.sgt", scope.first_lane(tasks), build.constant(1)))


def _cost(loop: tix.Loop, analysis: IndexAnalysis) -> Expr:
    own = 1 + sum(price(op, analysis) for op in loop.block.ops if not isinstance(op, tix.Loop))
    each = sum((_cost(inner, analysis) for inner in inner_loops(loop)), Expr.of(own))
    return each * product(_typical(extent, analysis) for extent in extents_of(loop, analysis))


def _typical(extent: Expr, analysis: IndexAnalysis) -> Expr:
    """The extent in terms that the host knows: for a chunk, that of the first one."""
    return (
        extent
        if is_host(extent)
        else analysis.substitute(extent, {a: Expr.of(0) for a in extent.variables if a.depth})
    )
