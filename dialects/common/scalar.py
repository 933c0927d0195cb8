"""Element types and elementwise functions, shared by every dialect.

A function is named without its dialect ("addf", "exp", "sigmoid"), and a comparison carries its
predicate ("cmpf.ogt"). That of a user's op starts with "@".
Passes match on these names, so one rule serves scalars, vectors and blocks.
"""

from functools import lru_cache
from typing import cast

from xdsl.dialects.builtin import (
    BFloat16Type,
    ComplexType,
    ContainerType,
    Float16Type,
    Float32Type,
    Float64Type,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    bf16,
    f16,
    f32,
    f64,
    i1,
    i8,
    i16,
    i32,
    i64,
)
from xdsl.ir import Attribute, Operation, OpResult, SSAValue

from tilewright.dialects.common.nodes import operands_of, remembered

index = IndexType()
Number = int | float
FloatType = Float16Type | BFloat16Type | Float32Type | Float64Type

ELEMENT_TYPES: dict[str, Attribute] = {
    "i1": i1, "i8": i8, "i16": i16, "i32": i32, "i64": i64, "index": index,
    "f16": f16, "bf16": bf16, "f32": f32, "f64": f64,
}  # fmt: skip
_TYPE_NAMES = {element: name for name, element in ELEMENT_TYPES.items()}

PREDICATES = {
    "cmpi": ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"),
    "cmpf": (
        "false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord",
        "ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true",
    ),
}  # fmt: skip


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


CASTS = words(
    "extf truncf narrow extsi extui trunci sitofp uitofp fptosi fptoui index_cast index_castui bitcast"
)
TRANSCENDENTALS = words(
    "exp exp2 expm1 log log2 log10 log1p sin cos tan tanh sinh cosh asin acos atan atan2 "
    "asinh acosh atanh erf erfc cbrt powf sigmoid"
)
ROUNDINGS = words("floor ceil trunc round roundeven")
DIVISIONS = words("divsi divui remsi remui floordivsi ceildivsi ceildivui")
COMMUTATIVE = words(
    "addf mulf addi muli andi ori xori maximumf minimumf maxnumf minnumf maxsi minsi maxui minui "
    "cmpi.eq cmpi.ne cmpf.oeq cmpf.one cmpf.ueq cmpf.une cmpf.ord cmpf.uno"
)
# `decompose` rewrites these, so no emitter sees them.
COMPOSITES = words(
    "silu gelu gelu_tanh relu softplus fpowi ipowi ceildivsi ceildivui clampf "
    "isnan isinf isfinite isnormal ctlz cttz ctpop"
)

_TIX = words("sigmoid narrow silu gelu gelu_tanh relu softplus")
_MATH = (TRANSCENDENTALS | ROUNDINGS) - _TIX | words(
    "absf absi copysign sqrt rsqrt fma fpowi ipowi clampf isnan isinf isfinite isnormal ctlz cttz ctpop"
)
_ARITH = (CASTS | DIVISIONS) - _TIX | words(
    "addf subf mulf divf remf negf maximumf minimumf maxnumf minnumf cmpf cmpi select "
    "addi subi muli andi ori xori shli shrsi shrui maxsi minsi maxui minui"
)
OP_NAMES = {
    function: f"{dialect}.{function}"
    for dialect, functions in (("arith", _ARITH), ("math", _MATH), ("tix", _TIX))
    for function in sorted(functions)
}
INTEGER_ATOMICS = ("addi", "maxsi", "minsi", "andi", "ori", "xori")
_FUNCTIONS = {op_name: function for function, op_name in OP_NAMES.items()}


class NamesFunction:
    """Mixin for an op that applies whichever elementwise function it names."""

    def function_name(self) -> str | None:
        raise NotImplementedError


def function_of(op: Operation) -> str | None:
    """The elementwise function that `op` applies, if it is such an op."""
    function = _FUNCTIONS.get(op.name)
    if function in PREDICATES:
        predicate = cast(IntegerAttr[IntegerType], op.properties["predicate"]).value.data
        return f"{function}.{PREDICATES[function][predicate]}"
    if function is None and isinstance(op, NamesFunction):
        return op.function_name()
    return function


def definition(value: SSAValue) -> tuple[str | None, tuple[SSAValue, ...]]:
    """The function that computes `value` and its arguments, for matching."""
    if type(value) is OpResult and (function := function_of(value.op)):
        return function, operands_of(value.op)
    return None, ()


def is_only_widened(half: SSAValue) -> bool:
    """Whether every use extends it to f32. Only then can they all skip its rounding, and so still agree."""
    users = (use.operation for use in half.uses)
    return all(function_of(op) == "extf" and element_type(op.results[0].type) == f32 for op in users)


def constant_of(value: SSAValue) -> Number | None:
    """The value of a scalar constant: integers signed, and `i1` as 0 or 1."""
    if type(value) is not OpResult or value.op.name != "arith.constant":
        return None
    return _number_in(value.op.properties["value"])


@remembered
def _number_in(attribute: Attribute) -> Number | None:
    if isinstance(attribute, IntegerAttr):
        return wrap(attribute.value.data, attribute.type)
    return attribute.value.data if isinstance(attribute, FloatAttr) else None


@lru_cache(maxsize=4096)
def integer_attribute(number: int, type_: Attribute) -> Attribute:
    return IntegerAttr(wrap(number, type_), cast(IntegerType, type_))


def integer_of(value: SSAValue) -> int | None:
    constant = constant_of(value)
    return constant if isinstance(constant, int) else None


@remembered
def element_type(type_: Attribute) -> Attribute:
    """A container's element type, or the scalar type itself."""
    return cast(Attribute, type_.get_element_type()) if isinstance(type_, ContainerType) else type_


@remembered
def type_name(type_: Attribute) -> str:
    """The element type's key in `ELEMENT_TYPES`."""
    return _TYPE_NAMES[element_type(type_)]


@remembered
def is_supported(type_: Attribute) -> bool:
    return element_type(type_) in _TYPE_NAMES and not isinstance(type_, ComplexType)


@remembered
def is_float(type_: Attribute) -> bool:
    return isinstance(element_type(type_), FloatType)


@remembered
def is_half(type_: Attribute) -> bool:
    return isinstance(element_type(type_), Float16Type | BFloat16Type)


@remembered
def bit_width(type_: Attribute) -> int:
    element = element_type(type_)
    return 64 if element == index else cast(IntegerType, element).bitwidth


@remembered
def byte_width(type_: Attribute) -> int:
    """Bytes in memory, where an `i1` takes one."""
    return max(1, bit_width(type_) // 8)


@remembered
def signed_range(type_: Attribute) -> tuple[int, int]:
    half = 1 << (bit_width(type_) - 1)
    return -half, half - 1


def wrap(number: int, type_: Attribute) -> int:
    """`number` as the integer type holds it: signed, and `i1` as 0 or 1."""
    bits = bit_width(type_)
    if bits == 1:
        return number & 1
    half = 1 << (bits - 1)
    return (number + half) % (2 * half) - half


def is_atomic(combiner: str | None, type_: Attribute) -> bool:
    """Whether a GPU's store can combine values of this type with what is in memory."""
    return combiner == "addf" if is_float(type_) else combiner in INTEGER_ATOMICS and bit_width(type_) >= 32
