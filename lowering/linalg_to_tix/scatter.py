"""Converts `tensor.gather` and `tensor.scatter` into kernels over their slices."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from tilewright.dialects import tix
from tilewright.dialects.common.scalar import index
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.upstream.tensor_scatter import GatherOp, ScatterOp
from tilewright.lowering.linalg_to_tix.body import Body
from tilewright.lowering.linalg_to_tix.host import Host
from tilewright.lowering.linalg_to_tix.kernels import make_kernel, open_kernel


def _sliced(op: GatherOp | ScatterOp, rank: int) -> list[int]:
    return [d for d in range(rank) if op.keeps_dims or d not in op.dims]


def _sizes_of_slices(host: Host, op: GatherOp | ScatterOp) -> list[Expr]:
    whole = host.sizes(op.whole_and_slices[0])
    return [
        *host.sizes(op.indices)[:-1],
        *(Expr.of(1) if d in op.dims else whole[d] for d in _sliced(op, len(whole))),
    ]


def _place(body: Body, op: GatherOp | ScatterOp, at: Sequence[SSAValue]) -> list[SSAValue]:
    whole, batch = body.host.sizes(op.whole_and_slices[0]), len(body.host.sizes(op.indices)) - 1
    place = dict(zip(_sliced(op, len(whole)), at[batch:], strict=True))
    for number, d in enumerate(op.dims):
        position = body.read(op.indices, [*at[:batch], body.index(number)])
        if position.type != index:
            position = body.build.apply("index_cast", position, to=index)
        place[d] = body.checked(position, whole[d])
    return [place[d] for d in range(len(whole))]


def convert_gather(host: Host, op: GatherOp) -> SSAValue:
    sizes = _sizes_of_slices(host, op)
    return make_kernel(
        host, op.result_types, sizes, lambda body, at: [body.read(op.source, _place(body, op, at))]
    )[0]


def convert_scatter(host: Host, op: ScatterOp) -> SSAValue:
    """MLIR leaves repeated coordinates undefined; here the last one wins."""
    for pair in zip(host.sizes(op.source), _sizes_of_slices(host, op), strict=True):
        host.require_equal(*pair, f"the operands of {op.name} have different sizes")
    kernel, body = open_kernel(host, host.sizes(op.source), [op.dest])
    place = _place(body, op, kernel.axes)
    body.build.insert(tix.ScatterOp(body.read(op.source, kernel.axes), kernel.outs[0], place))
    return kernel.results[0]
