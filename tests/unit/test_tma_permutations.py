"""Descriptor accesses bring lanes into the right order, for every order of their dimensions.

`TILEWRIGHT_EVERY_BLOCK_SIZE=1` runs each case at all seven block sizes instead of one.
"""

import os
import random

import numpy as np
import pytest
from support import assert_close, run_pipeline
from support.tma_programs import BLOCK_SIZES, Permuted, permuted_cases, without_pointers
from support.triton_support import compile_for, needs_gpu

import tilewright
from tilewright.dialects import tile
from tilewright.dialects.tile.boxes import inverse
from tilewright.frontends.printer import print_module
from tilewright.passes.analysis.verify import verify
from tilewright.passes.tile.tma import rewrite
from tilewright.passes.tile.tma.canonicalize import CanonicalizeTMA
from tilewright.reference.interpreter import interpret

pytestmark = pytest.mark.filterwarnings("ignore::tilewright.errors.Remark")
CASES = permuted_cases(every_block_size="TILEWRIGHT_EVERY_BLOCK_SIZE" in os.environ)
SAMPLE = random.Random(0).sample([case for case in permuted_cases() if case.is_describable], 64)


def split_by_four(stores, block):
    return Permuted((2, 0, 3, 1), stores, (3, 12, 20), (2, 8, block), split=2)


def check(case):
    x, expected = case.sample()
    module = without_pointers(run_pipeline(case.text, "form-tma"))
    kind = tile.DescriptorStoreOp if case.stores else tile.DescriptorLoadOp
    assert any(isinstance(op, kind) for op in module.walk()) == case.is_describable
    assert_close(interpret(module, [x]), expected)
    CanonicalizeTMA().apply(None, module)
    verify(module)
    assert_close(interpret(module, [x]), expected)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_every_order(case):
    check(case)


@pytest.mark.parametrize("block", BLOCK_SIZES)
@pytest.mark.parametrize("stores", [False, True])
def test_a_split_at_every_block_size(stores, block):
    case = split_by_four(stores, block)
    assert_close(interpret(run_pipeline(case.text), case.sample()[:1]), case.sample()[1])
    check(case)


@pytest.mark.parametrize("name", ["load_order", "store_order"])
def test_a_permutation_confused_with_its_inverse_is_seen(name, monkeypatch):
    right = getattr(rewrite, name)
    monkeypatch.setattr(rewrite, name, lambda plan: inverse(right(plan)))

    def is_wrong(case):
        x, expected = case.sample()
        module = run_pipeline(case.text, "form-tma")
        try:
            return not np.array_equal(interpret(module, [x])[0], expected)
        except tilewright.Error as error:
            return "is undefined" in error.message

    cases = [case for case in SAMPLE if case.stores == (name == "store_order")]
    assert sum(map(is_wrong, cases)) >= 5
    assert is_wrong(split_by_four(name == "store_order", 8))
    assert not any(is_wrong(case) for case in permuted_cases() if len(case.order) == 2)


@pytest.mark.parametrize(
    ("device", "case"),
    [
        *(("emulated", case) for case in SAMPLE[:8]),
        *(pytest.param("gpu", case, marks=needs_gpu) for case in SAMPLE),
    ],
    ids=str,
)
def test_through_triton(device, case):
    x, expected = case.sample()
    module = without_pointers(run_pipeline(case.text, "lower{target=cuda tma=always}"))
    assert_close(compile_for(device, print_module(module))(x), expected)
