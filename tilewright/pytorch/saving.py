"""Carries compiled graphs to other processes, for `save_cache_artifacts` and `aot_compile`."""

import contextlib
import copy
import pickle
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any

import torch
from torch._dynamo.aot_compile_types import SerializableCallable
from torch._guards import TracingContext, tracing
from torch._subclasses import FakeTensorMode
from torch.compiler._cache import CacheArtifact, CacheArtifactFactory, CacheArtifactManager
from torch.fx import GraphModule
from torch.fx._graph_pickler import GraphPickler, Options
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from tilewright import artifacts

# Those settings are for Inductor's results, which AOTAutograd stores with its own.
_WITHOUT_AUTOGRAD_CACHE = {
    "bundled_autograd_cache": False,
    "force_autograd_cache": False,
    "strict_autograd_cache": False,
}
_bundle: ContextVar[dict[str, bytes] | None] = ContextVar("bundle", default=None)


@CacheArtifactFactory.register
class TilewrightArtifact(CacheArtifact):  # type: ignore[misc]
    def populate_cache(self) -> None:
        artifacts.install(self.key, self.content)

    @staticmethod
    def type() -> str:
        return "tilewright"


def note_files(files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        CacheArtifactManager.record_artifact(TilewrightArtifact.type(), name, content)
    if (bundle := _bundle.get()) is not None:
        bundle.update(files)


def is_ahead_of_time() -> bool:
    return bool(torch._functorch.config.force_autograd_cache)


@contextlib.contextmanager
def _bundling(files: dict[str, bytes]) -> Iterator[None]:
    token = _bundle.set(files)
    try:
        with torch._functorch.config.patch(**_WITHOUT_AUTOGRAD_CACHE, force_non_lazy_backward_lowering=True):
            yield
    finally:
        _bundle.reset(token)


class SavableGraph(SerializableCallable):  # type: ignore[misc]
    """It is saved as Dynamo's graph and the cached files. Loading traces it again, and compiles nothing."""

    def __init__(self, build: Callable[..., Any], module: GraphModule, inputs: Any) -> None:
        self._build, self._module, self._files = build, module, dict[str, bytes]()
        with _bundling(self._files):
            self._call = build(module, inputs)

    def __call__(self, *arguments: Any) -> Any:
        return self._call(*arguments)

    @classmethod
    def serialize_compile_artifacts(cls, fn: "SavableGraph") -> bytes:
        module = copy.deepcopy(fn._module)
        for inner in (x for x in module.modules() if isinstance(x, GraphModule)):
            inner.meta.clear()
            for node in inner.graph.nodes:
                is_input = inner is module and node.op == "placeholder"
                kept = ("example_value", "stack_trace") if is_input else ("stack_trace",)
                node.meta = {key: node.meta[key] for key in kept if key in node.meta}
        return pickle.dumps((fn._build, GraphPickler.dumps(module, Options(ops_filter=None)), fn._files))

    @classmethod
    def deserialize_compile_artifacts(cls, data: bytes) -> "SavableGraph":
        build, graph, files = pickle.loads(data)
        for name, content in files.items():
            artifacts.install(name, content)
        mode = FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True)
        module = GraphPickler.loads(graph, mode)
        module.recompile()
        inputs = [node.meta["example_value"] for node in module.graph.find_nodes(op="placeholder")]
        with tracing(TracingContext(mode)):
            return cls(build, module, inputs)
