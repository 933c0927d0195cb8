"""Times each product in our kernel and in the vendor's, with the ops that ours would take in."""

import statistics
import time
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import Graph, GraphModule, Node

from tilewright.pytorch.graph_edits import extracted
from tilewright.pytorch.kinds import has_own_product, is_lowerable
from tilewright.pytorch.neighbours import decoding_of, epilogue_of, sources_of, unpacking_of
from tilewright.pytorch.nodes import BoxedCall, fake, numbers_in
from tilewright.pytorch.product_choice import MEASURED

Compile = Callable[[GraphModule, str], BoxedCall]
"""Takes a value of the option `products`."""
_ROUNDS, _LEAST_SECONDS, _CALLS_PER_REPLAY = 5, 0.005, 8


def measure_products(graph: Graph, compile_with: Compile) -> None:
    """Products with dynamic sizes are left to the cost model."""
    verdicts: dict[Hashable, bool] = {}
    for node in graph.nodes:
        if not has_own_product(node) or unpacking_of(node):
            continue
        steps = [*decoding_of(node), node, *epilogue_of(node)]
        steps = steps if all(map(is_lowerable, steps)) else [node]
        examples = [fake(source) for source in sources_of(steps)]
        if not all(isinstance(x, torch.Tensor) for x in examples) or list(numbers_in(examples)):
            continue
        key = _extracted(steps).code, *((x.dtype, x.device, x.shape, str(x.stride())) for x in examples)
        if key not in verdicts and all(isinstance(n, int) for x in examples for n in x.stride()):
            calls = [compile_with(_extracted(steps), products) for products in ("own", "vendor")]
            with unset_fake_temporarily(), torch.no_grad():
                ours, vendor = _seconds(calls, list(map(_sample, examples)))
            verdicts[key] = ours < vendor
        if key in verdicts:
            node.meta[MEASURED] = verdicts[key]


def _extracted(steps: list[Node]) -> GraphModule:
    results = [node for node in steps if not node.users.keys() <= set(steps)]
    return GraphModule({}, extracted(sources_of(steps), results))


def _sample(example: Any) -> Any:
    """Ones can be divided by, and leave the random generator alone."""
    span = 1 + sum(
        max(0, size - 1) * step for size, step in zip(example.shape, example.stride(), strict=True)
    )
    return torch.ones(span, dtype=example.dtype, device=example.device).as_strided(
        example.shape, example.stride()
    )


def _seconds(calls: list[BoxedCall], inputs: list[Any]) -> list[float]:
    timer = _gpu_timer if any(x.is_cuda for x in inputs) else _cpu_timer
    timers = [timer(lambda call=call: call(list(inputs))) for call in calls]  # type: ignore[misc]
    rounds = [[measure() for measure in timers] for _ in range(_ROUNDS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def _cpu_timer(call: Callable[[], Any]) -> Callable[[], float]:
    def measure() -> float:
        start, count = time.perf_counter(), 0
        while (spent := time.perf_counter() - start) < _LEAST_SECONDS or not count:
            call()
            count += 1
        return spent / count

    call()
    return measure


def _gpu_timer(call: Callable[[], Any]) -> Callable[[], float]:
    """A replay leaves out the host, as a model's does."""

    def measure() -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end) / 1e3 / _CALLS_PER_REPLAY)

    call()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), capture_error_mode="thread_local"):
        for _ in range(_CALLS_PER_REPLAY):
            call()
    return measure
