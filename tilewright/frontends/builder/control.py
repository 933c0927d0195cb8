"""The loops and branches of a function under construction, around kernels and within them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from xdsl.dialects import scf
from xdsl.dialects.builtin import i1
from xdsl.ir import Block, Operation, Region, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.buffers import layout_of, tensor_type
from tilewright.dialects.common.nodes import create
from tilewright.dialects.common.scalar import type_name
from tilewright.frontends.builder.site import Site
from tilewright.frontends.builder.values import (
    Operand,
    Scalar,
    Size,
    Tensor,
    expression_of,
    tensor_of,
    value_of,
    values_of,
)
from tilewright.lowering.linalg_to_tix.kernels import copy_like
from tilewright.passes.edits.rewriting import erase

T = TypeVar("T")
Tensors = Sequence[Tensor]


def fold(
    site: Site, count: Size, initial: Sequence[Scalar], body: Callable[..., Sequence[Scalar]]
) -> list[Scalar]:
    if not all(isinstance(x, Scalar) for x in initial):
        raise site.error(f"expected Scalars to start from, found {initial!r}: make one with Function.scalar")
    outer, values = site.inside_kernel("fold"), values_of(site, initial)
    build, stop = outer.build, site.write(expression_of(site, count))
    op = build.serial_loop(build.constant(0), stop, build.constant(1), values)
    inner = outer.inside(block := op.body.block)
    inner.conditional = True
    with undone_on_error(op), site.within(inner):
        step = Scalar(site, site.analysis.expr(block.args[0]))
        results = _as_many(site, body(step, *(Scalar(site, x) for x in block.args[1:])), initial)
        inner.build.end_scf([value_of(site, x, like.dtype) for x, like in zip(results, initial, strict=True)])
    return [Scalar(site, result) for result in op.results]


def choose(
    site: Site, condition: Scalar, then: Callable[[], Scalar], otherwise: Callable[[], Operand]
) -> Scalar:
    body, test = site.inside_kernel("choose"), value_of(site, condition, "i1")
    if site.is_certain(test):
        return then()
    draft = body.build.branch(test, [])
    with undone_on_error(draft):
        with site.within(inner := body.side(draft.true_region.block, test, True)):
            inner.build.end_scf(values := values_of(site, [then()]))
        with site.within(inner := body.side(draft.false_region.block, test, False)):
            inner.build.end_scf([value_of(site, otherwise(), type_name(values[0].type))])
    return Scalar(site, _with_results(draft, values, body.build)[0])


def loop(site: Site, count: Size, initial: Tensors, body: Callable[..., Tensors]) -> list[Tensor]:
    host, values = site.outside_kernels("loop"), _row_major(site, initial)
    build, stop = host.prologue.before(site.end), host.write(expression_of(site, count))
    op = build.serial_loop(build.constant(0), stop, build.constant(1), values)
    with undone_on_error(op), site.in_host_region(block := op.body.block, create(scf.YieldOp)):
        step = Scalar(site, site.analysis.expr(block.args[0]))
        site.end.operands = _like(site, body(step, *_tensors(site, block.args[1:])), values)
    return _tensors(site, op.results)


def loop_while(
    site: Site, condition: Callable[..., Tensor], initial: Tensors, body: Callable[..., Tensors]
) -> list[Tensor]:
    host, values = site.outside_kernels("loop_while"), _row_major(site, initial)
    types = [value.type for value in values]
    before, after = blocks = Block(arg_types=types), Block(arg_types=types)
    op = create(scf.WhileOp, values, types, regions=map(Region, blocks))
    with undone_on_error(host.prologue.before(site.end).insert(op)):
        with site.in_host_region(before, create(scf.ConditionOp)):
            site.end.operands = [_on_host(site, condition(*_tensors(site, before.args))), *before.args]
        with site.in_host_region(after, create(scf.YieldOp)):
            site.end.operands = _like(site, body(*_tensors(site, after.args)), values)
    return _tensors(site, op.results)


def branch(
    site: Site, condition: Tensor, then: Callable[[], Tensors], otherwise: Callable[[], Tensors]
) -> list[Tensor]:
    build = site.outside_kernels("branch").prologue.before(site.end)
    draft = build.branch(_on_host(site, condition), [])
    with undone_on_error(draft):
        with site.in_host_region(draft.true_region.block, create(scf.YieldOp)):
            site.end.operands = values = _row_major(site, then())
        with site.in_host_region(draft.false_region.block, create(scf.YieldOp)):
            site.end.operands = _like(site, otherwise(), values)
    return _tensors(site, _with_results(draft, values, build))


def _with_results(draft: scf.IfOp, like: Sequence[SSAValue], build: Builder) -> Sequence[SSAValue]:
    """Replaces a branch that has no results, since their types are known only once a side has been built."""
    regions = [draft.detach_region(region) for region in draft.regions]
    op = build.before(draft).insert(create(scf.IfOp, [draft.cond], [x.type for x in like], regions=regions))
    erase(draft)
    return op.results


def _tensors(site: Site, values: Sequence[SSAValue]) -> list[Tensor]:
    return [Tensor(site, value) for value in values]


def _on_host(site: Site, condition: Tensor) -> SSAValue:
    if (value := tensor_of(site, condition)).type != tensor_type(i1, ()):
        raise site.error(f"expected a tensor<i1> as the condition, found {value.type}")
    return site.host.prologue.before(site.end).insert(tix.LoadOp(value, [])).result


def _as_many(site: Site, found: Sequence[T], expected: Sequence[object]) -> Sequence[T]:
    if len(found) != len(expected):
        raise site.error(f"expected the body to give {len(expected)} values, found {len(found)}")
    return found


def _row_major(site: Site, tensors: Tensors) -> list[SSAValue]:
    values = [tensor_of(site, tensor) for tensor in tensors]
    return [
        x if layout_of(x.type) is None else copy_like(site.outside_kernels("a copy"), x, x) for x in values
    ]


def _like(site: Site, tensors: Tensors, models: Sequence[SSAValue]) -> list[SSAValue]:
    """What a body yields, with the very types and sizes of `models`."""
    host, values = site.outside_kernels("a yield"), list[SSAValue]()
    for tensor, model in zip(_as_many(site, tensors, models), models, strict=True):
        value, expected = tensor_of(site, tensor), Tensor(site, model)
        gaps = [(a - b).constant for a, b in zip(host.sizes(value), host.sizes(model), strict=False)]
        if (tensor.dtype, len(tensor.shape)) != (expected.dtype, len(expected.shape)) or any(gaps):
            raise site.error(f"expected the body to give a {model.type}, found {value.type}")
        for sizes in zip(host.sizes(value), host.sizes(model), strict=True):
            host.require_equal(*sizes, "a tensor that a loop carries or a branch gives changes its size")
        is_alike = value.type == model.type and None not in gaps
        values.append(value if is_alike else copy_like(host, value, model))
    return values


@contextmanager
def undone_on_error(op: Operation) -> Iterator[None]:
    try:
        yield
    except BaseException:
        erase(op)
        raise
