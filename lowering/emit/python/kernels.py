"""How the kernels of Triton and of Pallas name their values and line up their blocks."""

from collections.abc import Sequence

from xdsl.dialects.builtin import i1
from xdsl.ir import Attribute, Operation

from tilewright.dialects.common.scalar import CASTS, element_type, function_of, is_float
from tilewright.lowering.emit.python.code import Code

_LONGEST_INLINED = 44


def prefix_for(type_: Attribute) -> str:
    """What the name of a mask, a float or an integer starts with."""
    return "m" if element_type(type_) == i1 else "v" if is_float(type_) else "i"


def is_inlined(op: Operation, code: Code) -> bool:
    """Short index arithmetic and casts with one user go into that user's line."""
    user = op.results[0].get_user_of_unique_use()
    is_minor = not is_float(op.results[0].type) or function_of(op) in CASTS
    return is_minor and user is not None and user.parent is op.parent and len(code.text) <= _LONGEST_INLINED


def with_new_axes(code: Code, own: Sequence[str | None], dims: Sequence[str | None]) -> Code:
    """A block with the dimensions `own`, given unit axes for the others of `dims`. A scalar needs none."""
    if not own or not dims or len(own) == len(dims):
        return code
    return Code(f"{code.within()}[{', '.join(':' if dim in own else 'None' for dim in dims)}]")
