"""Updates that change a part of a donated tensor, lowered so that they touch only that part."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import Node

from tilewright.builder import Scalar, Size, Update
from tilewright.pytorch.nodes import fake_arguments
from tilewright.pytorch.ops.indexing import are_positions
from tilewright.pytorch.values import Context, Index, Result, Value

aten = torch.ops.aten
VIEW_OF = {
    aten.slice_scatter.default: aten.slice.Tensor,
    aten.select_scatter.default: aten.select.int,
    aten.diagonal_scatter.default: aten.diagonal.default,
}
_SCATTERS = (aten.index_copy, aten.index_add, aten.index_fill, aten.scatter, aten.scatter_add, aten.put)
_PUTS = (aten.index_put, aten._unsafe_index_put)


class Patch(NamedTuple):
    """`x[0][2:5] = v` is traced as `select_scatter(x, slice_scatter(select(x, 0), v, 2, 5), 0)`."""

    windows: list[Node]
    """The ops that each put a view back into its base, from the outside in."""
    content: Node
    """The new value of the innermost view."""
    is_scatter: bool
    """Whether that is the view itself but for one scatter."""

    @property
    def parts(self) -> list[Node]:
        return [*self.windows, *[self.content] * self.is_scatter]


def patch_of(update: Node, nodes: Collection[Node]) -> Patch | None:
    """`nodes` are those that are lowered together with `update`."""
    windows, node = list[Node](), update

    def continues() -> bool:
        is_inner = node in nodes and len(node.users) == 1
        return node is update or (is_inner and _is_seen_through(node.args[0], windows, update.args[0]))

    while node.target in VIEW_OF and continues():
        windows.append(node)
        node = node.args[1]
    is_scatter = _is_one_scatter(node) and continues()
    return Patch(windows, node, is_scatter) if windows or is_scatter else None


def _is_one_scatter(node: Node) -> bool:
    if (family := getattr(node.target, "overloadpacket", None)) in _PUTS:
        return are_positions(*fake_arguments(node)[0])
    return family in _SCATTERS


def _is_seen_through(view: Node, windows: Sequence[Node], base: Node) -> bool:
    for window in reversed(windows):
        if view.target is not VIEW_OF[window.target] or _place(view, 1) != _place(window, 2):
            return False
        view = view.args[0]
    return view is base


def _place(node: Node, tensors: int) -> str:
    return repr(fake_arguments(node)[0][tensors:])


class PatchContext(Context):
    """An op on a view of `whole`, whose scatter gives the new `whole`."""

    def __init__(self, context: Context, whole: Value, layout: Result, place: Callable[[Index], Any]) -> None:
        super().__init__(context.f, context.results, context.device, context.origin)
        self._whole, self._layout, self._place = whole, layout, place

    def scatter(
        self,
        start: Callable[[Index], Scalar],
        extents: Sequence[Size],
        body: Callable[[Index], Update],
        how: str | None = None,
        result: Result | None = None,
    ) -> Value:
        def in_whole(at: Index) -> Update:
            update = body(at)
            return update._replace(position=self._place(update.position))

        return self.scatter_into(self._whole, self._layout, extents, in_whole, how)
