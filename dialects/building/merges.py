"""The standard merge regions of reductions and scans: how to write them, and how to tell them again."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Attribute, Block, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.scalar import Number, definition, is_float, signed_range
from tilewright.dialects.tix.memory import COMBINERS

_FIXED_IDENTITIES: dict[str, Number] = {
    "addf": -0.0, "mulf": 1.0, "maximumf": -math.inf, "minimumf": math.inf, "maxnumf": math.nan,
    "minnumf": math.nan, "addi": 0, "muli": 1, "andi": -1, "ori": 0, "xori": 0, "maxui": 0, "minui": -1,
}  # fmt: skip
IDEMPOTENT = COMBINERS - {"addf", "mulf", "addi", "muli", "xori"}
BEATS = {
    "maximumf": "cmpf.ogt", "minimumf": "cmpf.olt",
    "maxsi": "cmpi.sgt", "minsi": "cmpi.slt", "maxui": "cmpi.ugt", "minui": "cmpi.ult",
}  # fmt: skip
"""For each extremum, the comparison by which its first argument wins outright."""


def identity_of(combiner: str, type_: Attribute) -> Number:
    if combiner in _FIXED_IDENTITIES:
        return _FIXED_IDENTITIES[combiner]
    return signed_range(type_)[combiner == "minsi"]


def combiner_of(merge: Block, position: int) -> str | None:
    """The function that merges one value by itself, without looking at the others."""
    assert merge.last_op is not None
    function, arguments = definition(merge.last_op.operands[position])
    own = {merge.args[position], merge.args[position + len(merge.args) // 2]}
    return function if function in COMBINERS and set(arguments) == own else None


def is_running_product(prefix: tix.PrefixOp) -> bool:
    return len(prefix.results) == 1 and combiner_of(prefix.merge.block, 0) == "mulf"


def beats(build: Builder, extremum: str, first: SSAValue, second: SSAValue) -> SSAValue:
    """Whether `first` is strictly more extreme than `second`, a NaN being the most extreme."""
    if not is_float(first.type):
        return build.apply(BEATS[extremum], first, second)
    ahead_or_nan = build.apply(BEATS[extremum].replace(".o", ".u"), first, second)
    return build.apply("andi", ahead_or_nan, build.apply("cmpf.oeq", second, second))


def winning_position(build: Builder, extremum: str, a: Sequence[SSAValue], b: Sequence[SSAValue]) -> SSAValue:
    """Of two (value, position) pairs, the position of the more extreme value, or the lower one on a tie."""
    lowest = build.apply("minsi", a[1], b[1])
    unless_a_wins = build.apply("select", beats(build, extremum, b[0], a[0]), b[1], lowest)
    return build.apply("select", beats(build, extremum, a[0], b[0]), a[1], unless_a_wins)


class ArgExtremum(NamedTuple):
    """Two values of a reduction that together are an argmax or argmin."""

    extremum: str
    value: int
    position: int


def arg_extrema(merge: Block) -> list[ArgExtremum]:
    """The pairs of values that are merged by an extremum and `winning_position`."""
    assert merge.last_op is not None
    count = len(merge.args) // 2
    extrema = [(k, combiner) for k in range(count) if (combiner := combiner_of(merge, k)) in BEATS]
    return [
        ArgExtremum(extremum, value, position)
        for position, merged in enumerate(merge.last_op.operands)
        for value, extremum in extrema
        if _is_winning_position(merged, extremum, merge.args[value::count], merge.args[position::count])
    ]


def _is_winning_position(
    merged: SSAValue, extremum: str, values: Sequence[SSAValue], positions: Sequence[SSAValue]
) -> bool:
    for side in (0, 1):
        function, arguments = definition(merged)
        if function != "select" or arguments[1] is not positions[side]:
            return False
        if not _is_beats(arguments[0], extremum, values[side], values[1 - side]):
            return False
        merged = arguments[2]
    function, arguments = definition(merged)
    return function == "minsi" and set(arguments) == set(positions)


def _is_beats(condition: SSAValue, extremum: str, first: SSAValue, second: SSAValue) -> bool:
    function, arguments = definition(condition)
    if not is_float(first.type):
        return (function, arguments) == (BEATS[extremum], (first, second))
    expected = [(BEATS[extremum].replace(".o", ".u"), (first, second)), ("cmpf.oeq", (second, second))]
    return function == "andi" and [definition(argument) for argument in arguments] == expected


def finish_reduction(
    reduce: tix.ReduceOp, build: Builder, values: Sequence[SSAValue], combiners: Sequence[str]
) -> None:
    """Ends the body with `values`, and merges each by its own combiner."""
    build.at_end(reduce.block).insert(tix.YieldOp(values))
    _write_merge(reduce.merge.block, build, combiners)


def prefix_of(build: Builder, scan: tix.ScanOp, value: SSAValue, combiner: str) -> SSAValue:
    """The running sum, product or extremum of `value`. The builder must be in the scan's own block."""
    identity = build.constant(identity_of(combiner, value.type), value.type)
    prefix = build.insert(tix.PrefixOp(scan.axis, [value], [identity]))
    _write_merge(prefix.merge.block, build, [combiner])
    return prefix.results[0]


def _write_merge(block: Block, build: Builder, combiners: Sequence[str]) -> None:
    merge = build.at_end(block)
    merged = [merge.apply(combiner, *block.args[k :: len(combiners)]) for k, combiner in enumerate(combiners)]
    merge.insert(tix.YieldOp(merged))
