"""How JAX spells each type, constant and elementwise function."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import bf16, f32, i1, i32, i64
from xdsl.ir import Attribute

from tilewright.dialects.common.scalar import (
    CASTS,
    TRANSCENDENTALS,
    Number,
    bit_width,
    element_type,
    index,
    is_float,
    is_half,
    type_name,
    words,
)
from tilewright.element_types import DTYPE_NAMES
from tilewright.lowering.emit.python.code import ATOM, SUM, Code, fill
from tilewright.lowering.emit.python.operators import (
    INFIX,
    NEGATED_COMPARISONS,
    ORDERS,
    PAIRED_COMPARISONS,
    UNSIGNED,
)

NOT_ON_TPU = words("expm1 sinh cosh asin acos atan asinh acosh atanh erfc cbrt")

# In a template, {t} is the result's type, {u} the operands' unsigned type and {bits} their width.
_TAKE_LITERALS = {
    **INFIX,
    **NEGATED_COMPARISONS,
    "maxsi": "jnp.maximum({0}, {1})", "maximumf": "keeping_nan(jnp.maximum, {0}, {1})",
    "minsi": "jnp.minimum({0}, {1})", "minimumf": "keeping_nan(jnp.minimum, {0}, {1})",
    "select": "jnp.where({0}, {1}, {2})",
}  # fmt: skip
_FUNCTIONS = {
    **_TAKE_LITERALS,
    **PAIRED_COMPARISONS,
    **{name: f"lax.{name}({{0}})" for name in (*TRANSCENDENTALS, "floor", "ceil", "round", "sqrt", "rsqrt")},
    **{name: f"jnp.{name}({{0}})" for name in ("log2", "log10", "trunc")},
    **{f"cmpi.u{name}": f"{{0}}.astype({{u}}) {sign} {{1}}.astype({{u}})" for name, sign in ORDERS.items()},
    **dict.fromkeys(("extf", "truncf", "narrow", "extsi", "trunci", "index_cast"), "{0}.astype({t})"),
    **dict.fromkeys(("sitofp", "fptosi"), "{0}.astype({t})"),
    **dict.fromkeys(("extui", "index_castui", "uitofp"), "{0}.astype({u}).astype({t})"),
    "fptoui": "{0}.astype({result_u}).astype({t})",
    "bitcast": "lax.bitcast_convert_type({0}, {t})",
    "sigmoid": "lax.logistic({0})",
    "exp2": "lax.pow({t}(2), {0})",
    "atan2": "lax.atan2({0}, {1})",
    "powf": "lax.pow({0}, {1})",
    "remf": "lax.rem({0}, {1})",
    "copysign": "jnp.copysign({0}, {1})",
    "roundeven": "jnp.rint({0})",
    "maxnumf": "jnp.maximum(jnp.where({0} == {0}, {0}, {1}), jnp.where({1} == {1}, {1}, {0}))",
    "minnumf": "jnp.minimum(jnp.where({0} == {0}, {0}, {1}), jnp.where({1} == {1}, {1}, {0}))",
    "fma": "{0} * {1} + {2}",
    "divf": "divf({0}, {1})",
    "negf": "-{0}",
    "absf": "jnp.abs({0})",
    "absi": "jnp.abs({0})",
    "divsi": "by_nonzero(lax.div, {0}, {1})",
    "remsi": "by_nonzero(lax.rem, {0}, {1})",
    "floordivsi": "by_nonzero(jnp.floor_divide, {0}, {1})",
    "divui": "by_nonzero(lax.div, {0}.astype({u}), {1}.astype({u})).astype({t})",
    "remui": "by_nonzero(lax.rem, {0}.astype({u}), {1}.astype({u})).astype({t})",
    "maxui": "jnp.where({0}.astype({u}) > {1}.astype({u}), {0}, {1})",
    "minui": "jnp.where({0}.astype({u}) < {1}.astype({u}), {0}, {1})",
    "shli": "jnp.where({1}.astype({u}) < {bits}, {0} << {1}, 0)",
    "shrui": "jnp.where({1}.astype({u}) < {bits}, lax.shift_right_logical({0}, {1}), 0)",
    "shrsi": "{0} >> jnp.where({1}.astype({u}) < {bits}, {1}, {bits} - 1)",
}
_LOGICAL = ("andi", "ori", "xori", "select")


class Operand(NamedTuple):
    """A value's code, which has its element type. `literal` is the same as a Python number, if it is one."""

    code: Code
    type: Attribute
    literal: Code | None = None


def jax_type(type_: Attribute) -> str:
    return f"jnp.{DTYPE_NAMES[type_name(type_)]}"


def held_as(type_: Attribute, narrow: bool) -> Attribute:
    """The element type, in code that has 64-bit integers unless it is `narrow`."""
    element = element_type(type_)
    return (i32 if narrow else i64) if element in (index, i64) else element


def passed_as(element: Attribute) -> Attribute:
    """A TPU keeps scalars in words of at least 32 bits."""
    return element if bit_width(element) >= 32 else f32 if is_float(element) else i32


def static(literal: Code, type_: Attribute) -> Operand:
    """A Python number that is known while tracing."""
    return Operand(Code(f"{jax_type(type_)}({literal.text})"), type_, literal)


def constant(number: Number, type_: Attribute) -> Operand:
    text = str(bool(number)) if type_ == i1 else repr(number)
    if not math.isfinite(number):
        text = {"nan": "jnp.nan", "inf": "jnp.inf", "-inf": "-jnp.inf"}[text]
    elif type_ == f32 and float(np.float32(shorter := float(str(np.float32(number))))) == number:
        text = repr(shorter)
    return static(Code(text, SUM if text.startswith("-") else ATOM), type_)


def spell(function: str, operands: Sequence[Operand], result: Attribute) -> Code | None:
    """The expression for an elementwise function, or `None` if JAX has none."""
    source = operands[-1].type
    if function not in _FUNCTIONS:
        return None
    if function == "xori" and source == i1 and operands[1].literal == Code("True"):
        return fill("~{0}", [operands[0].code])
    if function in CASTS and jax_type(source) == jax_type(result):
        return operands[0].code
    if function not in _LOGICAL and (source == i1 or (result == i1 and function in CASTS)):
        return _through_integers(function, operands, result)
    if function not in ("select", "bitcast") and (is_half(source) or result == bf16):
        return _through_f32(function, operands, result)
    # A bare number takes the type of the operand beside it.
    typed = any(x.literal is None for x in operands[function == "select" :]) and not is_half(source)
    literals = typed and function in _TAKE_LITERALS
    codes = [x.literal if literals and x.literal is not None else x.code for x in operands]
    bits, unsigned = bit_width(source), f"jnp.uint{max(32, bit_width(result))}"
    return fill(
        _FUNCTIONS[function], codes, t=jax_type(result), u=f"jnp.uint{bits}", bits=bits, result_u=unsigned
    )


def _through_f32(function: str, operands: Sequence[Operand], result: Attribute) -> Code | None:
    wide = [
        Operand(fill("{0}.astype(jnp.float32)", [x.code]), f32) if is_half(x.type) else x for x in operands
    ]
    code = spell(function, wide, f32 if is_half(result) else result)
    if code is None or not is_half(result):
        return code
    return fill("to_bf16({0})" if result == bf16 else "{0}.astype(jnp.float16)", [code])


def _through_integers(function: str, operands: Sequence[Operand], result: Attribute) -> Code | None:
    """JAX's bool has little arithmetic, so `i1` is computed as `i32`."""
    unsigned = function in UNSIGNED
    if unsigned and function in CASTS and result != i1 and not is_half(result):
        return fill("{0}.astype({t})", [operands[0].code], t=jax_type(result))
    widen = "{0}.astype(jnp.int32)" if unsigned else "-{0}.astype(jnp.int32)"
    wide = [Operand(fill(widen, [x.code]), i32) if x.type == i1 else x for x in operands]
    if result != i1 or function.startswith("cmp"):
        return spell(function, wide, result)
    code = spell(function, wide, i32)
    return code and fill("({0} & 1) != 0", [code])
