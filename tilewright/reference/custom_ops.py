"""Runs the `meaning` of an op of a user's dialect."""

from typing import Any

import numpy as np
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Attribute, Operation

from tilewright.dialects.common.buffers import is_buffer, shape_of, shapes_agree
from tilewright.dialects.common.custom import CustomOp, HasMeaning
from tilewright.dialects.common.scalar import function_of, is_supported
from tilewright.dtypes import Array
from tilewright.errors import Error
from tilewright.plugged import blaming
from tilewright.reference.values import Unsupported, Value, apply, dtype_of


def run_meaning(op: Operation, operands: list[Value], active: Array | None) -> list[Value]:
    """`active` says which iterations of the loops around it run."""
    if not isinstance(op, HasMeaning) or type(op).meaning is HasMeaning.meaning:
        raise Unsupported(f"'{op.name}' has no meaning for the interpreter")
    if any(isinstance(type_, MemRefType) for type_ in op.operand_types):
        raise Unsupported(f"the interpreter cannot run '{op.name}' on memrefs")

    def results_for(*arrays: Array) -> list[Array]:
        with blaming(f"the meaning of '{op.name}' failed", op.meaning):
            found = op.meaning(*(array.copy() for array in arrays))
            given = found if isinstance(found, tuple) else (found,)
            return [_typed(x, type_, op) for x, type_ in zip(given, op.result_types, strict=True)]

    def elementwise(number: int, *arrays: Array) -> Array:
        # An op that may fail must not see the iterations that do not run.
        running = True if active is None or function_of(op) else active
        *spread, runs = np.broadcast_arrays(*arrays, running)
        result = np.zeros(runs.shape, dtype_of(op.results[number].type))
        with blaming(f"the meaning of '{op.name}' is not elementwise", None):
            result[runs] = results_for(*(x[runs] for x in spread))[number]
        return result

    types = (*op.operand_types, *op.result_types)
    if isinstance(op, CustomOp) or all(is_supported(type_) and not is_buffer(type_) for type_ in types):
        return [
            apply(op.name, lambda *arrays, n=n: elementwise(n, *arrays), operands)
            for n in range(len(op.results))
        ]
    return list(map(Value, results_for(*(x.data for x in operands))))


def _typed(given: Any, type_: Attribute, op: Operation) -> Array:
    array = np.asarray(given).astype(dtype_of(type_)) if is_supported(type_) else np.asarray(given)
    if is_buffer(type_) and not isinstance(op, CustomOp) and not shapes_agree(shape_of(type_), array.shape):
        raise Error(f"expected the meaning of '{op.name}' to give a {type_}, found the shape {array.shape}")
    return array
