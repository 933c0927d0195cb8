"""A short run of `mutations.py`."""

from collections import Counter

import mutations
import pytest

from tilewright.passes.vec.legalize_simd import LegalizeSimd

VALID = b"func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> { return %x : tensor<4xf32> }"


def test_damaged_files_are_compiled_or_refused(monkeypatch):
    monkeypatch.setattr(mutations, "STAGED", ("dyn_embedding",))
    outcomes = Counter(map(mutations.outcome_of_seed, range(100)))
    assert outcomes["unread"] > 30 and outcomes["emitted"] > 10


def test_a_crash_a_hang_and_invalid_ir_are_noticed(monkeypatch):
    def hang(*_):
        while True:
            pass

    def drop_the_return(_, context, module):
        module.ops.first.body.block.last_op.operands = ()

    assert mutations.outcome_of(VALID, "scalar") == "emitted"
    for fault, exception in [(lambda *_: [][0], IndexError), (drop_the_return, AssertionError)]:
        monkeypatch.setattr(LegalizeSimd, "apply", fault)
        with pytest.raises(exception):
            mutations.outcome_of(VALID, "scalar")
    monkeypatch.setattr(LegalizeSimd, "apply", hang)
    monkeypatch.setattr(mutations, "HANG_CPU_SECONDS", 0.1)
    with pytest.raises(mutations.Hang):
        mutations.outcome_of(VALID, "scalar")
