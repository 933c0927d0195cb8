"""Converts `tensor.scatter` into a kernel over its source."""

from xdsl.ir import SSAValue

from tilewright.dialects import tix
from tilewright.dialects.common.scalar import index
from tilewright.dialects.upstream.tensor_scatter import ScatterOp
from tilewright.lowering.linalg_to_tix.body import Body
from tilewright.lowering.linalg_to_tix.host import Host
from tilewright.passes.edits.loops import name_axes


def convert_scatter(host: Host, op: ScatterOp) -> SSAValue:
    """MLIR leaves repeated coordinates undefined; here the last one wins."""
    batch, whole = host.sizes(op.indices)[:-1], host.sizes(op.dest)
    sliced = [d for d in range(len(whole)) if op.keeps_dims or d not in op.dims]
    expected = [*batch, *(None if d in op.dims else whole[d] for d in sliced)]
    for size, other in zip(host.sizes(op.source), expected, strict=True):
        if other is not None:
            host.require_equal(size, other, f"the operands of {op.name} have different sizes")
    sizes, build = host.sizes(op.source), host.prologue.before(op)
    kernel = build.insert(tix.KernelOp(list(map(host.write, sizes)), [op.dest]))
    name_axes(kernel)
    kernel.outs[0].name_hint = "out"
    body = Body(host, build).inside(kernel.block, sizes)
    place: dict[int, SSAValue] = dict(zip(sliced, kernel.axes[len(batch) :], strict=True))
    for number, d in enumerate(op.dims):
        position = body.read(op.indices, [*kernel.axes[: len(batch)], body.index(number)])
        if position.type != index:
            position = body.build.apply("index_cast", position, to=index)
        place[d] = body.checked(position, whole[d])
    value = body.read(op.source, kernel.axes)
    body.build.insert(tix.ScatterOp(value, kernel.outs[0], [place[d] for d in range(len(whole))]))
    return kernel.results[0]
