"""Removes the symbols that nothing can reach."""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Attribute, Operation
from xdsl.passes import ModulePass

from tilewright.dialects.common.nodes import walk
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.edits.rewriting import erase


@dataclass(frozen=True)
class SymbolDCE(ModulePass):
    """Removes each private function or global that no public one refers to, directly or through others."""

    name = "symbol-dce"
    contract = Contract(Stage.ANY)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        is_private = {x: x.get_attr_or_prop("sym_visibility") == StringAttr("private") for x in op.ops}
        unreached = {x.get_attr_or_prop("sym_name"): x for x, private in is_private.items() if private}
        pending = [x for x, private in is_private.items() if not private]
        while pending:
            pending += [unreached.pop(name) for name in set(_references(pending.pop())) if name in unreached]
        for symbol in unreached.values():
            erase(symbol)


def _references(symbol: Operation) -> Iterator[StringAttr]:
    pending: list[Attribute] = [
        x for op in walk(symbol) for x in (*op.properties.values(), *op.attributes.values())
    ]
    while pending:
        if isinstance(attribute := pending.pop(), SymbolRefAttr):
            yield attribute.root_reference
        elif isinstance(attribute, ArrayAttr | DictionaryAttr):
            pending += attribute.data.values() if isinstance(attribute, DictionaryAttr) else attribute.data
