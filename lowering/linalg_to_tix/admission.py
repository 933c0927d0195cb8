"""What the later passes take for granted in a function of our dialects, which the verifier does not ask."""

from xdsl.dialects.func import FuncOp
from xdsl.utils.exceptions import VerifyException

from tilewright.diagnostics import error_at
from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.buffers import is_buffer
from tilewright.dialects.common.nodes import walk
from tilewright.dialects.common.scalar import function_of, words
from tilewright.dialects.common.structure import KERNELS, OUR_DIALECTS
from tilewright.dialects.common.type_checks import require_lowerable
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.lowering.linalg_to_tix.body import unsupported
from tilewright.passes.analysis.walks import ancestors
from tilewright.passes.edits.custom_ops import IMPURE, decompose_all

_SCALAR_OPS = words("arith.constant cf.assert scf.for scf.if scf.while scf.condition scf.yield")


def admit(function: FuncOp) -> None:
    decompose_all(function, lambda op: function_of(op) is not None, IMPURE)
    _refuse_what_has_no_lowering(function)
    _zero_negative_extents(function)


def _zero_negative_extents(function: FuncOp) -> None:
    """Such a loop has no iterations, but passes would size buffers by it, and multiply it by others."""
    analysis = IndexAnalysis()
    for loop in walk(function):
        for number, extent in enumerate(loop.extents if isinstance(loop, tix.Loop) else ()):
            if analysis.expr(extent).range[1] < 0:
                loop.operands[number] = Builder.ahead_of(loop).constant(0)


def _refuse_what_has_no_lowering(function: FuncOp) -> None:
    for op in walk(function):
        values = function.args if op is function else op.results
        try:
            for value in values:
                require_lowerable(value.type)
        except VerifyException as error:
            raise error_at(op, str(error)) from None
        if op is function or op.name.startswith(OUR_DIALECTS) or op.name == "func.return":
            continue
        if op.name == "scf.while" and any(outer.name in KERNELS for outer in ancestors(op)):
            raise error_at(op, "'scf.while' is not supported inside a kernel")
        if op.name not in _SCALAR_OPS and function_of(op) is None:
            raise unsupported(op, "beside kernels that are already lowered")
        if not op.name.startswith("scf.") and any(map(is_buffer, op.result_types)):
            raise error_at(op, f"'{op.name}' on buffers is not supported: compute their elements in a kernel")
