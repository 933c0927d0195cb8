"""Remarks reach the sink of their own compilation, and are warnings only at its outer edge."""

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from xdsl.context import Context

from tilewright import ir
from tilewright.diagnostics import PassContext, Sink
from tilewright.driver.compiler import lower_and_emit
from tilewright.errors import Remark
from tilewright.lowering.pipelines.lower import Lower
from tilewright.passes.vec.legalize_simd import LegalizeSimd
from tilewright.program import request_for

SOFTMAX = (Path(__file__).parents[2] / "examples" / "softmax.mlir").read_text()


def test_remarks_of_two_threads_do_not_mix(monkeypatch):
    both_inside, apply = threading.Barrier(2, timeout=120), LegalizeSimd.apply

    def in_step(*arguments):
        both_inside.wait()
        apply(*arguments)
        both_inside.wait()

    monkeypatch.setattr(LegalizeSimd, "apply", in_step)
    requests = [request_for(SOFTMAX, "avx2", None, bits) for bits in (96, 160)]
    with warnings.catch_warnings(action="error"), ThreadPoolExecutor(2) as pool:
        translations = list(pool.map(lower_and_emit, requests))
    assert [[message for message, _ in translation.remarks] for translation in translations] == [
        [f"SIMD is off: avx2 has no {bits}-bit vectors (it has 256)"] for bits in (96, 160)
    ]


def test_a_remark_is_a_warning_under_a_plain_context_alone():
    with pytest.warns(Remark, match=r"<string>:\d+:\d+: remark: SIMD is off"):
        Lower("avx2", 96).apply(Context(), ir.parse(SOFTMAX))
    sink = Sink()
    with warnings.catch_warnings(action="error"):
        Lower("avx2", 96).apply(PassContext(sink).clone(), ir.parse(SOFTMAX))
    assert [note.message[:11] for note in sink.remarks] == ["SIMD is off"]
