"""`linalg`: the definition and syntax of each op. Their meaning is in `named_ops`."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, ClassVar, Self, cast

from xdsl.dialects import linalg as stock
from xdsl.dialects.builtin import (
    I64,
    AffineMapAttr,
    ArrayAttr,
    ComplexType,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    DictionaryAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    TensorType,
    i32,
    i64,
)
from xdsl.dialects.linalg.attrs import IteratorType, IteratorTypeAttr
from xdsl.ir import Attribute, Block, Data, Dialect, Operation, Region, SSAValue
from xdsl.ir.affine import AffineDimExpr
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    SameVariadicOperandSize,
    base,
    irdl_attr_definition,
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
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, NoMemoryEffect, Pure, RecursiveMemoryEffect
from xdsl.utils.exceptions import VerifyException

from tilewright.dialects.common.nodes import remembered
from tilewright.dialects.common.syntax import parse_integers, values_of
from tilewright.dialects.upstream import named_ops
from tilewright.dialects.upstream.linalg_whole import PackOp, SoftmaxOp, UnpackOp
from tilewright.dialects.upstream.mending import (
    NeedsCompletion,
    YieldSyntax,
    element_type,
    parse_result_types,
    redefine,
)
from tilewright.dialects.upstream.structured import (
    implied_maps,
    indexing_maps,
    split_operands,
    verify_structured,
)

_Buffer = base(TensorType) | base(MemRefType)
_STOCK_OPS = {op.name: op for op in stock.Linalg.operations}


class _Keyword(Data[str]):
    CHOICES: ClassVar[tuple[str, ...]]

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        with parser.in_angle_brackets():
            keyword = parser.parse_optional_keyword_in(cls.CHOICES)
            if keyword is None:
                parser.raise_error(f"expected one of {', '.join(cls.CHOICES)}")
        return keyword

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


@irdl_attr_definition
class TypeFnAttr(_Keyword):
    name = "linalg.type_fn"
    CHOICES: ClassVar[tuple[str, ...]] = ("cast_signed", "cast_unsigned")


@irdl_attr_definition
class ElementwiseKindAttr(_Keyword):
    name = "linalg.elementwise_kind"
    CHOICES: ClassVar[tuple[str, ...]] = tuple(named_ops.FUNCTIONS)


def _parse_operand_group(parser: Parser, keyword: str) -> Sequence[SSAValue]:
    position = parser.pos
    if parser.parse_optional_keyword(keyword) is None:
        return ()
    parser.parse_punctuation("(")
    if parser.parse_optional_punctuation(")"):
        return ()
    operands = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)
    parser.parse_punctuation(":")
    types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
    parser.parse_punctuation(")")
    return parser.resolve_operands(operands, types, position)


def _parse_ins_outs(parser: Parser) -> tuple[Sequence[SSAValue], Sequence[SSAValue]]:
    return _parse_operand_group(parser, "ins"), _parse_operand_group(parser, "outs")


@lru_cache(maxsize=64)
def _segments(*sizes: int) -> Attribute:
    return DenseArrayBase.from_list(i32, sizes)


def _parse_assignment(parser: Parser, name: str) -> dict[str, Attribute]:
    if parser.parse_optional_keyword(name) is None:
        return {}
    parser.parse_punctuation("=")
    return {name: parser.parse_attribute()}


def _create(cls: type[IRDLOperation], entries: Mapping[str, Attribute], **parts: Any) -> Any:
    """Creates an op from `entries`, in which MLIR's syntax mixes properties with other attributes."""
    known = cls.get_irdl_definition().properties
    return cls.create(
        properties={name: value for name, value in entries.items() if name in known},
        attributes={name: value for name, value in entries.items() if name not in known},
        **parts,
    )


class _StructuredOp(NeedsCompletion):
    res = var_result_def()
    body = region_def("single_block")

    traits = traits_def(RecursiveMemoryEffect())

    def complete(self) -> None:
        # MLIR leaks this cache into the generic form.
        self.attributes.pop("linalg.memoized_indexing_maps", None)

    def verify_(self) -> None:
        verify_structured(self)

    def _imply_body(self, function: str | None = None) -> None:
        """Adds the body that the op's name stands for. The custom form could not show any other."""
        inputs, outputs = split_operands(self)
        expected = named_ops.input_count(self.name, function)
        if len(inputs) != expected or len(outputs) != 1:
            raise VerifyException(
                f"expected {expected} inputs and 1 output, found {len(inputs)} and {len(outputs)}"
            )
        types = [element_type(type) for type in self.operand_types]
        if any(isinstance(type, ComplexType) for type in types):
            raise VerifyException("has complex numbers, which are not supported")
        unsigned = self.properties.get("cast") == TypeFnAttr("cast_unsigned")
        implied = named_ops.build_body(self.name, function, types, unsigned)
        for region in self.regions:
            if not all(named_ops.is_same_body(implied, block) for block in region.blocks):
                raise VerifyException("has another body than its name stands for: write it as linalg.generic")
            self.detach_region(region).erase()
        self.add_region(Region(implied))

    def _print_ins_outs(self, printer: Printer) -> None:
        for keyword, values in zip(("ins", "outs"), split_operands(self), strict=True):
            if values:
                printer.print_string(f" {keyword}(")
                printer.print_list(values, printer.print_operand)
                printer.print_string(" : ")
                printer.print_list((value.type for value in values), printer.print_attribute)
                printer.print_string(")")


class _SegmentedOp(_StructuredOp):
    """An op that records how many of its operands are inputs, and spells out its result types."""

    inputs = var_operand_def()
    outputs = var_operand_def()

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @classmethod
    def _parse_operands(cls, parser: Parser, entries: dict[str, Attribute]) -> list[SSAValue]:
        inputs, outputs = _parse_ins_outs(parser)
        entries["operandSegmentSizes"] = _segments(len(inputs), len(outputs))
        return [*inputs, *outputs]

    def _print_result_types(self, printer: Printer) -> None:
        if not self.results:
            return
        several = len(self.results) != 1
        printer.print_string(" -> (" if several else " -> ")
        printer.print_list(self.result_types, printer.print_attribute)
        printer.print_string(")" if several else "")


@irdl_op_definition
class _Generic(_SegmentedOp):
    name = "linalg.generic"

    indexing_maps = prop_def(ArrayAttr[AffineMapAttr])
    iterator_types = prop_def(ArrayAttr[IteratorTypeAttr])
    doc = opt_prop_def(StringAttr)
    library_call = opt_prop_def(StringAttr)

    def verify_(self) -> None:
        if any(iterator.data == IteratorType.WINDOW for iterator in self.iterator_types):
            raise VerifyException('expected the iterator types "parallel" and "reduction", found "window"')
        super().verify_()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position = parser.pos
        header = parser.parse_attribute()
        if not isinstance(header, DictionaryAttr):
            parser.raise_error("expected {indexing_maps = ..., iterator_types = ...}", position)
        entries = dict(header.data)
        if isinstance(iterators := entries.get("iterator_types"), ArrayAttr):
            entries["iterator_types"] = _as_iterator_types(iterators)
        operands = cls._parse_operands(parser, entries)
        if parser.parse_optional_keyword("attrs"):
            parser.parse_punctuation("=")
            entries |= parser.parse_optional_attr_dict()
        body = parser.parse_region()
        op: Self = _create(
            cls, entries, operands=operands, regions=[body], result_types=parse_result_types(parser)
        )
        return op

    def print(self, printer: Printer) -> None:
        header = {
            name: value for name, value in sorted(self.properties.items()) if name != "operandSegmentSizes"
        }
        header["iterator_types"] = ArrayAttr(
            StringAttr(iterator.data.value) for iterator in self.iterator_types
        )
        printer.print_op_attributes(header)
        self._print_ins_outs(printer)
        if self.attributes:
            printer.print_string(" attrs =")
            printer.print_op_attributes(self.attributes)
        printer.print_string(" ")
        printer.print_region(self.body)
        self._print_result_types(printer)


@remembered
def _as_iterator_types(iterators: Attribute) -> Attribute:
    return ArrayAttr(map(_as_iterator_type, cast(ArrayAttr[Attribute], iterators)))


def _as_iterator_type(attr: Attribute) -> Attribute:
    """The custom form spells iterator types as strings. Anything else is left for the verifier."""
    if isinstance(attr, StringAttr) and attr.data in list(IteratorType):
        return IteratorTypeAttr(IteratorType(attr.data))
    return attr


class _NamedOp(_SegmentedOp):
    """`linalg.name kind=... indexing_maps = ... {attributes} ins(...) outs(...) -> type`"""

    HAS_IMPLIED_BODY: ClassVar[bool] = True

    def complete(self) -> None:
        super().complete()
        kind = self.properties.get("kind")
        self._imply_body(
            kind.data if isinstance(kind, ElementwiseKindAttr) else named_ops.ELEMENTWISE.get(self.name)
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        entries = _parse_assignment(parser, "kind") | _parse_assignment(parser, "indexing_maps")
        entries |= parser.parse_optional_attr_dict()
        operands = cls._parse_operands(parser, entries)
        entries |= parser.parse_optional_attr_dict()
        op: Self = _create(cls, entries, operands=operands, result_types=parse_result_types(parser))
        return op

    def print(self, printer: Printer) -> None:
        entries = dict(sorted(self.properties.items()))
        del entries["operandSegmentSizes"]
        if (kind := entries.pop("kind", None)) is not None:
            printer.print_string(" kind=")
            printer.print_attribute(kind)
        maps = entries.pop("indexing_maps", None)
        if maps is not None and (self.name == "linalg.contract" or indexing_maps(self) != implied_maps(self)):
            printer.print_string(" indexing_maps = ")
            printer.print_attribute(maps)
        printer.print_op_attributes(entries | self.attributes)
        self._print_ins_outs(printer)
        self._print_result_types(printer)


@irdl_op_definition
class _Plain(_NamedOp):
    name = "linalg.fill"


@irdl_op_definition
class _Copy(_NamedOp):
    name = "linalg.copy"
    cast = opt_prop_def(TypeFnAttr)


@irdl_op_definition
class _Windowed(_NamedOp):
    name = "linalg.conv_2d_nchw_fchw"
    strides = opt_prop_def(DenseIntOrFPElementsAttr[I64])
    dilations = opt_prop_def(DenseIntOrFPElementsAttr[I64])


class _RemappableOp(_NamedOp):
    indexing_maps = prop_def(ArrayAttr[AffineMapAttr])

    def complete(self) -> None:
        super().complete()
        if "indexing_maps" not in self.properties and self.name != "linalg.contract":
            self.properties["indexing_maps"] = ArrayAttr(map(AffineMapAttr, implied_maps(self)))

    def verify_(self) -> None:
        super().verify_()
        for map in indexing_maps(self):
            if not all(isinstance(index, AffineDimExpr) for index in map.results):
                raise VerifyException(f"expected maps that only permute or drop loops, found {map}")


@irdl_op_definition
class _Product(_RemappableOp):
    name = "linalg.matmul"
    cast = opt_prop_def(TypeFnAttr)


@irdl_op_definition
class _Elementwise(_RemappableOp):
    name = "linalg.elementwise"
    kind = prop_def(ElementwiseKindAttr)


class _DestinationOp(_StructuredOp):
    """`linalg.name {payload} ins(...) outs(...) axes = [...] {attributes} (arguments) {body}`

    The results have the types of the outputs. Only map and reduce have a payload op or else a body.
    """

    AXES: ClassVar[str | None] = None

    def complete(self) -> None:
        super().complete()
        if self.HAS_IMPLIED_BODY:
            self._imply_body()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        payload = None
        if not cls.HAS_IMPLIED_BODY and parser.parse_optional_punctuation("{"):
            payload = parser._get_op_by_name(parser.parse_identifier()), parser.parse_optional_attr_dict()
            parser.parse_punctuation("}")
        inputs, outputs = _parse_ins_outs(parser)
        if not outputs:
            parser.raise_error("expected 'outs'")
        entries: dict[str, Attribute] = {}
        if cls.AXES is not None:
            parser.parse_keyword(cls.AXES)
            parser.parse_punctuation("=")
            entries[cls.AXES] = parse_integers(parser)
        entries |= parser.parse_optional_attr_dict()
        operands = [*inputs, *outputs]
        regions = []
        if payload is not None:
            regions.append(cls._payload_body(*payload, operands))
        elif not cls.HAS_IMPLIED_BODY:
            arguments = parser.parse_comma_separated_list(
                parser.Delimiter.PAREN, lambda: _parse_argument(parser)
            )
            regions.append(parser.parse_region(arguments))
        result_types = [output.type for output in outputs if isinstance(output.type, TensorType)]
        op: Self = _create(cls, entries, operands=operands, regions=regions, result_types=result_types)
        return op

    @classmethod
    def _payload_body(
        cls, payload_class: type[Operation], entries: dict[str, Attribute], operands: list[SSAValue]
    ) -> Region:
        block = Block(arg_types=[element_type(operand.type) for operand in operands])
        *inputs, output = block.args
        arguments = [output, *inputs] if cls.name == "linalg.reduce" else inputs
        payload = _create(
            cast(type[IRDLOperation], payload_class), entries, operands=arguments, result_types=[output.type]
        )
        block.add_ops([payload, YieldOp.create(operands=payload.results)])
        return Region(block)

    def print(self, printer: Printer) -> None:
        self._print_ins_outs(printer)
        if self.AXES is not None:
            printer.print_string(f" {self.AXES} = {list(values_of(self.properties[self.AXES]))}")
        printer.print_op_attributes(self.attributes)
        if not self.HAS_IMPLIED_BODY:
            printer.print_string(" (")
            printer.print_list(self.body.block.args, printer.print_block_argument)
            printer.print_string(") ")
            printer.print_region(self.body, print_entry_block_args=False)


def _parse_argument(parser: Parser) -> Parser.Argument:
    argument = parser.parse_argument()
    argument.location = parser.parse_optional_location()
    return argument


@irdl_op_definition
class MapOp(_DestinationOp):
    name = "linalg.map"

    inputs = var_operand_def(_Buffer)
    init = operand_def()

    def complete(self) -> None:
        super().complete()
        # Before MLIR 22 the body had no argument for the output.
        block = self.regions[0].first_block if self.regions else None
        if block is not None and len(block.args) == len(self.operands) - 1:
            block.insert_arg(element_type(self.operands[-1].type), len(block.args))


class _PairedOp(_DestinationOp):
    inputs = var_operand_def(_Buffer)
    outputs = var_operand_def()

    irdl_options = (SameVariadicOperandSize(),)


@irdl_op_definition
class ReduceOp(_PairedOp):
    name = "linalg.reduce"
    AXES: ClassVar[str | None] = "dimensions"

    dimensions = prop_def(DenseArrayBase.constr(i64))


@irdl_op_definition
class BroadcastOp(_PairedOp):
    name = "linalg.broadcast"
    HAS_IMPLIED_BODY: ClassVar[bool] = True
    AXES: ClassVar[str | None] = "dimensions"

    dimensions = prop_def(DenseArrayBase.constr(i64))


@irdl_op_definition
class _Transpose(_PairedOp):
    name = "linalg.transpose"
    HAS_IMPLIED_BODY: ClassVar[bool] = True
    AXES: ClassVar[str | None] = "permutation"

    permutation = prop_def(DenseArrayBase.constr(i64))


class YieldOp(YieldSyntax, stock.ops.YieldOp):
    traits = traits_def(IsTerminator(), Pure())


@irdl_op_definition
class _Index(IRDLOperation):
    name = "linalg.index"

    dim = prop_def(IntegerAttr[I64])
    result = result_def(IndexType)

    traits = traits_def(NoMemoryEffect())
    assembly_format = "$dim attr-dict `:` type($result)"

    def verify_(self) -> None:
        parent = self.parent_op()
        if parent is None or not parent.name.startswith("linalg."):
            raise VerifyException("must be directly inside a linalg op")
        loop_count = indexing_maps(parent)[0].num_dims
        if not 0 <= self.dim.value.data < loop_count:
            raise VerifyException(f"expected a loop number below {loop_count}, found {self.dim.value.data}")


def _define(name: str, definition: type[Operation]) -> type[Operation]:
    if name in _STOCK_OPS:
        return redefine(_STOCK_OPS[name], definition, definition.traits)
    class_name = name.removeprefix("linalg.").title().replace("_", "") + "Op"
    return cast(type[Operation], type(class_name, (definition,), {"name": name}))


_DEFINITIONS: dict[str, type[Operation]] = {
    **{name: _Windowed if formula.window_rank else _Plain for name, formula in named_ops.FORMULAS.items()},
    # MLIR gives these three no strides or dilations.
    **dict.fromkeys(["linalg.conv_1d", "linalg.conv_2d", "linalg.conv_3d"], _Plain),
    **dict.fromkeys(["linalg.fill", *named_ops.ELEMENTWISE], _Plain),
    **dict.fromkeys(["linalg.contract", *named_ops.REMAPPABLE], _Product),
    **{definition.name: definition for definition in (_Copy, _Elementwise, _Generic, _Index, _Transpose)},
}

LINALG = Dialect(
    "linalg",
    [
        BroadcastOp,
        MapOp,
        PackOp,
        ReduceOp,
        SoftmaxOp,
        UnpackOp,
        YieldOp,
        *(_define(name, definition) for name, definition in _DEFINITIONS.items()),
    ],
    [ElementwiseKindAttr, IteratorTypeAttr, TypeFnAttr],
)
