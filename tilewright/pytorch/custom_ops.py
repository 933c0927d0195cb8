"""Lowerings that users give their own ops."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from tilewright import Error
from tilewright.builder import Scalar, Tensor
from tilewright.plugged import blaming
from tilewright.pytorch.dtypes import ELEMENTS
from tilewright.pytorch.ops.registry import RULES, LowerT, Rule
from tilewright.pytorch.values import Context, Result, Value


def lowering(name: str, when: Callable[..., Any] | None = None) -> Callable[[LowerT], LowerT]:
    """Makes a function the lowering of a custom op, such as "mylib::scale" or "mylib::scale.overload".

    It takes a builder `Function` and then the op's arguments, with a `Tensor` for each tensor, and gives the
    results. `when` takes the arguments as fake tensors; where it is false, the op runs in eager.
    """
    namespace, _, rest = name.partition("::")
    packet, _, overload = rest.partition(".")
    op = getattr(getattr(getattr(torch.ops, namespace), packet, None), overload or "default", None)
    if op is None or namespace in ("aten", "prims", "tilewright"):
        raise Error(f"expected the name of a custom op that is defined, as in 'mylib::scale', found {name!r}")
    if any(x.alias_info is not None for x in (*op._schema.arguments, *op._schema.returns)):
        raise Error(f"'{name}' changes or returns its arguments, so it cannot have a lowering")

    def register(build: LowerT) -> LowerT:
        def lower(c: Context, *arguments: Any, **named: Any) -> Any:
            # The copies cost nothing once they are fused.
            given, by_name = tree_map_only(
                Value, lambda x: c.f.compute(x.shape, lambda *at: x.at(at)), (arguments, named)
            )
            with blaming(f"the lowering of '{name}' failed", build):
                found = build(c.f, *given, **by_name)
            tensors = list(found) if isinstance(found, list | tuple) else [found]
            if len(tensors) != len(c.results) or not all(isinstance(x, Tensor) for x in tensors):
                raise Error(
                    f"expected the lowering of '{name}' to give {len(c.results)} Tensors, found {found!r}"
                )
            values = [_as_result(c, name, *pair) for pair in zip(tensors, c.results, strict=True)]
            return values[0] if [str(x.type) for x in op._schema.returns] == ["Tensor"] else values

        RULES[str(op)] = Rule(lower, when)
        return build

    return register


def _as_result(c: Context, name: str, tensor: Tensor, result: Result) -> Value:
    problem = f"the lowering of '{name}' gives another type or shape than its fake implementation"
    if tensor.dtype != ELEMENTS[result.dtype] or len(tensor.shape) != len(result.shape):
        raise Error(f"{problem}: {tensor.dtype} of rank {len(tensor.shape)}")
    for found, wanted in zip(tensor.shape, result.shape, strict=True):
        if isinstance(found, Scalar) or isinstance(wanted, Scalar):
            c.f.require(c.f.scalar(found, "index") == wanted, problem)
        elif found != wanted:
            raise Error(f"{problem}: the size {found} for {wanted}")
    if list(result.order) != sorted(result.order):
        tensor = c.f.compute(result.physical(result.shape), lambda *at, x=tensor: x[result.logical(at)])
    return result.held_in(tensor)
