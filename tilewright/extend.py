"""The interface for ops, patterns, targets and emitters of your own. `docs/extending.md` describes it."""

from tilewright.diagnostics import error_at
from tilewright.dialects.common.custom import HasMeaning, Text
from tilewright.emitted import Emitted, Entry
from tilewright.frontends.builder.custom import Elementwise
from tilewright.frontends.plugins import load_plugin, register
from tilewright.lowering.emit.cpp.isas.table import Intrinsics
from tilewright.lowering.emit.cpp.registers import Lanes
from tilewright.lowering.pipelines.emitters import Emitter
from tilewright.passes.edits.patterns import Canonicalization
from tilewright.runtime.loading import Running
from tilewright.targets.cpu import Cpu, Isa
from tilewright.targets.gpu import Gpu
from tilewright.targets.names import target_named
from tilewright.targets.target import Target, fact

__all__ = [
    "Canonicalization", "Cpu", "Elementwise", "Emitted", "Emitter", "Entry", "Gpu", "HasMeaning",
    "Intrinsics", "Isa", "Lanes", "Running", "Target", "Text", "error_at", "fact",
    "load_plugin", "register", "target_named",
]  # fmt: skip
