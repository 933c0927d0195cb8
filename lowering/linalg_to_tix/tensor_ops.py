"""Converts `tensor` ops into kernels that only compute indices. `fuse` then dissolves them."""

import itertools
from collections.abc import Callable, Sequence
from typing import cast

from xdsl.dialects import tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, ArrayAttr, IntegerAttr, TensorType
from xdsl.dialects.utils import get_dynamic_index_list
from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.diagnostics import error_at
from tilewright.dialects import tix
from tilewright.dialects.common.buffers import is_buffer, shape_of
from tilewright.dialects.common.custom import CustomOp
from tilewright.dialects.common.scalar import element_type, function_of, is_float
from tilewright.dialects.common.syntax import values_of
from tilewright.dialects.index.algebra import Expr, product
from tilewright.dialects.upstream.dense import dense_to_numpy, is_splat
from tilewright.dialects.upstream.tensor import kept_axes
from tilewright.lowering.linalg_to_tix.body import Body, unsupported
from tilewright.lowering.linalg_to_tix.host import Host
from tilewright.lowering.linalg_to_tix.kernels import make_kernel, update
from tilewright.lowering.linalg_to_tix.scatter import convert_gather, convert_scatter
from tilewright.lowering.linalg_to_tix.whole import convert_pack, convert_softmax, convert_unpack
from tilewright.passes.analysis.nests import is_carried

Element = Callable[[Body, list[SSAValue]], SSAValue]
_LONGEST_SHAPE = 16
"""A constant of up to so many integers may be the shape of a `tensor.reshape`."""


def _tensor(host: Host, sizes: Sequence[Expr], element: Element) -> SSAValue:
    return make_kernel(host, host.op.result_types, sizes, lambda body, at: [element(body, at)])[0]


def _typed_sizes(host: Host, dynamic: Sequence[SSAValue]) -> list[Expr]:
    return host.mixed_sizes(cast(TensorType[Attribute], host.op.results[0].type).get_shape(), dynamic)


def _mixed(host: Host, static: Attribute, dynamic: Sequence[SSAValue]) -> list[SSAValue]:
    mixed = get_dynamic_index_list(values_of(static), dynamic, DYNAMIC_INDEX)
    return [host.prologue.constant(x) if isinstance(x, int) else x for x in mixed]


def _empty(host: Host, op: Operation) -> SSAValue:
    return host.empty(op.results[0].type, _typed_sizes(host, op.operands))


def _constant(host: Host, op: Operation) -> SSAValue:
    data, type_ = dense_to_numpy(op.properties["value"]), op.results[0].type
    constant, element = host.prologue.constant, element_type(type_)
    if is_splat(data):
        value = constant(data.item(0), element)
        result = _tensor(host, _typed_sizes(host, ()), lambda body, at: value)
    else:
        result = host.prologue.before(op).insert(tix.ConstantOp(op.properties["value"], type_)).result
    if data.ndim == 1 and data.size <= _LONGEST_SHAPE and not is_float(type_):
        host.elements[result] = [constant(int(number), element) for number in data]
    return result


def _splat(host: Host, op: Operation) -> SSAValue:
    return _tensor(host, _typed_sizes(host, op.operands[1:]), lambda body, at: body.value(op.operands[0]))


def _generate(host: Host, op: Operation) -> SSAValue:
    return _tensor(
        host, _typed_sizes(host, op.operands), lambda body, at: body.run(op.regions[0].block, at)[0]
    )


def _cast(host: Host, op: Operation) -> SSAValue:
    return _tensor(host, host.sizes(op.operands[0]), lambda body, at: body.read(op.operands[0], at))


def _elementwise(host: Host, op: Operation) -> SSAValue:
    first, *others = [operand for operand in op.operands if is_buffer(operand.type)]
    for other in others:
        for size, other_size in zip(host.sizes(first), host.sizes(other), strict=True):
            host.require_equal(size, other_size, f"the operands of {op.name} have different sizes")

    def element(body: Body, at: list[SSAValue]) -> SSAValue:
        values = {
            v: body.read(v, at) if is_buffer(v.type) else body.value(v) for v in dict.fromkeys(op.operands)
        }
        return body.apply_like(op, [values[operand] for operand in op.operands])

    return _tensor(host, host.sizes(first), element)


def _linear(body: Body, at: Sequence[SSAValue], sizes: Sequence[Expr]) -> Expr:
    terms = (body.analysis.expr(position) * product(sizes[axis + 1 :]) for axis, position in enumerate(at))
    return sum(terms, Expr.of(0))


def _unravel(body: Body, linear: Expr, sizes: Sequence[Expr]) -> list[SSAValue]:
    indices = []
    for size in reversed(sizes[1:]):
        linear, position = body.analysis.divmod(linear, size)
        indices.append(position)
    return [body.index(position) for position in [linear, *reversed(indices)][: len(sizes)]]


def _groups(reassociation: ArrayAttr[ArrayAttr[IntegerAttr]]) -> list[slice]:
    return [slice(group.data[0].value.data, group.data[-1].value.data + 1) for group in reassociation]


def _collapse(host: Host, op: tensor.CollapseShapeOp) -> SSAValue:
    sizes, groups = host.sizes(op.src), _groups(op.reassociation)

    def element(body: Body, at: list[SSAValue]) -> SSAValue:
        parts = (
            _unravel(body, body.analysis.expr(p), sizes[group]) for p, group in zip(at, groups, strict=True)
        )
        return body.read(op.src, list(itertools.chain(*parts)) or [body.index(0)] * len(sizes))

    return _tensor(host, [product(sizes[group]) for group in groups], element)


def _expand(host: Host, op: tensor.ExpandShapeOp) -> SSAValue:
    values, groups = _mixed(host, op.static_output_shape, op.dynamic_output_shape), _groups(op.reassociation)
    for axis, group in enumerate(groups):
        message = f"{op.name} changes the number of elements"
        host.require_equal(host.sizes(op.src)[axis], product(map(host.size, values[group])), message)
    sizes = list(map(host.size, values))

    def element(body: Body, at: list[SSAValue]) -> SSAValue:
        return body.read(op.src, [body.index(_linear(body, at[group], sizes[group])) for group in groups])

    return _tensor(host, sizes, element)


def _reshape(host: Host, op: tensor.ReshapeOp) -> SSAValue:
    values = host.elements.get(op.shape)
    if values is None:
        raise error_at(op, "expected a shape made by tensor.from_elements or a constant")
    for value in values:
        host.require_nonnegative(host.size(value), f"{op.name} has a negative size")
    message = f"{op.name} changes the number of elements"
    host.require_equal(product(host.sizes(op.source)), product(map(host.size, values)), message)
    sizes = list(map(host.size, values))

    def element(body: Body, at: list[SSAValue]) -> SSAValue:
        return body.read(op.source, _unravel(body, _linear(body, at, sizes), host.sizes(op.source)))

    return _tensor(host, sizes, element)


def _extract_slice(host: Host, op: tensor.ExtractSliceOp) -> SSAValue:
    offsets = _mixed(host, op.static_offsets, op.offsets)
    strides = _mixed(host, op.static_strides, op.strides)
    sizes, kept = _mixed(host, op.static_sizes, op.sizes), kept_axes(op, op.result)

    def element(body: Body, at: list[SSAValue]) -> SSAValue:
        indices = list(map(body.value, offsets))
        for axis, position in zip(kept, at, strict=True):
            step = body.build.apply("muli", position, body.value(strides[axis]))
            indices[axis] = body.build.apply("addi", indices[axis], step)
        return body.load(op.source, indices)

    return _tensor(host, [host.size(sizes[axis]) for axis in kept], element)


def _overlay(
    body: Body,
    at: Sequence[SSAValue],
    box: Sequence[tuple[SSAValue, Expr, Expr]],
    inside: Element,
    outside: Element,
) -> SSAValue:
    """`inside` at indices relative to a box of (offset, size, stride) per axis, and `outside` elsewhere."""
    analysis, build = body.analysis, body.build
    conditions, relative = [], []
    for position, (offset, size, stride) in zip(at, box, strict=True):
        distance = analysis.expr(position) - analysis.expr(offset)
        steps, between = analysis.divmod(distance, stride)
        conditions.append(build.apply("cmpi.sge", position, offset))
        conditions.append(
            build.apply("cmpi.slt", position, body.index(analysis.expr(offset) + size * stride))
        )
        conditions.append(build.apply("cmpi.eq", body.index(between), build.constant(0)))
        relative.append(steps)
    return body.choose(
        body.all_of(conditions),
        [element_type(body.host.op.results[0].type)],
        lambda inner: [inside(inner, [inner.index(position) for position in relative])],
        lambda inner: [outside(inner, list(at))],
    )[0]


def _insert_slice(host: Host, op: tensor.InsertSliceOp) -> SSAValue:
    offsets, kept = _mixed(host, op.static_offsets, op.offsets), kept_axes(op, op.source)
    size_values = _mixed(host, op.static_sizes, op.sizes)
    for position, axis in enumerate(kept):
        message = f"the sizes of {op.name} do not fit its source"
        host.require_equal(host.sizes(op.source)[position], host.size(size_values[axis]), message)
    sizes = list(map(host.size, size_values))
    strides = list(map(host.size, _mixed(host, op.static_strides, op.strides)))
    for stride in strides:
        host.require_nonnegative(stride - 1, f"{op.name} needs positive strides")

    def write(body: Body, at: list[SSAValue], out: SSAValue) -> None:
        place = []
        for offset, position, size, stride, whole in zip(
            offsets, at, sizes, strides, host.sizes(op.dest), strict=True
        ):
            start = body.checked(body.value(offset), whole - (size - 1) * stride)
            place.append(body.build.apply("addi", start, body.index(host.size(position) * stride)))
        body.build.insert(tix.StoreOp(body.read(op.source, [at[axis] for axis in kept]), out, place))

    if is_carried(op.dest):
        return op.dest if 0 in sizes else update(host, op.dest, sizes, write)

    def element(body: Body, at: list[SSAValue]) -> SSAValue:
        starts = list(map(body.value, offsets))
        for start, size, stride, whole in zip(starts, sizes, strides, host.sizes(op.dest), strict=True):
            if size != 0:
                body.checked(start, host.analysis.minimum(whole + 1, whole - (size - 1) * stride))
        return _overlay(
            body,
            at,
            list(zip(starts, sizes, strides, strict=True)),
            lambda inner, relative: inner.read(op.source, [relative[axis] for axis in kept]),
            lambda inner, at: inner.read(op.dest, at),
        )

    return _tensor(host, host.sizes(op.dest), element)


def _insert(host: Host, op: tensor.InsertOp) -> SSAValue:
    sizes = host.sizes(op.dest)

    def target(body: Body) -> list[SSAValue]:
        return [body.checked(body.value(p), size) for p, size in zip(op.indices, sizes, strict=True)]

    def write(body: Body, _: list[SSAValue], out: SSAValue) -> None:
        body.build.insert(tix.StoreOp(body.value(op.scalar), out, target(body)))

    def element(body: Body, at: list[SSAValue]) -> SSAValue:
        here = body.all_of(body.build.apply("cmpi.eq", *pair) for pair in zip(at, target(body), strict=True))
        return body.build.apply("select", here, body.value(op.scalar), body.read(op.dest, at))

    return update(host, op.dest, [], write) if is_carried(op.dest) else _tensor(host, sizes, element)


def _pad(host: Host, op: tensor.PadOp) -> SSAValue:
    lows, highs = _mixed(host, op.static_low, op.low), _mixed(host, op.static_high, op.high)
    sizes = host.sizes(op.source)
    box = [(low, size, Expr.of(1)) for low, size in zip(lows, sizes, strict=True)]

    def element(body: Body, at: list[SSAValue]) -> SSAValue:
        return _overlay(
            body,
            at,
            box,
            lambda inner, relative: inner.read(op.source, relative),
            lambda inner, at: inner.run(op.region.block, at)[0],
        )

    padded = [
        host.size(low) + size + host.size(high) for low, size, high in zip(lows, sizes, highs, strict=True)
    ]
    return _tensor(host, padded, element)


def _one_of(
    body: Body, position: Expr, starts: Sequence[Expr], part: Callable[[Body, int], SSAValue]
) -> SSAValue:
    """The last part that starts at or before `position`, found by bisection to keep the nesting shallow."""

    def search(body: Body, first: int, stop: int) -> list[SSAValue]:
        if stop - first == 1:
            return [part(body, first)]
        middle = (first + stop) // 2
        return body.choose(
            body.build.apply("cmpi.slt", body.index(position), body.host.write(starts[middle])),
            [element_type(body.host.op.results[0].type)],
            lambda inner: search(inner, first, middle),
            lambda inner: search(inner, middle, stop),
        )

    return search(body, 0, len(starts))[0]


def _concat(host: Host, op: tensor.ConcatOp) -> SSAValue:
    axis = op.dim.value.data
    for part in op.operands[1:]:
        for other in [other for other in range(len(shape_of(part.type))) if other != axis]:
            sizes = host.sizes(op.operands[0])[other], host.sizes(part)[other]
            host.require_equal(*sizes, f"the operands of {op.name} have different sizes")
    *starts, total = itertools.accumulate(
        (host.sizes(part)[axis] for part in op.operands), initial=Expr.of(0)
    )

    def element(body: Body, at: list[SSAValue]) -> SSAValue:
        position = body.analysis.expr(at[axis])

        def part(inner: Body, k: int) -> SSAValue:
            return inner.read(
                op.operands[k], [*at[:axis], inner.index(position - starts[k]), *at[axis + 1 :]]
            )

        return _one_of(body, position, starts, part)

    sizes_of_first = host.sizes(op.operands[0])
    return _tensor(host, [*sizes_of_first[:axis], total, *sizes_of_first[axis + 1 :]], element)


def _from_elements(host: Host, op: Operation) -> SSAValue:
    sizes = _typed_sizes(host, ())
    if not op.operands:
        return host.empty(op.results[0].type, sizes)
    starts = [Expr.of(k) for k in range(len(op.operands))]

    def element(body: Body, at: list[SSAValue]) -> SSAValue:
        return _one_of(body, _linear(body, at, sizes), starts, lambda inner, k: inner.value(op.operands[k]))

    result = _tensor(host, sizes, element)
    host.elements[result] = list(op.operands)
    return result


_CONVERSIONS: dict[str, Callable[..., SSAValue]] = {
    "arith.constant": _constant,
    "linalg.pack": convert_pack,
    "linalg.softmax": convert_softmax,
    "linalg.unpack": convert_unpack,
    "tensor.cast": _cast,
    "tensor.gather": convert_gather,
    "tensor.collapse_shape": _collapse,
    "tensor.concat": _concat,
    "tensor.empty": _empty,
    "tensor.expand_shape": _expand,
    "tensor.extract_slice": _extract_slice,
    "tensor.from_elements": _from_elements,
    "tensor.generate": _generate,
    "tensor.insert": _insert,
    "tensor.insert_slice": _insert_slice,
    "tensor.pad": _pad,
    "tensor.reshape": _reshape,
    "tensor.scatter": convert_scatter,
    "tensor.splat": _splat,
}


def convert_tensor_op(host: Host, op: Operation) -> SSAValue:
    """The `tix` tensor for an op that gives one tensor."""
    conversion = _elementwise if function_of(op) or isinstance(op, CustomOp) else _CONVERSIONS.get(op.name)
    if conversion is None:
        raise unsupported(op, "on tensors")
    return conversion(host, op)
