"""Matches the strides of arrays with the layouts that a program is compiled for.

Strides count elements. The stride of an axis of size 1, and every stride of an empty array, means nothing.
"""

from collections.abc import Sequence

from tilewright.emitted import ValueSpec


def row_major(shape: Sequence[int]) -> tuple[int, ...]:
    strides = [1] * len(shape)
    for axis in reversed(range(len(shape) - 1)):
        strides[axis] = strides[axis + 1] * max(shape[axis + 1], 1)
    return tuple(strides)


def span_of(shape: Sequence[int], strides: Sequence[int]) -> int:
    """The elements from an array's first to its last, gaps included. No stride may be negative."""
    return 0 if 0 in shape else 1 + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))


def fits(shape: Sequence[int], strides: Sequence[int], layout: Sequence[int | None] | None) -> bool:
    """Whether code compiled for `layout` reads such an array rightly."""
    axes = zip(shape, strides, row_major(shape) if layout is None else layout, strict=True)
    return 0 in shape or all(size == 1 or fixed in (None, stride) for size, stride, fixed in axes)


def overlaps_itself(shape: Sequence[int], steps: Sequence[int], width: int) -> bool:
    """Whether two elements of `width` bytes may meet, with `steps` in bytes."""
    span = width
    for step, size in sorted((abs(step), size) for size, step in zip(shape, steps, strict=True) if size > 1):
        if step < span:
            return 0 not in shape
        span += (size - 1) * step
    return False


def layout_name(spec: ValueSpec, shape: Sequence[int], strides: Sequence[int] | None) -> str:
    """A layout as `lower` takes it: "" for row-major, "1x17", or "dx1" with a run-time stride.

    A dynamic shape keeps only the strides 0 and 1, so that one variant serves every size.
    """
    static = spec.shape or ()
    if strides is None or fits(shape, strides, None):
        return ""
    words = []
    for fixed, size, stride in zip(static, shape, strides, strict=True):
        if size == 1:
            words.append("d" if fixed is None else "0")
        else:
            words.append("d" if None in static and stride > 1 else str(stride))
    return "x".join(words)


def strides_of_copy(shape: Sequence[int], layout: Sequence[int | None] | None) -> tuple[int, ...] | None:
    """Strides that fit `layout` and give each element a place of its own, if there are any."""
    if layout is None or fits(shape, row_major(shape), layout):
        return row_major(shape)
    strides, span = [0] * len(shape), 1
    fixed = sorted((stride, axis) for axis, stride in enumerate(layout) if stride is not None)
    free = [(None, axis) for axis in reversed(range(len(shape))) if layout[axis] is None]
    for stride, axis in [*fixed, *free]:
        if shape[axis] > 1:
            strides[axis] = span if stride is None else stride
            if strides[axis] < span:
                return None
            span += (shape[axis] - 1) * strides[axis]
    return tuple(strides)
