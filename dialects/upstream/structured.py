"""One view of every linalg op: operands, indexing maps, loop kinds and a scalar body."""

from dataclasses import dataclass
from typing import Any, cast

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    ArrayAttr,
    DenseIntOrFPElementsAttr,
    IntegerType,
    MemRefType,
    TensorType,
)
from xdsl.ir import Block, Data, Operation, SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind, AffineDimExpr, AffineExpr, AffineMap
from xdsl.utils.exceptions import VerifyException

from tilewright.dialects.common.syntax import values_of
from tilewright.dialects.upstream.mending import element_type, type_list, verify_body
from tilewright.dialects.upstream.named_ops import FORMULAS


@dataclass(frozen=True)
class Structured:
    """A linalg op as the `linalg.generic` that it stands for."""

    inputs: tuple[SSAValue, ...]
    """Tensors, memrefs or scalars."""
    outputs: tuple[SSAValue, ...]
    maps: tuple[AffineMap, ...]
    """From loop indices to element indices: one map per input, then one per output."""
    reduction: tuple[bool, ...]
    """For each loop, whether it is a reduction."""
    body: Block
    """Takes one element per input, then one per output, and ends in `linalg.yield`. The op owns it."""


def as_structured(op: Operation) -> Structured | None:
    """The structure of a verified linalg op; None for those without a body, and for other dialects."""
    if not op.name.startswith("linalg.") or not op.regions:
        return None
    inputs, outputs = split_operands(op)
    maps = indexing_maps(op)
    if op.name == "linalg.generic":
        iterators = cast(ArrayAttr[Data[Any]], op.properties["iterator_types"])
        reduction = tuple(iterator.data == "reduction" for iterator in iterators)
    else:
        kept = maps[-1].results
        reduction = tuple(AffineDimExpr(loop) not in kept for loop in range(maps[-1].num_dims))
    return Structured(inputs, outputs, maps, reduction, op.regions[0].block)


def split_operands(op: Operation) -> tuple[tuple[SSAValue, ...], tuple[SSAValue, ...]]:
    """The inputs and the outputs of a linalg op."""
    operands = tuple(op.operands)
    if op.name in ("linalg.softmax", "linalg.pack", "linalg.unpack"):
        return operands[:1], operands[1:2]
    if "operandSegmentSizes" in op.properties:
        count = values_of(op.properties["operandSegmentSizes"])[0]
    else:
        count = len(operands) // 2 if op.name == "linalg.reduce" else len(operands) - 1
    return operands[:count], operands[count:]


def indexing_maps(op: Operation) -> tuple[AffineMap, ...]:
    if "indexing_maps" in op.properties:
        return tuple(map.data for map in cast(ArrayAttr[AffineMapAttr], op.properties["indexing_maps"]))
    return implied_maps(op)


def implied_maps(op: Operation) -> tuple[AffineMap, ...]:
    """The maps that the op's name and operands imply when it has no `indexing_maps`."""
    if (formula := FORMULAS.get(op.name)) is not None:
        rank = formula.window_rank
        return formula.maps(_window_steps(op, "strides", rank), _window_steps(op, "dilations", rank))
    inputs, outputs = split_operands(op)
    if op.name == "linalg.reduce":
        rank = len(_shape(inputs[0]))
        return (AffineMap.identity(rank),) * len(inputs) + (_without_dimensions(op, rank),) * len(outputs)
    rank = len(_shape(outputs[0]))
    identity = AffineMap.identity(rank)
    if op.name == "linalg.fill":
        return AffineMap(rank, 0, ()), identity
    if op.name == "linalg.broadcast":
        return _without_dimensions(op, rank), identity
    if op.name == "linalg.transpose":
        permutation = values_of(op.properties["permutation"])
        if sorted(permutation) != list(range(rank)):
            raise VerifyException(f"expected a permutation of {rank} dimensions, found {list(permutation)}")
        loops = tuple(AffineDimExpr(permutation.index(axis)) for axis in range(rank))
        return AffineMap(rank, 0, loops), identity
    return (identity,) * len(op.operands)


def _shape(value: SSAValue) -> tuple[int, ...]:
    return value.type.get_shape() if isinstance(value.type, TensorType | MemRefType) else ()


def _without_dimensions(op: Operation, rank: int) -> AffineMap:
    dropped = values_of(op.properties["dimensions"])
    kept = [axis for axis in range(rank) if axis not in dropped]
    if len(kept) + len(dropped) != rank:
        raise VerifyException(f"expected distinct dimensions below {rank}, found {list(dropped)}")
    return AffineMap(rank, 0, tuple(map(AffineDimExpr, kept)))


def _window_steps(op: Operation, name: str, rank: int) -> tuple[int, ...]:
    if (attr := op.properties.get(name)) is None:
        return (1,) * rank
    dense = cast(DenseIntOrFPElementsAttr[IntegerType], attr)
    if dense.get_shape() != (rank,) or any(step < 1 for step in dense.get_values()):
        raise VerifyException(f"expected {rank} positive {name}, found {attr}")
    return dense.get_values()


def verify_structured(op: Operation) -> None:
    """Checks that a linalg op's operands, maps, static sizes, body and results agree."""
    _, outputs = split_operands(op)
    output_types = tuple(output.type for output in outputs)
    kinds = {type(type_) for type_ in op.operand_types if isinstance(type_, TensorType | MemRefType)}
    if not outputs or len(kinds) != 1 or not all(type(x) in kinds for x in output_types):
        raise VerifyException(
            f"expected ranked tensors or else memrefs, found the outputs {type_list(output_types)}"
        )
    output_types = output_types if TensorType in kinds else ()
    if tuple(op.result_types) != output_types:
        raise VerifyException(
            f"expected results {type_list(output_types)}, found {type_list(op.result_types)}"
        )
    if (map_count := len(indexing_maps(op))) != len(op.operands):
        raise VerifyException(f"expected {len(op.operands)} indexing maps, found {map_count}")
    structured = as_structured(op)
    assert structured is not None
    loop_count = len(structured.reduction)
    accesses = list(zip(op.operands, structured.maps, strict=True))
    for operand, map in accesses:
        if map.num_dims != loop_count or map.num_symbols:
            raise VerifyException(f"expected maps of {loop_count} loops and no symbols, found {map}")
        if len(map.results) != len(_shape(operand)):
            raise VerifyException(f"cannot index {operand.type} with the map {map}")
    _verify_bounds(accesses, _loop_extents(accesses, loop_count))
    elements = [element_type(type) for type in op.operand_types]
    verify_body(op.regions[0], elements, "linalg.yield", elements[-len(outputs) :])


def _loop_extents(accesses: list[tuple[SSAValue, AffineMap]], loop_count: int) -> list[int]:
    extents: dict[int, int] = {}
    for operand, map in accesses:
        for axis, (index, size) in enumerate(zip(map.results, _shape(operand), strict=True)):
            if not isinstance(index, AffineDimExpr):
                continue
            known = extents.get(index.position, DYNAMIC_INDEX)
            if known == DYNAMIC_INDEX:
                extents[index.position] = size
            elif size not in (known, DYNAMIC_INDEX):
                raise VerifyException(f"expected size {known} in dimension {axis} of {operand.type}")
    for loop in range(loop_count):
        if loop not in extents:
            raise VerifyException(f"has no operand dimension that gives the extent of loop d{loop}")
    return [extents[loop] for loop in range(loop_count)]


def _verify_bounds(accesses: list[tuple[SSAValue, AffineMap]], extents: list[int]) -> None:
    if 0 in extents:
        return
    for operand, map in accesses:
        for axis, (index, size) in enumerate(zip(map.results, _shape(operand), strict=True)):
            if isinstance(index, AffineDimExpr) or size == DYNAMIC_INDEX:
                continue
            for reached in _extreme_values(index, extents):
                if not 0 <= reached < size:
                    raise VerifyException(f"reaches index {reached} in dimension {axis} of {operand.type}")


def _extreme_values(index: AffineExpr, extents: list[int]) -> list[int]:
    """Values that `index` takes: its least and greatest if it is linear, else its first and last."""
    parts = list(index.dfs())
    if any(isinstance(part, AffineDimExpr) and extents[part.position] == DYNAMIC_INDEX for part in parts):
        return []
    first, last = [0] * len(extents), [max(extent, 1) - 1 for extent in extents]
    origin = index.eval(first, [])
    linear_kinds = (AffineBinaryOpKind.Add, AffineBinaryOpKind.Mul)
    if any(isinstance(part, AffineBinaryOpExpr) and part.kind not in linear_kinds for part in parts):
        return [origin, index.eval(last, [])]
    moves = [
        index.eval([*first[:loop], end, *first[loop + 1 :]], []) - origin for loop, end in enumerate(last)
    ]
    return [origin + sum(min(move, 0) for move in moves), origin + sum(max(move, 0) for move in moves)]
