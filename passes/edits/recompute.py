"""Computes values again in another place, with only the ops that they need."""

from collections.abc import Callable, Collection, Mapping

from xdsl.ir import Block, Operation, SSAValue

from tilewright.dialects.building.builder import Builder
from tilewright.passes.analysis.walks import inputs_of
from tilewright.passes.edits.rewriting import ValueMap, clone


class Recompute:
    """Copies ops of `blocks` to `build`. What is `known`, or what `given` answers for, is not copied."""

    def __init__(
        self,
        blocks: Collection[Block],
        build: Builder,
        known: Mapping[SSAValue, SSAValue],
        given: Callable[[SSAValue], SSAValue | None] = lambda _: None,
    ) -> None:
        self.blocks, self.build, self.known, self._given = blocks, build, ValueMap(known), given

    def __call__(self, value: SSAValue) -> SSAValue:
        pending = [value]
        while pending:
            if (current := pending[-1]) in self.known:
                pending.pop()
            elif (answer := self._given(current)) is not None:
                self.known[current] = answer
            elif not isinstance(op := current.owner, Operation) or op.parent not in self.blocks:
                self.known[current] = current
            elif missing := [needed for needed in inputs_of(op) if needed not in self.known]:
                pending += reversed(missing)
            else:
                clone([op], self.build, self.known)
        return self.known[value]
