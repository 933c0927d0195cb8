"""The manual and the examples describe the code as it is."""

import runpy
from pathlib import Path

import pytest

from tilewright.tools.manual import PAGES

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("page", PAGES)
def test_generated_reference_is_current(page):
    assert (ROOT / "docs" / page).read_text(encoding="utf-8") == PAGES[page](), "run `make docs`"


def test_attention_example_runs(capsys, monkeypatch, tmp_path):
    pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples" / "attention.py"))
    assert "matches eager" in capsys.readouterr().out


def test_example_runs(capsys):
    runpy.run_path(str(ROOT / "examples" / "softmax.py"))
    assert capsys.readouterr().out.count("matches NumPy") == 2
