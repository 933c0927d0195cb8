"""One table of intrinsics for each ISA."""

from pkgutil import resolve_name
from typing import Any

from tilewright.lowering.emit.cpp.isas.table import Intrinsics
from tilewright.targets.cpu import Isa


def table_of(isa: Isa) -> type[Intrinsics[Any]]:
    """For an ISA with vectors."""
    table: type[Intrinsics[Any]] = (
        resolve_name(isa.intrinsics) if isinstance(isa.intrinsics, str) else isa.intrinsics
    )
    return table
