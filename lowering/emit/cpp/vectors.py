"""Tables from an elementwise function and a legal vector type to intrinsics."""

import math
from collections.abc import Sequence

from tilewright.lowering.emit.cpp.library import Library
from tilewright.lowering.emit.cpp.registers import SCALAR_TYPES, Operand, Vector, call
from tilewright.lowering.emit.cpp.shuffles import truncate
from tilewright.passes.vec.native import VECTOR_MATH, Signature

# In templates, p is the prefix, s the suffix, u the unsigned suffix and w the whole-register suffix.
_ONE_INTRINSIC = {
    "addf": "{p}_add_{s}", "subf": "{p}_sub_{s}", "mulf": "{p}_mul_{s}", "divf": "{p}_div_{s}",
    "fma": "{p}_fmadd_{s}", "sqrt": "{p}_sqrt_{s}",
    "addi": "{p}_add_{s}", "subi": "{p}_sub_{s}", "muli": "{p}_mullo_{s}", "absi": "{p}_abs_{s}",
    "andi": "{p}_and_{w}", "ori": "{p}_or_{w}", "xori": "{p}_xor_{w}",
    "shli": "{p}_sllv_{s}", "shrui": "{p}_srlv_{s}", "shrsi": "{p}_srav_{s}",
    "maxsi": "{p}_max_{s}", "minsi": "{p}_min_{s}", "maxui": "{p}_max_{u}", "minui": "{p}_min_{u}",
}  # fmt: skip
_CONSTANT_SHIFTS = {"shli": "slli", "shrui": "srli", "shrsi": "srai"}
_ROUNDINGS = {"floor": "NEG_INF", "ceil": "POS_INF", "trunc": "ZERO", "roundeven": "NEAREST_INT"}
_FLOAT_PREDICATES = {
    "false": "FALSE_OQ", "oeq": "EQ_OQ", "ogt": "GT_OQ", "oge": "GE_OQ", "olt": "LT_OQ", "ole": "LE_OQ",
    "one": "NEQ_OQ", "ord": "ORD_Q", "ueq": "EQ_UQ", "ugt": "NLE_UQ", "uge": "NLT_UQ", "ult": "NGE_UQ",
    "ule": "NGT_UQ", "une": "NEQ_UQ", "uno": "UNORD_Q", "true": "TRUE_UQ",
}  # fmt: skip

# Bodies of helpers. On a tie or a NaN, x86 min and max return their second operand.
_SIGN_FUNCTIONS = {
    "negf": "return {p}_xor_{s}(a, {p}_set1_{s}(-0.0));",
    "absf": "return {p}_andnot_{s}({p}_set1_{s}(-0.0), a);",
    "copysign": "const auto sign = {p}_set1_{s}(-0.0);\n"
    "return {p}_or_{s}({p}_andnot_{s}(sign, a), {p}_and_{s}(sign, b));",
}
# `range` orders zeros but skips a NaN, so those lanes are filled in under a mask.
_RANGE = (
    "const auto ordered = {p}_cmp_{s}_mask(a, b, _CMP_ORD_Q);\n"
    'return {p}_mask_range_{s}({p}_set1_{s}(__builtin_nan("")), ordered, a, b, %d);'
)
_SEQUENCES = {
    "avx2": {
        **_SIGN_FUNCTIONS,
        "maximumf": "const auto wrong_sign = {p}_andnot_{s}(b, {p}_set1_{s}(-0.0));\n"
        "const auto larger = {p}_andnot_{s}(wrong_sign, {p}_max_{s}(b, a));\n"
        "return {p}_or_{s}(larger, {p}_cmp_{s}(b, b, _CMP_UNORD_Q));",
        "minimumf": "return {p}_or_{s}({p}_min_{s}(a, b), {p}_min_{s}(b, a));",
        "maxnumf": "return {p}_blendv_{s}({p}_max_{s}(a, b), a, {p}_cmp_{s}(b, b, _CMP_UNORD_Q));",
        "minnumf": "return {p}_blendv_{s}({p}_min_{s}(a, b), a, {p}_cmp_{s}(b, b, _CMP_UNORD_Q));",
    },
    "avx512": {
        **_SIGN_FUNCTIONS,
        "maximumf": _RANGE % 5,
        "minimumf": _RANGE % 4,
        "maxnumf": "return {p}_mask_max_{s}(a, {p}_cmp_{s}_mask(b, b, _CMP_ORD_Q), a, b);",
        "minnumf": "return {p}_mask_min_{s}(a, {p}_cmp_{s}_mask(b, b, _CMP_ORD_Q), a, b);",
    },
}
_MULTIPLY_I64_AVX2 = (
    "const __m256i cross = _mm256_add_epi64(_mm256_mul_epu32(_mm256_srli_epi64(a, 32), b),",
    "                                       _mm256_mul_epu32(a, _mm256_srli_epi64(b, 32)));",
    "return _mm256_add_epi64(_mm256_mul_epu32(a, b), _mm256_slli_epi64(cross, 32));",
)


def _spelled(template: str, vector: Vector) -> str:
    register = vector.register
    return template.format(p=register.prefix, s=vector.suffix, u=f"epu{vector.lane_bits}", w=register.whole)


def vector_function(wanted: Signature, operands: Sequence[Operand], source: Vector, library: Library) -> str:
    """`source` is the type of the last operand."""
    function, result = wanted.function, source.of(wanted.result)
    texts, types = [operand.text for operand in operands], [source.ctype] * len(operands)
    name = f"{function}_{source.tag}"
    if function == "select":
        return _select(source, *operands)
    if function.startswith("cmp"):
        return _compare(function, source, *texts)
    if function == "bitcast":
        return texts[0] if source.is_mask else source.register.converted(texts[0], result.register)
    if source != result:
        return _convert(function, texts[0], source, result)
    if source.in_mask_register:
        return call(f"_k{function[:-1]}_mask{source.lanes}", *texts)
    if function in VECTOR_MATH.get(source.element, ()):
        return library.call(function + "_f64" * (source.element == "f64"), *texts)
    if function in _ROUNDINGS:
        instruction = "roundscale" if source.isa.name == "avx512" else "round"
        return source.intrinsic(
            instruction, *texts, f"_MM_FROUND_TO_{_ROUNDINGS[function]} | _MM_FROUND_NO_EXC"
        )
    if function in ("maximumf", "minimumf", "maxnumf", "minnumf") and (
        text := _clamp(function, operands, source)
    ):
        return text
    if function == "copysign" and (operands[1].constant or 0) < 0:
        return source.intrinsic("or", texts[0], source.intrinsic("set1", "-0.0"))
    if function in _SEQUENCES[source.isa.name]:
        body = _spelled(_SEQUENCES[source.isa.name][function], source).splitlines()
        return library.outline(name, result.ctype, types, body, *texts)
    if (function, source.element, source.isa.name) == ("muli", "i64", "avx2"):
        return library.outline(name, result.ctype, types, _MULTIPLY_I64_AVX2, *texts)
    if function in _CONSTANT_SHIFTS and operands[1].constant in range(source.lane_bits):
        return source.intrinsic(_CONSTANT_SHIFTS[function], texts[0], operands[1].constant)
    return call(_spelled(_ONE_INTRINSIC[function], source), *texts)


def _clamp(function: str, operands: Sequence[Operand], vector: Vector) -> str | None:
    """A maximum or minimum with a constant needs little or no care for NaN and zeros."""
    for limit, x in (operands, operands[::-1]):
        if limit.constant is None or math.isnan(limit.constant):
            continue
        if "num" in function:
            return vector.intrinsic(function[:3], x, limit)
        clamped = vector.intrinsic(function[:3], limit, x)
        if limit.constant != 0 or (math.copysign(1, limit.constant) < 0) == (function == "maximumf"):
            return clamped
        if function == "maximumf":
            return vector.intrinsic("andnot", vector.intrinsic("set1", "-0.0"), clamped)
    return None


def _select(vector: Vector, mask: Operand, chosen: Operand, other: Operand) -> str:
    register = vector.register
    is_zero = [x.constant == 0 and math.copysign(1, x.constant) > 0 for x in (chosen, other)]
    if vector.isa.name == "avx512":
        if is_zero[1]:
            return vector.intrinsic("maskz_mov", mask, chosen)
        return vector.intrinsic("mask_blend", mask, other, chosen)
    bits = vector.of("i1").register.converted(mask.text, register)
    if is_zero[1]:
        is_all_ones = vector.element.startswith("i") and chosen.constant == -1
        return bits if is_all_ones else call(f"_mm256_and_{register.whole}", bits, chosen)
    if is_zero[0]:
        return call(f"_mm256_andnot_{register.whole}", bits, other)
    return call("_mm256_blendv_" + ("epi8" if register.kind == "si" else register.kind), other, chosen, bits)


def _compare(function: str, source: Vector, left: str, right: str) -> str:
    kind, _, predicate = function.partition(".")
    if kind == "cmpf":
        code = f"_CMP_{_FLOAT_PREDICATES[predicate]}"
        if source.isa.name == "avx512":
            return call(f"_mm512_cmp_{source.suffix}_mask", left, right, code)
        return source.register.converted(source.intrinsic("cmp", left, right, code), source.of("i1").register)
    if source.isa.name == "avx512":
        relation = "neq" if predicate == "ne" else predicate[-2:]
        return call(
            f"_mm512_cmp{relation}_ep{'u' if predicate[0] == 'u' else 'i'}{source.lane_bits}_mask",
            left,
            right,
        )
    if predicate == "slt":
        left, right = right, left
    return source.intrinsic("cmpeq" if predicate == "eq" else "cmpgt", left, right)


def _convert(function: str, operand: str, source: Vector, result: Vector) -> str:
    if function == "trunci" and source.isa.name == "avx2":
        return truncate(operand, source, result)
    names = {"f16": "ph"}
    origin, target = (names.get(vector.element, vector.suffix) for vector in (source, result))
    if function in ("extui", "uitofp"):
        origin = origin.replace("epi", "epu")
    elif function == "fptoui":
        target = target.replace("epi", "epu")
    rounding = ["_MM_FROUND_TO_NEAREST_INT"] if target == "ph" else []
    verb = "cvtt" if function.startswith("fpto") else "cvt"
    return call(f"_mm{source.isa.bits}_{verb}{origin}_{target}", operand, *rounding)


def splat(operand: Operand, vector: Vector) -> str:
    if vector.is_mask:
        ones = f"-int({operand})" if operand.constant is None else -operand.constant
        return call(vector.ctype if vector.in_mask_register else "_mm256_set1_epi32", ones)
    suffix = "epi64x" if vector.suffix == "epi64" and vector.register.bits < 512 else vector.suffix
    is_half = vector.element in ("f16", "bf16")
    return call(f"{vector.register.prefix}_set1_{suffix}", call("int16_t", operand) if is_half else operand)


def iota(vector: Vector) -> str:
    suffix = "epi64x" if vector.suffix == "epi64" and vector.isa.bits < 512 else vector.suffix
    return call(f"{vector.register.prefix}_setr_{suffix}", *range(vector.lanes))


def first_lanes(count: Operand, mask: Vector, library: Library) -> str:
    lanes = mask.lanes
    if mask.in_mask_register:
        if count.constant is not None:
            return call(mask.ctype, hex((1 << min(max(int(count.constant), 0), lanes)) - 1))
        body = f"{mask.ctype}(a >= {lanes} ? ~0ull : a > 0 ? (1ull << a) - 1 : 0)"
    else:
        # Comparing narrower lanes works too, as long as they hold the number of the lane that they are in.
        width = min(mask.lane_bits, 32)
        numbers = call(f"_mm256_setr_epi{width}", *(n * width // mask.lane_bits for n in range(256 // width)))
        limit = f"_mm256_set1_epi{width}(int{width}_t(a >= {lanes} ? {lanes} : a > 0 ? a : 0))"
        body = call(f"_mm256_cmpgt_epi{width}", limit, numbers)
    return library.outline(f"first_of_{lanes}", mask.ctype, ["int64_t"], body, count.text)


def mask_bits(operand: str, mask: Vector) -> str:
    """An integer with one bit per lane."""
    if mask.in_mask_register:
        return operand
    if mask.lanes == 32:
        return f"uint32_t(_mm256_movemask_epi8({operand}))"
    if mask.lanes == 16:
        packed = f"_mm256_permute4x64_epi64(_mm256_packs_epi16({operand}, _mm256_setzero_si256()), 0xd8)"
        return f"uint32_t(_mm256_movemask_epi8({packed}))"
    floats = mask.of(f"f{mask.lane_bits}")
    return call("uint32_t", floats.intrinsic("movemask", mask.register.converted(operand, floats.register)))


def any_lane(operand: str, mask: Vector) -> str:
    return f"{operand} != 0" if mask.in_mask_register else f"_mm256_movemask_epi8({operand}) != 0"


def extract(operand: str, vector: Vector, lane: int, library: Library) -> str:
    if vector.is_mask:
        return f"({mask_bits(operand, vector)} >> {lane} & 1) != 0"
    if lane == 0 and vector.register.kind != "si":
        scalar = "ss_f32" if vector.element == "f32" else "sd_f64"
        return call(f"{vector.register.prefix}_cvt{scalar}", operand)
    return f"{library.use('lane')}<{SCALAR_TYPES[vector.element]}>({operand}, {lane})"
