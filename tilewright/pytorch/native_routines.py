"""Writes the C++ that takes a library call on a CPU to the vendor's kernel, with no Python in between."""

import ctypes
import functools
import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import torch

from tilewright.pytorch.calls import Description, Extent, Out, Slot, View
from tilewright.pytorch.ops import bind
from tilewright.pytorch.signature import Extents

aten = torch.ops.aten
_FILL_OUTS = (aten.mm.default, aten.addmm.default, aten.bmm.default, aten.baddbmm.default)
_ALLOCATE = (
    aten.convolution.default,
    aten.convolution_backward.default,
    aten._scaled_dot_product_flash_attention_for_cpu.default,
    aten._scaled_dot_product_flash_attention_for_cpu_backward.default,
)
_DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


def fills_outs(call: Description) -> bool:
    return call.op in _FILL_OUTS


def _symbol(op: Any) -> str:
    return f"cpu_{op.overloadpacket.__name__}{'_out' * (op in _FILL_OUTS)}"


@functools.cache
def _is_exported(op: Any) -> bool:
    try:
        return hasattr(ctypes.CDLL("libtorch_cpu.so", os.RTLD_NOLOAD), f"aoti_torch_{_symbol(op)}")
    except OSError:
        return False


def has_native_routine(call: Description) -> bool:
    if call.op not in (*_FILL_OUTS, *_ALLOCATE) or not call.outs or not _is_exported(call.op):
        return False
    values = [*call.arguments, *call.keywords.values()]
    return all(
        value.dtype in _DTYPES
        if isinstance(value, View)
        else not isinstance(value, float) or math.isfinite(value)
        for value in values
    )


def native_source(routines: Iterable[tuple[str, str]]) -> str:
    """From the names and bodies of routines."""
    head = 'extern "C" int routine_{}(int, Buffer* buffers, [[maybe_unused]] const int64_t* sizes)'
    definitions = [f"{head.format(name)} {{\n{body}\n}}" for name, body in routines]
    return "\n".join([Path(__file__).with_suffix(".h").read_text(), *definitions]) if definitions else ""


class NativeBody:
    """`layouts` has the declared shape and strides of each operand that the call reads."""

    def __init__(self, call: Description, layouts: Sequence[tuple[Extents, Extents | None]]) -> None:
        self._lines: list[str] = []
        self._strides: list[list[str]] = []
        self._words = 0
        for shape, strides in layouts:
            self._words += shape.count(None)
            self._strides.append([self._next_word() if n is None else str(n) for n in strides or ()])
        positional, named = bind(call.op, call.arguments, call.keywords)
        values = zip(call.op._schema.arguments, [*positional, *named.values()], strict=True)
        arguments = [self._argument(str(parameter.type), value) for parameter, value in values]
        if fills_outs(call):
            out = self._tensor(f"buffers[{len(layouts)}].data, {self._layout(call.outs[0])}, 0")
            self._lines.append(f"return TORCH({', '.join([_symbol(call.op), out, *arguments])});")
        else:
            results = [f"&results[{number}].handle" for number in range(len(call.op._schema.returns))]
            self._lines.append(f"Tensor results[{len(results)}];")
            self._try(f"TORCH({', '.join([_symbol(call.op), *arguments, *results])})")
            for number, result in enumerate(call.outs, len(layouts)):
                self._try(f"results[{sum(result.path)}].leave_in(buffers[{number}], {self._layout(result)})")
            self._lines.append("return 0;")
        self.text = "\n".join(f"  {line}" for line in self._lines)

    def _next_word(self) -> str:
        self._words += 1
        return f"sizes[{self._words - 1}]"

    def _try(self, step: str) -> None:
        self._lines.append(f"if ({step}) return 1;")

    def _extent(self, extent: Extent) -> str:
        return f"sizes[{self._words + extent.number}]" if isinstance(extent, Slot) else str(int(extent))

    def _extents(self, extents: Iterable[Extent]) -> str:
        return _braced(map(self._extent, extents))

    def _layout(self, out: Out) -> str:
        steps = {axis: out.order[place + 1 :] for place, axis in enumerate(out.order)}
        factors = (
            ["int64_t(1)", *(self._extent(out.shape[k]) for k in steps[axis])] for axis in sorted(steps)
        )
        return f"{_dtype(out.dtype)}, {self._extents(out.shape)}, {_braced(map(' * '.join, factors))}"

    def _tensor(self, place: str) -> str:
        name = f"tensor{len(self._lines) // 2}"
        self._lines.append(f"Tensor {name};")
        self._try(f"{name}.wrap({place})")
        return f"{name}.handle"

    def _view(self, view: View) -> str:
        strides = (
            _braced(self._strides[view.operand]) if view.strides is None else self._extents(view.strides)
        )
        layout = f"{_dtype(view.dtype)}, {self._extents(view.shape)}, {strides}, {self._extent(view.offset)}"
        return self._tensor(f"buffers[{view.operand}].data, {layout}")

    def _argument(self, type_: str, value: Any) -> str:
        """As PyTorch's C interface spells each type of a schema."""
        if type_.startswith("Optional["):
            if value is None:
                return "(void*)nullptr" + ", int64_t(0)" * ("List" in type_)
            if isinstance(value, View):
                return f"&{self._view(value)}"
            first, *length = self._argument(type_[len("Optional[") : -1], value).rsplit(", ", "List" in type_)
            return ", ".join([f"address({first})", *length])
        if type_.startswith("List["):
            return (
                f"items<int{32 if 'bool' in type_ else 64}_t>({self._extents(value)}), int64_t({len(value)})"
            )
        if isinstance(value, View):
            return self._view(value)
        c_type = {"bool": "int32_t", "int": "int64_t"}.get(type_, "double")
        return f"{c_type}({value.hex() if isinstance(value, float) else self._extent(value)})"


def _braced(parts: Iterable[str]) -> str:
    return f"{{{', '.join(parts)}}}"


def _dtype(dtype: Any) -> str:
    return f"TORCH(dtype_{str(dtype).removeprefix('torch.')}, )"
