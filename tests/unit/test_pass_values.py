"""Runs the functions of the passes' lit tests, so that each case is checked by value as well as by text.

A function named `keeps_...` is a near miss that the pass must leave as it is. It must change all others.
"""

import shlex
from pathlib import Path

import numpy as np
import pytest
from support import assert_close, run_pipeline

import tilewright
from tilewright.dialects.common.buffers import is_buffer, shape_of
from tilewright.dialects.common.scalar import is_half
from tilewright.frontends.printer import print_module
from tilewright.lowering.pipelines.registry import PASSES
from tilewright.passes.analysis.stages import Stage
from tilewright.passes.edits.duplicates import structure_of
from tilewright.reference.interpreter import interpret
from tilewright.reference.values import dtype_of

LIT = Path(__file__).parents[1] / "lit"
CHECKED_ELSEWHERE = {
    "lower": "test_corpus.py",
    "inline": "test_layers.py",
    **dict.fromkeys(["symbol-dce", "memrefs-to-tensors"], "test_mlir_opt_output.py"),
    "hold-as-bits": "test_upstream_types.py",
    **dict.fromkeys(["choose-library", "plan-memory"], "test_library.py"),
    "expand-custom-ops": "test_custom_ops.py",
    "legalize-simd": "test_simd_values.py",
    "apply-tuning": "test_tuning.py",
    "stabilize-scatters": "test_determinism.py",
    **dict.fromkeys(
        ["fuse-chains", "online-reductions", "skip-masked", "block-chains", "schedule-chains"],
        "test_chains.py",
    ),
    "schedule-tpu": "test_pallas.py",
    "schedule-dots": "test_dots.py",
    **dict.fromkeys(["schedule-gpu", "tix-to-tile"], "test_tile.py"),
    **dict.fromkeys(
        ["share-moments", "share-rows", "online-softmax", "group-argmax", "align-rows"],
        "test_tile_long_rows.py",
    ),
}
"""Their lit cases are too large to interpret, take only some inputs, or change a signature.

Those on `tile` run as Triton.
"""
SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1e30, -1e-40]
# Two huge terms of a long sum may cancel, and what remains then depends on the order.
SPECIAL_IN_LONG_SUMS = [value for value in SPECIAL if value != 1e30]


def cases():
    for name, load in PASSES.items():
        if name in CHECKED_ELSEWHERE or load().contract.acts_on == Stage.TILE:
            continue
        (file,) = LIT.rglob(f"{name}.mlir")
        text = file.read_text()
        flag = next(word for word in shlex.split(text.splitlines()[0]) if word.startswith("--"))
        pass_name, _, options = flag[2:].partition("=")
        for function in text.split("\nfunc.func @")[1:]:
            source = "func.func @" + function[: function.index("\n}") + 2]
            yield pytest.param(
                f"{pass_name}{{{options}}}", source, id=f"{pass_name}-{function.split('(')[0]}"
            )


def make_argument(type_, sample, rng, special=SPECIAL):
    """Samples differ in their dynamic sizes, in special floats and in whether integers are valid indices."""
    shape = [(5, 37, 0)[sample % 3] if n is None else n for n in shape_of(type_)] if is_buffer(type_) else []
    dtype = dtype_of(type_)
    if dtype.kind in "ib":
        low, high = (0, 2) if dtype.kind == "b" else (0, 4) if sample % 2 == 0 else (-128, 128)
        return rng.integers(low, high, shape).astype(dtype)
    values = np.array(rng.integers(-24, 25, shape) / 8)
    if sample >= 6:
        values = np.where(
            rng.random(shape) < max(0.02, 0.7 / max(1, values.size)), rng.choice(special, shape), values
        )
    with np.errstate(over="ignore"):
        return values.astype(dtype)


def outcome(module, arguments):
    try:
        return interpret(module, [argument.copy() for argument in arguments])
    except tilewright.Error as error:
        return error


@pytest.mark.parametrize(("pipeline", "source"), list(cases()))
def test_lit_case(pipeline, source):
    before, after = run_pipeline(source), run_pipeline(source, pipeline)
    (function,) = before.ops
    unchanged = shape_of_code(before) == shape_of_code(after)
    assert unchanged == function.sym_name.data.startswith("keeps_"), print_module(after)

    rounds_to_half = any(is_half(type_) for op in before.walk() for type_ in op.result_types)
    tolerance = 2e-2 if rounds_to_half else 1e-5
    special = SPECIAL_IN_LONG_SUMS if pipeline.startswith("block-contractions") else SPECIAL
    rng, succeeded = np.random.default_rng(0), 0
    for sample in range(12 if any(is_buffer(t) for t in function.body.block.arg_types) else 60):
        arguments = [make_argument(type_, sample, rng, special) for type_ in function.body.block.arg_types]
        expected, actual = outcome(before, arguments), outcome(after, arguments)
        if isinstance(expected, tilewright.Error):
            assert isinstance(actual, tilewright.Error)
        else:
            assert_close(actual, expected, tolerance, 1e-6)
            succeeded += 1
    assert succeeded


def shape_of_code(module):
    """The module up to the names of values and the order of its constants and destinations."""
    for function in module.ops:
        block = function.body.block
        leaves = [op for op in block.ops if op.name in ("arith.constant", "tix.empty") and not op.operands]
        users = [operand.owner for op in block.walk() for operand in op.operands]
        ordered = [op for op in dict.fromkeys(users) if op in leaves]
        for op in leaves:
            block.detach_op(op)
        block.insert_ops_before(ordered, block.first_op)
    return structure_of(module)
