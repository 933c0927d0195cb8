"""The text of users' ops, as functions that stand outside our namespace, whose names would hide theirs."""

from collections.abc import Callable

from xdsl.ir import Attribute

from tilewright.diagnostics import error_at
from tilewright.dialects import vec
from tilewright.dialects.common.custom import CustomOp, text_of
from tilewright.lowering.emit.cpp.registers import SCALAR_TYPES, call
from tilewright.passes.vec.native import vector_text
from tilewright.targets.cpu import Isa


class CustomFunctions:
    def __init__(self, isa: Isa) -> None:
        self._isa = isa
        self._preambles: dict[str, None] = {}
        self._names: dict[tuple[str, str, str], str] = {}
        self.libraries: dict[str, None] = {}

    def name_for(self, op: CustomOp, ctype: Callable[[Attribute], str]) -> str:
        lanes, types = vec.lanes_of(op.result.type), [ctype(x.type) for x in (*op.operands, op.result)]
        whole = vector_text(op, self._isa) if lanes else None
        if (text := whole or text_of(op, "cpp")) is None or "i1" in op.dtypes:
            raise error_at(
                op, f"cannot emit '{op.name}' as C++: run `expand-custom-ops` ahead of `tix-to-vec`"
            )
        self._preambles[text.preamble] = None
        self.libraries |= dict.fromkeys(map(str, text.libraries))
        if whole or not lanes:
            return self._define(types, f"return {text.expression};")
        *scalars, result = (SCALAR_TYPES[dtype] for dtype in op.dtypes)
        one = self._define([*scalars, result], f"return {text.expression};")
        lines = [
            f"{type_} x{n}[{lanes}]; __builtin_memcpy(x{n}, &a{n}, sizeof x{n});"
            for n, type_ in enumerate(scalars)
        ]
        call_one = call(one, *(f"x{n}[i]" for n in range(len(scalars))))
        lines += [
            f"{result} y[{lanes}];",
            f"for (int i = 0; i < {lanes}; ++i) y[i] = {call_one};",
            f"{types[-1]} all = {{}};",
            "__builtin_memcpy(&all, y, sizeof y);",
            "return all;",
        ]
        return self._define(types, "\n  ".join(lines))

    def _define(self, types: list[str], body: str) -> str:
        parameters = ", ".join(f"[[maybe_unused]] {type_} a{n}" for n, type_ in enumerate(types[:-1]))
        return self._names.setdefault((types[-1], parameters, body), f"tilewright_op{len(self._names)}")

    def sections(self) -> list[str]:
        functions = (
            f"static inline {result} {name}({parameters}) {{\n  {body}\n}}"
            for (result, parameters, body), name in self._names.items()
        )
        return [*self._preambles, *functions]
