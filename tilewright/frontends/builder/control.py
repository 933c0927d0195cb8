"""The loops and branches of a function under construction, around kernels and within them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from xdsl.dialects import scf
from xdsl.dialects.builtin import i1
from xdsl.ir import Block, Operation, Region, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.common.buffers import layout_of, tensor_type
from tilewright.dialects.common.nodes import create
from tilewright.frontends.builder.site import Site
from tilewright.frontends.builder.values import Scalar, Size, Tensor, expression_of, tensor_of, value_of
from tilewright.lowering.linalg_to_tix.kernels import make_kernel
from tilewright.passes.edits.rewriting import erase

T = TypeVar("T")
Tensors = Sequence[Tensor]


class Control:
    def __init__(self, site: Site) -> None:
        self._site = site

    def fold(
        self, count: Size, initial: Sequence[Scalar], body: Callable[..., Sequence[Scalar]]
    ) -> list[Scalar]:
        site = self._site
        outer, values = site.inside_kernel("fold"), [value_of(site, x, x.dtype) for x in initial]
        build, stop = outer.build, site.write(expression_of(site, count))
        with undone_on_error(build.serial_loop(build.constant(0), stop, build.constant(1), values)) as loop:
            inner = outer.inside(block := loop.regions[0].block)
            inner.conditional = True
            with site.within(inner):
                step = Scalar(site, site.analysis.expr(block.args[0]))
                results = self._as_many(body(step, *(Scalar(site, x) for x in block.args[1:])), initial)
                inner.build.end_scf(
                    [value_of(site, x, like.dtype) for x, like in zip(results, initial, strict=True)]
                )
        return [Scalar(site, result) for result in loop.results]

    def loop(self, count: Size, initial: Tensors, body: Callable[..., Tensors]) -> list[Tensor]:
        site = self._site
        host, values = site.outside_kernels("loop"), self._plain(initial)
        build, stop = host.prologue.before(site.end), host.write(expression_of(site, count))
        loop = build.serial_loop(build.constant(0), stop, build.constant(1), values)
        with undone_on_error(loop), site.in_host_region(block := loop.body.block, create(scf.YieldOp)):
            step = Scalar(site, site.analysis.expr(block.args[0]))
            site.end.operands = self._like(body(step, *self._tensors(block.args[1:])), values)
        return self._tensors(loop.results)

    def loop_while(
        self, condition: Callable[..., Tensor], initial: Tensors, body: Callable[..., Tensors]
    ) -> list[Tensor]:
        site = self._site
        host, values = site.outside_kernels("loop_while"), self._plain(initial)
        types = [value.type for value in values]
        before, after = blocks = Block(arg_types=types), Block(arg_types=types)
        loop = create(scf.WhileOp, values, types, regions=map(Region, blocks))
        with undone_on_error(host.prologue.before(site.end).insert(loop)):
            with site.in_host_region(before, create(scf.ConditionOp)):
                site.end.operands = [self._on_host(condition(*self._tensors(before.args))), *before.args]
            with site.in_host_region(after, create(scf.YieldOp)):
                site.end.operands = self._like(body(*self._tensors(after.args)), values)
        return self._tensors(loop.results)

    def branch(
        self, condition: Tensor, then: Callable[[], Tensors], otherwise: Callable[[], Tensors]
    ) -> list[Tensor]:
        site = self._site
        build, test = site.outside_kernels("branch").prologue.before(site.end), self._on_host(condition)
        # The types of the results are known only once a side has been built.
        with undone_on_error(build.branch(test, [])) as draft:
            with site.in_host_region(draft.regions[0].block, create(scf.YieldOp)):
                site.end.operands = values = self._plain(then())
            with site.in_host_region(draft.regions[1].block, create(scf.YieldOp)):
                site.end.operands = self._like(otherwise(), values)
        regions = [draft.detach_region(region) for region in draft.regions]
        erase(draft)
        return self._tensors(
            build.insert(create(scf.IfOp, [test], [x.type for x in values], regions=regions)).results
        )

    def _tensors(self, values: Sequence[SSAValue]) -> list[Tensor]:
        return [Tensor(self._site, value) for value in values]

    def _on_host(self, condition: Tensor) -> SSAValue:
        site = self._site
        if (value := tensor_of(site, condition)).type != tensor_type(i1, ()):
            raise site.error(f"expected a tensor<i1> as the condition, found {value.type}")
        return site.host.prologue.before(site.end).insert(tix.LoadOp(value, [])).result

    def _as_many(self, found: Sequence[T], expected: Sequence[object]) -> Sequence[T]:
        if len(found) != len(expected):
            raise self._site.error(f"expected the body to give {len(expected)} values, found {len(found)}")
        return found

    def _plain(self, tensors: Tensors) -> list[SSAValue]:
        values = [tensor_of(self._site, tensor) for tensor in tensors]
        return [x if layout_of(x.type) is None else self._copy(x, x) for x in values]

    def _copy(self, value: SSAValue, like: SSAValue) -> SSAValue:
        host = self._site.outside_kernels("a copy")
        return make_kernel(host, [like.type], host.sizes(like), lambda body, at: [body.read(value, at)])[0]

    def _like(self, tensors: Tensors, models: Sequence[SSAValue]) -> list[SSAValue]:
        site, values = self._site, list[SSAValue]()
        for tensor, model in zip(self._as_many(tensors, models), models, strict=True):
            value, expected, host = (
                tensor_of(site, tensor),
                Tensor(site, model),
                site.outside_kernels("a yield"),
            )
            gaps = [(a - b).constant for a, b in zip(host.sizes(value), host.sizes(model), strict=False)]
            if (tensor.dtype, len(tensor.shape)) != (expected.dtype, len(expected.shape)) or any(gaps):
                raise site.error(f"expected the body to give a {model.type}, found {value.type}")
            for sizes in zip(host.sizes(value), host.sizes(model), strict=True):
                host.require_equal(*sizes, "a tensor that a loop carries or a branch gives changes its size")
            values.append(
                value if value.type == model.type and None not in gaps else self._copy(value, model)
            )
        return values


@contextmanager
def undone_on_error(op: Operation) -> Iterator[Operation]:
    try:
        yield op
    except BaseException:
        erase(op)
        raise
