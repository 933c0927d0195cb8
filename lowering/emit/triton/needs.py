"""What a module uses that not every supported GPU has."""

from xdsl.dialects.builtin import ModuleOp, i8

from tilewright.diagnostics import location_of
from tilewright.dialects import tile
from tilewright.dialects.common.scalar import element_type
from tilewright.emitted import Need


def needs_of(module: ModuleOp) -> tuple[Need, ...]:
    products = (op for op in module.walk() if isinstance(op, tile.DotOp))
    return tuple(
        Need("matrix products of i8", 80, location_of(op))
        for op in products
        if element_type(op.left.type) == i8
    )
