"""Makes whole kernels, ahead of the op that the host is at."""

from collections.abc import Callable, Sequence

from xdsl.ir import Attribute, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.common.buffers import is_buffer, tensor_type
from tilewright.dialects.common.control import Control
from tilewright.dialects.common.scalar import constant_of, element_type
from tilewright.dialects.index.algebra import Expr
from tilewright.lowering.linalg_to_tix.body import Body, Compute
from tilewright.lowering.linalg_to_tix.host import Host
from tilewright.passes.edits.loops import name_axes


def open_kernel(
    host: Host, extents: Sequence[Expr], destinations: Sequence[SSAValue]
) -> tuple[tix.KernelOp, Body]:
    """An empty kernel, and the place inside it."""
    build = host.prologue.before(host.op)
    kernel = build.insert(tix.KernelOp(list(map(host.write, extents)), destinations))
    name_axes(kernel)
    for out in kernel.outs:
        out.name_hint = "out"
    return kernel, Body(host, build).inside(kernel.block, extents)


def _over_box(
    host: Host, sizes: Sequence[Expr], destinations: Sequence[SSAValue]
) -> tuple[tix.KernelOp, Body, list[SSAValue]]:
    """Also an index for each size. Axes of size 1 get no loop."""
    kernel, body = open_kernel(host, [size for size in sizes if size != 1], destinations)
    axes = iter(kernel.axes)
    return kernel, body, [body.build.constant(0) if size == 1 else next(axes) for size in sizes]


def make_kernel(
    host: Host,
    types: Sequence[Attribute],
    sizes: Sequence[Expr],
    compute: Callable[[Body, list[SSAValue]], Sequence[SSAValue]],
) -> list[SSAValue]:
    """Tensors of the given sizes, each element computed from its indices."""
    destinations = [host.empty(type_, sizes) for type_ in types]
    if destinations:
        sizes = host.sizes(destinations[0])
    kernel, body, indices = _over_box(host, sizes, destinations)
    elements = [element_type(type_) for type_ in types]
    values = _under_guards(body, host.guards, elements, lambda inner: compute(inner, indices))
    for value, out, result in zip(values, kernel.outs, kernel.results, strict=True):
        body.build.insert(tix.StoreOp(value, out, indices))
        copied = value.owner.source if isinstance(value.owner, tix.LoadOp) else value
        if (constant := host.splats.get(copied, constant_of(value))) is not None:
            host.splats[result] = constant
    return list(kernel.results)


def _under_guards(
    body: Body, guards: Sequence[tuple[SSAValue, bool]], types: Sequence[Attribute], compute: Compute
) -> Sequence[SSAValue]:
    """The values of `compute` where each condition has its outcome, and zeros elsewhere."""
    if not guards:
        return compute(body)
    condition = body.value(guards[0][0])
    condition = condition if guards[0][1] else body.build.logical_not(condition)
    zeros = [body.build.constant(0, type_) for type_ in types]
    return body.choose(
        condition, types, lambda inner: _under_guards(inner, guards[1:], types, compute), lambda _: zeros
    )


def update(
    host: Host,
    tensor: SSAValue,
    sizes: Sequence[Expr],
    write: Callable[[Body, list[SSAValue], SSAValue], None],
) -> SSAValue:
    """`tensor` after `write` has stored into it, once for each point of a box."""
    kernel, body, indices = _over_box(host, sizes, [tensor])
    write(body, indices, kernel.outs[0])
    return kernel.results[0]


def copy_like(host: Host, value: SSAValue, like: SSAValue) -> SSAValue:
    """A row-major copy with the type and sizes of `like`. That of a scalar has rank 0."""
    if is_buffer(value.type):
        return make_kernel(host, [like.type], host.sizes(like), lambda body, at: [body.read(value, at)])[0]
    return make_kernel(host, [tensor_type(like.type, ())], [], lambda body, _: [body.value(value)])[0]


def boxed(host: Host, scalar: SSAValue) -> SSAValue:
    """A tensor of rank 0 that holds it."""
    return host.boxes[scalar] if scalar in host.boxes else copy_like(host, scalar, scalar)


def can_be_returned(value: SSAValue, others: Sequence[SSAValue]) -> bool:
    """Beside `others`, and without a copy: each result of a function needs memory of its own."""
    is_written = isinstance(value.owner, tix.KernelOp | tix.Invocation | tix.SortOp | Control)
    return is_written and is_buffer(value.type) and value not in others
