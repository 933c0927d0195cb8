"""Calls, loops and branches."""

import re
from collections.abc import Sequence
from copy import copy

from tilewright.frontends.builder.values import Scalar, Size, Tensor
from tilewright.frontends.stablehlo import elementwise
from tilewright.frontends.stablehlo.program import Block, Op
from tilewright.frontends.stablehlo.random import generated
from tilewright.frontends.stablehlo.reductions import top_k, windows_reduced
from tilewright.frontends.stablehlo.translator import Rule, Translator
from tilewright.frontends.stablehlo.values import Value, larger

_MOST_UNROLLED_TRIPS, _MOST_UNROLLED_OPS = 8, 512
"""Kernels fuse across the trips of a loop that is unrolled, such as the five of Threefry."""
_PLACING = ("Sharding", "LayoutConstraint", "annotate_device_placement")


def _function_of_chlo(
    t: Translator, op: Op, name: str, attributes: dict[str, str], operands: Sequence[Value]
) -> Sequence[Value] | None:
    """The results of a call that stands for a CHLO op which kernels have, such as `erf` or `top_k`."""
    dialect, _, function = name.partition(".")
    if dialect not in ("chlo", "mhlo") or len(operands) != 1:
        return None
    twin = copy(op)
    twin.name, twin.attributes = f"chlo.{function}", attributes
    if function in ("top_k", "topk") and attributes.get("largest", "true") == "true" and operands[0].rank:
        return top_k(t, operands[0], twin.integer("k"))
    return (
        t.apply(twin, operands) if function in elementwise.UNARY_FUNCTIONS and len(op.results) == 1 else None
    )


def _composite(t: Translator, op: Op, *operands: Value) -> Sequence[Value]:
    known = _function_of_chlo(
        t, op, op.attributes["name"], op.attributes.get("composite_attributes", {}), operands
    )
    return t.run(t.program.body_of(op), operands) if known is None else known


def _custom_call(t: Translator, op: Op, *operands: Value) -> Sequence[Value]:
    name, count = op.attributes["call_target_name"], len(operands)
    if name in _PLACING:
        return operands
    if name == "shape_assertion" and count:
        message = op.attributes.get("error_message", "").partition(" Obtained dimension variables")[0]
        (holds,) = t.sizes_in(operands[0])
        t.f.require(t.f.scalar(holds, "i1"), re.sub(r"\{\d+}", "?", message))
        return []
    if name == "stablehlo.dynamic_top_k" and count == 2:
        return top_k(t, operands[0], t.sizes_in(operands[1])[0])
    if name == "stablehlo.dynamic_rng_bit_generator" and count == len(op.results) == 2:
        return generated(t, op, operands[0], t.sizes_in(operands[1]))
    if name == "stablehlo.dynamic_reduce_window" and count == 2 * len(op.results) + 5 and op.callees:
        return windows_reduced(t, t.program.body_of(op), operands[:-5], *map(t.sizes_in, operands[-5:]))
    known = _function_of_chlo(t, op, name, op.attributes.get("mhlo.attributes", op.attributes), operands)
    if known is None:
        raise op.error(f"calls @{name}, which lies outside the program and is not supported")
    return known


def _fixed(t: Translator, block: Block, number: int, unchanged: dict[int, Value]) -> Value | None:
    """The value, if it is the same in every trip."""
    if (op := block.definition(number)) is not None:
        return t.apply(op, [])[0] if op.name == "stablehlo.constant" else None
    return unchanged.get(number) if number in block.arguments else t.value(number)


def _counter(
    t: Translator, op: Op, initial: Sequence[Value], kept: Sequence[int]
) -> tuple[int, Size, Size] | None:
    """Which value counts up by one to a bound that the host knows, from where, and for how many trips."""
    (condition, body), test = op.blocks, op.blocks[0].definition(op.blocks[0].results[0])
    if test is None or test.name != "stablehlo.compare" or test.word("comparison_direction") != "LT":
        return None
    if test.operands[0] not in (arguments := list(condition.arguments)):
        return None
    place = arguments.index(test.operands[0])
    step = body.definition(body.results[place])
    if step is None or step.name != "stablehlo.add" or step.operands[0] != list(body.arguments)[place]:
        return None
    bound, stride = (
        _fixed(t, block, user.operands[1], {list(block.arguments)[k]: initial[k] for k in kept})
        for block, user in ((condition, test), (body, step))
    )
    if bound is None or stride is None or stride.uniform != 1 or not (bound.known and initial[place].known):
        return None
    (first,), (end,) = t.sizes_in(initial[place]), t.sizes_in(bound)
    return place, first, larger(end - first, 0)


def _while(t: Translator, op: Op, *initial: Value) -> list[Value]:
    condition, body = op.blocks
    kept = [k for k, pair in enumerate(zip(body.arguments, body.results, strict=True)) if len(set(pair)) == 1]
    place, first, trips = _counter(t, op, initial, kept) or (-1, 0, None)
    carried = [k for k in range(len(initial)) if k not in kept and k != place]

    def counting(values: Sequence[Value], step: Size) -> list[Value]:
        return [t.constant(first + step, x.element) if k == place else x for k, x in enumerate(values)]

    def state(tensors: Sequence[Tensor], step: Size = 0) -> list[Value]:
        held = {k: t.held(tensor, initial[k].element) for k, tensor in zip(carried, tensors, strict=True)}
        return counting([held.get(k, x) for k, x in enumerate(initial)], step)

    def trip(step: Size, *tensors: Tensor) -> list[Tensor]:
        results = t.run(body, state(tensors, step))
        return [t.tensor_of(results[k]) for k in carried]

    is_short = isinstance(trips, int) and trips <= _MOST_UNROLLED_TRIPS
    if isinstance(trips, int) and is_short and trips * t.program.measure([body])[0] <= _MOST_UNROLLED_OPS:
        values = list(initial)
        for step in range(trips):
            values = counting(t.run(body, values), step + 1)
        return values
    tensors = [t.tensor_of(initial[k]) for k in carried]
    if trips is not None:
        return state(t.f.loop(trips, tensors, trip), trips)
    return state(
        t.f.loop_while(lambda *x: t.tensor_of(t.run(condition, state(x))[0]), tensors, lambda *x: trip(0, *x))
    )


def _case(t: Translator, op: Op, selector: Value) -> list[Value]:
    """An index out of range takes the last branch. For `if`, true takes the first."""
    last = len(op.blocks) - 1

    def taken(at_most: int) -> Scalar:
        number = selector.at(())
        return number if selector.element == "i1" else (number >= 0) & (number <= at_most)

    def among(first: int, final: int) -> list[Tensor]:
        if first == final:
            return list(map(t.tensor_of, t.run(op.blocks[first], [])))
        middle = (first + final) // 2
        is_early = t.f.compute([], lambda: taken(middle))
        return t.f.branch(is_early, lambda: among(first, middle), lambda: among(middle + 1, final))

    if selector.known is not None and isinstance(known := t.sizes_in(selector)[0], int):
        number = 1 - known if selector.element == "i1" else known
        return t.run(op.blocks[number if 0 <= number <= last else last], [])
    return [t.held(tensor, type_.element) for tensor, type_ in zip(among(0, last), op.types, strict=True)]


RULES: dict[str, Rule] = {
    "func.call": lambda t, op, *operands: t.run(t.program.body_of(op), operands),
    "stablehlo.composite": _composite,
    "stablehlo.custom_call": _custom_call,
    "stablehlo.while": _while,
    "stablehlo.case": _case,
    "stablehlo.if": _case,
    **dict.fromkeys(
        ("stablehlo.optimization_barrier", "sdy.sharding_constraint", "sdy.reshard", "tensor.cast"),
        lambda t, op, *operands: operands,
    ),
}
