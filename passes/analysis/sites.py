"""Where a tensor is read, and how often a producer would run if it were inlined there."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.ir import BlockArgument, Operation, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.index.algebra import Atom, Expr, product
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.passes.analysis.walks import ancestors, is_inside


@dataclass
class Site:
    load: tix.LoadOp
    kernel: tix.KernelOp
    indices: tuple[Expr, ...]
    anchor: Operation
    """The load, or the outermost loop around it that the indices do not depend on."""
    axes: list[Atom]
    """The axes of the loops around `anchor`, outermost first."""
    conditional: bool
    """Whether a guard or a sequential loop surrounds `anchor`."""

    @property
    def variables(self) -> frozenset[Atom]:
        return frozenset(atom for position in self.indices for atom in position.variables if atom.depth)

    def kernel_axis(self, dimension: int) -> int | None:
        """Which of the kernel's own axes one index is, if it is just that."""
        return axis_position(self.indices[dimension].atom, self.kernel)


def axis_position(atom: Atom | None, loop: tix.Loop) -> int | None:
    source = None if atom is None else atom.source
    return source.index if isinstance(source, BlockArgument) and source.block is loop.block else None


def locate(load: tix.LoadOp, analysis: IndexAnalysis) -> Site:
    indices = tuple(map(analysis.expr, load.indices))
    sources = [a.source for position in indices for a in position.variables if isinstance(a.source, SSAValue)]
    around = list(ancestors(load))
    anchor: Operation = load
    while (
        isinstance(loop := around[0], tix.InnerLoop)
        and not any(is_inside(source, loop) for source in sources)
        and _runs_or_is_harmless(loop, load, analysis)
    ):
        anchor = around.pop(0)
    loops = [op for op in reversed(around) if isinstance(op, tix.Loop)]
    axes = [atom for loop in loops for axis in loop.axes for atom in analysis.expr(axis).atoms()]
    return Site(load, cast(tix.KernelOp, around[-1]), indices, anchor, axes, len(loops) < len(around))


def _runs_or_is_harmless(loop: tix.Loop, load: tix.LoadOp, analysis: IndexAnalysis) -> bool:
    return analysis.in_range(load) or all(analysis.nonnegative(analysis.expr(n) - 1) for n in loop.extents)


def evaluations(site: Site, analysis: IndexAnalysis) -> float:
    """How many times, on average, each element of the tensor is read here."""
    variables = site.variables
    # Code leaves the inner loops that it does not depend on.
    depth = max((atom.depth for atom in variables), default=0)
    axes = [axis for axis in site.axes if axis.depth <= depth]
    count = analysis.estimate(product(_extent(axis) for axis in axes))
    ratio = count / max(1, analysis.estimate(product(analysis.sizes(site.load.source))))
    if any(op.name == "scf.for" for op in ancestors(site.anchor)):
        return float("inf")
    # A guard such as a concatenation's lets through about as many iterations as there are elements.
    return min(ratio, 1.0) if site.conditional and variables.issuperset(axes) else ratio


def covers(site: Site, analysis: IndexAnalysis, once: bool = False) -> bool:
    """Whether every element is read here; with `once`, exactly once."""
    if site.conditional or (once and not site.variables.issuperset(site.axes)):
        return False
    sizes = analysis.sizes(site.load.source)
    terms = (position * product(sizes[axis + 1 :]) for axis, position in enumerate(site.indices))
    linear = analysis.recombine(sum(terms, Expr.of(0)))
    used = [axis for axis in site.axes if axis in linear.variables]
    return _counts_through(linear, used) == product(sizes) and (not once or len(used) == len(site.axes))


def _counts_through(linear: Expr, axes: Sequence[Atom]) -> Expr | None:
    """`n` if `linear` takes each value below `n` once, as digits do that count up or down."""
    span, remaining = Expr.of(1), list(axes)
    while remaining:
        slopes = {a: parts[0] for a in remaining if (parts := linear.split(a)) and parts[0] in (span, -span)}
        if not slopes:
            return None
        digit = next(iter(slopes))
        remaining.remove(digit)
        value = Expr.of(digit) if slopes[digit] == span else _extent(digit) - 1 - Expr.of(digit)
        linear, span = linear - span * value, span * _extent(digit)
    return span if linear == 0 else None


def _extent(axis: Atom) -> Expr:
    return cast(Expr, axis.below)
