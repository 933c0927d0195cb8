"""Runs with the tools of the Python environment that lit is installed in."""

import os
import sysconfig
import tempfile

import lit.formats

config = globals()["config"]
config.name = "toy"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.test_exec_root = os.path.join(tempfile.gettempdir(), f"tilewright-toy-{os.getuid()}")
config.environment["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
config.environment["TILEWRIGHT_CACHE_DIR"] = os.path.join(config.test_exec_root, "cache")
