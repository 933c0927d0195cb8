"""One table of intrinsics for each ISA."""

from tilewright.lowering.emit.cpp.isas.avx2 import Avx2
from tilewright.lowering.emit.cpp.isas.avx512 import Avx512
from tilewright.lowering.emit.cpp.isas.table import Intrinsics

TABLES: dict[str, type[Intrinsics]] = {"avx2": Avx2, "avx512": Avx512}
