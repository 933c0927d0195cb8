"""The settings of a kernel that tuning may change. A pass offers values for one, and gets the chosen one.

    tix.kernel (...) attributes {number = 0, chosen = {lanes = 32}, candidates = {lanes = array<i64: 16, 32>}}

Only a value that its pass offers is ever used, so no choice can make a kernel illegal.
"""

from collections.abc import Iterable, Mapping
from typing import cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from tilewright.diagnostics import Sink
from tilewright.dialects.common.schedules import CANDIDATES, CHOSEN, NUMBER
from tilewright.passes.analysis.walks import functions, host_ops


def all_kernels(module: ModuleOp) -> list[Operation]:
    """Leaves out the two kernels of a `tile.try_descriptors`."""
    ops = (op for function in functions(module) for op in host_ops(function.body.block))
    kernels = (op for op in ops if op.name in ("tix.kernel", "tile.kernel"))
    return [op for op in kernels if cast(Operation, op.parent_op()).name != "tile.try_descriptors"]


def mark(kernel: Operation, number: int, chosen: Mapping[str, int]) -> None:
    NUMBER.set(kernel, number)
    CHOSEN.set(kernel, dict(chosen))
    CANDIDATES.set(kernel, {})


def number_of(kernel: Operation) -> int | None:
    """`None` unless the kernel is being tuned."""
    return NUMBER.of(kernel) if NUMBER.is_on(kernel) and CHOSEN.is_on(kernel) else None


def hand_over(old: Operation, new: Operation) -> None:
    names = (NUMBER.name, CHOSEN.name, CANDIDATES.name)
    new.properties.update({name: value for name, value in old.properties.items() if name in names})


def chosen_for(kernel: Operation) -> dict[str, int]:
    return CHOSEN.of(kernel) or {}


def candidates_of(kernel: Operation) -> dict[str, tuple[int, ...]]:
    """For each knob, the default and then the other values."""
    return CANDIDATES.of(kernel)


def choose(kernel: Operation, knob: str, default: int, others: Iterable[int]) -> int:
    """Lists the values on a kernel that is being tuned, and gives the one to use."""
    if number_of(kernel) is None or len(values := tuple(dict.fromkeys([default, *others]))) == 1:
        return default
    CANDIDATES.set(kernel, {**candidates_of(kernel), knob: values})
    chosen = chosen_for(kernel).get(knob, default)
    return chosen if chosen in values else default


def report_unused(kernel: Operation, sink: Sink) -> None:
    """For the last pass that offers knobs."""
    candidates = candidates_of(kernel)
    for knob, value in chosen_for(kernel).items():
        if value not in candidates.get(knob, ()):
            offered = "; ".join(f"{name}={','.join(map(str, values))}" for name, values in candidates.items())
            sink.remark(kernel, f"{knob}={value} is ignored, since this kernel offers {offered or 'nothing'}")
