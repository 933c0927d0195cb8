"""`tilewright export`: source files that run without Tilewright."""

import argparse
import sys
from pathlib import Path

from xdsl.dialects.builtin import StringAttr

from tilewright.emitted import Emitted
from tilewright.entry_points import choose_entry, isolate_entry
from tilewright.errors import Error
from tilewright.frontends.reader import decode_text, parse_module, read_text
from tilewright.lowering.emit.cpp.header import c_header
from tilewright.lowering.pipelines.lower import Lower
from tilewright.lowering.pipelines.manager import run_passes
from tilewright.lowering.pipelines.registry import EMITTERS
from tilewright.passes.common.inline import Inline
from tilewright.targets.names import target_named
from tilewright.tools.output import write_output
from tilewright.tools.protection import protect_inputs, protect_unless_generated

_SUFFIXES = (".cpp", ".cc", ".h", ".py")


def export(options: argparse.Namespace) -> None:
    default = "kernel" if options.file == "-" else Path(options.file).stem
    named = Path(options.output or ".")
    if named.is_dir() or options.output.endswith("/"):
        stem = named / default
    else:
        stem = named.with_suffix("") if named.suffix in _SUFFIXES else named
    emitted = _emit(options, stem.name)
    files = {".cpp": emitted.source, ".h": c_header(emitted)} if emitted.isa else {".py": emitted.source}
    for path in (f"{stem}{suffix}" for suffix in files):
        protect_inputs(path, source=options.file)
        if Path(path) != named:
            protect_unless_generated(path)
    try:
        stem.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Error(f"cannot write '{stem.parent}': {error.strerror}") from None
    for suffix, text in files.items():
        write_output(f"{stem}{suffix}", text.encode("utf-8", "surrogatepass"))
        print(f"{stem}{suffix}")


def _emit(options: argparse.Namespace, name: str) -> Emitted:
    is_piped = options.file == "-"
    text = decode_text(sys.stdin.buffer.read(), "<stdin>") if is_piped else read_text(options.file)
    module = parse_module(text, "<stdin>" if is_piped else options.file)
    function = choose_entry(module, options.entry)
    isolate_entry(module, function)
    run_passes(module, [Inline(layers=True)], verify_each=False)
    # Most exported functions are called `main`, and two of those could not be linked together.
    function.sym_name = StringAttr(name)
    target = target_named(options.target)
    run_passes(module, [Lower(target.name, options.simdlen)], verify_each=False)
    return EMITTERS[target.language]()(module)
