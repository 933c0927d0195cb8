"""Local rewrites as xDSL patterns, and a driver that offers each op only the patterns that name it.

xDSL's own driver runs them too. It tries every pattern on every op until nothing changes, sets no limit on
that, and gives new ops no location.
"""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Sequence
from inspect import unwrap

from xdsl.dialects.builtin import UnknownLoc
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.traits import HasCanonicalizationPatternsTrait

from tilewright import plugged
from tilewright.diagnostics import error_at
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.nodes import blocks_of, ops_of
from tilewright.dialects.common.scalar import ELEMENT_TYPES, OP_NAMES, function_of
from tilewright.dialects.upstream import DIALECT_NAMES
from tilewright.passes.analysis.walks import parent_block
from tilewright.passes.edits.rewriting import builder_for

_SCALARS = frozenset(ELEMENT_TYPES.values())
_PLUGIN_REWRITES = 1000
"""How many rewrites by plugins one op of the input may lead to. Patterns that undo each other never end."""


class _Rewriter(PatternRewriter):
    """Shares one builder's constants among all patterns."""

    def __init__(self, function: FuncOp) -> None:
        super().__init__(function)
        self._builder = builder_for(function)

    def builder_ahead_of(self, op: Operation) -> Builder:
        """Moves the builder, since a copy for each op would cost more than most matches."""
        build = self._builder
        build.block, build.anchor, build.location = parent_block(op), op, op.location
        return build


class Pattern(RewritePattern):
    """Replaces an op whose name is among `roots`."""

    roots: frozenset[str]

    @abstractmethod
    def replacement(self, op: Operation, build: Builder) -> Sequence[SSAValue] | None:
        """The values that stand for the op's results, or `None`, with nothing built, if it stays."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if op.name not in self.roots:
            return
        build = rewriter.builder_ahead_of(op) if isinstance(rewriter, _Rewriter) else Builder.ahead_of(op)
        if (values := self.replacement(op, build)) is not None:
            # `rewriter.replace` would also hand on the names of the results.
            for result, value in zip(op.results, values, strict=True):
                rewriter.replace_all_uses_with(result, value)
            rewriter.erase(op)


class ScalarPattern(Pattern):
    """Replaces the result of one of the elementwise `functions`, where it is a scalar."""

    functions: Iterable[str]

    def __init__(self) -> None:
        self.roots = frozenset(OP_NAMES[function] for function in self.functions)

    @abstractmethod
    def value(self, function: str, op: Operation, build: Builder) -> SSAValue | None:
        """What stands for the result, or `None`, with nothing built, if it stays."""

    def replacement(self, op: Operation, build: Builder) -> Sequence[SSAValue] | None:
        value = self.value(function_of(op) or "", op, build) if op.results[0].type in _SCALARS else None
        return None if value is None else [value]


class Canonicalization(RewritePattern):
    """The base of a user's pattern that `canonicalize` tries on every op, once it is registered."""


def plugged_patterns() -> list[RewritePattern]:
    return [plugged.find("patterns", name, Canonicalization, True)() for name in plugged.names("patterns")]


class PatternSet:
    """Patterns in the order in which they are tried. With `plugins`, a plugin's op brings its own."""

    def __init__(self, patterns: Iterable[Pattern], plugins: bool = False) -> None:
        self._plugins = plugins
        self._by_root: dict[str, list[Pattern]] = defaultdict(list)
        for pattern in patterns:
            for root in pattern.roots:
                self._by_root[root].append(pattern)

    def apply(
        self, function: FuncOp, within: Operation | None = None, more: Sequence[RewritePattern] = ()
    ) -> None:
        """One sweep, which meets an op after its operands and regions. What a `Pattern` builds is final."""
        rewriter = _Rewriter(function)
        for op in _inner_first(within or function, []):
            if op.name in self._by_root and not more:
                self._rewrite(op, rewriter)
            elif more or (self._plugins and _plugin_patterns(op)):
                self._settle(op, rewriter, more)

    def _rewrite(self, op: Operation, rewriter: _Rewriter) -> None:
        for pattern in self._by_root.get(op.name, ()):
            if op.parent is None:
                return
            pattern.match_and_rewrite(op, rewriter)

    def _settle(self, root: Operation, rewriter: _Rewriter, more: Sequence[RewritePattern]) -> None:
        """Rewrites an op of a plugin, and then the ops that this makes, until nothing matches."""
        pending, count = [root], 0
        while pending:
            self._rewrite(op := pending.pop(), rewriter)
            if (
                op.parent is not None
                and (made := _apply_first([*_plugin_patterns(op), *more], op)) is not None
            ):
                if count == _PLUGIN_REWRITES:
                    raise error_at(op, f"the patterns of '{root.name}' still match after {count} rewrites")
                count += 1
                pending += [op, *reversed(made)]


def _inner_first(parent: Operation, found: list[Operation]) -> list[Operation]:
    """The ops inside `parent`, as `walk(region_first=True)` gives them, without a generator for each."""
    for block in blocks_of(parent):
        for op in ops_of(block):
            if op.regions:
                _inner_first(op, found)
            found.append(op)
    return found


def _plugin_patterns(op: Operation) -> list[RewritePattern]:
    """Those of upstream ops are left out: some change rounding, or the sign of a zero."""
    if op.name.partition(".")[0] in DIALECT_NAMES:
        return []
    traits = op.get_traits_of_type(HasCanonicalizationPatternsTrait)  # type: ignore[type-abstract]
    return [pattern for trait in traits for pattern in trait.get_patterns(type(op))]


def _apply_first(patterns: Iterable[RewritePattern], op: Operation) -> list[Operation] | None:
    """The ops that the first pattern to match inserts. Those without a location get that of `op`."""
    for pattern in patterns:
        inserted: list[Operation] = []
        rewriter = PatternRewriter(op)
        rewriter.operation_insertion_handler.append(inserted.append)
        with plugged.blaming(
            f"the pattern {type(pattern).__name__} failed", unwrap(pattern.match_and_rewrite)
        ):
            pattern.match_and_rewrite(op, rewriter)
        if rewriter.has_done_action:
            made = [inner for outer in inserted for inner in outer.walk(region_first=True)]
            for inner in made:
                if isinstance(inner.location, UnknownLoc):
                    inner.location = op.location
            return made
    return None
