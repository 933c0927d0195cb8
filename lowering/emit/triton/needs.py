"""What a module uses that not every supported GPU, or way to launch, has."""

from xdsl.dialects.builtin import ModuleOp, i8

from tilewright.diagnostics import location_of
from tilewright.dialects import tile, tix
from tilewright.dialects.common.scalar import element_type
from tilewright.emitted import Failure, Need
from tilewright.passes.analysis.walks import functions, host_ops


def needs_of(module: ModuleOp) -> tuple[Need, ...]:
    products = (op for op in module.walk() if isinstance(op, tile.DotOp))
    return tuple(
        Need("matrix products of i8", 80, location_of(op))
        for op in products
        if element_type(op.left.type) == i8
    )


def host_reads_of(module: ModuleOp) -> tuple[Failure, ...]:
    ops = (op for function in functions(module) for op in host_ops(function.body.block))
    message = "a loop or a branch depends on the contents of a tensor"
    return tuple(Failure(message, location_of(op)) for op in ops if isinstance(op, tix.LoadOp))
