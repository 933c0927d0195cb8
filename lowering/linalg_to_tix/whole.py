"""Converts `linalg.softmax`, `pack` and `unpack`."""

from collections.abc import Sequence

from xdsl.dialects.builtin import f32
from xdsl.ir import Attribute, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.merges import finish_reduction, identity_of
from tilewright.dialects.common.buffers import tensor_type
from tilewright.dialects.common.scalar import element_type, is_half
from tilewright.dialects.common.syntax import values_of
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.upstream.linalg_whole import Relayout, SoftmaxOp
from tilewright.lowering.linalg_to_tix.body import Body
from tilewright.lowering.linalg_to_tix.host import Host
from tilewright.lowering.linalg_to_tix.kernels import make_kernel
from tilewright.passes.edits.loops import name_axes


def _require_sizes(host: Host, tensor: SSAValue, sizes: Sequence[Expr]) -> None:
    for pair in zip(host.sizes(tensor), sizes, strict=True):
        host.require_equal(*pair, f"the operands of {host.op.name} have sizes that do not fit")


def convert_softmax(host: Host, op: SoftmaxOp) -> SSAValue:
    """Halves are rounded once, at the end."""
    _require_sizes(host, op.dest, host.sizes(op.source))
    sizes, axis, element = host.sizes(op.source), op.dimension.value.data, element_type(op.source.type)
    wide, rows = f32 if is_half(element) else element, [*sizes[:axis], *sizes[axis + 1 :]]

    def like(sizes: Sequence[Expr]) -> list[Attribute]:
        return [tensor_type(wide, [size.constant for size in sizes])]

    def per_row(combiner: str, tensor: SSAValue) -> SSAValue:
        def total(body: Body, at: list[SSAValue]) -> Sequence[SSAValue]:
            identity = body.build.constant(identity_of(combiner, wide), wide)
            reduce = body.build.insert(tix.ReduceOp([host.write(sizes[axis])], [identity]))
            name_axes(reduce)
            term = body.inside(reduce.block).read(tensor, [*at[:axis], *reduce.axes, *at[axis:]])
            finish_reduction(reduce, body.build, [term], [combiner])
            return reduce.results

        return make_kernel(host, like(rows), rows, total)[0]

    def each(type_: Attribute, function: str, tensor: SSAValue, *of_row: SSAValue) -> SSAValue:
        def compute(body: Body, at: list[SSAValue]) -> list[SSAValue]:
            values = body.read(tensor, at), *(body.read(x, [*at[:axis], *at[axis + 1 :]]) for x in of_row)
            return [body.build.apply(function, *values, to=type_)]

        return make_kernel(host, [type_], sizes, compute)[0]

    (whole,) = like(sizes)
    x = op.source if wide == element else each(whole, "extf", op.source)
    powers = each(whole, "exp", each(whole, "subf", x, per_row("maximumf", x)))
    shares = each(op.dest.type if wide == element else whole, "divf", powers, per_row("addf", powers))
    return shares if wide == element else each(op.dest.type, "truncf", shares)


def _tiles(host: Host, op: Relayout) -> list[Expr]:
    """For each axis of the plain side."""
    plain, packed = op.plain_and_packed
    given = host.mixed_sizes(values_of(op.static_inner_tiles), op.dynamic_tiles)
    for tile in given:
        host.require_nonnegative(tile - 1, f"{op.name} needs positive tiles")
    sizes = host.sizes(plain)
    tiles = [dict(zip(op.tiled, given, strict=True)).get(axis, Expr.of(1)) for axis in range(len(sizes))]
    counts = [host.analysis.divmod(sizes[d] + tiles[d] - 1, tiles[d])[0] for d in op.order]
    _require_sizes(host, packed, [*counts, *given])
    return tiles


def convert_pack(host: Host, op: Relayout) -> SSAValue:
    tiles, sizes, analysis = _tiles(host, op), host.sizes(op.source), host.analysis
    for size, tile in zip(sizes, tiles, strict=True) if op.padding is None else ():
        host.require_equal(
            analysis.divmod(size, tile)[1],
            Expr.of(0),
            f"{op.name} has partial tiles, so it needs a padding_value",
        )

    def element(body: Body, at: list[SSAValue]) -> list[SSAValue]:
        within = dict(zip(op.tiled, map(analysis.expr, at[len(sizes) :]), strict=True))
        place = [
            body.index(analysis.expr(at[op.order.index(d)]) * tile + within.get(d, 0))
            for d, tile in enumerate(tiles)
        ]
        if (padding := op.padding) is None:
            return [body.read(op.source, place)]
        inside = body.all_of(body.build.apply("cmpi.slt", place[d], host.write(sizes[d])) for d in op.tiled)
        return body.choose(
            inside,
            [padding.type],
            lambda inner: [inner.read(op.source, place)],
            lambda inner: [inner.value(padding)],
        )

    return make_kernel(host, op.result_types, host.sizes(op.dest), element)[0]


def convert_unpack(host: Host, op: Relayout) -> SSAValue:
    tiles = _tiles(host, op)

    def element(body: Body, at: list[SSAValue]) -> list[SSAValue]:
        parts = [host.analysis.divmod(host.analysis.expr(i), tile) for i, tile in zip(at, tiles, strict=True)]
        place = [*(parts[d][0] for d in op.order), *(parts[d][1] for d in op.tiled)]
        return [body.read(op.source, list(map(body.index, place)))]

    return make_kernel(host, op.result_types, host.sizes(op.dest), element)[0]
