"""Creates upstream ops on tensors."""

from collections.abc import Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX, AffineMapAttr, ArrayAttr, DenseArrayBase, i32
from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineMap

from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.buffers import tensor_type
from tilewright.dialects.common.nodes import create
from tilewright.dialects.common.scalar import element_type, index
from tilewright.dialects.common.syntax import integers
from tilewright.dialects.upstream import op_class
from tilewright.dialects.upstream.tensor import SLICE_PARTS, Box, Mixed


def make(
    build: Builder, name: str, operands: Sequence[SSAValue], type_: Attribute, **properties: Attribute
) -> SSAValue:
    return build.insert(create(op_class(name), operands, [type_], properties)).results[0]


def typed_like(element: Attribute, sizes: Sequence[Mixed]) -> Attribute:
    return tensor_type(element_type(element), [size if isinstance(size, int) else None for size in sizes])


def empty(build: Builder, element: Attribute, sizes: Sequence[Mixed]) -> SSAValue:
    return make(
        build, "tensor.empty", [x for x in sizes if not isinstance(x, int)], typed_like(element, sizes)
    )


def dim(build: Builder, tensor: SSAValue, axis: int) -> SSAValue:
    return make(build, "tensor.dim", [tensor, build.constant(axis)], index)


def cast_to(build: Builder, tensor: SSAValue, type_: Attribute) -> SSAValue:
    return tensor if tensor.type == type_ else make(build, "tensor.cast", [tensor], type_)


def sliced(build: Builder, name: str, tensors: Sequence[SSAValue], box: Box, type_: Attribute) -> SSAValue:
    """A `tensor.extract_slice` or `tensor.insert_slice`."""
    dynamic = [[x for x in part if not isinstance(x, int)] for part in box]
    static = [integers([x if isinstance(x, int) else DYNAMIC_INDEX for x in part]) for part in box]
    segments = DenseArrayBase.from_list(i32, [*[1] * len(tensors), *map(len, dynamic)])
    operands = [*tensors, *(x for part in dynamic for x in part)]
    return make(
        build,
        name,
        operands,
        type_,
        operandSegmentSizes=segments,
        **dict(zip(SLICE_PARTS, static, strict=True)),
    )


def with_operands(
    build: Builder, op: Operation, operands: Sequence[SSAValue], outs: Sequence[SSAValue]
) -> Operation:
    """A linalg op on other operands, which takes the body of `op`."""
    regions = [op.detach_region(region) for region in op.regions]
    new = create(type(op), operands, [out.type for out in outs], op.properties.copy(), regions)
    new.attributes, new.location = op.attributes.copy(), op.location
    return build.place(new)


def generic(
    build: Builder,
    operands: tuple[Sequence[SSAValue], Sequence[SSAValue]],
    maps: Sequence[AffineMap],
    reduction: Sequence[bool],
    body: Block,
) -> Operation:
    """`operands` are the inputs and the outputs."""
    kinds = (
        IteratorTypeAttr.reduction() if reduces else IteratorTypeAttr.parallel() for reduces in reduction
    )
    properties: dict[str, Attribute] = {
        "indexing_maps": ArrayAttr(map(AffineMapAttr, maps)),
        "iterator_types": ArrayAttr(kinds),
        "operandSegmentSizes": DenseArrayBase.from_list(i32, list(map(len, operands))),
    }
    (inputs, outputs), kind = operands, op_class("linalg.generic")
    return build.insert(
        create(kind, [*inputs, *outputs], [x.type for x in outputs], properties, [Region(body)])
    )
