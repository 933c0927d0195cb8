"""Compiles one ATen graph."""

import functools
import itertools
import os
from collections.abc import Callable, Collection, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from torch.fx import GraphModule, Node

import tilewright
from tilewright import artifacts
from tilewright.pytorch.assembly import Assembly
from tilewright.pytorch.bands import cut_into_bands
from tilewright.pytorch.bodies import compiled_bodies
from tilewright.pytorch.dump import dump
from tilewright.pytorch.frozen import freeze
from tilewright.pytorch.group import Group, GroupModule
from tilewright.pytorch.grouping import Step, grouped
from tilewright.pytorch.options import Options
from tilewright.pytorch.padding import pad_products
from tilewright.pytorch.plan import Plan
from tilewright.pytorch.product_trials import measure_products
from tilewright.pytorch.progress import progress_bar, wait_showing
from tilewright.pytorch.saving import note_files
from tilewright.pytorch.segment import Segment
from tilewright.pytorch.updates import update_in_place, writes_to_inputs
from tilewright.pytorch.vendor_attention import call_vendor_attention

_graph_numbers = itertools.count()


def compile_graph(
    module: GraphModule,
    options: Options,
    rebuilt: Collection[int] = (),
    is_body: bool = False,
    is_backward: bool = False,
    weights: Collection[Node] = (),
) -> Callable[..., Any]:
    """`rebuilt` are the numbers of the results that stand for views of inputs.

    The `weights` are inputs that will not change. The inputs of a body, such as the slices of a scan, need
    not have the strides that were traced.
    """
    for write in writes_to_inputs(module.graph.nodes):
        write.replace_all_uses_with(write.args[0])
    if options.products == "auto" and not is_body:
        call_vendor_attention(module.graph)
    cut_into_bands(module.graph)
    pad_products(module.graph)
    prepared = freeze(module.graph, weights, options) if weights else None
    if options.mode.startswith("max-autotune") and options.products == "auto":
        measure_products(module.graph, functools.partial(_compile_trial, options))
    plan = Plan(module.graph, options)
    plan.steps = update_in_place(plan.steps, plan.owners, rebuilt)
    # A search runs a program many times, and the interpreter has no library.
    stays_apart = options.tuning is not None or options.tune or options.cpu == "interpreter"
    steps: Sequence[Step] = plan.steps if stays_apart else grouped(plan)
    programs = _compile_programs([step for step in steps if not isinstance(step, Node)], options)
    bodies = compiled_bodies(module, lambda body: compile_graph(body, options, is_body=True))
    assembly = Assembly(
        module.graph, plan, steps, programs, bodies, knows_strides=not is_body, hands_over=is_backward
    )
    forward = GraphModule(module, assembly.graph).forward

    # The list is handed over, so that each input can be freed after its last use.
    def call(inputs: list[Any]) -> Any:
        if prepared is not None:
            inputs += prepared(inputs)
        return forward(inputs)

    call._boxed_call = True  # type: ignore[attr-defined]
    return call


def _compile_trial(options: Options, module: GraphModule, products: Any) -> Callable[..., Any]:
    return compile_graph(module, Options(cpu=options.cpu, products=products))


def _compile_programs(
    units: Sequence[Segment | Group], options: Options
) -> dict[Segment | Group, tilewright.Program]:
    """The C++ compiler works on earlier programs while later ones are built and lowered."""
    keys = {unit: unit.key() for unit in units}
    distinct = {key: unit for unit, key in reversed(keys.items())}
    futures: dict[Hashable, Future[tilewright.Program]] = {}
    files: dict[str, bytes] = {}
    stem, parts = f"graph{next(_graph_numbers)}", itertools.count()
    steps = sum(1 + len(getattr(unit, "steps", ())) for unit in distinct.values())
    settings: dict[str, Any] = {
        "tuning": options.tuning,
        "tune": options.tune,
        "on_failure": options.on_failure,
    }
    with ThreadPoolExecutor(2 * (os.cpu_count() or 1)) as pool, progress_bar(steps) as bar:
        for number, key in enumerate(dict.fromkeys(keys.values())):
            if isinstance(unit := distinct[key], Segment):
                module, library = unit.build(), None
                dumps = {f"part{next(parts)}": module}
            else:
                whole = GroupModule(unit, has_own=options.dump is not None)
                module, library = whole.build(after_step=bar.update)
                dumps = {f"part{next(parts)}": part for part in whole.parts.values()}
                dumps[f"program{number}"] = module
            if options.dump is not None:
                for name, dumped in dumps.items():
                    dump(dumped, Path(options.dump, f"{stem}_{name}.mlir"))
            target = "cuda" if unit.device.type == "cuda" else options.cpu
            futures[key] = pool.submit(_compile, files, module, target, library=library, **settings)
        wait_showing(bar, futures.values())
    note_files(files)
    return {unit: futures[key].result() for unit, key in keys.items()}


def _compile(files: dict[str, bytes], *arguments: Any, **options: Any) -> tilewright.Program:
    with artifacts.collecting(files):
        return tilewright.compile(*arguments, **options)
