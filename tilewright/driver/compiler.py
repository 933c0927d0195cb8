"""The part of `tilewright.compile` that needs xDSL: reading, lowering and emitting.

Even a cache hit comes here to print a module, so the passes and the interpreter are imported late.
"""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument
from xdsl.passes import ModulePass

from tilewright.diagnostics import PassContext, Sink, error_at
from tilewright.dialects import tix
from tilewright.dialects.common.aliases import origins
from tilewright.dialects.common.buffers import is_buffer, layout_of
from tilewright.dialects.common.donation import DONATED, is_donated
from tilewright.dialects.common.effects import effects_of
from tilewright.dialects.common.nodes import walk
from tilewright.dialects.upstream.views import is_on_memrefs
from tilewright.driver.translation import Request, Translation, TunableKernel
from tilewright.entry_points import choose_entry, isolate_entry
from tilewright.errors import Error
from tilewright.frontends.printer import print_module
from tilewright.frontends.reader import adopt_module, parse_module, read_binary
from tilewright.frontends.text import decode_text
from tilewright.lowering.emit.interface import check_signature, entry_of
from tilewright.lowering.pipelines import emitters
from tilewright.lowering.pipelines.manager import expand_passes, run_passes
from tilewright.passes.vec.native import recorded_isa
from tilewright.runtime.dispatch import FunctionExecutable
from tilewright.targets.cpu import Cpu
from tilewright.targets.names import target_named
from tilewright.targets.tpu import Tpu


def module_text(module: object) -> str:
    """An xDSL module as text with its locations. The module is left as it is."""
    if not isinstance(module, ModuleOp):
        raise Error(
            f"expected MLIR text, a Path or an xDSL module as the source, found {type(module).__name__}"
        )
    return print_module(adopt_module(module), debuginfo=True)


def _read(request: Request) -> tuple[ModuleOp, FuncOp]:
    source = request.source
    module = None if isinstance(source, str) else read_binary(source, request.filename)
    if module is None:
        text = source if isinstance(source, str) else decode_text(source, request.filename)
        module = parse_module(text, request.filename)
    function = choose_entry(module, request.entry)
    isolate_entry(module, function)
    check_signature(function)
    return module, function


def load_interpreted(request: Request) -> tuple[str, FunctionExecutable]:
    """The IR as text, and an executable that interprets it."""
    from tilewright.reference.interpreter import interpret

    module, function = _read(request)
    name = function.sym_name.data

    def run(*arguments: Any) -> Sequence[Any]:
        return interpret(module, arguments, name)

    return print_module(module), FunctionExecutable(entry_of(function, name), run)


def lower_and_emit(request: Request) -> Translation:
    module, function = _read(request)
    _check_compilable(function, request.target)
    name, is_fixed, sink = function.sym_name.data, _has_fixed_layouts(function), Sink()
    pipeline = _pipeline(module, request, request.choices or None)
    is_bufferized = any(isinstance(type_, MemRefType) for type_ in function.function_type.inputs)
    run_passes(module, [pipeline], verify_each=False, context=PassContext(sink))
    if is_bufferized:
        _check_arguments_are_spared(module)
    emitted = emitters.emit(module, target_named(request.target).language)
    is_plugged = emitted.language not in emitters.EMITTERS
    return Translation(emitted, name, is_fixed or is_plugged, tuple(sink.remarks))


def _check_arguments_are_spared(module: ModuleOp) -> None:
    for op in (op for op in walk(module) if not op.regions):
        for buffer in (origin for name in effects_of(op).writes for origin in origins(name)):
            if isinstance(buffer, BlockArgument) and not is_donated(buffer):
                advice = f"mark it '{DONATED}' and return it"
                raise error_at(op, f"this writes to argument {buffer.index}, which is not donated: {advice}")


def _has_fixed_layouts(function: FuncOp) -> bool:
    if any(isinstance(op, tix.Invocation) for op in function.body.block.ops):
        return True  # For a variant, each call would get a copy of the argument anyway.
    inputs = function.function_type.inputs
    is_stated = any(isinstance(t, MemRefType) or (is_buffer(t) and layout_of(t) is not None) for t in inputs)
    # Upstream ops on memrefs become ops on tensors, which take any layout.
    return is_stated and not any(map(is_on_memrefs, walk(function)))


def _pipeline(module: ModuleOp, request: Request, choices: tuple[str, ...] | None) -> ModulePass:
    from tilewright.lowering.pipelines.lower import Lower

    target = _lowering_target(module, request.target)
    options = request.layouts, request.tma, choices, request.deterministic, request.has_library
    return Lower(target, request.simdlen, *options)


def list_tunable(request: Request) -> list[TunableKernel]:
    """Lowers with the defaults, as far as the last pass that offers knobs."""
    from tilewright.lowering.pipelines.tuning import describe_kernels

    module, function = _read(request)
    _check_compilable(function, request.target)
    described = describe_kernels(module, expand_passes([_pipeline(module, request, ())]))
    return [TunableKernel(**fields) for fields in described]


def _lowering_target(module: ModuleOp, name: str) -> str:
    """Code that is already legalized for a plainer ISA than the target's stays as it is."""
    target = target_named(name)
    if not isinstance(target, Cpu) or (isa := recorded_isa(module)) is None:
        return target.name
    if name.partition(":")[0] != "cpu" and not target.isa.runs(isa):
        raise Error(f"the source is already lowered for {isa.name}, which the target '{name}' lacks")
    return isa.name


def _check_compilable(function: FuncOp, target: str) -> None:
    facts = target_named(target)
    if facts.language not in emitters.EMITTERS:
        return
    foreign = {"tile": "a GPU"} if isinstance(facts, Cpu) else {"vec": "a CPU"}
    foreign |= {} if isinstance(facts, Tpu) else {"pallas": "Pallas"}
    for op in function.walk():
        if (machine := foreign.get(op.name.partition(".")[0])) is not None:
            raise error_at(
                op, f"the source is already lowered for {machine}, so the target cannot be '{target}'"
            )
