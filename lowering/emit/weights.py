"""The code with which an exported model reads its weights, in C++ and in Python."""

import keyword
import math
from collections.abc import Sequence
from importlib.resources import files
from typing import NamedTuple

from tilewright.element_types import numpy_dtype
from tilewright.emitted import Entry
from tilewright.lowering.emit.cpp.header import c_literal

_PYTHON = '''

WEIGHTS = {{
{table}
}}


def load_weights(path{device}):
    """Reads the model's weights from a safetensors file, and raises ValueError if they are not those."""
    import math
    import zlib

    import safetensors

    try:
        with safetensors.safe_open(path, "numpy") as file:
            checksums = file.metadata() or {{}}
        with open(path, "rb") as file:
            stored = dict(safetensors.deserialize(file.read()))
    except safetensors.SafetensorError as error:
        raise ValueError(f"'{{path}}' is damaged, or is no safetensors file: {{error}}") from None
    weights = []
    for name, (dtype, shape, element) in WEIGHTS.items():
        if name not in stored:
            raise ValueError(f"'{{path}}' lacks the weight '{{name}}'")
        data, found = stored[name]["data"], f"{{stored[name]['dtype']}}{{stored[name]['shape']}}"
        if found != (needed := f"{{dtype}}{{shape}}"):
            raise ValueError(f"'{{path}}' has '{{name}}' as {{found}}, and the model needs {{needed}}")
        if checksums.get(f"adler32:{{name}}") not in (None, str(zlib.adler32(data))):
            raise ValueError(f"'{{path}}' is damaged in the weight '{{name}}'")
        flat = {array}
        weights.append(flat.reshape(shape){placed})
    return weights


def run(weights, /{parameters}, **options):
    """Gives the model's results. Arguments must be row-major, and of the types that were exported."""
    return {symbol}({arguments}*weights, **options)[:{results}]
'''
_ARRAYS = {
    "triton": "torch.frombuffer(data + bytes(8), dtype=getattr(torch, element))[: math.prod(shape)]",
    "pallas": "jax.numpy.frombuffer(data, element, math.prod(shape))",
}


class Weight(NamedTuple):
    name: str
    dtype: str
    """As safetensors spells it."""
    shape: tuple[int, ...]
    size: int
    """In bytes."""
    element: str
    """The type in which the program takes it, as NumPy spells it."""


def cpp_loader(symbol: str, weights: Sequence[Weight], preparation: Entry | None) -> str:
    rows = [
        f'  {{{c_literal(w.name)}, "{w.dtype}", "{", ".join(map(str, w.shape))}", {w.size}}},\n'
        for w in weights
    ]
    read = f"Reader({symbol}_table, {len(weights)}, path, message, room).read()"
    if preparation is not None:
        sizes = ", ".join(
            str(math.prod(n or 0 for n in x.shape or ()) * numpy_dtype(x.dtype).itemsize)
            for x in preparation.results
        )
        read = f"prepared({read}, {len(weights)}, {preparation.symbol}, {{{sizes}}}, message, room)"
    return f"""
{(files("tilewright.lowering.emit.cpp") / "weights.h").read_text(encoding="utf-8")}
static const Weight {symbol}_table[] = {{
{"".join(rows)}  {{}},
}};

extern "C" void* {symbol}_load(const char* path, char* message, size_t room) {{
  return {read};
}}

extern "C" void {symbol}_free(void* weights) {{ free(weights); }}
"""


def python_loader(
    language: str, entry: Entry, inputs: Sequence[str], results: int, weights: Sequence[Weight]
) -> str:
    taken = ("weights", "options", entry.symbol)
    names = [
        name if name.isidentifier() and not keyword.iskeyword(name) and name not in taken else f"_{number}"
        for number, name in enumerate(inputs)
    ]
    return _PYTHON.format(
        table="\n".join(f"    {w.name!a}: {(w.dtype, list(w.shape), w.element)}," for w in weights),
        device=', device="cuda"' * (language == "triton"),
        array=_ARRAYS[language],
        placed=".to(device)" * (language == "triton"),
        parameters="".join(f", {name}" for name in names),
        symbol=entry.symbol,
        arguments="".join(f"{name}, " for name in names),
        results=results,
    )
