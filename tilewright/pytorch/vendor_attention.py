"""Hands a chain that is plain attention to the vendor's kernel, where that is the faster one."""

import operator
from collections.abc import Collection
from typing import Any

import torch
from torch.fx import Graph, Node

from tilewright.pytorch.chains import chains_of
from tilewright.pytorch.graph_edits import Writer, erase_unused, has_shape_of, transposed
from tilewright.pytorch.nodes import PLAIN_RESHAPES, RESHAPES, fake, is_view, is_write
from tilewright.pytorch.plain_attention import Plain, as_plain

aten = torch.ops.aten
_FEWEST_ROWS = 128
"""With fewer we split the keys, and the vendors do not."""
_WIDTHS = range(16, 129, 8)


def has_faster_attention(example: Any) -> bool:
    """Whether the vendor uses instructions that we lack: Hopper's warp groups in turns, or AMX."""
    if example.device.type == "cpu":
        return bool(example.dtype == torch.bfloat16 and torch.cpu._is_amx_tile_supported())
    is_enabled = torch.backends.cuda.cudnn_sdp_enabled() and not torch.are_deterministic_algorithms_enabled()
    return bool(
        is_enabled and example.itemsize == 2 and torch.cuda.get_device_capability(example.device)[0] >= 9
    )


def call_vendor_attention(graph: Graph, forward: Collection[Node] | None = None) -> None:
    """`forward` are the nodes of the first half, if the graph is a joint one."""
    for chain in chains_of(graph):
        examples = [fake(node) for node in chain.nodes]
        is_static = all(isinstance(size, int) for example in examples for size in example.shape)
        plain = as_plain(chain, forward) if is_static and has_faster_attention(examples[0]) else None
        if plain is not None and _replace(plain):
            erase_unused([*chain.nodes, *chain.copies])


def _replace(plain: Plain) -> bool:
    (queries, turned_keys), values = plain.scores.args, plain.output.args[1]
    (count, rows, depth), width = fake(queries).shape, fake(values).shape[-1]
    if rows < _FEWEST_ROWS or depth != width or width not in _WIDTHS or _is_written_between(plain):
        return False
    if any(fake(x).dtype != fake(values).dtype for x in (queries, turned_keys)):
        return False
    write = Writer(plain.output)
    q, turned, v = (_in_heads(node, write) for node in (queries, turned_keys, values))
    k = transposed(turned) or write(aten.transpose.int, turned, 2, 3)
    if len({fake(x).shape[:2] for x in (q, k, v)}) > 1:
        q, k, v = (
            write(aten.unsqueeze.default, x, 0)
            for x in (queries, write(aten.transpose.int, turned_keys, 1, 2), values)
        )
    sources = [_unrepeated(x, allows_groups=not plain.gradients) for x in (k, v)]
    if fake(sources[0]).shape == fake(sources[1]).shape:
        k, v = sources
    if not all(_is_aligned(fake(x)) for x in (q, k, v)):
        return False
    is_on_cpu, options = fake(q).is_cpu, (0.0, plain.is_causal)
    if is_on_cpu:
        call = write(
            aten._scaled_dot_product_flash_attention_for_cpu.default, q, k, v, *options, scale=plain.scale
        )
    else:
        wanted = None, bool(plain.gradients), *options
        call = write(aten._scaled_dot_product_cudnn_attention.default, q, k, v, *wanted, scale=plain.scale)
    output = write(operator.getitem, call, 0)
    if plain.seed is not None:
        # The logarithms of the sums, and from cuDNN also the seed and offset of its generator.
        saved = [write(operator.getitem, call, number) for number in ((1,) if is_on_cpu else (1, 6, 7))]
        back = Writer(min(plain.gradients))
        seed = back(aten.view.default, _packed(plain.seed, back), list(fake(output).shape))
        given = seed, q, k, v, output, *saved
        if is_on_cpu:
            op, rest = aten._scaled_dot_product_flash_attention_for_cpu_backward.default, []
        else:
            op = aten._scaled_dot_product_cudnn_attention_backward.default
            rest = [None, None, None, rows, fake(k).shape[2]]
        gradients = back(op, *given, *rest, *options, scale=plain.scale)
        for number, old in enumerate(plain.gradients):
            new = _as_matrices(back(operator.getitem, gradients, number), count, back)
            _substitute(old, back(aten.transpose.int, new, 1, 2) if number == 1 else new, back)
    plain.output.replace_all_uses_with(_as_matrices(output, count, write))
    return True


def _is_written_between(plain: Plain) -> bool:
    node = plain.scores
    while node is not plain.output and not is_write(node):
        node = node.next
    return node is not plain.output


def _in_heads(node: Node, write: Writer) -> Node:
    """The tensor of rank 4 that these matrices were gathered from, if there is one."""
    found = None
    current = node
    while current.target in (*RESHAPES, aten.clone.default) and has_shape_of(current.args[0], current):
        current = current.args[0]
        if fake(current).dim() == 4 and (found is None or fake(found).shape == fake(current).shape):
            found = current
    return found or write(aten.unsqueeze.default, node, 0)


def _unrepeated(node: Node, allows_groups: bool) -> Node:
    """The heads from which `repeat_interleave` made these."""
    current = node
    for ops in (PLAIN_RESHAPES, [aten.clone.default], [aten.expand.default], [aten.unsqueeze.default]):
        if current.target not in ops:
            return node
        last, current = current, current.args[0]
    (batch, heads, *rest), (_, shared, *_) = fake(node).shape, fake(current).shape
    is_repeated = last.args[1] == 2 and fake(node.args[0]).shape == (batch, shared, heads // shared, *rest)
    is_whole = fake(current).shape == (batch, shared, *rest)
    return current if is_repeated and is_whole and (allows_groups or heads == shared) else node


def _is_aligned(example: Any) -> bool:
    *outer, inner = example.stride()
    return bool(inner == 1 and all(step % 8 == 0 for step in (*outer, example.storage_offset())))


def _packed(node: Node, write: Writer) -> Node:
    if fake(node).is_contiguous():
        return node
    return write(aten.clone.default, node, memory_format=torch.contiguous_format)


def _as_matrices(node: Node, count: int, write: Writer) -> Node:
    return write(aten.view.default, _packed(node, write), [count, *fake(node).shape[2:]])


def _substitute(old: Node, new: Node, write: Writer) -> None:
    """Through a copy, if the views of `old` count on its strides."""
    examples, pending = {old: fake(new)}, [old]
    try:
        while pending:
            for view in (user for user in pending.pop().users if is_view(user.target)):
                with fake(new).fake_mode:
                    examples[view] = view.target(examples[view.args[0]], *view.args[1:], **view.kwargs)
                pending.append(view)
    except (RuntimeError, ValueError, KeyError):
        new, examples = _packed(new, write), {}
    for view, example in examples.items():
        view.meta["val"] = example
    old.replace_all_uses_with(new)
