"""Compiles JAX functions, and programs into functions of JAX arrays."""

import functools
import os
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tilewright.driver.translation import Request
from tilewright.errors import Error
from tilewright.program import request_for, translate_with_remarks
from tilewright.runtime import xla_calls
from tilewright.runtime.jax_calls import JaxFunction
from tilewright.runtime.jax_triton import TritonFunction
from tilewright.runtime.loading import file_of
from tilewright.runtime.packages import require
from tilewright.runtime.pallas import PallasFunction

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

__all__ = ["JaxFunction", "compile", "jit"]


def compile(
    source: "str | os.PathLike[str] | ModuleOp",
    target: str = "cuda",
    entry: str | None = None,
    emulate: bool = False,
    checks: bool = True,
) -> JaxFunction:
    """Compiles one function of an MLIR module. `source` and `entry` are as for `tilewright.compile`.

    `target` is "cuda", whose kernels run through `jax_triton.triton_call`, or "pallas".
    `emulate` runs Pallas in interpret mode.
    `checks=False` leaves a check that fails in a kernel unreported. No bad access is made either way.
    """
    if target not in ("cuda", "pallas"):
        raise Error(f"JAX cannot call the target {target!r}: choose cuda or pallas")
    if emulate and target == "cuda":
        raise Error("jax-triton has no emulation: without a GPU, choose the target pallas with emulate=True")
    # jax-triton 0.3 cannot pass a tensor descriptor.
    return _function(replace(request_for(source, target, entry), tma="never"), emulate, checks)


def _function(request: Request, emulate: bool, checks: bool) -> JaxFunction:
    require("jax", "jax" if request.target == "cuda" else "pallas", "tilewright.jax.compile")
    translation = translate_with_remarks(request)
    emitted, entry = translation.emitted, translation.entry
    function = (
        PallasFunction(emitted, entry, file_of(emitted), emulate, checks)
        if request.target == "pallas"
        else TritonFunction(emitted, entry, file_of(emitted), checks)
    )
    return function.made_by(_function, request, emulate, checks)


_is_inside_jit = ContextVar("is_inside_jit", default=False)


def jit(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Stands where `jax.jit` would, and takes its options. Tilewright compiles what `function` computes.

    It runs on JAX's default backend, which is a CPU or, through jax-triton, an NVIDIA GPU.
    """
    if function is None:
        return functools.partial(jit, **options)
    jax = require("jax", "stablehlo", "tilewright.jax.jit")

    @functools.wraps(function)
    def through_us(*arguments: Any, **named: Any) -> Any:
        # Traced without arguments, it has every array that it reads among its constants.
        token = _is_inside_jit.set(True)
        try:
            traced, shapes = jax.make_jaxpr(lambda: function(*arguments, **named), return_shape=True)()
        finally:
            _is_inside_jit.reset(token)
        results = _transformable(jax, lambda *arrays: jax.core.eval_jaxpr(traced.jaxpr, arrays))(
            *traced.consts
        )
        return jax.tree.unflatten(jax.tree.structure(shapes), results)

    ours, plain = jax.jit(through_us, **options), jax.jit(function, **options)

    @functools.wraps(function)
    def call(*arguments: Any, **named: Any) -> Any:
        return (plain if _is_inside_jit.get() else ours)(*arguments, **named)

    return call


def _transformable(jax: Any, flat: Callable[..., Sequence[Any]]) -> Any:
    """`flat` takes and gives arrays. `vmap` of it compiles another program, and derivatives are XLA's."""
    batchable = jax.custom_batching.custom_vmap(functools.partial(_call_compiled, jax, flat))

    @batchable.def_vmap  # type: ignore[untyped-decorator]
    def _(size: int, is_batched: Sequence[bool], *arrays: Any) -> Any:
        mapped = jax.vmap(flat, tuple(0 if batched else None for batched in is_batched), axis_size=size)
        results = _transformable(jax, mapped)(*arrays)
        return results, [True] * len(results)

    differentiable = jax.custom_jvp(batchable)
    differentiable.defjvp(lambda primals, tangents: jax.jvp(flat, primals, tangents))
    return differentiable


def _call_compiled(jax: Any, flat: Callable[..., Sequence[Any]], *arrays: Any) -> list[Any]:
    def kinds_of(values: Sequence[Any]) -> list[Any]:
        """The generator of each key, and `None` for other arrays."""
        return [
            jax.random.key_impl(x)
            if jax.dtypes.issubdtype(jax.typeof(x).dtype, jax.dtypes.prng_key)
            else None
            for x in values
        ]

    def as_data(values: Sequence[Any]) -> list[Any]:
        return [
            x if kind is None else jax.random.key_data(x)
            for x, kind in zip(values, kinds_of(values), strict=True)
        ]

    def wrapped(data: Sequence[Any], kinds: Sequence[Any]) -> list[Any]:
        return [
            x if kind is None else jax.random.wrap_key_data(x, impl=kind)
            for x, kind in zip(data, kinds, strict=True)
        ]

    def on_data(*given: Any) -> list[Any]:
        found = flat(*wrapped(given, kinds_of(arrays)))
        results[:] = kinds_of(found)
        return as_data(found)

    data, results = as_data(arrays), list[Any]()
    models = [jax.ShapeDtypeStruct(x.shape, x.dtype, weak_type=x.weak_type) for x in map(jax.typeof, data)]
    lowered = jax.jit(on_data, keep_unused=True).lower(*models)
    if not results:
        return []
    text = lowered.as_text(debug_info=True)
    if jax.default_backend() == "gpu":
        found = compile(text)(*data)
        return wrapped(found if isinstance(found, tuple) else [found], results)
    translation = translate_with_remarks(request_for(text, "cpu", None))
    return wrapped(xla_calls.traceable(translation.emitted, translation.entry)(*data), results)
