"""How the buffers of a `tile.kernel` reach Pallas: as views, cut into the blocks that programs get.

Both ops sit in host code and give a memref that aliases their operand, so kernels keep their `tile.load`
and `tile.store`. Only the Pallas emitter reads them.
"""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple, Self

from xdsl.dialects.builtin import ArrayAttr, DenseArrayBase, IndexType, MemRefType, StringAttr
from xdsl.ir import Attribute, Dialect, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from tilewright.dialects import tile
from tilewright.dialects.common import syntax
from tilewright.dialects.common.buffers import memref_type, shape_of
from tilewright.dialects.common.limits import MAX_SIZE
from tilewright.dialects.common.nodes import OwnOp
from tilewright.dialects.common.scalar import element_type, index, integer_of
from tilewright.dialects.common.syntax import require, require_types
from tilewright.dialects.tile.base import parse_value

UNIT = -1
"""In the `order` of a reference, a new axis of size 1."""
_MODES = ("read", "write", "update")
_ACCESSES = ("blocks", "masked", "elements")


class Run(NamedTuple):
    """How a view moves along one axis of its source: from `start`, by a (size, step) per axis of its own."""

    start: SSAValue
    axes: Sequence[tuple[SSAValue, SSAValue]]


@irdl_op_definition
class ViewOp(OwnOp):
    """Slices, reverses, splits and drops axes. Each axis of the source has a start, and any `size by step`.

    Here `%v[a, b]` is `%x[2, 8 * a + b]`. A single run over several axes moves through them in row-major
    order. Parts of a view may lie outside its source, as long as no access is made there.

        %v = pallas.view %x[%c2, %c0 + %n by %c8 + %c8 by %c1]
    """

    name = "pallas.view"
    source = operand_def(MemRefType)
    starts = var_operand_def(IndexType)
    sizes = var_operand_def(IndexType)
    steps = var_operand_def(IndexType)
    ranks = prop_def(DenseArrayBase)
    result = result_def(MemRefType)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(Pure())

    def __init__(self, source: SSAValue, runs: Sequence[Run]) -> None:
        sizes, steps = ([axis[part] for run in runs for axis in run.axes] for part in (0, 1))
        super().__init__(
            operands=[source, [run.start for run in runs], sizes, steps],
            result_types=[_view_type(source, sizes)],
            properties={"ranks": syntax.integers(len(run.axes) for run in runs)},
        )

    @property
    def runs(self) -> list[Run]:
        axes = zip(self.sizes, self.steps, strict=True)
        ranks = zip(self.starts, syntax.values_of(self.ranks), strict=True)
        return [Run(start, [next(axes) for _ in range(rank)]) for start, rank in ranks]

    @property
    def is_flat(self) -> bool:
        return len(self.starts) != len(shape_of(self.source.type))

    def verify_(self) -> None:
        require(tile.enclosing_kernel(self) is None, f"expected {self.name} outside kernels")
        ranks, rank, count = syntax.values_of(self.ranks), len(shape_of(self.source.type)), len(self.starts)
        require(count in (1, rank), f"expected one run, or one for each of {rank} axes, found {count}")
        valid = len(ranks) == count and min(ranks, default=0) >= 0
        valid = valid and sum(ranks) == len(self.sizes) == len(self.steps)
        require(valid, f"expected sizes and steps for runs of {list(ranks)} axes")
        require_types("a result", self.result_types, [_view_type(self.source, self.sizes)])

    def print(self, printer: Printer) -> None:
        def print_run(run: Run) -> None:
            printer.print_ssa_value(run.start)
            for size, step in run.axes:
                printer.print_string(" + ")
                printer.print_ssa_value(size)
                printer.print_string(" by ")
                printer.print_ssa_value(step)

        printer.print_string(" ")
        printer.print_ssa_value(self.source)
        with printer.in_square_brackets():
            printer.print_list(self.runs, print_run)
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_run() -> Run:
            start, axes = parser.parse_operand(index), []
            while parser.parse_optional_punctuation("+"):
                size = parser.parse_operand(index)
                parser.parse_keyword("by")
                axes.append((size, parser.parse_operand(index)))
            return Run(start, axes)

        op = cls(parse_value(parser), parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parse_run))
        op.attributes.update(parser.parse_optional_attr_dict())
        return op


def _view_type(source: SSAValue, sizes: Sequence[SSAValue]) -> Attribute:
    known = [None if size is None else max(0, size) for size in map(integer_of, sizes)]
    # Axes may overlap, so a view can have more elements than any array.
    fits = prod(filter(None, known)) <= MAX_SIZE
    return memref_type(element_type(source.type), known if fits else [None] * len(known))


class Axis(NamedTuple):
    """What a program gets of one axis of a buffer."""

    block: str | None = None
    """The block size that runs along it."""
    program: int | None = None
    """The program id that picks the part. Without one, every program gets the whole axis."""

    def __str__(self) -> str:
        return (self.block or "all") if self.program is None else f"{self.block or 1} by {self.program}"


@irdl_op_definition
class RefOp(OwnOp):
    """The buffer itself, with the map from a kernel's blocks to its axes. It becomes a `BlockSpec`.

    - `B0 by 1`: the tile that program id 1 picks. The index is the tile's range, or its start.
    - `1 by 0`: the element that program id 0 picks, which is the index.
    - `B2`: the whole axis. The index is a range that starts at 0 or steps through it by `B2`.
    - `all`: the whole axis, at any index.

    A kernel may `read` the buffer, `write` it from nothing or `update` it. Its accesses move whole `blocks`,
    also store parts of them (`masked`), or take any `elements`. `order` lays the axes out for Pallas, with -1
    for a new axis of size 1. None of this changes what an access means.

        %r = pallas.ref read blocks %x[1 by 0, B0 by 1, B1] order [1, 0, -1, 2]
    """

    name = "pallas.ref"
    source = operand_def(MemRefType)
    mode = prop_def(StringAttr)
    access = prop_def(StringAttr)
    blocks = prop_def(ArrayAttr[StringAttr])
    programs = prop_def(DenseArrayBase)
    order = opt_prop_def(DenseArrayBase)
    result = result_def(MemRefType)
    traits = traits_def(Pure())

    def __init__(self, source: SSAValue, mode: str, access: str, axes: Sequence[Axis]) -> None:
        properties = {
            "mode": StringAttr(mode),
            "access": StringAttr(access),
            "blocks": ArrayAttr(StringAttr(axis.block or "") for axis in axes),
            "programs": syntax.integers(-1 if axis.program is None else axis.program for axis in axes),
        }
        super().__init__(operands=[source], result_types=[source.type], properties=properties)

    @property
    def axes(self) -> list[Axis]:
        pairs = zip(self.blocks, syntax.values_of(self.programs), strict=True)
        return [Axis(block.data or None, program if program >= 0 else None) for block, program in pairs]

    @property
    def layout(self) -> tuple[int, ...]:
        """The axes of the buffer in the order in which Pallas sees them."""
        return tuple(range(len(self.blocks))) if self.order is None else syntax.values_of(self.order)

    @property
    def view(self) -> ViewOp | None:
        return self.source.owner if isinstance(self.source.owner, ViewOp) else None

    @property
    def buffer(self) -> SSAValue:
        return self.source if self.view is None else self.view.source

    def verify_(self) -> None:
        require(tile.enclosing_kernel(self) is None, f"expected {self.name} outside kernels")
        require_types("a result", self.result_types, [self.source.type])
        for word, choices in ((self.mode.data, _MODES), (self.access.data, _ACCESSES)):
            require(word in choices, f"expected one of {', '.join(choices)}, found {word}")
        rank = len(shape_of(self.source.type))
        require(len(self.axes) == rank, f"expected {rank} axes, found {len(self.axes)}")
        permutes = sorted(axis for axis in self.layout if axis != UNIT) == list(range(rank))
        require(permutes, f"expected an order with each of {rank} axes once, found {list(self.layout)}")
        whole = all(axis == Axis() for axis in self.axes) and self.order is None
        require(whole or self.access.data != "elements", "expected whole axes and no order for elements")
        for user in (use.operation for use in self.result.uses):
            kernel = tile.enclosing_kernel(user)
            valid = isinstance(user, tile.LoadOp | tile.StoreOp) and kernel is not None
            require(valid, f"expected only tile.load and tile.store as users, found {user.name}")
            writable = self.mode.data != "read" or isinstance(user, tile.LoadOp)
            require(writable, "expected no store to a reference that is only read")
            assert kernel is not None
            names, steps = kernel.configurations[0].sizes, dict(enumerate(step for _, step in kernel.grid))
            for axis in self.axes:
                known = axis.block is None or axis.block in names
                matches = axis.program is None or axis.block in (None, steps.get(axis.program))
                matches &= axis.program is None or axis.program in steps
                require(known and matches, f"expected the kernel's block sizes and grid, found {axis}")

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.mode.data} {self.access.data} ")
        printer.print_ssa_value(self.source)
        printer.print_string(f"[{', '.join(map(str, self.axes))}]")
        printer.print_string("" if self.order is None else f" order {list(self.layout)}")
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_axis() -> Axis:
            if parser.parse_optional_keyword("all"):
                return Axis()
            if (block := parser.parse_optional_identifier()) is not None:
                return Axis(block, parse_program() if parser.parse_optional_keyword("by") else None)
            if parser.parse_optional_integer() != 1:
                parser.raise_error("expected a block size, 1 or `all`")
            parser.parse_keyword("by")
            return Axis(None, parse_program())

        def parse_program() -> int:
            return parser.parse_integer(allow_boolean=False, allow_negative=False)

        mode, access, source = parser.parse_identifier(), parser.parse_identifier(), parse_value(parser)
        op = cls(source, mode, access, parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parse_axis))
        if parser.parse_optional_keyword("order"):
            op.order = syntax.parse_integers(parser)
        op.attributes.update(parser.parse_optional_attr_dict())
        return op


def accesses_in(kernel: tile.KernelOp) -> list[tile.LoadOp | tile.StoreOp]:
    return [op for op in kernel.walk() if isinstance(op, tile.LoadOp | tile.StoreOp)]


def refs_of(kernel: tile.KernelOp) -> list[RefOp]:
    """The references that the kernel uses, in the order of their first accesses."""
    owners = dict.fromkeys(access.buffer.owner for access in accesses_in(kernel))
    return [owner for owner in owners if isinstance(owner, RefOp)]


PALLAS = Dialect("pallas", [ViewOp, RefOp], [])
