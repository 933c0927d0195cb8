"""How host code spells elementwise functions: integers as Python's own, and floats as NumPy scalars."""

import math
from collections.abc import Sequence

from xdsl.dialects.builtin import i1
from xdsl.ir import Attribute

from tilewright.dialects.common.scalar import TRANSCENDENTALS, Number, bit_width, is_float, type_name
from tilewright.lowering.emit.python.code import ATOM, SUM, Code, fill
from tilewright.lowering.emit.python.operators import INFIX, OPPOSITES, ORDERS, UNSIGNED

_FLOATS = {"f16": "np.float16", "f32": "np.float32", "f64": "np.float64"}
_NUMPY = {
    **{name: name for name in TRANSCENDENTALS - {"erf", "erfc", "sigmoid"}},
    **{name: name for name in ("sqrt", "floor", "ceil", "trunc", "copysign")},
    "powf": "power", "remf": "fmod", "roundeven": "rint", "absf": "abs",
    "maximumf": "maximum", "minimumf": "minimum", "maxnumf": "fmax", "minnumf": "fmin",
}  # fmt: skip
_PLAIN = {
    **INFIX,
    "maxsi": "max({0}, {1})", "minsi": "min({0}, {1})", "absi": "abs({0})",
    "select": "{1} if {0} else {2}", "extsi": "{0}", "index_cast": "{0}",
    "divsi": "quotient({0}, {1})", "floordivsi": "{1} and {0} // {1}",
    "remsi": "{1} and {0} - quotient({0}, {1}) * {1}",
    "shrsi": "{0} >> ({1} if 0 <= {1} < {bits} else {bits})",
    "divf": "/", "negf": "-{0}",
    "fma": "{t}(float({0}) * float({1}) + float({2}))", "rsqrt": "1 / np.sqrt({0})",
    **dict.fromkeys(("extf", "truncf", "narrow", "sitofp", "uitofp"), "{t}({0})"),
    **{f"cmpi.u{name}": op for name, op in ORDERS.items()},
    **{f"cmpf.u{name}": f"not {{0}} {op} {{1}}" for name, op in OPPOSITES.items()},
    "cmpf.one": "{0} < {1} or {0} > {1}", "cmpf.ueq": "not ({0} < {1} or {0} > {1})",
    "cmpf.ord": "{0} == {0} and {1} == {1}", "cmpf.uno": "{0} != {0} or {1} != {1}",
}  # fmt: skip
# The results of these are wrapped to their type, unless they are sizes.
_SIZE_ARITHMETIC = ("addi", "subi", "muli", "absi", "index_cast", "divsi", "floordivsi")
# The results of these are always wrapped to their type.
_WRAPPED = {
    "divui": "{1} and {0} // {1}", "remui": "{1} and {0} % {1}", "maxui": "max({0}, {1})",
    "minui": "min({0}, {1})", "shli": "{0} << min({1}, {bits})", "shrui": "{0} >> min({1}, {bits})",
    **dict.fromkeys(("trunci", "extui", "index_castui"), "{0}"),
    **dict.fromkeys(("fptosi", "fptoui"), "int({0}) if np.isfinite({0}) else 0"),
}  # fmt: skip
_LOGICAL = ("andi", "ori", "xori", "select", "cmpi.eq", "cmpi.ne")


def float_type(type_: Attribute) -> str:
    """The NumPy type that holds a float. A bf16 is held as f32."""
    return _FLOATS.get(type_name(type_), "np.float32")


def host_constant(number: Number, type_: Attribute) -> Code:
    if is_float(type_):
        text = repr(number) if math.isfinite(number) else f'"{number}"'
        return Code(f"{float_type(type_)}({text})")
    return Code(str(bool(number))) if type_ == i1 else Code(str(number), SUM if number < 0 else ATOM)


def spell_on_host(
    function: str, codes: Sequence[Code], source: Attribute, result: Attribute, on_data: bool = False
) -> Code | None:
    """The expression for a function whose last operand has the type `source`, or `None` if there is none.

    Arithmetic `on_data` may overflow 64 bits, as that on sizes cannot.
    """
    template = _PLAIN.get(function) or _WRAPPED.get(function)
    if function in _NUMPY:
        template = f"np.{_NUMPY[function]}({', '.join(f'{{{k}}}' for k in range(len(codes)))})"
    if template is None or type_name(result) == "bf16":
        return None
    bits = bit_width(source)
    if function in UNSIGNED:
        codes = [code if code.text.isdigit() else fill(f"{{0}} % 2**{bits}", [code]) for code in codes]
    elif source == i1 and function not in _LOGICAL:
        codes = [fill("-int({0})", [code]) for code in codes]
    if function in ("divui", "remui", "floordivsi") and codes[1].text.isdigit() and codes[1].text != "0":
        template = "%" if function == "remui" else "//"
    code = fill(template, codes, t=_FLOATS.get(type_name(result)), bits=bits)
    if result == i1 and function not in _LOGICAL and not function.startswith("cmp"):
        return fill("bool({0} & 1)", [code])
    if function in _WRAPPED or (function in _SIZE_ARITHMETIC and (on_data or bit_width(result) < 64)):
        return fill(f"wrap({{0}}, {bit_width(result)})", [code])
    return code
