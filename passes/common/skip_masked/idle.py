"""Whether a chunk of keys changes nothing, given the outcome of some conditions for all of its elements."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence

from xdsl.dialects import scf
from xdsl.dialects.builtin import i1
from xdsl.ir import Block, Operation, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.merges import combiner_of
from tilewright.dialects.common.scalar import constant_of, function_of, is_float
from tilewright.passes.analysis.chains import LOWEST
from tilewright.passes.analysis.nests import is_local
from tilewright.passes.analysis.walks import terminator

Known = float | SSAValue
"""A number, or a value that this one equals. What is no known number is taken to be finite."""

_FOLDS: dict[str, Callable[..., float]] = {
    **{"addf": operator.add, "subf": operator.sub, "mulf": operator.mul, "negf": operator.neg},
    **{"maximumf": max, "minimumf": min, "cmpf.olt": operator.lt, "cmpf.oeq": operator.eq},
}
_NEUTRAL = {"addf": 0.0, "mulf": 1.0, "maximumf": -math.inf, "minimumf": math.inf}
_CLAMPS = {"maximumf": LOWEST, "minimumf": -LOWEST}
_EXACT = (0.0, 1.0, math.inf, -math.inf)
"""Only these are passed on, since no type rounds them."""


def is_idle(loop: scf.ForOp, outcomes: Mapping[SSAValue, float]) -> bool:
    body, evaluation = loop.body.block, _Evaluation(outcomes)
    evaluation.run(body)
    following = map(evaluation.of, terminator(body).operands)
    return all(new is old for new, old in zip(following, body.args[1:], strict=True))


class _Evaluation:
    def __init__(self, outcomes: Mapping[SSAValue, float]) -> None:
        self._known: dict[SSAValue, Known] = {test: float(outcome) for test, outcome in outcomes.items()}

    def of(self, value: SSAValue) -> Known:
        constant = constant_of(value)
        return self._known.get(value, value) if constant is None else float(constant)

    def run(self, block: Block) -> None:
        for op in block.ops:
            if isinstance(op, tix.ForOp | tix.ReduceOp):
                self.run(op.block)
            if isinstance(op, tix.StoreOp) and isinstance(stored := self.of(op.value), float):
                self._known[op.target] = stored
            elif len(op.results) == 1 and (result := self._result(op)) is not None:
                self._known.setdefault(op.results[0], result)

    def _result(self, op: Operation) -> Known | None:
        if isinstance(op, tix.LoadOp):
            return self._known.get(op.source) if is_local(op.source) else None
        if isinstance(op, tix.ReduceOp):
            term, neutral = (
                terminator(op.block).operands[0],
                _NEUTRAL.get(combiner_of(op.merge.block, 0) or ""),
            )
            return neutral if self.of(term) == self.of(op.identities[0]) == neutral else None
        if (function := function_of(op)) is None:
            return None
        arguments = list(map(self.of, op.operands))
        if function == "select":
            return arguments[1 if arguments[0] else 2] if isinstance(arguments[0], float) else None
        if not is_float(op.operands[0].type):
            return logic(function, arguments) if op.operands[0].type == i1 else None
        result = _arithmetic(function, arguments)
        return result if not isinstance(result, float) or result in _EXACT else None


def logic(function: str | None, arguments: Sequence[object]) -> float | None:
    """A function of conditions, if those that are numbers settle it."""
    numbers = [bool(x) for x in arguments if isinstance(x, int | float)]
    if function in ("andi", "ori") and (function == "ori") in numbers:
        return float(function == "ori")
    if len(numbers) < len(arguments) or function not in ("andi", "ori", "xori", "uitofp"):
        return None
    return float(numbers[0] != numbers[1] if function == "xori" else numbers[0])


def _arithmetic(function: str, arguments: list[Known]) -> Known | None:
    first, last, numbers = arguments[0], arguments[-1], [x for x in arguments if isinstance(x, float)]
    if len(numbers) == len(arguments):
        if function in ("exp", "exp2"):
            return {0.0: 1.0, -math.inf: 0.0}.get(numbers[0])
        if function in ("extf", "truncf", "narrow"):
            return first
        if function == "divf":
            return numbers[0] / numbers[1] if numbers[1] else None
        return float(_FOLDS[function](*numbers)) if function in _FOLDS else None
    if function == "subf" and first is last:
        return 0.0
    # While a running maximum is still below the lowest number, its totals are 0 and no repair changes them.
    if _NEUTRAL.get(function) in numbers or _CLAMPS.get(function) in numbers:
        return last if isinstance(first, float) else first
    if (function == "mulf" and 0.0 in numbers) or (function == "divf" and first == 0.0):
        return 0.0
    if function in ("addf", "subf") and numbers and math.isinf(numbers[0]):
        return -numbers[0] if function == "subf" and isinstance(last, float) else numbers[0]
    return None
