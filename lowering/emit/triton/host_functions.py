"""How a launcher spells elementwise functions: integers as Python's own, and floats as NumPy scalars."""

import math
from collections.abc import Sequence

from xdsl.dialects.builtin import i1
from xdsl.ir import Attribute, Block

from tilewright.diagnostics import error_at
from tilewright.dialects.common.scalar import (
    ELEMENT_TYPES,
    TRANSCENDENTALS,
    Number,
    bit_width,
    function_of,
    is_float,
    type_name,
)
from tilewright.lowering.emit.triton.source import ATOM, SUM, Code, fill

_FLOATS = {"f16": "np.float16", "f32": "np.float32", "f64": "np.float64"}
_ORDERS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_OPPOSITES = {"lt": ">=", "le": ">", "gt": "<=", "ge": "<"}
_NUMPY = {
    **{name: name for name in TRANSCENDENTALS - {"erf", "erfc", "sigmoid"}},
    **{name: name for name in ("sqrt", "floor", "ceil", "trunc", "copysign")},
    "powf": "power", "remf": "fmod", "roundeven": "rint", "absf": "abs",
    "maximumf": "maximum", "minimumf": "minimum", "maxnumf": "fmax", "minnumf": "fmin",
}  # fmt: skip
_SAME_RANGE = {
    "andi": "&", "ori": "|", "xori": "^", "maxsi": "max({0}, {1})", "minsi": "min({0}, {1})",
    "select": "{1} if {0} else {2}", "extsi": "{0}",
    "remsi": "{1} and {0} - quotient({0}, {1}) * {1}",
    "shrsi": "{0} >> ({1} if 0 <= {1} < {bits} else {bits})",
    "addf": "+", "subf": "-", "mulf": "*", "divf": "/", "negf": "-{0}",
    "fma": "{t}(float({0}) * float({1}) + float({2}))", "rsqrt": "1 / np.sqrt({0})",
    **dict.fromkeys(("extf", "truncf", "narrow", "sitofp", "uitofp"), "{t}({0})"),
    "cmpi.eq": "==", "cmpi.ne": "!=", "cmpf.oeq": "==", "cmpf.une": "!=",
    **{f"{prefix}{name}": op for name, op in _ORDERS.items() for prefix in ("cmpi.s", "cmpi.u", "cmpf.o")},
    **{f"cmpf.u{name}": f"not {{0}} {op} {{1}}" for name, op in _OPPOSITES.items()},
    "cmpf.one": "{0} < {1} or {0} > {1}", "cmpf.ueq": "not ({0} < {1} or {0} > {1})",
    "cmpf.ord": "{0} == {0} and {1} == {1}", "cmpf.uno": "{0} != {0} or {1} != {1}",
}  # fmt: skip
# Sizes cannot overflow 64 bits, so these are wrapped only when they are narrower.
_SIZE_ARITHMETIC = {
    "addi": "+", "subi": "-", "muli": "*", "absi": "abs({0})", "index_cast": "{0}",
    "divsi": "quotient({0}, {1})", "floordivsi": "{1} and {0} // {1}",
}  # fmt: skip
_WRAPPED = {
    "divui": "{1} and {0} // {1}", "remui": "{1} and {0} % {1}", "maxui": "max({0}, {1})",
    "minui": "min({0}, {1})", "shli": "{0} << min({1}, {bits})", "shrui": "{0} >> min({1}, {bits})",
    **dict.fromkeys(("trunci", "extui", "index_castui"), "{0}"),
    **dict.fromkeys(("fptosi", "fptoui"), "int({0}) if np.isfinite({0}) else 0"),
}  # fmt: skip
_UNSIGNED = ("divui", "remui", "maxui", "minui", "shli", "shrui", "extui", "index_castui", "uitofp")
_LOGICAL = ("andi", "ori", "xori", "select", "cmpi.eq", "cmpi.ne")


def require_scalars(body: Block) -> None:
    """Host code applies functions to single numbers of the supported types."""
    for op in (op for op in body.ops if function_of(op) is not None):
        for type_ in (*op.operand_types, *op.result_types):
            if type_ not in ELEMENT_TYPES.values():
                raise error_at(op, f"cannot emit '{function_of(op)}' of {type_} outside a kernel")


def host_constant(number: Number, type_: Attribute) -> Code:
    if is_float(type_):
        text = repr(number) if math.isfinite(number) else f'"{number}"'
        return Code(f"{_FLOATS.get(type_name(type_), 'np.float32')}({text})")
    return Code(str(bool(number))) if type_ == i1 else Code(str(number), SUM if number < 0 else ATOM)


def spell_on_host(function: str, codes: Sequence[Code], source: Attribute, result: Attribute) -> Code | None:
    """The expression for a function whose last operand has the type `source`, or `None` if there is none."""
    template = _SAME_RANGE.get(function) or _SIZE_ARITHMETIC.get(function) or _WRAPPED.get(function)
    if function in _NUMPY:
        template = f"np.{_NUMPY[function]}({', '.join(f'{{{k}}}' for k in range(len(codes)))})"
    if template is None or type_name(result) == "bf16":
        return None
    bits = bit_width(source)
    if function in _UNSIGNED or function.startswith("cmpi.u"):
        codes = [code if code.text.isdigit() else fill(f"{{0}} % 2**{bits}", [code]) for code in codes]
    elif source == i1 and function not in _LOGICAL:
        codes = [fill("-int({0})", [code]) for code in codes]
    if function in ("divui", "remui", "floordivsi") and codes[1].text.isdigit() and codes[1].text != "0":
        template = "%" if function == "remui" else "//"
    code = fill(template, codes, t=_FLOATS.get(type_name(result)), bits=bits)
    if result == i1 and function not in _LOGICAL and not function.startswith("cmp"):
        return fill("bool({0} & 1)", [code])
    if function in _WRAPPED or (function in _SIZE_ARITHMETIC and bit_width(result) < 64):
        return fill(f"wrap({{0}}, {bit_width(result)})", [code])
    return code
