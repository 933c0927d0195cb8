"""How Triton spells each type, constant and elementwise function."""

import math
import struct
from collections.abc import Sequence

from xdsl.dialects.builtin import f32, i1, i8, i16, i32
from xdsl.ir import Attribute

from tilewright.dialects.common.scalar import (
    CASTS,
    ROUNDINGS,
    TRANSCENDENTALS,
    Number,
    bit_width,
    element_type,
    is_float,
    is_half,
    type_name,
)
from tilewright.lowering.emit.python.code import ATOM, SUM, Code, fill
from tilewright.lowering.emit.python.operators import (
    INFIX,
    NEGATED_COMPARISONS,
    ORDERS,
    PAIRED_COMPARISONS,
    UNSIGNED,
)

_TYPES = {
    "i1": "tl.int1", "i8": "tl.int8", "i16": "tl.int16", "i32": "tl.int32", "i64": "tl.int64",
    "index": "tl.int64", "f16": "tl.float16", "bf16": "tl.bfloat16", "f32": "tl.float32", "f64": "tl.float64",
}  # fmt: skip
_F32_MAX = (2 - 2**-23) * 2**127
_PROPAGATE = "propagate_nan=tl.PropagateNan"

# In a template, {t} is the result's type, {u} the operands' unsigned type and {bits} their width.
_TAKE_LITERALS = {
    **INFIX,
    **NEGATED_COMPARISONS,
    "select": "tl.where({0}, {1}, {2})",
    "maxsi": "tl.maximum({0}, {1})",
    "minsi": "tl.minimum({0}, {1})",
    "maximumf": f"tl.maximum({{0}}, {{1}}, {_PROPAGATE}.ALL)",
    "minimumf": f"tl.minimum({{0}}, {{1}}, {_PROPAGATE}.ALL)",
    "maxnumf": f"tl.maximum({{0}}, {{1}}, {_PROPAGATE}.NONE)",
    "minnumf": f"tl.minimum({{0}}, {{1}}, {_PROPAGATE}.NONE)",
    "fma": "tl.fma({0}, {1}, {2})",
}  # fmt: skip
_FUNCTIONS = {
    **_TAKE_LITERALS,
    **PAIRED_COMPARISONS,
    **{name: f"libdevice.{name}({{0}})" for name in (*TRANSCENDENTALS, *ROUNDINGS, "sqrt", "rsqrt")},
    **{name: f"libdevice.{name}({{0}}, {{1}})" for name in ("atan2", "copysign")},
    **{f"cmpi.u{name}": f"{{0}}.to({{u}}) {operator} {{1}}.to({{u}})" for name, operator in ORDERS.items()},
    **{name: f"{name}({{0}}, {{1}})" for name in ("divsi", "remsi", "floordivsi")},
    **{name: f"{name}({{0}}.to({{u}}), {{1}}.to({{u}})).to({{t}})" for name in ("divui", "remui")},
    **dict.fromkeys(("extf", "truncf", "narrow", "extsi", "trunci", "index_cast"), "{0}.to({t})"),
    **dict.fromkeys(("sitofp", "fptosi"), "{0}.to({t})"),
    **dict.fromkeys(("extui", "index_castui", "uitofp"), "{0}.to({u}).to({t})"),
    "fptoui": "{0}.to(tl.uint64).to({t})",
    "bitcast": "{0}.to({t}, bitcast=True)",
    "sigmoid": "tl.sigmoid({0})",
    "powf": "libdevice.pow({0}, {1})",
    "remf": "libdevice.fmod({0}, {1})",
    "roundeven": "libdevice.rint({0})",
    "divf": "/",
    "negf": "{0} * -1.0",  # In Triton 3.6, -x is 0 - x, which loses the sign of zero.
    "absf": "tl.abs({0})",
    "absi": "tl.abs({0})",
    "maxui": "tl.maximum({0}.to({u}), {1}.to({u})).to({t})",
    "minui": "tl.minimum({0}.to({u}), {1}.to({u})).to({t})",
    "shli": "tl.where({1}.to({u}) < {bits}, {0} << {1}, 0)",
    "shrui": "tl.where({1}.to({u}) < {bits}, {0}.to({u}) >> {1}.to({u}), 0).to({t})",
    "shrsi": "{0} >> tl.where({1}.to({u}) < {bits}, {1}, {bits} - 1)",
}
_F32 = {
    **{name: f"tl.{name}({{0}})" for name in ("exp", "exp2", "log", "log2", "sin", "cos", "erf", "rsqrt")},
    "divf": "tl.div_rn({0}, {1})",
    "sqrt": "tl.sqrt_rn({0})",
}
_APPROXIMATE_F32 = {
    "divf": "/",
    "sqrt": "tl.sqrt({0})",
    "exp": "exp_flushed({0})",
    "erf": "erf_rough({0})",
    "exp2": "exp2_flushed({0})",
    "tanh": "tanh_rough({0})",
}
_BY_SAFE_CONSTANT = {"divsi": "//", "remsi": "%", "shli": "<<", "shrsi": ">>"}
# Truncation counts, since LLVM would move it ahead of the additions that feed it.
_NARROW_SUMS = {
    "addi": "narrow_sum({0}, {1}, {t})",
    "subi": "narrow_sum({0}, -{1}.to(tl.int32), {t})",
    **dict.fromkeys(("trunci", "index_cast", "index_castui"), "narrow_sum({0}, tl.full((), 0, {t}), {t})"),
}
_LOGICAL = ("andi", "ori", "xori", "select", "cmpi.eq", "cmpi.ne")


def triton_type(type_: Attribute) -> str:
    return _TYPES[type_name(type_)]


class Operand:
    """A value's code. That of a constant is typed, and `literal` is the bare number where one is exact."""

    def __init__(
        self, code: Code, type_: Attribute, literal: Code | None = None, number: Number | None = None
    ):
        self.code = code
        self.type = element_type(type_)
        self.literal = literal
        self.number = number


def constant(number: Number, type_: Attribute) -> Operand:
    if number == 0 and math.copysign(1, number) < 0:
        # Triton 3.6 turns the literal into +0.0.
        wide = f"tl.full((), 0.0, {'tl.float32' if is_half(type_) else triton_type(type_)}) * -1.0"
        return Operand(Code(f"({wide}).to({triton_type(type_)})" if is_half(type_) else f"({wide})"), type_)
    text = f'float("{number}")' if not math.isfinite(number) else _shortest(number, type_)
    if is_half(type_):
        return Operand(Code(f"tl.full((), {text}, tl.float32).to({triton_type(type_)})"), type_, None, number)
    # Triton reads a bare float as f32 when it is a normal one, and a bare integer as i32 when it fits.
    normal = number == 0 or not math.isfinite(number) or 2**-126 <= abs(number) <= _F32_MAX
    bare = normal if type_ == f32 else not is_float(type_) and bit_width(type_) >= 32 and abs(number) < 2**31
    literal = Code(text, SUM if text.startswith("-") else ATOM) if bare else None
    return Operand(Code(f"tl.full((), {text}, {triton_type(type_)})"), type_, literal, number)


def _shortest(number: Number, type_: Attribute) -> str:
    if type_ == f32:
        for digits in range(1, 10):
            rounded = float(f"{number:.{digits}g}")
            if 2**-126 <= abs(rounded) <= _F32_MAX and struct.pack("f", rounded) == struct.pack("f", number):
                return repr(rounded)
    return repr(number)


def spell(function: str, operands: Sequence[Operand], result: Attribute, approximate: bool) -> Code | None:
    """The expression for an elementwise function, or `None` if Triton has none."""
    result, source = element_type(result), operands[-1].type
    if function not in _FUNCTIONS:
        return None
    if function == "xori" and source == i1 and operands[1].number == 1:
        return fill("~{0}", [operands[0].code])
    if function not in _LOGICAL and (source == i1 or (result == i1 and function in CASTS)):
        return _through_bytes(function, operands, result)
    if is_half(source) and function not in ("select", "bitcast"):
        # Triton computes, compares and converts f16 and bf16 through f32.
        wide = [Operand(fill("{0}.to(tl.float32)", [x.code]), f32) for x in operands]
        if result != source:
            return wide[0].code if result == f32 else spell(function, wide, result, approximate)
        code = spell(function, wide, f32, approximate)
        return code and fill("{0}.to({t})", [code], t=triton_type(result))
    if function in ("index_cast", "index_castui", "bitcast") and triton_type(source) == triton_type(result):
        return operands[0].code
    if function in _NARROW_SUMS and result in (i8, i16):
        return fill(_NARROW_SUMS[function], [x.code for x in operands], t=triton_type(result))
    if source == i8 and result == f32 and function in ("sitofp", "uitofp"):
        byte = "{0}.to(tl.uint8)" if function == "uitofp" else "{0}"
        return fill(f"float_of_byte({byte})", [operands[0].code])
    if source in (i8, i16) and function.startswith("cmpi"):
        # LLVM would turn two bounds into one, with a narrow addition.
        extension = "extui" if function.startswith("cmpi.u") else "extsi"
        return spell(function, [Operand(_extended(extension, x, i32), i32) for x in operands], result, False)
    if source in (i8, i16) and function in ("extsi", "extui", "index_cast", "index_castui"):
        return _extended(function, operands[0], result)
    template = _FUNCTIONS[function]
    if source == f32:
        template = {**_F32, **(_APPROXIMATE_F32 if approximate else {})}.get(function, template)
    count = operands[-1].number
    if function in _BY_SAFE_CONSTANT and count is not None and count > 0:
        safe = function in ("divsi", "remsi") or count < bit_width(source)
        template = _BY_SAFE_CONSTANT[function] if safe else template
    # A bare number takes the type of the operand beside it.
    beside = operands[1:] if function == "select" and source != f32 else operands
    literals = (function in _TAKE_LITERALS or "{" not in template) and any(x.literal is None for x in beside)
    codes = [x.literal if literals and x.literal is not None else x.code for x in operands]
    bits = bit_width(source)
    if function in ("divsi", "remsi") and isinstance(count, int) and count > 0 and count.bit_count() > 1:
        code = fill(template, [fill("hidden({0})", [operands[0].code]), codes[1]])
        return fill("hidden({0})", [code]) if function == "remsi" and bits == 64 else code
    return fill(template, codes, t=triton_type(result), u=f"tl.uint{bits}", bits=bits)


def _extended(function: str, value: Operand, type_: Attribute) -> Code:
    """An i8 or i16 in a wider type, which LLVM cannot narrow again."""
    code = fill(_FUNCTIONS[function], [value.code], t=triton_type(type_), u=f"tl.uint{bit_width(value.type)}")
    return code if value.number is not None else fill("hidden({0})", [code])


def _through_bytes(function: str, operands: Sequence[Operand], result: Attribute) -> Code | None:
    """Triton's int1 is unsigned and has little arithmetic, so `i1` is computed as `i8`."""
    unsigned = function in UNSIGNED
    if unsigned and function in CASTS and result != i1:
        return fill("{0}.to({t})", [operands[0].code], t=triton_type(result))
    widen = "{0}.to(tl.int8)" if unsigned else "0 - {0}.to(tl.int8)"
    wide = [Operand(fill(widen, [x.code]), i8) if x.type == i1 else x for x in operands]
    if result != i1 or function.startswith("cmp"):
        return spell(function, wide, result, False)
    code = spell(function, wide, i8, False)
    return code and fill("({0} & 1) != 0", [code])
