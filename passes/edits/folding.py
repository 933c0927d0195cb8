"""Folds constants and identities of scalars."""

import math
from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.building.merges import COMBINERS, IDEMPOTENT, identity_of
from tilewright.dialects.common.scalar import (
    ELEMENT_TYPES,
    TRANSCENDENTALS,
    Number,
    bit_width,
    constant_of,
    definition,
    function_of,
    integer_of,
    is_float,
    is_only_widened,
    wrap,
)
from tilewright.passes.analysis.walks import functions
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.rewriting import builder_for, erase, replace, take_branch
from tilewright.reference.functions import evaluate
from tilewright.reference.values import dtype_of

_RIGHT_IDENTITIES: dict[str, Number] = {
    "subf": 0.0, "divf": 1.0, "subi": 0, "shli": 0, "shrsi": 0, "shrui": 0,
    "divsi": 1, "divui": 1, "floordivsi": 1,
}  # fmt: skip
_INEXACT = TRANSCENDENTALS | {"rsqrt"}
_ABSORBING = {"muli": 0, "andi": 0, "ori": -1}
_UNDOES = {
    "truncf": ("extf",),
    "narrow": ("extf",),
    "extf": ("narrow",),
    "trunci": ("extsi", "extui"),
    "bitcast": ("bitcast",),
    "negf": ("negf",),
}


def fold_scalars(module: ModuleOp) -> None:
    for function in functions(module):
        if any(inner.name.startswith(("vec.", "tile.")) for inner in function.body.block.ops):
            continue
        builder = builder_for(function)
        for inner in list(function.body.walk(region_first=True)):
            _simplify(inner, builder.before(inner))
        remove_dead_code(function.body.block)
        _gather_constants(function)


def _simplify(op: Operation, build: Builder) -> None:
    if op.name == "scf.if" and (outcome := integer_of(op.operands[0])) is not None:
        take_branch(op, bool(outcome))
    elif op.name == "cf.assert" and integer_of(op.operands[0]) == 1:
        erase(op)
    elif isinstance(op, tix.LoadOp) and isinstance(op.source.owner, tix.EmptyOp):
        replace(op, [build.constant(0, op.result.type)])
    elif (function := function_of(op)) and op.results[0].type in ELEMENT_TYPES.values():
        value = _fold(function, op.operands, op.results[0], build)
        if value is not None:
            replace(op, [value])


def _fold(function: str, arguments: Sequence[SSAValue], result: SSAValue, build: Builder) -> SSAValue | None:
    numbers = [constant_of(argument) for argument in arguments]
    if None not in numbers and function not in _INEXACT:
        arrays = [np.array(n, dtype_of(a.type)) for n, a in zip(numbers, arguments, strict=True)]
        folded = evaluate(function, arrays, dtype_of(result.type))
        return build.constant(float(folded) if is_float(result.type) else int(folded), result.type)
    if function == "select":
        if numbers[0] is not None or arguments[1] is arguments[2]:
            return arguments[1 if numbers[0] else 2]
        return arguments[0] if numbers[1:] == [1, 0] and bit_width(result.type) == 1 else None
    if function == "sitofp" and (extension := definition(arguments[0]))[0] in ("extsi", "extui"):
        return build.apply("sitofp" if extension[0] == "extsi" else "uitofp", *extension[1], to=result.type)
    if len(arguments) == 1:
        return _undo(function, arguments[0], result)
    if len(arguments) != 2:
        return None
    if function in IDEMPOTENT and arguments[0] is arguments[1]:
        return arguments[0]
    for side in (1, 0) if function in COMBINERS else (1,):
        neutral = (
            identity_of(function, result.type) if function in COMBINERS else _RIGHT_IDENTITIES.get(function)
        )
        if _is(numbers[side], neutral, result):
            return arguments[1 - side]
        if _is(numbers[side], _ABSORBING.get(function), result):
            return arguments[side]
    divisor = numbers[1]
    if (
        function == "divf"
        and divisor is not None
        and abs(math.frexp(divisor)[0]) == 0.5
        and 2**-14 <= abs(divisor) <= 2**14
    ):
        return build.apply("mulf", arguments[0], build.constant(1 / divisor, result.type))
    return None


def _is(number: Number | None, expected: Number | None, like: SSAValue) -> bool:
    if number is None or expected is None:
        return False
    if not is_float(like.type):
        return number == wrap(int(expected), like.type)
    return number == expected and math.copysign(1, number) == math.copysign(1, expected)


def _undo(function: str, argument: SSAValue, result: SSAValue) -> SSAValue | None:
    inner, sources = definition(argument)
    if inner is None or sources[0].type != result.type:
        return None
    if inner == "narrow" and not is_only_widened(argument):
        return None
    lossless = function == inner == "index_cast" and bit_width(argument.type) >= bit_width(result.type)
    return sources[0] if lossless or inner in _UNDOES.get(function, ()) else None


def _gather_constants(function: FuncOp) -> None:
    """Leaves one op for each scalar constant, in the order of first use."""
    body = function.body.block
    used = {v: number for op in body.walk() for v in op.operands if (number := constant_of(v)) is not None}
    builder = builder_for(function)
    for value, number in reversed(used.items()):
        assert isinstance(value.owner, Operation)
        builder.location = value.owner.location
        replace(value.owner, [builder.constant(number, value.type)])
