"""Interprets a module after each pass, and blames the first pass that changes what it computes."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.checking import emitted_code
from tilewright.checking.subject import Mismatch, Subject
from tilewright.diagnostics import location_of
from tilewright.dtypes import Array
from tilewright.entry_points import choose_entry, defined_functions, functions_of, public_functions
from tilewright.errors import Error, Location
from tilewright.frontends.plugins import failure_of
from tilewright.frontends.printer import print_module
from tilewright.lowering.pipelines.emitters import emitter_named
from tilewright.lowering.pipelines.manager import InvalidIR, emit_prepared, expand_passes, run_pass
from tilewright.plugged import failure_in
from tilewright.reference.values import Unsupported

Kind = Literal["wrong results", "invalid IR", "crash"]


@dataclass(frozen=True)
class Case:
    """All that it takes to see a fault again."""

    module: ModuleOp
    passes: tuple[ModulePass, ...]
    """Empty if the fault is in the emitted code."""
    entry: str | None = None
    arguments: Sequence[Array] | None = None
    language: str | None = None


class Fault(Error):
    """A pass or an emitter has broken a program."""

    def __init__(self, message: str, location: Location | None, kind: Kind, case: Case) -> None:
        super().__init__(message, location)
        self.kind, self.case = kind, case

    @property
    def culprit(self) -> str:
        return self.case.passes[-1].name if self.case.passes else f"--emit={self.case.language}"


class Checker:
    """Watches the passes that change `module` in place.

    It checks the entry function on `inputs` if they are given, and else every public one on generated inputs.
    """

    def __init__(self, module: ModuleOp, inputs: Sequence[Array] | None = None) -> None:
        self._module, self._inputs = module, inputs
        self._text, self._snapshot = _whole_text(module), module.clone()
        self._names = _public_names(module) if inputs is None else [choose_entry(module, None).sym_name.data]
        self._subjects: dict[str, Subject] = {}
        self._unchecked: dict[str, list[ModulePass]] = {}
        """For each subject, the passes since its results were last compared."""
        self._obstacles: dict[str, Error] = {}
        self._passes = self._changes = 0
        self._notes: list[str] = []
        self._gaps: list[Error] = []
        self._adopt_subjects([])

    @contextmanager
    def watching(self, pass_: ModulePass) -> Iterator[None]:
        """Surrounds the code that runs and verifies one pass."""
        try:
            yield
        except InvalidIR as error:
            raise Fault(error.message, error.location, "invalid IR", Case(self._snapshot, (pass_,))) from None
        except (Error, BrokenPipeError):
            raise
        except Exception as error:
            failure = failure_of(pass_, error)
            raise Fault(failure.message, failure.location, "crash", Case(self._snapshot, (pass_,))) from error
        self._passes += 1
        if (text := _whole_text(self._module)) != self._text:
            self._changes += 1
            self._text, self._snapshot = text, self._module.clone()
            for name in self._subjects:
                self._compare(name, pass_)
            self._adopt_subjects([pass_])

    def finish(self, language: str | None = None, lowered_for: str | None = None) -> list[str]:
        """Runs the emitted code, if the module has come that far, and says what was checked.

        It is an error if some pass was not. `lowered_for` is the emitter to take if the IR does not tell.
        """
        if not self._subjects:
            if not self._obstacles:
                raise Error("cannot check the passes: the module defines no function")
            obstacle = next(iter(self._obstacles.values()))
            raise Error(f"cannot check the passes: {obstacle.message}", obstacle.location)
        for name, obstacle in self._obstacles.items():
            passes = self._unchecked.get(name)
            what = "is not checked" if passes is None else f"is not checked after {_named(passes[:1])}"
            self._gaps.append(Error(f"'{name}' {what}: {obstacle.message}", obstacle.location))
        subjects = self._subjects.values()
        samples, variants = sum(s.sample_count for s in subjects), max(s.most_variants for s in subjects)
        inputs = (
            f"{samples} generated set{'s' * (samples > 1)} of inputs"
            if self._inputs is None
            else "the inputs"
        )
        summary = f"{self._changes} of {self._passes} passes changed the IR, and kept its results on {inputs}"
        summary += f", in up to {variants} variants of each launch" if variants > 1 else ""
        notes = [*self._notes, summary, self._check_emitted_code(language, lowered_for)]
        if self._gaps:
            gaps = "; ".join(gap.message for gap in self._gaps)
            raise Error(f"cannot check every pass: {gaps}. The rest showed no fault", self._gaps[0].location)
        return notes

    def _adopt_subjects(self, last_pass: Sequence[ModulePass]) -> None:
        """A function in a user's dialect that has no meaning can run only once that is lowered."""
        functions = functions_of(self._snapshot)
        for name in self._names:
            obstacle = self._obstacles.get(name)
            hopeless = obstacle is not None and not isinstance(obstacle, Unsupported)
            if name in self._subjects or name not in functions or hopeless:
                continue
            try:
                self._subjects[name], self._unchecked[name] = Subject(functions[name], self._inputs), []
            except Unsupported as error:
                self._obstacles[name] = error
            except Error as error:
                if self._inputs is not None:
                    raise Error(f"the inputs are not valid: {error.message}", error.location) from None
                advice = f"found no valid inputs for '{name}', so give some: {error.message}"
                self._obstacles[name] = Error(advice, error.location)
            else:
                if obstacle is not None:
                    del self._obstacles[name]
                    gap = f"'{name}' is checked only after {_named(last_pass)}: {obstacle.message}"
                    self._gaps.append(Error(gap, obstacle.location))

    def _compare(self, name: str, pass_: ModulePass) -> None:
        subject, passes = self._subjects[name], [*self._unchecked[name], pass_]
        after = functions_of(self._snapshot).get(name)
        try:
            if after is None or after.is_declaration:
                mismatch: Mismatch | None = Mismatch(
                    "the function is gone", location_of(subject.function), subject.first_arguments
                )
            else:
                mismatch = subject.advance(
                    after, _declare(passes, "changes_rounding"), _declare(passes, "hides_nans")
                )
        except Unsupported as error:
            self._unchecked[name], self._obstacles[name] = passes, error
            return
        if mismatch is not None:
            raise _wrong_results(f"{_named(passes)} changed the results of", subject, mismatch, passes)
        if (obstacle := self._obstacles.pop(name, None)) is not None:
            names = ", ".join(f"'{step.name}'" for step in passes)
            self._notes.append(f"the passes {names} are checked only as a whole: {obstacle.message}")
        self._unchecked[name] = []

    def _check_emitted_code(self, requested: str | None, lowered_for: str | None) -> str:
        language = requested or emitted_code.language_of(self._module, lowered_for)
        if language is None:
            return "no emitted code was run, since the pipeline stops short of an emitter"
        title = emitted_code.title_of(language)
        if emitter_named(language).load is None:
            self._gaps.append(Error(f"the emitter '{language}' has no `load` to run its code with"))
            return ""
        if (package := emitted_code.missing_package(language)) is not None:
            return f"the emitted {title} was not run, since {package} is not installed"
        try:
            emitted = emit_prepared(self._module, language)
        except Error as error:
            if requested is not None or language == "cpp":
                raise
            return f"no {title} was run, since it cannot be emitted at this stage: {error.message}"
        except Exception as error:
            failure = failure_in(error, f"emitting {title} failed", None)
            raise Fault(
                failure.message, None, "crash", Case(self._snapshot, (), language=language)
            ) from error
        venue = emitted_code.venue_of(emitted)
        for name, subject in self._subjects.items():
            try:
                mismatch = subject.compare_code(emitted_code.load_emitted(emitted, name, venue))
            except Error:
                raise
            except Exception as error:
                failure = failure_in(error, f"the emitted {title}, run {venue}, failed", None)
                case = Case(self._snapshot, (), name, language=language)
                raise Fault(failure.message, location_of(subject.function), "crash", case) from error
            if mismatch is not None:
                what = f"the emitted {title}, run {venue}, differs from the IR of"
                raise _wrong_results(what, subject, mismatch, self._unchecked[name], language)
        return f"the emitted {title} gave the same results {venue}"


def check_passes(
    module: ModuleOp,
    passes: Iterable[ModulePass],
    inputs: Sequence[Array] | None = None,
    context: Context | None = None,
    language: str | None = None,
    lowered_for: str | None = None,
) -> list[str]:
    """Transforms `module` in place under a `Checker`, and gives its notes."""
    checker = Checker(module, inputs)
    for pass_ in expand_passes(passes):
        with checker.watching(pass_):
            run_pass(module, pass_, verifies=True, context=context)
    return checker.finish(language, lowered_for)


def _declare(passes: Sequence[ModulePass], liberty: str) -> bool:
    return any(getattr(pass_, liberty, False) for pass_ in passes)


def _whole_text(module: ModuleOp) -> str:
    """The custom form leaves out the body of a named linalg op, which a pass can change all the same."""
    return print_module(module, generic=True, debuginfo=True)


def _public_names(module: ModuleOp) -> list[str]:
    return list(public_functions(module) or defined_functions(module))


def _named(passes: Sequence[ModulePass]) -> str:
    names = ", ".join(f"'{pass_.name}'" for pass_ in passes)
    return f"pass {names}" if len(passes) == 1 else f"one of the passes {names}"


def _wrong_results(
    what: str, subject: Subject, mismatch: Mismatch, passes: Sequence[ModulePass], language: str | None = None
) -> Fault:
    name, module = subject.function.sym_name.data, subject.function.parent_op()
    assert isinstance(module, ModuleOp)
    case = Case(module, tuple(passes), name, mismatch.arguments, language)
    return Fault(f"{what} '{name}': {mismatch.description}", mismatch.location, "wrong results", case)
