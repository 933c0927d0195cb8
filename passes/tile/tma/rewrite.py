"""Replaces a planned access by one through a descriptor, with the ops that bring its lanes into order."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from tilewright.dialects import tile
from tilewright.dialects.common.scalar import constant_of
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.dialects.tile.boxes import MAX_SIZE, UNIT, BoxType, Extent, inverse
from tilewright.dialects.tile.builder import TileBuilder
from tilewright.dialects.tile.types import block_type
from tilewright.passes.edits.rewriting import erase, replace
from tilewright.passes.tile.tma.plan import Plan


def order_of(plan: Plan) -> tuple[int, ...]:
    """For each dimension of the descriptor that has lanes, its place in the kernel's order."""
    in_kernel = _in_kernel_order(plan)
    return tuple(in_kernel.index(extent) for extent in plan.box if extent != UNIT)


def load_order(plan: Plan) -> tuple[int, ...]:
    return inverse(order_of(plan))


def store_order(plan: Plan) -> tuple[int, ...]:
    return order_of(plan)


def use_descriptor(plan: Plan, descriptor: SSAValue, analysis: IndexAnalysis, build: TileBuilder) -> None:
    access, coordinates = plan.access, _coordinates(plan, analysis, build)
    if isinstance(access, tile.StoreOp):
        box = _reshape(build.broadcast(access.value, access.dims), _in_kernel_order(plan), build)
        box = build.insert(tile.TransposeOp(box, store_order(plan))).result
        build.insert(tile.DescriptorStoreOp(_reshape(box, plan.box, build), descriptor, coordinates))
        erase(access)
        return
    box = build.insert(tile.DescriptorLoadOp(descriptor, coordinates)).result
    box = _reshape(box, [extent for extent in plan.box if extent != UNIT], build)
    value = _as_block(build.insert(tile.TransposeOp(box, load_order(plan))).result, plan, build)
    value = build.broadcast(value, access.dims)
    # The hardware fills with +0, and only outside the descriptor's sizes.
    filled = access.fill is None or (plan.geometry.exact and repr(constant_of(access.fill)) in ("0", "0.0"))
    if not filled and access.mask is not None and access.fill is not None:
        value = build.apply("select", access.mask, value, access.fill)
    value.name_hint = access.result.name_hint
    replace(access, [value])


def _digits(plan: Plan) -> list[Extent]:
    """All the parts of those block dimensions of which the descriptor has some, in the kernel's order."""
    described = {extent.size for extent in plan.box if extent != UNIT}
    extents = (digit.extent for walk in plan.geometry.walks for digit in walk.digits)
    return [extent for extent in extents if extent.size in described]


def _in_kernel_order(plan: Plan) -> list[Extent]:
    return [extent for extent in _digits(plan) if extent in plan.box]


def _reshape(value: SSAValue, extents: Sequence[Extent], build: TileBuilder) -> SSAValue:
    return build.insert(tile.ReshapeOp(value, BoxType.of(value.type, extents))).result


def _as_block(box: SSAValue, plan: Plan, build: TileBuilder) -> SSAValue:
    """Joins the parts of split dimensions, and first restores those that the access does not depend on."""
    digits = _digits(plan)
    if digits != _in_kernel_order(plan):
        box = _reshape(box, [extent if extent in plan.box else UNIT for extent in digits], build)
        box = build.insert(tile.RepeatOp(box, BoxType.of(box.type, digits))).result
    dims = list(dict.fromkeys(extent.size for extent in digits))
    return build.insert(tile.ReshapeOp(box, block_type(box.type, dims))).result


def _coordinates(plan: Plan, analysis: IndexAnalysis, build: TileBuilder) -> list[SSAValue]:
    """Coordinates that fit 32 bits. Where a scalar condition of the mask fails, they lie past the end."""
    conditions, coordinates = plan.geometry.uniform, []
    active = build.all_of(conditions) if conditions else None
    for coordinate in (axis.coordinate for axis in plan.axes):
        low, high = analysis.expr(coordinate).range
        if low < -MAX_SIZE:
            coordinate = build.apply("maxsi", coordinate, build.constant(-MAX_SIZE))
        if high > MAX_SIZE:
            coordinate = build.apply("minsi", coordinate, build.constant(MAX_SIZE))
        if active is not None:
            coordinate = build.apply("select", active, coordinate, build.constant(MAX_SIZE))
        coordinates.append(coordinate)
    return coordinates
