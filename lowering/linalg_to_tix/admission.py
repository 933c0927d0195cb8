"""What the later passes take for granted in a function of our dialects, which the verifier does not ask."""

from xdsl.dialects import scf
from xdsl.dialects.builtin import i64
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, SSAValue
from xdsl.utils.exceptions import VerifyException

from tilewright.diagnostics import error_at
from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.buffers import is_buffer
from tilewright.dialects.common.nodes import walk
from tilewright.dialects.common.scalar import function_of, index, signed_range, words
from tilewright.dialects.common.structure import KERNELS, OUR_DIALECTS
from tilewright.dialects.common.type_checks import require_lowerable
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.lowering.linalg_to_tix.body import unsupported
from tilewright.passes.analysis.walks import ancestors
from tilewright.passes.edits.custom_ops import IMPURE, decompose_all
from tilewright.passes.edits.host_code import forward_sizes

_SCALAR_OPS = words("arith.constant cf.assert scf.for scf.if scf.while scf.condition scf.yield")


def admit(function: FuncOp) -> None:
    decompose_all(function, lambda op: function_of(op) is not None, IMPURE)
    _refuse_what_has_no_lowering(function)
    forward_sizes(function)
    analysis = IndexAnalysis()
    for op in list(walk(function)):
        if isinstance(op, tix.Loop):
            _zero_negative_extents(op, analysis)
        elif isinstance(op, scf.ForOp) and tix.enclosing_kernel(op) and not _surely_ends(op, analysis):
            _count_trips(op)


def _zero_negative_extents(loop: tix.Loop, analysis: IndexAnalysis) -> None:
    """Such a loop has no iterations, but passes would size buffers by it, and multiply it by others."""
    for number, extent in enumerate(loop.extents):
        if analysis.expr(extent).range[1] < 0:
            loop.operands[number] = Builder.ahead_of(loop).constant(0)


def _surely_ends(loop: scf.ForOp, analysis: IndexAnalysis) -> bool:
    """Whether its step is positive, and cannot take the counter past the largest integer."""
    least, most = analysis.expr(loop.step).range
    return least > 0 and analysis.expr(loop.ub).range[1] - 1 + most <= signed_range(loop.ub.type)[1]


def _count_trips(loop: scf.ForOp) -> None:
    """Makes it step by 1. The arithmetic is in `i64`, since that on `index` is assumed not to wrap."""
    build, counter = Builder.ahead_of(loop), loop.body.block.args[0]
    start, stop, step = (_resized(build, bound, i64) for bound in loop.operands[:3])
    zero, one = build.constant(0, i64), build.constant(1, i64)
    build.require(build.apply("cmpi.sgt", step, zero), "scf.for needs a positive step")
    further = build.apply("divui", build.apply("subi", build.apply("subi", stop, start), one), step)
    trips = build.apply(
        "select", build.apply("cmpi.slt", start, stop), build.apply("addi", further, one), zero
    )
    bounds = build.constant(0), _resized(build, trips, index), build.constant(1)
    loop.operands = [*bounds, *loop.iter_args]
    inside, trip = build.at_start(loop.body.block), loop.body.block.insert_arg(index, 0)
    position = inside.apply("addi", start, inside.apply("muli", _resized(inside, trip, i64), step))
    counter.replace_all_uses_with(_resized(inside, position, counter.type))
    loop.body.block.erase_arg(counter)


def _resized(build: Builder, value: SSAValue, type_: Attribute) -> SSAValue:
    if value.type == type_:
        return value
    cast = "index_cast" if index in (value.type, type_) else "extsi" if type_ == i64 else "trunci"
    return build.apply(cast, value, to=type_)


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
