"""Runs the passes, and keeps what each one did and said."""

import copy
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from time import perf_counter
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from tilewright.diagnostics import Note, PassContext, Sink, location_of
from tilewright.dialects import tix
from tilewright.dialects.common.scalar import element_type, function_of, index
from tilewright.entry_points import choose_entry
from tilewright.errors import Error, Location
from tilewright.frontends.plugins import failure_of
from tilewright.frontends.printer import print_module
from tilewright.lowering.pipelines.manager import expand_passes, run_pass
from tilewright.lowering.pipelines.syntax import format_pass
from tilewright.passes.analysis.walks import host_ops
from tilewright.passes.common.inline import Inline
from tilewright.passes.common.share_layers import ShareLayers

_KERNELS = ("tix.kernel", "vec.parallel", "tile.kernel", "tile.try_descriptors")
_UNLOWERED = ("linalg.", "tensor.")


class Stage(NamedTuple):
    title: str
    text: str
    seconds: float = 0.0
    decisions: Sequence[Note] = ()


@dataclass
class Origin:
    """One op of the source that computes a tensor."""

    name: str
    functions: list[str]
    location: Location | None
    readers: list["Origin"] = field(default_factory=list)
    marks: list[object] = field(default_factory=list)
    """The location objects of its ops. Passes hand these on, so their identity tells where each op went."""


class LibraryUse(NamedTuple):
    routine: str
    location: Location | None
    has_own: bool


@dataclass
class History:
    module: ModuleOp
    passes: list[ModulePass]
    stages: list[Stage]
    library_calls: Counter[LibraryUse]
    origins: list[Origin] | None = None
    last_tix: ModuleOp | None = None
    """The module when it last had `tix` kernels, whose loops tell how often each access runs."""
    failure: Error | None = None


def kernels_of(function: FuncOp) -> list[Operation]:
    ops = [op for block in function.body.blocks for op in host_ops(block) if op.name in _KERNELS]
    outer = set(ops)
    return [op for op in ops if op.parent_op() not in outer]


def record_history(module: ModuleOp, passes: Sequence[ModulePass], context: Context) -> History:
    # Each layer has its own lines in the source and its own time, so none is shared.
    steps = [Inline(layers=True) if isinstance(step, ShareLayers) else step for step in expand_passes(passes)]
    calls = (op for op in module.walk() if isinstance(op, tix.LibraryOp))
    uses = Counter(LibraryUse(op.routine.data, location_of(op), op.own is not None) for op in calls)
    history = History(module, steps, [Stage("input", print_module(module))], uses)
    names = {location_of(op): op.name for op in module.walk(region_first=True) if op.results}
    _note_stage(history, names)
    for pass_ in history.passes:
        sink, start = Sink(), perf_counter()
        history.failure = _failure_of(pass_, module, PassContext(sink, context))
        if history.failure is not None:
            break
        seconds, decisions = perf_counter() - start, [*sink.decisions, *sink.remarks]
        history.stages.append(Stage(format_pass(pass_), print_module(module), seconds, decisions))
        if history.stages[-1].text != history.stages[-2].text:
            _note_stage(history, names)
    return history


def _failure_of(pass_: ModulePass, module: ModuleOp, context: Context) -> Error | None:
    try:
        run_pass(module, pass_, verifies=True, context=context)
    except Error as error:
        return error
    except Exception as error:
        return failure_of(pass_, error)
    return None


def _note_stage(history: History, names: dict[Location | None, str]) -> None:
    function = choose_entry(history.module, None)
    kernels = kernels_of(function)
    if (
        history.origins is None
        and kernels
        and not any(op.name.startswith(_UNLOWERED) for op in function.walk())
    ):
        history.origins = _mark_origins(kernels, names)
    if any(isinstance(kernel, tix.KernelOp) for kernel in kernels):
        history.last_tix = history.module.clone()


def _mark_origins(kernels: Sequence[Operation], names: dict[Location | None, str]) -> list[Origin]:
    origins = {}
    for kernel in kernels:
        computing = (
            op for op in kernel.walk() if op.operands and element_type(op.operands[-1].type) != index
        )
        functions = list(dict.fromkeys(name for op in computing if (name := function_of(op))))
        location = location_of(kernel)
        origin = origins[kernel] = Origin(names.get(location, kernel.name), functions, location)
        for op in kernel.walk():
            op.location = copy.copy(op.location)
            origin.marks.append(op.location)
    for kernel, origin in origins.items():
        users = (use.operation for result in kernel.results for use in result.uses)
        readers = (user if user in origins else tix.enclosing_kernel(user) for user in users)
        origin.readers = [origins[reader] for reader in readers if reader is not None and reader in origins]
    return list(origins.values())
