"""`tilewright run`: compiles a function and calls it. On a warm cache it imports no xDSL."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import tilewright
from tilewright.dtypes import Array
from tilewright.element_types import numpy_dtype
from tilewright.emitted import Entry, ValueSpec
from tilewright.errors import Error
from tilewright.program import Program
from tilewright.runtime.arguments import format_shape, is_by_value
from tilewright.runtime.arrays import TorchKind
from tilewright.runtime.npz_files import archive_of, as_stored, read_inputs
from tilewright.targets.gpu import Gpu
from tilewright.targets.names import is_known
from tilewright.tools.interrupts import dying_on_interrupt
from tilewright.tools.output import write_output
from tilewright.tools.protection import protect_inputs

Arrays = list[Array]

_TRIAL_SIZES = (19, 32, 1)
_TRIAL_INTEGER_BOUNDS = (8, 1)


def run(options: argparse.Namespace) -> None:
    protect_inputs(
        options.output,
        source=options.file,
        inputs=options.inputs,
        tuning=options.tuning,
        plugins=options.load_plugin,
    )
    _, results = first_call(compile_program(options, options.tuning)[1], options)
    if options.output is not None:
        write_output(options.output, archive_of("res", results))
        return
    for number, result in enumerate(results):
        print(f"res{number}: {result.dtype.name}{format_shape(result.shape)}\n{as_stored(result)}")


def compile_program(options: argparse.Namespace, tuning: str | None) -> tuple[bytes | Path, Program]:
    source = sys.stdin.buffer.read() if options.file == "-" else Path(options.file)
    settings = options.target, options.entry, options.simdlen, options.emulate, options.tma
    # Random inputs are found by trial, which a trap would end.
    return source, tilewright.compile(source, *settings, tuning=tuning, on_failure="flag")


def first_call(program: Program, options: argparse.Namespace) -> tuple[Arrays, Arrays]:
    """The arguments and the results."""
    on_gpu = is_known(options.target, Gpu) and not options.emulate
    if options.inputs is None and program.entry.arguments:
        return _call_on_random_inputs(program, on_gpu)
    name, elements = program.entry.name, [spec.dtype for spec in program.entry.arguments]
    arguments = read_inputs(options.inputs, name, elements) if options.inputs else []
    return arguments, _call(program, arguments, on_gpu)


def has_dynamic_sizes(entry: Entry) -> bool:
    return any(spec.shape is None or None in spec.shape for spec in entry.arguments)


def on_device(entry: Entry, arguments: Arrays) -> list[Any]:
    """The arguments with each array as a tensor on the GPU."""
    gpu, pairs = TorchKind("cuda"), zip(entry.arguments, arguments, strict=True)
    return [array if spec.shape is None else gpu.from_numpy(array) for spec, array in pairs]


def _call(program: Program, arguments: Arrays, on_gpu: bool) -> Arrays:
    def results_of(values: Sequence[Any]) -> list[Any]:
        with dying_on_interrupt():
            results = program(*values)
        return list(results) if isinstance(results, tuple) else [results]

    if not on_gpu:
        donated = dict(program.entry.donations)
        return results_of([array.copy() if n in donated else array for n, array in enumerate(arguments)])
    results = results_of(on_device(program.entry, arguments))
    tilewright.synchronize()
    return list(map(TorchKind("cuda").to_numpy, results))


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
    for size in dict.fromkeys([*_TRIAL_SIZES, *static]) if has_dynamic_sizes(entry) else [1]:
        for bound in _TRIAL_INTEGER_BOUNDS:
            generator = np.random.default_rng(0)
            yield [_random_array(generator, spec, size, bound) for spec in specs]


def _random_array(generator: np.random.Generator, spec: ValueSpec, size: int, bound: int) -> Array:
    shape = [size if fixed is None else fixed for fixed in spec.shape or ()]
    values: Any
    try:
        if is_by_value(spec):
            values = size if bound > 1 else 0
        elif "f" in spec.dtype:
            values = generator.standard_normal(shape)
        else:
            values = generator.integers(2 if spec.dtype == "i1" else bound, size=shape)
        return np.asarray(values).astype(numpy_dtype(spec.dtype))
    except (MemoryError, ValueError):
        raise Error(f"cannot allocate an input of shape {format_shape(shape)}") from None
