"""The loops of `tix` whose iterations may run in any order."""

from collections.abc import Sequence, Set
from typing import Self

from xdsl.dialects.builtin import (
    DenseArrayBase,
    IndexType,
    TensorType,
)
from xdsl.ir import Attribute, Block, BlockArgument, Operation, Region, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_op_definition,
    opt_prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    EffectInstance,
    IsTerminator,
    NoTerminator,
    Pure,
    RecursiveMemoryEffect,
)

from tilewright.dialects.common import schedules, syntax
from tilewright.dialects.common.limits import MAX_SIZE
from tilewright.dialects.common.merge_regions import parse_merge, print_merge, require_yield, verify_merge
from tilewright.dialects.common.nodes import OwnOp
from tilewright.dialects.common.scalar import index, integer_of
from tilewright.dialects.common.syntax import (
    is_power_of_two,
    parse_typed,
    print_typed,
    require,
    require_types,
)


class Loop(OwnOp):
    """An op whose body runs once for each point of a box `0 <= axis < extent`.

    `lanes` is the schedule: how many points along each axis are computed together, as the lanes of a
    vector or a block. It never changes the meaning.
    """

    extents = var_operand_def(IndexType)
    body = region_def("single_block")
    lanes = opt_prop_def(DenseArrayBase)

    @property
    def block(self) -> Block:
        return self.regions[0].block

    @property
    def axes(self) -> tuple[BlockArgument, ...]:
        return self.block.args[: len(self.extents)]

    @property
    def lane_counts(self) -> tuple[int, ...]:
        return (1,) * len(self.extents) if self.lanes is None else syntax.values_of(self.lanes)

    def set_lanes(self, counts: Sequence[int]) -> None:
        self.lanes = syntax.integers(counts)

    def _verify_domain(self, further_arguments: Sequence[Attribute] = ()) -> None:
        rank, counts = len(self.extents), self.lane_counts
        require_types("block arguments", self.block.arg_types, [*[index] * rank, *further_arguments])
        require(len(counts) == rank, f"expected {rank} lane counts, found {len(counts)}")
        powers = all(map(is_power_of_two, counts))
        require(powers, f"expected lane counts that are powers of two, found {list(counts)}")
        largest = max((integer_of(extent) or 0 for extent in self.extents), default=0)
        require(largest <= MAX_SIZE, f"has the extent {largest}, which is above the limit of 2^47")

    def _print_schedule_and_body(self, printer: Printer) -> None:
        if self.lanes is not None:
            printer.print_string(" lanes ")
            syntax.print_integers(printer, self.lanes)
        syntax.print_attributes(printer, self)
        syntax.print_body(printer, self.body)

    def _parse_schedule_and_body(self, parser: Parser, arguments: Sequence[Parser.Argument]) -> None:
        if parser.parse_optional_keyword("lanes"):
            self.lanes = syntax.parse_integers(parser)
        schedules.add_attributes(self, syntax.parse_attributes(parser))
        syntax.parse_body_into(parser, self.body, arguments)


class InnerLoop(Loop):
    """A loop that is nested in a kernel."""

    stages, _stages = schedules.STAGES, schedules.STAGES.define()
    unroll, _unroll = schedules.UNROLL, schedules.UNROLL.define()


def empty_body(rank: int, further_arguments: Sequence[Attribute] = ()) -> Region:
    return Region(Block(arg_types=[*[index] * rank, *further_arguments]))


class _KernelEffects(RecursiveMemoryEffect):
    """A kernel on tensors writes only its own results, which nothing outside can observe."""

    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance] | None:
        effects = RecursiveMemoryEffect.get_effects(op)
        if effects is None:
            return None
        return {
            e
            for e in effects
            if not isinstance(e.value, SSAValue) or not isinstance(e.value.type, TensorType)
        }


@irdl_op_definition
class KernelOp(Loop):
    """One launch: independent iterations that load, compute and store.

    On tensors it is pure. Each result starts as a copy of its destination in `outs`, and the body
    stores into it through a block argument. After `bufferize` it has no results and stores to memrefs.

    For a GPU, `attributes {warps = 8, group = 16}` sets those of its `tile.kernel`. A loop inside it may have
    `unroll`, how many iterations to lay out in a row, and `stages`, how many have their loads in flight.
    `pinned = {tile = array<i64: 8, 64>}` and `unfused` hold [an author's schedule](builder.md#schedules).

        %y = tix.kernel (%i < %n) outs(%out = %e : tensor<?xf32>) {
          %v = tix.load %x[%i] : tensor<?xf32>
          tix.store %v, %out[%i] : tensor<?xf32>
        }
    """

    name = "tix.kernel"
    # IRDL lists inherited operands and regions last, so the ones that come first are declared again.
    extents = var_operand_def(IndexType)
    destinations = var_operand_def(TensorType)
    tensors = var_result_def(TensorType)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(NoTerminator(), _KernelEffects())
    warps, _warps = schedules.WARPS, schedules.WARPS.define()
    group, _group = schedules.GROUP, schedules.GROUP.define()
    is_split, _split = schedules.SPLIT, schedules.SPLIT.define()
    _chain = schedules.CHAIN.define()
    _pinned = schedules.PINNED.define()
    _unfused = schedules.UNFUSED.define()
    _number = schedules.NUMBER.define()
    _chosen = schedules.CHOSEN.define()
    _candidates = schedules.CANDIDATES.define()

    def __init__(self, extents: Sequence[SSAValue], destinations: Sequence[SSAValue] = ()) -> None:
        types = [destination.type for destination in destinations]
        super().__init__(
            operands=[extents, destinations], result_types=[types], regions=[empty_body(len(extents), types)]
        )

    @property
    def outs(self) -> tuple[BlockArgument, ...]:
        return self.block.args[len(self.extents) :]

    def verify_(self) -> None:
        types = [destination.type for destination in self.destinations]
        self._verify_domain(types)
        require_types("results", self.result_types, types)
        require(enclosing_kernel(self) is None, "expected tix.for for a loop nested in a kernel")
        if pinned := schedules.PINNED.of(self):
            schedules.verify_pin(pinned, len(self.extents))
            is_plain = not any(op.name in ("tix.scatter", "tix.scan") for op in self.walk())
            has_lanes = any(isinstance(op, Loop) and op.lanes is not None for op in self.walk())
            require(is_plain and not has_lanes, "cannot pin a kernel that scatters, scans or has lanes")

    def print(self, printer: Printer) -> None:
        def print_out(pair: tuple[SSAValue, SSAValue]) -> None:
            printer.print_ssa_value(pair[0])
            printer.print_string(" = ")
            print_typed(printer, pair[1])

        syntax.print_axes(printer, self.axes, self.extents)
        if self.destinations:
            printer.print_string(" outs")
            with printer.in_parens():
                printer.print_list(zip(self.outs, self.destinations, strict=True), print_out)
        self._print_schedule_and_body(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_out() -> tuple[Parser.Argument, SSAValue]:
            argument = parser.parse_argument(expect_type=False)
            parser.parse_punctuation("=")
            destination = parse_typed(parser)
            return argument.resolve(destination.type), destination

        axes, extents = syntax.parse_axes(parser)
        has_outs = parser.parse_optional_keyword("outs")
        outs = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_out) if has_outs else []
        op = cls(extents, [destination for _, destination in outs])
        op._parse_schedule_and_body(parser, [*axes, *(argument for argument, _ in outs)])
        return op


class PlainLoop(InnerLoop):
    """A loop with nothing but its axes and its body."""

    def __init__(self, extents: Sequence[SSAValue]) -> None:
        super().__init__(operands=[extents], regions=[empty_body(len(extents))])

    def print(self, printer: Printer) -> None:
        syntax.print_axes(printer, self.axes, self.extents)
        self._print_schedule_and_body(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        axes, extents = syntax.parse_axes(parser)
        op = cls(extents)
        op._parse_schedule_and_body(parser, axes)
        return op


@irdl_op_definition
class ForOp(PlainLoop):
    """Independent iterations nested in a kernel, such as one pass over a row.

    tix.for (%j < %n) { ... }
    """

    name = "tix.for"
    is_peeled, _peeled = schedules.PEELED, schedules.PEELED.define()
    traits = traits_def(NoTerminator(), RecursiveMemoryEffect())

    def verify_(self) -> None:
        self._verify_domain()
        require_kernel(self)


@irdl_op_definition
class ReduceOp(InnerLoop):
    """Merges the values that its body yields, in any order and grouping. The body may also store.

    `merge` takes two sets of values and yields one. It holds only elementwise ops, is associative and
    commutative up to rounding, and has `identity` as its neutral element.

        %sum = tix.reduce (%j < %n) identity(%zero : f32) {
          %v = tix.load %x[%i, %j] : tensor<4x?xf32>
          tix.yield %v : f32
        } merge (%a, %b) {
          %c = arith.addf %a, %b : f32
          tix.yield %c : f32
        }
    """

    name = "tix.reduce"
    extents = var_operand_def(IndexType)
    identities = var_operand_def()
    values = var_result_def()
    body = region_def("single_block")
    merge = region_def("single_block")
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(RecursiveMemoryEffect())

    def __init__(self, extents: Sequence[SSAValue], identities: Sequence[SSAValue]) -> None:
        types = [identity.type for identity in identities]
        super().__init__(
            operands=[extents, identities],
            result_types=[types],
            regions=[empty_body(len(extents)), empty_body(0, types * 2)],
        )

    def verify_(self) -> None:
        types = [identity.type for identity in self.identities]
        self._verify_domain()
        require_kernel(self)
        require_types("results", self.result_types, types)
        require_yield(self.body, types)
        verify_merge(self.merge, types)

    def print(self, printer: Printer) -> None:
        syntax.print_axes(printer, self.axes, self.extents)
        printer.print_string(" identity")
        with printer.in_parens():
            printer.print_list(self.identities, lambda identity: print_typed(printer, identity))
        self._print_schedule_and_body(printer)
        print_merge(printer, self.merge)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        parens = parser.Delimiter.PAREN
        axes, extents = syntax.parse_axes(parser)
        parser.parse_keyword("identity")
        op = cls(extents, parser.parse_comma_separated_list(parens, lambda: parse_typed(parser)))
        op._parse_schedule_and_body(parser, axes)
        parse_merge(parser, op.merge)
        return op


@irdl_op_definition
class YieldOp(OwnOp):
    """Ends a region of `tix.reduce`, `tix.prefix` or `tix.sort` with its values."""

    name = "tix.yield"
    values = var_operand_def()
    traits = traits_def(IsTerminator(), Pure())
    assembly_format = "attr-dict ($values^ `:` type($values))?"

    def __init__(self, values: Sequence[SSAValue]) -> None:
        super().__init__(operands=[values])


def enclosing_kernel(op: Operation) -> KernelOp | None:
    parent = op.parent_op()
    while parent is not None and not isinstance(parent, KernelOp):
        parent = parent.parent_op()
    return parent


def require_kernel(op: Operation) -> None:
    require(enclosing_kernel(op) is not None, f"expected {op.name} inside a tix.kernel")
