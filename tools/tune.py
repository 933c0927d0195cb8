"""`tilewright tune`: searches a program's configurations, and says what the record then holds for it."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import cast

from tilewright.driver.translation import spell_choices
from tilewright.errors import Error
from tilewright.models import as_model
from tilewright.program import Loader, request_for
from tilewright.runtime.dispatch import Dispatcher
from tilewright.tools.data_files import with_weights
from tilewright.tools.run import compile_program, first_call, has_dynamic_sizes, on_device
from tilewright.tuning.record import Entry
from tilewright.tuning.tuner import TunedExecutable, Tuner


def tune(options: argparse.Namespace) -> None:
    source, untuned = compile_program(options, None)
    if options.inputs is None and has_dynamic_sizes(untuned.entry):
        raise Error(f"'{untuned.entry.name}' has dynamic sizes, so give arguments to tune for with --inputs")
    arguments, _ = first_call(untuned, options)
    if options.tuning is None and not isinstance(source, Path):
        raise Error("name the record with --tuning, since the program comes from standard input")
    path = options.tuning or cast(Path, source).with_suffix(".tuning")
    program: object = source
    if (model := as_model(source)) is not None:
        program, arguments = model.module, with_weights(arguments, model.interface)
    request = replace(request_for(program, options.target, options.entry, options.simdlen), tma=options.tma)
    tuner = Tuner(path, options.budget, request, options.emulate, "all" if options.again else "unfinished")
    executable = TunedExecutable(request, Loader(options.emulate, "flag"), tuner)
    if executable.device == "cuda":
        arguments = on_device(executable.entry, arguments)
    Dispatcher(executable)(*arguments)

    print(f"{path}, for {tuner.device}:")
    for kernel in executable.kernels:
        place = f" ({kernel.location})" if kernel.location else ""
        print(f"  kernel {kernel.number}{place}: {_describe(tuner.entry_for(kernel, arguments))}")
    if not executable.kernels:
        print("  no kernel has anything to tune")
    if choices := spell_choices(executable.choices_for(arguments)):
        given = {"target": options.target, "simdlen": options.simdlen, "choices": ",".join(choices)}
        given |= {"tma": options.tma} if options.tma != "auto" else {}
        spelled = " ".join(f"{name}={value}" for name, value in given.items() if value is not None)
        print(f"for opt-tool: --pass-pipeline='lower{{{spelled}}}'")


def _describe(entry: Entry | None) -> str:
    if entry is None:
        return "not searched yet"
    text = " ".join(f"{knob}={value}" for knob, value in sorted(entry.choice.items())) or "the default"
    if entry.choice and "speedup" in entry.notes:
        text += f", which made the program {entry.notes['speedup']} times as fast"
    return text + ("" if entry.notes.get("finished") else "; the search is unfinished")
