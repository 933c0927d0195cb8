"""opt-tool: reads MLIR, runs passes on it, and prints the IR or emits source code."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from time import perf_counter

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.diagnostics import PassContext, Sink
from tilewright.errors import Error
from tilewright.frontends.plugins import failure_of
from tilewright.frontends.printer import print_module
from tilewright.frontends.reader import parse_module
from tilewright.lowering.pipelines import emitters
from tilewright.lowering.pipelines.manager import contract_of, expand_passes, language_after, run_pass
from tilewright.lowering.pipelines.syntax import format_pipeline
from tilewright.models import Interface, is_archive
from tilewright.tools.diagnostics import Diagnostic, check_expectations
from tilewright.tools.interrupts import INTERRUPTED
from tilewright.tools.ir_dumps import Dumps
from tilewright.tools.opt_arguments import Arguments, parse_arguments
from tilewright.tools.output import discard_stdout, write_output
from tilewright.tools.protection import protect_inputs
from tilewright.tools.source_files import read_source

_SPLIT_MARKER = re.compile(r"^[ \t]*// -----[ \t]*(?:\n|\Z)", re.MULTILINE)


def main(argv: Sequence[str] | None = None) -> int:
    try:
        return 0 if _Run(parse_arguments(sys.argv[1:] if argv is None else argv)).process_input() else 1
    except Error as error:
        _report(Diagnostic("error", error.message, error.location))
        return 1
    except BrokenPipeError:
        discard_stdout()
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED


def _report(diagnostic: Diagnostic) -> None:
    print(diagnostic.format("opt-tool"), file=sys.stderr)


@contextmanager
def _blaming(pass_: ModulePass) -> Iterator[None]:
    """An exception in a user's pass becomes an error at their line."""
    try:
        yield
    except (Error, BrokenPipeError):
        raise
    except Exception as error:
        if type(pass_).__module__.startswith("tilewright."):
            raise
        raise failure_of(pass_, error) from None


class _Run:
    """One invocation of the tool."""

    def __init__(self, arguments: Arguments) -> None:
        self._arguments = arguments
        self._passes = expand_passes(arguments.passes, arguments.emit)
        self._dumps = Dumps(arguments, self._passes)
        self._filename = "<stdin>" if arguments.input == "-" else arguments.input
        self._model: Interface | None = None
        self._timings: list[tuple[str, float]] = []

    def process_input(self) -> bool:
        """Returns whether every part of the input succeeded."""
        arguments, start = self._arguments, perf_counter()
        # A part that fails as expected prints nothing, so it would be lost.
        is_partial = arguments.verify_diagnostics or arguments.mlir_elide_elementsattrs_if_larger is not None
        keeps_program = arguments.emit is None and not is_partial and not is_archive(arguments.input)
        source = None if keeps_program else arguments.input
        protect_inputs(arguments.output, source=source, inputs=arguments.inputs, plugins=arguments.plugins)
        if arguments.dump_pass_pipeline:
            print(format_pipeline(self._passes), file=sys.stderr)
        text, _, self._model, _ = read_source(arguments.input)
        outputs, succeeded, first_line = [], True, 1
        for part in _SPLIT_MARKER.split(text) if arguments.split_input_file else [text]:
            output, diagnostics = self._process_part(part, first_line)
            for diagnostic in diagnostics:
                _report(diagnostic)
            succeeded &= all(diagnostic.severity != "error" for diagnostic in diagnostics)
            outputs.append(output)
            first_line += part.count("\n") + 1
        if succeeded or arguments.output == "-":
            write_output(arguments.output, "// -----\n".join(outputs).encode())
        if arguments.mlir_timing:
            self._print_timings(perf_counter() - start)
        return succeeded

    def _process_part(self, text: str, first_line: int) -> tuple[str, list[Diagnostic]]:
        output, sink, errors = "", Sink(), []
        try:
            output = self._transform(text, first_line, sink)
        except Error as error:
            errors.append(Diagnostic("error", error.message, error.location))
        diagnostics = [*(Diagnostic("remark", *note) for note in sink.remarks), *errors]
        if self._arguments.verify_diagnostics:
            diagnostics = check_expectations(diagnostics, text, self._filename, first_line)
        return output, diagnostics

    def _transform(self, text: str, first_line: int, sink: Sink) -> str:
        context = PassContext(sink, self._arguments.extensions.context())
        context.allow_unregistered = self._arguments.allow_unregistered_dialect
        with self._timed("Parser"):
            module = parse_module(text, self._filename, context=context, first_line=first_line)
        if self._arguments.check_each_pass:
            self._run_checked(module, context)
        else:
            self._run(module, context, _blaming)
        with self._timed("Output"):
            emit = self._arguments.emit
            return self._print(module) if emit is None else emitters.emit(module, emit).source

    def _run(
        self, module: ModuleOp, context: Context, around: Callable[[ModulePass], AbstractContextManager[None]]
    ) -> None:
        arguments = self._arguments
        # Verifying between the passes of `lower` would take as long as they do.
        is_users = [
            contract_of(p) is None or any(p is named for named in arguments.passes) for p in self._passes
        ]
        is_watched = arguments.check_each_pass or bool(self._dumps)
        for place, pass_ in enumerate(self._passes):
            verifies = is_watched or any([*is_users, True][place : place + 2])
            with around(pass_), self._dumps.around(place, pass_, lambda: self._print(module)):
                seconds = run_pass(module, pass_, verifies=verifies, context=context, named=arguments.passes)
                self._timings.append((pass_.name, seconds))

    def _run_checked(self, module: ModuleOp, context: Context) -> None:
        # The interpreter and the runtime would slow the start of every other run.
        from tilewright.checking.checker import Checker, Fault
        from tilewright.checking.reproducer import with_reproducer
        from tilewright.tools.data_files import inputs_for

        try:
            checker = Checker(module, inputs_for(module, self._arguments.inputs, self._model))
            self._run(module, context, checker.watching)
            notes = checker.finish(self._arguments.emit, language_after(self._arguments.passes))
        except Fault as fault:
            raise with_reproducer(fault, self._arguments.plugins) from None
        for note in notes:
            _report(Diagnostic("note", note, None))

    def _print(self, module: ModuleOp) -> str:
        arguments = self._arguments
        largest = arguments.mlir_elide_elementsattrs_if_larger
        return print_module(module, arguments.mlir_print_op_generic, arguments.mlir_print_debuginfo, largest)

    @contextmanager
    def _timed(self, name: str) -> Iterator[None]:
        start = perf_counter()
        yield
        self._timings.append((name, perf_counter() - start))

    def _print_timings(self, total: float) -> None:
        rest = total - sum(seconds for _, seconds in self._timings)
        print("===--- Execution time report ---===\n  ----Wall Time----  ----Name----", file=sys.stderr)
        for name, seconds in [*self._timings, ("Rest", rest), ("Total", total)]:
            print(f"  {seconds:8.4f} ({seconds / total:6.1%})  {name}", file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main())
