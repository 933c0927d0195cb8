"""Writes the dialect and pass reference from the docstrings: `python -m tilewright.tools.manual docs`."""

import inspect
import re
import sys
import textwrap
from pathlib import Path

from xdsl.ir import Attribute, Operation

from tilewright.dialects import pallas, tile, tix, vec
from tilewright.lowering.pipelines.lower import Lower
from tilewright.lowering.pipelines.manager import contract_of, expand_passes
from tilewright.lowering.pipelines.registry import PASSES
from tilewright.lowering.pipelines.syntax import format_value, options_of

_NOTICE = "Generated from the code by `make docs`."
_EXAMPLE = re.compile(r"\s*(%|(tix|tile|vec)\.\w+ |!tile\.)")


def _described(definition: object) -> str:
    """A docstring as Markdown, with its paragraphs of IR fenced."""
    paragraphs = inspect.cleandoc(definition.__doc__ or "").split("\n\n")
    return "\n\n".join(f"```mlir\n{textwrap.dedent(p)}\n```" if _EXAMPLE.match(p) else p for p in paragraphs)


def dialect_reference() -> str:
    parts = ["# Dialects", _NOTICE]
    for module, dialect in ((tix, tix.TIX), (tile, tile.TILE), (pallas, pallas.PALLAS), (vec, vec.VEC)):
        parts += [f"## `{dialect.name}`", _described(module)]
        definitions: list[type[Attribute] | type[Operation]] = [*dialect.attributes, *dialect.operations]
        for definition in definitions:
            parts += [f"### `{definition.name}`", _described(definition)]
    return "\n\n".join(parts) + "\n"


def pass_reference() -> str:
    parts = ["# Passes", _NOTICE, "`lower` runs these, in this order:"]
    for title, lower in (
        ("For a CPU", Lower("cpu")),
        ("For a GPU", Lower("cuda")),
        ("For Pallas", Lower("pallas")),
    ):
        parts.append(f"- {title}: " + ", ".join(f"`{step.name}`" for step in expand_passes([lower])) + ".")
    for name in sorted(PASSES):
        definition = PASSES[name]()
        parts += [f"## `{name}`", _described(definition)]
        if (contract := contract_of(definition)) is not None:
            leaves = f", and leaves {contract.leaves}" if contract.leaves else ""
            needs = ", ".join(f"`{text}`".replace("|", "` or `") for text in contract.prerequisites)
            parts.append(f"Acts on {contract.acts_on}{leaves}." + f" Needs {needs}." * bool(needs))
        defaults = [(option.name, option.default) for option in options_of(definition)]
        if given := [f"`{key}={format_value(value)}`" for key, value in defaults if value not in (None, ())]:
            parts.append(f"Defaults: {', '.join(given)}.")
    return "\n\n".join(parts) + "\n"


PAGES = {"dialects.md": dialect_reference, "passes.md": pass_reference}

if __name__ == "__main__":
    for page, write in PAGES.items():
        (Path(sys.argv[1]) / page).write_text(write(), encoding="utf-8")
