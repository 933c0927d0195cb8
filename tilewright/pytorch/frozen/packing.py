"""Lays out constant weights, and the images between convolutions, as our products on a CPU read them."""

import operator
from collections.abc import Collection
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from tilewright.pytorch.frozen.constants import Constants
from tilewright.pytorch.frozen.winograd import best_tile, use_winograd
from tilewright.pytorch.graph_edits import Writer, erase_unused
from tilewright.pytorch.kinds import is_lowerable
from tilewright.pytorch.layouts import fills_its_storage, memory_order
from tilewright.pytorch.nodes import MATRIX_PRODUCTS, fake, is_pointwise
from tilewright.pytorch.ops.strips import FROM_STRIPS, TO_STRIPS
from tilewright.pytorch.options import Options
from tilewright.pytorch.product_choice import UNIT_TYPES
from tilewright.targets.cpu import Cpu
from tilewright.targets.names import target_of_kind

aten = torch.ops.aten
_LEAST_FILL = 0.7
"""The share of the strips' columns that must be real ones, and not padding."""
_SAME_IN_ANY_LAYOUT = (
    aten.max_pool2d_with_indices.default,
    aten.avg_pool2d.default,
    aten._adaptive_avg_pool2d.default,
    aten.cat.default,
    aten.constant_pad_nd.default,
)


def pack_weights(graph: Graph, constants: Constants, options: Options) -> list[Node]:
    """Only our kernels can read the strips. Gives the results of the convolutions that do."""
    if options.cpu == "interpreter":
        return []
    cpu = target_of_kind(options.cpu, Cpu)
    # A row of the usual register tile takes an eighth of the registers.
    width, packed = cpu.isa.bits // 32 * cpu.isa.registers // 8, []
    for node in list(graph.nodes) if width else ():
        is_convolution = node.target is aten.convolution.default
        if not (is_convolution or node.target in (*MATRIX_PRODUCTS, aten._int_mm.default)):
            continue
        position = 1 if is_convolution else len(node.args) - 1
        weights = node.args[position]
        if node in constants or weights not in constants or not is_lowerable(node):
            continue
        example = fake(weights)
        columns, terms = example.shape[:2] if is_convolution else example.shape[::-1]
        group = 4 // example.itemsize
        has_kernel = example.dtype == torch.float32 or cpu.products_of(UNIT_TYPES.get(example.dtype, ""))
        # One row streams the weights as they are, and groups leave too few columns.
        gains = node.args[-1] == 1 if is_convolution else not statically_known_true(fake(node).shape[0] == 1)
        if not (example.is_cpu and has_kernel and gains and terms and terms % group == 0):
            continue
        if columns <= _LEAST_FILL * (columns + -columns % width) or not constants.is_compact(weights):
            continue
        if is_convolution and (tile := best_tile(node, width)):
            packed.append(use_winograd(node, tile, width, constants))
            continue
        insert = Writer(node)
        rows = weights if is_convolution else constants.note(insert(aten.t.default, weights))
        view = insert(FROM_STRIPS, constants.note(insert(TO_STRIPS, rows, width, group)), columns, group)
        node.update_arg(position, view if is_convolution else insert(aten.t.default, view))
        if is_convolution:
            packed.append(node)
    return packed


def keep_channels_last(graph: Graph, convolutions: Collection[Node]) -> None:
    """From each of these convolutions on, up to an op that could tell the difference, which gets a copy."""
    turned: dict[Node, None] = {}
    for node in graph.nodes:
        if node.target is operator.getitem:
            follows = node.args[0] in turned
        elif not (follows := node in convolutions):
            follows = any(x in turned for x in node.all_input_nodes) and _reads_any_layout(node)
        if follows and all(x.dim() == 4 and fills_its_storage(x) for x in _results(node)):
            turned[node] = None
    for node in [x for x in turned if any(memory_order(r) != (0, 2, 3, 1) for r in _results(x))]:
        with _results(node)[0].fake_mode:
            new = [torch.empty_like(x, memory_format=torch.channels_last) for x in _results(node)]
        if not isinstance(old := fake(node), torch.Tensor):
            node.meta["val"] = tuple(new)
            continue
        copy = Writer(node, node.next)(aten.clone.default, node)
        node.meta["val"], copy.meta["val"] = new[0], old
        node.replace_all_uses_with(copy, lambda user, copy=copy: user is not copy and user not in turned)
        erase_unused([copy])


def _results(node: Node) -> list[Any]:
    return [fake(node)] if isinstance(fake(node), torch.Tensor) else list(fake(node))


def _reads_any_layout(node: Node) -> bool:
    return (is_pointwise(node) or node.target in _SAME_IN_ANY_LAYOUT) and is_lowerable(node)
