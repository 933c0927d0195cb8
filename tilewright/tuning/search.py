"""Tries one knob of one kernel at a time, in the whole program and on the arguments of a real call."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from time import monotonic
from typing import Any

from tqdm import tqdm

from tilewright.driver.cached import translate
from tilewright.driver.translation import Choices, Request, Translation, TunableKernel, spell_choices
from tilewright.errors import Error, Remark
from tilewright.runtime.arrays import ArrayKind
from tilewright.runtime.dispatch import Executable, Launch
from tilewright.runtime.donation import sparing
from tilewright.runtime.gpu_failures import KernelTooLarge, synchronize
from tilewright.tuning.devices import Timer
from tilewright.tuning.judging import agree, speedup

_BAR = "{desc}: {percentage:3.0f}%|{bar}| {n:.0f}/{total:.0f} s{postfix}"


@dataclass(frozen=True)
class Outcome:
    kernels: Sequence[TunableKernel]
    choice: Mapping[str, int]
    speedup: float
    """Of the whole program."""
    finished: bool


@dataclass(eq=False)
class Trial:
    """One configuration of the program, ready to run."""

    translation: Translation
    launch: Launch
    kind: ArrayKind
    arguments: Sequence[Any]

    def __call__(self) -> Sequence[Any]:
        return self.launch(sparing(self.translation.entry, self.kind, self.arguments))


class Search:
    def __init__(
        self,
        request: Request,
        load: Callable[[Translation], Executable],
        kind: ArrayKind,
        arguments: Sequence[Any],
        timer: Timer,
    ) -> None:
        self._request, self._load, self._timer = request, load, timer
        self._kind, self._arguments = kind, arguments

    def run(
        self, groups: Sequence[Sequence[TunableKernel]], known: Choices, budget: float
    ) -> Iterator[Outcome]:
        """Searches each group of like kernels, the costliest first. The others keep what is `known`."""
        start, pending = monotonic(), sorted(groups, key=_work_of)
        end = start + budget
        self._choices = dict(known)
        for kernel in (kernel for group in groups for kernel in group):
            self._choices.pop(kernel.number, None)
        self._best = self._trial(self._translate(self._choices))
        self._expected = self._results_of(self._best)
        name = f"tuning {self._best.translation.entry_name}"
        with tqdm(total=budget, desc=name, bar_format=_BAR, leave=False, disable=None) as bar:

            def show(status: str) -> None:
                bar.n = min(budget, monotonic() - start)
                bar.set_postfix_str(status)

            # However short the budget, each search gets somewhere.
            while pending:
                share = max(1 / len(pending), _work_of(pending[-1]) / sum(map(_work_of, pending)))
                yield self._search(pending.pop(), monotonic() + (end - monotonic()) * share, show)
                if monotonic() >= end:
                    return

    def _search(
        self, group: Sequence[TunableKernel], deadline: float, show: Callable[[str], None]
    ) -> Outcome:
        """Takes each change that wins, until none does or the time is up."""
        choice, gain = dict[str, int](), 1.0
        tried, sources = [choice], {self._best.translation.emitted.source}
        while (
            candidate := next((c for c in _neighbours(group[0], choice) if c not in tried), None)
        ) is not None:
            if len(tried) > 1 and monotonic() >= deadline:
                break
            tried.append(candidate)
            show(f"{' '.join(spell_choices({group[0].number: candidate}))}, {gain:.2f}x so far")
            choices = {**self._choices, **{kernel.number: candidate for kernel in group}}
            trial = self._checked(choices, sources, group[0])
            if trial is not None and (ratio := speedup(self._best, trial, self._timer)) is not None:
                self._best, self._choices, choice, gain = trial, choices, candidate, gain * ratio
        return Outcome(group, choice, gain, finished=candidate is None)

    def _checked(self, choices: Choices, sources: set[str], kernel: TunableKernel) -> Trial | None:
        """The trial, if its code is new, fits the device and gives the right results."""
        spelled = " ".join(spell_choices({kernel.number: choices[kernel.number]}))
        try:
            translation = self._translate(choices)
            # A new remark says that some choice could not be followed.
            if translation.emitted.source in sources or translation.remarks != self._best.translation.remarks:
                return None
            sources.add(translation.emitted.source)
            trial = self._trial(translation)
            self._spoil_free_memory()
            if agree(self._expected, self._results_of(trial)):
                return trial
            problem = "its results differ from those of the default"
        except KernelTooLarge:
            return None
        except Exception as error:  # Triton has many kinds, and the default still works.
            problem = error.message if isinstance(error, Error) else f"{type(error).__name__}: {error}"
        warnings.warn(
            Remark(f"the candidate {spelled} is rejected: {problem}", kernel.location), stacklevel=2
        )
        return None

    def _spoil_free_memory(self) -> None:
        """A candidate that skips a store would otherwise find the right value there from an earlier run."""
        for result in self._best():
            result[...] = 1

    def _translate(self, choices: Choices) -> Translation:
        return translate(replace(self._request, choices=spell_choices(choices)))

    def _trial(self, translation: Translation) -> Trial:
        launch = self._load(translation).bind(self._kind, self._arguments)
        return Trial(translation, launch, self._kind, self._arguments)

    def _results_of(self, trial: Trial) -> Sequence[Any]:
        results = trial()
        if self._request.is_for_gpu:
            synchronize()
        return results


def _work_of(group: Sequence[TunableKernel]) -> int:
    return max(1, sum(kernel.work for kernel in group))


def _neighbours(kernel: TunableKernel, choice: Mapping[str, int]) -> Iterator[dict[str, int]]:
    """`choice` with one knob changed. Each knob's likeliest value comes before any knob's second."""
    ranked = [
        (rank, knob, value) for knob, values in kernel.knobs.items() for rank, value in enumerate(values)
    ]
    for rank, knob, value in sorted(ranked, key=lambda item: item[0]):
        others = {name: held for name, held in choice.items() if name != knob}
        yield {**others, knob: value} if rank else others
