"""Runs a library call through PyTorch's dispatcher."""

import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch

from tilewright.pytorch.calls import Description, Out, Slot, View
from tilewright.pytorch.ops import bind, is_vendor

Getter = Callable[[Sequence[Any]], Any]
aten = torch.ops.aten
_BINDINGS = {aten.mm.default: torch.mm, aten.addmm.default: torch.addmm, aten.bmm.default: torch.bmm}
_ONLY_LAUNCH = (aten.sort, aten.topk, aten._assert_async)


class PythonRoutine:
    def __init__(self, call: Description) -> None:
        self._outs, self._first_number = call.outs, len(call.read)
        # These bindings skip the search through the schema.
        self._op = _BINDINGS.get(call.op, call.op)
        self._can_fill = call.op in _BINDINGS and len(call.outs) == 1 and call.outs[0].dtype.is_floating_point
        self._arguments = [self._getter(argument) for argument in call.arguments]
        self._keywords = {name: self._getter(value) for name, value in call.keywords.items()}

    def __call__(self, *operands: Any) -> list[Any]:
        keywords = {name: get(operands) for name, get in self._keywords.items()}
        if self._can_fill and operands[-1] is not None:
            return [self._op(*[get(operands) for get in self._arguments], **keywords, out=operands[-1])]
        returned = self._op(*[get(operands) for get in self._arguments], **keywords)
        outs = zip(self._outs, operands[len(operands) - len(self._outs) :], strict=True)
        return [given if out.is_in_place else _packed(returned, out) for out, given in outs]

    def _getter(self, template: Any) -> Getter:
        if isinstance(template, Slot):
            return operator.itemgetter(self._first_number + template.number)
        if isinstance(template, View):
            return self._view(template)
        if isinstance(template, list | tuple) and _varies(template):
            parts = [self._getter(part) for part in template]
            return lambda operands: [get(operands) for get in parts]
        return lambda _: template

    def _view(self, view: View) -> Getter:
        number, place = view.operand, (view.shape, view.strides, view.offset)
        varying = self._getter(place) if _varies(place) else None

        def part(operands: Sequence[Any]) -> Any:
            x, (shape, strides, offset) = operands[number], place if varying is None else varying(operands)
            return (
                x.as_strided(shape, strides, x.storage_offset() + offset)
                if offset
                else x.as_strided(shape, strides)
            )

        get = operator.itemgetter(number) if view.is_whole else part
        return (lambda operands: get(operands).view(torch.uint8)) if view.dtype is torch.uint8 else get


def _varies(template: Any) -> bool:
    return (
        any(map(_varies, template))
        if isinstance(template, list | tuple)
        else isinstance(template, Slot | View)
    )


def _packed(returned: Any, out: Out) -> Any:
    for step in out.path:
        returned = returned[step]
    if out.order != tuple(range(len(out.order))) and returned.dim() == len(out.order):
        returned = returned.permute(out.order)
    return returned.view(torch.int8) if returned.dtype is out.dtype is torch.uint8 else returned


def is_replayable(call: Description) -> bool:
    """Other ops may wait for the GPU, send it data from the host, or draw from the generator."""
    if not isinstance(op := call.op, torch._ops.OpOverload) or not (
        is_vendor(op) or op.overloadpacket in _ONLY_LAUNCH
    ):
        return False
    positional, named = bind(op, call.arguments, call.keywords)
    named |= {
        parameter.name: value for parameter, value in zip(op._schema.arguments, positional, strict=False)
    }
    return bool(named.get("dropout_p", 0) == 0)


def vendor_settings() -> Hashable:
    """What decides which kernels cuBLAS and cuDNN take."""
    c = torch._C
    return (
        c._get_fp32_precision_getter("cuda", "matmul"),
        c._get_fp32_precision_getter("cuda", "conv"),
        c._get_cublas_allow_fp16_reduced_precision_reduction(),
        c._get_cublas_allow_bf16_reduced_precision_reduction(),
        c._get_cublas_allow_fp16_accumulation(),
        c._get_blas_preferred_backend(),
        c._get_cudnn_enabled(),
        c._get_cudnn_benchmark(),
        c._get_cudnn_deterministic(),
        c._get_deterministic_algorithms(),
    )
