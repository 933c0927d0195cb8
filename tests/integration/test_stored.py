"""What a release printed must keep running. Never regenerate these files: add those of a newer format."""

from pathlib import Path

import pytest
from support import corpus_cases
from support.each_target import compiled

FILES = sorted((Path(__file__).parents[1] / "stored").glob("*/*.mlir"))


def test_there_are_stored_files():
    assert FILES


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_file_gives_its_results(path):
    name, _, target = path.stem.split(".")
    (case,) = corpus_cases(name)
    case.check(compiled(path, "interpreter", case.entry))
    case.check(compiled(path, target, case.entry))
