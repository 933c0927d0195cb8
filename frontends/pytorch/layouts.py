"""The order in which a tensor's axes lie in memory."""

from collections import Counter
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from tilewright.frontends.pytorch.symbols import expression_of

_UNKNOWN_STRIDE = 2**40


def memory_order(tensor: Any) -> tuple[int, ...]:
    """The axes by falling stride. Those of size 1 keep their places."""

    def stride(axis: int) -> int:
        step = tensor.stride(axis)
        hint = step.node.hint if isinstance(step, torch.SymInt) else step
        return _UNKNOWN_STRIDE - axis if hint is None else int(hint)

    long = [axis for axis, size in enumerate(tensor.shape) if expression_of(size) != 1]
    ordered = iter(sorted(long, key=stride, reverse=True))
    return tuple(next(ordered) if axis in long else axis for axis in range(tensor.dim()))


def pin_result_layouts(module: Any) -> None:
    """Holds the results of Dynamo's graph to eager's layouts, which a decomposition need not keep."""
    graph = module.graph
    output = graph.output_node()
    examples = {
        node: node.meta.get("example_value")
        for node in (*graph.find_nodes(op="placeholder"), *output.all_input_nodes)
    }
    storages = {
        node: StorageWeakRef(example.untyped_storage())
        for node, example in examples.items()
        if isinstance(example, torch.Tensor) and example.layout == torch.strided and not example.is_nested
    }
    holders = Counter(storages.values())
    for node, storage in storages.items():
        if (
            node.op != "placeholder"
            and holders[storage] == 1
            and examples[node].dim() > 1
            and all(expression_of(step) != 0 for step in examples[node].stride())
        ):
            with graph.inserting_before(output):
                output.replace_input_with(
                    node, graph.call_function(_in_order, (node, memory_order(examples[node])))
                )
    module.recompile()


def _in_order(tensor: Any, order: tuple[int, ...]) -> Any:
    if memory_order(tensor) == order:
        return tensor
    return torch.empty_permuted(tensor.shape, order, dtype=tensor.dtype, device=tensor.device).copy_(tensor)
