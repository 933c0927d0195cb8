"""What the verifier asks of every op in or of our dialects: where it may stand, and what it may take."""

from collections.abc import Sequence
from functools import cache

from xdsl.dialects.builtin import VectorType, i1
from xdsl.ir import Operation, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.utils.exceptions import VerifyException

from tilewright.dialects.common.buffers import is_buffer, tensor_type
from tilewright.dialects.common.scalar import ELEMENT_TYPES, function_of, words
from tilewright.dialects.common.type_checks import require_lowerable

OUR_DIALECTS = ("tix.", "tile.", "vec.", "pallas.")
# For each kind of kernel, the dialects that belong to another stage or target.
KERNELS = {
    "tix.kernel": ("tile.", "pallas.", "vec."),
    "tile.kernel": ("vec.", "pallas."),
    "vec.parallel": ("tile.", "pallas."),
}
_HOST_ONLY = words(
    "tix.kernel tile.kernel vec.parallel tix.empty tix.sort tix.call tix.library func.func builtin.module"
)


def verify_structure(op: Operation, kernel: str | None) -> None:
    """For an op that has passed its own verifier. `kernel` names the kind of kernel that it is in."""
    is_ours = op.name.startswith(OUR_DIALECTS)
    if kernel is not None and (op.name in _HOST_ONLY or op.name.startswith(KERNELS[kernel])):
        raise VerifyException(f"cannot stand in a {kernel}")
    # An op of a user's dialect may have any types, for their passes to lower.
    if not is_ours and not (kernel and op.name.startswith(("arith.", "math.", "scf."))):
        return
    values = (*op.operands, *op.results)
    for value in values:
        require_lowerable(value.type)
    if kernel is None and op.name.startswith("tix.") and function_of(op) is not None:
        return
    for value in _elements_of(op) if is_ours and function_of(op) is None else values:
        type_ = value.type
        fits = (
            type_ in ELEMENT_TYPES.values()
            or (isinstance(type_, VectorType) and kernel in (None, "vec.parallel"))
            or (type_.name.startswith("tile.") and op.name.startswith(("tile.", "scf.")))
            or (is_buffer(type_) and op.name.startswith("scf.") and kernel == "vec.parallel")
        )
        if not fits:
            raise VerifyException(f"cannot take or give {type_} here: expected a scalar or lanes of them")


def _elements_of(op: Operation) -> list[SSAValue]:
    """The operands and results that the op's definition gives no type, none of which is a buffer."""
    assert isinstance(op, IRDLOperation)
    values: list[SSAValue] = []
    for name in _unconstrained(type(op)):
        group: SSAValue | Sequence[SSAValue] | None = getattr(op, name)
        values += [group] if isinstance(group, SSAValue) else group or ()
    return values


@cache
def _unconstrained(op_class: type[IRDLOperation]) -> list[str]:
    definition, samples = op_class.get_irdl_definition(), (i1, tensor_type(i1, ()))
    constraints = {name: part.constr for name, part in definition.operands}
    constraints |= {name: part.constr for name, part in definition.results}
    return [name for name, types in constraints.items() if all(types.verifies([type_]) for type_ in samples)]
