"""Grows a program line by line, running it in eager to learn shapes and which values are exact."""

import random
import re
import warnings
from dataclasses import replace

import torch

from generated.pytorch.inputs import draw_inputs
from generated.pytorch.program import Line, Program, magnitude
from generated.pytorch.steps import steps_for

_MOST_ELEMENTS = 100_000
_LARGEST_TERM = 1e30
"""Beyond this the order of a sum decides whether it overflows."""
_HALVES = (torch.float16, torch.bfloat16)


class Unsuitable(Exception):
    """Eager cannot run a line, or its result would be open to more than rounding."""


class Overflows(Exception):
    """Eager refuses a number of the last line, and so must the backend."""


class Writer:
    def __init__(self, rng, program, device):
        self.device = device
        self.rng, self.program, self.backward = rng, program, program.backward
        self.results, self.inexact = [], set()
        self._evaluate()

    def _evaluate(self):
        self.runs = [
            self.program.run(self.program.arguments(call)) for call in range(len(self.program.calls))
        ]

    def tensor(self, exact=False, like=None, distinct=False):
        names = [name for name in self.runs[0] if re.fullmatch(r"v\d+", name)]
        names = [name for name in names if not (exact and name in self.inexact)]
        names = [
            n for n in names if like is None or all(run[n].shape == run[like].shape for run in self.runs)
        ]
        names = [name for name in names if not distinct or self._is_distinct(name)]
        if not names:
            raise Unsuitable
        return names[int(len(names) * self.rng.random() ** 0.6)]

    def _is_distinct(self, name):
        """Whether no function of it is likely to have two maxima within rounding of each other."""
        values = [run[name] for run in self.runs]
        spread = all(0.1 < magnitude(x) < 6 and x.unique().numel() > 0.99 * x.numel() for x in values)
        return spread and name in self.program.parameters and values[0].dtype not in _HALVES

    def rank(self, name):
        return self.runs[0][name].dim()

    def axis(self, name):
        return self.rng.randrange(max(1, self.rank(name)))

    def is_float(self, name):
        return self.runs[0][name].is_floating_point()

    def is_half(self, name):
        return self.runs[0][name].dtype in _HALVES

    def add(self, expression, kind=None, moves=False, mutates=None):
        """`kind` says how the op rounds. One that only `moves` elements does not."""
        operands = tuple(dict.fromkeys(re.findall(r"\bv\d+\b", expression)))
        name = f"v{len(self.program.parameters) + len(self.program.lines) + 10}"
        before = [[run[operand].detach().clone() for operand in operands] for run in self.runs]
        line = Line(name, expression, operands)
        if mutates and any(0 in run[mutates].stride() or not run[mutates].numel() for run in self.runs):
            raise Unsuitable
        try:
            values = [eval(expression, run) for run in self.runs]
        except Exception as error:
            if "without overflow" in str(error) and self.rng.random() < 0.3:
                self.program = replace(self.program, lines=(*self.program.lines, line))
                raise Overflows(name) from None
            raise Unsuitable from error
        roundings = {
            _rounding("moves" if moves else kind, *pair) for pair in zip(values, before, strict=True)
        }
        # An exact op rounds otherwise once its operands differ.
        is_open = kind in ("rounded", "cast") and not self.inexact.isdisjoint(operands)
        line = replace(line, rounding="own" if is_open else max(roundings))
        self.program = replace(self.program, lines=(*self.program.lines, line))
        for run, value in zip(self.runs, values, strict=True):
            run[name] = value
        if line.rounding != "exact" or (kind != "certain" and not self.inexact.isdisjoint(operands)):
            self.inexact.update(self._sharing_storage(name))
        return name

    def _sharing_storage(self, name):
        def shares(other):
            return any(torch._C._is_alias_of(run[name], run[other]) for run in self.runs)

        return [other for other in self.runs[0] if re.fullmatch(r"v\d+", other) and shares(other)]

    def attempt(self, step):
        saved = self.program, list(self.results), set(self.inexact)
        try:
            step(self)
            if self.backward:
                self._differentiate()
        except Unsuitable:
            self.program, self.results, self.inexact = saved
            self._evaluate()

    def _differentiate(self):
        """A write may spoil what an earlier line saved."""
        values = [x for x in self.runs[0].values() if torch.is_tensor(x) and x.requires_grad]
        try:
            torch.autograd.grad([x.sum() for x in values], values[:1], retain_graph=True, allow_unused=True)
        except RuntimeError as error:
            raise Unsuitable from error


def _rounding(kind, value, operands):
    if not torch.is_tensor(value) or value.numel() > _MOST_ELEMENTS or value.dim() > 5:
        raise Unsuitable
    if not value.is_floating_point() or kind in ("moves", "cast", "certain"):
        return "exact"
    largest, is_half = max(map(magnitude, operands)), value.dtype in _HALVES
    # A fused half may stay in f32, where it does not overflow.
    if is_half and value.isinf().any() and not any(x.isinf().any() for x in operands):
        raise Unsuitable
    if kind == "rounded":
        return "own" if is_half else "exact"
    if kind in ("sum", "terms") and max(largest, magnitude(value)) > _LARGEST_TERM:
        raise Unsuitable
    if kind == "sum":
        is_whole = all(torch.equal(x.double(), x.double().round()) for x in operands)
        return "exact" if is_whole and not is_half and largest * operands[-1].numel() < 2**24 else "terms"
    if kind == "product" and (is_half or not value.isfinite().all()):
        raise Unsuitable
    # Eager takes the spread of a whole tensor from a rounded mean.
    if kind == "spread" and value.numel() == 1:
        if operands[0].unique().numel() == 1:
            raise Unsuitable
        return "terms"
    # Constant data has exactly no spread, so that noise is relative too.
    return kind if kind in ("terms", "function") else "own"


def program_for(seed, device="cpu"):
    rng = random.Random(seed)
    dynamic, backward = rng.random() < 0.25, rng.random() < 0.25
    start = Program(*draw_inputs(rng, dynamic, backward), dynamic=dynamic, backward=backward)
    writer = Writer(rng, start, device)
    length = rng.randint(3, 10)
    with warnings.catch_warnings(action="ignore"):
        try:
            while len(writer.program.lines) < length:
                writer.attempt(rng.choice(steps_for(seed)))
        except Overflows as last:
            return replace(writer.program, results=(str(last),))
    lines = writer.program.lines
    used = {name for line in lines for name in line.operands}
    results = [line.name for line in lines if line.name not in used or rng.random() < 0.15]
    return replace(writer.program, results=tuple(dict.fromkeys([*results, *writer.results])))
