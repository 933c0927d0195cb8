"""What AVX2 and AVX-512 spell alike."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

from tilewright.lowering.emit.cpp.isas.picks import Picks, byte_origins, grouped, immediate, matches
from tilewright.lowering.emit.cpp.isas.table import Intrinsics
from tilewright.lowering.emit.cpp.isas.x86_registers import Register, Vector
from tilewright.lowering.emit.cpp.isas.x86_transpose import in_registers
from tilewright.lowering.emit.cpp.registers import SCALAR_TYPES, Operand, call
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
_SIGN_FUNCTIONS = {
    "negf": "return {p}_xor_{s}(a, {p}_set1_{s}(-0.0));",
    "absf": "return {p}_andnot_{s}({p}_set1_{s}(-0.0), a);",
    "copysign": "const auto sign = {p}_set1_{s}(-0.0);\n"
    "return {p}_or_{s}({p}_andnot_{s}(sign, a), {p}_and_{s}(sign, b));",
}


def is_positive_zero(operand: Operand) -> bool:
    return operand.constant == 0 and math.copysign(1, operand.constant) > 0


class X86(Intrinsics[Vector]):
    vector_type = Vector
    rounding: ClassVar[str]
    sequences: ClassVar[Mapping[str, str]]
    """Templates for the bodies of helpers, by function, or by function and element as in `muli_i64`."""

    # Functions

    def function(self, wanted: Signature, operands: Sequence[Operand], source: Vector) -> str:
        function, result = wanted.function, source.of(wanted.result)
        texts, (kind, _, predicate) = [operand.text for operand in operands], function.partition(".")
        if function == "select":
            return self.select(source, *operands)
        if kind == "cmpf":
            return self.compare_floats(f"_CMP_{_FLOAT_PREDICATES[predicate]}", source, *texts)
        if kind == "cmpi":
            return self.compare_integers(predicate, source, *texts)
        if function == "bitcast":
            return texts[0] if source.is_mask else source.register.converted(texts[0], result.register)
        if source != result:
            return self.convert(function, texts[0], source, result)
        if function in VECTOR_MATH.get(source.element, ()):
            return self.library.call(function + "_f64" * (source.element == "f64"), *texts)
        if function in _ROUNDINGS:
            mode = f"_MM_FROUND_TO_{_ROUNDINGS[function]} | _MM_FROUND_NO_EXC"
            return source.intrinsic(self.rounding, *texts, mode)
        if (text := _with_constant(function, operands, source)) is not None:
            return text
        own = self.sequences.get(function) or self.sequences.get(f"{function}_{source.element}")
        if (sequence := own or _SIGN_FUNCTIONS.get(function)) is not None:
            body, types = _spelled(sequence, source).splitlines(), [source.ctype] * len(operands)
            return self.library.outline(f"{function}_{source.tag}", result.ctype, types, body, *texts)
        return call(_spelled(_ONE_INTRINSIC[function], source), *texts)

    def extremum(self, kind: str, operands: Sequence[Operand], vector: Vector) -> str:
        return vector.intrinsic(kind, *operands)

    def convert(self, function: str, operand: str, source: Vector, result: Vector) -> str:
        origin, target = ("ph" if vector.element == "f16" else vector.suffix for vector in (source, result))
        if function in ("extui", "uitofp"):
            origin = origin.replace("epi", "epu")
        elif function == "fptoui":
            target = target.replace("epi", "epu")
        rounding = ["_MM_FROUND_TO_NEAREST_INT"] if target == "ph" else []
        verb = "cvtt" if function.startswith("fpto") else "cvt"
        return call(f"_mm{source.isa.bits}_{verb}{origin}_{target}", operand, *rounding)

    @abstractmethod
    def select(self, vector: Vector, mask: Operand, chosen: Operand, other: Operand) -> str: ...

    @abstractmethod
    def compare_floats(self, code: str, source: Vector, left: str, right: str) -> str: ...

    @abstractmethod
    def compare_integers(self, predicate: str, source: Vector, left: str, right: str) -> str: ...

    # Lanes and masks

    def splat(self, operand: Operand, vector: Vector) -> str:
        if vector.is_mask:
            ones = f"-int({operand})" if operand.constant is None else -operand.constant
            return self.fill_mask(str(ones), vector)
        is_half = vector.element in ("f16", "bf16")
        return call(_setter("set1", vector), call("int16_t", operand) if is_half else operand)

    def iota(self, vector: Vector) -> str:
        return call(_setter("setr", vector), *range(vector.lanes))

    def extract(self, operand: str, vector: Vector, lane: int) -> str:
        if vector.is_mask:
            return f"({self.mask_bits(operand, vector)} >> {lane} & 1) != 0"
        if lane == 0 and vector.register.kind != "si":
            scalar = "ss_f32" if vector.element == "f32" else "sd_f64"
            return call(f"{vector.register.prefix}_cvt{scalar}", operand)
        return f"{self.library.use('lane')}<{SCALAR_TYPES[vector.element]}>({operand}, {lane})"

    @abstractmethod
    def fill_mask(self, ones: str, mask: Vector) -> str:
        """`ones` is an int that is 0 or -1."""

    @abstractmethod
    def mask_bits(self, operand: str, mask: Vector) -> str:
        """An integer with one bit per lane."""

    @abstractmethod
    def bytes_to_mask(self, text: str, mask: Vector) -> str: ...

    @abstractmethod
    def mask_to_bytes(self, text: str, mask: Vector) -> str: ...

    # Shuffles

    def shuffle(self, operands: Sequence[str], source: Vector, picks: Picks) -> str:
        result = source._replace(lanes=len(picks))
        return self.move(operands, source, byte_origins(source, picks), result.register)

    def move(self, operands: Sequence[str], source: Vector, origins: Picks, result: Register) -> str:
        """`origins` counts bytes as if each operand filled a whole register."""
        if matches(origins, range(len(origins))):
            return source.register.converted(operands[0], result)
        origins = [*origins, *[-1] * (source.isa.bits // 8 - len(origins))]
        words = grouped(origins, 4)
        working = Register(source.isa.bits, "si" if words is None else "ps")
        operands = [source.register.converted(operand, working) for operand in operands]
        if words is None:
            return working.converted(self.move_bytes(operands, origins), result)
        moved = self.move_within_blocks(operands, words) or self.move_words(operands, words)
        return working.converted(moved, result)

    def move_within_blocks(self, operands: Sequence[str], words: Picks) -> str | None:
        """One-cycle shuffles: blends, and those that treat every 128-bit block alike."""
        lanes, first, last = len(words), operands[0], operands[-1]
        if all(word < 0 or word % lanes == lane for lane, word in enumerate(words)):
            return self.blend(first, last, immediate([word >= lanes for word in words], 1))
        if any(word >= 0 and word % lanes // 4 != lane // 4 for lane, word in enumerate(words)):
            return None
        within = [word if word < 0 else word - lane // 4 * 4 for lane, word in enumerate(words)]
        pattern = [max(within[place::4]) for place in range(4)]
        if not matches(within, pattern * (lanes // 4)):
            return None
        if max(pattern) < lanes:
            return call(f"_mm{32 * lanes}_permute_ps", first, immediate(pattern, 2))
        if max(pattern[:2]) < lanes and all(word < 0 or word >= lanes for word in pattern[2:]):
            return call(f"_mm{32 * lanes}_shuffle_ps", first, last, immediate(pattern, 2))
        return None

    def transpose(self, size: int, lane_bits: int) -> list[str]:
        return in_registers(size, lane_bits)

    @abstractmethod
    def blend(self, first: str, second: str, bits: str) -> str: ...

    @abstractmethod
    def move_words(self, operands: Sequence[str], words: Picks) -> str: ...

    @abstractmethod
    def move_bytes(self, operands: Sequence[str], origins: Picks) -> str: ...

    # Memory. Where the ISA has no form for an access, a helper visits each lane.

    def load(self, address: str, mask: str | None, vector: Vector) -> str:
        if vector.is_mask:
            return self.bytes_to_mask(self.load(address, mask, vector.of("i8")), vector)
        register = vector.register
        if mask is not None:
            return self.load_masked(address, mask, vector)
        if vector.bits < 128:
            low = f"{self.library.use('load_low')}<{vector.bits // 8}>({address})"
            return register._replace(kind="si").converted(low, register)
        pointer = f"(const {register.ctype}*)({address})" if register.kind == "si" else address
        return call(f"{register.prefix}_loadu_{register.whole}", pointer)

    def store(self, value: str, address: str, mask: str | None, vector: Vector) -> str:
        if vector.is_mask:
            return self.store(self.mask_to_bytes(value, vector), address, mask, vector.of("i8"))
        register = vector.register
        if mask is not None:
            return self.store_masked(value, address, mask, vector)
        if vector.bits < 128:
            return f"{self.library.use('store_low')}<{vector.bits // 8}>({address}, {value})"
        pointer = f"({register.ctype}*)({address})" if register.kind == "si" else address
        return call(f"{register.prefix}_storeu_{register.whole}", pointer, value)

    def gather(self, address: str, offsets: str, steps: Vector, mask: str | None, vector: Vector) -> str:
        if vector.is_mask:
            return self.bytes_to_mask(self.gather(address, offsets, steps, mask, vector.of("i8")), vector)
        register = vector.register
        if vector.lane_bits < 32:
            helper = f"{self.library.use('gather_lanes')}<{register.ctype}, {SCALAR_TYPES[steps.element]}>"
            return call(helper, address, self.active(mask, vector), offsets)
        return self.gather_wide(f"{steps.element}gather_{vector.suffix}", address, offsets, mask, vector)

    def scatter(
        self, value: str, address: str, offsets: str, steps: Vector, mask: str | None, vector: Vector
    ) -> str:
        if vector.is_mask:
            return self.scatter(
                self.mask_to_bytes(value, vector), address, offsets, steps, mask, vector.of("i8")
            )
        helper = f"{self.library.use('scatter_lanes')}<{SCALAR_TYPES[steps.element]}>"
        return call(helper, address, self.active(mask, vector), offsets, value)

    def active(self, mask: str | None, vector: Vector) -> str:
        return hex((1 << vector.lanes) - 1) if mask is None else self.mask_bits(mask, vector.of("i1"))

    @abstractmethod
    def load_masked(self, address: str, mask: str, vector: Vector) -> str: ...

    @abstractmethod
    def store_masked(self, value: str, address: str, mask: str, vector: Vector) -> str: ...

    @abstractmethod
    def gather_wide(self, name: str, address: str, offsets: str, mask: str | None, vector: Vector) -> str: ...


def _spelled(template: str, vector: Vector) -> str:
    register = vector.register
    return template.format(p=register.prefix, s=vector.suffix, u=f"epu{vector.lane_bits}", w=register.whole)


def _setter(name: str, vector: Vector) -> str:
    is_odd = vector.suffix == "epi64" and vector.register.bits < 512
    return f"{vector.register.prefix}_{name}_{vector.suffix}" + "x" * is_odd


def _with_constant(function: str, operands: Sequence[Operand], vector: Vector) -> str | None:
    """The cheaper forms that a constant operand allows."""
    last = operands[-1].constant
    if function in ("maximumf", "minimumf", "maxnumf", "minnumf"):
        return _clamp(function, operands, vector)
    if function == "copysign" and (last or 0) < 0:
        return vector.intrinsic("or", operands[0], vector.intrinsic("set1", "-0.0"))
    if function in _CONSTANT_SHIFTS and last in range(vector.lane_bits):
        return vector.intrinsic(_CONSTANT_SHIFTS[function], operands[0], last)
    return None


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
