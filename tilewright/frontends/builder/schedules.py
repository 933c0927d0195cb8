"""What an author may choose for one kernel, in place of the cost model."""

from collections.abc import Sequence
from typing import NamedTuple

from tilewright.dialects import tix
from tilewright.dialects.common.schedules import PINNED, UNFUSED, verify_pin
from tilewright.frontends.builder.site import Site


class Schedule(NamedTuple):
    """`tile` and `lanes` have a number for each axis of the result. The compiler chooses what is `None`."""

    order: Sequence[int] | None = None
    """The axes, from the outermost loop to the innermost."""
    tile: Sequence[int] | None = None
    """The elements of one task of a CPU, or of one program of a GPU."""
    lanes: Sequence[int] | None = None
    """The elements that are computed together."""
    terms: int | None = None
    """Those terms of each reduction that are taken together, along its last axis."""
    warps: int | None = None
    fuse: bool = True


def pinned_by(schedule: Schedule, site: Site, rank: int) -> dict[str, tuple[int, ...]]:
    given = {key: x for key, x in schedule._asdict().items() if x is not None and key != "fuse"}
    pinned = {key: tuple(x) if isinstance(x, Sequence) else (x,) for key, x in given.items()}
    if not all(type(n) is int for values in pinned.values() for n in values):
        raise site.error(f"expected integers in the schedule, found {schedule}")
    site.verify(lambda: verify_pin(pinned, rank))
    return pinned


def pin(kernel: tix.KernelOp, pinned: dict[str, tuple[int, ...]], fuses: bool, looped: Sequence[int]) -> None:
    """`looped` are the axes of the result that have a loop."""
    own: dict[str, tuple[int, ...]] = {
        key: tuple(pinned[key][k] for k in looped) for key in ("tile", "lanes") if key in pinned
    }
    if "order" in pinned:
        own["order"] = tuple(looped.index(k) for k in pinned["order"] if k in looped)
    PINNED.set(kernel, pinned | own)
    UNFUSED.set(kernel, not fuses)
