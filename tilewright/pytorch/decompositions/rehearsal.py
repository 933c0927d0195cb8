"""Asks eager whether it accepts the arguments of each op that we run in its place.

Tracing knows few of the kernels' own checks of types, shapes and numbers. So each distinct call is made once
on small blank tensors, and a complaint counts if it comes again at the real sizes.
"""

import contextlib
import functools
import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch

from tilewright import Error
from tilewright.pytorch.dtypes import ELEMENTS
from tilewright.pytorch.nodes import is_random
from tilewright.pytorch.ops import lowered_ops
from tilewright.pytorch.symbols import SYMBOLIC

Rule = Callable[..., Any]

_SMALL_SIZE = 8
_MOST_ELEMENTS = 2**22
# Tracing checks some of these in full. The others trust their caller, and might stray outside a blank.
_NOT_REHEARSED = ("backward", "unsafe", "strided", "empty", "convolution", "cudnn", "miopen")
_FILLS = (torch.ops.aten.full.default, torch.ops.aten.scalar_tensor.default)


class _UnknownError(Exception):
    """No blank can stand for an argument."""


@dataclass(frozen=True)
class _Blank:
    shape: tuple[int, ...]
    dtype: Any
    device: Any


@dataclass(frozen=True)
class _Number:
    """Tells 1 from 1.0 and True, and a size or a count from an operand."""

    value: Any
    kind: type
    is_size: bool


@dataclass(frozen=True)
class _Call:
    op: Any
    arguments: tuple[tuple[str, Any], ...]

    def leaves(self) -> Iterator[Any]:
        for _, value in self.arguments:
            yield from value if isinstance(value, tuple) else [value]

    def mapped(self, change: Callable[[Any], Any]) -> "_Call":
        def each(value: Any) -> Any:
            return tuple(map(change, value)) if isinstance(value, tuple) else change(value)

        return _Call(self.op, tuple((name, each(value)) for name, value in self.arguments))


class Rehearsal:
    """The calls of one graph. They are noted during tracing and made after it, when no mode is active."""

    def __init__(self) -> None:
        self._calls: dict[_Call, None] = {}
        self._depth = 0

    def watching(self, table: Mapping[Any, Rule]) -> dict[Any, Rule]:
        """`table`, with a note of each call that it decomposes or that has a lowering."""
        whole = dict.fromkeys(lowered_ops(), lambda *_, **__: NotImplemented)
        return {op: self.noting(op, rule) for op, rule in {**whole, **table}.items()}

    def noting(self, op: Any, rule: Rule) -> Rule:
        def noted(*arguments: Any, **keywords: Any) -> Any:
            # The steps of a decomposition are not the program's calls.
            if self._depth == 0 and _is_rehearsed(op):
                with contextlib.suppress(_UnknownError):
                    self._calls[_describe(op, arguments, keywords)] = None
            self._depth += 1
            try:
                return rule(*arguments, **keywords)
            finally:
                self._depth -= 1

        return noted

    def run(self) -> None:
        for call in self._calls:
            if (complaint := _confirmed_complaint(call)) is not None:
                raise Error(f"{call.op} fails on these arguments, as in eager: {complaint}")


@functools.cache
def _is_rehearsed(op: Any) -> bool:
    is_plain = not (op.is_view or op._schema.is_mutable or is_random(op))
    return is_plain and not any(word in op.name() for word in _NOT_REHEARSED)


def _describe(op: Any, arguments: Any, keywords: Any) -> _Call:
    def known(number: Any) -> Any:
        # A hint is the value in this call, and reading it adds no guard.
        value = number.node.hint if isinstance(number, SYMBOLIC) else number
        if not isinstance(value, int | float):
            raise _UnknownError
        return value

    def described(value: Any, is_size: bool) -> Any:
        if isinstance(value, list | tuple):
            return tuple(described(item, is_size) for item in value)
        if isinstance(value, torch.Tensor):
            is_ours = value.dtype in ELEMENTS and value.device.type in ("cpu", "cuda")
            if not is_ours or value.layout != torch.strided or value.is_nested:
                raise _UnknownError
            return _Blank(tuple(map(known, value.shape)), value.dtype, value.device)
        if isinstance(value, (int, float, *SYMBOLIC)):
            return _Number(known(value), type(known(value)), is_size)
        return value

    parameters = op._schema.arguments
    given = {**{p.name: value for p, value in zip(parameters, arguments, strict=False)}, **keywords}
    sizes = {p.name for p in parameters if "int" in str(p.type)}
    call = _Call(op, tuple((name, described(value, name in sizes)) for name, value in given.items()))
    dtypes = {leaf.dtype for leaf in call.leaves() if isinstance(leaf, _Blank)}
    if not dtypes and op not in _FILLS:
        raise _UnknownError
    for parameter in parameters:
        if "number" in str(parameter.type):
            _guard_range(given.get(parameter.name), dtypes | {given.get("dtype")})
    return call


def _guard_range(number: Any, dtypes: set[Any]) -> None:
    """A later call in which a symbolic number no longer fits a type is traced, and so rehearsed, again."""
    for dtype in dtypes.intersection(ELEMENTS) - {torch.bool} if isinstance(number, SYMBOLIC) else ():
        limits = torch.finfo(dtype) if dtype.is_floating_point else torch.iinfo(dtype)
        if limits.max < 2**32 and not isinstance(number, torch.SymBool):
            # Each decision adds a guard. Bytes also take negative numbers down to -255.
            for edge in {int(limits.min), int(limits.max) + 1, -int(limits.max)}:
                bool(number >= edge)


def _shrunk(call: _Call) -> _Call:
    """The call with small sizes, which keep their order and stay equal where they were."""
    sizes = {size for leaf in call.leaves() if isinstance(leaf, _Blank) for size in leaf.shape}
    sizes |= {leaf.value for leaf in call.leaves() if isinstance(leaf, _Number) and leaf.is_size}
    large = sorted(size for size in sizes if size > _SMALL_SIZE)
    small = {size: k for k, size in enumerate(large, _SMALL_SIZE + 1)}

    def shrink(leaf: Any) -> Any:
        if isinstance(leaf, _Blank):
            return replace(leaf, shape=tuple(small.get(size, size) for size in leaf.shape))
        is_size = isinstance(leaf, _Number) and leaf.is_size
        return replace(leaf, value=small.get(leaf.value, leaf.value)) if is_size else leaf

    return call.mapped(shrink)


def _is_affordable(call: _Call) -> bool:
    shapes = [leaf.shape for leaf in call.leaves() if isinstance(leaf, _Blank)]
    shapes = shapes or [tuple(x.value for x in call.leaves() if isinstance(x, _Number) and x.is_size)]
    return sum(map(math.prod, shapes)) <= _MOST_ELEMENTS


def _confirmed_complaint(call: _Call) -> str | None:
    small = _shrunk(call)
    if not _is_affordable(small) or (complaint := _complaint(small)) is None:
        return None
    if _is_affordable(call):
        return _complaint(call)
    return complaint if "not implemented for" in complaint or "without overflow" in complaint else None


def _complaint(call: _Call) -> str | None:
    # Zeros are good positions and ones good divisors. A complaint about both is not about the data.
    complaint = _attempt(call, 0) and _attempt(call, 1)
    # Whether a result can be repeated depends on our kernels, not on eager's.
    return None if complaint is None or "deterministic" in complaint else complaint


def _attempt(call: _Call, fill: int) -> str | None:
    def real(leaf: Any) -> Any:
        if isinstance(leaf, _Blank):
            return torch.full(leaf.shape, fill, dtype=leaf.dtype, device=leaf.device)
        return leaf.value if isinstance(leaf, _Number) else leaf

    with (
        warnings.catch_warnings(action="ignore"),
        torch._C._DisableAutocast(),
        torch._C.DisableTorchFunction(),
    ):
        try:
            call.op(**dict(call.mapped(real).arguments))
        except torch.OutOfMemoryError:
            return None
        except (RuntimeError, IndexError, TypeError, ValueError, OverflowError) as error:
            return str(error).partition("\n")[0]
    return None
