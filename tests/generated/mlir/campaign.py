"""What one worker of a long run does with a seed or a program of the corpus."""

import functools
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from support import corpus_cases

from generated.mlir.check import CPU_TARGETS, check, has_hardware
from generated.mlir.choices import shrink
from generated.mlir.programs import LARGE, SMALL, trial_for, trials
from generated.mlir.sandbox import Failure, Sandbox
from generated.mlir.trial import Trial

_sandbox = functools.cache(Sandbox)


@dataclass(frozen=True)
class Campaign:
    targets: tuple
    failures: Path
    rotate: bool = False
    emulate: bool = False
    sanitize: bool = False
    shrink_attempts: int = 150
    patience: int = 600

    def is_emulated(self, target):
        return target not in ("scalar", "mlir-runner", "qemu") and (self.emulate or not has_hardware(target))

    def label(self, target):
        return target + " (emulated)" * self.is_emulated(target)

    def failure_of(self, trial, target):
        sanitizer = ("cpp" if target in CPU_TARGETS else "cuda") if self.sanitize else None
        try:
            _sandbox(sanitizer, self.patience).call(check, trial, target, self.emulate)
        except Failure as failure:
            return failure
        return None

    def examine(self, subject):
        """`subject` is a seed, a name in the corpus or a saved trial. Counts each target's outcomes."""
        targets, outcomes = self.targets, Counter()
        if self.rotate and isinstance(subject, int):
            targets = [targets[subject % len(targets)]]
        for target in targets:
            small = target in ("cuda", "pallas") and self.is_emulated(target)
            most_points = SMALL if small else LARGE
            for trial in _trials_of(subject, most_points):
                if target == "mlir-runner" and not trial.literal:
                    outcome = "skipped"
                elif (failure := self.failure_of(trial, target)) is None:
                    outcome = "passed"
                else:
                    outcome = "failed"
                    self._report(subject, most_points, trial, target, failure)
                outcomes[self.label(target), outcome] += 1
        return outcomes

    def _report(self, subject, most_points, trial, target, failure):
        if isinstance(subject, Path):
            print(f"{subject} on {target}: {failure}", flush=True)
            return
        folder = self.failures / f"{subject}-{target}"
        print(f"{subject} on {target}: {failure.kind}; see {folder}", flush=True)
        self._save(folder, trial, target, failure)
        if not isinstance(subject, int) or not self.shrink_attempts or failure.kind == "no answer":
            return
        known = {trial: True}

        def fails_alike(candidate):
            if candidate not in known:
                if len(known) > self.shrink_attempts:
                    raise _OutOfAttempts
                found = self.failure_of(candidate, target)
                known[candidate] = found is not None and found.kind == failure.kind
                if known[candidate]:
                    self._save(folder, candidate, target, found)
            return known[candidate]

        with suppress(_OutOfAttempts):
            shrink(trials(most_points), subject, fails_alike)

    def _save(self, folder, trial, target, failure):
        trial.save(folder)
        flags = " --emulate" * self.is_emulated(target) + " --sanitize" * self.sanitize
        command = f"python tests/fuzz.py --replay {folder} --targets {target}{flags}"
        (folder / "report.txt").write_text(f"{command}\n\n{failure}")


class _OutOfAttempts(BaseException):
    """Hypothesis would take an `Exception` for another failure."""


@functools.lru_cache(maxsize=2)
def _trials_of(subject, most_points):
    if isinstance(subject, int):
        return [trial_for(subject, most_points)]
    if isinstance(subject, Path):
        return [Trial.load(subject)]
    return Trial.from_corpus(next(case for case in corpus_cases() if case.name == subject))
