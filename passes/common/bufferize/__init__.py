"""From values to buffers."""

from collections.abc import Mapping
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import DenseArrayBase, FunctionType, ModuleOp, TensorType, i32
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from tilewright.diagnostics import error_at
from tilewright.dialects import tix
from tilewright.dialects.common.control import Control, slots_of
from tilewright.dialects.common.donation import donations
from tilewright.dialects.common.nodes import blocks_of, create, operands_of, ops_of, walk
from tilewright.entry_points import shared_functions
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import functions, host_blocks, host_ops, ops_in, terminator
from tilewright.passes.common.bufferize.plan import Plan, on_tensors
from tilewright.passes.common.bufferize.variables import Variable, buffer_type
from tilewright.passes.edits.call_sizes import CalleeSizes
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.loops import erase_arguments, transplant
from tilewright.passes.edits.rewriting import replace
from tilewright.passes.edits.slots import carry, drop_slots


@dataclass(frozen=True)
class Bufferize(ModulePass):
    """Replaces tensors by memrefs, and lets a buffer that is no longer needed serve again.

    - `%r = tix.kernel outs(%o = tix.empty)` => a `tix.alloc`, or a dead temporary of the same type and sizes.
    - A destination with contents is updated in place if this is its last use, and copied otherwise.
    - A tensor that a loop carries or a branch yields stays in one buffer. Where its old value is still read
      while the new one is written, two buffers change places. They are allocated outside, as temporaries are.
    - A `tix.call` gets `outs` for its results, and for the temporaries of its callee.
    - Between library calls no buffer is used again, which leaves that to `plan-memory`. Those that a call
      allocates or retains never change.
    - An argument with `tix.donated` is updated in place and returned, also by a kernel without loops that
      reads only the elements which it stores. Any other result for it is copied there at the end.
    - Every other returned value is a buffer of its own: an argument, a constant, a repeat or one of two
      buffers that change places is copied.
    """

    name = "bufferize"
    contract = Contract(Stage.TIX, Stage.BUFFERS)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        callees = shared_functions(op)
        for function in callees.values():
            _bufferize(function, callees, returns_temporaries=True)
        for function in functions(op):
            _bufferize(function, callees, returns_temporaries=False)


def _bufferize(function: FuncOp, callees: Mapping[str, FuncOp], returns_temporaries: bool) -> None:
    body = function.body.block
    if not any(map(_is_tensor, (*body.args, *(result for op in host_ops(body) for result in op.results)))):
        return
    host = set(host_ops(body))
    for op in walk(body):
        if isinstance(op, tix.SortOp):
            raise error_at(op, "cannot bufferize 'tix.sort': run expand-sorts first")
        passes_on = op.name == "func.return" or (op.name.startswith("scf.") and op in host)
        if not (op.name.startswith("tix.") or passes_on) and any(
            map(_is_tensor, (*operands_of(op), *op.results))
        ):
            raise error_at(op, f"cannot bufferize '{op.name}': run linalg-to-tix first")
    remove_dead_code(body)
    plan = Plan(function, callees)
    for argument in filter(_is_tensor, body.args):
        Rewriter.replace_value_with_new_type(argument, buffer_type(argument.type))
    _Rewriter(plan).rewrite(body)
    for number, result in donations(function).items():
        replace(plan.homes[result].allocation, [body.args[number]])
    remove_dead_code(body)
    end = terminator(body)
    if returns_temporaries:
        temporaries = (op.result for op in ops_in(body, tix.AllocOp))
        known = filter(CalleeSizes(function).follow_from_arguments, temporaries)
        end.operands = list(dict.fromkeys([*end.operands, *known]))
    function.function_type = FunctionType.from_lists(body.arg_types, end.operand_types)


def _is_tensor(value: SSAValue) -> bool:
    return isinstance(value.type, TensorType)


class _Rewriter:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.builder = plan, plan.builder
        self.buffers: dict[Variable, SSAValue] = {v: v.allocation.result for v in plan.pool.variables}
        """What each variable points to at the op in hand."""

    def rewrite(self, block: Block) -> None:
        for argument in (argument for argument in block.args if argument in self.plan.variable):
            argument.replace_all_uses_with(self.buffers[self.plan.variable[argument]])
        for op in ops_of(block):
            if isinstance(op, Control):
                self._rewrite_control(op)
            elif not op.results or not _is_tensor(op.results[0]):
                continue
            elif isinstance(op, tix.ConstantOp):
                constant = tix.ConstantOp(op.value, buffer_type(op.result.type))
                replace(op, self.builder.before(op).insert(constant).results)
            elif isinstance(op, tix.EmptyOp):
                allocation = tix.AllocOp(buffer_type(op.result.type), op.sizes)
                replace(op, self.builder.before(op).insert(allocation).results)
            elif isinstance(op, tix.Invocation):
                self._rewrite_call(op, [self.buffers[variable] for variable in self.plan.outs[op]])
            elif isinstance(op, tix.KernelOp):
                self._rewrite_kernel(op, [self.buffers[self.plan.variable[r]] for r in op.results])
        for first, second in self.plan.swaps.get(terminator(block), ()):
            self.buffers[first], self.buffers[second] = self.buffers[second], self.buffers[first]

    def _rewrite_call(self, op: tix.Invocation, outs: list[SSAValue]) -> None:
        segments = DenseArrayBase.from_list(i32, [len(op.arguments), len(outs)])
        call = create(type(op), [*op.arguments, *outs], [], op.properties | {"operandSegmentSizes": segments})
        self.builder.before(op).insert(call).attributes.update(op.attributes)
        replace(op, outs[: len(op.results)])

    def _rewrite_kernel(self, kernel: tix.KernelOp, buffers: list[SSAValue]) -> None:
        for out, buffer in zip(kernel.outs, buffers, strict=True):
            out.replace_all_uses_with(buffer)
        erase_arguments(kernel.block, [out.index for out in kernel.outs])
        transplant(kernel, tix.KernelOp(kernel.extents), self.builder)
        replace(kernel, buffers)

    def _rewrite_control(self, op: Control) -> None:
        """Its tensors give way to the buffers that change places within it."""
        blocks = blocks_of(op)
        ends = [terminator(inner) for block in blocks for inner in host_blocks(block)]
        swapped = (variable for end in ends for pair in self.plan.swaps.get(end, ()) for variable in pair)
        moved = [variable for variable in dict.fromkeys(swapped) if not op.is_ancestor(variable.allocation)]
        initial = [self.buffers[variable] for variable in moved]
        places = {result.index: self.plan.variable[result] for result in op.results if _is_tensor(result)}
        op = carry(op, initial)
        for block in blocks:
            arguments = block.args[len(block.args) - len(moved) :]
            self.buffers.update(zip(moved, initial if isinstance(op, scf.IfOp) else arguments, strict=True))
            self.rewrite(block)
            end = terminator(block)
            end.operands = [*end.operands, *(self.buffers[variable] for variable in moved)]
        self.buffers.update(zip(moved, op.results[len(op.results) - len(moved) :], strict=True))
        for position, variable in places.items():
            op.results[position].replace_all_uses_with(self.buffers[variable])
        results = drop_slots(op, on_tensors(slots_of(op))).results
        self.buffers.update(zip(moved, results[len(results) - len(moved) :], strict=True))
