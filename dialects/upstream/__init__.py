"""The upstream MLIR dialects that Tilewright reads, with every mend of stock xDSL.

Nothing here changes xDSL: a mended op is a subclass of the stock op, found only through this package.
"""

from functools import cache
from importlib import import_module

from xdsl.ir import Dialect, Operation

# Dialect name => module and variable that define it. Loading is lazy because defining ops is slow.
_DEFINITIONS = {
    "affine": (f"{__name__}.affine", "AFFINE"),
    "arith": (f"{__name__}.arith", "ARITH"),
    "bufferization": (f"{__name__}.memref", "BUFFERIZATION"),
    "builtin": ("xdsl.dialects.builtin", "Builtin"),
    "cf": ("xdsl.dialects.cf", "Cf"),
    "func": ("xdsl.dialects.func", "Func"),
    "linalg": (f"{__name__}.linalg", "LINALG"),
    "math": (f"{__name__}.math", "MATH"),
    "memref": (f"{__name__}.memref", "MEMREF"),
    "scf": (f"{__name__}.scf", "SCF"),
    "tensor": (f"{__name__}.tensor", "TENSOR"),
}
DIALECT_NAMES = tuple(_DEFINITIONS)


def load_dialect(name: str) -> Dialect:
    """The upstream dialect called `name`, one of `DIALECT_NAMES`."""
    module, variable = _DEFINITIONS[name]
    dialect: Dialect = getattr(import_module(module), variable)
    return dialect


@cache
def op_class(name: str) -> type[Operation]:
    """The class of the upstream op called `name`, such as "arith.addf". Raises KeyError if there is none."""
    for op in load_dialect(name.partition(".")[0]).operations:
        if op.name == name:
            return op
    raise KeyError(name)
