"""The linalg ops that have no body: `softmax`, `pack` and `unpack`."""

from typing import Self

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    I64,
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    MemRefType,
    TensorType,
    i32,
    i64,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from tilewright.dialects.common import syntax
from tilewright.dialects.common.buffers import shape_of, shapes_agree
from tilewright.dialects.common.syntax import require, require_types, values_of
from tilewright.dialects.upstream.mending import element_type
from tilewright.dialects.upstream.tensor import verify_dynamic_count, verify_same_elements


class _Filling(IRDLOperation):
    source = operand_def(TensorType | MemRefType)
    dest = operand_def(TensorType | MemRefType)
    res = var_result_def(TensorType)

    def verify_(self) -> None:
        verify_same_elements(self.source, self.dest)
        require(type(self.source.type) is type(self.dest.type), "expected two tensors or two memrefs")
        require_types("results", self.result_types, [self.dest.type] * isinstance(self.dest.type, TensorType))


@irdl_op_definition
class SoftmaxOp(_Filling):
    name = "linalg.softmax"
    dimension = prop_def(IntegerAttr[I64])
    assembly_format = (
        "attr-dict `dimension` `(` $dimension `)` `ins` `(` $source `:` type($source) `)`"
        " `outs` `(` $dest `:` type($dest) `)` (`->` type($res)^)?"
    )

    def verify_(self) -> None:
        super().verify_()
        shape, other, axis = shape_of(self.source.type), shape_of(self.dest.type), self.dimension.value.data
        require(0 <= axis < len(shape), f"expected a dimension below {len(shape)}, found {axis}")
        require(
            shapes_agree(shape, other), f"expected one shape, found {self.source.type} and {self.dest.type}"
        )
        require("f" in str(element_type(self.source.type)), f"expected floats, found {self.source.type}")


class Relayout(_Filling):
    """The packed side counts the tiles along the axes in `order`, and then has those within a tile."""

    outer_dims_perm = opt_prop_def(DenseArrayBase.constr(i64))
    inner_dims_pos = prop_def(DenseArrayBase.constr(i64))
    static_inner_tiles = prop_def(DenseArrayBase.constr(i64))

    @property
    def plain_and_packed(self) -> tuple[SSAValue, SSAValue]:
        return (self.source, self.dest) if self.name == "linalg.pack" else (self.dest, self.source)

    @property
    def order(self) -> tuple[int, ...]:
        given = () if self.outer_dims_perm is None else values_of(self.outer_dims_perm)
        return given or tuple(range(len(shape_of(self.plain_and_packed[0].type))))

    @property
    def tiled(self) -> tuple[int, ...]:
        return values_of(self.inner_dims_pos)

    @property
    def padding(self) -> SSAValue | None:
        return getattr(self, "padding_value", None)

    @property
    def dynamic_tiles(self) -> tuple[SSAValue, ...]:
        return tuple(self.operands[2 + (self.padding is not None) :])

    def verify_(self) -> None:
        super().verify_()
        plain, packed = (shape_of(value.type) for value in self.plain_and_packed)
        tiles, axes = values_of(self.static_inner_tiles), list(range(len(plain)))
        require(
            sorted(self.order) == axes,
            f"expected a permutation of {len(plain)} dimensions, found {list(self.order)}",
        )
        is_valid = len(set(self.tiled) & set(axes)) == len(self.tiled) == len(tiles)
        require(is_valid, f"expected one tile for each of some distinct dimensions, found {list(self.tiled)}")
        require(
            all(tile > 0 or tile == DYNAMIC_INDEX for tile in tiles),
            f"expected positive tiles, found {list(tiles)}",
        )
        verify_dynamic_count(tiles, len(self.dynamic_tiles))
        sizes = {axis: None if tile < 0 else tile for axis, tile in zip(self.tiled, tiles, strict=True)}
        pairs = [(plain[axis], sizes.get(axis, 1)) for axis in self.order]
        counts = [None if size is None or tile is None else -(-size // tile) for size, tile in pairs]
        require(
            shapes_agree((*counts, *sizes.values()), packed),
            f"cannot relate {self.source.type} to {self.dest.type} by its tiles",
        )
        if self.padding is not None:
            require_types("a padding value", [self.padding.type], [element_type(self.source.type)])
        elif self.name == "linalg.pack":
            require(
                not any(size and tile and size % tile for size, tile in pairs),
                "has partial tiles, so it needs a padding_value",
            )

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.source)
        if self.padding is not None:
            with printer.delimited(" padding_value(", ")"):
                syntax.print_typed(printer, self.padding)
        if self.outer_dims_perm is not None and values_of(self.outer_dims_perm):
            printer.print_string(f" outer_dims_perm = {list(self.order)}")
        printer.print_string(f" inner_dims_pos = {list(self.tiled)} inner_tiles = ")
        with printer.in_square_brackets():
            syntax.print_mixed(printer, syntax.mixed_list(self.static_inner_tiles, iter(self.dynamic_tiles)))
        printer.print_string(" into ")
        printer.print_ssa_value(self.dest)
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" : {self.source.type} -> {self.dest.type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source, padding = parser.parse_unresolved_operand(), list[SSAValue]()
        if cls.name == "linalg.pack" and parser.parse_optional_keyword("padding_value"):
            with parser.in_parens():
                padding.append(syntax.parse_typed(parser))
        properties: dict[str, Attribute] = {}
        for key in ("outer_dims_perm", "inner_dims_pos"):
            if parser.parse_optional_keyword(key):
                parser.parse_punctuation("=")
                properties[key] = syntax.parse_integers(parser)
        parser.parse_keyword("inner_tiles")
        parser.parse_punctuation("=")
        properties["static_inner_tiles"], tiles = syntax.parse_mixed(parser, parser.Delimiter.SQUARE)
        parser.parse_keyword("into")
        dest, attributes = parser.parse_unresolved_operand(), parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        operands: list[SSAValue] = [parser.resolve_operand(source, parser.parse_type())]
        parser.parse_punctuation("->")
        operands.append(parser.resolve_operand(dest, type_ := parser.parse_type()))
        if cls.name == "linalg.pack":
            properties["operandSegmentSizes"] = DenseArrayBase.from_list(
                i32, [1, 1, len(padding), len(tiles)]
            )
        results = [type_] * isinstance(type_, TensorType)
        return cls.create(
            operands=[*operands, *padding, *tiles],
            result_types=results,
            properties=properties,
            attributes=attributes,
        )


@irdl_op_definition
class PackOp(Relayout):
    name = "linalg.pack"
    # IRDL lists inherited operands last, so the ones that come first are declared again.
    source = operand_def(TensorType | MemRefType)
    dest = operand_def(TensorType | MemRefType)
    padding_value = opt_operand_def()
    inner_tiles = var_operand_def(IndexType)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)


@irdl_op_definition
class UnpackOp(Relayout):
    name = "linalg.unpack"
    source = operand_def(TensorType | MemRefType)
    dest = operand_def(TensorType | MemRefType)
    inner_tiles = var_operand_def(IndexType)
