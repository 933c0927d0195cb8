"""Kernels that copy a tensor."""

from xdsl.ir import Attribute, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.buffers import shape_of, tensor_type
from tilewright.dialects.common.scalar import element_type
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter
from tilewright.passes.edits.loops import name_axes


def copy_of(
    tensor: SSAValue, build: Builder, cast: tuple[str, Attribute] | None = None, like: SSAValue | None = None
) -> SSAValue:
    """A row-major copy, made by a kernel. `cast` is a function and the element type that it gives.

    It takes its sizes from `like`, which must have those of `tensor` by the time that it runs.
    """
    analysis, shape = IndexAnalysis(), shape_of(tensor.type)
    sizes = list(map(IndexWriter(analysis, build), analysis.sizes(like or tensor)))
    dynamic = [size for size, static in zip(sizes, shape, strict=True) if static is None]
    element = element_type(tensor.type) if cast is None else cast[1]
    empty = build.insert(tix.EmptyOp(tensor_type(element, shape), dynamic))
    kernel = build.insert(tix.KernelOp(sizes, [empty.result]))
    name_axes(kernel)
    inside = build.at_end(kernel.block)
    value: SSAValue = inside.insert(tix.LoadOp(tensor, kernel.axes)).result
    value = value if cast is None else inside.apply(cast[0], value, to=element)
    inside.insert(tix.StoreOp(value, kernel.outs[0], kernel.axes))
    return kernel.results[0]
