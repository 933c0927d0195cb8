"""The kernels of a function under construction, and the reductions and scans in them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from xdsl.ir import Block, Region, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building import merges
from tilewright.dialects.common.buffers import layout_of, tensor_type
from tilewright.dialects.common.scalar import index
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import is_host
from tilewright.dialects.tix.memory import COMBINERS
from tilewright.frontends.builder.control import Tensors, undone_on_error
from tilewright.frontends.builder.schedules import Schedule, pin, pinned_by
from tilewright.frontends.builder.site import Site
from tilewright.frontends.builder.values import (
    Scalar,
    Size,
    Tensor,
    apply,
    empty_tensor,
    expression_of,
    indices_of,
    integer_of,
    tensor_of,
    value_of,
    values_of,
)
from tilewright.lowering.linalg_to_tix.body import Body
from tilewright.passes.edits.loops import name_axes
from tilewright.passes.edits.rewriting import erase

_NAMED_MERGES = {
    "sum": ("addf", "addi", "ori"), "prod": ("mulf", "muli", "andi"),
    "max": ("maximumf", "maxsi", "ori"), "min": ("minimumf", "minsi", "andi"),
}  # fmt: skip
"""For floats, integers and booleans."""


class Merge(NamedTuple):
    """How to combine two sets of values, the earlier first. It must be associative.

    A reduction also needs it to be commutative.
    """

    identities: Sequence[int | float]
    combine: Callable[[Sequence[Scalar], Sequence[Scalar]], Sequence[Scalar]]


class Update(NamedTuple):
    """What one iteration of a scatter writes, and where. It writes nothing unless `when` holds."""

    position: Sequence[Size]
    value: Scalar
    when: Scalar | None = None


Terms = Callable[..., Sequence[Scalar]]
"""A body that gives several values from the indices of its loop."""


def compute(
    site: Site,
    shape: Sequence[Size],
    body: Terms,
    schedule: Schedule | None = None,
    scanned: int | None = None,
) -> list[Tensor]:
    """One kernel. The axis `scanned` becomes a `tix.scan` inside it."""
    what = "compute" if scanned is None else "scan"
    pinned = {} if schedule is None else pinned_by(schedule, site, len(shape))
    host, sizes = site.outside_kernels(what), [expression_of(site, size) for size in shape]
    for size in sizes:
        host.require_nonnegative(size, f"{what} has a negative size")
    looped = [axis for axis, size in enumerate(sizes) if size != 1 and axis != scanned]
    extents, build = [sizes[axis] for axis in looped], host.prologue.before(site.end)
    # The types of the results are known only once the body has been built.
    draft = build.insert(tix.KernelOp(list(map(host.write, extents))))
    with _inside(site, draft, Body(host, build), extents) as axes, ExitStack() as inner:
        at = [Scalar(site, Expr.of(0), site.entry)] * len(sizes)
        for axis, position in zip(looped, axes, strict=True):
            at[axis] = position
        if scanned is not None:
            loop = site.builder().insert(tix.ScanOp([host.write(sizes[scanned])]))
            (at[scanned],) = inner.enter_context(
                _inside(site, loop, site.inside_kernel(what), [sizes[scanned]])
            )
        values, indices = values_of(site, body(*at)), values_of(site, at)
        types = [tensor_type(value.type, [size.constant for size in sizes]) for value in values]
        for value, type_ in zip(values, types, strict=True):
            out = draft.block.insert_arg(type_, len(draft.block.args))
            out.name_hint = "out"
            site.builder().insert(tix.StoreOp(value, out, indices))
    with undone_on_error(draft):
        kernel = build.insert(tix.KernelOp(draft.extents, [host.empty(type_, sizes) for type_ in types]))
    _hand_over(draft.body, kernel.body)
    if schedule is not None:
        pin(kernel, pinned, schedule.fuse, looped)
    erase(draft)
    return [Tensor(site, result) for result in kernel.results]


def copy(site: Site, tensor: Tensor) -> Tensor:
    return compute(site, tensor.shape, lambda *at: [tensor[at]])[0]


def reduce(site: Site, how: str | Merge, extents: Sequence[Size], body: Terms) -> list[Scalar]:
    return _reduce(site, extents, body, lambda terms: _as_merge(site, how, terms))


def arg_reduce(site: Site, how: str, extent: Size, body: Callable[[Scalar], Scalar]) -> list[Scalar]:
    def merge(terms: Sequence[Scalar]) -> Merge:
        if (extremum := _combiner(site, how, terms[0].dtype)) not in merges.BEATS:
            raise site.error(f"cannot locate the {how!r} of {terms[0].dtype} values")

        def combine(a: Sequence[Scalar], b: Sequence[Scalar]) -> list[Scalar]:
            pairs = values_of(site, a), values_of(site, b)
            position = merges.winning_position(site.builder(), extremum, *pairs)
            return [apply(extremum, a[0], b[0]), Scalar(site, position)]

        return Merge([*_as_merge(site, how, terms).identities, merges.identity_of("minsi", index)], combine)

    return _reduce(site, [extent], lambda k: [body(k), k], merge)


def _reduce(
    site: Site, extents: Sequence[Size], body: Terms, merge_for: Callable[[Sequence[Scalar]], Merge]
) -> list[Scalar]:
    outer, sizes = site.inside_kernel("reduce"), [expression_of(site, extent) for extent in extents]
    for size in filter(is_host, sizes):
        site.host.require_nonnegative(size, "reduce has a negative extent")
    # The types of the results are known only once the body has been built.
    draft = outer.build.insert(tix.ForOp(list(map(site.write, sizes))))
    with _inside(site, draft, outer, sizes) as at:
        terms = body(*at)
        site.builder().insert(tix.YieldOp(values_of(site, terms)))
    with undone_on_error(draft):
        merge = merge_for(terms)
        identities = _identities(site, merge, terms)
    op = site.builder().insert(tix.ReduceOp(draft.extents, identities))
    _hand_over(draft.body, op.body)
    erase(draft)
    name_axes(op)
    with undone_on_error(op):
        _fill_merge(site, op.merge.block, merge, terms)
    return [Scalar(site, result) for result in op.results]


def scan(site: Site, how: str | Merge, shape: Sequence[Size], axis: int, body: Terms) -> list[Tensor]:
    if not 0 <= axis < len(shape):
        raise site.error(f"axis {axis} is out of range for rank {len(shape)}")

    def prefixes(*at: Scalar) -> list[Scalar]:
        terms = body(*at)
        values, merge = values_of(site, terms), _as_merge(site, how, terms)
        op = site.builder().insert(tix.PrefixOp(site.block.args[0], values, _identities(site, merge, terms)))
        _fill_merge(site, op.merge.block, merge, terms)
        return [Scalar(site, result) for result in op.results]

    return compute(site, shape, prefixes, scanned=axis)


def scatter(
    site: Site, target: Tensor, extents: Sequence[Size], body: Callable[..., Update], how: str | None
) -> Tensor:
    host = site.outside_kernels("scatter")
    if layout_of(tensor_of(site, target).type) is not None:
        target = copy(site, target)
    sizes, build = [expression_of(site, extent) for extent in extents], host.prologue.before(site.end)
    kernel = build.insert(tix.KernelOp(list(map(host.write, sizes)), [target._value]))
    with _inside(site, kernel, Body(host, build), sizes) as at:
        position, value, when = body(*at)

        def update(inner: Body) -> list[SSAValue]:
            with site.within(inner):
                bounds = zip(indices_of(target, position), host.sizes(target._value), strict=True)
                indices = [inner.checked(*bound) for bound in bounds]
                term = value_of(site, value, target.dtype)
                combiner = how and _combiner(site, how, target.dtype)
                inner.build.insert(tix.ScatterOp(term, kernel.outs[0], indices, combiner))
            return []

        inner = site.inside_kernel("scatter")
        if when is None:
            update(inner)
        else:
            inner.choose(value_of(site, when, "i1"), [], update, lambda _: [])
    return Tensor(site, kernel.results[0])


def sort(
    site: Site, tensors: Tensors, axis: int, less: Callable[..., Scalar], count: Size | None
) -> list[Tensor]:
    host, sources = site.outside_kernels("sort"), [tensor_of(site, tensor) for tensor in tensors]
    if not sources or not 0 <= axis < len(sizes := host.sizes(sources[0])):
        raise site.error(f"expected tensors that have the axis {axis}")
    if count is not None:
        sizes[axis] = expression_of(site, count)
    outs = [empty_tensor(site, tensor.dtype, sizes) for tensor in tensors]
    build, op = host.prologue.before(site.end), tix.SortOp(sources, outs, integer_of(site, axis))
    with undone_on_error(build.insert(op)), site.within(Body(host, build).inside(op.less.block)):
        sides = [Scalar(site, argument) for argument in op.less.block.args]
        verdict = value_of(site, less(sides[: len(tensors)], sides[len(tensors) :]), "i1")
        site.builder().insert(tix.YieldOp([verdict]))
        site.verify(op.verify_)
    return [Tensor(site, result) for result in op.results]


@contextmanager
def _inside(site: Site, loop: tix.Loop, outer: Body, extents: Sequence[Expr]) -> Iterator[list[Scalar]]:
    """Builds inside `loop`, whose axes it gives, and takes it out again if that fails."""
    name_axes(loop)
    with undone_on_error(loop), site.within(outer.inside(loop.block, extents)):
        yield [Scalar(site, site.analysis.expr(axis)) for axis in loop.axes]


def _hand_over(old: Region, new: Region) -> None:
    new.detach_block(new.block)
    old.move_blocks(new)


def _combiner(site: Site, how: str, dtype: str) -> str:
    is_float = "f" in dtype
    combiner = (
        _NAMED_MERGES[how][0 if is_float else 2 if dtype == "i1" else 1] if how in _NAMED_MERGES else how
    )
    if combiner not in COMBINERS or combiner.endswith("f") != is_float:
        raise site.error(f"cannot merge {dtype} by {how!r}: use one of {', '.join(_NAMED_MERGES)}")
    return combiner


def _as_merge(site: Site, how: str | Merge, terms: Sequence[Scalar]) -> Merge:
    """A name stands for the merge of one value."""
    if isinstance(how, Merge):
        return how
    combiner = _combiner(site, how, terms[0].dtype)
    identity = 0 if how == "sum" else merges.identity_of(combiner, site.element_type(terms[0].dtype))
    return Merge([identity], lambda a, b: [apply(combiner, a[0], b[0])])


def _identities(site: Site, merge: Merge, terms: Sequence[Scalar]) -> list[SSAValue]:
    if len(merge.identities) != len(terms):
        raise site.error(f"expected {len(merge.identities)} values to merge, found {len(terms)}")
    return [value_of(site, n, term.dtype) for n, term in zip(merge.identities, terms, strict=True)]


def _fill_merge(site: Site, block: Block, merge: Merge, terms: Sequence[Scalar]) -> None:
    with site.within(site.inside_kernel("a merge").inside(block)):
        sides = [Scalar(site, argument) for argument in block.args]
        merged = merge.combine(sides[: len(terms)], sides[len(terms) :])
        if len(merged) != len(terms):
            raise site.error(f"expected the merge to give {len(terms)} values, found {len(merged)}")
        values = [value_of(site, value, term.dtype) for value, term in zip(merged, terms, strict=True)]
        site.builder().insert(tix.YieldOp(values))
