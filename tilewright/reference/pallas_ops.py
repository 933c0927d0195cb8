"""The `pallas` dialect. A view shares the storage of its source and maps indices to those of the source."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tilewright.dialects import pallas
from tilewright.dtypes import Array
from tilewright.reference.machine import Handler, Machine
from tilewright.reference.memory import Buffer, row_major_strides
from tilewright.reference.values import Value


@dataclass
class _View(Buffer):
    locate: Any = None
    """From indices of the view to offsets in the storage."""

    def offsets_of(self, indices: Sequence[Value], active: Array | None) -> Value:
        super().offsets_of(indices, active)  # The view's own bounds hold too.
        offsets: Value = self.locate([index.data for index in indices], active)
        return offsets


def _view(machine: Machine, op: pallas.ViewOp, operands: list[Any]) -> list[Any]:
    source: Buffer = operands[0]
    number = {v: machine.integer(operand) for v, operand in zip(op.operands[1:], operands[1:], strict=True)}

    def locate(indices: Sequence[Array], active: Array | None) -> Value:
        rest = iter(indices)
        places = [
            np.asarray(number[run.start] + sum(next(rest) * number[step] for _, step in run.axes), np.int64)
            for run in op.runs
        ]
        if op.is_flat:
            flat = replace(source, shape=(math.prod(source.shape),), strides=(1,))
            offset = Buffer.offsets_of(flat, [Value(places[0])], active).data
            axes = zip(row_major_strides(source.shape), source.shape, strict=True)
            places = [np.asarray(offset // max(1, stride) % max(1, size)) for stride, size in axes]
        return source.offsets_of([Value(place) for place in places], active)

    shape = tuple(max(0, number[size]) for size in op.sizes)
    own: dict[str, Any] = {"shape": shape, "strides": row_major_strides(shape), "locate": locate}
    return [_View(**vars(source) | own)]


HANDLERS: dict[str, Handler] = {"pallas.view": _view, "pallas.ref": lambda machine, op, operands: operands}
