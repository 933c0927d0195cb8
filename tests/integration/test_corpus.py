"""Exported programs give their framework's results on every target."""

import pytest
from support import corpus_cases
from support.each_target import compiled

EACH_CASE = pytest.mark.parametrize("case", corpus_cases(), ids=str)


@EACH_CASE
def test_interpreter(case):
    case.check(compiled(case.path, "interpreter", case.entry))


@EACH_CASE
@pytest.mark.parametrize("target", ["scalar", "avx2", "avx512"])
def test_cpu(target, case):
    case.check(compiled(case.path, target, case.entry))


@EACH_CASE
def test_emulated_cuda(case):
    case.check(compiled(case.path, "cuda", case.entry))
