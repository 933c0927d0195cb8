"""Plans and runs passes, by their contracts."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from time import perf_counter

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.diagnostics import sink_of
from tilewright.emitted import Emitted
from tilewright.errors import Error
from tilewright.lowering.pipelines import emitters
from tilewright.lowering.pipelines.registry import all_passes
from tilewright.lowering.pipelines.syntax import parse_pipeline
from tilewright.passes.analysis.stages import Contract, stages_in
from tilewright.passes.analysis.verify import verify
from tilewright.passes.analysis.walks import functions
from tilewright.targets.names import target_named


class InvalidIR(Error):
    """A pass has left IR that does not verify."""


def contract_of(pass_: ModulePass | type[ModulePass]) -> Contract | None:
    """`None` for a named pipeline, and for a user's pass."""
    contract = getattr(pass_, "contract", None)
    return contract if isinstance(contract, Contract) else None


def expand_passes(passes: Iterable[ModulePass], emit: str | None = None) -> list[ModulePass]:
    """All that will run: each named pipeline as its passes, and any prerequisites that `passes` lack.

    Those of the emitter `emit` come last.
    """
    planned: list[ModulePass] = []

    def plan(steps: Iterable[ModulePass]) -> None:
        for step in _without_pipelines(steps):
            if (contract := contract_of(step)) is not None:
                plan(_missing(contract.prerequisites, planned))
            planned.append(step)

    plan(passes)
    if emit is not None:
        plan(_missing(emitters.emitter_named(emit).prerequisites, planned))
    return planned


def emit_prepared(module: ModuleOp, language: str) -> Emitted:
    """Emits `module`, which stays as it is: the emitter's prerequisites run on a copy."""
    if passes := expand_passes([], language):
        run_passes(module := module.clone(), passes, verify_each=False)
    return emitters.emit(module, language)


def language_after(passes: Sequence[ModulePass]) -> str | None:
    """The emitter that a pipeline leads to, if it ends in `lower`."""
    is_lowered = bool(passes) and passes[-1].name == "lower"
    return target_named(getattr(passes[-1], "target")).language if is_lowered else None  # noqa: B009


def _without_pipelines(passes: Iterable[ModulePass]) -> Iterator[ModulePass]:
    """A named pipeline is a pass with an `expand` method."""
    for pass_ in passes:
        expand = getattr(pass_, "expand", None)
        yield from [pass_] if expand is None else _without_pipelines(expand())


def _missing(prerequisites: Sequence[str], earlier: Sequence[ModulePass]) -> list[ModulePass]:
    if not prerequisites:
        return []
    # A user's pass may have made any op, so what ran ahead of it does not count.
    starts = [k for k, step in enumerate(earlier) if (c := contract_of(step)) is None or c.brings_source_ops]
    missing = list(prerequisites)
    for step in earlier[max(starts, default=0) :]:
        if missing and _meets(step, missing[0]):
            del missing[0]
    return [_step_for(prerequisite, earlier) for prerequisite in missing]


def _meets(step: ModulePass, prerequisite: str) -> bool:
    """Either pass of "a|b" will do, with any options."""
    return any(step.name == text.partition("{")[0] for text in prerequisite.split("|"))


def _step_for(prerequisite: str, earlier: Sequence[ModulePass]) -> ModulePass:
    """A pass that has to run again keeps its options, such as its target."""
    if same := [step for step in earlier if _meets(step, prerequisite)]:
        return copy(same[-1])
    return parse_pipeline(prerequisite.partition("|")[0], all_passes())[0]


def _why_idle(pass_: ModulePass, module: ModuleOp) -> str | None:
    contract, found = contract_of(pass_), stages_in(module)
    if contract is None or not found or found & contract.acts_on:
        return None
    return f"pass '{pass_.name}' does nothing here: it acts on {contract.acts_on}, and this is {found}"


def run_passes(
    module: ModuleOp, passes: Iterable[ModulePass], *, verify_each: bool, context: Context | None = None
) -> None:
    """Transforms `module` in place, with all that `expand_passes` makes of `passes`."""
    for pass_ in expand_passes(passes):
        run_pass(module, pass_, verifies=verify_each, context=context)


def run_pass(
    module: ModuleOp,
    pass_: ModulePass,
    *,
    verifies: bool,
    context: Context | None = None,
    named: Iterable[ModulePass] = (),
) -> float:
    """Runs one step of an expanded pipeline, and gives its time in seconds.

    One that the user has `named` says so if it cannot act. Those inside `lower` may find their work done.
    """
    idle = _why_idle(pass_, module) if any(pass_ is other for other in named) else None
    context, start = context or Context(), perf_counter()
    pass_.apply(context, module)
    seconds = perf_counter() - start
    if idle is not None:
        sink_of(context).remark(functions(module)[0], idle)
    if verifies:
        try:
            verify(module)
        except Error as error:
            raise InvalidIR(
                f"invalid IR after pass '{pass_.name}': {error.message}", error.location
            ) from error
    return seconds
