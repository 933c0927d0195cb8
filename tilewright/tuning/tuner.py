"""Looks kernels up in a record, has the missing ones searched, and picks the variant for each call."""

import math
import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from tilewright.driver.cached import survey, translate
from tilewright.driver.translation import Choices, Request, Translation, TunableKernel, spell_choices
from tilewright.errors import Error, Location, Remark
from tilewright.runtime import forks
from tilewright.runtime.arrays import ArrayKind
from tilewright.runtime.dispatch import Executable, Launch
from tilewright.tuning import devices
from tilewright.tuning.record import Entry, Range, Record, range_of

if TYPE_CHECKING:
    from tilewright.tuning.search import Outcome

# Two searches at once would disturb each other's times.
_searching = forks.Lock()


def _warn(message: str, location: Location | None) -> None:
    warnings.warn(Remark(message, location), stacklevel=2)


class Tuner:
    """One record, on the device that a request is for."""

    def __init__(
        self,
        path: object,
        budget: object,
        request: Request,
        emulate: bool,
        searches: Literal["missing", "unfinished", "all"] = "missing",
        record: Record | None = None,
    ) -> None:
        if isinstance(budget, bool) or not isinstance(budget, int | float) or not 0 <= budget < math.inf:
            raise Error(f"expected a number of seconds to tune for, found {budget!r}")
        if not isinstance(path, str | os.PathLike):
            raise Error(f"expected the path of a tuning record as `tuning`, found {path!r}")
        if not request.is_for_cpu_or_gpu:
            raise Error(f"the target '{request.target}' has nothing to tune")
        self.budget, self._searches, self._request, self._emulate = float(budget), searches, request, emulate
        self.timer = devices.timer_for(request.target, emulate) if budget else None
        self.device = devices.device_name(request.target, request.simdlen, emulate)
        # The working directory may change before the first call.
        self.record = record or Record(Path(os.path.abspath(path)), may_be_missing=bool(budget))
        if budget:
            self.record = self.record.save([])  # Fails now, and not after a search.
        for error in self.record.damage:
            _warn(f"{error.message}; the line is ignored", error.location)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle follows the record as it is now. It needs no file, and never searches or writes."""
        return Tuner, (self.record.path, 0, self._request, self._emulate, self._searches, self.record)

    def entry_for(self, kernel: TunableKernel, arguments: Sequence[Any] | None) -> Entry | None:
        """The entry that applies. Without arguments, a kernel of dynamic size has none."""
        sizes = kernel.sizes_in(arguments)
        entry = None if sizes is None else self.record.find(self.device, kernel.key, sizes)
        if entry is None:
            return None
        if stale := [f"{k}={v}" for k, v in entry.choice.items() if v not in kernel.knobs.get(k, ())]:
            if not self.budget:
                message = (
                    f"stale tuning entry: its kernel no longer offers {', '.join(stale)}, so it is ignored"
                )
                _warn(message, entry.location)
            return None
        return entry

    def wants(self, entry: Entry | None) -> bool:
        """Whether a kernel that has this entry is to be searched."""
        if entry is None or self._searches == "all":
            return True
        return self._searches == "unfinished" and not entry.notes.get("finished")

    def report_missing(self, kernels: Sequence[TunableKernel], name: str) -> None:
        reasons = [reason for kernel in kernels if (reason := self._why_missing(kernel)) is not None]
        if reasons and not self.budget:
            _warn(
                f"{len(reasons)} of {len(kernels)} kernels of '{name}' keep their defaults: "
                f"{'; '.join(dict.fromkeys(reasons))}",
                Location(str(self.record.path), 1, 1),
            )

    def _why_missing(self, kernel: TunableKernel) -> str | None:
        entries, sizes = self.record.entries_of(kernel.key), kernel.sizes_in(None)
        if not entries:
            return "not in this record, or changed since they were tuned"
        if self.device not in (tuned_on := sorted({entry.device for entry in entries})):
            return f"tuned on {' and '.join(map(repr, tuned_on))}, and not on {self.device!r}"
        if sizes is not None and self.record.find(self.device, kernel.key, sizes) is None:
            return "tuned for other sizes"
        return None


class TunedExecutable:
    """Picks the choices for the sizes of each new kind of call, and keeps one executable for each set."""

    def __init__(self, request: Request, load: Callable[[Translation], Executable], tuner: Tuner) -> None:
        self.request, self.tuner, self._load = request, tuner, load
        self.kernels = survey(request)
        self._variants: dict[tuple[str, ...], Executable] = {}
        self._searched: set[tuple[str, tuple[Range, ...]]] = set()
        choices = spell_choices(self.choices_for(None))
        self.translation = translate(replace(request, choices=choices))
        """With the choices that are known before any call."""
        first = self._variants[choices] = load(self.translation)
        self.entry, self.device = first.entry, first.device
        tuner.report_missing(self.kernels, self.entry.name)

    def choices_for(self, arguments: Sequence[Any] | None) -> Choices:
        entries = {kernel.number: self.tuner.entry_for(kernel, arguments) for kernel in self.kernels}
        return {number: entry.choice for number, entry in entries.items() if entry is not None}

    def bind(self, kind: ArrayKind, arguments: Sequence[Any]) -> Launch:
        if self.tuner.budget:
            self._search(kind, arguments)
        choices = spell_choices(self.choices_for(arguments))
        if choices not in self._variants:
            self._variants[choices] = self._load(translate(replace(self.request, choices=choices)))
        return self._variants[choices].bind(kind, arguments)

    def _search(self, kind: ArrayKind, arguments: Sequence[Any]) -> None:
        """Searches each kernel at most once for a range of sizes, and saves each outcome as it comes."""
        tuner = self.tuner
        with _searching:
            groups: dict[tuple[str, tuple[Range, ...]], list[TunableKernel]] = {}
            # Another program may have tuned the same kernels meanwhile.
            if any(_identity(kernel, arguments) not in self._searched for kernel in self.kernels):
                tuner.record = Record(tuner.record.path, may_be_missing=True)
            for kernel in self.kernels:
                identity = _identity(kernel, arguments)
                if identity not in self._searched and tuner.wants(tuner.entry_for(kernel, arguments)):
                    groups.setdefault(identity, []).append(kernel)
            if groups and tuner.timer is not None:
                from tilewright.tuning.search import Search

                search = Search(self.request, self._load, kind, arguments, tuner.timer)
                for outcome in search.run(list(groups.values()), self.choices_for(arguments), tuner.budget):
                    self._save(outcome, arguments)
            self._searched.update(_identity(kernel, arguments) for kernel in self.kernels)

    def _save(self, outcome: "Outcome", arguments: Sequence[Any]) -> None:
        tuner, kernel = self.tuner, outcome.kernels[0]
        held = tuner.entry_for(kernel, arguments)
        if held is not None and held.choice and not outcome.finished:
            earlier = held.notes.get("speedup")
            if not isinstance(earlier, int | float) or outcome.speedup <= earlier:
                return  # A search that was cut short is no evidence against an earlier winner.
        place = kernel.location
        notes = {
            "speedup": round(outcome.speedup, 2),
            "finished": outcome.finished,
            "source": f"{os.path.basename(place.file)}:{place.line}" if place else self.entry.name,
        }
        entry = Entry(tuner.device, *_identity(kernel, arguments), outcome.choice, notes)
        try:
            tuner.record = tuner.record.save([entry])
        except Error as error:
            raise Error(f"{error.message}. This entry was not saved: {entry}", error.location) from None


def _identity(kernel: TunableKernel, arguments: Sequence[Any]) -> tuple[str, tuple[Range, ...]]:
    return kernel.key, tuple(map(range_of, kernel.sizes_in(arguments) or ()))
