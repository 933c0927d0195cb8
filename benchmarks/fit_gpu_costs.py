"""Fits the weights of `schedule-gpu`'s cost model to this machine's GPU.

`measure` times several blockings of each drawn workload that is one kernel, and appends them to a file.
`fit` needs no GPU, and prints the weights for `cost.py` with what they choose on workloads that it left out.
"""

import argparse
import functools
import json
import multiprocessing
import random
import statistics
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from timing import compiled, time_on_gpu

import tilewright
from tilewright import ir
from tilewright.passes.gpu.schedule.cost import WEIGHTS, Counts, Weights, cycles
from tilewright.passes.gpu.schedule.search import Search
from tilewright.targets.gpu import ANY_GPU

CYCLES_PER_SECOND, LAUNCH_CYCLES = 1.755e9, 3000
CHEAPEST, OTHERS, SLOWEST = 4, 8, 1.6
SOFTNESS, CALIBRATION, PULL, FOLDS = 0.02, 0.15, 0.0005, 4
Trials = Sequence[tuple[Counts, float]]


def candidates(search: Search) -> list[Any]:
    """The guess, the model's favourites, and a draw of those that it finds not much worse."""
    for start in search.starts():
        search.cost(start)
    search.best()
    ranked = sorted(search.counts, key=search.cost)
    near = [x for x in ranked[CHEAPEST:] if search.cost(x) <= SLOWEST * search.cost(ranked[0])]
    others = random.Random(0).sample(near, min(OTHERS, len(near)))
    return list(dict.fromkeys([search.guess, *ranked[:CHEAPEST], *others]))


def blocked(text: str, number: int) -> tuple[str, Counts] | None:
    """The program, lowered with that candidate."""
    found, usual = [], Search.best

    def pick(search: Search) -> Any:
        with mock.patch.object(Search, "best", usual):
            chosen = candidates(search)[number : number + 1]
        found.append([search.counts[blocking] for blocking in chosen])
        return chosen[0] if chosen else None

    with mock.patch.object(Search, "best", pick):
        ir.PassManager("lower{target=cuda}").run(module := ir.parse(text))
    lowered = ir.to_text(module)
    return (lowered, found[0][0]) if lowered.count("tile.kernel") == len(found) == 1 and found[0] else None


def measure(seed: str, name: str, file: Path, turn: Any) -> None:
    import torch
    from drawn_workloads import drawn
    from workloads import Setting

    function, arguments = drawn(seed)[name][1](Setting(gpu=True, device="cuda"))
    with tempfile.TemporaryDirectory() as folder:
        compiled(function, backend="tilewright", options={"dump": folder})(*arguments)
        text = next(Path(folder).glob("*part0.mlir")).read_text()
    trials = []
    while variant := blocked(text, len(trials)):
        call = functools.partial(tilewright.compile(variant[0], "cuda"), *arguments)
        trials.append((variant[1], call))
        call()
    with turn:
        rows = [(counts, time_on_gpu(call)) for counts, call in trials]
        with file.open("a") as lines:
            print(json.dumps([f"{seed}/{name}", rows], default=float), file=lines)
    torch.cuda.empty_cache()


def predicted(trials: Trials, weights: Weights) -> Any:
    return np.array([cycles(counts, ANY_GPU, weights) + LAUNCH_CYCLES for counts, _ in trials])


def fitted(kernels: Sequence[Trials]) -> Weights:
    """It is the choice that counts, made soft so that it has a slope. The present weights hold otherwise."""
    from scipy.optimize import minimize

    def loss(trials: Trials, weights: Weights) -> float:
        costs = np.log(predicted(trials, weights))
        times = np.log([seconds * CYCLES_PER_SECOND for _, seconds in trials])
        lost = np.average(times - times.min(), weights=np.exp((costs.min() - costs) / SOFTNESS))
        return lost + 2 * lost**2 + CALIBRATION * abs(costs[times.argmin()] - times.min())

    def total(logarithms: Any) -> float:
        weights, drift = Weights(*np.exp(logarithms)), np.square(logarithms - np.log(WEIGHTS)).sum()
        return statistics.mean(loss(trials, weights) for trials in kernels) + PULL * drift

    best = minimize(total, np.log(WEIGHTS), method="L-BFGS-B", options={"maxiter": 25}).x
    return Weights(*(float(f"{weight:.3g}") for weight in np.exp(best)))


def regret(trials: Trials, weights: Weights) -> float:
    """The time of the model's choice over that of the fastest."""
    return trials[int(predicted(trials, weights).argmin())][1] / min(seconds for _, seconds in trials)


def fit(file: Path) -> None:
    rows = (json.loads(line)[1] for line in file.read_text().splitlines())
    kernels = [[(Counts(*counts), seconds) for counts, seconds in row] for row in rows if row]
    after = []
    for fold in range(FOLDS):
        weights = fitted([trials for k, trials in enumerate(kernels) if k % FOLDS != fold])
        after += [regret(trials, weights) for trials in kernels[fold::FOLDS]]
    for label, regrets in (("present", [regret(trials, WEIGHTS) for trials in kernels]), ("fitted", after)):
        print(
            f"{label}: {statistics.geometric_mean(regrets):.3f} of the best time, at worst {max(regrets):.2f}"
        )
    print(fitted(kernels))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=("measure", "fit"))
    parser.add_argument("file", type=Path)
    parser.add_argument("--seeds", nargs="*", default=["1", "2", "3"])
    parser.add_argument("--only", nargs="*", default=[], metavar="FAMILY")
    parser.add_argument("--processes", type=int, default=8)
    options, spawn = parser.parse_args(), multiprocessing.get_context("spawn")
    if options.step == "fit":
        return fit(options.file)
    from drawn_workloads import drawn

    names = [
        (seed, name)
        for seed in options.seeds
        for name, (group, _) in drawn(seed).items()
        if group != "contraction"
    ]
    names = [(seed, name) for seed, name in names if name.startswith(tuple(options.only) or "")]
    with spawn.Manager() as manager, ProcessPoolExecutor(options.processes, spawn) as pool:
        run = functools.partial(measure, file=options.file, turn=manager.Lock())
        list(pool.map(run, *zip(*names, strict=True)))


if __name__ == "__main__":
    main()
