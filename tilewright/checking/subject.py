"""One function under check: its inputs, and what it gave for them when it last ran."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, cast

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from tilewright.checking.blame import locate_fault
from tilewright.checking.comparison import Difference, first_difference
from tilewright.checking.inputs import generate_inputs
from tilewright.checking.leeway import Leeway
from tilewright.diagnostics import location_of
from tilewright.dialects import tile
from tilewright.dialects.common.buffers import is_buffer, layout_of
from tilewright.dtypes import Array
from tilewright.errors import Error, Location
from tilewright.reference.interpreter import evaluate
from tilewright.reference.machine import Probe, Variant
from tilewright.reference.values import Unsupported, Value
from tilewright.runtime.layouts import span_of

_LONG_AXIS = 1024
_FEW_TRIPS = Variant(most_trips=200)
"""Generated inputs that make a loop run longer count as not valid."""
_ROUNDING_ADVICE = "; if the pass is meant to round differently, give its class `changes_rounding = True`"


class Mismatch(NamedTuple):
    description: str
    location: Location | None
    arguments: list[Array]


@dataclass
class _Sample:
    arguments: list[Array]
    expected: list[Value]
    leeways: dict[bool, Leeway] = field(default_factory=dict)

    @property
    def longest_axis(self) -> int:
        return max((size for array in self.arguments for size in array.shape), default=0)


class Subject:
    """Follows a function from pass to pass. Each version must be in a module that no longer changes."""

    def __init__(self, function: FuncOp, inputs: Sequence[Array] | None) -> None:
        self.function = self._original = function
        """As it was when its results were last found right."""
        self.most_variants = 1
        module = cast(ModuleOp, function.parent_op())
        if inputs is None:
            candidates = list(generate_inputs(module, function, partial(_defined_results, function)))
        else:
            candidates = [list(inputs)]
        self._samples = [self._sample(arguments, function) for arguments in candidates]

    @property
    def sample_count(self) -> int:
        return len(self._samples)

    @property
    def first_arguments(self) -> list[Array]:
        return self._samples[0].arguments

    def _sample(self, arguments: Sequence[Array], function: FuncOp) -> _Sample:
        """Runs the last good function on arguments that suit the layouts of `function`."""
        arguments = _laid_out(arguments, function)
        return _Sample(arguments, _run(self.function, arguments))

    def advance(self, after: FuncOp, any_rounding: bool, hides_nans: bool) -> Mismatch | None:
        """Compares `after` with the last good function, and takes it in its place if they agree."""
        if len(after.args) == len(self.function.args) and _layouts(after) != _layouts(self.function):
            self._samples = [self._sample(sample.arguments, after) for sample in self._samples]
        for sample in self._samples if hides_nans else ():
            sample.expected = list(map(_with_open_nans, sample.expected))
        variants, results = _variants(after), []
        # The narrowest blocks would take a long row in hundreds of steps, and show nothing new.
        short = [sample for sample in self._samples if sample.longest_axis <= _LONG_AXIS]
        for variant, description in variants:
            for sample in self._samples if variant.configuration is None else short or self._samples:
                try:
                    found = _run(after, sample.arguments, variant)
                except Unsupported:
                    raise
                except Error as error:
                    problem = f"it now fails{description}: {error.message}"
                    return Mismatch(problem, error.location, sample.arguments)
                if (difference := self._difference(sample, found, any_rounding)) is not None:
                    location = self._locate(after, sample, variant, difference)
                    if not any_rounding and self._difference(sample, found, any_rounding=True) is None:
                        description += _ROUNDING_ADVICE
                    return Mismatch(difference.description + description, location, sample.arguments)
                results.append(found)
        for sample, found in zip(self._samples, results, strict=False):
            sample.expected = found
        self.function, self.most_variants = after, max(self.most_variants, len(variants))
        return None

    def compare_code(self, run: Callable[[Sequence[Array]], list[Array]]) -> Mismatch | None:
        """Compares emitted code, whose math functions round in their own way, with the last good function."""
        for sample in self._samples:
            try:
                found = list(map(Value, run(sample.arguments)))
            except Error as error:
                location = error.location or location_of(self.function)
                return Mismatch(f"it fails: {error.message}", location, sample.arguments)
            if (difference := self._difference(sample, found, any_rounding=True)) is not None:
                location = self._locate(self.function, sample, Variant(), difference)
                return Mismatch(difference.description, location, sample.arguments)
        return None

    def _difference(self, sample: _Sample, found: list[Value], any_rounding: bool) -> Difference | None:
        def leeway_of(function: FuncOp) -> Leeway:
            return Leeway(partial(_run, function, sample.arguments, Variant()), any_rounding)

        def leeways() -> Iterator[Leeway]:
            # The original is quick to run and serves all passes. What it leaves unexplained is rare.
            if any_rounding not in sample.leeways:
                sample.leeways[any_rounding] = leeway_of(self._original)
            yield sample.leeways[any_rounding]
            if self.function is not self._original:
                yield leeway_of(self.function)

        return first_difference(sample.expected, found, leeways())

    def _locate(
        self, after: FuncOp, sample: _Sample, variant: Variant, difference: Difference
    ) -> Location | None:
        def run(function: FuncOp, probe: Probe) -> object:
            return _run(function, sample.arguments, variant, probe)

        return locate_fault(self.function, after, difference.result, run)


def _run(
    function: FuncOp, arguments: Sequence[Array], variant: Variant | None = None, probe: Probe | None = None
) -> list[Value]:
    return evaluate(cast(ModuleOp, function.parent_op()), function, arguments, variant or Variant(), probe)


def _with_open_nans(result: Value) -> Value:
    nans = np.asarray(result.data != result.data)
    return Value(result.data, nans if result.poison is None else nans | result.poison)


def _defined_results(function: FuncOp, arguments: Sequence[Array]) -> list[Array]:
    return [result.data for result in _run(function, _laid_out(arguments, function), _FEW_TRIPS)]


def _variants(function: FuncOp) -> list[tuple[Variant, str]]:
    """The one that a launch would choose comes first."""
    counts = [len(kernel.configurations) for kernel in tile.kernels_in(function)]
    configurations = [None, *(range(max(counts)) if max(counts, default=1) > 1 else ())]
    has_fallback = any(isinstance(op, tile.TryDescriptorsOp) for op in function.walk())
    return [
        (
            Variant(number, descriptors),
            ("" if number is None else f" in block configuration {number}")
            + ("" if descriptors else " without tensor descriptors"),
        )
        for descriptors in ((True, False) if has_fallback else (True,))
        for number in configurations
    ]


def _layouts(function: FuncOp) -> list[tuple[int | None, ...] | None]:
    return [layout_of(value.type) if is_buffer(value.type) else None for value in function.args]


def _laid_out(arguments: Sequence[Array], function: FuncOp) -> list[Array]:
    """The arguments with the strides that their types fix. Elements that share a place become equal."""
    results = list(arguments)
    for number, (array, layout) in enumerate(zip(arguments, _layouts(function), strict=False)):
        if layout is None or len(layout) != array.ndim or not array.size:
            continue
        strides, span = list(layout), span_of(array.shape, [abs(stride or 0) for stride in layout])
        for axis in (axis for axis in reversed(range(array.ndim)) if layout[axis] is None):
            strides[axis], span = span, span * array.shape[axis]
        steps = [cast(int, stride) * array.itemsize for stride in strides]
        if min(steps, default=0) >= 0:
            storage = np.zeros(span * array.itemsize, np.uint8)
            results[number] = np.ndarray(array.shape, array.dtype, storage.data, strides=steps)
            results[number][...] = array
    return results
