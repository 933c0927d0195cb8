"""The `tilewright` command."""

import argparse
import sys
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tilewright
from tilewright.element_types import numpy_dtype
from tilewright.emitted import Entry, ValueSpec
from tilewright.errors import Error
from tilewright.program import TMA_MODES, Program
from tilewright.runtime.arguments import format_shape
from tilewright.runtime.arrays import TorchKind
from tilewright.runtime.npz_files import archive_of, as_stored, read_inputs
from tilewright.targets.gpu import Gpu
from tilewright.targets.names import BUILT_IN_TARGETS, is_known, target_names
from tilewright.tools.debugging_commands import add_debugging_commands
from tilewright.tools.interrupts import INTERRUPTED, dying_on_interrupt
from tilewright.tools.output import discard_stdout, write_output
from tilewright.tools.protection import protect_inputs

Arrays = list[NDArray[Any]]

_TRIAL_SIZES = (19, 32, 1)
_TRIAL_INTEGER_BOUNDS = (8, 1)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tilewright", description=tilewright.__doc__)
    parser.add_argument("--version", action="version", version=f"tilewright {tilewright.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    run = commands.add_parser("run", help="compile a function of an MLIR file and run it")
    run.set_defaults(command=_run)
    _add_source_options(run, [*target_names(), "interpreter"])
    _add_call_options(run, "follow this tuning record")
    run.add_argument(
        "-o", dest="output", metavar="RESULTS.npz", help="save res0, res1, ... instead of printing"
    )
    tune = commands.add_parser("tune", help="search for faster configurations, and record the winners")
    tune.set_defaults(command=_tune)
    _add_source_options(tune, [target for target in BUILT_IN_TARGETS if target != "pallas"])
    _add_call_options(tune, "the record to add to (default: the file's name with .tuning)")
    tune.add_argument(
        "--budget", type=float, default=60, metavar="SECONDS", help="when to stop (default: 60)"
    )
    tune.add_argument("--again", action="store_true", help="also search the kernels that are finished")
    export = commands.add_parser("export", help="write a function as source that runs without Tilewright")
    export.set_defaults(command=_export)
    _add_source_options(export, target_names())
    export.add_argument(
        "-o", dest="output", metavar="PATH", help="a folder, or the files' name (default: here)"
    )
    add_debugging_commands(commands)
    for command in commands.choices.values():
        command.add_argument(
            "--load-plugin",
            action="append",
            default=[],
            metavar="FILE.py",
            help="add what a Python file defines",
        )
    return parser


def _add_source_options(command: argparse.ArgumentParser, targets: Sequence[str]) -> None:
    command.add_argument(
        "file", help="an MLIR file at any stage, a .pt2 from torch.export, or - for standard input"
    )
    command.add_argument("--target", default="cpu", help=f"one of {', '.join(targets)} (default: cpu)")
    command.add_argument("--entry", help="the function to take (default: the only public one, or main)")
    command.add_argument("--simdlen", type=int, metavar="BITS", help="the vector width; 1 turns SIMD off")


def _add_call_options(command: argparse.ArgumentParser, tuning: str) -> None:
    command.add_argument(
        "--tma", default="auto", help=f"tensor descriptors: {', '.join(TMA_MODES)} (default: auto)"
    )
    command.add_argument("--emulate", action="store_true", help="run the emitted code without its hardware")
    command.add_argument(
        "--inputs", metavar="DATA.npz", help="arguments arg0, arg1, ... (default: random ones)"
    )
    command.add_argument("--tuning", metavar="RECORD", help=tuning)


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            for plugin in options.load_plugin:
                from tilewright.frontends.plugins import load_plugin

                load_plugin(plugin)
            options.command(options)
        sys.stdout.flush()
    except Error as error:
        print(error if error.location else f"tilewright: error: {error}", file=sys.stderr)
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        discard_stdout()
    except Exception as error:
        print(f"tilewright: internal error: {type(error).__name__}: {error}", file=sys.stderr)
    else:
        return 0
    return 1


def _show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    located = getattr(message, "location", None) is not None
    print(message if located else f"tilewright: warning: {message}", file=sys.stderr)


def _export(options: argparse.Namespace) -> None:
    # It imports xDSL, which `run` does without on a warm cache.
    from tilewright.tools.export import export

    export(options)


def _compile(options: argparse.Namespace, tuning: str | None) -> tuple[bytes | Path, Program]:
    source = sys.stdin.buffer.read() if options.file == "-" else Path(options.file)
    settings = options.target, options.entry, options.simdlen, options.emulate, options.tma
    # Random inputs are found by trial, which a trap would end.
    return source, tilewright.compile(source, *settings, tuning=tuning, on_failure="flag")


def _first_call(program: Program, options: argparse.Namespace) -> tuple[Arrays, Arrays]:
    """The arguments and the results."""
    on_gpu = is_known(options.target, Gpu) and not options.emulate
    if options.inputs is None and program.entry.arguments:
        return _call_on_random_inputs(program, on_gpu)
    name, elements = program.entry.name, [spec.dtype for spec in program.entry.arguments]
    arguments = read_inputs(options.inputs, name, elements) if options.inputs else []
    return arguments, _call(program, arguments, on_gpu)


def _tune(options: argparse.Namespace) -> None:
    from tilewright.tools.tune import tune

    source, program = _compile(options, None)
    if options.inputs is None and any(s.shape is None or None in s.shape for s in program.entry.arguments):
        raise Error(f"'{program.entry.name}' has dynamic sizes, so give arguments to tune for with --inputs")
    tune(options, source, _first_call(program, options)[0])


def _run(options: argparse.Namespace) -> None:
    protect_inputs(
        options.output,
        source=options.file,
        inputs=options.inputs,
        tuning=options.tuning,
        plugins=options.load_plugin,
    )
    _, results = _first_call(_compile(options, options.tuning)[1], options)
    if options.output is not None:
        write_output(options.output, archive_of("res", results))
        return
    for number, result in enumerate(results):
        print(f"res{number}: {result.dtype.name}{format_shape(result.shape)}\n{as_stored(result)}")


def _call(program: Program, arguments: Arrays, on_gpu: bool) -> Arrays:
    def results_of(values: Sequence[Any]) -> list[Any]:
        with dying_on_interrupt():
            results = program(*values)
        return list(results) if isinstance(results, tuple) else [results]

    if not on_gpu:
        donated = dict(program.entry.donations)
        return results_of([array.copy() if n in donated else array for n, array in enumerate(arguments)])
    gpu = TorchKind("cuda")
    pairs = zip(program.entry.arguments, arguments, strict=True)
    results = results_of([array if spec.shape is None else gpu.from_numpy(array) for spec, array in pairs])
    tilewright.synchronize()
    return [gpu.to_numpy(result) for result in results]


def _call_on_random_inputs(program: Program, on_gpu: bool) -> tuple[Arrays, Arrays]:
    """Only running the program tells which sizes and indices are valid, so a few guesses are tried."""
    errors = []
    for arguments in _guesses(program.entry):
        try:
            results = _call(program, arguments, on_gpu)
        except Error as error:
            errors.append(error)
            continue
        made = ", ".join(f"{array.dtype.name}{format_shape(array.shape)}" for array in arguments)
        print(f"tilewright: no --inputs given, so running on seeded random ones: {made}", file=sys.stderr)
        return arguments, results
    raise Error(f"{errors[0].message} (on random inputs: give valid ones with --inputs)", errors[0].location)


def _guesses(entry: Entry) -> Iterator[Arrays]:
    specs = entry.arguments
    # A dynamic size often has to equal a static one elsewhere.
    static = [size for spec in specs for size in spec.shape or () if size is not None]
    is_dynamic = any(spec.shape is None or None in spec.shape for spec in specs)
    for size in dict.fromkeys([*_TRIAL_SIZES, *static]) if is_dynamic else [1]:
        for bound in _TRIAL_INTEGER_BOUNDS:
            generator = np.random.default_rng(0)
            yield [_random_array(generator, spec, size, bound) for spec in specs]


def _random_array(generator: np.random.Generator, spec: ValueSpec, size: int, bound: int) -> NDArray[Any]:
    shape = [size if fixed is None else fixed for fixed in spec.shape or ()]
    values: Any
    try:
        if spec.shape is None and spec.dtype == "index":
            values = size if bound > 1 else 0
        elif "f" in spec.dtype:
            values = generator.standard_normal(shape)
        else:
            values = generator.integers(2 if spec.dtype == "i1" else bound, size=shape)
        return np.asarray(values).astype(numpy_dtype(spec.dtype))
    except (MemoryError, ValueError):
        raise Error(f"cannot allocate an input of shape {format_shape(shape)}") from None


if __name__ == "__main__":
    sys.exit(main())
