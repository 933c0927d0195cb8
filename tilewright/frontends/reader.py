"""Reads MLIR text, or a module made with stock xDSL, into IR that the passes can trust."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module

from xdsl.context import Context
from xdsl.dialect_interfaces.op_asm import OpAsmDialectInterface
from xdsl.dialects.builtin import Builtin, ModuleOp, UnregisteredOp
from xdsl.ir import Dialect, Operation
from xdsl.irdl import IRDLOperation
from xdsl.rewriter import Rewriter
from xdsl.utils.exceptions import ParseError, VerifyException

from tilewright import plugged
from tilewright.diagnostics import error_at
from tilewright.dialects import upstream
from tilewright.dialects.common.limits import MAX_DEPTH, MAX_OPS
from tilewright.dialects.common.nodes import walk
from tilewright.dialects.upstream.attributes import separate_properties
from tilewright.dialects.upstream.dense_syntax import inline_resources
from tilewright.dialects.upstream.mending import NeedsCompletion
from tilewright.dialects.upstream.parser import ModuleParser, UnknownNameError
from tilewright.errors import Error, Location
from tilewright.frontends.text import decode_text, is_binary_stablehlo, normalize, undecoded_byte
from tilewright.passes.analysis.verify import verify as verify_module

OWN_DIALECTS = ("tix", "tile", "vec", "pallas")
BUILT_IN_DIALECTS = (*upstream.DIALECT_NAMES, *OWN_DIALECTS)

_BYTECODE_MAGIC = decode_text(b"ML\xefR", "")
_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?|(//[^\n]*+)')

_FROM_TORCH = (
    'export with torch-mlir\'s output type "linalg-on-tensors", or lower it first with '
    "iree-opt --torch-onnx-to-torch-backend-pipeline --torch-backend-to-linalg-on-tensors-backend-pipeline"
)
_FROM_ONNX = "this is an ONNX model: convert it first with iree-import-onnx, which iree-base-compiler has"
_FOR_JAXLIB = ("stablehlo", "chlo", "vhlo", "sdy")
# What to do about a dialect that we do not read.
_ADVICE = {
    "torch": _FROM_TORCH,
    "torch_c": _FROM_TORCH,
    "tm_tensor": "lower it to linalg and scf on tensors, or keep this part (a scan, sort, scatter or fused "
    "attention) out of the exported program",
    **dict.fromkeys(_FOR_JAXLIB, "give the program as text or as a file, which jaxlib then reads"),
    "tosa": "lower it first with mlir-opt --tosa-to-linalg-pipeline --tosa-to-scf "
    "--tosa-to-arith=include-apply-rescale --tosa-to-tensor --canonicalize",
    "ml_program": "pass its globals as function arguments or constants",
}


def make_context(more: Mapping[str, Callable[[], Dialect]] | None = None) -> Context:
    """A new context that loads on first use the mended upstream dialects, our own and those of plugins."""
    loaders = {name: partial(plugged.find, "dialects", name, Dialect) for name in plugged.names("dialects")}
    ours = {name: partial(upstream.load_dialect, name) for name in upstream.DIALECT_NAMES}
    ours |= {name: partial(load_own_dialect, name) for name in OWN_DIALECTS}
    context = Context()
    every: dict[str, Callable[[], Dialect]] = {**loaders, **(more or {}), **ours}
    for name, load in every.items():
        context.register_dialect(name, load)
    return context


def load_own_dialect(name: str) -> Dialect:
    dialect: Dialect = getattr(import_module(f"tilewright.dialects.{name}"), name.upper())
    return dialect


def parse_module(
    text: str,
    filename: str = "<string>",
    verify: bool = True,
    *,
    context: Context | None = None,
    first_line: int = 1,
) -> ModuleOp:
    """Parses MLIR text in which every op gets a file position as its location.

    `context` may add dialects to those of `make_context`. `first_line` places `text` within a larger file.
    """
    context = context or make_context()
    text = normalize(text)
    parser = ModuleParser(context, text, filename, first_line)
    if filename.endswith(".onnx") and text.startswith("\b"):
        raise Error(_FROM_ONNX, Location(filename, 1, 1))
    if (found := _not_text(text)) is not None:
        raise Error(found[1], Location(filename, *parser.line_and_column(found[0])))
    try:
        module = parser.read_module()
    except ParseError as error:
        if isinstance(error, UnknownNameError) and error.msg.lstrip("!#").partition(".")[0] in _FOR_JAXLIB:
            return _read_stablehlo(text, filename, first_line)
        message = _describe_unknown(error.msg, context) if isinstance(error, UnknownNameError) else error.msg
        wants_more = "expected" in message.lower() and not text[error.span.start :].strip()
        if wants_more or _ends_unclosed(text, max(error.span.start, parser.pos)):
            message = f"{message.strip()} (the text ends here: if it was cut short, export or copy it again)"
        raise Error(message.strip(), Location(filename, *parser.line_and_column(error.span.start))) from None
    if verify:
        verify_module(module)
    return module


def read_binary(data: bytes, filename: str) -> ModuleOp | None:
    """If the bytes are StableHLO's bytecode or a `jax.export` artifact."""
    return _read_stablehlo(data, filename) if is_binary_stablehlo(data) else None


def _read_stablehlo(source: str | bytes, filename: str, first_line: int = 1) -> ModuleOp:
    # It brings in the builder, which would slow the start of every other run.
    from tilewright.frontends.stablehlo import read_stablehlo

    verify_module(module := read_stablehlo(source, filename, first_line))
    return module


def _not_text(text: str) -> tuple[int, str] | None:
    """The place of a byte that was not decoded, outside comments, and what to do about it."""
    if text.startswith(_BYTECODE_MAGIC):
        return 0, "this is MLIR bytecode: convert it to text with 'mlir-opt in.mlirbc -o out.mlir'"
    if undecoded_byte(text) is None:
        return None
    return undecoded_byte(_STRING_OR_COMMENT.sub(lambda part: " " * len(part[1] or "") or part[0], text))


def _ends_unclosed(text: str, position: int) -> bool:
    """Whether `position` is on the last line, and a bracket is still open."""
    return "\n" not in text[position:].strip() and sum(map(text.count, "{([")) > sum(map(text.count, "})]"))


def _describe_unknown(name: str, context: Context) -> str:
    kind = {"!": "type", "#": "attribute"}.get(name[:1], "operation")
    dialect, dot, _ = name.lstrip("!#").partition(".")
    known = sorted(context.registered_dialect_names)
    if dialect == "affine" and kind == "operation":
        return f"operation '{name}' is not supported: lower it first with mlir-opt --lower-affine"
    if not dot or dialect in known:
        return f"unknown or unsupported {kind} '{name}'"
    advice = _ADVICE.get(dialect, f"lower it to the dialects that Tilewright reads ({', '.join(known)})")
    return f"{kind} '{name}' is in the unsupported dialect '{dialect}': {advice}"


def adopt_module(module: ModuleOp) -> ModuleOp:
    """A private copy of a module that was built or parsed with stock xDSL, made of our op classes."""
    _check_limits(module)
    copy = module.clone()
    adopt_in_place(copy)
    return copy


def _check_limits(module: ModuleOp) -> None:
    """What the parser checks in text. xDSL's own walk would overflow the stack."""
    level: list[Operation] = [module]
    count = 0
    # Text may leave out the module's own region.
    for _ in range(MAX_DEPTH + 2):
        level = [op for parent in level for region in parent.regions for b in region.blocks for op in b.ops]
        if (count := count + len(level)) > MAX_OPS:
            raise error_at(module, f"the module has more than {MAX_OPS:,} ops: split the program")
    if level:
        raise error_at(level[0], f"regions are nested more than {MAX_DEPTH} deep")


def adopt_in_place(module: ModuleOp, verify: bool = True) -> None:
    _check_limits(module)
    context = make_context()
    resources = Builtin.get_interface(OpAsmDialectInterface)
    assert resources is not None
    # Inner ops go first, since completing an op may discard its body.
    for op in reversed(walk(module)):
        try:
            inline_resources(op, resources.lookup)
            _adopt_op(op, context)
        except (ValueError, VerifyException) as error:
            raise error_at(op, f"'{op.name}' op {error}") from None
    if verify:
        verify_module(module)


def _adopt_op(op: Operation, context: Context) -> None:
    attributes = dict(op.attributes)
    name = op.name
    if isinstance(op, UnregisteredOp):
        name = op.op_name.data
        del attributes["op_name__"]
    our_class = context.get_optional_op(name)
    if our_class is None:
        # An op of the user's own dialect stays, for their passes to lower.
        if isinstance(op, UnregisteredOp) or name.partition(".")[0] in (*_ADVICE, *upstream.DIALECT_NAMES):
            raise error_at(op, _describe_unknown(name, context))
        return
    if type(op) is our_class:
        separate_properties(op)
        return
    assert issubclass(our_class, IRDLOperation)
    known = our_class.get_irdl_definition().properties
    properties = op.properties | {key: attributes.pop(key) for key in known if key in attributes}
    # Stock xDSL gives some named linalg ops the wrong body.
    is_implied = issubclass(our_class, NeedsCompletion) and our_class.HAS_IMPLIED_BODY
    adopted = our_class.create(
        operands=op.operands,
        result_types=op.result_types,
        properties=properties,
        attributes=attributes,
        location=op.location,
        successors=op.successors,
        regions=[] if is_implied else [op.detach_region(region) for region in op.regions],
    )
    separate_properties(adopted)
    if isinstance(adopted, NeedsCompletion):
        adopted.complete()
    Rewriter.replace_op(op, adopted)
