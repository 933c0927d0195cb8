"""A function under construction: its arguments, its kernels and the loops in them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.ir import Attribute, Block, BlockArgument, Region, SSAValue
from xdsl.utils.exceptions import VerifyException

from tilewright.dialects import tix
from tilewright.dialects.building import merges
from tilewright.dialects.common import control
from tilewright.dialects.common.boundary import mark_elements
from tilewright.dialects.common.buffers import layout_of, tensor_type
from tilewright.dialects.common.donation import set_donations
from tilewright.dialects.common.scalar import index
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import is_host
from tilewright.dialects.upstream.dense import numpy_to_dense
from tilewright.element_types import held_as
from tilewright.errors import Location
from tilewright.frontends.builder.calls import Calls, Out
from tilewright.frontends.builder.control import Control, Tensors, undone_on_error
from tilewright.frontends.builder.schedules import Schedule, pin, pinned_by
from tilewright.frontends.builder.site import Site
from tilewright.frontends.builder.values import (
    Operand,
    Scalar,
    Size,
    Tensor,
    apply,
    expression_of,
    indices_of,
    tensor_of,
    value_of,
)
from tilewright.lowering.linalg_to_tix.body import Body
from tilewright.passes.edits.loops import name_axes
from tilewright.passes.edits.rewriting import erase

_COMBINERS = {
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


class Function:
    """Builds one function in `tix`. Each `compute`, `scan` or `scatter` is a kernel, for `fuse` to merge.

    A body is a Python function of the loop's indices, which is called once. Use one instance per thread.
    """

    def __init__(self, name: str = "main", position: tuple[str, int, int] | None = None) -> None:
        """`position` is the file, line and column of the function in your own language's source."""
        self._site = Site(name, position and Location(*position))
        self._donations: dict[int, int] = {}
        self._dtypes: dict[int, str] = {}
        self._calls, self._control = Calls(self._site), Control(self._site)

    def tensor(
        self,
        dtype: str,
        shape: Sequence[Size | None],
        strides: Sequence[int | None] | None = None,
        donated: int | None = None,
        name: str | None = None,
    ) -> Tensor:
        """Adds an argument. `None` is a size or stride known only at run time; a Scalar size is checked.

        `donated` is the number of a result that a call leaves in this argument, in place of its contents.
        `name` is what the IR calls it, if it can. Of an unsigned or fp8 `dtype`, the Tensor holds the bits.
        """
        site = self._site
        host = site.outside_kernels("tensor")
        if any(isinstance(n, int) and n < 0 for n in shape) or len(strides or shape) != len(shape):
            raise site.error(
                f"expected sizes of at least 0 and one stride for each, found {shape}, {strides}"
            )
        if donated is not None and (strides or donated < 0 or donated in self._donations.values()):
            raise site.error("expected a donated argument to be row-major, and to name a result of its own")
        static = [size if isinstance(size, int) else None for size in shape]
        type_ = tensor_type(site.element_type(held_as(dtype)), static, tuple(strides) if strides else None)
        argument = self._add_argument(type_, name)
        self._dtypes[argument.index] = dtype
        if donated is not None:
            self._donations[argument.index] = donated
        for axis, size in enumerate(shape):
            if isinstance(size, Scalar):
                message = f"argument {argument.index} has the wrong size along axis {axis}"
                host.require_equal(host.sizes(argument)[axis], expression_of(site, size), message)
        return Tensor(site, argument)

    def integer(self, least: int | None = 0, name: str | None = None) -> Scalar:
        """Adds an argument of type `index`, such as a size. It is checked to be at least `least`."""
        site = self._site
        host, argument = site.outside_kernels("integer"), self._add_argument(index, name)
        if least is not None:
            message = f"argument {argument.index} is less than {least}"
            host.require_nonnegative(site.analysis.expr(argument) - least, message)
        return Scalar(site, site.analysis.expr(argument))

    def constant(self, data: ArrayLike) -> Tensor:
        """A tensor whose contents are part of the program."""
        site = self._site
        site.outside_kernels("constant")
        try:
            dense = numpy_to_dense(np.asarray(data))
        except TypeError as error:
            raise site.error(str(error)) from None
        return Tensor(site, site.builder().insert(tix.ConstantOp(dense, dense.type)).result)

    def scalar(self, number: Operand, dtype: str) -> Scalar:
        """A number of this type. A Scalar is converted."""
        if isinstance(number, Scalar):
            return number.to(dtype)
        if dtype == "index" and isinstance(number, int):
            return Scalar(self._site, Expr.of(number), self._site.entry)
        return Scalar(self._site, value_of(self._site, number, dtype), self._site.entry)

    def require(self, condition: Scalar, message: str) -> None:
        """Makes the call raise `tilewright.Error` with `message` unless `condition` holds."""
        site, value = self._site, value_of(self._site, condition, "i1")
        if not self.is_certain(condition):
            site.builder().require(value, message)
            if site.body is None:
                site.host.assume(value)

    def is_certain(self, condition: Scalar) -> bool:
        """Whether it follows from the sizes and the checks so far."""
        site = self._site
        return bool(
            site.analysis.decide(value_of(site, condition, "i1"), site.body.facts if site.body else ())
        )

    def checked(self, position: Scalar, size: Size) -> Scalar:
        """`position` as an `index`, behind the check that a read along an axis of `size` would get."""
        site = self._site
        body, place = site.inside_kernel("checking a position"), value_of(site, position.to("index"), "index")
        return Scalar(site, body.checked(place, expression_of(site, size)))

    def compute(
        self, shape: Sequence[Size], body: Callable[..., Scalar], schedule: Schedule | None = None
    ) -> Tensor:
        """The tensor whose element at `(i, j, ...)` is `body(i, j, ...)`."""
        return self.compute_all(shape, lambda *at: [body(*at)], schedule)[0]

    def compute_all(
        self, shape: Sequence[Size], body: Callable[..., Sequence[Scalar]], schedule: Schedule | None = None
    ) -> list[Tensor]:
        """Several tensors of one shape, from a body that gives an element of each."""
        return self._kernel("compute", shape, None, lambda at: self._values(body(*at)), schedule)

    def reduce(self, how: str, extents: Sequence[Size], body: Callable[..., Scalar]) -> Scalar:
        """The "sum", "prod", "max" or "min" of `body` over a box. `how` may also name an op, as "maxui"."""
        return self._reduce(extents, lambda *at: [body(*at)], lambda terms: self._merge(how, terms[0]))[0]

    def reduce_all(
        self, merge: Merge, extents: Sequence[Size], body: Callable[..., Sequence[Scalar]]
    ) -> list[Scalar]:
        """A reduction of several values with a merge of your own."""
        return self._reduce(extents, body, lambda _: merge)

    def arg_reduce(self, how: str, extent: Size, body: Callable[[Scalar], Scalar]) -> tuple[Scalar, Scalar]:
        """The "max" or "min" of `body`, and the first position that has it. A NaN wins."""
        site = self._site

        def merge(terms: Sequence[Scalar]) -> Merge:
            if (extremum := self._combiner(how, terms[0])) not in merges.BEATS:
                raise site.error(f"cannot locate the {how!r} of {terms[0].dtype} values")

            def combine(a: Sequence[Scalar], b: Sequence[Scalar]) -> list[Scalar]:
                position = merges.winning_position(site.builder(), extremum, self._values(a), self._values(b))
                return [apply(extremum, a[0], b[0]), Scalar(site, position)]

            return Merge(
                [*self._merge(how, terms[0]).identities, merges.identity_of("minsi", index)], combine
            )

        value, position = self._reduce([extent], lambda k: [body(k), k], merge)
        return value, position

    def scan(self, how: str, shape: Sequence[Size], axis: int, body: Callable[..., Scalar]) -> Tensor:
        """The running reduction of `body` along one axis, each element's own term included."""
        return self._scan(shape, axis, lambda *at: [body(*at)], lambda terms: self._merge(how, terms[0]))[0]

    def scan_all(
        self, merge: Merge, shape: Sequence[Size], axis: int, body: Callable[..., Sequence[Scalar]]
    ) -> list[Tensor]:
        """A scan of several values with a merge of your own, which may use nothing but its arguments."""
        return self._scan(shape, axis, body, lambda _: merge)

    def scatter(
        self, target: Tensor, extents: Sequence[Size], body: Callable[..., Update], how: str | None = None
    ) -> Tensor:
        """A copy of `target` with an update from each point of a box, merged in by `how`.

        Without `how` an update replaces the element, and of several the last in row-major order wins.
        """
        site = self._site
        host = site.outside_kernels("scatter")
        if layout_of(tensor_of(site, target).type) is not None:
            target = self._copy(target)
        sizes = [expression_of(site, extent) for extent in extents]
        build = host.prologue.before(site.end)
        kernel = build.insert(tix.KernelOp(list(map(host.write, sizes)), [target._value]))
        with self._loop(kernel, Body(host, build), sizes) as at:
            position, value, when = body(*at)

            def update(inner: Body) -> list[SSAValue]:
                with site.within(inner):
                    bounds = zip(indices_of(target, position), host.sizes(target._value), strict=True)
                    indices = [inner.checked(*bound) for bound in bounds]
                    term = value_of(site, value, target.dtype)
                    inner.build.insert(
                        tix.ScatterOp(term, kernel.outs[0], indices, how and self._combiner(how, value))
                    )
                return []

            inner = site.inside_kernel("scatter")
            if when is None:
                update(inner)
            else:
                inner.choose(value_of(site, when, "i1"), [], update, lambda _: [])
        return Tensor(site, kernel.results[0])

    def sort(
        self, tensors: Tensors, axis: int, less: Callable[..., Scalar], count: Size | None = None
    ) -> list[Tensor]:
        """Tensors of one shape in one stable order along an axis, or only the first `count` of that order.

        `less(a, b)` takes two lists of one element of each tensor, and may use nothing else.
        """
        site = self._site
        host, sources = site.outside_kernels("sort"), [tensor_of(site, tensor) for tensor in tensors]
        if not sources or not 0 <= axis < len(sizes := host.sizes(sources[0])):
            raise site.error(f"expected tensors that have the axis {axis}")
        sizes[axis] = sizes[axis] if count is None else expression_of(site, count)
        outs = [
            host.empty(tensor_type(site.element_type(x.dtype), [n.constant for n in sizes]), sizes)
            for x in tensors
        ]
        build, op = host.prologue.before(site.end), tix.SortOp(sources, outs, axis)
        with undone_on_error(build.insert(op)), site.within(Body(host, build).inside(op.less.block)):
            sides = [Scalar(site, argument) for argument in op.less.block.args]
            verdict = value_of(site, less(sides[: len(tensors)], sides[len(tensors) :]), "i1")
            site.builder().insert(tix.YieldOp([verdict]))
            try:
                op.verify_()
            except VerifyException as error:
                raise site.error(str(error)) from None
        return [Tensor(site, result) for result in op.results]

    def loop(self, count: Size, initial: Tensors, body: Callable[..., Tensors]) -> list[Tensor]:
        """The tensors after `body(step, *tensors)` has replaced them `count` times."""
        return self._control.loop(count, initial, body)

    def loop_while(
        self, condition: Callable[..., Tensor], initial: Tensors, body: Callable[..., Tensors]
    ) -> list[Tensor]:
        """As `loop` without the step, for as long as `condition(*tensors)` gives a true tensor of rank 0."""
        return self._control.loop_while(condition, initial, body)

    def branch(
        self, condition: Tensor, then: Callable[[], Tensors], otherwise: Callable[[], Tensors]
    ) -> list[Tensor]:
        """The tensors of one of two bodies, by an `i1` tensor of rank 0. Only that one runs."""
        return self._control.branch(condition, then, otherwise)

    def fold(
        self, count: Size, initial: Sequence[Scalar], body: Callable[..., Sequence[Scalar]]
    ) -> list[Scalar]:
        """Inside a kernel, the values after `body(step, *values)` has replaced them `count` times."""
        return self._control.fold(count, initial, body)

    def call(self, callee: ModuleOp, arguments: Sequence[Tensor | Size]) -> list[Tensor]:
        """The results of a finished function, which is compiled once however often it is called."""
        return self._calls.call(callee, arguments)

    def library(
        self,
        routine: str,
        arguments: Sequence[Tensor | Size],
        outs: Sequence[Out],
        own: ModuleOp | None = None,
        allocates: bool = False,
        retains: bool = False,
    ) -> list[Tensor]:
        """The results of a routine of a `tilewright.Library`: one for each out.

        An out is a dtype and a shape, or a Tensor whose contents the routine updates. `own` is a finished
        function that computes the same, for when there is no library.
        """
        return self._calls.library(routine, arguments, outs, own, allocates, retains)

    def choose(
        self, condition: Scalar, then: Callable[[], Scalar], otherwise: Callable[[], Operand]
    ) -> Scalar:
        """The value of one of two bodies. Only that one runs, so the condition may guard its reads."""
        site = self._site
        body, test = site.inside_kernel("choose"), value_of(site, condition, "i1")
        if site.analysis.decide(test, body.facts):
            return then()
        # The type of the result is known only once a side has been built.
        draft, dtype = body.build.branch(test, []), ""
        for region, side in zip(draft.regions, (then, otherwise), strict=True):
            inner = body.inside(region.block)
            inner.facts += tuple(site.analysis.facts_from(test, side is then))
            inner.conditional = True
            with site.within(inner):
                value = side()
                dtype = dtype or self._scalar(value).dtype
                inner.build.end_scf([value_of(site, value, dtype)])
        branch = site.builder().branch(test, [site.element_type(dtype)])
        for old, new in zip(draft.regions, branch.regions, strict=True):
            _hand_over(old, new)
        erase(draft)
        return Scalar(site, branch.results[0])

    @contextmanager
    def located(self, file: str, line: int, column: int = 1) -> Iterator[None]:
        """Attributes what is built meanwhile, and its errors, to a place in your own language's source."""
        outer, self._site.stated = self._site.stated, Location(file, line, column)
        try:
            yield
        finally:
            self._site.stated = outer

    def finish(self, *results: Tensor, dtypes: Sequence[str] | None = None) -> ModuleOp:
        """Ends the function, and gives a module for `tilewright.compile` or for passes.

        `dtypes` are those that callers get, if any result holds the bits of an unsigned or fp8 type.
        """
        site, values = self._site, list[SSAValue]()
        site.outside_kernels("finish")
        if dtypes is not None and [held_as(x) for x in dtypes] != [x.dtype for x in results]:
            raise site.error(f"results of {[x.dtype for x in results]} do not hold {list(dtypes)}")
        for number, place in self._donations.items():
            argument = site.entry.args[number]
            if place >= len(results) or tensor_of(site, results[place]).type != argument.type:
                raise site.error(
                    f"expected a {argument.type} as result {place}, which argument {number} takes"
                )
        for result in results:
            is_new = isinstance(
                tensor_of(site, result).owner, tix.KernelOp | tix.Invocation | tix.SortOp | control.Control
            )
            is_own = is_new and result._value not in values
            values.append((result if is_own else self._copy(result))._value)
        if self._donations:
            set_donations(site.op, self._donations)
        mark_elements(site.op, map(self._dtypes.get, range(len(site.entry.args))), dtypes or ())
        site.end.operands = values
        site.host.close()
        site.op.function_type = FunctionType.from_lists(site.entry.arg_types, site.end.operand_types)
        site.is_finished = True
        return ModuleOp([site.op, *self._calls.functions])

    def _add_argument(self, type_: Attribute, name: str | None) -> BlockArgument:
        argument = self._site.entry.insert_arg(type_, len(self._site.entry.args))
        if name is not None and name.isascii() and name.isidentifier():
            argument.name_hint = name
        return argument

    def _copy(self, tensor: Tensor) -> Tensor:
        return self.compute(tensor.shape, lambda *at: tensor[at])

    def _scalar(self, value: object) -> Scalar:
        if not isinstance(value, Scalar):
            raise self._site.error(f"expected the body to give a Scalar, found {value!r}")
        return value

    def _values(self, scalars: Sequence[Scalar]) -> list[SSAValue]:
        return [value_of(self._site, scalar, self._scalar(scalar).dtype) for scalar in scalars]

    def _combiner(self, how: str, like: Scalar) -> str:
        kind = 0 if like.is_float else 2 if like.dtype == "i1" else 1
        combiner = _COMBINERS[how][kind] if how in _COMBINERS else how
        if combiner not in merges.COMBINERS or combiner.endswith("f") != like.is_float:
            raise self._site.error(
                f"cannot merge {like.dtype} by {how!r}: use one of {', '.join(_COMBINERS)}"
            )
        return combiner

    def _merge(self, how: str, like: Scalar) -> Merge:
        combiner = self._combiner(how, like)
        identity = 0 if how == "sum" else merges.identity_of(combiner, self._site.element_type(like.dtype))
        return Merge([identity], lambda a, b: [apply(combiner, a[0], b[0])])

    @contextmanager
    def _loop(self, loop: tix.Loop, outer: Body, extents: Sequence[Expr]) -> Iterator[list[Scalar]]:
        """Builds inside `loop`, and takes it out again if that fails."""
        site = self._site
        name_axes(loop)
        with undone_on_error(loop), site.within(outer.inside(loop.block, extents)):
            yield [Scalar(site, site.analysis.expr(axis)) for axis in loop.axes]

    def _kernel(
        self,
        what: Literal["compute", "scan"],
        shape: Sequence[Size],
        scanned: int | None,
        body: Callable[[list[Scalar]], Sequence[SSAValue]],
        schedule: Schedule | None = None,
    ) -> list[Tensor]:
        site = self._site
        pinned = {} if schedule is None else pinned_by(schedule, site, len(shape))
        host, sizes = site.outside_kernels(what), [expression_of(site, size) for size in shape]
        for size in sizes:
            host.require_nonnegative(size, f"{what} has a negative size")
        looped = [axis for axis, size in enumerate(sizes) if size != 1 and axis != scanned]
        extents, build = [sizes[axis] for axis in looped], host.prologue.before(site.end)
        draft = build.insert(tix.KernelOp(list(map(host.write, extents))))
        with self._loop(draft, Body(host, build), extents) as axes, ExitStack() as inner:
            at = dict.fromkeys(range(len(sizes)), self.scalar(0, "index")) | dict(
                zip(looped, axes, strict=True)
            )
            if scanned is not None:
                scan = site.builder().insert(tix.ScanOp([host.write(sizes[scanned])]))
                (at[scanned],) = inner.enter_context(
                    self._loop(scan, site.inside_kernel(what), [sizes[scanned]])
                )
            values, indices = body(list(at.values())), self._values(list(at.values()))
            types = [tensor_type(value.type, [size.constant for size in sizes]) for value in values]
            for value, type_ in zip(values, types, strict=True):
                out = draft.block.insert_arg(type_, len(draft.block.args))
                out.name_hint = "out"
                site.builder().insert(tix.StoreOp(value, out, indices))
        kernel = build.insert(tix.KernelOp(draft.extents, [host.empty(type_, sizes) for type_ in types]))
        _hand_over(draft.body, kernel.body)
        if schedule is not None:
            pin(kernel, pinned, schedule.fuse, looped)
        erase(draft)
        return [Tensor(site, result) for result in kernel.results]

    def _identities(self, merge: Merge, terms: Sequence[Scalar]) -> list[SSAValue]:
        if len(merge.identities) != len(terms):
            raise self._site.error(f"expected {len(merge.identities)} values to merge, found {len(terms)}")
        return [value_of(self._site, n, term.dtype) for n, term in zip(merge.identities, terms, strict=True)]

    def _fill_merge(self, block: Block, merge: Merge, terms: Sequence[Scalar]) -> None:
        site = self._site
        with site.within(site.inside_kernel("a merge").inside(block)):
            sides = [Scalar(site, argument) for argument in block.args]
            merged = merge.combine(sides[: len(terms)], sides[len(terms) :])
            if len(merged) != len(terms):
                raise site.error(f"expected the merge to give {len(terms)} values, found {len(merged)}")
            values = [value_of(site, value, term.dtype) for value, term in zip(merged, terms, strict=True)]
            site.builder().insert(tix.YieldOp(values))

    def _reduce(
        self,
        extents: Sequence[Size],
        body: Callable[..., Sequence[Scalar]],
        merge_for: Callable[[Sequence[Scalar]], Merge],
    ) -> list[Scalar]:
        site = self._site
        outer, sizes = site.inside_kernel("reduce"), [expression_of(site, extent) for extent in extents]
        for size in filter(is_host, sizes):
            site.host.require_nonnegative(size, "reduce has a negative extent")
        draft = outer.build.insert(tix.ForOp(list(map(site.write, sizes))))
        with self._loop(draft, outer, sizes) as at:
            terms = body(*at)
            site.builder().insert(tix.YieldOp(self._values(terms)))
        merge = merge_for(terms)
        reduce = site.builder().insert(tix.ReduceOp(draft.extents, self._identities(merge, terms)))
        _hand_over(draft.body, reduce.body)
        erase(draft)
        name_axes(reduce)
        self._fill_merge(reduce.merge.block, merge, terms)
        return [Scalar(site, result) for result in reduce.results]

    def _scan(
        self,
        shape: Sequence[Size],
        axis: int,
        body: Callable[..., Sequence[Scalar]],
        merge_for: Callable[[Sequence[Scalar]], Merge],
    ) -> list[Tensor]:
        site = self._site
        if not 0 <= axis < len(shape):
            raise site.error(f"axis {axis} is out of range for rank {len(shape)}")

        def prefixes(at: list[Scalar]) -> Sequence[SSAValue]:
            terms = body(*at)
            values, merge = self._values(terms), merge_for(terms)
            prefix = site.builder().insert(
                tix.PrefixOp(site.block.args[0], values, self._identities(merge, terms))
            )
            self._fill_merge(prefix.merge.block, merge, terms)
            return prefix.results

        return self._kernel("scan", shape, axis, prefixes)


def _hand_over(old: Region, new: Region) -> None:
    new.detach_block(new.block)
    old.move_blocks(new)
