"""Reads an access as a box in a strided array: its offset gives the axes, and its mask their bounds."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.ir import SSAValue

from tilewright.dialects import tile
from tilewright.dialects.common.scalar import definition, integer_of
from tilewright.dialects.index.algebra import Atom, Expr, Monomial
from tilewright.dialects.index.analysis import IndexAnalysis, is_host
from tilewright.dialects.tile.boxes import UNIT, Extent
from tilewright.dialects.tile.types import dims_of
from tilewright.passes.edits.rows import conjuncts

Access = tile.LoadOp | tile.StoreOp
_ZERO = Expr.of(0)


class Unfit(Exception):
    """Says why an access gets no descriptor."""


class Digit(NamedTuple):
    """A part `position floordiv d mod m` of a walk's position, and how far the access moves for each."""

    extent: Extent
    stride: Expr


@dataclass
class Walk:
    """A position that the access is linear in, digit by digit: that of a block's lanes, or a scalar."""

    start: Expr
    lane: Expr
    """0 for a scalar."""
    digits: list[Digit]
    """The most significant first."""
    low: Expr | None = None
    high: Expr | None = None
    """With `low`, the positions `low <= position < high` that the mask lets through."""

    @property
    def position(self) -> Expr:
        return self.start + self.lane


@dataclass
class Geometry:
    walks: list[Walk]
    """Those of the access's dimensions in the kernel's order, and then the scalars."""
    base: Expr
    """The offset where every position is 0."""
    uniform: list[SSAValue] = field(default_factory=list)
    """The scalar conditions in the mask, other than bounds."""
    exact: bool = True
    """Whether those and the bounds make up the whole mask."""


class _Condition(NamedTuple):
    value: SSAValue
    facts: Sequence[Expr] | None
    """Expressions that are all at least 0 exactly where it holds."""


def geometry_of(access: Access, analysis: IndexAnalysis) -> Geometry:
    steps = zip(access.indices, analysis.strides(access.buffer), strict=True)
    offset = sum((analysis.expr(position) * stride for position, stride in steps), _ZERO)
    # Joining a scalar's quotient and remainder saves a dimension, but can leave a negative stride.
    joined = _geometry_at(analysis.recombine(offset), access, analysis)
    forwards = all(analysis.estimate(walk.digits[0].stride) >= 0 for walk in joined.walks)
    return joined if forwards else _geometry_at(offset, access, analysis)


def _geometry_at(offset: Expr, access: Access, analysis: IndexAnalysis) -> Geometry:
    conditions = list(_conditions(access.mask, analysis))
    facts = [fact for condition in conditions for fact in condition.facts or ()]
    rest = _without_remainders(offset, analysis)
    walks = []
    for dim in access.dims:
        if (lane := _lane_of(dim, rest)) is not None:
            walk, rest = _take_walk(dim, lane, rest, facts)
            walks.append(walk)
    if any(map(_varies_by_lane, rest.atoms())):
        raise Unfit("its lanes do not lie at even steps in memory")
    strides = _strides_in(rest)
    base = strides.pop((), _ZERO)
    walks += [Walk(Expr({term: 1}), _ZERO, [Digit(UNIT, stride)]) for term, stride in strides.items()]
    geometry = Geometry(walks, base)
    for condition in conditions:
        taken = [any(_bound(walk, fact, analysis) for walk in walks) for fact in condition.facts or ()]
        if condition.facts is not None and all(taken):
            continue
        if dims_of(condition.value.type):
            geometry.exact = False
        else:
            geometry.uniform.append(condition.value)
    return geometry


def _conditions(mask: SSAValue | None, analysis: IndexAnalysis) -> Iterator[_Condition]:
    for value in () if mask is None else reversed(conjuncts(mask)):
        function, arguments = definition(value)
        if function == "xori" and integer_of(arguments[1]):
            yield _Condition(value, analysis.comparison(arguments[0], holds=False))
        else:
            yield _Condition(value, analysis.comparison(value))


def _dims_of(atom: Atom) -> set[str]:
    sources = (variable.source for variable in atom.variables)
    return {dim for source in sources if isinstance(source, SSAValue) for dim in dims_of(source.type)}


def _varies_by_lane(atom: Atom) -> bool:
    return bool(_dims_of(atom))


def _without_remainders(offset: Expr, analysis: IndexAnalysis) -> Expr:
    """Writes each `x mod c` over lanes as `x - x floordiv c * c`."""
    while atom := next((a for a in offset.atoms() if a.kind == "mod" and _varies_by_lane(a)), None):
        dividend, divisor = atom.arguments
        if any(monomial.count(atom) > 1 for monomial in offset.terms):
            break
        slope = Expr({tuple(a for a in m if a is not atom): f for m, f in offset.terms.items() if atom in m})
        quotient = analysis.floordiv(dividend, divisor)
        if any(other.serial >= atom.serial and other.kind == "mod" for other in quotient.atoms()):
            break
        offset += slope * (dividend - divisor * quotient - Expr.of(atom))
    return offset


def _lane_of(dim: str, offset: Expr) -> Atom | None:
    lanes = (
        variable
        for variable in offset.variables
        if isinstance(variable.source, SSAValue) and isinstance(variable.source.owner, tile.LanesOp)
    )
    return min((lane for lane in lanes if _dims_of(lane) == {dim}), key=lambda a: a.serial, default=None)


def _strides_in(offset: Expr) -> dict[Monomial, Expr]:
    """For each product of what changes within a kernel, the factor that the host knows."""
    strides: dict[Monomial, Expr] = defaultdict(lambda: _ZERO)
    for monomial, factor in offset.terms.items():
        changing = tuple(atom for atom in monomial if atom.depth)
        strides[changing] += Expr({tuple(atom for atom in monomial if not atom.depth): factor})
    return dict(strides)


def _take_walk(dim: str, lane: Atom, offset: Expr, facts: Sequence[Expr]) -> tuple[Walk, Expr]:
    """The walk along one dimension of the block, and what is left of the offset without it."""
    strides = _strides_in(offset)
    step = strides.get((lane,), _ZERO)
    quotients = [
        atom
        for atom in dict.fromkeys(offset.atoms())
        if atom.kind == "floordiv" and lane in atom.variables and (atom,) in strides
    ]
    start = quotients[0].arguments[0] - Expr.of(lane) if quotients else _start(lane, step, strides, facts)
    position = start + Expr.of(lane)
    if any(map(_varies_by_lane, start.atoms())) or any(q.arguments[0] != position for q in quotients):
        raise Unfit("its lanes do not lie at even steps in memory")
    digits, divisor, rest = [], 1, offset - step * position
    for quotient in sorted(quotients, key=lambda atom: atom.arguments[1].constant or 0):
        if (following := quotient.arguments[1].constant) is None:
            raise Unfit("an index is split by a size that is not known until run time")
        if following <= 0 or following % divisor:
            raise Unfit(f"an index is split by both {divisor} and {following}")
        digits.append(Digit(Extent(dim, divisor, following // divisor), step))
        step, divisor = step * (following // divisor) + strides[quotient,], following
        rest -= strides[quotient,] * Expr.of(quotient)
    return Walk(start, Expr.of(lane), [Digit(Extent(dim, divisor), step), *reversed(digits)]), rest


def _start(lane: Atom, step: Expr, strides: dict[Monomial, Expr], facts: Sequence[Expr]) -> Expr:
    """The scalar that the mask adds to the lanes, or else those that move the access as the lanes do."""
    for fact in facts:
        if (sign := fact.terms.get((lane,))) in (1, -1):
            start = Expr({m: f * sign for m, f in fact.terms.items() if any(a.depth for a in m)})
            start -= Expr.of(lane)
            if not any(map(_varies_by_lane, start.atoms())) and _strides_in(start).keys() <= strides.keys():
                return start
    alike = (term for term, stride in strides.items() if term and stride == step)
    return Expr({term: 1 for term in alike if not any(map(_varies_by_lane, term))})


def _bound(walk: Walk, fact: Expr, analysis: IndexAnalysis) -> bool:
    """Narrows the walk to where `fact >= 0`, and says whether a descriptor's sizes can do just that."""
    top = walk.digits[0]
    if top.stride == 0:
        return False
    if is_host(high := fact + walk.position + 1):
        walk.high = high if walk.high is None else analysis.minimum(walk.high, high)
        return high.divisor % top.extent.divisor == 0
    if is_host(low := walk.position - fact) and len(walk.digits) == 1:
        walk.low = low if walk.low is None else analysis.maximum(walk.low, low)
        return True
    return False
