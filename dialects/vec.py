"""The vector dialect: flat memory accesses, lane movement and threads for CPUs.

Arithmetic is `arith` and `math` on `vector<NxT>`, and control flow is `scf`. A vector has one dimension
whose length is a power of two. Offsets count elements from the start of a buffer, whatever its shape.
"""

from collections.abc import Sequence, Set
from functools import lru_cache
from typing import Self

from xdsl.dialects.builtin import (
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    UnitAttr,
    VectorType,
    i1,
    i32,
    i64,
)
from xdsl.ir import Attribute, Block, Dialect, Operation, Region, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_operand_def,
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
    MemoryEffect,
    MemoryEffectKind,
    NoTerminator,
    Pure,
    RecursiveMemoryEffect,
)

from tilewright.dialects.common import syntax
from tilewright.dialects.common.effects import ReadsBuffer, WarmsCache, WritesBuffer
from tilewright.dialects.common.nodes import OwnOp, initialize, remembered
from tilewright.dialects.common.scalar import (
    DIVISIONS,
    TRANSCENDENTALS,
    NamesFunction,
    element_type,
    index,
    integer_attribute,
)
from tilewright.dialects.common.syntax import require, require_types
from tilewright.dialects.upstream.function_types import operand_count, verify_function_types

_PER_LANE = DIVISIONS | TRANSCENDENTALS | {"remf", "fptosi", "fptoui"}


@lru_cache(maxsize=256)
def vector_type(element: Attribute, lanes: int) -> Attribute:
    return VectorType(element, [lanes])


@remembered
def lanes_of(type_: Attribute) -> int | None:
    """A vector's length, or `None` for a scalar."""
    return type_.get_shape()[0] if isinstance(type_, VectorType) else None


def _optional(mask: SSAValue | None) -> tuple[SSAValue, ...]:
    return () if mask is None else (mask,)


def _require_vector(type_: Attribute) -> int:
    shape = type_.get_shape() if isinstance(type_, VectorType) else ()
    valid = len(shape) == 1 and syntax.is_power_of_two(shape[0])
    require(valid, f"expected a vector whose one dimension is a power of two, found {type_}")
    return shape[0]


def _require_mask(mask: SSAValue, vector: SSAValue) -> None:
    require_types("a mask", [mask.type], [vector_type(i1, _require_vector(vector.type))])


def _verify_access(buffer: SSAValue, value: SSAValue, mask: SSAValue | None) -> None:
    require_types("an element", [element_type(value.type)], [element_type(buffer.type)])
    if mask is not None:
        _require_mask(mask, value)
    elif isinstance(value.type, VectorType):
        _require_vector(value.type)


def _verify_offsets(offsets: SSAValue, value: SSAValue) -> None:
    lanes = _require_vector(value.type)
    valid = offsets.type in [vector_type(element, lanes) for element in (i32, index)]
    require(valid, f"expected {lanes} offsets of type i32 or index, found {offsets.type}")


@irdl_op_definition
class ParallelOp(OwnOp):
    """Independent tasks, shared among threads in equal runs when `threaded` is true.

    vec.parallel (%task < %count) threaded %enough_work { ... }
    """

    name = "vec.parallel"
    count = operand_def(IndexType)
    threaded = operand_def(i1)
    body = region_def("single_block")
    traits = traits_def(NoTerminator(), RecursiveMemoryEffect())

    def __init__(self, count: SSAValue, threaded: SSAValue, body: Region | None = None) -> None:
        initialize(self, [count, threaded], regions=[body or Region(Block(arg_types=[index]))])

    def verify_(self) -> None:
        require_types("block arguments", self.body.block.arg_types, [index])

    def print(self, printer: Printer) -> None:
        syntax.print_axes(printer, self.body.block.args, [self.count])
        printer.print_string(" threaded ")
        printer.print_ssa_value(self.threaded)
        printer.print_op_attributes(self.attributes, print_keyword=True)
        syntax.print_body(printer, self.body)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        axes, extents = syntax.parse_axes(parser)
        if len(axes) != 1:
            parser.raise_error(f"expected one axis, found {len(axes)}")
        parser.parse_keyword("threaded")
        threaded = parser.parse_operand(i1)
        attributes = syntax.parse_attributes(parser)
        op = cls(extents[0], threaded, syntax.parse_body(parser, axes))
        op.attributes.update(attributes)
        return op


@irdl_op_definition
class LoadOp(OwnOp):
    """Reads a scalar, or neighbouring elements as a vector. Masked-off lanes touch no memory and hold 0.

    %v = vec.load %x[%offset] mask %m : vector<8xi1> from memref<4x9xf32> -> vector<8xf32>
    """

    name = "vec.load"
    source = operand_def(MemRefType)
    offset = operand_def(IndexType)
    mask = opt_operand_def()
    result = result_def()
    traits = traits_def(ReadsBuffer())
    assembly_format = (
        "$source `[` $offset `]` (`mask` $mask^ `:` type($mask))? attr-dict "
        "`from` type($source) `->` type($result)"
    )

    def __init__(self, source: SSAValue, offset: SSAValue, type_: Attribute, mask: SSAValue | None = None):
        initialize(self, [source, offset, *_optional(mask)], [type_])

    def verify_(self) -> None:
        _verify_access(self.source, self.result, self.mask)


@irdl_op_definition
class StoreOp(OwnOp):
    """Writes a scalar, or a vector to neighbouring elements. Masked-off lanes touch no memory.

    vec.store %v, %y[%offset] mask %m : vector<8xi1> of vector<8xf32> to memref<4x9xf32>
    """

    name = "vec.store"
    value = operand_def()
    target = operand_def(MemRefType)
    offset = operand_def(IndexType)
    mask = opt_operand_def()
    traits = traits_def(WritesBuffer())
    assembly_format = (
        "$value `,` $target `[` $offset `]` (`mask` $mask^ `:` type($mask))? attr-dict "
        "`of` type($value) `to` type($target)"
    )

    def __init__(self, value: SSAValue, target: SSAValue, offset: SSAValue, mask: SSAValue | None = None):
        initialize(self, [value, target, offset, *_optional(mask)])

    def verify_(self) -> None:
        _verify_access(self.target, self.value, self.mask)


@irdl_op_definition
class GatherOp(OwnOp):
    """Reads `source[offset + offsets[lane]]` for each lane. Masked-off lanes touch no memory and hold 0.

    %v = vec.gather %x[%offset + %offsets : vector<8xi32>] from memref<64xf32> -> vector<8xf32>
    """

    name = "vec.gather"
    source = operand_def(MemRefType)
    offset = operand_def(IndexType)
    offsets = operand_def()
    mask = opt_operand_def()
    result = result_def()
    traits = traits_def(ReadsBuffer())
    assembly_format = (
        "$source `[` $offset `+` $offsets `:` type($offsets) `]` (`mask` $mask^ `:` type($mask))? "
        "attr-dict `from` type($source) `->` type($result)"
    )

    def __init__(
        self, source: SSAValue, offset: SSAValue, offsets: SSAValue, mask: SSAValue | None = None
    ) -> None:
        type_ = vector_type(element_type(source.type), _require_vector(offsets.type))
        initialize(self, [source, offset, offsets, *_optional(mask)], [type_])

    def verify_(self) -> None:
        _verify_access(self.source, self.result, self.mask)
        _verify_offsets(self.offsets, self.result)


@irdl_op_definition
class ScatterOp(OwnOp):
    """Writes each lane to `target[offset + offsets[lane]]`, lowest lane first.

    vec.scatter %v, %y[%offset + %offsets : vector<8xi32>] of vector<8xf32> to memref<64xf32>
    """

    name = "vec.scatter"
    value = operand_def()
    target = operand_def(MemRefType)
    offset = operand_def(IndexType)
    offsets = operand_def()
    mask = opt_operand_def()
    traits = traits_def(WritesBuffer())
    assembly_format = (
        "$value `,` $target `[` $offset `+` $offsets `:` type($offsets) `]` "
        "(`mask` $mask^ `:` type($mask))? attr-dict `of` type($value) `to` type($target)"
    )

    def __init__(
        self,
        value: SSAValue,
        target: SSAValue,
        offset: SSAValue,
        offsets: SSAValue,
        mask: SSAValue | None = None,
    ) -> None:
        initialize(self, [value, target, offset, offsets, *_optional(mask)])

    def verify_(self) -> None:
        _verify_access(self.target, self.value, self.mask)
        _verify_offsets(self.offsets, self.value)


def _verify_picks(buffer: SSAValue, vectors: Sequence[SSAValue], picks: Sequence[int]) -> None:
    require(len(vectors) > 0, "expected at least one vector")
    require_types("vectors", [x.type for x in vectors], [vectors[0].type] * len(vectors))
    require_types("an element", [element_type(vectors[0].type)], [element_type(buffer.type)])
    require(element_type(buffer.type) != i1, "expected elements other than i1")
    count = _require_vector(vectors[0].type) * len(vectors)
    require(len(picks) == count, f"expected {count} picks, found {len(picks)}")
    require(min(picks) >= -1, f"expected picks of -1 or more, found {min(picks)}")


@irdl_op_definition
class PickOp(OwnOp):
    """Reads `source[offset + pick]` for each lane of its results in turn. A pick of -1 gives any value.

    It may also read what lies between those elements.

        %even, %odd = vec.pick %x[%offset] [0, 2, 1, 3] from memref<64xf32> -> vector<2xf32>, vector<2xf32>
    """

    name = "vec.pick"
    buffer = operand_def(MemRefType)
    offset = operand_def(IndexType)
    picks = prop_def(DenseArrayBase.constr(i64))
    vectors = var_result_def(VectorType)
    traits = traits_def(ReadsBuffer())
    assembly_format = "$buffer `[` $offset `]` $picks attr-dict `from` type($buffer) `->` type($vectors)"

    def __init__(self, source: SSAValue, offset: SSAValue, picks: Sequence[int], lanes: int) -> None:
        types = [vector_type(element_type(source.type), lanes)] * (len(picks) // lanes)
        initialize(self, [source, offset], types, {"picks": syntax.integers(picks)})

    def verify_(self) -> None:
        _verify_picks(self.buffer, self.vectors, syntax.values_of(self.picks))


@irdl_op_definition
class PlaceOp(OwnOp):
    """Writes each lane of its vectors in turn to `target[offset + pick]`, unless its pick is -1.

    vec.place %y[%offset] [0, 2, 1, 3] of %even, %odd : vector<2xf32>, vector<2xf32> to memref<64xf32>
    """

    name = "vec.place"
    target = operand_def(MemRefType)
    offset = operand_def(IndexType)
    vectors = var_operand_def(VectorType)
    picks = prop_def(DenseArrayBase.constr(i64))
    traits = traits_def(WritesBuffer())
    assembly_format = (
        "$target `[` $offset `]` $picks `of` $vectors attr-dict `:` type($vectors) `to` type($target)"
    )

    def __init__(
        self, target: SSAValue, offset: SSAValue, picks: Sequence[int], vectors: Sequence[SSAValue]
    ) -> None:
        initialize(self, [target, offset, *vectors], properties={"picks": syntax.integers(picks)})

    @property
    def buffer(self) -> SSAValue:
        return self.target

    def verify_(self) -> None:
        _verify_picks(self.target, self.vectors, syntax.values_of(self.picks))


@irdl_op_definition
class TransposeOp(OwnOp):
    """Copies a square tile between two buffers, exchanging rows and columns through registers.

    `target[target_offset + i * target_stride + j] = source[source_offset + j * source_stride + i]`
    for `i` and `j` below `size`, a power of two.

        vec.transpose 16 %x[%from by %row] to %tile[%c0 by %c16] : memref<99x99xf32> to memref<256xf32>
    """

    name = "vec.transpose"
    source = operand_def(MemRefType)
    source_offset = operand_def(IndexType)
    source_stride = operand_def(IndexType)
    target = operand_def(MemRefType)
    target_offset = operand_def(IndexType)
    target_stride = operand_def(IndexType)
    size = prop_def(IntegerAttr.constr(i64))
    traits = traits_def(ReadsBuffer(), WritesBuffer())
    assembly_format = (
        "$size $source `[` $source_offset `by` $source_stride `]` `to` "
        "$target `[` $target_offset `by` $target_stride `]` attr-dict `:` type($source) `to` type($target)"
    )

    def __init__(self, size: int, source: Sequence[SSAValue], target: Sequence[SSAValue]) -> None:
        """`source` and `target` are each a buffer, an offset and a stride."""
        super().__init__(operands=[*source, *target], properties={"size": IntegerAttr(size, i64)})

    def verify_(self) -> None:
        size = self.size.value.data
        require(syntax.is_power_of_two(size), f"expected a power of two as the size, found {size}")
        require_types("an element", [element_type(self.target.type)], [element_type(self.source.type)])


MATMUL_COLUMNS = (32, 64)


def has_matmul(left: SSAValue, right: SSAValue, target: SSAValue) -> bool:
    elements = [str(element_type(buffer.type)) for buffer in (left, right, target)]
    return elements in (["bf16", "bf16", "f32"], ["i8", "i8", "i32"])


class _ReadsOperands(MemoryEffect):
    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance]:
        return {
            EffectInstance(MemoryEffectKind.READ, x) for x in op.operands if isinstance(x.type, MemRefType)
        }


@irdl_op_definition
class MatmulOp(OwnOp):
    """A product for a matrix unit: of bf16 into f32, or of i8 into i32. A step is the `g` terms in 4 bytes.

    `target[offset + i * stride + j]` becomes, or `accumulates`, the sum over `s < steps` and `k < g` of
    `left[offset + i * stride + s * g + k] * right[offset + s * stride + j * g + k]`, for `i < rows` and
    `j < columns`, which is 32 or 64. The order of the sum is open, and subnormal floats may count as 0.

    `legalize-simd` sets `unit` to `tiles` for AMX, or to `dots` for any other. A processor that
    lacks the unit takes the next best path.

        vec.matmul %rows x 64 x %steps %a[%c0 by %c8], %b[%c0 by %c128] to %c[%c0 by %c64]
            : memref<5x8xbf16>, memref<4x64x2xbf16> to memref<5x64xf32>
    """

    name = "vec.matmul"
    left = operand_def(MemRefType)
    left_offset = operand_def(IndexType)
    left_stride = operand_def(IndexType)
    right = operand_def(MemRefType)
    right_offset = operand_def(IndexType)
    right_stride = operand_def(IndexType)
    target = operand_def(MemRefType)
    target_offset = operand_def(IndexType)
    target_stride = operand_def(IndexType)
    rows = operand_def(IndexType)
    steps = operand_def(IndexType)
    columns = prop_def(IntegerAttr.constr(i64))
    accumulates = opt_prop_def(UnitAttr)
    unit = opt_prop_def(StringAttr)
    traits = traits_def(_ReadsOperands(), WritesBuffer())
    assembly_format = (
        "$rows `x` $columns `x` $steps $left `[` $left_offset `by` $left_stride `]` `,` "
        "$right `[` $right_offset `by` $right_stride `]` "
        "`to` $target `[` $target_offset `by` $target_stride `]` "
        "(`accumulates` $accumulates^)? (`unit` $unit^)? attr-dict "
        "`:` type($left) `,` type($right) `to` type($target)"
    )

    def __init__(self, operands: Sequence[SSAValue], columns: int, accumulates: bool) -> None:
        properties = {
            "columns": IntegerAttr(columns, i64),
            "accumulates": UnitAttr() if accumulates else None,
        }
        super().__init__(operands=operands, properties=properties)

    def verify_(self) -> None:
        columns, unit = self.columns.value.data, self.unit and self.unit.data
        require(columns in MATMUL_COLUMNS, f"expected 32 or 64 columns, found {columns}")
        require(
            has_matmul(self.left, self.right, self.target),
            "expected a product of bf16 into f32, or of i8 into i32",
        )
        require(unit in (None, "dots", "tiles"), f"expected dots or tiles as the unit, found {unit}")


@irdl_op_definition
class PrefetchOp(OwnOp):
    """Asks for an element's cache line ahead of its use. The offset may be out of range.

    `level` is the nearest cache that should get the line: 1 or 2.

        vec.prefetch %x[%offset] level 2 : memref<4x9xf32>
    """

    name = "vec.prefetch"
    buffer = operand_def(MemRefType)
    offset = operand_def(IndexType)
    level = prop_def(IntegerAttr.constr(i64))
    traits = traits_def(WarmsCache())
    assembly_format = "$buffer `[` $offset `]` `level` $level attr-dict `:` type($buffer)"

    def __init__(self, buffer: SSAValue, offset: SSAValue, level: int) -> None:
        initialize(self, [buffer, offset], properties={"level": integer_attribute(level, i64)})

    def verify_(self) -> None:
        require(self.level.value.data in (1, 2), f"expected level 1 or 2, found {self.level.value.data}")


@irdl_op_definition
class SplatOp(OwnOp):
    """A scalar in every lane.

    %v = vec.splat %x : f32 -> vector<8xf32>
    """

    name = "vec.splat"
    value = operand_def()
    result = result_def(VectorType)
    traits = traits_def(Pure())
    assembly_format = "$value attr-dict `:` type($value) `->` type($result)"

    def __init__(self, value: SSAValue, lanes: int) -> None:
        initialize(self, [value], [vector_type(value.type, lanes)])

    def verify_(self) -> None:
        _require_vector(self.result.type)
        require_types("an element", [self.value.type], [element_type(self.result.type)])


@irdl_op_definition
class IotaOp(OwnOp):
    """The lane numbers 0, 1, 2 and so on.

    %lanes = vec.iota : vector<8xi32>
    """

    name = "vec.iota"
    result = result_def(VectorType)
    traits = traits_def(Pure())
    assembly_format = "attr-dict `:` type($result)"

    def __init__(self, element: Attribute, lanes: int) -> None:
        initialize(self, [], [vector_type(element, lanes)])

    def verify_(self) -> None:
        _require_vector(self.result.type)
        element = element_type(self.result.type)
        require(element in (i32, i64, index), f"expected i32, i64 or index lanes, found {element}")


@irdl_op_definition
class MaskOp(OwnOp):
    """True in the lanes below `count`, which may be negative or exceed the length.

    %m = vec.mask %remaining : vector<8xi1>
    """

    name = "vec.mask"
    count = operand_def(IndexType)
    result = result_def(VectorType)
    traits = traits_def(Pure())
    assembly_format = "$count attr-dict `:` type($result)"

    def __init__(self, count: SSAValue, lanes: int) -> None:
        initialize(self, [count], [vector_type(i1, lanes)])

    def verify_(self) -> None:
        _require_mask(self.result, self.result)


@irdl_op_definition
class AnyOp(OwnOp):
    """Whether any lane of a mask is true.

    %some = vec.any %m : vector<8xi1>
    """

    name = "vec.any"
    mask = operand_def(VectorType)
    result = result_def(i1)
    traits = traits_def(Pure())
    assembly_format = "$mask attr-dict `:` type($mask)"

    def __init__(self, mask: SSAValue) -> None:
        super().__init__(operands=[mask], result_types=[i1])

    def verify_(self) -> None:
        _require_mask(self.mask, self.mask)


@irdl_op_definition
class ExtractOp(OwnOp):
    """One lane as a scalar.

    %x = vec.extract %v[0] : vector<8xf32> -> f32
    """

    name = "vec.extract"
    vector = operand_def(VectorType)
    lane = prop_def(IntegerAttr.constr(i64))
    result = result_def()
    traits = traits_def(Pure())
    assembly_format = "$vector `[` $lane `]` attr-dict `:` type($vector) `->` type($result)"

    def __init__(self, vector: SSAValue, lane: int) -> None:
        super().__init__(
            operands=[vector],
            result_types=[element_type(vector.type)],
            properties={"lane": IntegerAttr(lane, i64)},
        )

    def verify_(self) -> None:
        lanes, lane = _require_vector(self.vector.type), self.lane.value.data
        require(0 <= lane < lanes, f"lane {lane} is out of range for {self.vector.type}")
        require_types("a result", [self.result.type], [element_type(self.vector.type)])


@irdl_op_definition
class ShuffleOp(OwnOp):
    """Picks lanes from its operands laid end to end: slices, joins, reversals and deinterleaving.

    A pick of -1 accepts any value.

        %high = vec.shuffle %v [4, 5, 6, 7] : vector<8xf32> -> vector<4xf32>
    """

    name = "vec.shuffle"
    vectors = var_operand_def(VectorType)
    picks = prop_def(DenseArrayBase.constr(i64))
    result = result_def(VectorType)
    traits = traits_def(Pure())
    assembly_format = "$vectors $picks attr-dict `:` type($vectors) `->` type($result)"

    def __init__(self, vectors: Sequence[SSAValue], picks: Sequence[int]) -> None:
        type_ = vector_type(element_type(vectors[0].type), len(picks))
        initialize(self, vectors, [type_], {"picks": syntax.integers(picks)})

    def verify_(self) -> None:
        require(len(self.vectors) > 0, "expected at least one vector")
        type_, picks = self.vectors[0].type, syntax.values_of(self.picks)
        require_types("vectors", self.operand_types, [type_] * len(self.vectors))
        total = _require_vector(type_) * len(self.vectors)
        require(
            all(-1 <= pick < total for pick in picks), f"expected picks below {total}, found {list(picks)}"
        )
        _require_vector(self.result.type)
        require_types("a result", [self.result.type], [vector_type(element_type(type_), len(picks))])


@irdl_op_definition
class PerLaneOp(OwnOp, NamesFunction):
    """An elementwise function for which the ISA has no vector form, applied to one lane after another.

    %q = vec.per_lane "divsi" %a, %b : vector<4xi64>, vector<4xi64> -> vector<4xi64>
    """

    name = "vec.per_lane"
    arguments = var_operand_def(VectorType)
    function = prop_def(StringAttr)
    result = result_def(VectorType)
    traits = traits_def(Pure())
    assembly_format = "$function $arguments attr-dict `:` type($arguments) `->` type($result)"

    def __init__(self, function: str, arguments: Sequence[SSAValue], type_: Attribute) -> None:
        super().__init__(
            operands=[arguments], result_types=[type_], properties={"function": StringAttr(function)}
        )

    def function_name(self) -> str:
        return self.function.data

    def verify_(self) -> None:
        function, lanes = self.function.data, _require_vector(self.result.type)
        known = function in _PER_LANE
        require(known, f"expected a division, a transcendental or a cast to integers, found '{function}'")
        found = [lanes_of(type_) for type_ in self.operand_types]
        count = operand_count(function)
        require(len(found) == count, f"'{function}' takes {count} arguments, found {len(found)}")
        require(set(found) == {lanes}, f"expected arguments of {lanes} lanes, found {found}")
        elements = list(map(element_type, self.operand_types))
        verify_function_types(function, elements, element_type(self.result.type))


VEC = Dialect(
    "vec",
    [
        ParallelOp, LoadOp, StoreOp, GatherOp, ScatterOp, PickOp, PlaceOp, TransposeOp, MatmulOp, PrefetchOp,
        SplatOp, IotaOp, MaskOp, AnyOp, ExtractOp, ShuffleOp, PerLaneOp,
    ],
)  # fmt: skip
