"""The kernel of the tile dialect: a grid of program instances and the block sizes that they may use."""

import math
from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import ArrayAttr, DenseArrayBase, IndexType, StringAttr, i32
from xdsl.ir import Block, BlockArgument, Operation, Region, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_op_definition,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoTerminator, RecursiveMemoryEffect

from tilewright.dialects.common import schedules, syntax
from tilewright.dialects.common.nodes import OwnOp
from tilewright.dialects.common.scalar import index
from tilewright.dialects.common.syntax import require
from tilewright.dialects.tile.types import MAX_LANES, Configuration, dims_of


@irdl_op_definition
class KernelOp(OwnOp):
    """One launch: the body runs once for each combination of program ids, the last changing fastest.

    `%p < %n by B0` makes `ceil(n / B0)` programs, and `%p < %n` makes `n`. The body must be right for
    every configuration. The first one runs, unless `fit B to %n` asks for the first whose `B` is at least
    `n`, or else the last. `attributes {group = 8}` starts the programs of the last two ids in bands of 8
    rows, column by column, so that those which run together share what they read.

        tile.kernel (%p < %n by B0) configs [(B0 = 1024, warps = 4)] { ... }
    """

    name = "tile.kernel"
    extents = var_operand_def(IndexType)
    fit_extent = opt_operand_def(IndexType)
    steps = prop_def(ArrayAttr[StringAttr])
    size_names = prop_def(ArrayAttr[StringAttr])
    configs = prop_def(ArrayAttr[DenseArrayBase])
    fit_size = opt_prop_def(StringAttr)
    body = region_def("single_block")
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(NoTerminator(), RecursiveMemoryEffect())
    group, _group = schedules.GROUP, schedules.GROUP.define()
    is_narrow, _narrow = schedules.NARROW, schedules.NARROW.define()
    _number = schedules.NUMBER.define()
    _chosen = schedules.CHOSEN.define()
    _candidates = schedules.CANDIDATES.define()

    def __init__(
        self,
        grid: Sequence[tuple[SSAValue, str | None]],
        configurations: Sequence[Configuration],
        body: Region | None = None,
        fit: tuple[str, SSAValue] | None = None,
    ) -> None:
        super().__init__(
            operands=[[extent for extent, _ in grid], fit[1] if fit else None],
            properties={
                "steps": ArrayAttr(StringAttr(step or "") for _, step in grid),
                "fit_size": StringAttr(fit[0]) if fit else None,
                "size_names": ArrayAttr(map(StringAttr, configurations[0].sizes)),
                "configs": _rows(configurations),
            },
            regions=[body or Region(Block(arg_types=[index] * len(grid)))],
        )

    @property
    def program_ids(self) -> tuple[BlockArgument, ...]:
        return self.body.block.args

    @property
    def grid(self) -> list[tuple[SSAValue, str | None]]:
        """For each program id, an extent and the block size that divides it, if any."""
        return [(extent, step.data or None) for extent, step in zip(self.extents, self.steps, strict=True)]

    @property
    def configurations(self) -> list[Configuration]:
        names = [name.data for name in self.size_names]
        rows = map(syntax.values_of, self.configs)
        return [Configuration(dict(zip(names, row[:-1], strict=True)), row[-1]) for row in rows]

    def set_configurations(self, configurations: Sequence[Configuration]) -> None:
        """They name the same block sizes as the present ones, in the same order."""
        self.configs = _rows(configurations)

    def verify_(self) -> None:
        rank, names = len(self.extents), [name.data for name in self.size_names]
        counts = len(self.program_ids), len(self.steps)
        require(counts == (rank, rank), f"expected {rank} program ids and steps, found {counts}")
        require(all(p.type in (index, i32) for p in self.program_ids), "expected index or i32 program ids")
        lengths = {len(syntax.values_of(row)) for row in self.configs}
        require(lengths == {len(names) + 1}, f"expected configurations that give {names} and warps")
        require((self.fit_size is None) == (self.fit_extent is None), "expected both a size and an extent")
        require(enclosing_kernel(self) is None, "expected no kernel inside a kernel")
        require(self.group == 1 or rank >= 2, f"expected two or more program ids to group, found {rank}")
        shapes = {dims_of(result.type) for op in self.walk() for result in op.results}
        used = {name.data for name in (*self.steps, self.fit_size) if name is not None and name.data}
        unknown = sorted(used.union(*shapes) - set(names))
        require(not unknown, f"expected block sizes among {names}, found {unknown}")
        for configuration in self.configurations:
            configuration.verify()
            lanes = max((math.prod(configuration.sizes[dim] for dim in dims) for dims in shapes), default=1)
            require(lanes <= MAX_LANES, f"expected blocks of at most {MAX_LANES} lanes, found {lanes}")

    def print(self, printer: Printer) -> None:
        def print_axis(axis: tuple[SSAValue, tuple[SSAValue, str | None]]) -> None:
            program_id, (extent, step) = axis
            printer.print_ssa_value(program_id)
            printer.print_string(" < " if program_id.type == index else " : i32 < ")
            printer.print_ssa_value(extent)
            printer.print_string(f" by {step}" if step else "")

        printer.print_string(" ")
        with printer.in_parens():
            printer.print_list(zip(self.program_ids, self.grid, strict=True), print_axis)
        rows = (
            "(" + ", ".join(f"{name} = {size}" for name, size in (*c.sizes.items(), ("warps", c.warps))) + ")"
            for c in self.configurations
        )
        printer.print_string(f" configs [{', '.join(rows)}]")
        if self.fit_size is not None and self.fit_extent is not None:
            printer.print_string(f" fit {self.fit_size.data} to ")
            printer.print_ssa_value(self.fit_extent)
        syntax.print_attributes(printer, self)
        syntax.print_body(printer, self.body)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_axis() -> tuple[Parser.Argument, tuple[SSAValue, str | None]]:
            name = parser.parse_argument(expect_type=False)
            type_ = parser.parse_type() if parser.parse_optional_punctuation(":") else index
            parser.parse_punctuation("<")
            extent = parser.parse_operand(index)
            step = parser.parse_identifier() if parser.parse_optional_keyword("by") else None
            return name.resolve(type_), (extent, step)

        def parse_size() -> tuple[str, int]:
            name = parser.parse_identifier()
            parser.parse_punctuation("=")
            return name, parser.parse_integer()

        def parse_configuration() -> Configuration:
            sizes = dict(parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_size))
            if "warps" not in sizes:
                parser.raise_error("expected a configuration to give warps")
            warps = sizes.pop("warps")
            return Configuration(sizes, warps)

        axes = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_axis)
        parser.parse_keyword("configs")
        configurations = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parse_configuration)
        if len({tuple(configuration.sizes) for configuration in configurations}) != 1:
            parser.raise_error("expected one or more configurations that name the same block sizes")
        fit = None
        if parser.parse_optional_keyword("fit"):
            size = parser.parse_identifier()
            parser.parse_keyword("to")
            fit = size, parser.parse_operand(index)
        attributes = syntax.parse_attributes(parser)
        body = syntax.parse_body(parser, [program_id for program_id, _ in axes])
        op = cls([axis for _, axis in axes], configurations, body, fit)
        schedules.add_attributes(op, attributes)
        return op


def _rows(configurations: Sequence[Configuration]) -> ArrayAttr[DenseArrayBase]:
    return ArrayAttr(syntax.integers([*c.sizes.values(), c.warps]) for c in configurations)


def enclosing_kernel(op: Operation) -> KernelOp | None:
    parent = op.parent_op()
    while parent is not None and not isinstance(parent, KernelOp):
        parent = parent.parent_op()
    return parent


def kernels_in(root: Operation) -> list[KernelOp]:
    return [op for op in root.walk() if isinstance(op, KernelOp)]
