"""Lets a kernel start while those ahead of it still run, by programmatic dependent launch."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from tilewright.dialects import tile, tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.donation import is_donated
from tilewright.dialects.common.effects import effects_of
from tilewright.entry_points import shared_functions
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.targeted import GpuPass
from tilewright.passes.analysis.walks import backward_slice, functions, host_ops, is_inside, nested_ops
from tilewright.passes.edits.rewriting import move

_FEWEST_LAUNCHES = 4
_HOPPER = 90


@dataclass(frozen=True)
class OverlapLaunches(GpuPass):
    """Hides the start of each kernel, and its first reads of weights, behind the kernels ahead of it.

    - `kernel { %x = load %t; %w = load %weights; ... }`
      => `kernel { %w = load %weights; tile.await; %x = load %t; ... }`

    Only arguments that no kernel of the call writes are read ahead. It acts on programs of 4 launches or
    more, and leaves alone the kernels with a `tile.dot`, whose few programs must spread evenly over the GPU.

    Options:
    - `target`: a GPU, as for `lower`. Nothing changes for a card older than sm_90.
    """

    name = "overlap-launches"
    contract = Contract(Stage.TILE, prerequisites=("tile-to-pointers",))
    target: str = "cuda"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.gpu().capability < _HOPPER:
            return
        shared, settled, wanted = shared_functions(op), dict[FuncOp, set[SSAValue]](), set[FuncOp]()
        for entry in (function for function in functions(op) if function not in shared.values()):
            ops = host_ops(entry.body.block)
            calls = [(x, shared[x.callee.root_reference.data]) for x in ops if isinstance(x, tix.CallOp)]
            launches = len(_kernels(entry)) + sum(len(_kernels(callee)) for _, callee in calls)
            unwritten = _unwritten_arguments(entry)
            if launches >= _FEWEST_LAUNCHES:
                settled[entry] = unwritten
                wanted.update([entry, *(callee for _, callee in calls)])
            for call, callee in calls:
                pairs = zip(callee.args, call.passed_to(callee), strict=True)
                given: set[SSAValue] = {own for own, passed in pairs if passed in unwritten}
                settled[callee] = given.intersection(settled.get(callee, given))
        for function, buffers in settled.items():
            for kernel in _kernels(function) if function in wanted else ():
                if not any(
                    isinstance(x, tile.DotOp | tile.DescriptorAccess | tile.AwaitOp) for x in kernel.walk()
                ):
                    _place_await(kernel, buffers)


def _kernels(function: FuncOp) -> list[tile.KernelOp]:
    return nested_ops(function, tile.KernelOp)


def _unwritten_arguments(entry: FuncOp) -> set[SSAValue]:
    """An argument that is written and not donated might be another one too, and then none is safe."""
    effects = [effects_of(op) for op in entry.body.block.ops]
    kept = {argument for argument in entry.args if not is_donated(argument)}
    is_safe = not any(effect.unknown or effect.writes & kept for effect in effects[:-1])
    return set(kept) if is_safe else set()


def _place_await(kernel: tile.KernelOp, settled: set[SSAValue]) -> None:
    block, early = kernel.body.block, dict[Operation, None]()
    for op in block.ops:
        effects = effects_of(op)
        is_harmless = effects.removable and not op.regions and effects.reads <= settled
        if is_harmless and all(x.owner in early or not _is_computed(x, kernel) for x in op.operands):
            early[op] = None
    ahead = backward_slice([op.result for op in early if isinstance(op, tile.Load)], block)
    wait = Builder.ahead_of(kernel).at_start(block).insert(tile.AwaitOp())
    move(ahead, Builder.ahead_of(wait))


def _is_computed(value: SSAValue, kernel: tile.KernelOp) -> bool:
    return isinstance(value.owner, Operation) and is_inside(value, kernel)
