"""What a release printed must keep running. Never regenerate these files: add those of a newer format."""

from importlib.util import find_spec
from pathlib import Path

import pytest
from support import corpus_cases, has_isa

import tilewright

FILES = sorted((Path(__file__).parents[1] / "stored").glob("*/*.mlir"))


def test_there_are_stored_files():
    assert FILES


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_file_gives_its_results(path):
    name, _, target = path.stem.split(".")
    (case,) = corpus_cases(name)
    case.check(tilewright.compile(path, "interpreter", case.entry))
    if (package := {"cuda": "triton", "pallas": "jax"}.get(target)) and find_spec(package) is None:
        pytest.skip(f"{package} is not installed")
    case.check(tilewright.compile(path, target, case.entry, emulate=not has_isa(target)))
