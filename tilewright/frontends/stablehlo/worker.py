"""A script: StableHLO on standard input, and its ops as JSON on standard output.

It runs apart because MLIR's readers may crash on damaged input. It imports nothing of Tilewright.
"""

import json
import re
import sys
from importlib import import_module
from itertools import chain
from typing import Any

_OWN_FUNCTIONS = {
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "cosh",
    "erf",
    "erfc",
    "sinh",
    "tan",
    "top_k",
}
"""The ops of CHLO that are not taken apart, since kernels have them."""
_PIPELINE = "builtin.module(func.func(chlo-legalize-to-stablehlo,stablehlo-legalize-deprecated-ops))"
_POSITION = re.compile(r'"((?:[^"\\]|\\.)*)":(\d+):(\d+)')
_MAGIC = b"ML\xefR"


class Refusal(Exception):
    """Its arguments are a message and a position."""


def _position(location: Any) -> list[Any] | None:
    if (found := _POSITION.search(str(location))) is None:
        return None
    name = re.sub(
        rb"\\([0-9A-F]{2}|\\)",
        lambda m: m[1] if m[1] == b"\\" else bytes.fromhex(m[1].decode()),
        found[1].encode(),
    )
    return [name.decode(errors="replace"), int(found[2]), int(found[3])]


class _Reader:
    def __init__(self, most_ops: int, deepest: int) -> None:
        self.ir = import_module("jaxlib.mlir.ir")
        self.native = {
            name: import_module(f"jaxlib.mlir._mlir_libs._{name}") for name in ("stablehlo", "chlo", "sdy")
        }
        self.context, registry = self.ir.Context(), self.ir.DialectRegistry()
        import_module("jaxlib.mlir._mlir_libs._jax_mlir_ext").register_dialects(registry)
        self.context.append_dialect_registry(registry)
        self.context.enable_multithreading(False)
        for dialect in self.native.values():
            dialect.register_dialect(self.context)
        self.context.load_all_available_dialects()
        self.context.allow_unregistered_dialects = True
        self.native["stablehlo"].register_stablehlo_passes()
        self.most_ops, self.deepest = most_ops, deepest
        self.numbers: dict[Any, int] = {}

    def read(self, data: bytes, is_text: bool) -> dict[str, Any]:
        convention = {}
        if not is_text and not data.startswith(_MAGIC):
            exported = import_module("jax.export").deserialize(bytearray(data))
            data, platforms = exported.mlir_module_serialized, exported.platforms
            convention["platform"] = platforms.index("cpu") if "cpu" in platforms else 0
            arguments = enumerate(exported.in_avals)
            convention["unused"] = [
                [n, self._aval(x)] for n, x in arguments if n not in exported.module_kept_var_idx
            ]
        with self.context, self.ir.Location.unknown():
            try:
                module = self.ir.Module.parse(data)
                if any(op.operation.name.startswith("vhlo.") for op in module.body.operations):
                    version = self.native["stablehlo"].get_current_version()
                    self._run(
                        f"builtin.module(vhlo-to-version{{target={version}}},vhlo-legalize-to-stablehlo)",
                        module,
                    )
                self._keep_own_functions(module)
                self._run(_PIPELINE, module)
            except self.ir.MLIRError as error:
                for found in error.error_diagnostics:
                    raise Refusal(found.message, _position(found.location)) from None
                raise
            return {"functions": [self._op(op.operation) for op in module.body.operations], **convention}

    def _aval(self, aval: Any) -> list[Any]:
        dtype = import_module("jax.interpreters.mlir").dtype_to_ir_type
        with self.context:
            return [[n if isinstance(n, int) else None for n in aval.shape], str(dtype(aval.dtype))]

    def _run(self, pipeline: str, module: Any) -> None:
        import_module("jaxlib.mlir.passmanager").PassManager.parse(pipeline).run(module.operation)

    def _keep_own_functions(self, module: Any) -> None:
        """It also checks the limits."""
        level, count = [module.operation], 0
        for _ in range(self.deepest + 2):
            blocks = (block for op in level for region in op.regions for block in region.blocks)
            level = [self._kept(op.operation) for block in blocks for op in list(block.operations)]
            if (count := count + len(level)) > self.most_ops:
                raise Refusal(f"the file has more than {self.most_ops:,} ops: split the program", None)
        if level:
            raise Refusal(f"regions are nested more than {self.deepest} deep", _position(level[0].location))

    def _kept(self, op: Any) -> Any:
        if not op.name.startswith("chlo.") or op.name.removeprefix("chlo.") not in _OWN_FUNCTIONS:
            return op
        attributes = self._named(op.attributes) | {"call_target_name": self.ir.StringAttr.get(op.name)}
        parts = [result.type for result in op.results], list(op.operands), attributes
        call = self.ir.Operation.create(
            "stablehlo.custom_call", *parts, loc=op.location, ip=self.ir.InsertionPoint(op)
        )
        for old, new in zip(op.results, call.results, strict=True):
            old.replace_all_uses_with(new)
        op.erase()
        return call.operation

    def _named(self, attributes: Any) -> dict[str, Any]:
        return {entry.name: entry.attr for entry in map(attributes.__getitem__, range(len(attributes)))}

    def _attribute(self, attribute: Any) -> Any:
        ir = self.ir
        if isinstance(attribute, ir.DictAttr):
            return {name: self._attribute(value) for name, value in self._named(attribute).items()}
        if isinstance(attribute, ir.ArrayAttr):
            return list(map(self._attribute, attribute))
        if isinstance(attribute, ir.StringAttr):
            return attribute.value_bytes.decode(errors="replace")
        return attribute.value if isinstance(attribute, ir.FlatSymbolRefAttr) else str(attribute)

    def _values(self, values: Any) -> list[Any]:
        return [
            [self.numbers.setdefault(value, len(self.numbers)), self._type(value.type)] for value in values
        ]

    def _type(self, type_: Any) -> Any:
        if not isinstance(type_, self.ir.RankedTensorType):
            return [None, str(type_)]
        return [[None if size < 0 else size for size in type_.shape], str(type_.element_type)]

    def _op(self, op: Any) -> dict[str, Any]:
        return {
            "name": op.name,
            "operands": [self.numbers.setdefault(value, len(self.numbers)) for value in op.operands],
            "results": self._values(op.results),
            "attributes": {name: self._attribute(x) for name, x in self._named(op.attributes).items()},
            "blocks": [
                [self._values(block.arguments), [self._op(inner.operation) for inner in block.operations]]
                for block in chain.from_iterable(region.blocks for region in op.regions)
            ],
            "position": _position(op.location),
        }


def main(kind: str, most_ops: str, deepest: str, path: str) -> None:
    sys.path[:] = json.loads(path)
    try:
        answer = _Reader(int(most_ops), int(deepest)).read(sys.stdin.buffer.read(), kind == "text")
    except Refusal as refusal:
        answer = {"refusal": refusal.args}
    sys.stdout.write(json.dumps(answer))


if __name__ == "__main__":
    main(*sys.argv[1:])
