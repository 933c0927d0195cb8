"""Why a kernel's results still go through memory, for `tilewright explain`."""

import math

from tilewright.diagnostics import Explain
from tilewright.dialects import tix

NO_FORMULA = "it scatters, or fills its result only in part or in several steps"
HELD = "its author has pinned its schedule, or marked it as unfused"
PINNED_READER = "it has loops, and the schedule of a reader is pinned"
TOO_LARGE = "its reader would grow too large to compile quickly"
OVERWRITTEN = "it reads a tensor that its reader updates in place"
SCAN_DIRECTION = "its first reader does not take each element once, in a loop that can run along the scan"
DISTURBS_SCATTER = "its loops would disturb the order of a scatter"
TOO_DEEP = "its loops would nest too deeply"
LOSES_FAILURE = "it can fail a check, and no reader takes all of its elements"
TOO_COSTLY = "it would be repeated at a price of {} additions an element, and the limit is {}"
TOO_MANY_COPIES = "it is read in {} places, and the limit is {}"
FEEDS_CONTRACTION = "it feeds a contraction, which would repeat it for every block"
OPEN_ORDER = "copies of its float sum or product could each take another order, and disagree"
REPEATED = "its first reader would compute each element about {:.4g} times"
IN_SERIAL_LOOP = "its first reader would repeat it in a sequential loop"
REDUCTION_NESTED = "its long reduction would sit inside a loop or a guard of its first reader"
REDUCTION_REPEATED = "its long reduction would be repeated along an axis of its first reader"
CONTRACTION_UNBLOCKED = "its contraction could not be blocked inside its first reader"
NOT_COVERED = "it must be stored, and its first reader does not take each element exactly once"
CANNOT_STORE = "it must be stored, and its first reader cannot take it as one more result"


class Refusals:
    """Gathers the conditions that failed for one producer."""

    def __init__(self, explain: Explain) -> None:
        self._explain = explain
        self._reasons: dict[str, None] = {}

    def require(self, holds: bool, reason: str, *details: float) -> bool:
        if not holds:
            self._reasons[IN_SERIAL_LOOP if math.inf in details else reason.format(*details)] = None
        return holds

    def settle(self, kernel: tix.KernelOp) -> None:
        """Reports them if the kernel still has readers, and starts afresh."""
        reasons, self._reasons = self._reasons, {}
        if reasons and kernel.parent is not None and _is_loaded(kernel):
            self._explain(kernel, f"not fused into its readers: {'; '.join(reasons)}")

    def note_if_loaded(self, old: tix.KernelOp) -> None:
        """For a kernel that has just moved into its first reader."""
        if _is_loaded(old):
            self._explain(old, "fused only into its first reader, which stores it for the others")


def _is_loaded(kernel: tix.KernelOp) -> bool:
    return any(isinstance(use.operation, tix.LoadOp) for result in kernel.results for use in result.uses)
