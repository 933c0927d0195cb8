"""Refuses what an earlier pass should have removed, and names that pass."""

from xdsl.dialects.builtin import TensorType, VectorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation

from tilewright.diagnostics import error_at
from tilewright.dialects import tix
from tilewright.dialects.common.nodes import operands_of, remembered, walk
from tilewright.dialects.common.scalar import COMPOSITES, is_half, is_supported
from tilewright.passes.vec.native import signature_of

_STRUCTURE = frozenset(
    (
        "func.func", "func.return", "arith.constant", "cf.assert", "scf.for", "scf.if", "scf.yield",
        "scf.while", "scf.condition", "tix.dim", "tix.stride", "tix.alloc", "tix.constant", "tix.call",
        "tix.library", "tix.free",
    )
)  # fmt: skip
_HALF_FUNCTIONS = ("select", "bitcast", "extf", "truncf")


def check_input(function: FuncOp) -> None:
    for op in walk(function):
        if (problem := _problem(op)) is not None:
            raise error_at(op, f"cannot compile {op.name} for a CPU: {problem}")
    for type_ in (*function.function_type.inputs, *function.function_type.outputs):
        problem = "it takes or returns a vector" if isinstance(type_, VectorType) else _type_problem(type_)
        if problem is not None:
            raise error_at(function, f"cannot compile @{function.sym_name.data} for a CPU: {problem}")


def _problem(op: Operation) -> str | None:
    dialect = op.name.partition(".")[0]
    if dialect in ("linalg", "tensor", "affine"):
        return "run `linalg-to-tix` first"
    types = [value.type for value in (*operands_of(op), *op.results)]
    if (problem := next(filter(None, map(_type_problem, types)), None)) is not None:
        return problem
    if (wanted := signature_of(op)) is not None:
        if wanted.function in COMPOSITES:
            return "run `decompose` first"
        if wanted.function not in _HALF_FUNCTIONS and any(map(is_half, types)):
            return "there is no f16 or bf16 arithmetic; run `widen` first"
        if wanted.function in ("extf", "truncf") and wanted.source[-2:] == wanted.result[-2:]:
            return "run `widen` first"
        return None
    if op.name == "arith.constant" and isinstance(op.results[0].type, VectorType):
        return "write a vector constant as vec.splat of a scalar"
    if op.name == "scf.while" and any(
        isinstance(t, VectorType) for t in (*op.operand_types, *op.result_types)
    ):
        return "only scf.for can carry vectors"
    is_host_load = isinstance(op, tix.LoadOp) and tix.enclosing_kernel(op) is None
    if dialect == "vec" or op.name in _STRUCTURE or is_host_load:
        return None
    return "run `tix-to-vec` first" if dialect == "tix" else "it has no lowering"


@remembered
def _type_problem(type_: Attribute) -> str | None:
    if not is_supported(type_):
        return f"the type {type_} is not supported"
    if isinstance(type_, TensorType):
        return "it works on tensors; run `bufferize` first"
    if isinstance(type_, VectorType):
        shape = type_.get_shape()
        if len(shape) != 1 or shape[0].bit_count() != 1:
            return f"expected a vector whose one dimension is a power of two, found {type_}"
    return None
