"""Folds constants and identities of scalars."""

import math
from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.pattern_rewriter import RewritePattern

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.building.merges import IDEMPOTENT, identity_of
from tilewright.dialects.common.nodes import walk
from tilewright.dialects.common.scalar import (
    OP_NAMES,
    TRANSCENDENTALS,
    Number,
    bit_width,
    constant_of,
    definition,
    integer_of,
    is_float,
    is_only_widened,
    wrap,
)
from tilewright.dialects.tix.memory import COMBINERS
from tilewright.passes.analysis.walks import functions, host_ops
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.patterns import Pattern, PatternSet, ScalarPattern
from tilewright.passes.edits.rewriting import builder_for, move, replace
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
    "index_cast": ("index_cast",),
    "negf": ("negf",),
}


class _TakeKnownBranch(Pattern):
    roots = frozenset({"scf.if"})

    def replacement(self, op: Operation, build: Builder) -> Sequence[SSAValue] | None:
        if (outcome := integer_of(op.operands[0])) is None:
            return None
        if not (side := op.regions[not outcome]).blocks:
            return []
        *ops, last = side.block.ops
        move(ops, build)
        return list(last.operands)


class _DropTrueAssert(Pattern):
    roots = frozenset({"cf.assert"})

    def replacement(self, op: Operation, build: Builder) -> Sequence[SSAValue] | None:
        return [] if integer_of(op.operands[0]) == 1 else None


class _ZeroLoadOfEmpty(Pattern):
    roots = frozenset({tix.LoadOp.name})

    def replacement(self, op: Operation, build: Builder) -> Sequence[SSAValue] | None:
        is_empty = isinstance(op, tix.LoadOp) and isinstance(op.source.owner, tix.EmptyOp)
        return [build.constant(0, op.results[0].type)] if is_empty else None


class _FoldConstants(ScalarPattern):
    functions = OP_NAMES.keys() - _INEXACT

    def value(self, function: str, op: Operation, build: Builder) -> SSAValue | None:
        numbers, type_ = [constant_of(argument) for argument in op.operands], op.results[0].type
        if None in numbers:
            return None
        arrays = [np.array(n, dtype_of(a.type)) for n, a in zip(numbers, op.operands, strict=True)]
        folded = evaluate(function, arrays, dtype_of(type_))
        return build.constant(float(folded) if is_float(type_) else int(folded), type_)


class _FoldSelect(ScalarPattern):
    functions = ("select",)

    def value(self, function: str, op: Operation, build: Builder) -> SSAValue | None:
        condition, chosen, other = op.operands
        if (outcome := constant_of(condition)) is not None or chosen is other:
            return chosen if outcome else other
        repeats = (constant_of(chosen), constant_of(other)) == (1, 0) and bit_width(chosen.type) == 1
        return condition if repeats else None


class _ConvertUnextended(ScalarPattern):
    functions = ("sitofp",)

    def value(self, function: str, op: Operation, build: Builder) -> SSAValue | None:
        extension, sources = definition(op.operands[0])
        if extension not in ("extsi", "extui"):
            return None
        return build.apply("sitofp" if extension == "extsi" else "uitofp", *sources, to=op.results[0].type)


class _CancelInverse(ScalarPattern):
    functions = tuple(_UNDOES)

    def value(self, function: str, op: Operation, build: Builder) -> SSAValue | None:
        (argument,), type_ = op.operands, op.results[0].type
        inner, sources = definition(argument)
        if inner not in _UNDOES[function] or sources[0].type != type_:
            return None
        if inner == "narrow" and not is_only_widened(argument):
            return None
        return None if inner == "index_cast" and bit_width(argument.type) < bit_width(type_) else sources[0]


class _FoldIdentity(ScalarPattern):
    """An idempotent function of one value, and a neutral or an absorbing operand."""

    functions = (*COMBINERS, *_RIGHT_IDENTITIES)

    def value(self, function: str, op: Operation, build: Builder) -> SSAValue | None:
        arguments, result = tuple(op.operands), op.results[0]
        if function in IDEMPOTENT and arguments[0] is arguments[1]:
            return arguments[0]
        commutes = function in COMBINERS
        for side in (1, 0) if commutes else (1,):
            if (number := constant_of(arguments[side])) is None:
                continue
            neutral = identity_of(function, result.type) if commutes else _RIGHT_IDENTITIES[function]
            if is_same_number(number, neutral, result.type):
                return arguments[1 - side]
            if is_same_number(number, _ABSORBING.get(function), result.type):
                return arguments[side]
        return None


class _MultiplyByReciprocal(ScalarPattern):
    functions = ("divf",)

    def value(self, function: str, op: Operation, build: Builder) -> SSAValue | None:
        dividend, divisor = op.operands[0], constant_of(op.operands[1])
        # A power of two whose reciprocal is a normal number even in f16.
        if divisor is None or abs(math.frexp(divisor)[0]) != 0.5 or not 2**-14 <= abs(divisor) <= 2**14:
            return None
        return build.apply("mulf", dividend, build.constant(1 / divisor, dividend.type))


PATTERNS = (
    _TakeKnownBranch(),
    _DropTrueAssert(),
    _ZeroLoadOfEmpty(),
    _FoldConstants(),
    _FoldSelect(),
    _ConvertUnextended(),
    _CancelInverse(),
    _FoldIdentity(),
    _MultiplyByReciprocal(),
)
_PATTERN_SET = PatternSet(PATTERNS, plugins=True)


def fold_scalars(module: ModuleOp, more: Sequence[RewritePattern] = ()) -> None:
    for function in functions(module):
        if not any(inner.name.startswith(("vec.", "tile.")) for inner in host_ops(function.body.block)):
            fold_within(function, [function], more)


def fold_within(function: FuncOp, parts: Sequence[Operation], more: Sequence[RewritePattern] = ()) -> None:
    for part in parts:
        _PATTERN_SET.apply(function, part, more)
    remove_dead_code(function.body.block)
    _gather_constants(function)


def is_same_number(number: Number, expected: Number | None, type_: Attribute) -> bool:
    """As `type_` holds them: an integer wraps, and the two zeros of a float differ."""
    if expected is None:
        return False
    if not is_float(type_):
        return number == wrap(int(expected), type_)
    return number == expected and math.copysign(1, number) == math.copysign(1, expected)


def _gather_constants(function: FuncOp) -> None:
    """Leaves one op for each scalar constant, in the order of first use."""
    body = function.body.block
    used = {v: number for op in walk(body) for v in op.operands if (number := constant_of(v)) is not None}
    builder = builder_for(function)
    for value, number in reversed(used.items()):
        assert isinstance(value.owner, Operation)
        builder.location = value.owner.location
        replace(value.owner, [builder.constant(number, value.type)])
