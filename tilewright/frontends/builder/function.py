"""A function under construction. It keeps the signature, and hands the rest to the modules beside it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.typing import ArrayLike
from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.ir import Attribute, BlockArgument, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.common.boundary import mark_elements
from tilewright.dialects.common.buffers import tensor_type
from tilewright.dialects.common.donation import set_donations
from tilewright.dialects.common.scalar import index
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.upstream.dense import numpy_to_dense
from tilewright.element_types import held_as
from tilewright.errors import Location
from tilewright.frontends.builder import control, kernels
from tilewright.frontends.builder.calls import Calls, Out
from tilewright.frontends.builder.control import Tensors
from tilewright.frontends.builder.kernels import Merge, Update
from tilewright.frontends.builder.schedules import Schedule
from tilewright.frontends.builder.site import Site
from tilewright.frontends.builder.values import (
    INTEGERS,
    Operand,
    Scalar,
    Size,
    Tensor,
    expression_of,
    integer_of,
    tensor_of,
    value_of,
)
from tilewright.lowering.linalg_to_tix.kernels import can_be_returned


class Function:
    """Builds one function in `tix`. Each `compute`, `scan` or `scatter` is a kernel, for `fuse` to merge.

    A body is a Python function of the loop's indices, which is called once. Use one instance per thread.
    """

    def __init__(self, name: str = "main", position: tuple[str, int, int] | None = None) -> None:
        """`position` is the file, line and column of the function in your own language's source."""
        self._site = Site(name, position and Location(*position))
        self._donations: dict[int, int] = {}
        self._dtypes: dict[int, str] = {}
        self._calls = Calls(self._site)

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
        static = [None if n is None or isinstance(n, Scalar) else integer_of(site, n) for n in shape]
        layout = tuple(None if n is None else integer_of(site, n) for n in strides or ())
        donated = None if donated is None else integer_of(site, donated)
        if any(n is not None and n < 0 for n in static) or len(strides or shape) != len(shape):
            raise site.error(
                f"expected sizes of at least 0 and one stride for each, found {shape}, {strides}"
            )
        if donated is not None and (strides or donated < 0 or donated in self._donations.values()):
            raise site.error("expected a donated argument to be row-major, and to name a result of its own")
        type_ = tensor_type(site.element_type(held_as(dtype)), static, layout or None)
        stated = {axis: expression_of(site, n) for axis, n in enumerate(shape) if isinstance(n, Scalar)}
        argument = self._add_argument(type_, name)
        self._dtypes[argument.index] = dtype
        if donated is not None:
            self._donations[argument.index] = donated
        for axis, size in stated.items():
            message = f"argument {argument.index} has the wrong size along axis {axis}"
            host.require_equal(host.sizes(argument)[axis], size, message)
        return Tensor(site, argument)

    def integer(self, least: int | None = 0, name: str | None = None) -> Scalar:
        """Adds an argument of type `index`, such as a size. It is checked to be at least `least`."""
        site = self._site
        host, argument = site.outside_kernels("integer"), self._add_argument(index, name)
        if least is not None:
            message = f"argument {argument.index} is less than {least}"
            host.require_nonnegative(site.analysis.expr(argument) - integer_of(site, least), message)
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
        if dtype == "index" and isinstance(number, INTEGERS):
            return Scalar(self._site, Expr.of(int(number)), self._site.entry)
        return Scalar(self._site, value_of(self._site, number, dtype), self._site.entry)

    def require(self, condition: Scalar, message: str) -> None:
        """Makes the call raise `tilewright.Error` with `message` unless `condition` holds."""
        site, value = self._site, value_of(self._site, condition, "i1")
        if not site.is_certain(value):
            site.builder().require(value, message)
            if site.body is None:
                site.host.assume(value)

    def is_certain(self, condition: Scalar) -> bool:
        """Whether it follows from the sizes and the checks so far."""
        return self._site.is_certain(value_of(self._site, condition, "i1"))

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
        return kernels.compute(self._site, shape, body, schedule)

    def reduce(self, how: str, extents: Sequence[Size], body: Callable[..., Scalar]) -> Scalar:
        """The "sum", "prod", "max" or "min" of `body` over a box. `how` may also name an op, as "maxui"."""
        return kernels.reduce(self._site, how, extents, lambda *at: [body(*at)])[0]

    def reduce_all(
        self, merge: Merge, extents: Sequence[Size], body: Callable[..., Sequence[Scalar]]
    ) -> list[Scalar]:
        """A reduction of several values with a merge of your own."""
        return kernels.reduce(self._site, merge, extents, body)

    def arg_reduce(self, how: str, extent: Size, body: Callable[[Scalar], Scalar]) -> tuple[Scalar, Scalar]:
        """The "max" or "min" of `body`, and the first position that has it. A NaN wins."""
        value, position = kernels.arg_reduce(self._site, how, extent, body)
        return value, position

    def scan(self, how: str, shape: Sequence[Size], axis: int, body: Callable[..., Scalar]) -> Tensor:
        """The running reduction of `body` along one axis, each element's own term included."""
        return kernels.scan(self._site, how, shape, axis, lambda *at: [body(*at)])[0]

    def scan_all(
        self, merge: Merge, shape: Sequence[Size], axis: int, body: Callable[..., Sequence[Scalar]]
    ) -> list[Tensor]:
        """A scan of several values with a merge of your own, which may use nothing but its arguments."""
        return kernels.scan(self._site, merge, shape, axis, body)

    def scatter(
        self, target: Tensor, extents: Sequence[Size], body: Callable[..., Update], how: str | None = None
    ) -> Tensor:
        """A copy of `target` with an update from each point of a box, merged in by `how`.

        Without `how` an update replaces the element, and of several the last in row-major order wins.
        """
        return kernels.scatter(self._site, target, extents, body, how)

    def sort(
        self, tensors: Tensors, axis: int, less: Callable[..., Scalar], count: Size | None = None
    ) -> list[Tensor]:
        """Tensors of one shape in one stable order along an axis, or only the first `count` of that order.

        `less(a, b)` takes two lists of one element of each tensor, and may use nothing else.
        """
        return kernels.sort(self._site, tensors, axis, less, count)

    def loop(self, count: Size, initial: Tensors, body: Callable[..., Tensors]) -> list[Tensor]:
        """The tensors after `body(step, *tensors)` has replaced them `count` times."""
        return control.loop(self._site, count, initial, body)

    def loop_while(
        self, condition: Callable[..., Tensor], initial: Tensors, body: Callable[..., Tensors]
    ) -> list[Tensor]:
        """As `loop` without the step, for as long as `condition(*tensors)` gives a true tensor of rank 0."""
        return control.loop_while(self._site, condition, initial, body)

    def branch(
        self, condition: Tensor, then: Callable[[], Tensors], otherwise: Callable[[], Tensors]
    ) -> list[Tensor]:
        """The tensors of one of two bodies, by an `i1` tensor of rank 0. Only that one runs."""
        return control.branch(self._site, condition, then, otherwise)

    def fold(
        self, count: Size, initial: Sequence[Scalar], body: Callable[..., Sequence[Scalar]]
    ) -> list[Scalar]:
        """Inside a kernel, the values after `body(step, *values)` has replaced them `count` times."""
        return control.fold(self._site, count, initial, body)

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
        return control.choose(self._site, condition, then, otherwise)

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
        if site.block is not site.entry:
            raise site.error("finish cannot be used inside a loop or a branch")
        if dtypes is not None and [held_as(x) for x in dtypes] != [x.dtype for x in results]:
            raise site.error(f"results of {[x.dtype for x in results]} do not hold {list(dtypes)}")
        for number, place in self._donations.items():
            argument = site.entry.args[number]
            if place >= len(results) or tensor_of(site, results[place]).type != argument.type:
                raise site.error(
                    f"expected a {argument.type} as result {place}, which argument {number} takes"
                )
        for result in results:
            is_own = can_be_returned(tensor_of(site, result), values)
            values.append((result if is_own else kernels.copy(site, result))._value)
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
