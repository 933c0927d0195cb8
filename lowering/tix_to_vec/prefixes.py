"""Lowers `tix.prefix`: a merge with the carry, after shuffles if the lanes run along the scan."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from tilewright.dialects import tix, vec
from tilewright.dialects.building.builder import Builder
from tilewright.lowering.tix_to_vec.scope import Scope
from tilewright.passes.cpu import carries


def first_carries(scope: Scope, scan: tix.ScanOp) -> list[SSAValue]:
    """The carries of all its prefixes. They are vectors where the lanes run across scans."""
    return [
        scope.as_type(value, scope.type_of(result))
        for prefix in scan.prefixes
        for value, result in zip(carries.first_carry(prefix, scope.build), prefix.results, strict=True)
    ]


def lower_prefix(scope: Scope, op: tix.PrefixOp) -> Sequence[SSAValue]:
    """Gives the results, and leaves the next carry in the scope."""
    build, carry = scope.build, scope.carries[op]
    values = [scope.as_type(scope[v], scope.type_of(r)) for v, r in zip(op.values, op.results, strict=True)]
    if scope.lanes is None or scope.lanes.axis is not op.axis:
        results, scope.carries[op] = carries.step(op, carry, values, build)
        return results
    # Lanes beyond the end come last, so what they hold reaches no other lane, and no carry that is used.
    count = scope.lanes.count
    values = _across_lanes(op, values, count, build)
    results = carries.merged(op, carries.rounded(op, carry, build), values, build)
    later, totals = (
        [build.insert(vec.ExtractOp(v, count - 1)).result for v in vs] for vs in (values, results)
    )
    scope.carries[op] = carries.advanced(op, carry, later, totals, build)
    return results


def _across_lanes(op: tix.PrefixOp, values: list[SSAValue], count: int, build: Builder) -> list[SSAValue]:
    """Sklansky's network: the upper half of each group takes the last lane of the lower half.

    Its first steps stay within 128-bit blocks, and its last ones only touch the upper registers.
    """
    half = 1
    while half < count:
        lower = [lane // (2 * half) * 2 * half + half - 1 for lane in range(count)]
        blend = [lane + count * (lane // half % 2) for lane in range(count)]
        earlier = [build.insert(vec.ShuffleOp([value], lower)).result for value in values]
        pairs = zip(values, carries.merged(op, earlier, values, build), strict=True)
        values = [build.insert(vec.ShuffleOp(pair, blend)).result for pair in pairs]
        half *= 2
    return values
