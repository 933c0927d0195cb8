"""What a `tix.prefix` carries from one step to the next on a CPU, as scalars or as vectors."""

from collections.abc import Sequence
from typing import cast

from xdsl.dialects.builtin import f32, f64
from xdsl.ir import Attribute, SSAValue

from tilewright.dialects import tix, vec
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.building.merges import combiner_of
from tilewright.dialects.common.scalar import Number, constant_of, element_type, function_of

Values = Sequence[SSAValue]


def carried_types(prefix: tix.PrefixOp) -> list[Attribute]:
    """An f32 sum or product is carried in f64, as in eager PyTorch, so that its errors do not add up."""
    return [
        f64 if type_ == f32 and combiner_of(prefix.merge.block, k) in ("addf", "mulf") else type_
        for k, type_ in enumerate(prefix.result_types)
    ]


def first_carry(prefix: tix.PrefixOp, build: Builder) -> list[SSAValue]:
    pairs = zip(prefix.identities, carried_types(prefix), strict=True)
    return [build.constant(cast(Number, constant_of(identity)), type_) for identity, type_ in pairs]


def merged(prefix: tix.PrefixOp, earlier: Values, later: Values, build: Builder) -> list[SSAValue]:
    """Applies the merge region. Scalars stand for all lanes, and the results are as wide as `later`."""
    *ops, last = prefix.merge.block.ops
    values: dict[SSAValue, SSAValue] = dict(zip(prefix.merge.block.args, (*earlier, *later), strict=True))

    def value(original: SSAValue) -> SSAValue:
        number = constant_of(original)
        return values[original] if number is None else build.constant(number, original.type)

    for op in ops:
        if function := function_of(op):
            values[op.results[0]] = build.apply(function, *map(value, op.operands), to=op.results[0].type)
    lanes = vec.lanes_of(later[0].type)
    return [build.splat(value(v), lanes) if lanes else value(v) for v in last.operands]


def rounded(prefix: tix.PrefixOp, carry: Values, build: Builder) -> list[SSAValue]:
    """A carry in the types of the prefix's results."""
    return [
        value if element_type(value.type) == type_ else build.apply("truncf", value, to=type_)
        for value, type_ in zip(carry, prefix.result_types, strict=True)
    ]


def advanced(
    prefix: tix.PrefixOp, carry: Values, later: Values, totals: Values, build: Builder
) -> list[SSAValue]:
    """The carry after the values `later`. `totals` is their merge with the rounded carry."""
    merges = [cast(str, combiner_of(prefix.merge.block, k)) for k in range(len(carry))]
    return [
        total
        if element_type(old.type) == element_type(total.type)
        else build.apply(merge, old, build.apply("extf", value, to=f64))
        for merge, old, value, total in zip(merges, carry, later, totals, strict=True)
    ]


def step(
    prefix: tix.PrefixOp, carry: Values, values: Values, build: Builder
) -> tuple[list[SSAValue], list[SSAValue]]:
    """One iteration: its results, and the next carry."""
    totals = merged(prefix, rounded(prefix, carry, build), values, build)
    carry = advanced(prefix, carry, values, totals, build)
    return rounded(prefix, carry, build), carry
