"""Picks the cheapest `vec` access for each load and store, from its stride across the lanes."""

from typing import cast

from xdsl.dialects.builtin import i32
from xdsl.ir import SSAValue

from tilewright.dialects import tix, vec
from tilewright.dialects.common.buffers import layout_of
from tilewright.dialects.common.scalar import byte_width, signed_range
from tilewright.dialects.index.algebra import Expr, product
from tilewright.lowering.tix_to_vec.scope import Lanes, Scope
from tilewright.passes.analysis.strides import SHUFFLED_STRIDES
from tilewright.targets.cpu import CACHE_LINE

_WIDEST_VECTOR = 256


def lower_load(scope: Scope, op: tix.LoadOp) -> SSAValue:
    offset = scope.analysis.offset(op.source, op.indices)
    stride = scope.stride(offset)
    if scope.lanes is None or stride == 0:
        return _element(scope, op, offset)
    build, count, step = scope.build, scope.lanes.count, None if stride is None else stride.constant
    if step == 1:
        return _neighbours(scope, op, offset, count, scope.mask)
    if step == -1:
        mask = scope.mask and _reversed(scope, scope.mask)
        return _reversed(scope, _neighbours(scope, op, offset - (count - 1), count, mask))
    if step is not None and step in SHUFFLED_STRIDES and count * step <= _WIDEST_VECTOR:
        return _shuffled(scope, op, offset, step, count)
    if stride is not None and stride.range == (0, 1):
        # A broadcast that is decided at run time.
        type_ = vec.vector_type(op.result.type, count)
        branch = build.branch(build.apply("cmpi.eq", scope.first_lane(stride), build.constant(1)), [type_])
        moving, fixed = (scope.inside(region.block) for region in branch.regions)
        moving.build.end_scf([_neighbours(moving, op, offset, count, scope.mask)])
        fixed.build.end_scf([fixed.build.splat(_element(fixed, op, offset), count)])
        return branch.results[0]
    return _gathered(scope, op, offset, stride)


def _element(scope: Scope, op: tix.LoadOp, offset: Expr) -> SSAValue:
    return scope.build.insert(vec.LoadOp(scope[op.source], scope.first_lane(offset), op.result.type)).result


def _neighbours(scope: Scope, op: tix.LoadOp, start: Expr, length: int, mask: SSAValue | None) -> SSAValue:
    type_ = vec.vector_type(op.result.type, length)
    return scope.build.insert(vec.LoadOp(scope[op.source], scope.first_lane(start), type_, mask)).result


def _gathered(scope: Scope, op: tix.LoadOp, offset: Expr, stride: Expr | None) -> SSAValue:
    gather = vec.GatherOp(scope[op.source], *_scattered(scope, offset, stride), scope.mask)
    return scope.build.insert(gather).result


def _shuffled(scope: Scope, op: tix.LoadOp, offset: Expr, step: int, count: int) -> SSAValue:
    """Loads the span of the lanes and keeps one element in `step`, where that stays inside the buffer."""
    build, length = scope.build, count << (step - 1).bit_length()

    def picked(scope: Scope, reach: int) -> SSAValue:
        mask = scope.build.insert(vec.MaskOp(build.constant(reach), length)).result
        span = _neighbours(scope, op, offset, length, mask)
        return scope.build.insert(vec.ShuffleOp([span], range(0, count * step, step))).result

    # AVX2 cannot mask narrow elements, so those are read in whole registers too.
    is_dense, is_narrow = layout_of(op.source.type) is None, byte_width(op.result.type) < 4
    if scope.mask is None and not (is_dense and is_narrow):
        return picked(scope, (count - 1) * step + 1)
    if not is_dense:
        return _gathered(scope, op, offset, Expr.of(step))
    # Inactive lanes may read anything in the buffer, which spares the gather except at its ends.
    reach = length if is_narrow else count * step
    room = product(scope.analysis.sizes(op.source)) - offset - reach
    ends = [build.apply("cmpi.sge", scope.first_lane(e), build.constant(0)) for e in (offset, room)]
    branch = build.branch(build.apply("andi", *ends), [vec.vector_type(op.result.type, count)])
    within, at_end = (scope.inside(region.block) for region in branch.regions)
    within.build.end_scf([picked(within, reach)])
    at_end.build.end_scf([_gathered(at_end, op, offset, Expr.of(step))])
    return branch.results[0]


def lower_store(scope: Scope, op: tix.StoreOp) -> None:
    build, target, value = scope.build, scope[op.target], scope[op.value]
    offset = scope.analysis.offset(op.target, op.indices)
    if scope.lanes is None:
        build.insert(vec.StoreOp(value, target, scope.first_lane(offset)))
        return
    stride, count = scope.stride(offset), scope.lanes.count
    value = build.splat(value, count)
    if stride == 1:
        build.insert(vec.StoreOp(value, target, scope.first_lane(offset), scope.mask))
    elif stride == -1:
        start, mask = scope.first_lane(offset - (count - 1)), scope.mask and _reversed(scope, scope.mask)
        build.insert(vec.StoreOp(_reversed(scope, value), target, start, mask))
    else:
        build.insert(vec.ScatterOp(value, target, *_scattered(scope, offset, stride), scope.mask))


def prefetch(scope: Scope, buffer: SSAValue, offset: Expr, imminent: bool = False) -> None:
    """Asks for each cache line that the lanes from `offset` span, if they are less than a line apart."""
    # The first cache takes few misses at once, and rows a power of two apart evict each other from it.
    level = 1 if imminent else 2
    if (stride := scope.stride(offset)) is not None:
        line, step = CACHE_LINE // byte_width(buffer.type), stride.constant or 0
        span = scope.lanes.count * step if scope.lanes is not None and 0 < step < line else 1
        for lane in range(0, span, line):
            scope.build.insert(vec.PrefetchOp(scope[buffer], scope.first_lane(offset + lane), level))


def _reversed(scope: Scope, vector: SSAValue) -> SSAValue:
    return scope.build.insert(vec.ShuffleOp([vector], range(cast(Lanes, scope.lanes).count)[::-1])).result


def _scattered(scope: Scope, offset: Expr, stride: Expr | None) -> tuple[SSAValue, SSAValue]:
    """A scalar base and the offset of each lane from it, in 32 bits where that is proved enough."""
    build, count = scope.build, cast(Lanes, scope.lanes).count
    if stride is not None:
        step = scope.first_lane(stride)
        if _fits_32_bits(stride * count):
            step = build.apply("index_cast", step, to=i32)
        return scope.first_lane(offset), build.apply(
            "muli", build.insert(vec.IotaOp(step.type, count)).result, step
        )
    shared = Expr({atoms: n for atoms, n in offset.terms.items() if scope.stride(Expr({atoms: n})) == 0})
    if (atom := (offset - shared).atom) and isinstance(atom.source, SSAValue) and atom.source.type == i32:
        return scope.first_lane(shared), scope[atom.source]
    offsets = build.splat(scope.all_lanes(offset - shared), count)
    if _fits_32_bits(offset - shared):
        offsets = build.apply("index_cast", offsets, to=i32)
    return scope.first_lane(shared), offsets


def _fits_32_bits(value: Expr) -> bool:
    (low, high), (least, most) = value.range, signed_range(i32)
    return least <= low and high <= most
