"""Which elementwise functions each ISA has: the contract between `legalize-simd` and the C++ emitter."""

from functools import cache
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Attribute, Operation

from tilewright.diagnostics import error_at
from tilewright.dialects.common.custom import CustomOp, Text, text_of
from tilewright.dialects.common.nodes import operands_of, remembered
from tilewright.dialects.common.scalar import bit_width, function_of, type_name
from tilewright.targets.cpu import ISAS, Cpu, Isa
from tilewright.targets.names import is_known, isa_named

ISA_ATTRIBUTE = "vec.isa"

VECTOR_MATH = {
    "f32": (
        "exp", "exp2", "expm1", "sigmoid", "tanh", "erf", "log", "log2", "log10", "log1p",
        "sin", "cos", "powf",
    ),
    "f64": ("exp", "sigmoid", "log"),
}  # fmt: skip
"""The functions that the emitter's math library has in vector form."""

_MASK_FUNCTIONS = ("andi", "ori", "xori")
_FLOAT_FUNCTIONS = (
    "addf", "subf", "mulf", "divf", "fma", "sqrt", "negf", "absf", "copysign",
    "maximumf", "minimumf", "maxnumf", "minnumf", "floor", "ceil", "trunc", "roundeven",
)  # fmt: skip


class Signature(NamedTuple):
    """A function with the element types of its last operand and its result. `index` counts as i64."""

    function: str
    source: str
    result: str


def recorded_isa(module: ModuleOp) -> Isa | None:
    """The ISA for which `module` was legalized."""
    name = module.attributes.get(ISA_ATTRIBUTE)
    if name is None:
        return None
    if (
        not isinstance(name, StringAttr)
        or not is_known(name.data, Cpu)
        or isa_named(name.data).name != name.data
    ):
        *others, last = (f'"{known}"' for known in ISAS)
        raise error_at(module, f"expected {', '.join(others)} or {last} as {ISA_ATTRIBUTE}, found {name}")
    return isa_named(name.data)


@remembered
def machine_type(type_: Attribute) -> str:
    name = type_name(type_)
    return "i64" if name == "index" else name


@cache
def bits_in(element: str) -> int:
    return int(element.lstrip("bfi"))


def signature(function: str, source: Attribute, result: Attribute) -> Signature:
    """Casts that differ only in name get the same signature."""
    if function.startswith("index_cast"):
        growth = bit_width(result) - bit_width(source)
        extension = "extsi" if function == "index_cast" else "extui"
        function = extension if growth > 0 else "trunci" if growth < 0 else "bitcast"
    elif function == "narrow":
        function = "truncf"
    return Signature(function, machine_type(source), machine_type(result))


def signature_of(op: Operation) -> Signature | None:
    if (function := function_of(op)) is None:
        return None
    (result,) = op.results
    return signature(function, operands_of(op)[-1].type, result.type)


@cache
def has_scalar_form(wanted: Signature) -> bool:
    function, source, result = wanted
    if function in ("select", "bitcast") or function.startswith("@"):
        return True
    if "i1" in (source, result):
        return function in _MASK_FUNCTIONS or (function.startswith("cmp") and source != "i1")
    return "bf16" not in (source, result) and {source, result} != {"f16", "f64"} and function != "rsqrt"


def has_vector_form(wanted: Signature, isa: Isa) -> bool:
    function, source, result = wanted
    if function.startswith("@"):
        return True
    if source == "i1":
        return function in _MASK_FUNCTIONS or function == "bitcast"
    if function in ("select", "bitcast") or function.startswith("cmpf"):
        return True
    if function.startswith("cmpi"):
        return isa.has_all_integer_comparisons or function in ("cmpi.eq", "cmpi.sgt", "cmpi.slt")
    if source != result:
        return _has_cast(wanted, isa)
    if source in VECTOR_MATH:
        return function in _FLOAT_FUNCTIONS or function in VECTOR_MATH[source]
    if function in ("maxsi", "minsi", "maxui", "minui", "absi", "shrsi") and source == "i64":
        return isa.has_i64_ordering
    if function in ("shli", "shrsi", "shrui"):
        return bits_in(source) >= isa.narrowest_shift
    if function == "muli":
        return source != "i8"
    return function in (*_MASK_FUNCTIONS, "addi", "subi", "maxsi", "minsi", "maxui", "minui", "absi")


def vector_text(op: CustomOp, isa: Isa) -> Text | None:
    """Only where each operand and the result fill a register."""
    return text_of(op, isa.name) if isa.bits and len(set(map(bits_in, op.dtypes))) == 1 else None


def _has_cast(wanted: Signature, isa: Isa) -> bool:
    function, source, result = wanted
    if function in ("extsi", "extui", "trunci"):
        return result != "i1"
    if function in ("extf", "truncf"):
        return {source, result} in ({"f16", "f32"}, {"f32", "f64"})
    integer = source if function.endswith("tofp") else result
    if isa.has_wide_conversions:
        return integer in ("i32", "i64")
    return integer == "i32" and function in ("sitofp", "fptosi")
