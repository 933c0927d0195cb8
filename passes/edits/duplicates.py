"""Finds and merges ops that compute the same."""

from collections import Counter
from collections.abc import Hashable

from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.traits import IsolatedFromAbove, IsTerminator

from tilewright.dialects.common.effects import ALIASES, Effects, Provenance, effects_of, provenance_of
from tilewright.dialects.common.nodes import blocks_of, key_of, operands_of, ops_of
from tilewright.dialects.common.scalar import COMMUTATIVE, function_of
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.rewriting import replace


def eliminate(block: Block) -> None:
    """Merges the duplicates in one block and everything in it."""
    remove_dead_code(block)
    _Scope().visit(block)
    remove_dead_code(block)


class _Scope:
    def __init__(self) -> None:
        self.known: dict[Hashable, Operation] = {}
        # A read's key holds the number of writes that may have reached it, so a write retires it in O(1).
        self.writes = Counter[SSAValue | Provenance]()
        self.unknown_writes = 0
        self.effects: dict[Operation, Effects] = {}

    def visit(self, block: Block) -> None:
        outer = len(self.known)
        for op in ops_of(block):
            if (function := function_of(op)) is not None or op.name == "arith.constant":
                self._merge(op, _function_structure(op, function))
                continue
            effects = self.effects.pop(op, None) or effects_of(op, self.effects)
            if op.regions:
                self._visit_regions(op, effects)
            if effects.writes or effects.unknown:
                self._retire(effects)
            elif not effects.allocates and (op.next_op or not op.has_trait(IsTerminator)):
                state = frozenset([(buffer, self._version(buffer)) for buffer in effects.reads])
                self._merge(op, (structure_of(op), state))
        while len(self.known) > outer:
            self.known.popitem()

    def _visit_regions(self, op: Operation, effects: Effects) -> None:
        if op.name != "scf.if":
            # In a loop, a later store runs before the next iteration's loads.
            self._retire(effects)
        isolated = op.has_trait(IsolatedFromAbove) or op.name == "tix.prefix"
        for block in blocks_of(op):
            (_Scope() if isolated else self).visit(block)

    def _retire(self, effects: Effects) -> None:
        self.unknown_writes += effects.unknown
        for buffer in effects.writes:
            self.writes.update((buffer, provenance_of(buffer)))

    def _version(self, buffer: SSAValue) -> int:
        others = sum(self.writes[provenance] for provenance in ALIASES[provenance_of(buffer)])
        return self.unknown_writes + self.writes[buffer] + others

    def _merge(self, op: Operation, key: Hashable) -> None:
        if (twin := self.known.setdefault(key, op)) is not op:
            replace(op, twin.results)


def _function_structure(op: Operation, function: str | None) -> Hashable:
    """As `structure_of`, for most ops and in a fraction of its time."""
    operands = list(map(id, operands_of(op)))
    if function in COMMUTATIVE:
        operands.sort()
    entries = _entries(op.properties), _entries(op.attributes)
    return op.name, *operands, *entries, *[key_of(result.type) for result in op.results]


def _entries(attributes: dict[str, Attribute]) -> Hashable:
    return frozenset(zip(attributes, map(key_of, attributes.values()), strict=True)) if attributes else None


def structure_of(op: Operation, numbers: dict[SSAValue, Hashable] | None = None) -> Hashable:
    """Equal for two ops exactly when they do the same to the same outside values."""
    is_outermost = numbers is None
    numbers = {} if numbers is None else numbers
    operands = tuple([numbers.get(operand, operand) for operand in operands_of(op)])
    blocks = []
    for block in blocks_of(op):
        numbers.update({argument: len(numbers) + argument.index for argument in block.args})
        body = []
        for inner in ops_of(block):
            body.append(structure_of(inner, numbers))
            numbers.update({result: len(numbers) + result.index for result in inner.results})
        blocks.append((tuple(block.arg_types), tuple(body)))
    return (
        op.name,
        frozenset(operands) if function_of(op) in COMMUTATIVE else operands,
        # Only the first of two equal checks can fail, so the message of the second does not matter.
        None if op.name in ("tix.check", "cf.assert") and is_outermost else _entries(op.properties),
        _entries(op.attributes),
        tuple([key_of(result.type) for result in op.results]),
        tuple(blocks),
    )
