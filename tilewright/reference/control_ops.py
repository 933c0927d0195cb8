"""Constants, calls, assertions, structured control flow and affine maps."""

import itertools
from collections.abc import Sequence
from functools import reduce
from typing import Any, cast

import numpy as np
from xdsl.dialects import func, scf
from xdsl.dialects.builtin import AffineMapAttr, ShapedType, StringAttr
from xdsl.ir import Attribute, Operation
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
    AffineSymExpr,
)

from tilewright.dialects.common.scalar import constant_of
from tilewright.dialects.upstream.dense import dense_to_numpy
from tilewright.dtypes import Array
from tilewright.errors import Error
from tilewright.reference.functions import Function, implementation
from tilewright.reference.independent_steps import run_steps_together
from tilewright.reference.machine import Datum, Handler, Machine
from tilewright.reference.rounding import round_float
from tilewright.reference.tensor_ops import insert_slice, mixed
from tilewright.reference.values import Unsupported, Value, apply, dtype_of, rank_of, select

_AFFINE_FUNCTIONS: dict[AffineBinaryOpKind, Function] = {
    AffineBinaryOpKind.Add: np.add,
    AffineBinaryOpKind.Mul: np.multiply,
    AffineBinaryOpKind.Mod: np.mod,
    AffineBinaryOpKind.FloorDiv: np.floor_divide,
    AffineBinaryOpKind.CeilDiv: implementation("ceildivsi"),
}


def apply_map(map_: AffineMap, operands: Sequence[Value]) -> list[Value]:
    """The results of `map_`, given its dimensions and then its symbols."""

    def evaluate(expression: AffineExpr) -> Value:
        if isinstance(expression, AffineDimExpr):
            return operands[expression.position]
        if isinstance(expression, AffineSymExpr):
            return operands[map_.num_dims + expression.position]
        if isinstance(expression, AffineConstantExpr):
            return Value(np.asarray(expression.value, np.int64))
        assert isinstance(expression, AffineBinaryOpExpr)
        sides = [evaluate(expression.lhs), evaluate(expression.rhs)]
        return apply("affine", _AFFINE_FUNCTIONS[expression.kind], sides)

    return [evaluate(expression) for expression in map_.results]


def _affine(pick: Any) -> Handler:
    def handler(machine: Machine, op: Operation, operands: list[Value]) -> list[Value]:
        results = apply_map(cast(AffineMapAttr, op.properties["map"]).data, operands)
        return [reduce(lambda a, b: apply("affine", pick, [a, b]), results)]

    return handler


def _constant(machine: Machine, op: Operation, operands: list[Value]) -> list[Value]:
    result = op.results[0]
    dtype, number = dtype_of(result.type), constant_of(result)
    if number is None:
        return [Value(dense_to_numpy(cast(Any, op.properties["value"])).astype(dtype, copy=False))]
    is_float = isinstance(number, float)
    return [Value(round_float(np.asarray(number), dtype) if is_float else np.asarray(number, dtype))]


def call(machine: Machine, function: func.FuncOp, arguments: Sequence[Datum]) -> list[Datum]:
    if len(function.body.blocks) > 1:
        name = function.sym_name.data
        raise Unsupported(f"the interpreter does not support branches between blocks in '{name}'")
    caller, machine.values = machine.values, {}
    try:
        return machine.run_block(function.body.block, arguments)
    finally:
        machine.values = caller


def _call(machine: Machine, op: func.CallOp, operands: list[Datum]) -> list[Datum]:
    name = op.callee.root_reference.data
    function = machine.functions.get(name)
    if function is None or function.is_declaration:
        raise Unsupported(f"the function '{name}' has no body")
    try:
        return call(machine, function, operands)
    except RecursionError:
        raise Error(f"calls to '{name}' nest too deeply") from None


def _assert(machine: Machine, op: Operation, operands: list[Value]) -> list[Value]:
    if machine.anywhere(~machine.decide(operands[0], "the condition")):
        raise Error(cast(StringAttr, op.get_attr_or_prop("msg")).data)
    return []


def _join(
    condition: Array, types: Sequence[Attribute], chosen: Sequence[Datum], other: Sequence[Datum]
) -> list[Datum]:
    """Each iteration's own results, after iterations have gone different ways."""
    joined: list[Datum] = []
    for type_, first, second in zip(types, chosen, other, strict=True):
        if first is second:
            joined.append(first)
        elif isinstance(first, Value) and isinstance(second, Value):
            joined.append(select(condition.reshape(condition.shape + (1,) * rank_of(type_)), first, second))
        else:
            raise Unsupported("the interpreter does not support a buffer that varies inside a loop body")
    return joined


def _if(machine: Machine, op: scf.IfOp, operands: list[Value]) -> list[Datum]:
    condition = machine.decide(operands[0], "the condition")
    outcomes = []
    for region, taken in ((op.true_region, condition), (op.false_region, np.asarray(~condition))):
        if region.blocks and machine.anywhere(taken):
            with machine.restricted(taken):
                outcomes.append(machine.run_block(region.block))
    if len(outcomes) == 2:
        return _join(condition, op.result_types, *outcomes)
    # With no iteration running, neither side ran.
    return outcomes[0] if outcomes else [_nothing(type_) for type_ in op.result_types]


def _nothing(type_: Attribute) -> Value:
    return Value.undefined(type_.get_shape() if isinstance(type_, ShapedType) else (), dtype_of(type_))


def _for(machine: Machine, op: scf.ForOp, operands: list[Any]) -> list[Datum]:
    position, stop, step = (machine.decide(bound, "a loop bound") for bound in operands[:3])
    if machine.anywhere(step <= 0):
        raise Error(f"expected a positive step, found {step.min()}")
    carried = operands[3:]
    if not carried and run_steps_together(machine, op, position, stop, step):
        return []
    running = np.asarray(position < stop)
    while machine.anywhere(running):
        with machine.restricted(running):
            updated = machine.run_block(op.body.block, [Value(position), *carried])
        carried = updated if running.all() else _join(running, op.result_types, updated, carried)
        previous, position = position, np.asarray(position + step)
        running = np.asarray(running & (position < stop) & (position > previous))
    return carried


def _while(machine: Machine, op: scf.WhileOp, operands: list[Any]) -> list[Datum]:
    condition, *results = machine.run_block(op.before_region.block, operands)
    running = machine.decide(condition, "the condition")
    while machine.anywhere(running):
        machine.trips += 1
        if machine.trips > machine.variant.most_trips:
            raise Error(f"the loop has not ended after {machine.variant.most_trips} trips")
        with machine.restricted(running):
            carried = machine.run_block(op.after_region.block, results)
            condition, *updated = machine.run_block(op.before_region.block, carried)
            goes_on = machine.decide(condition, "the condition")
        results = updated if running.all() else _join(running, op.result_types, updated, results)
        running = np.asarray(running & goes_on)
    return results


def _forall(machine: Machine, op: Any, operands: list[Value]) -> list[Value]:
    """Each iteration reads the outs as they were at the start."""
    dynamic, block = iter(operands), op.body.block
    starts, ends, steps = (mixed(machine, op, name, dynamic) for name in op.BOUNDS)
    if min(steps) < 1:
        raise Error(f"expected positive steps, found {steps}")
    initial = list(dynamic)
    outs = dict(zip(block.args[len(steps) :], initial, strict=True))
    for point in itertools.product(*map(range, starts, ends, steps)):
        machine.run_block(block, [*(Value(np.asarray(n, np.int64)) for n in point), *initial])
        for insert in block.last_op.body.block.ops:
            values = [machine.values[x] for x in insert.operands]
            (outs[insert.dest],) = insert_slice(machine, insert, [values[0], outs[insert.dest], *values[2:]])
    return list(outs.values())


HANDLERS: dict[str, Handler] = {
    "arith.constant": _constant,
    "func.call": _call,
    "cf.assert": _assert,
    "scf.if": _if,
    "scf.for": _for,
    "scf.forall": _forall,
    "scf.while": _while,
    "affine.apply": _affine(None),
    "affine.min": _affine(np.minimum),
    "affine.max": _affine(np.maximum),
}
