"""`tilewright export`: source files, and a model's weights, that run without Tilewright."""

import argparse
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import StringAttr

from tilewright.element_types import DTYPE_NAMES
from tilewright.emitted import Emitted
from tilewright.entry_points import choose_entry, isolate_entry
from tilewright.errors import Error
from tilewright.lowering.emit.cpp.header import c_header
from tilewright.lowering.emit.weights import Weight, cpp_loader, python_loader
from tilewright.lowering.pipelines import emitters
from tilewright.lowering.pipelines.lower import Lower
from tilewright.lowering.pipelines.manager import run_passes
from tilewright.models import Interface
from tilewright.passes.common.choose_library import ChooseLibrary, require_no_library
from tilewright.passes.common.inline import Inline
from tilewright.targets.names import target_named
from tilewright.tools.output import is_stream, write_output
from tilewright.tools.protection import SIGNATURE, protect_inputs, protect_unless_generated
from tilewright.tools.source_files import Source, read_source

_SUFFIXES = (".cpp", ".cc", ".h", ".py", ".safetensors")


def export(options: argparse.Namespace) -> None:
    target, named = target_named(options.target), Path(options.output or ".")
    if named.is_dir() or options.output.endswith("/"):
        stem = named / ("kernel" if options.file == "-" else Path(options.file).stem)
    elif named.suffix in (*_SUFFIXES, emitters.emitter_named(target.language).suffix):
        stem = named.with_suffix("")
    elif is_stream(options.output):
        raise Error(f"cannot export to '{options.output}': give -o a folder, or the name of the files")
    else:
        stem = named
    source = read_source(options.file, frozen_for=target.name)
    files = _files(_emit(source, options, stem.name), source.model)
    for path in (f"{stem}{suffix}" for suffix in files):
        protect_inputs(path, source=options.file, plugins=options.load_plugin)
        if Path(path) != named:
            protect_unless_generated(path)
    try:
        stem.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Error(f"cannot write '{stem.parent}': {error.strerror}") from None
    for suffix, data in files.items():
        write_output(
            f"{stem}{suffix}", data if isinstance(data, bytes) else data.encode("utf-8", "surrogatepass")
        )
        print(f"{stem}{suffix}")


def _emit(source: Source, options: argparse.Namespace, name: str) -> Emitted:
    module = source.parse()
    function = choose_entry(module, options.entry)
    isolate_entry(module, function)
    require_no_library(module)
    # Most exported functions are called `main`, and two of those could not be linked together.
    others = [op for op in module.ops if op is not function]
    if any(getattr(op, "sym_name", None) == StringAttr(name) for op in others):
        run_passes(module, [ChooseLibrary(), Inline(layers=True)], verify_each=False)
    function.sym_name = StringAttr(name)
    if (preparation := source.preparation) is not None:
        require_no_library(preparation)
        run_passes(preparation, [Inline(layers=True)], verify_each=False)
        (prepare := choose_entry(preparation, None)).sym_name = StringAttr(f"{name}_prepare")
        module.body.block.add_op(preparation.body.block.detach_op(prepare))
    target = target_named(options.target)
    run_passes(module, [Lower(target.name, options.simdlen)], verify_each=False)
    return emitters.emit(module, target.language)


def _files(emitted: Emitted, model: Interface | None) -> dict[str, str | bytes]:
    suffix = emitters.emitter_named(emitted.language).suffix
    if model is None:
        return {".cpp": emitted.source, ".h": c_header(emitted)} if emitted.isa else {suffix: emitted.source}
    entry, preparation = emitted.entries[0], next(iter(emitted.entries[1:]), None)
    taken = preparation.arguments if preparation else entry.arguments[len(model.inputs) :]
    data, weights = _stored(model, [DTYPE_NAMES[spec.dtype] for spec in taken])
    if emitted.isa:
        code = {
            ".cpp": emitted.source + cpp_loader(entry.symbol, weights, preparation),
            ".h": c_header(replace(emitted, entries=(entry,)), model.inputs),
        }
    elif emitted.language not in emitters.EMITTERS:
        code = {suffix: emitted.source}
    else:
        loader = python_loader(emitted.language, entry, model.inputs, model.results, weights)
        code = {".py": emitted.source + loader}
    return {**code, ".safetensors": data}


def _stored(model: Interface, elements: list[str]) -> tuple[bytes, list[Weight]]:
    try:
        import safetensors.torch
    except ImportError as error:
        raise Error(f"exporting weights needs safetensors ({error}); install tilewright[torch]") from None
    # Tied weights become copies, since the format lets no two share their bytes.
    tensors = {name: x.detach().cpu().contiguous().clone() for name, x in model.weights.items()}
    deserialize: Any = safetensors.deserialize
    parts = dict(deserialize(safetensors.torch.save(tensors)))
    metadata = {f"adler32:{name}": str(zlib.adler32(part["data"])) for name, part in parts.items()}
    weights = [
        Weight(name, parts[name]["dtype"], tuple(x.shape), x.nbytes, element)
        for (name, x), element in zip(tensors.items(), elements, strict=True)
    ]
    parts.clear()
    return safetensors.torch.save(tensors, metadata | {"origin": SIGNATURE}), weights
