"""The tensor-index dialect: kernels as loop nests over scalars, and the host code around them."""

from collections.abc import Sequence, Set
from typing import Self, cast

from xdsl.dialects.builtin import (
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    TensorType,
    i64,
)
from xdsl.ir import Attribute, Block, BlockArgument, Dialect, Operation, Region, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    EffectInstance,
    IsTerminator,
    MemoryAllocEffect,
    NoTerminator,
    Pure,
    RecursiveMemoryEffect,
)

from tilewright.dialects import syntax
from tilewright.dialects.buffers import layout_of, shape_of
from tilewright.dialects.effects import MayFail, ReadsBuffer, WarmsCache, WritesBuffer
from tilewright.dialects.scalar import element_type, function_of, index
from tilewright.dialects.syntax import require, require_types
from tilewright.dialects.tix_functions import FUNCTION_OPS

Buffer = TensorType | MemRefType


class _AxisQuery(IRDLOperation):
    buffer = operand_def(Buffer)
    axis = prop_def(IntegerAttr.constr(i64))
    result = result_def(IndexType)
    traits = traits_def(Pure())
    assembly_format = "$buffer `[` $axis `]` attr-dict `:` type($buffer)"

    def __init__(self, buffer: SSAValue, axis: int) -> None:
        super().__init__(operands=[buffer], result_types=[index], properties={"axis": IntegerAttr(axis, i64)})

    def verify_(self) -> None:
        rank, axis = len(shape_of(self.buffer.type)), self.axis.value.data
        require(0 <= axis < rank, f"axis {axis} is out of range for rank {rank}")


@irdl_op_definition
class DimOp(_AxisQuery):
    """The size of a tensor or buffer along one axis.

    %n = tix.dim %x[1] : tensor<4x?xf32>
    """

    name = "tix.dim"


@irdl_op_definition
class StrideOp(_AxisQuery):
    """The distance, in elements, between neighbours along one axis.

    %s = tix.stride %x[0] : memref<?x?xf32, strided<[?, 1]>>
    """

    name = "tix.stride"


class _Allocation(IRDLOperation):
    sizes = var_operand_def(IndexType)
    assembly_format = "`(` $sizes `)` attr-dict `:` type($result)"

    def __init__(self, type_: Attribute, sizes: Sequence[SSAValue] = ()) -> None:
        super().__init__(operands=[sizes], result_types=[type_])

    def verify_(self) -> None:
        type_ = self.results[0].type
        expected = shape_of(type_).count(None)
        require(len(self.sizes) == expected, f"expected {expected} dynamic sizes, found {len(self.sizes)}")
        require(layout_of(type_) is None, f"expected the row-major layout, found {type_}")


@irdl_op_definition
class EmptyOp(_Allocation):
    """A tensor with undefined contents, for a kernel to fill. It takes one operand per dynamic size.

    %e = tix.empty(%n) : tensor<4x?xf32>
    """

    name = "tix.empty"
    result = result_def(TensorType)
    traits = traits_def(Pure())


@irdl_op_definition
class AllocOp(_Allocation):
    """A new row-major buffer with undefined contents, freed at the end of its block unless returned.

    Inside a kernel it has a static shape and is private to one iteration.

        %b = tix.alloc(%n) : memref<4x?xf32>
    """

    name = "tix.alloc"
    result = result_def(MemRefType)
    traits = traits_def(MemoryAllocEffect())


@irdl_op_definition
class ConstantOp(IRDLOperation):
    """Read-only data, as a tensor or a row-major buffer.

    %w = tix.constant dense<[1.0, 2.0]> : tensor<2xf32> -> memref<2xf32>
    """

    name = "tix.constant"
    value = prop_def(DenseIntOrFPElementsAttr)
    result = result_def(Buffer)
    traits = traits_def(Pure())
    assembly_format = "$value attr-dict `->` type($result)"

    def __init__(self, value: Attribute, type_: Attribute) -> None:
        super().__init__(result_types=[type_], properties={"value": value})

    def verify_(self) -> None:
        data, result = self.value.type, self.result.type
        same = shape_of(data) == shape_of(result) and element_type(data) == element_type(result)
        require(same and layout_of(result) is None, f"data of type {data} does not fit {result}")


class Loop(IRDLOperation):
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
        powers = all(count > 0 and count & (count - 1) == 0 for count in counts)
        require(powers, f"expected lane counts that are powers of two, found {list(counts)}")

    def _print_schedule_and_body(self, printer: Printer) -> None:
        if self.lanes is not None:
            printer.print_string(" lanes ")
            syntax.print_integers(printer, self.lanes)
        printer.print_op_attributes(self.attributes, print_keyword=True)
        syntax.print_body(printer, self.body)

    def _parse_schedule_and_body(self, parser: Parser, arguments: Sequence[Parser.Argument]) -> None:
        if parser.parse_optional_keyword("lanes"):
            self.lanes = syntax.parse_integers(parser)
        if (attributes := parser.parse_optional_attr_dict_with_keyword()) is not None:
            self.attributes.update(attributes.data)
        _replace_region(self.body, syntax.parse_body(parser, arguments))


def _replace_region(region: Region, parsed: Region) -> None:
    region.detach_block(region.block)
    parsed.move_blocks(region)


def _body(rank: int, further_arguments: Sequence[Attribute] = ()) -> Region:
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

    def __init__(self, extents: Sequence[SSAValue], destinations: Sequence[SSAValue] = ()) -> None:
        types = [destination.type for destination in destinations]
        super().__init__(
            operands=[extents, destinations], result_types=[types], regions=[_body(len(extents), types)]
        )

    @property
    def outs(self) -> tuple[BlockArgument, ...]:
        return self.block.args[len(self.extents) :]

    def verify_(self) -> None:
        types = [destination.type for destination in self.destinations]
        self._verify_domain(types)
        require_types("results", self.result_types, types)
        require(enclosing_kernel(self) is None, "expected tix.for for a loop nested in a kernel")

    def print(self, printer: Printer) -> None:
        def print_out(pair: tuple[SSAValue, SSAValue]) -> None:
            printer.print_ssa_value(pair[0])
            printer.print_string(" = ")
            _print_typed(printer, pair[1])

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
            destination = _parse_typed(parser)
            return argument.resolve(destination.type), destination

        axes, extents = syntax.parse_axes(parser)
        has_outs = parser.parse_optional_keyword("outs")
        outs = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_out) if has_outs else []
        op = cls(extents, [destination for _, destination in outs])
        op._parse_schedule_and_body(parser, [*axes, *(argument for argument, _ in outs)])
        return op


def _print_typed(printer: Printer, value: SSAValue) -> None:
    printer.print_ssa_value(value)
    printer.print_string(" : ")
    printer.print_attribute(value.type)


def _parse_typed(parser: Parser) -> SSAValue:
    operand = parser.parse_unresolved_operand()
    parser.parse_punctuation(":")
    return parser.resolve_operand(operand, parser.parse_type())


@irdl_op_definition
class ForOp(Loop):
    """Independent iterations nested in a kernel, such as one pass over a row.

    tix.for (%j < %n) { ... }
    """

    name = "tix.for"
    traits = traits_def(NoTerminator(), RecursiveMemoryEffect())

    def __init__(self, extents: Sequence[SSAValue]) -> None:
        super().__init__(operands=[extents], regions=[_body(len(extents))])

    def verify_(self) -> None:
        self._verify_domain()
        _require_kernel(self)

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
class ReduceOp(Loop):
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
            regions=[_body(len(extents)), _body(0, types * 2)],
        )

    def verify_(self) -> None:
        types = [identity.type for identity in self.identities]
        self._verify_domain()
        _require_kernel(self)
        require_types("results", self.result_types, types)
        require_types("merge arguments", self.merge.block.arg_types, types * 2)
        for region in self.regions:
            last = region.block.last_op
            require(isinstance(last, YieldOp), "expected each region to end in tix.yield")
            require_types("yielded values", cast(YieldOp, last).operand_types, types)
        for op in list(self.merge.block.ops)[:-1]:
            elementwise = function_of(op) is not None or op.name == "arith.constant"
            require(elementwise, f"expected only elementwise ops in merge, found {op.name}")

    def print(self, printer: Printer) -> None:
        syntax.print_axes(printer, self.axes, self.extents)
        printer.print_string(" identity")
        with printer.in_parens():
            printer.print_list(self.identities, lambda identity: _print_typed(printer, identity))
        self._print_schedule_and_body(printer)
        printer.print_string(" merge ")
        with printer.in_parens():
            printer.print_list(self.merge.block.args, printer.print_ssa_value)
        syntax.print_body(printer, self.merge)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        parens = parser.Delimiter.PAREN
        axes, extents = syntax.parse_axes(parser)
        parser.parse_keyword("identity")
        op = cls(extents, parser.parse_comma_separated_list(parens, lambda: _parse_typed(parser)))
        op._parse_schedule_and_body(parser, axes)
        parser.parse_keyword("merge")
        names = parser.parse_comma_separated_list(parens, lambda: parser.parse_argument(expect_type=False))
        types = op.merge.block.arg_types
        if len(names) != len(types):
            parser.raise_error(f"expected {len(types)} merge arguments, found {len(names)}")
        arguments = [name.resolve(type_) for name, type_ in zip(names, types, strict=True)]
        _replace_region(op.merge, syntax.parse_body(parser, arguments))
        return op


@irdl_op_definition
class YieldOp(IRDLOperation):
    """Ends a region of `tix.reduce` with its values."""

    name = "tix.yield"
    values = var_operand_def()
    traits = traits_def(IsTerminator(), Pure())
    assembly_format = "attr-dict ($values^ `:` type($values))?"

    def __init__(self, values: Sequence[SSAValue]) -> None:
        super().__init__(operands=[values])


def _parse_access(parser: Parser) -> tuple[SSAValue, list[SSAValue], dict[str, Attribute]]:
    buffer = parser.parse_unresolved_operand()
    square = parser.Delimiter.SQUARE
    indices: list[SSAValue] = parser.parse_comma_separated_list(square, lambda: parser.parse_operand(index))
    attributes = parser.parse_optional_attr_dict()
    parser.parse_punctuation(":")
    return parser.resolve_operand(buffer, parser.parse_type()), indices, attributes


def _print_access(printer: Printer, op: "LoadOp | StoreOp") -> None:
    printer.print_ssa_value(op.buffer)
    with printer.in_square_brackets():
        printer.print_list(op.indices, printer.print_ssa_value)
    printer.print_op_attributes(op.attributes)
    printer.print_string(" : ")
    printer.print_attribute(op.buffer.type)


def _verify_access(op: "LoadOp | StoreOp", value: SSAValue) -> None:
    rank, count = len(shape_of(op.buffer.type)), len(op.indices)
    require(count == rank, f"expected {rank} indices for {op.buffer.type}, found {count}")
    require_types("an element", [value.type], [element_type(op.buffer.type)])
    _require_kernel(op)


@irdl_op_definition
class LoadOp(IRDLOperation):
    """Reads one element. The indices must be in range: `tix.check` guards those that may not be.

    %v = tix.load %x[%i, %j] : tensor<4x8xf32>
    """

    name = "tix.load"
    source = operand_def(Buffer)
    indices = var_operand_def(IndexType)
    result = result_def()
    traits = traits_def(ReadsBuffer())

    def __init__(self, source: SSAValue, indices: Sequence[SSAValue]) -> None:
        super().__init__(operands=[source, indices], result_types=[element_type(source.type)])

    @property
    def buffer(self) -> SSAValue:
        return self.operands[0]

    def verify_(self) -> None:
        _verify_access(self, self.result)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        _print_access(printer, self)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source, indices, attributes = _parse_access(parser)
        op = cls(source, indices)
        op.attributes.update(attributes)
        return op


@irdl_op_definition
class StoreOp(IRDLOperation):
    """Writes one element of a kernel's `outs` or of a memref. No two iterations write the same one.

    tix.store %v, %out[%i, %j] : tensor<4x8xf32>
    """

    name = "tix.store"
    value = operand_def()
    target = operand_def(Buffer)
    indices = var_operand_def(IndexType)
    traits = traits_def(WritesBuffer())

    def __init__(self, value: SSAValue, target: SSAValue, indices: Sequence[SSAValue]) -> None:
        super().__init__(operands=[value, target, indices])

    @property
    def buffer(self) -> SSAValue:
        return self.operands[1]

    def verify_(self) -> None:
        _verify_access(self, self.value)
        is_out = isinstance(self.target, BlockArgument) and isinstance(
            self.target.block.parent_op(), KernelOp
        )
        writable = is_out or isinstance(self.target.type, MemRefType)
        require(writable, "expected a memref or one of the kernel's outs: other tensors are immutable")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.value)
        printer.print_string(", ")
        _print_access(printer, self)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value = parser.parse_unresolved_operand()
        parser.parse_punctuation(",")
        target, indices, attributes = _parse_access(parser)
        op = cls(parser.resolve_operand(value, element_type(target.type)), target, indices)
        op.attributes.update(attributes)
        return op


@irdl_op_definition
class PrefetchOp(IRDLOperation):
    """Says that an element will be accessed soon. It changes no value, and may be out of range.

    `offset` counts elements from the start of the buffer.

        tix.prefetch %x[%offset] : memref<4x8xf32>
    """

    name = "tix.prefetch"
    buffer = operand_def(MemRefType)
    offset = operand_def(IndexType)
    traits = traits_def(WarmsCache())
    assembly_format = "$buffer `[` $offset `]` attr-dict `:` type($buffer)"

    def __init__(self, buffer: SSAValue, offset: SSAValue) -> None:
        super().__init__(operands=[buffer, offset])


@irdl_op_definition
class CheckOp(IRDLOperation):
    """Gives `position` back if `0 <= position < bound`, and otherwise fails the call with `message`.

    No access is made through a position that failed.

        %row = tix.check %id < %rows, "index out of range"
    """

    name = "tix.check"
    position = operand_def(IndexType)
    bound = operand_def(IndexType)
    message = prop_def(StringAttr)
    result = result_def(IndexType)
    traits = traits_def(MayFail())
    assembly_format = "$position ` ` `<` ` ` `` $bound `,` $message attr-dict"

    def __init__(self, position: SSAValue, bound: SSAValue, message: str) -> None:
        super().__init__(
            operands=[position, bound], result_types=[index], properties={"message": StringAttr(message)}
        )

    def verify_(self) -> None:
        _require_kernel(self)


def enclosing_kernel(op: Operation) -> KernelOp | None:
    parent = op.parent_op()
    while parent is not None and not isinstance(parent, KernelOp):
        parent = parent.parent_op()
    return parent


def _require_kernel(op: Operation) -> None:
    require(enclosing_kernel(op) is not None, f"expected {op.name} inside a tix.kernel")


TIX = Dialect(
    "tix",
    [
        KernelOp, ForOp, ReduceOp, YieldOp, LoadOp, StoreOp, PrefetchOp, CheckOp,
        DimOp, StrideOp, EmptyOp, AllocOp, ConstantOp, *FUNCTION_OPS,
    ],
)  # fmt: skip
