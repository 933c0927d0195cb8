"""Half-precision arithmetic in f32."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, f32, f64
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.building.merges import combiner_of
from tilewright.dialects.common.buffers import is_buffer
from tilewright.dialects.common.nodes import walk
from tilewright.dialects.common.scalar import (
    ROUNDINGS,
    bit_width,
    constant_of,
    definition,
    element_type,
    function_of,
    is_half,
    is_only_widened,
)
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import functions, kernels, terminator
from tilewright.passes.edits.copies import copy_of
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.rewriting import builder_for, replace

_ACCUMULATING = ("addf", "mulf")
_DATA_MOVEMENT = frozenset(("select", "bitcast", "extf", "truncf", "narrow"))
_DISCONTINUOUS = ROUNDINGS | {"cmpf", "fptosi", "fptoui", "bitcast", "remf"}
_VALUE_PRESERVING = frozenset(
    ("extf", "select", "negf", "absf", "maximumf", "minimumf", "maxnumf", "minnumf", "relu", "clampf")
)


@dataclass(frozen=True)
class Widen(ModulePass):
    """Computes f16 and bf16 arithmetic, reductions, scans and scatters in f32. Changes rounding.

    - `addf(a, b) : bf16` => `tix.narrow(addf(extf a, extf b))`, whose rounding fusion may then skip.
    - `scatter addf` or `mulf` into a bf16 tensor => the same into an f32 copy, which is rounded once.
    - A value that reaches a comparison, a maximum or an integer is always rounded, with `truncf`, so that
      all of its users agree on it. Explicit casts stay as they are, and so do functions in `tile`.
    """

    name = "widen"
    contract = Contract(Stage.ANY)
    changes_rounding = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            if any(inner.name == "tile.kernel" for inner in walk(function)):
                continue
            if any(is_half(type_) for inner in walk(function) for type_ in inner.result_types):
                _Widening(function).run()


def _values_that_must_round(function: FuncOp) -> set[SSAValue]:
    rounded: set[SSAValue] = set()
    for op in function.walk(reverse=True):
        name, parent = (function_of(op) or "").partition(".")[0], op.parent_op()
        passes_on = name in _VALUE_PRESERVING or isinstance(op, tix.LoadOp)
        if name in _DISCONTINUOUS or (passes_on and op.results[0] in rounded):
            rounded.update(op.operands)
        elif isinstance(op, tix.StoreOp) and isinstance(out := op.target, BlockArgument):
            kernel = out.block.parent_op()
            if isinstance(kernel, tix.KernelOp) and kernel.results[kernel.outs.index(out)] in rounded:
                rounded.add(op.value)
        elif isinstance(parent, tix.ReduceOp) and op is parent.block.last_op:
            rounded.update(_not_accumulated(op.operands, parent))
        elif isinstance(op, tix.PrefixOp):
            rounded.update(_not_accumulated(op.values, op))
        elif op.name == "scf.yield" and parent is not None and parent.name != "scf.while":
            rounded.update(
                v for v, result in zip(op.operands, parent.results, strict=True) if result in rounded
            )
    return rounded


def _not_accumulated(terms: Sequence[SSAValue], op: tix.ReduceOp | tix.PrefixOp) -> list[SSAValue]:
    return [term for k, term in enumerate(terms) if combiner_of(op.merge.block, k) not in _ACCUMULATING]


def _accumulates_halves(out: SSAValue) -> bool:
    users = [use.operation for use in out.uses]
    sums = any(isinstance(op, tix.ScatterOp) and op.combiner in _ACCUMULATING for op in users)
    return sums and is_half(out.type)


class _Widening:
    def __init__(self, function: FuncOp) -> None:
        self.function = function
        self.builder = builder_for(function)
        self.must_round = _values_that_must_round(function)

    def run(self) -> None:
        for kernel in kernels(self.function):
            for number in range(len(kernel.results)):
                if _accumulates_halves(kernel.outs[number]):
                    self._widen_target(kernel, number)
        merging = [op for op in walk(self.function) if isinstance(op, tix.ReduceOp | tix.PrefixOp)]
        for reduce in merging:
            self._widen_accumulators(reduce)
        ops = [(op, name) for op in walk(self.function) if (name := function_of(op))]
        for op, name in ops:
            types = (*op.operand_types, *op.result_types)
            if name == "narrow" and op.results[0] in self.must_round:
                replace(op, [self._narrow(op.operands[0], op.results[0].type, op, must_round=True)])
            elif name not in _DATA_MOVEMENT and any(map(is_half, types)) and not any(map(is_buffer, types)):
                self._widen(op, name)
        for reduce in merging:
            self._drop_round_trips(reduce)
        for op in [op for op in walk(self.function) if function_of(op) == "narrow"]:
            for use in list(op.results[0].uses) if is_only_widened(op.results[0]) else ():
                replace(use.operation, op.operands)
        remove_dead_code(self.function.body.block)

    def _wide(self, value: SSAValue, user: Operation) -> SSAValue:
        return self.builder.before(user).apply("extf", value, to=f32) if is_half(value.type) else value

    def _narrow(
        self, value: SSAValue, type_: Attribute, user: Operation, must_round: bool = False
    ) -> SSAValue:
        return self.builder.before(user).apply("truncf" if must_round else "narrow", value, to=type_)

    def _widen(self, op: Operation, function: str) -> None:
        build, (result,) = self.builder.before(op), op.results
        arguments = [self._wide(operand, op) for operand in op.operands]
        if not is_half(result.type):
            value = build.apply(function, *arguments, to=result.type)
        elif function in ("sitofp", "uitofp"):
            exact = f32 if bit_width(arguments[0].type) <= 16 else f64
            value = self._narrow(
                build.apply(function, *arguments, to=exact), result.type, op, must_round=True
            )
        else:
            value = self._narrow(
                build.apply(function, *arguments), result.type, op, result in self.must_round
            )
        replace(op, [value])

    def _widen_accumulators(self, reduce: tix.ReduceOp | tix.PrefixOp) -> None:
        merge, count = reduce.merge.block, len(reduce.results)
        assert merge.first_op is not None
        following = self.builder.after(reduce)
        for k in [k for k, type_ in enumerate(reduce.result_types) if is_half(type_)]:
            identity = reduce.identities[k]
            if isinstance(reduce, tix.PrefixOp):
                reduce.operands[1 + k] = self._wide(reduce.values[k], reduce)
                identity = self.builder.constant(cast(float, constant_of(identity)), f32)
            reduce.operands[len(reduce.operands) - count + k] = self._wide(identity, reduce)
            for last in [terminator(region.block) for region in reduce.regions]:
                last.operands[k] = self._wide(last.operands[k], last)
            self._retype(reduce.results[k], following, reduce.results[k] in self.must_round)
            for argument in merge.args[k::count]:
                self._retype(argument, self.builder.before(merge.first_op), must_round=False)

    def _widen_target(self, kernel: tix.KernelOp, number: int) -> None:
        """Scatters into an f32 copy of one destination, and rounds that afterwards."""
        narrow = kernel.results[number]
        half, rounding = element_type(narrow.type), "truncf" if narrow in self.must_round else "narrow"
        start = copy_of(kernel.destinations[number], self.builder.before(kernel), ("extf", f32))
        kernel.operands[len(kernel.extents) + number] = start
        for use in Rewriter.replace_value_with_new_type(kernel.outs[number], start.type).uses:
            use.operation.operands[0] = self._wide(use.operation.operands[0], use.operation)
        wide = Rewriter.replace_value_with_new_type(narrow, start.type)
        users = list(wide.uses)
        result = copy_of(wide, self.builder.after(kernel), (rounding, half))
        for use in users:
            use.operation.operands[use.index] = result

    def _retype(self, value: SSAValue, build: Builder, must_round: bool) -> None:
        half = value.type
        wide = Rewriter.replace_value_with_new_type(value, f32)
        narrow = build.apply("truncf" if must_round else "narrow", wide, to=half)
        wide.replace_uses_with_if(narrow, lambda use: use.operation is not narrow.owner)

    def _drop_round_trips(self, reduce: tix.ReduceOp | tix.PrefixOp) -> None:
        """Keeps accumulators wide from one merge to the next."""
        for op in list(reduce.merge.block.ops):
            function, arguments = definition(op.operands[0]) if function_of(op) == "extf" else (None, ())
            if function in ("narrow", "truncf") and arguments[0].type == op.results[0].type:
                replace(op, arguments)
