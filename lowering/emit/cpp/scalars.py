"""Scalar functions and literals in portable C++, free of undefined behaviour."""

import math
from collections.abc import Sequence

import numpy as np

from tilewright.dialects.common.scalar import ROUNDINGS, TRANSCENDENTALS, Number
from tilewright.element_types import numpy_dtype
from tilewright.lowering.emit.cpp.library import Library
from tilewright.lowering.emit.cpp.registers import SCALAR_TYPES, call
from tilewright.passes.vec.native import Signature, bits_in
from tilewright.targets.cpu import Isa

_OPERATORS = {"addf": "+", "subf": "-", "mulf": "*", "divf": "/", "andi": "&", "ori": "|", "xori": "^"}
_LOGIC = {"andi": "&&", "ori": "||", "xori": "!="}
_RELATIONS = {
    "cmpi.eq": "==", "cmpi.ne": "!=", "cmpi.slt": "<", "cmpi.sle": "<=", "cmpi.sgt": ">", "cmpi.sge": ">=",
    "cmpf.oeq": "==", "cmpf.une": "!=", "cmpf.olt": "<", "cmpf.ole": "<=", "cmpf.ogt": ">", "cmpf.oge": ">=",
}  # fmt: skip
_LIBM = {name: name for name in (*(TRANSCENDENTALS | ROUNDINGS) - {"sigmoid"}, "sqrt", "fma", "copysign")} | {
    "powf": "pow", "roundeven": "nearbyint", "absf": "fabs", "remf": "fmod",
}  # fmt: skip

# Bodies of helpers. T is the operand type, U its unsigned twin, and R the result type.
_HELPERS = {
    **{function: f"a {relation} b" for function, relation in _RELATIONS.items()},
    "addi": "{T}(uint64_t(a) + uint64_t(b))",
    "subi": "{T}(uint64_t(a) - uint64_t(b))",
    "muli": "{T}(uint64_t(a) * uint64_t(b))",
    "absi": "a < 0 ? {T}(0 - uint64_t(a)) : a",
    "divsi": "b == 0 ? 0 : b == -1 ? {T}(0 - uint64_t(a)) : {T}(a / b)",
    "floordivsi": "b == 0 ? 0 : b == -1 ? {T}(0 - uint64_t(a)) : {T}(a / b - (a % b != 0 && (a ^ b) < 0))",
    "remsi": "b == 0 || b == -1 ? 0 : {T}(a % b)",
    "divui": "b == 0 ? 0 : {T}({U}(a) / {U}(b))",
    "remui": "b == 0 ? 0 : {T}({U}(a) % {U}(b))",
    "shli": "{U}(b) < {bits} ? {T}(uint64_t(a) << b) : 0",
    "shrui": "{U}(b) < {bits} ? {T}({U}(a) >> b) : 0",
    "shrsi": "{T}(a >> ({U}(b) < {bits} ? b : {bits} - 1))",
    "maxsi": "a > b ? a : b",
    "minsi": "a < b ? a : b",
    "maxui": "{U}(a) > {U}(b) ? a : b",
    "minui": "{U}(a) < {U}(b) ? a : b",
    "cmpi.ult": "{U}(a) < {U}(b)",
    "cmpi.ule": "{U}(a) <= {U}(b)",
    "cmpi.ugt": "{U}(a) > {U}(b)",
    "cmpi.uge": "{U}(a) >= {U}(b)",
    "cmpf.false": "(void)a, (void)b, false",
    "cmpf.true": "(void)a, (void)b, true",
    "cmpf.one": "a < b || a > b",
    "cmpf.ueq": "!(a < b || a > b)",
    "cmpf.ult": "!(a >= b)",
    "cmpf.ule": "!(a > b)",
    "cmpf.ugt": "!(a <= b)",
    "cmpf.uge": "!(a < b)",
    "cmpf.ord": "!__builtin_isunordered(a, b)",
    "cmpf.uno": "__builtin_isunordered(a, b)",
    "negf": "-a",
    "maximumf": "a > b ? a : a < b ? b : a != b ? a + b : __builtin_signbit(a) ? b : a",
    "minimumf": "a < b ? a : a > b ? b : a != b ? a + b : __builtin_signbit(a) ? a : b",
    "maxnumf": "a > b || b != b ? a : b",
    "minnumf": "a < b || b != b ? a : b",
    "fptosi": "a >= -0x1p63 && a < 0x1p63 ? {R}(int64_t(a)) : 0",
    "fptoui": "a > -1 && a < 0x1p64 ? {R}(uint64_t(a)) : 0",
}


def literal(number: Number, element: str) -> str:
    if element == "i1":
        return "true" if number else "false"
    if element in ("f16", "bf16"):
        half = np.array(number, numpy_dtype(element))
        return f"0x{int(half.view(np.uint16)):04x}"
    if element.startswith("i"):
        return f"INT{bits_in(element)}_MIN" if number == -(1 << bits_in(element) - 1) else str(number)
    suffix = "f" if element == "f32" else ""
    if math.isfinite(number):
        return str(np.float32(number) if suffix else float(number)) + suffix
    sign = "-" if math.copysign(1, number) < 0 else ""
    return f'{sign}__builtin_nan{suffix}("")' if math.isnan(number) else f"{sign}__builtin_inf{suffix}()"


def scalar_function(wanted: Signature, operands: Sequence[str], isa: Isa, library: Library) -> str:
    function, source, result = wanted
    type_, result_type, first = SCALAR_TYPES[source], SCALAR_TYPES[result], operands[0]
    # Compilers warn about logic and comparisons whose outcome they can see; in a helper they cannot.
    is_plain = len(set(operands)) == len(operands) and not first.lstrip("-")[0].isdigit()
    if function == "select":
        return "{} ? {} : {}".format(*operands)
    if source == "i1" and function in _LOGIC:
        return (
            f" {_LOGIC[function]} ".join(operands) if is_plain else "false" if function == "xori" else first
        )
    if function in _OPERATORS:
        # `2 ^ 8` looks like a mistaken power to a compiler.
        left = call(type_, first) if function == "xori" and not is_plain else first
        return f"{left} {_OPERATORS[function]} {operands[1]}"
    if function in _RELATIONS and is_plain and source in ("i64", "f32", "f64"):
        return f" {_RELATIONS[function]} ".join(operands)
    if function in _LIBM:
        return call(f"__builtin_{_LIBM[function]}{'f' * (source == 'f32')}", *operands)
    name, types = f"{function.replace('.', '_')}_{source}", [type_] * len(operands)
    if function == "sigmoid":
        exponential = scalar_function(wanted._replace(function="exp"), ["a > 40 ? 40 : a"], isa, library)
        return library.outline(
            name, type_, types, [f"const {type_} e = {exponential};", "return e / (1 + e);"], first
        )
    if function in _HELPERS:
        body = _HELPERS[function].format(T=type_, U=f"u{type_}", R=result_type, bits=bits_in(source))
        name += f"_{result}" * function.startswith("fpto")
        return library.outline(name, result_type, types, body, *operands)
    return _cast(wanted, first, isa, library)


def _cast(wanted: Signature, operand: str, isa: Isa, library: Library) -> str:
    function, source, result = wanted
    type_, result_type = SCALAR_TYPES[source], SCALAR_TYPES[result]
    if function == "bitcast" and bits_in(source) > 16 and source != result:
        return f"{library.use('bit_cast')}<{result_type}, {type_}>({operand})"
    if (function, source) == ("extf", "f16"):
        return call("_cvtsh_ss", operand) if "f16c" in isa.features else library.call("f16_to_f32", operand)
    if (function, result) == ("truncf", "f16"):
        if "f16c" in isa.features:
            halves = f"_mm_cvtps_ph(_mm_set1_ps({operand}), _MM_FROUND_TO_NEAREST_INT)"
            return f"uint16_t(_mm_cvtsi128_si32({halves}))"
        return library.call("f32_to_f16", operand)
    return call(result_type, call(f"u{type_}", operand) if function in ("extui", "uitofp") else operand)
