"""Prints the CPU seconds of `opt-tool --lower` on a model of one layer and of many, as a Markdown table."""

import argparse
import re
import resource
import statistics
import subprocess
import sys
from pathlib import Path

from report import Table, add_record_option

_BLOCK = Path(__file__).parents[1] / "tests" / "corpus" / "transformer_block.mlir"
_EMITTERS = {"cpu": "cpp", "cuda": "triton"}
_ROUNDS = 5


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


def seconds(text: str, target: str) -> float:
    command = [
        Path(sys.executable).with_name("opt-tool"),
        f"--lower=target={target}",
        f"--emit={_EMITTERS[target]}",
    ]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, input=text, text=True, stdout=subprocess.DEVNULL, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=24)
    add_record_option(parser)
    options = parser.parse_args()
    texts = [stacked(_BLOCK.read_text(), count) for count in (1, options.layers)]
    table = Table(["Target", "1 layer (s)", f"{options.layers} layers (s)", "Ratio"])
    for target in _EMITTERS:
        rounds = [[seconds(text, target) for text in texts] for _ in range(_ROUNDS)]
        one, many = map(statistics.median, zip(*rounds, strict=True))
        table.add([target, f"{one:.2f}", f"{many:.2f}", f"{many / one:.2f}"])
    table.record(options.record, gpu=False)


if __name__ == "__main__":
    main()
