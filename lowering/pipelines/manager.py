"""Runs passes in order."""

from collections.abc import Callable, Iterable
from time import perf_counter

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.errors import Error
from tilewright.passes.analysis.verify import verify


class InvalidIR(Error):
    """A pass has left IR that does not verify."""


def expand_passes(passes: Iterable[ModulePass]) -> list[ModulePass]:
    """`passes` with each named pipeline, which is a pass with an `expand` method, replaced by its passes."""
    expanded = []
    for pass_ in passes:
        expand = getattr(pass_, "expand", None)
        expanded += [pass_] if expand is None else expand_passes(expand())
    return expanded


def run_passes(
    module: ModuleOp,
    passes: Iterable[ModulePass],
    *,
    verify_each: bool,
    after_pass: Callable[[ModulePass, ModuleOp, float], None] | None = None,
    context: Context | None = None,
) -> None:
    """Transforms `module` in place.

    `after_pass` gets each pass, the module and the pass's time in seconds. With `verify_each` it sees only
    valid IR. Our own passes do not use `context`.
    """
    context = context or Context()
    for pass_ in expand_passes(passes):
        start = perf_counter()
        pass_.apply(context, module)
        seconds = perf_counter() - start
        if verify_each:
            try:
                verify(module)
            except Error as error:
                raise InvalidIR(
                    f"invalid IR after pass '{pass_.name}': {error.message}", error.location
                ) from error
        if after_pass is not None:
            after_pass(pass_, module, seconds)
