"""The settings of a kernel that tuning may change. A pass offers values for one, and gets the chosen one.

    tix.kernel (...) attributes {number = 0, chosen = {lanes = 32}, candidates = {lanes = array<i64: 16, 32>}}

Only a value that its pass offers is ever used, so no choice can make a kernel illegal.
"""

from collections.abc import Iterable, Mapping
from typing import cast

from xdsl.dialects.builtin import DenseArrayBase, DictionaryAttr, IntegerAttr, ModuleOp, i64
from xdsl.ir import Attribute, Operation

from tilewright.diagnostics import Sink
from tilewright.dialects.common import syntax
from tilewright.passes.analysis.walks import functions

_NUMBER, _CHOSEN, _CANDIDATES = "number", "chosen", "candidates"


def all_kernels(module: ModuleOp) -> list[Operation]:
    ops = (op for function in functions(module) for op in function.body.block.ops)
    return [op for op in ops if op.name in ("tix.kernel", "tile.kernel")]


def mark(kernel: Operation, number: int, chosen: Mapping[str, int]) -> None:
    kernel.attributes[_NUMBER] = IntegerAttr(number, i64)
    kernel.attributes[_CHOSEN] = DictionaryAttr({name: IntegerAttr(n, i64) for name, n in chosen.items()})
    kernel.attributes.pop(_CANDIDATES, None)


def number_of(kernel: Operation) -> int | None:
    """`None` unless the kernel is being tuned."""
    number = kernel.attributes.get(_NUMBER)
    return number.value.data if isinstance(number, IntegerAttr) and _CHOSEN in kernel.attributes else None


def hand_over(old: Operation, new: Operation) -> None:
    new.attributes.update({k: v for k, v in old.attributes.items() if k in (_NUMBER, _CHOSEN, _CANDIDATES)})


def chosen_for(kernel: Operation) -> dict[str, int]:
    return {k: v.value.data for k, v in _entries(kernel, _CHOSEN).items() if isinstance(v, IntegerAttr)}


def candidates_of(kernel: Operation) -> dict[str, tuple[int, ...]]:
    """For each knob, the default and then the other values."""
    entries = _entries(kernel, _CANDIDATES).items()
    return {name: syntax.values_of(v) for name, v in entries if isinstance(v, DenseArrayBase)}


def choose(kernel: Operation, knob: str, default: int, others: Iterable[int]) -> int:
    """Lists the values on a kernel that is being tuned, and gives the one to use."""
    if number_of(kernel) is None or len(values := tuple(dict.fromkeys([default, *others]))) == 1:
        return default
    listed = {**_entries(kernel, _CANDIDATES), knob: syntax.integers(values)}
    kernel.attributes[_CANDIDATES] = DictionaryAttr(listed)
    chosen = chosen_for(kernel).get(knob, default)
    return chosen if chosen in values else default


def report_unused(kernel: Operation, sink: Sink) -> None:
    """For the last pass that offers knobs."""
    candidates = candidates_of(kernel)
    for knob, value in chosen_for(kernel).items():
        if value not in candidates.get(knob, ()):
            offered = "; ".join(f"{name}={','.join(map(str, values))}" for name, values in candidates.items())
            sink.remark(kernel, f"{knob}={value} is ignored, since this kernel offers {offered or 'nothing'}")


def _entries(kernel: Operation, name: str) -> Mapping[str, Attribute]:
    attribute = kernel.attributes.get(name)
    return cast(Mapping[str, Attribute], attribute.data) if isinstance(attribute, DictionaryAttr) else {}
