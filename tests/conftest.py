import os
import shutil
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from tilewright import plugged

INSTALLS = {
    "torch": ".venv/bin/pip install torch",
    "triton": ".venv/bin/pip install -e '.[triton]'",
    "'jax'": ".venv/bin/pip install -e '.[pallas]'",
    "transformers": ".venv/bin/pip install -e '.[models]'",
    "expecttest": ".venv/bin/pip install -e '.[models]'",
    "mlir-opt": "apt install mlir-22-tools",
    "clang": "apt install clang-19 libomp-19-dev",
    "gcc": "apt install gcc",
    "qemu": "apt install qemu-user g++-aarch64-linux-gnu",
    "chromium": "apt install chromium",
}
"""For a word in the reason of a skip."""


def pytest_configure(config):
    """Gives the run a cache of its own. Workers of pytest-xdist inherit it."""
    if not hasattr(config, "workerinput"):
        directory = os.environ["TILEWRIGHT_CACHE_DIR"] = tempfile.mkdtemp(prefix="tilewright-tests-")
        config.add_cleanup(lambda: shutil.rmtree(directory, ignore_errors=True))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if any("NVIDIA GPU" in mark.kwargs.get("reason", "") for mark in item.iter_markers("skipif")):
            item.add_marker("gpu")


@pytest.fixture(autouse=True)
def _without_earlier_plugins(monkeypatch):
    monkeypatch.setattr(plugged, "_added", {})
    monkeypatch.setattr(plugged, "_versions", [])


def pytest_terminal_summary(terminalreporter):
    """Ends with what was skipped and why, and with the command that installs it where there is one."""
    suites = defaultdict(Counter)
    for report in terminalreporter.stats.get("skipped", []):
        reason = report.longrepr[2].removeprefix("Skipped: ").partition(": No module")[0]
        suites[reason][Path(report.nodeid.partition("::")[0]).stem.removeprefix("test_")] += 1
    if suites:
        terminalreporter.section("skipped")
    for reason, counts in sorted(suites.items()):
        terminalreporter.line(f"{reason}: {counts.total()} in {', '.join(sorted(counts))}")
        for command in (command for word, command in INSTALLS.items() if word in reason.lower()):
            terminalreporter.line(f"    {command}")
