"""Tells which accumulators of a linalg body may be reordered, by what the body does to them."""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Block, Operation, OpResult, SSAValue

from tilewright.dialects.building.merges import BEATS
from tilewright.dialects.common.scalar import bit_width, definition, integer_of, is_float
from tilewright.dialects.tix.memory import COMBINERS
from tilewright.passes.analysis.walks import backward_slice, inputs_of, terminator


@dataclass(frozen=True)
class Fold:
    """`accumulator = combiner(accumulator, term)`, for the output at `output`."""

    output: int
    combiner: str
    term: SSAValue
    negated: bool = False


@dataclass(frozen=True)
class PositionFold:
    """An accumulator that takes `term` whenever the extremum `of` takes a new value."""

    output: int
    of: Fold
    term: SSAValue
    ties_to_lowest: bool
    """Whether a tie with the initial value goes to the lower position, rather than to the initial one."""


@dataclass(frozen=True)
class Folds:
    values: list[Fold]
    positions: list[PositionFold]
    independent_ops: list[Operation]
    """The ops of the body that do not depend on any accumulator."""


def find_folds(body: Block, accumulators: Sequence[SSAValue], reduced_loops: Sequence[int]) -> Folds | None:
    """`None` if some accumulator has to be updated in order."""
    carried = set(accumulators)
    independent = []
    for op in list(body.ops)[:-1]:
        if carried.isdisjoint(inputs_of(op)):
            independent.append(op)
        elif op.regions or not op.results or op.name == "tensor.extract":
            return None
        else:
            carried.update(op.results)
    updates = terminator(body).operands

    def inputs(output: int) -> list[SSAValue]:
        ops = [
            op for op in backward_slice([updates[output]], body) if op.results and op.results[0] in carried
        ]
        used = dict.fromkeys(value for op in ops for value in op.operands)
        return [v for v in used if v in accumulators or (v not in carried and not _is_flag(v))]

    folds: dict[int, Fold] = {}
    for output, accumulator in enumerate(accumulators):
        function, arguments = definition(updates[output])
        terms = [value for value in inputs(output) if value is not accumulator]
        if len(arguments) == 2 and accumulator in arguments:
            term = arguments[arguments[0] is accumulator]
            if term not in carried and function in COMBINERS:
                folds[output] = Fold(output, function, term)
            elif term not in carried and function in ("subf", "subi") and arguments[0] is accumulator:
                folds[output] = Fold(output, function.replace("sub", "add"), term, negated=True)
        elif len(terms) == 1 and terms[0] not in carried and terms[0].type == accumulator.type:
            extremum = _selected_extremum(updates[output], accumulator, terms[0])
            if extremum is not None:
                folds[output] = Fold(output, extremum, terms[0])

    positions = []
    for output in [output for output in range(len(accumulators)) if output not in folds]:
        for fold in [fold for fold in folds.values() if fold.combiner in BEATS]:
            known = (accumulators[output], accumulators[fold.output], fold.term)
            terms = [value for value in inputs(output) if value not in known]
            if (
                len(terms) != 1
                or terms[0] in carried
                or is_float(terms[0].type)
                or terms[0].type != known[0].type
            ):
                continue
            follows = _position_test(updates[output], fold.combiner, (*known, terms[0]))
            if follows(later=True) and (follows(later=False) or _counts_up(terms[0], reduced_loops)):
                positions.append(PositionFold(output, fold, terms[0], follows(later=False)))
                break
        else:
            return None
    return Folds(list(folds.values()), positions, independent)


def _is_flag(value: SSAValue) -> bool:
    """Whether this is a condition that `_evaluate` computes from the values under test."""
    function, arguments = definition(value)
    self_comparison = function is not None and function.startswith("cmpf") and arguments[0] is arguments[1]
    return self_comparison or (bit_width(value.type) == 1 and integer_of(value) is not None)


def _counts_up(value: SSAValue, reduced_loops: Sequence[int]) -> bool:
    function, arguments = definition(value)
    if function in ("index_cast", "index_castui") and bit_width(value.type) >= 32:
        value = arguments[0]
    if not isinstance(value, OpResult) or value.op.name != "linalg.index":
        return False
    return list(reduced_loops) == [cast(IntegerAttr, value.op.properties["dim"]).value.data]


# Comparisons and selects see only how their inputs are ordered, so one case per order is a proof.
def _samples(value: SSAValue) -> list[tuple[Any, ...]]:
    return list(itertools.product((1.0, 2.0, math.nan) if is_float(value.type) else (-1, 1, 2), repeat=2))


def _wins(extremum: str, challenger: Any, holder: Any) -> bool:
    if math.isnan(challenger) or math.isnan(holder):
        return not math.isnan(holder)
    return _compare(BEATS[extremum], challenger, holder)


def _selected_extremum(update: SSAValue, accumulator: SSAValue, term: SSAValue) -> str | None:
    """The extremum that `update` spells with comparisons and selects."""
    for extremum in BEATS:
        if extremum.endswith("f") == is_float(term.type) and all(
            str(_evaluate(update, {accumulator: old, term: new}))
            == str(new if _wins(extremum, new, old) else old)
            for old, new in _samples(term)
        ):
            return extremum
    return None


def _position_test(update: SSAValue, extremum: str, inputs: Sequence[SSAValue]) -> Callable[..., bool]:
    held_at, held, value, position = inputs

    def follows(later: bool) -> bool:
        """Whether the winner's position is kept when the new one is `later` than the held one, or earlier."""
        old_at, new_at = 5, 7 if later else 3
        for old, new in _samples(value):
            kept = _evaluate(update, {held_at: old_at, held: old, value: new, position: new_at})
            tie = not _wins(extremum, new, old) and not _wins(extremum, old, new)
            expected = min(old_at, new_at) if tie else new_at if _wins(extremum, new, old) else old_at
            # Exporters leave the position alone on a NaN; their frameworks let the first NaN win.
            if kept != expected and not (math.isnan(new) and kept == old_at):
                return False
        return True

    return follows


_LOGIC = {"andi": operator.and_, "ori": operator.or_, "xori": operator.xor}


def _compare(function: str, left: Any, right: Any) -> bool:
    kind, predicate = function.split(".")
    if kind == "cmpi":
        modulus = 2**64 if predicate[0] == "u" else None
        left, right = (side % modulus if modulus else side for side in (left, right))
    elif predicate in ("true", "false"):
        return predicate == "true"
    elif math.isnan(left) or math.isnan(right):
        return predicate[0] == "u"
    elif predicate in ("ord", "uno"):
        return predicate == "ord"
    return bool(getattr(operator, predicate[-2:])(left, right))


def _evaluate(root: SSAValue, known: dict[SSAValue, Any]) -> Any:
    """The value of `root`, or `None` if it takes more than comparisons, logic and selects."""
    block = root.owner.parent if isinstance(root, OpResult) else None
    for op in backward_slice([root], block) if isinstance(block, Block) else ():
        function, operands = definition(op.results[0])
        arguments = [known.get(v, integer_of(v) if bit_width(v.type) == 1 else None) for v in operands]
        if function is None or None in arguments or op.results[0] in known:
            continue
        if function == "select":
            known[op.results[0]] = arguments[1] if arguments[0] else arguments[2]
        elif function.startswith("cmp"):
            known[op.results[0]] = _compare(function, *arguments)
        elif function in _LOGIC and bit_width(op.results[0].type) == 1:
            known[op.results[0]] = _LOGIC[function](*arguments)
    return known.get(root)
