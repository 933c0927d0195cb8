"""Reads StableHLO and CHLO. jaxlib parses them in a process of its own, and the builder makes `tix`."""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from tilewright.dialects.common.limits import MAX_DEPTH, MAX_OPS
from tilewright.errors import Error, Location
from tilewright.frontends.stablehlo import control, linear, movement, random, reductions, scatters
from tilewright.frontends.stablehlo.program import Program
from tilewright.frontends.stablehlo.translator import translate

_RULES = control.RULES | linear.RULES | movement.RULES | random.RULES | reductions.RULES | scatters.RULES
_PATIENCE = 60
"""In seconds, and as much again for each ten megabytes. Damaged bytecode can keep the parser busy."""


def read_stablehlo(source: str | bytes, filename: str, first_line: int = 1) -> ModuleOp:
    """From text, from bytecode, or from the bytes of a `jax.export` artifact."""
    start = Location(filename, first_line, 1)
    if find_spec("jaxlib") is None:
        raise Error("reading StableHLO needs jaxlib: install tilewright[stablehlo]", start)
    data = (
        source if isinstance(source, bytes) else ("\n" * (first_line - 1) + source).encode(errors="replace")
    )
    kind, worker = "text" if isinstance(source, str) else "binary", Path(__file__).with_name("worker.py")
    command = [sys.executable, "-P", str(worker), kind, str(MAX_OPS), str(MAX_DEPTH), json.dumps(sys.path)]
    try:
        done = subprocess.run(
            command, input=data, capture_output=True, timeout=_PATIENCE * (1 + len(data) / 1e7)
        )
    except subprocess.TimeoutExpired:
        raise Error(
            "jaxlib did not finish reading this, so it may be damaged: export it again", start
        ) from None
    if done.returncode:
        reason = (
            f"it was ended by signal {-done.returncode}"
            if done.returncode < 0
            else done.stderr.decode(errors="replace")
        )
        last = reason.strip().rpartition("\n")[2]
        raise Error(f"jaxlib cannot read this, so it may be damaged or nested too deeply: {last}", start)
    return translate(Program(json.loads(done.stdout), start), _RULES)
