"""Modules, text and passes, for compilers built on Tilewright. `docs/embedding.md` describes them."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Dialect
from xdsl.passes import ModulePass

from tilewright.errors import Error
from tilewright.frontends.plugins import Extensions
from tilewright.frontends.printer import print_module
from tilewright.frontends.reader import adopt_in_place, parse_module
from tilewright.lowering.pipelines.manager import emit_prepared, expand_passes, language_after, run_pass
from tilewright.lowering.pipelines.syntax import format_pipeline, parse_pipeline

__all__ = ["PassManager", "emit", "parse", "to_text"]


def parse(text: str, filename: str = "<string>", dialects: Iterable[Dialect] = ()) -> ModuleOp:
    """Reads and verifies MLIR text, which may also use your `dialects`."""
    return parse_module(text, filename, context=Extensions(dialects=dialects).context())


def to_text(module: ModuleOp, locations: bool = False) -> str:
    """Text that `parse` reads back to the same module."""
    return print_module(module, debuginfo=locations)


def emit(module: ModuleOp, language: str) -> str:
    """The source code of a lowered module, as `opt-tool --emit` prints it. The module is not changed."""
    return emit_prepared(module, language).source


class PassManager:
    """A list of passes. A step is a pass, or text as `--pass-pipeline` takes it; `lower` is expanded.

    `passes` are classes of your own that such text may name.
    """

    def __init__(
        self,
        *steps: str | ModulePass,
        passes: Iterable[type[ModulePass]] = (),
        dialects: Iterable[Dialect] = (),
    ) -> None:
        self._extensions = Extensions(passes, dialects)
        self._passes: list[ModulePass] = []
        self._named: list[ModulePass] = []
        self.append(*steps)

    def __iter__(self) -> Iterator[ModulePass]:
        return iter(self._passes)

    def __str__(self) -> str:
        return format_pipeline(self._passes)

    def append(self, *steps: str | ModulePass) -> None:
        self._insert(len(self._passes), steps)

    def insert_before(self, name: str, *steps: str | ModulePass, occurrence: int = 0) -> None:
        """Puts steps ahead of the first pass called `name`, or a later one; -1 is the last."""
        self._insert(self._find(name, occurrence), steps)

    def insert_after(self, name: str, *steps: str | ModulePass, occurrence: int = 0) -> None:
        self._insert(self._find(name, occurrence) + 1, steps)

    def run(
        self,
        module: ModuleOp,
        verify: bool = True,
        after_pass: Callable[[ModulePass, ModuleOp], None] | None = None,
    ) -> None:
        """Transforms `module` in place. With `verify`, invalid IR is an error that names its pass."""
        adopt_in_place(module, verify)
        context = self._extensions.context()
        for pass_ in self._passes:
            run_pass(module, pass_, verifies=verify, context=context, named=self._named)
            if after_pass is not None:
                after_pass(pass_, module)

    def check(self, module: ModuleOp, inputs: Sequence[ArrayLike] | None = None) -> list[str]:
        """As `run`, but a pass that changes the program's results is an error, as is emitted code that does.

        Valid `inputs` are made up unless they are given. Returns notes on what was and was not checked.
        """
        from tilewright.checking.checker import Fault, check_passes
        from tilewright.checking.reproducer import with_reproducer

        adopt_in_place(module)
        arrays = None if inputs is None else [np.asarray(given) for given in inputs]
        try:
            return check_passes(
                module,
                self._passes,
                arrays,
                self._extensions.context(),
                lowered_for=language_after(self._named),
            )
        except Fault as fault:
            raise with_reproducer(fault) from fault.__cause__

    def _insert(self, place: int, steps: Iterable[str | ModulePass]) -> None:
        passes: list[ModulePass] = []
        for step in steps:
            if not isinstance(step, str | ModulePass):
                raise Error(f"expected a pipeline or an instance of ModulePass, found {step!r}")
            passes += parse_pipeline(step, self._extensions.passes) if isinstance(step, str) else [step]
        self._named += passes
        self._passes = expand_passes([*self._passes[:place], *passes, *self._passes[place:]])

    def _find(self, name: str, occurrence: int) -> int:
        places = [place for place, pass_ in enumerate(self._passes) if pass_.name == name]
        if not -len(places) <= occurrence < len(places):
            raise Error(f"the pipeline has {len(places)} passes called '{name}': it is {self}")
        return places[occurrence]
