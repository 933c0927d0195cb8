"""Products whose large result is only reduced again."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from tilewright.diagnostics import sink_of
from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.passes.analysis.nests import unscheduled_functions
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.targeted import TargetedPass
from tilewright.passes.analysis.walks import host_blocks, ops_in
from tilewright.passes.common.fuse_chains.drafts import Draft, draft_for
from tilewright.passes.common.fuse_chains.middles import Declined, Formulas, Middle
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.rewriting import builder_for
from tilewright.targets.cpu import Cpu
from tilewright.targets.names import target_named
from tilewright.targets.target import Target

_FEWEST_KEYS = 32
_KEYS_PER_TERM = 8
"""Without a second product, a row of the middle must be so many times longer than a factor's."""
_FEWEST_ROWS = 8


@dataclass(frozen=True)
class FuseChains(TargetedPass):
    """Computes the result of a short product where it is reduced, so that it is never stored.

    The middle is that result and all that is computed from it element by element. Each reduction that reads
    it, such as a second product, becomes a `tix.kernel attributes {chain}` over batches, rows and columns:

    - `s = q k; m = max(s); p = exp(s - m); o = p v` => `kernel(i, d) { m = reduce j; o = reduce j }`, each
      of which computes `s[i, j]`. `online-reductions` then joins them.
    - Views of the factors, such as shared heads, are read in place. The sole reader of `o` is its epilogue.
    - Values of whole rows that others need are stored as well.
    - Chains along the same side of one middle => one kernel, as for the gradients of keys and values.

    It declines, and says why, if the middle has to be stored anyway, is hardly larger than the factors, or
    has too few rows to fill the lanes of a CPU.

    Options:
    - `target`: as for `lower`.
    """

    name = "fuse-chains"
    contract = Contract(Stage.TENSORS)
    target: str = "cpu"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        explain, target = sink_of(ctx).explain, target_named(self.target)
        for function in unscheduled_functions(op):
            for block in host_blocks(function.body.block):
                if len(pending := ops_in(block, tix.KernelOp)) < 2:
                    continue
                formulas, has_changed = Formulas(function, IndexAnalysis.for_block(block)), False
                for source in pending:
                    try:
                        if (middle := formulas.middle_from(source)) is not None:
                            _fuse(middle, target, builder_for(function))
                            has_changed = True
                    except Declined as reason:
                        explain(source, f"its result is stored, and not computed in tiles: {reason}")
                if has_changed:
                    remove_dead_code(block)


def _fuse(middle: Middle, target: Target, builder: Builder) -> None:
    for sink in middle.sinks:
        draft = draft_for(middle, sink, builder)
        try:
            _require_gain(draft, middle, target)
        finally:
            draft.discard()
    done = list[Draft]()
    # A later reduction of rows takes the earlier ones along.
    for sink in [*middle.products, *(sink for sink in reversed(middle.sinks) if sink not in middle.products)]:
        if middle.is_needed(sink):
            draft = draft_for(middle, sink, builder)
            draft.commit()
            if not any(earlier.take(draft) for earlier in done):
                done.append(draft)
    middle.retire()


def _require_gain(draft: Draft, middle: Middle, target: Target) -> None:
    rows, keys, widest = draft.sizes()
    least = max(_FEWEST_KEYS, widest // 2 if middle.products else widest * _KEYS_PER_TERM)
    if keys < least:
        raise Declined(f"a row of {keys} elements is small beside the factors, and would need {least}")
    if isinstance(target, Cpu) and rows < _FEWEST_ROWS and (rows == 1 or keys * widest * 4 < target.l2_bytes):
        raise Declined(f"{rows} rows would leave most lanes idle")
