"""Shrinks a module and a pipeline for as long as the same pass fails on them in the same way."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass

from tilewright.checking import edits
from tilewright.checking.checker import Case, Checker, Fault
from tilewright.checking.time_limit import OutOfTime, time_limit
from tilewright.dtypes import Array
from tilewright.entry_points import defined_functions, functions_of, isolate_entry
from tilewright.errors import Error
from tilewright.frontends.printer import print_module
from tilewright.frontends.reader import parse_module
from tilewright.lowering.pipelines.manager import expand_passes, language_after, run_pass, run_passes

# An edit can make a loop endless, in the program or in a pass. A try gets a multiple of the first run's time.
_TRY_FACTOR, _LEAST_TRY_SECONDS = 10, 5.0
_SECONDS_BETWEEN_REPORTS = 10

Ending = Literal["finished", "out of budget", "interrupted"]


class _OutOfBudget(Exception):
    pass


class Failure(NamedTuple):
    message: str
    kind: str
    """What must stay the same while the case shrinks."""
    length: int
    """How many passes it takes."""
    entry: str | None
    language: str | None
    """That of the emitter, if the fault is there and not in a pass."""


def op_count(module: ModuleOp) -> int:
    return sum(not isinstance(op, ModuleOp | FuncOp) for op in module.walk())


def reduce_case(
    module: ModuleOp,
    passes: Sequence[ModulePass],
    inputs: Sequence[Array] | None,
    language: str | None,
    context: Callable[[], Context],
    report: Callable[[str], None],
    budget: float,
) -> tuple[Case, str, Ending]:
    """The smallest case found within `budget` seconds or until Ctrl-C, and its error message."""
    deadline, start = time.monotonic() + budget, time.process_time()
    case = Case(module, tuple(expand_passes(passes)), None, inputs, language)
    if (failure := _failure_of(case, context(), 0, language_after(passes))) is None:
        raise Error("there is nothing to reduce: every pass keeps the program's results")
    report(f"found: {failure.message}")
    try_seconds = max(_LEAST_TRY_SECONDS, _TRY_FACTOR * (time.process_time() - start))
    reducer = _Reducer(case, failure, context, _Progress(report, deadline, try_seconds))
    ending: Ending = "finished"
    try:
        reducer.run()
    except _OutOfBudget:
        ending = "out of budget"
    except KeyboardInterrupt:
        ending = "interrupted"
    return reducer.case, reducer.message, ending


def _failure_of(
    case: Case, context: Context, unchecked: int, lowered_for: str | None = None
) -> Failure | None:
    """The first `unchecked` passes only run. An error that no pass is to blame for is raised."""
    module, length, culprit = case.module.clone(), unchecked, None
    run_passes(module, case.passes[:unchecked], verify_each=False, context=context)
    checker = Checker(module, case.arguments)
    try:
        for culprit in case.passes[unchecked:]:
            length += 1
            with checker.watching(culprit):
                run_pass(module, culprit, verifies=True, context=context)
        culprit = None
        if not unchecked or case.language is not None:
            checker.finish(case.language, lowered_for)
    except Fault as fault:
        how = fault.kind if fault.kind == "wrong results" else _without_details(fault.message)
        return Failure(
            fault.message, f"{fault.culprit}: {how}", length, fault.case.entry, fault.case.language
        )
    except Error as error:
        if culprit is None:
            raise
        message = f"pass '{culprit.name}' refused the program: {error.message}"
        return Failure(message, _without_details(message), length, None, None)
    return None


def _without_details(message: str) -> str:
    """Sizes, types and the names of values change as a case shrinks."""
    return re.sub(r"<.*>|%[\w$.]+|0x[0-9a-f]+|\d+", "", message)


class _Progress:
    """Counts the tries, reports on them, and ends them."""

    def __init__(self, report: Callable[[str], None], deadline: float, try_seconds: float) -> None:
        self.try_seconds = try_seconds
        self._report, self._deadline = report, deadline
        self._tries, self._size, self._reported_at = 0, "", 0.0

    def before_try(self, best: Case) -> None:
        size, now = f"{op_count(best.module)} ops, {len(best.passes)} passes", time.monotonic()
        if now >= self._deadline:
            raise _OutOfBudget
        if size != self._size or now - self._reported_at >= _SECONDS_BETWEEN_REPORTS:
            self._report(f"{size} after {self._tries} tries")
            self._size, self._reported_at = size, now
        self._tries += 1


class _Reducer:
    def __init__(
        self, case: Case, failure: Failure, context: Callable[[], Context], progress: _Progress
    ) -> None:
        self._context, self._progress, self._failure = context, progress, failure
        self.case = replace(case, passes=case.passes[: failure.length], language=failure.language)
        self.message = failure.message

    def run(self) -> None:
        self._attempt(replace(self.case, arguments=None))
        self._keep_one_function()
        self._shrink()
        # One pass on the IR that reaches it makes the better test, unless that IR is larger.
        whole = self.case, self.message
        earlier = self._before_culprit(self.case)
        ahead, rest = self.case.passes[:earlier], self.case.passes[earlier:]
        if earlier > 0 and self._attempt(replace(self.case, module=self._after(ahead), passes=rest)):
            try:
                self._shrink()
            finally:
                if op_count(self.case.module) > op_count(whole[0].module) + earlier:
                    self.case, self.message = whole

    def _before_culprit(self, case: Case) -> int:
        """How many passes run ahead of the one that fails, or of the emitter."""
        return len(case.passes) - 1 if self._failure.language is None else len(case.passes)

    def _after(self, passes: Sequence[ModulePass]) -> ModuleOp:
        module = self.case.module.clone()
        run_passes(module, passes, verify_each=False, context=self._context())
        return module

    def _attempt(self, case: Case, text: str | None = None, must_shrink: bool = False) -> bool:
        """Adopts the case if it fails alike. It goes through text, as the finished test will."""
        self._progress.before_try(self.case)
        try:
            context = self._context()
            module = parse_module(text or print_module(case.module), "<reduced>", context=context)
            # Reading undoes an edit of what the text only implies, such as the body of a named linalg op.
            if must_shrink and _weight(module) >= _weight(self.case.module):
                return False
            case = replace(case, module=module)
            unchecked = self._before_culprit(case)
            # The last pass alone is checked at first, since most attempts end there.
            for skipped in dict.fromkeys((unchecked, 0)):
                with time_limit(self._progress.try_seconds):
                    failure = _failure_of(case, context, skipped)
                if failure is None or failure.kind != self._failure.kind:
                    return False
        except (Exception, OutOfTime):
            # An edit may leave invalid IR, or meet another fault than ours.
            return False
        assert failure is not None
        self.case, self.message = replace(case, passes=case.passes[: failure.length]), failure.message
        return True

    def _keep_one_function(self) -> None:
        names = defined_functions(self.case.module)
        for name in sorted(names, key=lambda name: name != self._failure.entry) if len(names) > 1 else ():
            module = self.case.module.clone()
            isolate_entry(module, functions_of(module)[name])
            if self._attempt(replace(self.case, module=module)):
                return

    def _shrink(self) -> None:
        size = None
        while size != (size := (op_count(self.case.module), len(self.case.passes))):
            for family in (edits.cuts_at_the_end, edits.cuts_at_the_start):
                self._apply_all(family)
            self._drop_passes()
            self._apply_all(edits.simplifications)
        while self.case.arguments is None and any(
            self._attempt(self.case, text, must_shrink=True) for text in edits.smaller_texts(self.case.module)
        ):
            pass

    def _drop_passes(self) -> None:
        """Tries long runs of passes first, as delta debugging does."""
        length = self._before_culprit(self.case)
        while length > 0:
            start = 0
            while start + length <= self._before_culprit(self.case):
                passes = self.case.passes
                if not self._attempt(replace(self.case, passes=passes[:start] + passes[start + length :])):
                    start += length
            length //= 2

    def _apply_all(self, family: Callable[[FuncOp], Iterator[edits.Edit]]) -> None:
        """Goes on from where the last edit succeeded. The next round retries what it has passed."""
        for name in list(functions_of(self.case.module)):
            tried = 0
            while (function := functions_of(self.case.module).get(name)) and len(function.body.blocks) == 1:
                for edit in list(family(function))[tried:]:
                    case = self._edited(name, edit)
                    if case is not None and self._attempt(case, must_shrink=True):
                        break
                    tried += 1
                else:
                    break

    def _edited(self, name: str, edit: edits.Edit) -> Case | None:
        module, arguments = self.case.module.clone(), self.case.arguments
        function = functions_of(module)[name]
        edit(function)
        if not any(op.name == "func.call" and name in str(op.properties["callee"]) for op in module.walk()):
            kept = edits.drop_unused_arguments(function)
            if arguments is not None and max(kept, default=-1) >= len(arguments):
                return None
            arguments = None if arguments is None else [arguments[number] for number in kept]
        return replace(self.case, module=module, arguments=arguments)


def _weight(module: ModuleOp) -> tuple[int, int, int]:
    """It falls with each edit that is adopted, which is what makes the search end."""
    operands = sum(len(op.operands) for op in module.walk())
    return op_count(module), operands, sum(edits.static_sizes(module))
