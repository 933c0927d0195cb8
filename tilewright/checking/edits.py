"""The ways to make a function smaller. An edit need not keep the function's meaning, or even its validity.

Edits name ops by their place in a walk, so that each can be tried on a copy.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import cast

from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import IsTerminator

from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.buffers import is_buffer, shape_of
from tilewright.dialects.common.effects import effects_of, is_allocation
from tilewright.dialects.common.scalar import ELEMENT_TYPES, constant_of, index
from tilewright.frontends.printer import print_module
from tilewright.passes.analysis.walks import inputs_of, terminator
from tilewright.passes.edits.rewriting import erase, take_branch

Edit = Callable[[FuncOp], None]


def cuts_at_the_end(function: FuncOp) -> Iterator[Edit]:
    """Each returns one buffer and nothing else, the earliest first."""
    returned = list(terminator(function.body.block).operands)
    for place, op in enumerate(function.walk()):
        for result in op.results if op.parent_op() is function else ():
            is_blank = op.name in ("tensor.empty", "tix.empty")
            if is_buffer(result.type) and not is_blank and returned != [result]:
                yield partial(_return_only, place, result.index)


def cuts_at_the_start(function: FuncOp) -> Iterator[Edit]:
    """Each makes the results of an op arguments, the latest first."""
    for place, op in reversed(list(enumerate(function.walk()))):
        computes = any(is_buffer(value.type) for value in inputs_of(op)) or op.regions
        if op.parent_op() is function and computes and any(is_buffer(type_) for type_ in op.result_types):
            yield partial(_make_arguments, place)


def simplifications(function: FuncOp) -> Iterator[Edit]:
    """Each takes one op away, the latest first."""
    for place, op in reversed(list(enumerate(function.walk()))):
        if op is function or op.has_trait(IsTerminator):
            continue
        if all(result.first_use is None for result in op.results):
            yield partial(_erase, place)
            continue
        if op.name == "scf.if":
            yield from (partial(_take_branch, place, outcome) for outcome in (True, False))
        for result in (result for result in op.results if result.first_use is not None):
            for number, operand in enumerate(op.operands):
                if operand.type == result.type:
                    yield partial(_forward, place, result.index, number)
            if result.type in ELEMENT_TYPES.values() and constant_of(result) is None:
                yield partial(_make_constant, place, result.index)


def static_sizes(module: ModuleOp) -> list[int]:
    values = [v for op in module.walk() for v in (*op.results, *op.operands) if is_buffer(v.type)]
    return [size for value in values for size in shape_of(value.type) if size]


def smaller_texts(module: ModuleOp) -> Iterator[str]:
    """The module's text with one static size lowered, wherever that number stands for a size."""
    text = print_module(module)
    for size in sorted(set(static_sizes(module)), reverse=True):
        in_shapes = rf"(?:(?<=<)|(?<=[\d?]x)){size}(?=x)"
        in_numbers = rf"(?<=[ \[]){size}(?= : index|[,\]])"
        for smaller in dict.fromkeys(n for n in (2, 3, 5, 9, 17, size // 2) if 1 < n < size):
            yield re.sub(f"{in_shapes}|{in_numbers}", str(smaller), text)


def drop_unused_arguments(function: FuncOp) -> list[int]:
    """Gives the old numbers of those that stay."""
    block = function.body.block
    kept = [argument.index for argument in block.args if argument.first_use is not None]
    for argument in [argument for argument in block.args if argument.first_use is None]:
        block.erase_arg(argument)
    _update_signature(function)
    return kept


def _op_at(function: FuncOp, place: int) -> Operation:
    return list(function.walk())[place]


def _return_only(place: int, number: int, function: FuncOp) -> None:
    op, end = _op_at(function, place), terminator(function.body.block)
    before = list(end.operands)
    end.operands = [op.results[number]]
    _sweep(before)
    _update_signature(function)


def _make_arguments(place: int, function: FuncOp) -> None:
    op, block = _op_at(function, place), function.body.block
    for result in op.results:
        result.replace_all_uses_with(block.insert_arg(result.type, len(block.args)))
    _remove(op)
    _update_signature(function)


def _erase(place: int, function: FuncOp) -> None:
    _remove(_op_at(function, place))


def _take_branch(place: int, outcome: bool, function: FuncOp) -> None:
    branch = _op_at(function, place)
    inputs = inputs_of(branch)
    take_branch(branch, outcome)
    _sweep(inputs)


def _forward(place: int, number: int, operand: int, function: FuncOp) -> None:
    op = _op_at(function, place)
    op.results[number].replace_all_uses_with(op.operands[operand])
    _sweep([op.results[number]])


def _make_constant(place: int, number: int, function: FuncOp) -> None:
    op = _op_at(function, place)
    result = op.results[number]
    result.replace_all_uses_with(Builder.ahead_of(op).constant(0 if result.type == index else 1, result.type))
    _sweep([result])


def _remove(op: Operation) -> None:
    inputs = inputs_of(op)
    erase(op)
    _sweep(inputs)


def _sweep(values: Sequence[SSAValue]) -> None:
    """Erases what an edit has left unused. Code that was dead before may be what shows the fault."""
    pending = list(values)
    while pending:
        op = pending.pop().owner
        if isinstance(op, Block) or op.parent is None or any(r.first_use is not None for r in op.results):
            continue
        effects = effects_of(op)
        if is_allocation(op) or not (effects.writes or effects.unknown):
            pending += inputs_of(op)
            erase(op)


def _update_signature(function: FuncOp) -> None:
    block = function.body.block
    results = cast(Operation, block.last_op).operand_types
    old = function.function_type
    function.function_type = FunctionType.from_lists(list(block.arg_types), list(results))
    for name in ("arg_attrs", "res_attrs") if function.function_type != old else ():
        function.properties.pop(name, None)
