"""Lowers `tix.scatter`. `schedule-cpu` has seen to it that no two tasks name one element."""

from xdsl.dialects.builtin import f32
from xdsl.ir import SSAValue

from tilewright.dialects import tix, vec
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.buffers import memref_type
from tilewright.dialects.common.scalar import index, is_half, signed_range
from tilewright.lowering.tix_to_vec.memory import lower_load, lower_store
from tilewright.lowering.tix_to_vec.scope import Scope
from tilewright.passes.analysis.collisions import lanes_differ

_NOWHERE = signed_range(index)[0]
"""The offset of a lane that is switched off."""


def lower_scatter(scope: Scope, op: tix.ScatterOp) -> None:
    offset = scope.analysis.offset(op.target, op.indices)
    if op.combiner and scope.lanes and not lanes_differ(scope.stride(offset), scope.analysis):
        _lane_by_lane(scope, op, op.combiner, scope.all_lanes(offset), scope.lanes.count)
        return
    # A vector store writes its lowest lane first, so the last iteration wins there too.
    load = tix.LoadOp(op.target, op.indices)
    store = tix.StoreOp(load.result, op.target, op.indices)
    value = scope[op.value]
    if op.combiner:
        value = _combined(scope.build, op.combiner, lower_load(scope, load), value)
    scope.values[load.result] = value
    lower_store(scope, store)
    for access in (store, load):
        access.drop_all_references()


def _combined(build: Builder, combiner: str, old: SSAValue, new: SSAValue) -> SSAValue:
    if not is_half(old.type):
        return build.apply(combiner, old, new)
    wide = build.apply(combiner, *(build.apply("extf", value, to=f32) for value in (old, new)))
    return build.apply("truncf", wide, to=old.type)


def _lane_by_lane(scope: Scope, op: tix.ScatterOp, combiner: str, offsets: SSAValue, count: int) -> None:
    """Lanes that may collide go through buffers, so that what produced them is still vectorised."""
    build, target, zero = scope.build, scope[op.target], scope.build.constant(0)
    if scope.mask is not None:
        offsets = build.apply("select", scope.mask, offsets, build.constant(_NOWHERE))
    loop_types, staged = (index, op.value.type), []
    for value, type_ in zip((offsets, scope[op.value]), loop_types, strict=True):
        staged.append(build.insert(tix.AllocOp(memref_type(type_, [count]))).result)
        build.insert(vec.StoreOp(build.splat(value, count), staged[-1], zero))
    loop = build.serial_loop(zero, build.constant(count), build.constant(1))
    body = build.at_end(loop.body.block)
    offset, value = (
        body.insert(vec.LoadOp(buffer, loop.body.block.args[0], type_)).result
        for buffer, type_ in zip(staged, loop_types, strict=True)
    )
    branch = body.branch(body.apply("cmpi.ne", offset, body.constant(_NOWHERE)), [])
    body.end_scf()
    update, skip = (body.at_end(region.block) for region in branch.regions)
    old = update.insert(vec.LoadOp(target, offset, op.value.type)).result
    update.insert(vec.StoreOp(_combined(update, combiner, old, value), target, offset))
    update.end_scf()
    skip.end_scf()
