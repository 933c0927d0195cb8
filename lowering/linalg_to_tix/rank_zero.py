"""Turns the tensors of rank 0 inside the bodies of upstream ops into the scalars that they hold."""

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue

from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.buffers import shape_of
from tilewright.dialects.common.nodes import create, walk
from tilewright.dialects.common.scalar import element_type, function_of, is_supported
from tilewright.dialects.upstream import op_class
from tilewright.dialects.upstream.dense import dense_to_numpy
from tilewright.dialects.upstream.structured import as_structured
from tilewright.passes.edits.rewriting import ValueMap, clone_block, erase, replace


def unwrap_scalars(outer: Operation) -> None:
    made: list[Operation] = []
    for op in walk(outer)[1:]:
        values = (*op.operands, *op.results)
        if op.parent is None or not any(isinstance(x.type, TensorType) for x in values):
            continue
        if all(
            is_supported(x.type) and not (isinstance(x.type, TensorType) and shape_of(x.type)) for x in values
        ):
            build = Builder.ahead_of(op)
            if (scalars := _as_scalars(op, build)) is not None:
                replace(
                    op,
                    [_wrapped(x, result, build, made) for x, result in zip(scalars, op.results, strict=True)],
                )
    for op in made:
        if op.results[0].first_use is None:
            erase(op)


def _wrapped(scalar: SSAValue, like: SSAValue, build: Builder, made: list[Operation]) -> SSAValue:
    if scalar.type == like.type:
        return scalar
    made.append(build.insert(create(op_class("tensor.from_elements"), [scalar], [like.type])))
    return made[-1].results[0]


def _scalar(value: SSAValue, build: Builder) -> SSAValue:
    owner, element = value.owner, element_type(value.type)
    if not isinstance(value.type, TensorType):
        return value
    if isinstance(owner, Operation) and owner.name == "tensor.from_elements":
        return owner.operands[0]
    if isinstance(owner, Operation) and owner.name in ("arith.constant", "tensor.empty"):
        number = dense_to_numpy(owner.properties["value"]).item() if owner.name == "arith.constant" else 0
        return build.constant(number, element)
    return build.insert(create(op_class("tensor.extract"), [value], [element])).results[0]


def _as_scalars(op: Operation, build: Builder) -> list[SSAValue] | None:
    if op.name in ("arith.constant", "tensor.empty"):
        return [_scalar(op.results[0], build)]
    if op.name in ("tensor.from_elements", "tensor.splat", "tensor.extract", "tensor.insert", "tensor.cast"):
        return [_scalar(op.operands[0], build)]
    if (function := function_of(op)) is not None:
        return [build.apply(function, *(_scalar(x, build) for x in op.operands), to=op.results[0].type)]
    if (structured := as_structured(op)) is not None and not structured.reduction:
        mapping = ValueMap(zip(structured.body.args, (_scalar(x, build) for x in op.operands), strict=True))
        return clone_block(structured.body, build, mapping)
    return None
