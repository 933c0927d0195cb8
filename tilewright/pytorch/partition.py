"""Splits a joint graph into its forward and backward passes."""

from typing import Any

import torch
from functorch.compile import min_cut_rematerialization_partition
from torch._functorch._aot_autograd.descriptors import InputMutationAOTOutput
from torch.fx import Graph, GraphModule, Node
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import CheckpointPolicy

from tilewright.pytorch.bands import recompute_wide_products
from tilewright.pytorch.chain_gradients import SAVED_BY_US, recompute_middles
from tilewright.pytorch.nodes import ancestors, fake, is_view
from tilewright.pytorch.ops.random import DRAW_KEY
from tilewright.pytorch.padding import pad_products
from tilewright.pytorch.updates import base_of, writes_to_inputs
from tilewright.pytorch.vendor_attention import call_vendor_attention


def partition(
    joint: GraphModule, inputs: Any, *, num_fwd_outputs: int, products: str = "own", **options: Any
) -> Any:
    """The min-cut partition, except that what the backward pass tests for equality is saved.

    The gradient of a maximum looks for it among its inputs. Recomputed, they could differ in their last bit:
    a sum may take another order, and a half may be rounded where it was not.
    """
    # Autograd detaches each result that it saves, and the partitioner recomputes nothing through that op.
    for node in joint.graph.find_nodes(op="call_function", target=torch.ops.aten.detach.default):
        with joint.graph.inserting_before(node):
            alias = joint.graph.call_function(torch.ops.aten.alias.default, node.args)
        node.replace_all_uses_with(alias, propagate_meta=True)
        joint.graph.erase_node(node)
    if products == "auto":
        call_vendor_attention(joint.graph, _first_half(joint, num_fwd_outputs))
    pad_products(joint.graph, recompute_wide_products(joint.graph, _first_half(joint, num_fwd_outputs)))
    forward = _first_half(joint, num_fwd_outputs)
    if products != "vendor":
        recompute_middles(joint.graph, forward)
    equalities = joint.graph.find_nodes(op="call_function", target=torch.ops.aten.eq.Tensor)
    pending = [x for test in equalities if test not in forward for x in test.all_input_nodes]
    seen: set[Node] = set()
    while pending:
        node = pending.pop()
        if node in seen or not all(map(_is_float, tree_leaves(fake(node)))):
            continue
        seen.add(node)
        if node not in forward or is_view(node.target):
            pending += node.all_input_nodes
        elif node.op == "call_function":
            node.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    # A checkpoint computes its random numbers again, from the same key.
    for key in forward.intersection(joint.graph.find_nodes(op="call_function", target=DRAW_KEY)):
        key.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    halves = min_cut_rematerialization_partition(joint, inputs, num_fwd_outputs=num_fwd_outputs, **options)
    _save_copies_of_overwritten(halves[0], num_fwd_outputs)
    return halves


def _written_afterwards(forward: Graph) -> set[Node]:
    """The inputs whose new values are results, since autograd must record their update."""
    roles = forward.output_node().meta["desc"]
    mutated = [role.mutated_input for role in roles if isinstance(role, InputMutationAOTOutput)]
    return {node for node in forward.find_nodes(op="placeholder") if node.meta.get("desc") in mutated}


def _save_copies_of_overwritten(forward: GraphModule, first_saved: int) -> None:
    """The partitioner may save an input for its old value, although the call goes on to overwrite it.

    It may also save a result's memory under another name, where autograd would not see the caller's writes.
    """
    graph, copies = forward.graph, dict[Node, Node]()
    writes = writes_to_inputs(graph.nodes)
    overwritten = {write.args[0] for write in writes} | _written_afterwards(graph)
    results = list(graph.output_node().args[0])
    returned = {node for node in results[:first_saved] if isinstance(node, Node)}
    exposed = {base for base in map(base_of, returned) if base.op != "placeholder"}
    originals = overwritten | exposed

    def copy_of(node: Node) -> Node:
        """A view is made again, since the backward pass expects its strides."""
        if node not in copies and node in originals:
            copies[node] = graph.call_function(torch.ops.aten.clone.default, (node,))
            with fake(node).fake_mode:
                copies[node].meta["val"] = fake(node).clone()
        elif node not in copies:
            base = copy_of(node.args[0])
            copies[node] = graph.node_copy(node, lambda source: base if source is node.args[0] else source)
        return copies[node]

    for number, saved in enumerate(results[first_saved:], first_saved):
        if not isinstance(saved, Node):
            continue
        is_hidden = base_of(saved) in exposed and (saved not in returned or SAVED_BY_US in saved.meta)
        if is_hidden or base_of(saved) in overwritten:
            with graph.inserting_before(writes[0] if writes and not is_hidden else graph.output_node()):
                results[number] = copy_of(saved)
    if copies:
        graph.output_node().args = (tuple(results),)
        forward.recompile()


def _is_float(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and bool(value.is_floating_point())


def _first_half(joint: GraphModule, count: int) -> set[Node]:
    results = tree_leaves(joint.graph.output_node().args)[:count]
    return ancestors(result for result in results if isinstance(result, Node))
