"""Fills the page's template, which escapes everything that it is given."""

import difflib
import os
import re
from collections.abc import Iterator
from importlib.resources import files
from typing import NamedTuple

import jinja2

from tilewright.diagnostics import Note
from tilewright.entry_points import choose_entry
from tilewright.errors import Location
from tilewright.tools.explain.history import History, Stage
from tilewright.tools.explain.kernels import Kernels
from tilewright.tools.explain.picture import lay_out

_LONGEST_LINE = 400
_VALUE_NAME = re.compile(r"%[\w$.-]+")


class Listing(NamedTuple):
    stage: Stage
    is_changed: bool
    runs: list[tuple[str, str]]
    """Runs of lines, each "same", "removed" or "added"."""
    removed: int
    added: int


def render(filename: str, history: History, kernels: Kernels | None) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(size=_size, duration=_duration, place=_place)
    template = environment.from_string((files(__package__) / "page.html").read_text(encoding="utf-8"))
    stages = history.stages
    remarks = [(stage.title.partition("{")[0], decision) for stage in stages for decision in stage.decisions]
    remarks += [("lowered code", decision) for decision in (kernels.decisions if kernels else ())]
    return template.render(
        filename="<stdin>" if filename == "-" else filename,
        function=None if history.failure else choose_entry(history.module, None).sym_name.data,
        failure=history.failure,
        program=kernels,
        library_calls=history.library_calls,
        picture=lay_out(history.origins or [], kernels.kernels) if kernels else None,
        remarks=sorted(dict.fromkeys(remarks), key=_by_place),
        listings=[_listing(old, new) for old, new in zip([stages[0], *stages], stages, strict=False)],
    )


def _by_place(remark: tuple[str, Note]) -> Location:
    return remark[1].location or Location("", 0, 0)


def _listing(old: Stage, new: Stage) -> Listing:
    if old is not new and old.text == new.text:
        return Listing(new, False, [], 0, 0)
    runs = list(_runs(_lines(old.text), _lines(new.text)))
    removed, added = (sum(len(lines) for kind, lines in runs if kind == k) for k in ("removed", "added"))
    return Listing(new, True, [(kind, "\n".join(lines)) for kind, lines in runs if lines], removed, added)


def _lines(text: str) -> list[str]:
    """Weights would swamp the page."""
    lines = text.rstrip("\n").split("\n")
    return [line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]} …" for line in lines]


def _runs(old: list[str], new: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Values are renumbered by every change, so their names and the indentation do not count."""
    keys = [[_VALUE_NAME.sub("%", line.strip()) for line in lines] for lines in (old, new)]
    if keys[0] == keys[1]:
        keys = [old, new]
    for tag, old_start, old_stop, start, stop in difflib.SequenceMatcher(
        None, keys[0], keys[1]
    ).get_opcodes():
        if tag == "equal":
            yield "same", new[start:stop]
        else:
            yield "removed", old[old_start:old_stop]
            yield "added", new[start:stop]


def _size(count: int) -> str:
    unit = next((n for n in (3, 2, 1) if count >= 1000**n), 0)
    return f"{count / 1000**unit:.3g} {('B', 'kB', 'MB', 'GB')[unit]}".replace("1e+03", "1000")


def _duration(seconds: float) -> str:
    unit = next((n for n in (0, 1, 2) if seconds >= 1000**-n), 3)
    return f"{seconds * 1000**unit:.3g} {('s', 'ms', 'µs', 'ns')[unit]}".replace("1e+03", "1000")


def _place(location: Location | None) -> str:
    return "" if location is None else f"{os.path.basename(location.file)}:{location.line}:{location.column}"
