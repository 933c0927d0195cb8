"""Prints the IR around the passes that opt-tool runs, as its options ask."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from xdsl.passes import ModulePass

from tilewright.lowering.pipelines.manager import expand_passes
from tilewright.lowering.pipelines.syntax import format_pass
from tilewright.tools.opt_arguments import Arguments


class Dumps:
    def __init__(self, arguments: Arguments, passes: list[ModulePass]) -> None:
        self._on_change = arguments.mlir_print_ir_after_change
        self._on_failure = arguments.mlir_print_ir_after_failure
        only_filters = not arguments.mlir_print_ir_after and (self._on_change or self._on_failure)
        before_all = arguments.mlir_print_ir_before_all
        after_all = arguments.mlir_print_ir_after_all or only_filters
        self._before = _places(arguments, passes, arguments.mlir_print_ir_before, before_all, end=0)
        self._after = _places(arguments, passes, arguments.mlir_print_ir_after, after_all, end=-1)

    def __bool__(self) -> bool:
        return bool(self._before or self._after)

    @contextmanager
    def around(self, place: int, pass_: ModulePass, text: Callable[[], str]) -> Iterator[None]:
        is_wanted = place in self._after
        earlier = text() if place in self._before or (is_wanted and self._on_change) else ""
        if place in self._before:
            _dump(f"Before {format_pass(pass_)}", earlier)
        try:
            yield
        except Exception:
            if is_wanted and self._on_failure:
                _dump(f"After {format_pass(pass_)} Failed", text())
            raise
        if is_wanted and not self._on_failure and ((later := text()) != earlier or not self._on_change):
            _dump(f"After {format_pass(pass_)}", later)


def _places(
    arguments: Arguments, passes: list[ModulePass], names: list[str], everywhere: bool, end: int
) -> set[int]:
    """Where in `passes` to print. A named pipeline stands for its pass at `end`: 0 or -1."""
    places = {place for place, pass_ in enumerate(passes) if everywhere or pass_.name in names}
    for number, named in enumerate(arguments.passes):
        if named.name in names and hasattr(named, "expand"):
            places.add(len(expand_passes(arguments.passes[: number - end])) + end)
    return places


def _dump(title: str, text: str) -> None:
    print(f"// -----// IR Dump {title} //----- //\n{text}", file=sys.stderr)
