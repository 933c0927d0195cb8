"""Signless integers in the place of unsigned and fp8 types."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import FloatAttr, FunctionType, ModuleOp, f32, f64, i8
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from tilewright.diagnostics import error_at
from tilewright.dialects.building import fp8
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.boundary import mark_elements, outer_name
from tilewright.dialects.common.buffers import is_buffer, shape_of
from tilewright.dialects.common.nodes import blocks_of, create, walk
from tilewright.dialects.common.scalar import (
    ELEMENT_TYPES,
    bit_width,
    element_type,
    function_of,
    integer_attribute,
    words,
)
from tilewright.dialects.upstream import op_class
from tilewright.dialects.upstream.dense import dense_to_numpy, numpy_to_dense
from tilewright.dialects.upstream.mending import with_element_type
from tilewright.dialects.upstream.structured import as_structured
from tilewright.element_types import HELD_AS, numpy_dtype
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import functions
from tilewright.passes.edits import tensors
from tilewright.passes.edits.rewriting import replace

_REINTERPRETING = words("builtin.unrealized_conversion_cast tensor.bitcast arith.bitcast")


@dataclass(frozen=True)
class HoldAsBits(ModulePass):
    """Holds the bits of unsigned and fp8 values in signless integers. Arguments and results keep their types
    for callers, as `tix.element`.

    - `tensor<8xui8>` => `tensor<8xi8>`. A cast between the two goes.
    - `f(x : f8E4M3FN)` => the bits of `x` are decoded to f32, and a result of that type is encoded again.
    """

    name = "hold-as-bits"
    contract = Contract(Stage.ANY)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            if any(
                inner.name in _REINTERPRETING - {"arith.bitcast"} or _has_outer(inner)
                for inner in walk(function)
            ):
                _rewrite(function)


def _values_of(op: Operation) -> list[SSAValue]:
    return [*op.results, *(argument for block in blocks_of(op) for argument in block.args)]


def _has_outer(op: Operation) -> bool:
    return any(outer_name(value.type) for value in (*op.operands, *_values_of(op)))


def _held(type_: Attribute) -> Attribute:
    name = outer_name(type_)
    return type_ if name is None else with_element_type(type_, ELEMENT_TYPES[HELD_AS[name]])


def _rewrite(function: FuncOp) -> None:
    for op in walk(function):
        if op.name in _REINTERPRETING or _has_outer(op):
            _spell_out(op)
    signature, ops = function.function_type, walk(function)
    mark_elements(function, map(outer_name, signature.inputs), map(outer_name, signature.outputs))
    names = {op: [outer_name(x.type) for x in (*op.operands, *op.results)] for op in ops}
    for value in [value for op in ops for value in _values_of(op) if outer_name(value.type)]:
        Rewriter.replace_value_with_new_type(value, _held(value.type))
    function.function_type = FunctionType.from_lists(
        *(list(map(_held, x)) for x in (signature.inputs, signature.outputs))
    )
    for op in ops:
        if op.name in _REINTERPRETING and op.operand_types == op.result_types:
            replace(op, op.operands)
        elif op.name == "tensor.bitcast":
            replace(
                op, [tensors.make(Builder.ahead_of(op), "arith.bitcast", op.operands, op.result_types[0])]
            )
        elif any(names[op]) and op.name == "arith.constant":
            op.properties["value"] = _constant(op.properties["value"], op.result_types[0])
        elif any(names[op]) and function_of(op) not in (None, "select", "bitcast"):
            replace(op, [_on_floats(op, names[op])])
        elif any(names[op]) and op.name == "linalg.softmax":
            raise error_at(op, "'linalg.softmax' takes no fp8: extend its operand to f32")


def _spell_out(op: Operation) -> None:
    """Makes a `linalg.generic` of a named op or an elementwise op on tensors, so that its body can change."""
    if op.name in ("func.func", "linalg.generic"):
        return
    build = Builder.ahead_of(op)
    if (found := as_structured(op)) is not None:
        body = op.regions[0].detach_block(found.body)
        replace(
            op,
            tensors.generic(build, (found.inputs, found.outputs), found.maps, found.reduction, body).results,
        )
    elif function_of(op) not in (None, "select", "bitcast") and is_buffer(type_ := op.results[0].type):
        shape, body = shape_of(type_), Block(arg_types=map(element_type, (*op.operand_types, type_)))
        sizes = [tensors.dim(build, op.operands[0], axis) if n is None else n for axis, n in enumerate(shape)]
        maps = [AffineMap.identity(len(shape))] * len(body.args)
        outer = tensors.generic(
            build, (op.operands, [tensors.empty(build, type_, sizes)]), maps, [False] * len(shape), body
        )
        scalar = build.at_end(body).insert(
            create(type(op), body.args[:-1], [element_type(type_)], op.properties.copy())
        )
        build.at_end(body).insert(create(op_class("linalg.yield"), scalar.results))
        replace(op, outer.results)


def _constant(value: Attribute, type_: Attribute) -> Attribute:
    if isinstance(value, FloatAttr):
        return integer_attribute(int(numpy_dtype(str(value.type)).type(value.value.data).view("int8")), i8)
    if not is_buffer(type_):
        return integer_attribute(getattr(value, "value").data, type_)  # noqa: B009
    return numpy_to_dense(dense_to_numpy(value).view(f"int{bit_width(type_)}"))


def _on_floats(op: Operation, names: Sequence[str | None]) -> SSAValue:
    build, function, result = Builder.ahead_of(op), function_of(op) or "", op.result_types[0]
    if any(name is not None and name not in fp8.FORMATS for name in names):
        raise error_at(op, f"'{op.name}' takes signless integers")
    operands = [
        x if name is None else fp8.decode(build, x, fp8.FORMATS[name])
        for x, name in zip(op.operands, names, strict=False)
    ]
    wide = result if names[-1] is None else f64 if bit_width(operands[0].type) == 64 else f32
    if function in ("extf", "truncf"):
        function = "truncf" if bit_width(wide) < bit_width(operands[0].type) else "extf"
    is_kept = function == "extf" and wide == operands[0].type
    value = operands[0] if is_kept else build.apply(function, *operands, to=wide)
    return value if names[-1] is None else fp8.encode(build, value, fp8.FORMATS[names[-1]])
