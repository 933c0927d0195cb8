"""Keeps an op that may fail on its data although nothing uses its result. Only its check is compiled."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.fx.node import _side_effectful_functions

_MAY_FAIL = (
    "embedding index index_put index_select index_add index_copy index_fill index_reduce gather scatter "
    "scatter_add scatter_reduce take put masked_scatter max_unpool2d max_unpool3d binary_cross_entropy "
    "floor_divide remainder fmod"
)


@functools.cache
def _failing_ops() -> set[Any]:
    packets = [getattr(torch.ops.aten, name) for name in _MAY_FAIL.split()]
    ops = {getattr(packet, overload) for packet in packets for overload in packet.overloads()}
    return {*ops, torch.ops.aten.div.Tensor_mode}


@contextlib.contextmanager
def keeping_checks(keeps: bool = True) -> Iterator[None]:
    """Whether FX's elimination of dead code spares these ops."""
    ops = _failing_ops()
    before = ops & _side_effectful_functions
    (_side_effectful_functions.update if keeps else _side_effectful_functions.difference_update)(ops)
    try:
        yield
    finally:
        _side_effectful_functions.difference_update(ops)
        _side_effectful_functions.update(before)


def check_slices(x: Any, dim: int, ids: Any, *_: Any, **__: Any) -> Any:
    """Leaves an op on slices of `x` whole. If they may be empty, an unused op checks their positions.

    Eager on a CPU checks them even then, but a kernel does so only for the elements that it visits.
    """
    others = [size for axis, size in enumerate(x.shape) if axis not in (dim, dim + x.dim())]
    has_elements = all(statically_known_true(n > 0) or statically_known_true(n != 0) for n in others)
    if x.device.type == "cpu" and not has_elements and -x.dim() <= dim < x.dim():
        x.new_zeros(()).expand(x.shape[dim]).index_select(0, ids.reshape(-1))
    return NotImplemented


def check_lookup(table: Any, ids: Any, *_: Any, **__: Any) -> Any:
    return check_slices(table, 0, ids)


def partition_with_checks(
    partition: Callable[..., Any], joint: GraphModule, inputs: Any, *, num_fwd_outputs: int, **options: Any
) -> Any:
    """Splits forward from backward, with the unused checks as extra results of the forward meanwhile.

    The partitioner would copy an op with an effect into each half that can compute it.
    """
    unused = [
        node
        for node in joint.graph.nodes
        if node.target in _failing_ops() and not node.users and not _is_backward(node)
    ]
    _splice_results(joint, slice(num_fwd_outputs, num_fwd_outputs), unused)
    count = num_fwd_outputs + len(unused)
    with keeping_checks(False):
        forward, backward = partition(joint, inputs, num_fwd_outputs=count, **options)
    _splice_results(forward, slice(num_fwd_outputs, count), [])
    return forward, backward


def _is_backward(node: Node) -> bool:
    return "backward" in node.meta.get("partitioner_tag", "")


def _splice_results(module: GraphModule, place: slice, nodes: list[Node]) -> None:
    if place.start == place.stop and not nodes:
        return
    output = module.graph.output_node()
    results = list(output.args[0])
    results[place] = nodes
    output.args = (tuple(results),)
    for key in output.meta.keys() & {"desc", "output_stack_traces"}:
        output.meta[key] = list(output.meta[key])
        output.meta[key][place] = [None] * len(nodes)
    module.recompile()
