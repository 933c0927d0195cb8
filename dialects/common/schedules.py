"""The attributes that record a schedule beside the `lanes` of a loop."""

from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Operation
from xdsl.utils.exceptions import VerifyException

WARPS = "warps"
"""The attribute of a kernel that says how many warps run one program."""
DEFAULT_WARPS = 4
_COUNTS = (WARPS, "group", "stages", "unroll")
_SCHEDULED_OPS = ("tix.kernel", "tix.for", "tix.reduce", "tix.scan", "tile.kernel", "scf.for")


def verify_schedule(op: Operation) -> None:
    for name in _COUNTS if op.attributes and op.name in _SCHEDULED_OPS else ():
        value = op.attributes.get(name)
        if value is not None and not isinstance(value, IntegerAttr):
            raise VerifyException(f"expected an integer as '{name}', found {value}")
