"""One function for the layers of a model that do the same, so that they are lowered and compiled once."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.donation import donations
from tilewright.dialects.common.nodes import link, ops_of
from tilewright.entry_points import functions_of, shared_functions
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import functions, inputs_of
from tilewright.passes.common.share_layers.repeats import Repeats
from tilewright.passes.common.share_layers.steps import Steps
from tilewright.passes.edits.rewriting import ValueMap, clone, erase


@dataclass(frozen=True)
class ShareLayers(ModulePass):
    """Moves a run of ops that repeats three times or more in a row into a function, and calls that.

    - `h1 = relu(x @ w1); h2 = relu(h1 @ w2); h3 = relu(h2 @ w3)` => `h1 = tix.call @main_layer(x, w1); ...`
    - A layer holds a product, and is cut where its values are stored in any case. Views, constants and masks
      of positions go into the function, where they can fuse.
    - Layers stay apart if their shapes are dynamic, if they hold different constants, which products pack
      ahead of time, or if they hold checks with different locations, which an error must name.
    - So do those of a function with donated arguments, which a call could not update in place.
    """

    name = "share-layers"
    contract = Contract(Stage.UPSTREAM | Stage.TENSORS)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        shared = shared_functions(op).values()
        for function in functions(op):
            if function not in shared and not donations(function):
                _share(function, op)


def _share(function: FuncOp, module: ModuleOp) -> None:
    steps = Steps(function.body.block)
    repeats, replaced, spent = Repeats(steps.steps), ValueMap(), set[Operation]()
    groups = list(repeats.groups())
    # Every function is copied out before any step is replaced.
    callees = [_outline(steps, repeats, layers[0], function, module) for layers in groups]
    calls = [(layer, callee) for layers, callee in zip(groups, callees, strict=True) for layer in layers]
    for layer, callee in sorted(calls, key=lambda pair: pair[0].start):
        ops = [steps.steps[k].op for k in layer]
        arguments = [replaced.get(value, value) for value in repeats.inputs(layer)]
        call = Builder.ahead_of(ops[0]).insert(tix.CallOp(callee, arguments))
        replaced.update(zip(repeats.outputs(layer), call.results, strict=True))
        spent.update(ops)
    for old, new in replaced.items():
        old.replace_all_uses_with(new)
    for op in reversed(ops_of(function.body.block)) if spent else ():
        if (op in spent or op in steps.cheap) and all(result.first_use is None for result in op.results):
            erase(op)


def _outline(steps: Steps, repeats: Repeats, layer: range, caller: FuncOp, module: ModuleOp) -> FuncOp:
    inputs, outputs, taken = repeats.inputs(layer), repeats.outputs(layer), functions_of(module)
    names = (f"{caller.sym_name.data}_layer{number or ''}" for number in itertools.count())
    types = [value.type for value in inputs], [value.type for value in outputs]
    callee = FuncOp(next(name for name in names if name not in taken), types, visibility="private")
    ops = _with_cheap_ops([steps.steps[k].op for k in layer], steps, caller)
    callee.location = steps.steps[layer.start].op.location
    link(callee, module.body.block, None)
    build = Builder(callee.body.block, None, callee.location)
    mapping = ValueMap(zip(inputs, callee.args, strict=True))
    clone(ops, build, mapping)
    build.insert(ReturnOp(*(mapping[value] for value in outputs)))
    return callee


def _with_cheap_ops(ops: Sequence[Operation], steps: Steps, function: FuncOp) -> list[Operation]:
    needed: set[object] = set(ops)
    pending: list[SSAValue] = [value for op in ops for value in inputs_of(op)]
    while pending:
        owner = pending.pop().owner
        if isinstance(owner, Operation) and owner in steps.cheap and owner not in needed:
            needed.add(owner)
            pending += inputs_of(owner)
    return [op for op in ops_of(function.body.block) if op in needed]
