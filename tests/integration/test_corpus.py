"""Exported programs give their framework's results on every target."""

from importlib.util import find_spec

import pytest
from support import corpus_cases, has_isa

import tilewright

EACH_CASE = pytest.mark.parametrize("case", corpus_cases(), ids=str)


@EACH_CASE
def test_interpreter(case):
    case.check(tilewright.compile(case.path, "interpreter", case.entry))


@EACH_CASE
@pytest.mark.parametrize("target", ["scalar", "avx2", "avx512"])
def test_cpu(target, case):
    case.check(tilewright.compile(case.path, target, case.entry, emulate=not has_isa(target)))


@EACH_CASE
@pytest.mark.skipif(find_spec("triton") is None, reason="Triton is not installed")
def test_emulated_cuda(case):
    case.check(tilewright.compile(case.path, "cuda", case.entry, emulate=True))
