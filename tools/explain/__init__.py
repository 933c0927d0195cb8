"""`tilewright explain`: one HTML page that shows what the passes made of a program, and why."""

import argparse

from xdsl.passes import ModulePass

from tilewright.entry_points import choose_entry, isolate_entry
from tilewright.errors import Error
from tilewright.frontends.plugins import Extensions
from tilewright.lowering.pipelines.manager import language_after
from tilewright.lowering.pipelines.syntax import parse_pass, parse_pipeline
from tilewright.tools.data_files import inputs_for
from tilewright.tools.explain.history import record_history
from tilewright.tools.explain.kernels import describe_kernels
from tilewright.tools.explain.page import render
from tilewright.tools.output import write_output
from tilewright.tools.protection import protect_inputs
from tilewright.tools.source_files import read_source


def explain(options: argparse.Namespace) -> None:
    protect_inputs(options.output, source=options.file, inputs=options.inputs, plugins=options.load_plugin)
    extensions = Extensions()
    passes = _passes(options, extensions)
    source = read_source(options.file)
    module = source.parse(extensions.context())
    isolate_entry(module, choose_entry(module, options.entry))
    inputs = inputs_for(module, options.inputs, source.model)
    history = record_history(module, passes, extensions.context())
    kernels = describe_kernels(history, inputs, language_after(passes)) if history.failure is None else None
    page = render(options.file, history, kernels)
    write_output(options.output, page.encode(errors="backslashreplace"))
    if history.failure is not None:
        message = f"{history.failure.message} (the report shows the passes up to there)"
        raise Error(message, history.failure.location)


def _passes(options: argparse.Namespace, extensions: Extensions) -> list[ModulePass]:
    if options.pass_pipeline is not None:
        if (options.target, options.simdlen, options.tma) != ("cpu", None, "auto"):
            raise Error("--pass-pipeline cannot be combined with --target, --simdlen or --tma")
        return parse_pipeline(options.pass_pipeline, extensions.passes)
    simdlen = "none" if options.simdlen is None else options.simdlen
    return [parse_pass("lower", f"target={options.target} simdlen={simdlen} tma={options.tma}")]
