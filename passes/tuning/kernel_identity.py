"""How a tuning record names a kernel: by what it computes, and apart from that by its sizes."""

import hashlib

from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue

from tilewright.dialects import tile, tix
from tilewright.dialects.common.buffers import is_buffer, layout_of, shape_of
from tilewright.dialects.common.scalar import ELEMENT_TYPES, element_type, function_of
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import ArgumentFact, IndexAnalysis

Size = int | tuple[int, int | None]
"""A number, or where a call has it: an argument and its axis, or no axis for an `index`."""

_ELEMENT_NAMES = {type_: name for name, type_ in ELEMENT_TYPES.items()}
_KEY_DIGITS = 16


def key_of(kernel: Operation) -> str:
    """Covers ops, types and data flow. Constants, sizes, names, positions and the schedule do not count."""
    numbers: dict[SSAValue, int] = {}

    def name(value: SSAValue) -> str:
        if isinstance(value.owner, Operation) and value.owner.name == "arith.constant":
            return _spelled(value.type)
        return f"{numbers.setdefault(value, len(numbers))}:{_spelled(value.type)}"

    lines = []
    for op in (op for op in kernel.walk() if op.name != "arith.constant"):
        arguments = [arg for region in op.regions for block in region.blocks for arg in block.args]
        lists = (",".join(map(name, values)) for values in (op.operands, arguments, op.results))
        lines.append(" ".join([function_of(op) or op.name, *lists]))
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:_KEY_DIGITS]


def _spelled(type_: Attribute) -> str:
    """xDSL's own spelling might change between its releases."""
    element = _ELEMENT_NAMES.get(element_type(type_), type_.name)
    if not is_buffer(type_):
        return element
    sizes = "".join("?" if size is None else "n" for size in shape_of(type_))
    strides = "".join(str(step) if step in (0, 1) else "n" for step in layout_of(type_) or ())
    return f"{element}[{sizes}/{strides}]"


def sizes_of(kernel: Operation, analysis: IndexAnalysis) -> tuple[Size, ...]:
    """The extents of the kernel and of its distinct loops. A dynamic one gives the sizes in it."""
    loops = [op.extents for op in kernel.walk() if isinstance(op, tix.Loop)]
    boxes = [kernel.operands] if isinstance(kernel, tile.KernelOp) else loops
    distinct = dict.fromkeys(tuple(map(analysis.expr, extents)) for extents in boxes)
    return tuple(size for box in distinct for extent in box for size in _parts_of(extent, analysis))


def _parts_of(extent: Expr, analysis: IndexAnalysis) -> list[Size]:
    places: set[tuple[int, int | None]] = set()
    for source, depth in ((atom.source, atom.depth) for atom in extent.variables):
        if isinstance(source, BlockArgument) and depth == 0:
            places.add((source.index, None))
        elif isinstance(source, ArgumentFact) and isinstance(source.argument, BlockArgument):
            places.update([(source.argument.index, source.axis)] * (source.query is tix.DimOp))
    if places:
        return [*sorted(places, key=lambda place: (place[0], place[1] or 0))]
    first = analysis.substitute(extent, {atom: Expr.of(0) for atom in extent.variables if atom.depth})
    return [analysis.estimate(first)]
