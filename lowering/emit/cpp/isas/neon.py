"""The intrinsics of AArch64. Integers are held unsigned, since compilers take signed lanes never to wrap."""

from collections.abc import Sequence

from tilewright.lowering.emit.cpp.isas.picks import Picks, byte_origins, matches
from tilewright.lowering.emit.cpp.isas.table import Intrinsics, zipped_rows
from tilewright.lowering.emit.cpp.registers import SCALAR_TYPES, Lanes, Operand, call
from tilewright.passes.vec.native import VECTOR_MATH, Signature

_ONE_INTRINSIC = {
    "addf": "add", "subf": "sub", "mulf": "mul", "divf": "div", "sqrt": "sqrt", "negf": "neg", "absf": "abs",
    "maximumf": "max", "minimumf": "min", "floor": "rndm", "ceil": "rndp", "trunc": "rnd",
    "roundeven": "rndn", "addi": "add", "subi": "sub", "muli": "mul", "andi": "and", "ori": "orr",
    "xori": "eor", "maxui": "max", "minui": "min",
}  # fmt: skip
_ON_SIGNED = {"absi": "abs", "maxsi": "max", "minsi": "min"}
_OPPOSITES = {
    "ne": "eq", "ueq": "one", "une": "oeq", "ugt": "ole", "uge": "olt", "ult": "oge", "ule": "ogt",
    "uno": "ord", "true": "false",
}  # fmt: skip
_KINDS = {"f": "float", "s": "int", "u": "uint"}


class Register(Lanes):
    """Always a whole Q register. A shorter vector sits in its low lanes."""

    @property
    def suffix(self) -> str:
        return self.element if self.element in ("f32", "f64") else f"u{self.lane_bits}"

    @property
    def signed(self) -> str:
        return f"s{self.lane_bits}"

    @property
    def ctype(self) -> str:
        return _ctype(self.suffix)

    def intrinsic(self, name: str, *arguments: object) -> str:
        return call(f"v{name}q_{self.suffix}", *arguments)

    def on_signed(self, name: str, *arguments: object) -> str:
        return call(f"v{name}q_{self.signed}", *(call(_ctype(self.signed), x) for x in arguments))

    def filled(self, value: object) -> str:
        return call(f"vdupq_n_{self.suffix}", call(_lane_type(self.suffix), value))


def _lane_type(suffix: str) -> str:
    return f"{_KINDS[suffix[0]]}{suffix[1:]}_t"


def _ctype(suffix: str) -> str:
    return f"{_KINDS[suffix[0]]}{suffix[1:]}x{128 // int(suffix[1:])}_t"


class Neon(Intrinsics[Register]):
    vector_type = Register
    helpers = ("layer_neon.h", "math.h")
    matrix_units = "matrix_units_neon.h"
    stores_by_count = True

    # Functions

    def function(self, wanted: Signature, operands: Sequence[Operand], source: Register) -> str:
        function, result = wanted.function, source.of(wanted.result)
        kind, _, predicate = function.partition(".")
        if predicate:
            return self._outlined(function, result, source, _compared(kind, predicate, source), operands)
        if function == "bitcast":
            return call(result.ctype, *operands)
        if source != result:
            return _converted(function, operands[0].text, source, result)
        if function in VECTOR_MATH.get(source.element, ()):
            return self.library.call(function + "_f64" * (source.element == "f64"), *operands)
        if function in ("shli", "shrui", "shrsi"):
            return self._shifted(function, operands, source)
        if function in _ON_SIGNED:
            return call(source.ctype, source.on_signed(_ON_SIGNED[function], *operands))
        match function:
            case "select":
                return source.intrinsic("bsl", *operands)
            case "fma":
                return source.intrinsic("fma", operands[2], *operands[:2])
            case "copysign":
                sign = call(source.of("i1").ctype, source.filled("-0.0"))
                return source.intrinsic("bsl", sign, *reversed(operands))
            case "maxnumf" | "minnumf":
                # These pass over only a quiet NaN.
                quiet = (source.intrinsic("max", x, x) for x in "ab")
                return self._outlined(
                    function, source, source, source.intrinsic(f"{function[:3]}nm", *quiet), operands
                )
            case "muli" if source.lane_bits == 64:
                return "{} * {}".format(*operands)
        return source.intrinsic(_ONE_INTRINSIC[function], *operands)

    def _outlined(
        self, function: str, result: Register, source: Register, body: str, operands: Sequence[Operand]
    ) -> str:
        name, types = f"{function.replace('.', '_')}_{source.tag}", [f"[[maybe_unused]] {source.ctype}"] * 2
        return self.library.outline(name, result.ctype, types, body, *map(str, operands))

    def _shifted(self, function: str, operands: Sequence[Operand], vector: Register) -> str:
        """There is only a left shift by lanes. It reads the low byte of the amount, with its sign."""
        width, amount = vector.lane_bits, operands[1].constant
        if function != "shrsi" and amount in range(1, width):
            return call(f"v{function[:3]}q_n_{vector.suffix}", operands[0], amount)
        most = vector.filled(width)
        steps = call(
            _ctype(vector.signed), vector.intrinsic("bsl", vector.intrinsic("clt", "b", most), "b", most)
        )
        steps = steps if function == "shli" else call(f"vnegq_{vector.signed}", steps)
        shifted = (vector.on_signed if function == "shrsi" else vector.intrinsic)("shl", "a", steps)
        return self._outlined(function, vector, vector, call(vector.ctype, shifted), operands)

    def extremum(self, kind: str, operands: Sequence[Operand], vector: Register) -> str:
        return vector.intrinsic(
            "bsl", vector.intrinsic("cgt" if kind == "max" else "clt", *operands), *operands
        )

    # Lanes and masks

    def splat(self, operand: Operand, vector: Register) -> str:
        return vector.filled(f"-int({operand})" if vector.is_mask else operand)

    def iota(self, vector: Register) -> str:
        return f"{vector.ctype}{{{', '.join(map(str, range(vector.lanes)))}}}"

    def first_lanes(self, count: Operand, mask: Register) -> str:
        limit = mask.filled(f"a >= {mask.lanes} ? {mask.lanes} : a > 0 ? a : 0")
        body = mask.intrinsic("clt", self.iota(mask), limit)
        return self.library.outline(f"first_of_{mask.lanes}", mask.ctype, ["int64_t"], body, count.text)

    def any_lane(self, operand: str, mask: Register) -> str:
        return f"vmaxvq_u8(uint8x16_t({operand})) != 0"

    def extract(self, operand: str, vector: Register, lane: int) -> str:
        return call(SCALAR_TYPES[vector.element], call(f"vgetq_lane_{vector.suffix}", operand, lane))

    def shuffle(self, operands: Sequence[str], source: Register, picks: Picks) -> str:
        result, origins = source._replace(lanes=len(picks)), byte_origins(source, picks)
        if matches(origins, range(len(origins))):
            return call(result.ctype, operands[0])
        if source.bits == result.bits == 128 and source == result:
            for name, pattern in _fixed_shuffles(source.lanes):
                if matches(picks, [pick % (source.lanes * len(operands)) for pick in pattern]):
                    return source.intrinsic(name, operands[0], operands[-1])
        tables = [call("uint8x16_t", x) for x in operands]
        table = tables[0] if len(tables) == 1 else f"uint8x16x2_t{{{{{', '.join(tables)}}}}}"
        indices = ", ".join(str(origin % 256) for origin in origins)
        # The parentheses hide the commas, where intrinsics are macros.
        return call(result.ctype, call(f"vqtbl{len(tables)}q_u8", f"({table})", f"(uint8x16_t{{{indices}}})"))

    def transpose(self, size: int, lane_bits: int) -> list[str]:
        suffix = f"u{lane_bits}"
        rows = [f"r[{row}]" for row in range(size)]
        lines = [f"{_ctype(suffix)} r[{size}], t[{size}];"]
        lines += [
            f"{name} = {_ctype(suffix)}(vld1q_u8((const uint8_t*)(source + {row} * source_stride)));"
            for row, name in enumerate(rows)
        ]
        rows = zipped_rows(rows, (f"vzip1q_{suffix}", f"vzip2q_{suffix}"), lines)
        return lines + [
            f"vst1q_u8((uint8_t*)(target + {row} * target_stride), uint8x16_t({name}));"
            for row, name in enumerate(rows)
        ]

    # Memory. No access takes a mask, so helpers test the lanes one by one unless all are on.

    def load(self, address: str, mask: str | None, vector: Register) -> str:
        if vector.is_mask:
            return _bytes_to_mask(self.load(address, mask, vector.of("i8")), vector)
        if mask is not None:
            return call(f"{self.library.use('load_where')}<{vector.ctype}>", address, mask)
        if vector.bits < 128:
            return call(f"{self.library.use('load_bytes')}<{vector.ctype}, {vector.bits // 8}>", address)
        return call(f"vld1q_{vector.suffix}", f"(const {_lane_type(vector.suffix)}*)({address})")

    def store(self, value: str, address: str, mask: str | None, vector: Register) -> str:
        value, vector = _in_memory(value, vector)
        if mask is not None:
            return self.library.call("store_where", address, mask, value)
        if vector.bits < 128:
            return call(f"{self.library.use('store_low')}<{vector.bits // 8}>", address, value)
        return call(f"vst1q_{vector.suffix}", f"({_lane_type(vector.suffix)}*)({address})", value)

    def store_first(self, value: str, address: str, count: str, vector: Register) -> str:
        value, vector = _in_memory(value, vector)
        return call(
            f"{self.library.use('store_first')}<{vector.lanes}>", address, count, f"uint8x16_t({value})"
        )

    def gather(self, address: str, offsets: str, steps: Register, mask: str | None, vector: Register) -> str:
        if vector.is_mask:
            return _bytes_to_mask(self.gather(address, offsets, steps, mask, vector.of("i8")), vector)
        helper = f"{self.library.use('gather_where')}<{vector.ctype}>"
        return call(helper, address, mask or vector.of("i1").filled(-1), call(_ctype(steps.signed), offsets))

    def scatter(
        self, value: str, address: str, offsets: str, steps: Register, mask: str | None, vector: Register
    ) -> str:
        places, active = call(_ctype(steps.signed), offsets), mask or vector.of("i1").filled(-1)
        return self.library.call("scatter_where", address, active, places, _in_memory(value, vector)[0])


def _compared(kind: str, predicate: str, source: Register) -> str:
    """Of `a` and `b`."""
    mask = source.of("i1")
    if predicate == "ne" or (kind == "cmpf" and predicate in _OPPOSITES):
        return mask.intrinsic("eor", _compared(kind, _OPPOSITES[predicate], source), mask.filled(-1))
    match predicate:
        case "false":
            return mask.filled(0)
        case "one":
            return mask.intrinsic("orr", *(source.intrinsic(test, "a", "b") for test in ("cgt", "clt")))
        case "ord":
            return mask.intrinsic("and", *(source.intrinsic("ceq", x, x) for x in "ab"))
    return (source.on_signed if predicate[0] == "s" else source.intrinsic)(f"c{predicate[-2:]}", "a", "b")


def _resized(text: str, bits: int, wanted: int, sign: str = "u") -> str:
    """Extends the low lanes or truncates all, by a factor of 2 at a time."""
    while bits < wanted:
        low = call(f"vget_low_{sign}{bits}", call(_ctype(f"{sign}{bits}"), text))
        text, bits = call(f"vmovl_{sign}{bits}", low), 2 * bits
    while bits > wanted:
        bits //= 2
        text = call(f"vuzp1q_u{bits}", call(_ctype(f"u{bits}"), text), f"vdupq_n_u{bits}(0)")
    return call(_ctype(f"{sign}{bits}"), text)


def _converted(function: str, x: str, source: Register, result: Register) -> str:
    had, wanted = source.lane_bits, result.lane_bits
    match function:
        case "extf" if had == 16:
            return f"vcvt_f32_f16(float16x4_t(vget_low_u16({x})))"
        case "extf":
            return f"vcvt_f64_f32(vget_low_f32({x}))"
        case "truncf" if wanted == 16:
            return f"vcombine_u16(uint16x4_t(vcvt_f16_f32({x})), uint16x4_t{{}})"
        case "truncf":
            return f"vcombine_f32(vcvt_f32_f64({x}), float32x2_t{{}})"
        case "sitofp":
            return call(f"vcvtq_f{wanted}_s{wanted}", _resized(x, had, wanted, "s"))
        case "fptosi":
            return _resized(call(f"vcvtq_s{had}_f{had}", x), had, wanted)
    return call(result.ctype, _resized(x, had, wanted, "s" if function == "extsi" else "u"))


def _bytes_to_mask(text: str, mask: Register) -> str:
    return mask.intrinsic("cgt", _resized(text, 8, mask.lane_bits), mask.filled(0))


def _in_memory(value: str, vector: Register) -> tuple[str, Register]:
    """A mask is stored as bytes of 0 or 1."""
    if not vector.is_mask:
        return value, vector
    return call("vshrq_n_u8", _resized(value, vector.lane_bits, 8), 7), vector.of("i8")


def _fixed_shuffles(lanes: int) -> list[tuple[str, Picks]]:
    zipped = [lane + side for lane in range(lanes) for side in (0, lanes)]
    evens, odds = range(0, 2 * lanes, 2), range(1, 2 * lanes, 2)
    return [("zip1", zipped[:lanes]), ("zip2", zipped[lanes:]), ("uzp1", evens), ("uzp2", odds)]
