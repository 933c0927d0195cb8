"""A compiled model, which is called with its own arguments and supplies its weights."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tilewright.errors import Error
from tilewright.models import Interface
from tilewright.runtime.arguments import is_number
from tilewright.runtime.arrays import TorchKind, is_tensor
from tilewright.runtime.dispatch import Dispatcher


class ModelCall:
    def __init__(self, model: Interface, program: Dispatcher, device: str) -> None:
        self._model, self._program, self._device = model, program, device
        count, entry = len(model.inputs), program.entry
        donations = tuple(pair for pair in entry.donations if pair[0] < count)
        self.entry = replace(
            entry,
            arguments=entry.arguments[:count],
            results=entry.results[: model.results],
            donations=donations,
        )
        self._weights_on = functools.cache(self._placed)

    def _placed(self, device: Any) -> list[Any]:
        """They are the model's own tensors, unless those lie on another device. `None` asks for NumPy's."""
        tensors = [weight.detach() for weight in self._model.weights.values()]
        return [TorchKind("cpu").to_numpy(x) if device is None else x.to(device) for x in tensors]

    def __call__(self, positional: Sequence[Any], named: Mapping[str, Any]) -> Any:
        model, values = self._model, self._bind(positional, named)
        device = next((x.device for x in values if is_tensor(x)), None)
        if all(map(is_number, values)):
            device = self._device
        results = self._program(*values, *self._weights_on(device))
        results = list(results if isinstance(results, tuple) else [results])[: model.results]
        return results[0] if len(results) == 1 else tuple(results)

    def _bind(self, positional: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
        from torch.utils._pytree import tree_leaves

        model, leaves = self._model, tree_leaves(positional)
        if not named and len(leaves) == len(model.inputs):
            return list(leaves)
        given = dict(zip(model.arguments, leaves, strict=False))
        problems = [f"it got {len(leaves)}"] * (len(leaves) > len(given))
        for key, value in named.items():
            free = (name for name in model.arguments if name not in given)
            # The parts of a list or a dictionary are named after it.
            names = [key] if key in model.arguments else [x for x in free if x.startswith(f"{key.lower()}_")]
            if len(names) != len(parts := tree_leaves(value)) or key in given:
                problems.append(f"{key} is unknown or given twice")
            given.update(zip(names, parts, strict=False))
        missing = (f"{name} is missing" for name in model.inputs if name not in given)
        changed = (
            f"{name} was exported as {value!r}"
            for name, value in model.constants.items()
            if name in given and (type(given[name]) is not type(value) or given[name] != value)
        )
        if (problem := next(itertools.chain(problems, missing, changed), None)) is not None:
            raise Error(f"the model takes {', '.join(model.arguments) or 'no arguments'}, but {problem}")
        return [given[name] for name in model.inputs]
