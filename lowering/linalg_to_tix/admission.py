"""Refuses what is valid MLIR but has no lowering, in a function that is already in our dialects."""

from xdsl.dialects.func import FuncOp
from xdsl.utils.exceptions import VerifyException

from tilewright.diagnostics import error_at
from tilewright.dialects.buffers import is_buffer
from tilewright.dialects.scalar import function_of, words
from tilewright.dialects.structure import OUR_DIALECTS
from tilewright.dialects.type_checks import require_lowerable

_SCALAR_OPS = words("arith.constant cf.assert scf.for scf.if scf.yield")


def admit(function: FuncOp) -> None:
    for op in function.walk():
        values = function.args if op is function else op.results
        try:
            for value in values:
                require_lowerable(value.type)
        except VerifyException as error:
            raise error_at(op, str(error)) from None
        if op is function or op.name.startswith(OUR_DIALECTS) or op.name == "func.return":
            continue
        if op.name not in _SCALAR_OPS and function_of(op) is None:
            raise error_at(op, f"'{op.name}' is not supported beside kernels that are already lowered")
        if not op.name.startswith("scf.") and any(map(is_buffer, op.result_types)):
            raise error_at(op, f"'{op.name}' on buffers is not supported: compute their elements in a kernel")
