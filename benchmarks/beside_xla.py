"""Times JAX programs through `tilewright.jax.jit` beside `jax.jit`, on a CPU."""

import argparse
import time

import report
import timing

REST_SECONDS = 0.02
"""Each side's threads spin for a while after a call, and would take cores from the other."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", help="names of programs")
    report.add_record_option(parser)
    options = parser.parse_args()
    timing.prepare("cpu")
    import jax
    import numpy as np
    from jax_programs import PROGRAMS

    import tilewright.jax

    jax.config.update("jax_platforms", "cpu")
    table, speedups = (
        report.Table(["Program", "Tilewright (ms)", "XLA (ms)", "Speedup", "First call (s)", "XLA's (s)"]),
        [],
    )
    for name in options.only or PROGRAMS:
        function, arguments = PROGRAMS[name](is_small=False)
        calls, first, results = {}, [], []
        for jit in (tilewright.jax.jit, jax.jit):
            start, compiled = time.perf_counter(), jit(function)
            calls[jit] = lambda compiled=compiled, arguments=arguments: jax.block_until_ready(
                compiled(*arguments)
            )
            results.append([x for x in jax.tree.leaves(calls[jit]()) if not str(x.dtype).startswith("key")])
            first.append(time.perf_counter() - start)
        for ours, theirs in zip(*results, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4)
        rounds = [
            [(time.sleep(REST_SECONDS), timing.time_on_cpu(call))[1] for call in calls.values()]
            for _ in range(15)
        ]
        ours, theirs = 1e3 * np.median(rounds, 0)
        speedups.append(theirs / ours)
        table.add([name, *report.cells([ours, theirs, theirs / ours], 2), *report.cells(first, 1)])
    table.add([report.MEAN, "", "", *report.mean_cells([speedups]), "", ""])
    table.record(options.record, gpu=False, framework="JAX")


if __name__ == "__main__":
    main()
