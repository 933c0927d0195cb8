"""Tidies the reshapes, transposes and broadcasts around descriptor accesses."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.dialects import tile
from tilewright.dialects.common.schedules import attributes_of
from tilewright.dialects.tile.boxes import UNIT, BoxType, extents_of
from tilewright.dialects.tile.builder import TileBuilder, like
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import nested_ops
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.rewriting import replace


@dataclass(frozen=True)
class CanonicalizeTMA(ModulePass):
    """Simplifies the ops that rearrange boxes, until none of these rules applies. No result needs it.

    - `transpose(transpose(%v, p), q)` => `transpose(%v, [p[k] for k in q])`
    - `reshape(reshape(%v))` => `reshape(%v)`, and so for `repeat` and `broadcast`.
    - A reshape or a repeat to the operand's own type, and a transpose by `[0, 1, ...]` => the operand.
    - A transpose that moves only dimensions of length 1 => a reshape.
    - `f(transpose(%a, p), transpose(%b, p), %scalar)` => `transpose(f(%a, %b, %scalar), p)`, and so for
      reshapes and repeats. This carries a load's ops to a store's, where they cancel.
    """

    name = "canonicalize-tma"
    contract = Contract(Stage.TILE)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in tile.kernels_in(op):
            # Each rule removes a rearrangement or moves one later, so this ends.
            while nested_ops(kernel, tile.Rearrangement) and _sweep(kernel):
                remove_dead_code(kernel.body.block)


def _sweep(kernel: tile.KernelOp) -> bool:
    builder, changed = TileBuilder.ahead_of(kernel), False
    for op in list(kernel.body.walk()):
        if (value := _simpler(op, builder.before(op))) is not None:
            value.name_hint = value.name_hint or op.results[0].name_hint
            replace(op, [value])
            changed = True
    return changed


def _simpler(op: Operation, build: TileBuilder) -> SSAValue | None:
    if isinstance(op, tile.ApplyOp):
        return _apply_first(op, build)
    if isinstance(op, tile.TransposeOp):
        return _simpler_transpose(op, build)
    if isinstance(op, tile.ReshapeOp | tile.RepeatOp | tile.BroadcastOp):
        inner = op.value.owner
        source = inner.operands[0] if isinstance(inner, type(op)) else op.value
        if source.type == op.result.type:
            return source
        if source is not op.value:
            return build.insert(type(op)(source, op.result.type)).result
    return None


def _simpler_transpose(op: tile.TransposeOp, build: TileBuilder) -> SSAValue | None:
    source, order = op.value, op.permutation
    if isinstance(inner := source.owner, tile.TransposeOp):
        source, order = inner.value, tuple(inner.permutation[position] for position in order)
    extents = extents_of(source.type)
    moved = [position for position in order if extents[position] != UNIT]
    if moved != sorted(moved):
        return None if source is op.value else build.insert(tile.TransposeOp(source, order)).result
    if source.type == op.result.type:
        return source
    return build.insert(tile.ReshapeOp(source, op.result.type)).result


def _apply_first(op: tile.ApplyOp, build: TileBuilder) -> SSAValue | None:
    """The same value with the function applied ahead of the rearrangements that its operands share."""
    arguments: Sequence[SSAValue] = op.arguments
    moves: list[tile.Rearrangement] = []
    while shared := _shared_moves(arguments):
        moves.append(next(iter(shared.values())))
        arguments = [shared[value].value if value in shared else value for value in arguments]
    if not moves:
        return None
    applied = build.insert(
        tile.ApplyOp(op.function.data, arguments, like(moves[-1].value.type, op.result.type))
    )
    value: SSAValue = applied.with_attributes(attributes_of(op)).result
    for move in reversed(moves):
        type_ = like(move.result.type, value.type)
        moved = type(move).create(operands=[value], result_types=[type_], properties=dict(move.properties))
        value = build.insert(moved).result
    return value


def _shared_moves(arguments: Sequence[SSAValue]) -> dict[SSAValue, tile.Rearrangement]:
    """The op that gives each operand other than a scalar, if they all rearrange boxes in one way."""
    shaped = {value for value in arguments if extents_of(value.type)}
    moves = {value: value.owner for value in arguments if isinstance(value.owner, tile.Rearrangement)}
    ways = {
        (m.name, *m.properties.values(), extents_of(m.value.type), extents_of(m.result.type))
        for m in moves.values()
    }
    boxes = all(isinstance(move.value.type, BoxType) for move in moves.values())
    return moves if boxes and len(ways) == 1 and moves.keys() == shaped else {}
