"""`tilewright reduce`: shrinks a module and a pipeline that fail, and writes them as a lit test."""

import argparse
import os
import sys
from pathlib import Path

from tilewright.checking.reducer import op_count, reduce_case
from tilewright.checking.reproducer import lit_test
from tilewright.diagnostics import PassContext, Sink
from tilewright.errors import Error
from tilewright.frontends.plugins import Extensions
from tilewright.lowering.pipelines.emitters import emitter_named
from tilewright.lowering.pipelines.syntax import parse_pipeline
from tilewright.models import is_archive
from tilewright.runtime.npz_files import archive_of
from tilewright.tools.data_files import inputs_for
from tilewright.tools.output import is_stream, write_output
from tilewright.tools.protection import protect_inputs
from tilewright.tools.source_files import read_source


def reduce(options: argparse.Namespace) -> None:
    if options.emit is not None:
        emitter_named(options.emit)
    if not options.budget > 0:
        raise Error(f"expected a positive number of seconds as --budget, found {options.budget}")
    archive = options.file if is_archive(options.file) else None
    protect_inputs(options.output, source=archive, inputs=options.inputs, plugins=options.load_plugin)
    extensions = Extensions()
    passes = parse_pipeline(options.pass_pipeline, extensions.passes)
    source = read_source(options.file)
    module = source.parse(extensions.context())
    inputs = inputs_for(module, options.inputs, source.model)

    def quiet_context() -> PassContext:
        return PassContext(Sink(), extensions.context())

    case, message, ending = reduce_case(
        module, passes, inputs, options.emit, quiet_context, _report, options.budget
    )
    data = Path("reduced.npz" if is_stream(options.output) else f"{options.output.removesuffix('.mlir')}.npz")
    if case.arguments is not None:
        data = _unused_name(data)
        write_output(str(data), archive_of("arg", case.arguments))
        _report(f"generated inputs do not show the fault, so keep '{data}' beside the test")
    text = lit_test(case, message, options.load_plugin, data.name, locations=False)
    write_output(options.output, text.encode(errors="backslashreplace"))
    _report(f"reduced {op_count(module)} ops to {op_count(case.module)}")
    if ending != "finished":
        _report(f"{ending}, so this is the smallest case so far; reduce it again to go on")
    if ending == "interrupted":
        raise KeyboardInterrupt


def _unused_name(path: Path) -> Path:
    """The user has not named this file, so it must replace none, least of all their inputs."""
    while os.path.lexists(path):
        path = path.with_stem(f"{path.stem}-reduced")
    return path


def _report(message: str) -> None:
    print(f"tilewright reduce: {message}", file=sys.stderr)
