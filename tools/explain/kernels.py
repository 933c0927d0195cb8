"""Gathers what is known of each kernel of the lowered program."""

import ast
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from xdsl.dialects.builtin import ModuleOp, i1
from xdsl.ir import Operation, SSAValue

from tilewright.checking.emitted_code import language_of, title_of, venue_of
from tilewright.checking.inputs import Recipe, generate_inputs
from tilewright.checking.sizes import Proportions
from tilewright.diagnostics import Note, location_of
from tilewright.dialects.common.control import Control
from tilewright.dialects.common.scalar import function_of, index
from tilewright.dtypes import Array
from tilewright.emitted import Emitted
from tilewright.entry_points import choose_entry
from tilewright.errors import Error
from tilewright.lowering.pipelines.emitters import EMITTERS
from tilewright.lowering.pipelines.manager import emit_prepared
from tilewright.tools.explain.history import History, Origin, kernels_of
from tilewright.tools.explain.timing import CopyTimer, KernelTimer
from tilewright.tools.explain.traffic import Traffic, accesses, host_values, traffic_of

_TYPICAL = Recipe("mixed", Proportions((1024, 256, 128), (128, 8, 4, 2)))


@dataclass
class Kernel:
    origins: list[Origin]
    feeders: list[int]
    """The kernels whose results it reads from memory."""
    is_copy: bool
    """Whether it only moves elements."""
    source: str | None = None
    traffic: Traffic | None = None
    seconds: float | None = None
    copy_seconds: float | None = None


@dataclass
class Kernels:
    kernels: list[Kernel]
    decisions: list[Note]
    """What the lowered code shows of lanes that run one by one."""
    language: str | None = None
    source: str | None = None
    arguments: Sequence[Array] = ()
    notes: list[str] = field(default_factory=list)


def describe_kernels(history: History, inputs: Sequence[Array] | None, lowered_for: str | None) -> Kernels:
    module = history.module
    ops = kernels_of(choose_entry(module, None))
    # Loops and buffers are plainest in `tix`, whose kernels become the final ones in order.
    plain = history.last_tix
    if plain is None or len(kernels_of(choose_entry(plain, None))) != len(ops):
        plain = module
    copies = map(_is_copy, kernels_of(choose_entry(plain, None)))
    facts = zip(_origins(ops, history.origins or []), _feeders(plain), copies, strict=True)
    result = Kernels([Kernel(*fact) for fact in facts], _slow_lanes(ops))
    emitted = _emit(module, language_of(module, lowered_for), ops, result)
    if any(isinstance(op, Control) for op in choose_entry(module, None).body.block.ops):
        result.notes.append(
            "Nothing is measured, since a kernel in a loop or a branch has no one time or size."
        )
        return result
    timer = _timer_for(module, emitted, result.notes) if ops else None

    def run(arguments: Sequence[Array]) -> Sequence[Array]:
        host_values(plain, arguments)
        return timer.run(arguments) if timer is not None else ()

    try:
        if inputs is None:
            result.arguments = next(generate_inputs(plain, choose_entry(plain, None), run, _TYPICAL))
        else:
            run(inputs)
            result.arguments = inputs
    except Error as error:
        if inputs is not None:
            raise Error(f"the inputs are not valid: {error.message}", error.location) from None
        result.notes.append(f"Nothing is measured, for want of valid inputs (see --inputs): {error.message}")
        return result
    for kernel, traffic in zip(result.kernels, traffic_of(plain, result.arguments), strict=True):
        kernel.traffic = traffic
    if timer is not None and emitted is not None:
        _time(timer, CopyTimer(emitted.isa or "scalar"), result)
    return result


def _origins(ops: Sequence[Operation], origins: Sequence[Origin]) -> list[list[Origin]]:
    present = [{id(inner.location) for inner in op.walk()} for op in ops]
    homes: dict[int, set[int]] = {}
    for origin in reversed(origins):
        marks = set(map(id, origin.marks))
        own = {number for number, found in enumerate(present) if not marks.isdisjoint(found)}
        # A view or a constant leaves no op behind. It went wherever its readers went.
        homes[id(origin)] = own or {
            number for reader in origin.readers for number in homes.get(id(reader), ())
        }
    return [[origin for origin in origins if number in homes[id(origin)]] for number in range(len(ops))]


def _is_copy(kernel: Operation) -> bool:
    ops = list(kernel.walk())
    computed = (
        op.results[0].type for op in ops if function_of(op) and op.operand_types[-1] not in (index, i1)
    )
    return any(op.name == "tix.load" for op in ops) and next(computed, None) is None


def _feeders(module: ModuleOp) -> list[list[int]]:
    writers: dict[SSAValue, int] = {}
    feeders = []
    for number, kernel in enumerate(kernels_of(choose_entry(module, None))):
        written = [buffer for _, buffer in accesses(kernel, "target")]
        read = {buffer for _, buffer in accesses(kernel, "source")}
        feeders.append(sorted({writers[buffer] for buffer in read if buffer in writers}))
        writers.update(dict.fromkeys((*written, *kernel.results), number))
    return feeders


def _slow_lanes(kernels: Sequence[Operation]) -> list[Note]:
    decisions = []
    for op in (op for kernel in kernels for op in kernel.walk()):
        if op.name == "vec.per_lane":
            message = (
                f"not vectorised: the ISA has no {function_of(op)} for this type, so it runs lane by lane"
            )
            decisions.append(Note(message, location_of(op)))
        elif op.name in ("vec.gather", "vec.scatter"):
            kind = op.name.removeprefix("vec.")
            message = f"not one vector access: its lanes are not side by side in memory, so it is a {kind}"
            decisions.append(Note(message, location_of(op)))
    return decisions


def _emit(
    module: ModuleOp, language: str | None, ops: Sequence[Operation], result: Kernels
) -> Emitted | None:
    try:
        if language is None:
            raise Error("the pipeline stops short of an emitter")
        emitted = emit_prepared(module, language)
    except Error as error:
        result.notes.append(f"There is no source code, and so no time: {error.message}.")
        return None
    result.language, result.source = title_of(language), emitted.source
    definitions = iter(_kernel_definitions(emitted))
    for kernel, op in zip(result.kernels, ops, strict=True):
        count = max(1, sum(inner.name == "tile.kernel" for inner in op.walk()))
        kernel.source = "\n\n".join(next(definitions, "") for _ in range(count)) or None
    return emitted


def _kernel_definitions(emitted: Emitted) -> list[str]:
    if emitted.language not in EMITTERS:
        return []  # Nothing is known of how a plugin lays out its source.
    name = rf"{emitted.entries[0].symbol}_kernel\d+\w*"
    if emitted.language == "cpp":
        return re.findall(rf"^\S[^\n(]* {name}\(.*?^\}}$", emitted.source, re.MULTILINE | re.DOTALL)
    lines = emitted.source.split("\n")
    return [
        "\n".join(lines[node.lineno - 1 - len(node.decorator_list) : node.end_lineno])
        for node in ast.parse(emitted.source).body
        if isinstance(node, ast.FunctionDef) and re.fullmatch(name, node.name)
    ]


def _timer_for(module: ModuleOp, emitted: Emitted | None, notes: list[str]) -> KernelTimer | None:
    if emitted is None:
        return None
    if emitted.language != "cpp":
        notes.append("Kernels are timed only for a CPU target.")
        return None
    if (venue := venue_of(emitted)).is_emulated:
        notes.append(f"Kernels are not timed, since this machine has no {venue.hardware}.")
        return None
    try:
        return KernelTimer(module)
    except Error as error:
        notes.append(f"Kernels are not timed: {error.message}")
        return None


def _time(timer: KernelTimer, copies: CopyTimer, result: Kernels) -> None:
    if (load := os.getloadavg()[0]) > (cores := os.cpu_count() or 1):
        result.notes.append(f"The times mean little: the machine had a load of {load:.1f} on {cores} cores.")
    for number, kernel in enumerate(result.kernels):
        try:
            kernel.seconds = timer.seconds(result.arguments, number)
            kernel.copy_seconds = copies.seconds(sum(kernel.traffic or ()))
        except Error as error:
            result.notes.append(f"Kernel {number} is not timed, since it cannot be repeated: {error.message}")
