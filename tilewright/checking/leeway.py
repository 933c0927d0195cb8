"""Measures how far each element of a result may move without any pass being wrong.

The program runs again with a small random error in every step whose rounding is open. How far an element
then moves accounts for cancellation, long sums and near ties, which no fixed tolerance does.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation

from tilewright.dialects import tix
from tilewright.dialects.common.custom import HasMeaning
from tilewright.dialects.common.scalar import TRANSCENDENTALS, function_of, words
from tilewright.dialects.upstream.structured import as_structured
from tilewright.dtypes import Array, DType
from tilewright.errors import Error
from tilewright.reference.machine import Datum, Handler, Machine, Probe
from tilewright.reference.rounding import limits_of
from tilewright.reference.values import Value

TRIALS = 14
"""A comparison that rounding decides goes the other way in about half of them."""
_MARGIN = 4
_ULPS, _HALF_ULPS = 16, 1.5
"""The largest error that a step gets, in f32 and f64 and in the 16-bit types."""

_ACCUMULATING = words("addf mulf fma")
_INEXACT = TRANSCENDENTALS | words(
    "addf subf mulf divf fma sqrt rsqrt narrow silu gelu gelu_tanh softplus fpowi"
)


class Leeway:
    """For one list of arguments. `run` interprets the program on them with a probe.

    With `any_rounding`, any inexact op may round differently; without, only the order of reductions is open.
    """

    def __init__(self, run: Callable[[Probe | None], list[Value]], any_rounding: bool) -> None:
        self._run, self._any_rounding = run, any_rounding
        self._exact = [result.data for result in run(None)]
        self.bounds = [np.zeros(result.shape) for result in self._exact]
        """For each element, the difference that is allowed so far. Infinity allows anything."""
        self._trials = 0

    def widen(self) -> bool:
        """Runs one more trial, unless all have run."""
        if self._trials == TRIALS:
            return False
        self._trials += 1
        try:
            results = self._run(_Noise(self._trials, self._any_rounding))
        except Error:
            return True  # An index that was computed from floats has left its range.
        for number, (exact, noisy) in enumerate(zip(self._exact, results, strict=True)):
            if exact.shape == noisy.data.shape:
                self.bounds[number] = np.maximum(self.bounds[number], _MARGIN * distance(exact, noisy.data))
        return True


def distance(first: Array, second: Array) -> Array:
    """0 for equal elements, tiny for zeros of unlike sign, and infinite for integers or kinds that differ."""
    if first.dtype.kind in "biu":
        return np.where(first == second, 0.0, np.inf)
    with np.errstate(all="ignore"):
        a, b = first.astype(np.float64), second.astype(np.float64)
        signs = np.where(np.signbit(a) == np.signbit(b), 0.0, np.finfo(np.float64).smallest_subnormal)
        gap = np.where(a == b, signs, np.abs(a - b))
        return np.where(np.isnan(a) & np.isnan(b), 0.0, np.where(np.isnan(gap), np.inf, gap))


class _Noise:
    """A probe that disturbs results."""

    def __init__(self, trial: int, any_rounding: bool) -> None:
        self._random = np.random.default_rng(trial)
        self._any_rounding = any_rounding
        self._avoids_overflow = trial % 2 == 0

    def __call__(self, op: Operation, handler: Handler) -> Handler:
        function = function_of(op)

        def disturbing(machine: Machine, op: Operation, operands: list[Any]) -> Sequence[Datum]:
            if function is None:
                return handler(machine, op, [self._disturb_terms(operand) for operand in operands])
            (result,) = handler(machine, op, operands)
            assert isinstance(result, Value)
            inputs = [operand.data for operand in operands]
            if function in ("fptosi", "fptoui"):
                data = self._scramble_unspecified(inputs[0], result.data)
            else:
                data = self._disturb(function, inputs, result.data, self._any_rounding or _is_in_merge(op))
            return [Value(data, result.poison)]

        is_open = isinstance(op, HasMeaning) or _accumulates(op)
        return disturbing if is_open or function in _INEXACT | {"fptosi", "fptoui"} else handler

    def _errors(self, dtype: DType, shape: tuple[int, ...]) -> Array:
        return np.asarray(self._random.uniform(-1, 1, shape) * (_HALF_ULPS if dtype.itemsize == 2 else _ULPS))

    def _disturb_terms(self, operand: Any) -> Any:
        """Each term gets its own error, for sums that cancel, and a shared one, for those that do not."""
        if not isinstance(operand, Value) or (data := operand.data).dtype.kind in "biu":
            return operand
        errors = self._errors(data.dtype, data.shape) + self._errors(data.dtype, ())
        factors = 1 + errors * float(limits_of(data.dtype).eps)
        return Value(np.asarray(data.astype(np.float64) * factors).astype(data.dtype), operand.poison)

    def _disturb(self, function: str, inputs: Sequence[Array], result: Array, rounds: bool) -> Array:
        limits, wide = limits_of(result.dtype), result.astype(np.float64)
        ordinary = np.ones(result.shape, np.bool_)
        for operand in inputs:
            ordinary &= np.isfinite(operand) & (operand != 0)
        if rounds:
            # These are computed from `1 + erf` or the like, whose error does not shrink with the result.
            scale = np.abs(inputs[0].astype(np.float64) if function.startswith("gelu") else wide)
            underflows = ordinary & (function not in ("addf", "subf"))
            ulp = scale * float(limits.eps) + underflows * float(limits.smallest_subnormal)
            moved = wide + ulp * self._errors(result.dtype, result.shape)
            wide = np.where(np.isfinite(moved) & (ulp != 0), moved, wide)
        if rounds and self._avoids_overflow:
            wide = np.where(np.isinf(wide) & ordinary, np.copysign(float(limits.max), wide), wide)
            if function in ("exp", "exp2"):
                wide = np.where(wide < float(limits.tiny), 0.0, wide)
        # The sign of a computed NaN is the hardware's choice.
        wide = np.where(np.isnan(wide), np.copysign(np.nan, self._random.uniform(-1, 1)), wide)
        return np.asarray(wide).astype(result.dtype)

    def _scramble_unspecified(self, given: Array, result: Array) -> Array:
        """The interpreter gives 0 for a float that does not fit its integer type, and hardware anything."""
        unspecified = (result == 0) & ~(np.abs(given.astype(np.float64)) < 1)
        anything = self._random.integers(-(1 << 63), 1 << 63, result.shape) >> self._random.integers(64)
        return np.where(unspecified, (anything & 1 if result.dtype == np.bool_ else anything), result).astype(
            result.dtype
        )


def _is_in_merge(op: Operation) -> bool:
    parent = op.parent_op()
    return parent is not None and getattr(parent, "merge", None) is op.parent_region()


def _accumulates(op: Operation) -> bool:
    """Whether `op` adds or multiplies floats in an open order, without a merge region to show for it."""
    if (structured := as_structured(op)) is not None:
        functions = map(function_of, op.walk())
        return any(structured.reduction) and not _ACCUMULATING.isdisjoint(functions)
    if isinstance(op, tix.ScatterOp):
        return op.combiner in _ACCUMULATING
    return op.name == "tile.dot" or op.properties.get("atomic") == StringAttr("addf")
