"""Replaces the functions that an ISA lacks with equivalent sequences, or else applies them lane by lane.

The rules hold for scalars and for vectors of any length, and may use functions that need expanding in turn.
"""

import math
from collections.abc import Sequence

from xdsl.dialects.builtin import VectorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, OpResult, SSAValue

from tilewright.dialects import vec
from tilewright.dialects.building.builder import Builder, result_element
from tilewright.dialects.common.custom import CustomOp
from tilewright.dialects.common.nodes import walk
from tilewright.dialects.common.scalar import (
    DIVISIONS,
    ELEMENT_TYPES,
    TRANSCENDENTALS,
    Number,
    bit_width,
    constant_of,
    definition,
    element_type,
    function_of,
    index,
    signed_range,
)
from tilewright.dialects.common.syntax import is_power_of_two
from tilewright.passes.edits.rewriting import replace
from tilewright.passes.vec.native import (
    Signature,
    bits_in,
    has_scalar_form,
    has_vector_form,
    signature,
    signature_of,
    vector_text,
)
from tilewright.targets.cpu import Isa

_SIGNED = frozenset(
    (
        "divsi", "remsi", "floordivsi", "shrsi", "maxsi", "minsi", "absi",
        "cmpi.slt", "cmpi.sle", "cmpi.sgt", "cmpi.sge",
    )
)  # fmt: skip
_ON_BITS = {
    "addi": "xori",
    "subi": "xori",
    "muli": "andi",
    "maxui": "ori",
    "minui": "andi",
    "cmpi.ne": "xori",
}
_OPPOSITES = {"ne": "eq", "sle": "sgt", "sge": "slt"}
_CHOICES = {"maxsi": "cmpi.sgt", "minsi": "cmpi.slt", "maxui": "cmpi.ugt", "minui": "cmpi.ult"}
_ADDRESS_ARITHMETIC = ("addi", "subi", "muli")


def uniform_constant(value: SSAValue) -> Number | None:
    """The value of a constant, or of a splat of one."""
    if type(value) is OpResult and type(value.op) is vec.SplatOp:
        value = value.op.value
    return constant_of(value)


def _just_rounded(half: SSAValue) -> SSAValue | None:
    """The 32-bit lanes that `half` was packed from, which spare unpacking it again."""
    function, arguments = definition(half)
    function, arguments = definition(arguments[0]) if function == "bitcast" else (None, ())
    return arguments[0] if function == "trunci" and bit_width(arguments[0].type) == 32 else None


def expand_functions(function: FuncOp, isa: Isa) -> None:
    builder = Builder(function.body.block, None, function.location)
    for op in walk(function):
        if (name := function_of(op)) is None or type(op) is vec.PerLaneOp:
            continue
        (result,) = op.results
        if result.type is index and name in _ADDRESS_ARITHMETIC:
            continue
        wanted = signature_of(op)
        assert wanted is not None
        has_own_lanes = name in TRANSCENDENTALS or (isinstance(op, CustomOp) and vector_text(op, isa))
        if isa.bits and has_own_lanes and not vec.lanes_of(result.type):
            replace(op, [_in_one_lane(name, op.operands, isa, builder.before(op))])
            continue
        expander = _Expander(builder.before(op), isa, vec.lanes_of(result.type))
        if name == "select" and expander.lanes and not isinstance(op.operands[0].type, VectorType):
            op.operands[0] = expander.builder.splat(op.operands[0], expander.lanes)
        if not expander.has(wanted):
            replace(op, [expander.expand(wanted, list(op.operands), element_type(result.type))])


def _in_one_lane(function: str, scalars: Sequence[SSAValue], isa: Isa, builder: Builder) -> SSAValue:
    """libm would round otherwise than the vector code, which the same op may get in another kernel."""
    lanes = isa.bits // bit_width(scalars[0].type)
    vector = _Expander(builder, isa, lanes).apply(function, *(builder.splat(x, lanes) for x in scalars))
    return builder.insert(vec.ExtractOp(vector, 0)).result


class _Expander:
    def __init__(self, builder: Builder, isa: Isa, lanes: int | None) -> None:
        self.builder = builder
        self.isa = isa
        self.lanes = lanes

    def has(self, wanted: Signature) -> bool:
        return has_vector_form(wanted, self.isa) if self.lanes else has_scalar_form(wanted)

    def constant(self, number: Number, type_: Attribute) -> SSAValue:
        value = self.builder.constant(number, element_type(type_))
        return self.builder.splat(value, self.lanes) if self.lanes else value

    def apply(self, function: str, *operands: SSAValue | Number, to: Attribute | None = None) -> SSAValue:
        """Like `Builder.apply`, with native ops only. A number takes the type of the last other operand."""
        like = next(operand.type for operand in reversed(operands) if isinstance(operand, SSAValue))
        values = [x if isinstance(x, SSAValue) else self.constant(x, like) for x in operands]
        result = result_element(function, values, to)
        wanted = signature(function, values[-1].type, result)
        if self.has(wanted):
            return self.builder.apply(function, *values, to=to)
        return self.expand(wanted, values, result)

    def cast(self, function: str, value: SSAValue, to: Attribute | str) -> SSAValue:
        """A cast that is left out when there is nothing to change, and respelled for `index`."""
        target = ELEMENT_TYPES[to] if isinstance(to, str) else element_type(to)
        if element_type(value.type) == target:
            return value
        if ELEMENT_TYPES["index"] in (target, element_type(value.type)) and not function.endswith("tofp"):
            function = "index_castui" if function == "extui" else "index_cast"
        return self.apply(function, value, to=target)

    def expand(self, wanted: Signature, operands: list[SSAValue], result: Attribute) -> SSAValue:
        function, source, target = wanted
        if source == "i1":
            value: SSAValue | None = self._on_masks(function, operands, result)
        elif function.startswith("cmpi"):
            value = self._compare(function.removeprefix("cmpi."), *operands)
        elif function in ("extf", "truncf"):
            value = self._resize_float(source, target, operands[0])
        elif function in ("sitofp", "uitofp"):
            value = self._to_float(wanted, operands[0])
        elif source != target:
            value = self._to_integer(wanted, operands[0])
        elif source.startswith("i"):
            value = self._on_integers(function, operands)
        else:
            value = self._on_floats(function, operands[0])
        if value is not None:
            return value
        assert self.lanes is not None, f"{wanted} has no scalar form"
        return self.builder.insert(
            vec.PerLaneOp(function, operands, vec.vector_type(result, self.lanes))
        ).result

    def _promoted(self, function: str, operands: list[SSAValue], to: str) -> SSAValue:
        extension = "extsi" if function in _SIGNED else "extui"
        # Extending keeps a shift amount that is too large too large.
        wide = self.apply(function, *(self.cast(extension, operand, to) for operand in operands))
        return wide if function.startswith("cmp") else self.cast("trunci", wide, operands[0].type)

    def _on_masks(self, function: str, operands: list[SSAValue], result: Attribute) -> SSAValue:
        if function in ("extui", "uitofp", "extsi", "sitofp"):
            true = 1 if function in ("extui", "uitofp") else -1
            return self.apply("select", operands[0], self.constant(true, result), 0)
        if function == "select":
            mask, chosen, other = operands
            return self.apply("xori", other, self.apply("andi", mask, self.apply("xori", chosen, other)))
        if function == "cmpi.eq":
            return self.apply("xori", self.apply("xori", *operands), 1)
        if function in _ON_BITS:
            return self.apply(_ON_BITS[function], *operands)
        return self._promoted(function, operands, "i8")

    def _compare(self, predicate: str, left: SSAValue, right: SSAValue) -> SSAValue:
        if predicate in _OPPOSITES:
            return self.apply("xori", self.apply(f"cmpi.{_OPPOSITES[predicate]}", left, right), 1)
        sign_bit, _ = signed_range(left.type)
        flipped = (self.apply("xori", operand, sign_bit) for operand in (left, right))
        return self.apply(f"cmpi.s{predicate[1:]}", *flipped)

    def _on_floats(self, function: str, x: SSAValue) -> SSAValue | None:
        if function == "rsqrt":
            return self.apply("divf", 1, self.apply("sqrt", x))
        if function == "round":
            below_half = 0.5 - 2.0 ** (-25 if bit_width(x.type) == 32 else -54)
            return self.apply("trunc", self.apply("addf", x, self.apply("copysign", below_half, x)))
        return None

    def _on_integers(self, function: str, operands: list[SSAValue]) -> SSAValue | None:
        x, bits = operands[0], bit_width(operands[0].type)
        if function in _CHOICES:
            return self.apply("select", self.apply(_CHOICES[function], *operands), *operands)
        if function == "absi":
            return self.apply("select", self.apply("cmpi.slt", x, 0), self.apply("subi", 0, x), x)
        if bits < 32:
            return self._promoted(function, operands, "i32" if function in DIVISIONS else f"i{2 * bits}")
        if function == "shrsi":
            sign = self.cast("extsi", self.apply("cmpi.slt", x, 0), x.type)
            return self.apply("xori", self.apply("shrui", self.apply("xori", x, sign), operands[1]), sign)
        divisor = uniform_constant(operands[1])
        if isinstance(divisor, int) and divisor > 1 and is_power_of_two(divisor):
            return self._divide_by_power_of_two(function, x, divisor)
        return self._divide_in_f64(function, *operands) if bits == 32 else None

    def _divide_by_power_of_two(self, function: str, x: SSAValue, divisor: int) -> SSAValue:
        if function in ("divsi", "remsi"):
            biased = self.apply("select", self.apply("cmpi.slt", x, 0), self.apply("addi", x, divisor - 1), x)
            if function == "remsi":
                return self.apply("subi", x, self.apply("andi", biased, -divisor))
            x = biased
        if function == "remui":
            return self.apply("andi", x, divisor - 1)
        return self.apply("shrui" if function == "divui" else "shrsi", x, divisor.bit_length() - 1)

    def _divide_in_f64(self, function: str, x: SSAValue, divisor: SSAValue) -> SSAValue:
        """The f64 quotient of 32-bit integers is never rounded to an integer that it is not."""
        is_zero = self.apply("cmpi.eq", divisor, 0)
        divisor = self.apply("select", is_zero, 1, divisor)
        conversion = "sitofp" if function in _SIGNED else "uitofp"
        exact = self.apply("divf", self.cast(conversion, x, "f64"), self.cast(conversion, divisor, "f64"))
        whole = self.apply("floor" if function == "floordivsi" else "trunc", exact)
        # Adding 1.5 * 2^52 leaves the integer in the low bits, so INT_MIN / -1 wraps.
        result = self.cast(
            "trunci", self.cast("bitcast", self.apply("addf", whole, 1.5 * 2**52), "i64"), "i32"
        )
        if function.startswith("rem"):
            result = self.apply("subi", x, self.apply("muli", result, divisor))
        return self.apply("select", is_zero, 0, result)

    def _resize_float(self, source: str, target: str, x: SSAValue) -> SSAValue:
        if source == "f64":
            return self.cast("truncf", self._round_to_odd_f32(x), target)
        if target == "f64":
            return self.cast("extf", self.cast("extf", x, "f32"), "f64")
        if source == "bf16":
            bits = _just_rounded(x) or self.cast("extui", self.cast("bitcast", x, "i16"), "i32")
            return self.cast("bitcast", self.apply("shli", bits, 16), "f32")
        bits = self.cast("bitcast", x, "i32")
        is_odd = self.apply("andi", self.apply("shrui", bits, 16), 1)
        rounded = self.apply("shrui", self.apply("addi", self.apply("addi", bits, 0x7FFF), is_odd), 16)
        rounded = self.apply("select", self.apply("cmpf.uno", x, x), 0x7FC0, rounded)
        return self.cast("bitcast", self.cast("trunci", rounded, "i16"), "bf16")

    def _round_to_odd_f32(self, x: SSAValue) -> SSAValue:
        """Truncates, and sets the last bit if anything was lost: a second rounding then acts like a first."""
        nearest = self.cast("truncf", x, "f32")
        back, bits = self.cast("extf", nearest, "f64"), self.cast("bitcast", nearest, "i32")
        grew = self.apply("cmpf.ogt", self.apply("absf", back), self.apply("absf", x))
        bits = self.apply("subi", bits, self.cast("extui", grew, "i32"))
        inexact = self.cast("extui", self.apply("cmpf.one", back, x), "i32")
        return self.cast("bitcast", self.apply("ori", bits, inexact), "f32")

    def _to_float(self, wanted: Signature, x: SSAValue) -> SSAValue:
        function, source, target = wanted
        signed = function == "sitofp"
        if bits_in(source) < 32:
            return self.cast("sitofp", self.cast("extsi" if signed else "extui", x, "i32"), target)
        if source == "i32":
            high = self.cast("sitofp", self.apply("shrui", x, 16), target)
            return self.apply("fma", high, 65536, self.cast("sitofp", self.apply("andi", x, 0xFFFF), target))
        if target == "f32":
            # Beyond 2^53 the bits that f64 would round are folded into one, so that only truncf rounds.
            excess = self.apply(
                "shrui", self.apply("addi", x, 1 << 53) if signed else x, 54 if signed else 53
            )
            sticky = self.apply("addi", self.apply("andi", x, 0x7FF), 0x7FF)
            folded = self.apply("andi", self.apply("ori", x, sticky), ~0x7FF)
            exact = self.apply("select", self.apply("cmpi.eq", excess, 0), x, folded)
            return self.cast("truncf", self.cast(function, exact, "f64"), "f32")
        # Each half goes into the mantissa of a power of two, which is then subtracted.
        high = self.apply("xori", self.apply("shrui", x, 32), 0x4530 << 48 | signed << 31)
        low = self.apply("ori", self.apply("andi", x, 0xFFFFFFFF), 0x4330 << 48)
        offset = math.fsum((2.0**84, 2.0**63 * signed, 2.0**52))
        high = self.apply("subf", self.cast("bitcast", high, "f64"), offset)
        return self.apply("addf", high, self.cast("bitcast", low, "f64"))

    def _to_integer(self, wanted: Signature, x: SSAValue) -> SSAValue | None:
        if wanted.function == "trunci":
            return self.apply("cmpi.eq", self.apply("andi", x, 1), 1)
        if bits_in(wanted.result) < 32:
            return self.cast("trunci", self.cast("fptosi", x, "i32"), wanted.result)
        return None
