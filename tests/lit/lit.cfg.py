"""Configuration of the lit suite. `docs/opt-tool.md` lists its substitutions and features."""

import os
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

import lit.formats

config = globals()["config"]
here = Path(__file__).resolve().parent

config.name = "tilewright"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.excludes = ["Inputs"]
config.test_source_root = str(here)
config.test_exec_root = str(here.parents[1] / "build" / "lit")

# The tools sit beside the Python that runs lit, whether or not its environment is activated.
config.environment["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
config.environment["PYTHONPATH"] = os.pathsep.join([str(here.parents[1]), os.environ.get("PYTHONPATH", "")])
config.environment["TILEWRIGHT_CACHE_DIR"] = os.path.join(config.test_exec_root, "cache")


def substitute_command(name, command):
    """Replaces `name` where it stands as a word of its own, and not in a path or an option."""
    config.substitutions.append((rf"(?<![^\s|(]){name}(?!\S)", command))


# These come first, since their text is substituted in turn.
config.substitutions += [
    (
        "%roundtrip",
        "opt-tool %s --split-input-file --mlir-print-op-generic"
        " | opt-tool --split-input-file --mlir-print-debuginfo | opt-tool --split-input-file",
    ),
    ("%corpus", shlex.quote(str(here.parent / "corpus"))),
]
substitute_command("opt-tool", f"{shlex.quote(sys.executable)} -m tilewright.tools.opt_tool")

if chosen := os.environ.get("TILEWRIGHT_FILECHECK"):
    checker = [chosen]
elif llvm_filecheck := shutil.which("FileCheck-22") or shutil.which("FileCheck"):
    config.available_features.add("both-filechecks")
    checker = ["bash", str(here / "each-filecheck.sh"), "filecheck", llvm_filecheck]
else:
    globals()["lit_config"].note("LLVM's FileCheck is not installed, so only the filecheck package runs")
    checker = ["filecheck"]
substitute_command("filecheck", shlex.join(checker))

if mlir_opt := shutil.which("mlir-opt-22"):
    config.available_features.add("mlir-opt")
    substitute_command("mlir-opt", shlex.quote(mlir_opt))
