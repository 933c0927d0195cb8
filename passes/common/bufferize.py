"""From values to buffers."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import FunctionType, ModuleOp, TensorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from tilewright.diagnostics import error_at
from tilewright.dialects import tix
from tilewright.dialects.common.buffers import layout_of, memref_type, shape_of
from tilewright.dialects.common.scalar import element_type
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import functions, inputs_of, kernels, terminator
from tilewright.passes.edits.copies import copy_of
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.loops import erase_arguments, transplant
from tilewright.passes.edits.rewriting import builder_for, replace


@dataclass(frozen=True)
class Bufferize(ModulePass):
    """Replaces tensors by memrefs, and lets a buffer that is no longer needed serve again.

    - `%r = tix.kernel outs(%o = tix.empty)` => a `tix.alloc`, or a dead temporary of the same type and sizes.
    - A destination with contents is updated in place if this is its last use, and copied otherwise.
    - Every returned value is a buffer of its own: an argument, a constant or a repeat is copied.
    """

    name = "bufferize"
    contract = Contract(Stage.TIX, Stage.BUFFERS)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            bufferize(function)


def bufferize(function: FuncOp) -> None:
    body = function.body.block
    if not any(
        isinstance(v.type, TensorType) for v in (*body.args, *(r for op in body.ops for r in op.results))
    ):
        return
    for op in function.body.walk():
        on_tensors = any(isinstance(type_, TensorType) for type_ in (*op.operand_types, *op.result_types))
        if on_tensors and not op.name.startswith("tix.") and op.name != "func.return":
            raise error_at(op, f"cannot bufferize '{op.name}': run linalg-to-tix first")
    remove_dead_code(body)
    _Bufferizer(function).run()
    remove_dead_code(body)


def _buffer_type(tensor: Attribute) -> Attribute:
    return memref_type(element_type(tensor), shape_of(tensor), layout_of(tensor))


class _Bufferizer:
    def __init__(self, function: FuncOp) -> None:
        self.function = function
        self.body = function.body.block
        self.builder = builder_for(function)
        self.analysis = IndexAnalysis()

    def run(self) -> None:
        self._copy_shared_values()
        plan = self._plan()
        for argument in self.body.args:
            if isinstance(argument.type, TensorType):
                Rewriter.replace_value_with_new_type(argument, _buffer_type(argument.type))
        for op in list(self.body.ops):
            if isinstance(op, tix.ConstantOp) and isinstance(op.result.type, TensorType):
                replace(
                    op,
                    self.builder.before(op)
                    .insert(tix.ConstantOp(op.value, _buffer_type(op.result.type)))
                    .results,
                )
            elif isinstance(op, tix.KernelOp) and op.results:
                self._rewrite_kernel(op, [plan[result] for result in op.results])
        for op in list(self.body.ops):
            if isinstance(op, tix.EmptyOp):
                alloc = tix.AllocOp(_buffer_type(op.result.type), op.sizes)
                replace(op, self.builder.before(op).insert(alloc).results)
        results = terminator(self.body).operand_types
        self.function.function_type = FunctionType.from_lists(self.body.arg_types, results)

    def _copy_shared_values(self) -> None:
        """Afterwards each destination is empty or used once, and each result comes from a kernel."""
        last_use = self._last_uses()
        for kernel in kernels(self.function):
            for position, value in enumerate(kernel.destinations):
                is_last = isinstance(value.owner, tix.KernelOp) and last_use[value] is kernel
                owned = is_last and sum(kernel.is_ancestor(use.operation) for use in value.uses) == 1
                if not owned and not isinstance(value.owner, tix.EmptyOp):
                    self._copy_destination(kernel, position)
        returned, seen = terminator(self.body), set[SSAValue]()
        for position, value in enumerate(list(returned.operands)):
            if not isinstance(value.type, TensorType):
                raise error_at(
                    returned, f"cannot bufferize a result of type {value.type}: run linalg-to-tix first"
                )
            if not isinstance(value.owner, tix.KernelOp) or value in seen:
                returned.operands[position] = copy_of(value, self.builder.before(returned))
            seen.add(value)

    def _copy_destination(self, kernel: tix.KernelOp, position: int) -> None:
        copy = copy_of(kernel.destinations[position], self.builder.before(kernel))
        kernel.operands[len(kernel.extents) + position] = copy
        for value in (kernel.outs[position], kernel.results[position]):
            if value.type != copy.type:
                Rewriter.replace_value_with_new_type(value, copy.type)

    def _last_uses(self) -> dict[SSAValue, Operation]:
        return {value: op for op in self.body.ops for value in inputs_of(op)}

    def _plan(self) -> dict[SSAValue, SSAValue]:
        """For each kernel result, the `tix.empty` that becomes its buffer."""
        last_use = self._last_uses()
        dying: dict[Operation, list[SSAValue]] = defaultdict(list)
        free: dict[Hashable, list[SSAValue]] = defaultdict(list)
        plan: dict[SSAValue, SSAValue] = {}
        for kernel in kernels(self.function):
            for destination, result in zip(kernel.destinations, kernel.results, strict=True):
                if not isinstance(destination.owner, tix.EmptyOp):
                    plan[result] = plan[destination]
                elif spare := free[self._kind(destination)]:
                    plan[result] = spare.pop()
                else:
                    fresh = tix.EmptyOp(destination.type, destination.owner.sizes)
                    plan[result] = self.builder.before(kernel).insert(fresh).result
                dying[last_use.get(result, kernel)].append(result)
            for value in dying[kernel]:
                if value not in kernel.destinations:
                    free[self._kind(value)].append(plan[value])
        return plan

    def _kind(self, tensor: SSAValue) -> Hashable:
        return tensor.type, tuple(self.analysis.sizes(tensor))

    def _rewrite_kernel(self, kernel: tix.KernelOp, buffers: list[SSAValue]) -> None:
        for out, buffer in zip(kernel.outs, buffers, strict=True):
            out.replace_all_uses_with(buffer)
        erase_arguments(kernel.block, [out.index for out in kernel.outs])
        transplant(kernel, tix.KernelOp(kernel.extents), self.builder)
        replace(kernel, buffers)
