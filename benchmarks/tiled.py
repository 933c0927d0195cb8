"""Times what mlir-opt makes of a product and of softmax, beside their sources."""

import argparse
import functools
import sys
from pathlib import Path

import numpy as np
import report
import timing

import tilewright

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import mlir_opt

PROGRAMS = {
    "product": (mlir_opt.product(500, 512, 760), [(500, 512), (512, 760), (760,)], mlir_opt.PRODUCT_RECIPES),
    "softmax": (mlir_opt.softmax(1000, 1024), [(1000, 1024)], mlir_opt.SOFTMAX_RECIPES),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    report.add_record_option(parser)
    options, table = parser.parse_args(), report.Table(["Program", "Time over its source's"])
    timing.prepare("cpu")
    for name, (text, shapes, recipes) in PROGRAMS.items():
        arguments = [np.random.default_rng(0).standard_normal(shape, np.float32) for shape in shapes]
        source = functools.partial(tilewright.compile(text), *arguments)
        for recipe, steps in recipes.items():
            made = functools.partial(tilewright.compile(mlir_opt.made_by(steps, text)), *arguments)
            np.testing.assert_allclose(made(), source(), rtol=1e-3, atol=1e-3)
            times = timing.microseconds({"source": source, "made": made}, gpu=False)
            table.add([f"{name}, {recipe}", *report.cells([times["made"] / times["source"]], 2)])
    table.record(options.record, gpu=False, framework="NumPy")


if __name__ == "__main__":
    main()
