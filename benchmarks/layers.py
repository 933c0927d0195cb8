"""A model of repeated layers as MLIR text, made of a program whose result can be its first argument."""

import re
from pathlib import Path

BLOCK = Path(__file__).parents[1] / "tests" / "corpus" / "transformer_block.mlir"


def _name(name: str, layer: int) -> str:
    stem = name.rstrip("0123456789")
    return f"%{stem}{1000 * (layer + 1) + int(name[len(stem) :] or 999)}"


def stacked(text: str, count: int) -> str:
    """Flat, as an exporter writes it. Each layer has weights of its own."""
    match = re.search(r"func\.func @main\((.*?)\) -> (.*?) \{\n(.*)\n *return (%\w+)", text, re.DOTALL)
    assert match is not None
    (first, *weights), type_, body, result = match[1].split(", "), match[2], match[3], match[4]
    parameters, layers, value = [first], [], "%arg0"
    for layer in range(count):

        def renamed(piece: str, layer: int = layer, value: str = value) -> str:
            return re.sub(r"%(\w+)", lambda m: value if m[0] == "%arg0" else _name(m[1], layer), piece)

        parameters += map(renamed, weights)
        layers.append(renamed(body))
        value = renamed(result)
    head = f"func.func @main({', '.join(parameters)}) -> {type_} {{"
    return "\n".join([text[: match.start()] + head, *layers, f"return {value} : {type_}", "}", "}"])
