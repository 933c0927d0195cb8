"""What a row's own maximum saves when it is subtracted ahead of an exponential."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, f32
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.passes import ModulePass

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.building.merges import combiner_of
from tilewright.dialects.common.scalar import definition, function_of, words
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.passes.analysis.nests import computed_alike, extents_of, unscheduled_functions
from tilewright.passes.analysis.plain import plain_reductions
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import terminator
from tilewright.passes.edits.rewriting import builder_for, replace

_PASS_ON_NAN = words("addf subf mulf divf negf fma log extf truncf narrow")


@dataclass(frozen=True)
class RelaxSoftmax(ModulePass):
    """Makes the f32 maximum and exponentials of a softmax cheaper for a CPU. No result changes.

    - `m = reduce k max(v); exp(v - m)` => `exp(copysign(v - m, -1))`, which plainly cannot overflow.
    - `max(a, b)` => `b > a ? b : a` in that reduction, if all that depends on `m` also depends on the sum of
      the exponentials: a NaN in the row reaches the results that way, and the sign of a zero is lost.
    """

    name = "relax-softmax"
    contract = Contract(Stage.TENSORS)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in unscheduled_functions(op):
            analysis, builder = IndexAnalysis.for_function(function.body.block), builder_for(function)
            for maximum in plain_reductions(function, analysis):
                if maximum.result_types != (f32,) or combiner_of(maximum.merge.block, 0) != "maximumf":
                    continue
                powers = _shifted_exponentials(maximum, analysis)
                if any(_hides_special_values(total, maximum) for total in _sums_of(powers)):
                    _ignore_special_values(maximum, builder)
                for power in powers:
                    build = builder.before(power)
                    power.operands[0] = build.apply("copysign", power.operands[0], build.constant(-1, f32))


def _users(value: SSAValue) -> list[Operation]:
    return [use.operation for use in value.uses]


def _shifted_exponentials(maximum: tix.ReduceOp, analysis: IndexAnalysis) -> list[Operation]:
    """Each `exp(v - m)`, where `m` is the maximum of that `v`."""
    element, extents, found = terminator(maximum.block).operands[0], extents_of(maximum, analysis), []
    parents = {user.parent_op() for user in _users(maximum.results[0])}
    for loop in (op for op in parents if isinstance(op, tix.ForOp | tix.ReduceOp)):
        if loop.parent is not maximum.parent:
            continue
        for op in loop.block.ops if extents_of(loop, analysis) == extents else ():
            function, terms = definition(op.operands[0]) if function_of(op) == "exp" else (None, ())
            is_shifted = function == "subf" and terms[1] is maximum.results[0]
            if is_shifted and computed_alike(element, terms[0], maximum, loop):
                found.append(op)
    return found


def _sums_of(powers: list[Operation]) -> list[OpResult]:
    return [
        loop.results[position]
        for power in powers
        if isinstance(loop := power.parent_op(), tix.ReduceOp)
        for position, term in enumerate(terminator(loop.block).operands)
        if term is power.results[0] and combiner_of(loop.merge.block, position) == "addf"
    ]


def _hides_special_values(total: OpResult, maximum: tix.ReduceOp) -> bool:
    """Whether the results are the same for any `maximum` when `total` is NaN, and for either zero."""
    pending: list[SSAValue] = [total]
    spoiled = set(pending)
    while pending:
        for user in _users(pending.pop()):
            if function_of(user) in _PASS_ON_NAN and user.results[0] not in spoiled:
                spoiled.add(user.results[0])
                pending.append(user.results[0])
    for difference in _users(maximum.results[0]):
        if function_of(difference) != "subf":
            return False
        for user in _users(difference.results[0]):
            # A row with both zeros as its maximum has a sum of at least 2, whose logarithm is not zero.
            minus_log = function_of(user) == "subf" and definition(user.operands[1]) == ("log", (total,))
            if function_of(user) == "exp":
                pending.append(user.results[0])
            elif not minus_log:
                return False
    while pending:
        for use in pending.pop().uses:
            user = use.operation
            if isinstance(user, tix.YieldOp) and user.parent_op() is total.op:
                if use.index != total.index:
                    return False
            elif function_of(user) not in _PASS_ON_NAN:
                return False
            elif user.results[0] not in spoiled:
                spoiled.add(user.results[0])
                pending.append(user.results[0])
    return True


def _ignore_special_values(maximum: tix.ReduceOp, builder: Builder) -> None:
    merge = terminator(maximum.merge.block).operands[0].owner
    assert isinstance(merge, Operation)
    build, (a, b) = builder.before(merge), maximum.merge.block.args
    replace(merge, [build.apply("select", build.apply("cmpf.ogt", b, a), b, a)])
