"""`tilewright.compile` and the programs that it returns."""

import functools
import os
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from tilewright.driver.cached import translate
from tilewright.driver.translation import Request, Translation
from tilewright.errors import Error, Remark
from tilewright.frontends.text import read_bytes
from tilewright.lowering.pipelines import emitters
from tilewright.model_programs import ModelCall
from tilewright.models import Interface, as_model
from tilewright.runtime import fast_calls, toolchain
from tilewright.runtime.copying import Rebuildable
from tilewright.runtime.determinism import SwitchedExecutable
from tilewright.runtime.dispatch import Dispatcher, Executable, FunctionExecutable
from tilewright.runtime.gpu_failures import OnFailure
from tilewright.runtime.gpu_failures import synchronize as wait_for_gpu
from tilewright.runtime.jax_calls import is_jax_array, raise_pending
from tilewright.runtime.library import Library
from tilewright.runtime.loading import Running, file_of
from tilewright.targets.cpu import Cpu
from tilewright.targets.gpu import Gpu
from tilewright.targets.names import is_known, target_named, target_names

if TYPE_CHECKING:
    from jax.export import Exported
    from torch.export import ExportedProgram
    from xdsl.dialects.builtin import ModuleOp

    from tilewright.tuning.tuner import Tuner

TMA_MODES = ("auto", "always", "never")
FAILURE_MODES = ("trap", "flag")


class Program(Dispatcher, Rebuildable):
    """A compiled function. Call it with NumPy arrays or torch tensors; results come back in the same kind."""

    def __init__(
        self,
        source: str,
        target: str,
        executable: Executable,
        specialize: Callable[[tuple[str, ...]], Executable] | None = None,
    ) -> None:
        super().__init__(executable, specialize)
        self.source = source
        """The emitted C++, Triton or Pallas for row-major arguments; for the interpreter, the IR."""
        self.target = target

    def __repr__(self) -> str:
        return f"<tilewright.Program '{self.entry.name}' for {self.target}>"


class _PallasProgram(Program):
    """Takes JAX arrays as well, traced or not."""

    def __init__(self, translation: Translation, emulate: bool) -> None:
        from tilewright.runtime.pallas import PallasFunction

        emitted, entry = translation.emitted, translation.entry
        self._function = PallasFunction(emitted, entry, file_of(emitted), emulate)
        super().__init__(emitted.source, "pallas", FunctionExecutable(entry, self._function.on_host))

    def __call__(self, *arguments: Any) -> Any:
        return (self._function if any(map(is_jax_array, arguments)) else super().__call__)(*arguments)


class _ModelProgram(Program):
    """Takes a model's own arguments, also by name."""

    def __init__(self, model: Interface, program: Program) -> None:
        super().__init__(program.source, program.target, program._general)
        self._call = ModelCall(model, program, program._general.device)
        self.entry = self._call.entry

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self._call(arguments, named)

    def consume(self, arguments: list[Any]) -> Any:
        return self(*[arguments.pop(0) for _ in range(len(arguments))])


def compile(
    source: "str | bytes | os.PathLike[str] | ModuleOp | ExportedProgram | Exported",
    target: str = "cpu",
    entry: str | None = None,
    simdlen: int | None = None,
    emulate: bool = False,
    tma: Literal["auto", "always", "never"] = "auto",
    tuning: "str | os.PathLike[str] | None" = None,
    tune: float = 0,
    on_failure: OnFailure = "trap",
    library: Library | None = None,
) -> Program:
    """Compiles one function of an MLIR module.

    `source` is MLIR text, the path of a file or an xDSL module, at any stage of lowering. It may also be
    a program from `torch.export` or `jax.export`, the path of one, or the bytes of a file. MLIR includes
    StableHLO.
    `target` is "cpu" (this machine's), "scalar", "avx2", "avx512", "neon", "cuda" (any card), "gpu" (this
    machine's), a card such as "sm_80", "pallas", "interpreter" or one of a plugin.
    Facts may follow: "sm_90:multiprocessors=114".
    `entry` names the function; by default it is the only public one, or else `main`.
    `simdlen` is a vector width in bits, where 1 or less turns SIMD off.
    `emulate` runs the emitted text on host arrays, without the hardware that it is written for.
    `tma` says where a GPU uses tensor descriptors.
    `tuning` is the path of a tuning record, whose choices replace the defaults.
    `tune` is how many seconds a call may spend searching for what that record lacks.
    `on_failure` is what a check that fails in a GPU kernel does. "trap" ends the CUDA context, as in PyTorch,
    so that no result can be read. With "flag" the kernel runs on, and `synchronize` raises.
    `library` runs the `tix.library` ops. Without one, they use kernels of our own.
    """
    if not is_known(target) and target != "interpreter":
        raise Error(f"unknown target {target!r}: choose one of {', '.join(target_names())}, interpreter")
    if simdlen is not None and type(simdlen) is not int:
        raise Error(f"expected a number of bits as simdlen, found {simdlen!r}")
    if tma not in TMA_MODES:
        raise Error(f"unknown tma setting {tma!r}: choose one of {', '.join(TMA_MODES)}")
    if on_failure not in FAILURE_MODES:
        raise Error(f"unknown on_failure setting {on_failure!r}: choose one of {', '.join(FAILURE_MODES)}")
    if (model := as_model(source)) is not None:
        if library is not None:
            raise Error("a program from torch.export calls no routine of yours, so it takes no library")
        source = model.module
        library = model.library if is_known(target, Cpu) or is_known(target, Gpu) else None
    request = replace(request_for(source, target, entry, simdlen), tma=tma)
    if library is not None:
        if not isinstance(library, Library):
            raise Error(f"expected a tilewright.Library as the library, found {type(library).__name__}")
        if tuning is not None or tune or not request.is_for_cpu_or_gpu:
            raise Error("a library is for CPUs and GPUs, and cannot be combined with tuning")
        request = replace(request, has_library=True)
    tuner = None
    if tuning is not None or tune:
        from tilewright.tuning.tuner import Tuner

        tuner = Tuner(tuning, tune, request, emulate)
    program = _program(request, Loader(emulate, on_failure, library), tuner)
    return program if model is None else _with_weights(model.interface, program)


def _with_weights(model: Interface, program: Program) -> Program:
    return _ModelProgram(model, program).made_by(_with_weights, model, program)


class Loader(Running):
    def prepare(self, request: Request) -> None:
        """Builds what does not depend on the emitted code. Loading does so again, and tells what fails."""
        with suppress(Error):
            if isinstance(target := target_named(request.target), Cpu):
                toolchain.prepare(target.isa.name, self.emulate)
            if isinstance(target, Cpu) and self.library is not None and self.library.cpp:
                toolchain.build(self.library.cpp, "scalar")
            fast_calls.build()

    def __call__(self, translation: Translation) -> Executable:
        return emitters.load(translation.emitted, translation.entry, self)


def _program(request: Request, load: Loader, tuner: "Tuner | None") -> Program:
    target, recipe = request.target, (request, load, tuner)
    if target == "interpreter":
        from tilewright.driver.compiler import load_interpreted

        text, interpreted = load_interpreted(request)
        return Program(text, target, interpreted).made_by(_program, *recipe)
    if request.is_for_tpu:
        return _PallasProgram(translate_with_remarks(request), load.emulate).made_by(_program, *recipe)

    def specialize(layouts: tuple[str, ...]) -> Executable:
        return _build(replace(request, layouts=layouts), load, tuner)[1]

    translation, executable = _build(request, load, tuner)
    for message, location in translation.remarks:
        warnings.warn(Remark(message, location), stacklevel=3)
    variants = None if translation.has_fixed_layouts else specialize
    return Program(translation.emitted.source, target, executable, variants).made_by(_program, *recipe)


def _build(request: Request, load: Loader, tuner: "Tuner | None") -> tuple[Translation, Executable]:
    executable: Executable
    if tuner is None:
        # Only a model takes long enough to lower.
        translation = translate(
            request, functools.partial(load.prepare, request) if request.has_library else None
        )
        executable = load(translation)
    else:
        from tilewright.tuning.tuner import TunedExecutable

        executable = TunedExecutable(request, load, tuner)
        translation = executable.translation
    if translation.emitted.has_float_atomics:
        stable = replace(request, deterministic=True)
        executable = SwitchedExecutable(executable, lambda: load(translate(stable)))
    return translation, executable


def synchronize() -> None:
    """Waits for the GPU and for traced JAX calls, and raises an `Error` if a check failed there."""
    wait_for_gpu()
    raise_pending()


def request_for(source: object, target: str, entry: str | None, simdlen: int | None = None) -> Request:
    # Variants are compiled later, when another card may be the current one.
    target = target_named(target).name if is_known(target, Gpu) else target
    return Request(*_contents(source), target, entry, simdlen)


def translate_with_remarks(request: Request) -> Translation:
    """For what the public `compile` functions call: the remarks point at their caller."""
    translation = translate(request)
    for message, location in translation.remarks:
        warnings.warn(Remark(message, location), stacklevel=4)
    return translation


def _contents(source: object) -> tuple[str | bytes, str]:
    """The source's text or bytes, and the file name that messages give it."""
    if isinstance(source, os.PathLike):
        return read_bytes(source), os.fsdecode(source)
    if isinstance(source, bytes | bytearray):
        return bytes(source), "<bytes>"
    if isinstance(source, getattr(sys.modules.get("jax.export"), "Exported", ())):
        return _artifact_of(source), "<exported>"
    if isinstance(source, str):
        if source.endswith((".mlir", ".pt2")) and "\n" not in source:
            raise Error(f"a string is taken as MLIR text: to compile a file, pass pathlib.Path({source!r})")
        return source, "<string>"
    from tilewright.driver.compiler import module_text

    return module_text(source), "<module>"


def _artifact_of(exported: Any) -> bytes:
    """Its module alone, where that says all: the whole needs each kind of pytree to be registered."""
    is_whole = len(exported.module_kept_var_idx) == len(exported.in_avals) and len(exported.platforms) == 1
    return bytes(exported.mlir_module_serialized if is_whole else exported.serialize())
