"""Helpers shared by the test suites."""

import json
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from tilewright.frontends.reader import parse_module
from tilewright.frontends.text import read_text
from tilewright.lowering.pipelines.manager import run_passes
from tilewright.lowering.pipelines.syntax import parse_pipeline
from tilewright.reference.interpreter import interpret
from tilewright.runtime.cpu import CpuExecutable
from tilewright.runtime.dispatch import Dispatcher
from tilewright.targets.host import host_isas

TARGETS = ("cpu", "scalar", "avx2", "avx512", "cuda", "pallas", "interpreter")
"""One of each kind that needs no device."""
ROOT = Path(__file__).parents[2]
CORPUS, LIT = ROOT / "tests" / "corpus", ROOT / "tests" / "lit"
SOFTMAX = ROOT / "examples" / "softmax.mlir"
HAS_GPU = shutil.which("nvidia-smi") is not None
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="this machine has no NVIDIA GPU")


@dataclass(frozen=True)
class Case:
    """An exported program, with the arguments and results that its framework gave."""

    name: str
    group: str
    entry: str
    arg_dtypes: list
    res_dtypes: list
    data: list
    rtol: float
    atol: float

    def __str__(self):
        return self.name

    @property
    def path(self):
        return CORPUS / f"{self.name}.mlir"

    @property
    def text(self):
        return read_text(self.path)

    def module(self):
        return parse_module(self.text, str(self.path))

    def samples(self):
        """Yields (arguments, results) for each data file."""
        for file in self.data:
            with np.load(CORPUS / file) as data:
                yield _arrays(data, "arg", self.arg_dtypes), _arrays(data, "res", self.res_dtypes)

    def check(self, function):
        """Checks `function(*arguments)` against every sample."""
        for arguments, results in self.samples():
            assert_close(function(*arguments), results, self.rtol, self.atol)

    def check_module(self, module):
        """Checks this program, at any stage of lowering, on the interpreter."""
        self.check(lambda *arguments: interpret(module, arguments, self.entry))


def _arrays(data, prefix, dtypes):
    types = [ml_dtypes.bfloat16 if name == "bfloat16" else name for name in dtypes]
    return tuple(data[f"{prefix}{number}"].astype(dtype) for number, dtype in enumerate(types))


def corpus_cases(*selection):
    """The cases with any of these names or groups, or all. Parametrize with `ids=str`."""
    manifest = json.loads((CORPUS / "manifest.json").read_text())
    cases = [
        Case(name, **{key: value for key, value in fields.items() if key != "producer"})
        for name, fields in manifest.items()
    ]
    return [case for case in cases if not selection or {case.name, case.group} & set(selection)]


def run_pipeline(text, pipeline="", filename="<string>"):
    """Parses `text` and runs passes such as "linalg-to-tix,fuse" on it."""
    module = parse_module(text, filename)
    if pipeline:
        run_passes(module, parse_pipeline(pipeline), verify_each=True)
    return module


def load_cpp(emitted, entry=None, emulate=False):
    """Builds emitted C++ and gives one entry, by default the first, as a function of arrays."""
    return Dispatcher(CpuExecutable(emitted, entry or emitted.entries[0], emulate))


def count_ops(module, kind):
    return sum(isinstance(op, kind) for op in module.walk())


def tensor_type(sizes, element):
    """A size of "?" or None is dynamic."""
    return f"tensor<{''.join('?x' if size is None else f'{size}x' for size in sizes)}{element}>"


def build_flags(source):
    """Those that the second line of emitted C++ recommends."""
    return source.splitlines()[1].split()[1:]


def python_output(*arguments, **settings):
    """What a new Python process prints. It must succeed."""
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, **settings)
    assert process.returncode == 0, process.stderr[-3000:]
    return process.stdout


@contextmanager
def deterministic(**options):
    torch = pytest.importorskip("torch")
    torch.use_deterministic_algorithms(True, **options)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def as_tuple(results):
    """A program gives a lone result bare."""
    return tuple(results) if isinstance(results, tuple | list) else (results,)


def assert_close(actual, expected, rtol=0.0, atol=0.0):
    """Compares arrays or tuples of them: dtypes, shapes and values, with NaN equal to NaN."""
    actual, expected = as_tuple(actual), as_tuple(expected)
    assert len(actual) == len(expected), f"expected {len(expected)} results, found {len(actual)}"
    for number, pair in enumerate(zip(actual, expected, strict=True)):
        got, want = map(np.asarray, pair)
        label = f"result {number}"
        assert (got.dtype, got.shape) == (want.dtype, want.shape), (
            f"{label} is {got.dtype}{got.shape}, expected {want.dtype}{want.shape}"
        )
        if want.dtype.kind in "biu":
            np.testing.assert_array_equal(got, want, err_msg=label)
        else:
            with np.errstate(invalid="ignore"):
                got, want = got.astype(np.float64), want.astype(np.float64)
            np.testing.assert_allclose(got, want, rtol, atol, equal_nan=True, err_msg=label)


def has_isa(isa):
    return isa in host_isas()


def needs_isa(isa):
    """A mark that skips a test unless this CPU runs code for the ISA."""
    return pytest.mark.skipif(not has_isa(isa), reason=f"this CPU lacks {isa}")
