"""Sorts the nodes of a graph by how they will run."""

import enum
import operator
from collections.abc import Mapping
from typing import Any

import torch
from torch.fx import Node, map_arg
from torch.utils._pytree import tree_leaves

from tilewright.pytorch.bodies import runs_bodies
from tilewright.pytorch.dtypes import ELEMENTS
from tilewright.pytorch.layouts import fills_its_storage
from tilewright.pytorch.nodes import fake, fake_arguments, is_view, is_write, numbers_in
from tilewright.pytorch.ops import is_vendor, rule_for
from tilewright.pytorch.ops.random import DRAW_KEY
from tilewright.pytorch.ops.storage import only_reshapes
from tilewright.pytorch.options import Options
from tilewright.pytorch.product_choice import is_ours_faster
from tilewright.pytorch.symbols import symbols_of

_BOOKKEEPING = ("sym_", "_assert_", "_unsafe_view", "_reshape_alias", "empty")


class Kind(enum.Enum):
    GIVEN = "an argument or a constant"
    LOWERED = "computed by our kernels"
    VIEW = "index arithmetic in our kernels, and an eager view for anything else that needs it"
    PYTHON = "arithmetic on sizes, or a pick from a tuple"
    EXTERNAL = "a write to an input, or a call that computes nothing, runs bodies or goes to a vendor library"
    EAGER = "an op without a lowering"


def classify(
    node: Node, kinds: Mapping[Node, Kind], symbols: Mapping[Any, Any], options: Options, is_chained: bool
) -> Kind:
    """`symbols` are those whose values the graph has by now."""
    op = node.target
    if node.op != "call_function":
        return Kind.GIVEN if node.op in ("placeholder", "get_attr") else Kind.EXTERNAL
    if op is operator.getitem and kinds[node.args[0]] is Kind.LOWERED:
        return Kind.LOWERED
    if runs_bodies(op):
        return Kind.EXTERNAL
    if not isinstance(op, torch._ops.OpOverload):
        computes = isinstance(op, torch._ops.HigherOrderOperator) or isinstance(fake(node), torch.Tensor)
        return Kind.EAGER if computes and op is not operator.getitem else Kind.PYTHON
    if op is DRAW_KEY or is_write(node):
        return Kind.EXTERNAL
    name = op.overloadpacket.__name__
    if is_vendor(op):
        wanted = options.products == "own" or (
            options.products == "auto" and (is_chained or is_ours_faster(node, options.cpu))
        )
        return Kind.LOWERED if wanted and _has_lowering(node, symbols) else Kind.EXTERNAL
    if _has_lowering(node, symbols) and not _addresses_unknown_storage(node, kinds):
        return Kind.VIEW if is_view(op) else Kind.LOWERED
    if (name.startswith("sym_") and fake(node) is not None) or name == "_assert_tensor_metadata":
        return Kind.PYTHON
    return Kind.EXTERNAL if is_view(op) or name.startswith(_BOOKKEEPING) else Kind.EAGER


def why_in_eager(node: Node) -> str:
    """Completes "it has no lowering", for a node of the kind `EAGER`."""
    arguments = tree_leaves(map_arg((node.args, node.kwargs), fake))
    tensors = [x for x in (*arguments, *tree_leaves(fake(node))) if isinstance(x, torch.Tensor)]
    if torch.Tag.dynamic_output_shape in getattr(node.target, "tags", ()):
        return ", as the size of its result depends on data"
    for tensor in tensors:
        if tensor.dtype not in ELEMENTS or tensor.layout != torch.strided:
            return f" for {tensor.layout if tensor.dtype in ELEMENTS else tensor.dtype}"
        if tensor.device.type not in ("cpu", "cuda"):
            return f" on {tensor.device.type}"
    if len({tensor.device for tensor in tensors if tensor.dim()}) > 1:
        return " across devices"
    return "" if rule_for(node.target) is None else " for these arguments"


def has_own_product(node: Node) -> bool:
    """For a call of the vendor's, all of whose sizes are known."""
    return is_lowerable(node) and is_vendor(node.target)


def is_lowerable(node: Node) -> bool:
    """If all of its sizes are known."""
    return isinstance(node.target, torch._ops.OpOverload) and _has_lowering(node, None)


def _has_lowering(node: Node, symbols: Mapping[Any, Any] | None) -> bool:
    if (rule := rule_for(node.target)) is None:
        return False
    arguments, keywords = fake_arguments(node)
    results = tree_leaves(fake(node))
    if not all(isinstance(result, torch.Tensor) for result in results):
        return False
    everything, device = tree_leaves([arguments, keywords, results]), results[0].device
    if device.type not in ("cpu", "cuda") or not all(_is_supported(leaf, device) for leaf in everything):
        return False
    if symbols is not None and not all(symbols_of(n) <= symbols.keys() for n in numbers_in(everything)):
        return False
    has_gaps = not is_view(node.target) and not all(map(fills_its_storage, results))
    if has_gaps and ("empty" in str(node.target) or _exposes_storage(node)):
        return False
    return rule.when is None or bool(rule.when(*arguments, **keywords))


def _is_supported(leaf: Any, device: Any) -> bool:
    if not isinstance(leaf, torch.Tensor):
        return not isinstance(leaf, complex)
    return is_representable(leaf, leaf.device if leaf.dim() == 0 and leaf.device.type == "cpu" else device)


def is_representable(example: Any, device: Any) -> bool:
    is_plain = isinstance(example, torch.Tensor) and example.layout == torch.strided and not example.is_nested
    return is_plain and example.dtype in ELEMENTS and example.device == device


def _addresses_unknown_storage(node: Node, kinds: Mapping[Node, Kind]) -> bool:
    """Only our own results are sure to lie as they were traced."""
    if "as_strided" not in str(node.target) or kinds[node.args[0]] is Kind.LOWERED:
        return False
    return not is_view(node.target) or not only_reshapes(*fake_arguments(node)[0])


def _exposes_storage(node: Node) -> bool:
    """Our results are dense, which only an op that addresses the storage could tell."""
    return any(
        "as_strided" in str(user.target) or (is_view(user.target) and _exposes_storage(user))
        for user in node.users
        if user.args[:1] == (node,)
    )
