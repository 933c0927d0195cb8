"""Runs the iterations of `scf.forall` one after another."""

from typing import Any

from xdsl.ir import Operation, SSAValue

from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.nodes import create, walk
from tilewright.dialects.upstream import op_class
from tilewright.passes.edits.rewriting import move, replace


def replace_foralls(scope: Operation) -> None:
    for op in reversed(walk(scope)):
        if op.name == "scf.forall":
            _replace(op)


def _replace(op: Any) -> None:
    build, block, loops = Builder.ahead_of(op), op.body.block, []
    carried: list[SSAValue] = list(op.outputs)
    for counter, *bounds in zip(block.args, *op.bounds, strict=False):
        start, end, step = (build.constant(x) if isinstance(x, int) else x for x in bounds)
        loops.append(build.serial_loop(start, end, step, carried))
        build = build.at_end(loops[-1].body.block)
        carried = list(build.block.args[1:])
        counter.replace_all_uses_with(build.block.args[0])
    *ops, end = block.ops
    move(ops, build)
    shared = block.args[len(loops) :]
    places = [shared.index(insert.dest) for insert in end.body.block.ops]
    for argument, value in zip(shared, carried, strict=True):
        argument.replace_all_uses_with(value)
    for insert, place in zip(end.body.block.ops, places, strict=True):
        operands = [insert.source, carried[place], *insert.operands[2:]]
        new = create(op_class("tensor.insert_slice"), operands, [insert.dest.type], insert.properties.copy())
        carried[place] = build.insert(new).results[0]
    for loop in reversed(loops):
        build.at_end(loop.body.block).end_scf(carried)
        carried = list(loop.results)
    replace(op, carried)
