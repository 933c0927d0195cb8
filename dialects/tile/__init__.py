"""The tile dialect: what one program instance of a GPU kernel does with blocks of lanes.

Scalars use `arith` and `math`, and loops and uniform branches use `scf`. A lane can be inactive: past the
end of a `tile.range`, outside a `tile.guard`, or after a failed `tile.check`. So is every lane computed
from it, and no access is made there. `infer-masks` replaces that rule by explicit masks.
"""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import IndexType, StringAttr, i32
from xdsl.ir import Attribute, Block, Dialect, Region, SSAValue
from xdsl.irdl import (
    ParsePropInAttrDict,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure, RecursiveMemoryEffect

from tilewright.dialects.common import schedules, syntax
from tilewright.dialects.common.effects import MayFail
from tilewright.dialects.common.merge_regions import require_yield
from tilewright.dialects.common.scalar import OP_NAMES, PREDICATES, NamesFunction, element_type, index
from tilewright.dialects.common.syntax import require, require_types
from tilewright.dialects.tile.base import (
    TileOp,
    YieldOp,
    parse_region_results,
    parse_value,
    print_clause,
    print_operands,
    print_results,
    require_kernel,
    tile_format,
)
from tilewright.dialects.tile.boxes import SHAPED, BoxType, DescriptorType, extents_of
from tilewright.dialects.tile.descriptors import (
    DescriptorAccess,
    DescriptorLoadOp,
    DescriptorOp,
    DescriptorStoreOp,
    Rearrangement,
    RepeatOp,
    ReshapeOp,
    TransposeOp,
    TryDescriptorsOp,
)
from tilewright.dialects.tile.kernel import KernelOp, enclosing_kernel, kernels_in
from tilewright.dialects.tile.memory import (
    AwaitOp,
    BarrierOp,
    Load,
    LoadOp,
    PointerLoadOp,
    PointerStoreOp,
    Store,
    StoreOp,
    require_condition,
)
from tilewright.dialects.tile.reductions import DotOp, LastOp, Merging, ReduceOp, ScanOp
from tilewright.dialects.tile.types import BlockType, block_type, dims_of, joint_dims, require_broadcast
from tilewright.dialects.upstream.function_types import operand_count, verify_function_types

__all__ = [
    "TILE",
    "ApplyOp", "AssertOp", "AwaitOp", "BarrierOp", "BlockSizeOp", "BroadcastOp", "CheckOp",
    "DescriptorAccess", "DescriptorLoadOp", "DescriptorOp", "DescriptorStoreOp", "DotOp", "GuardOp",
    "KernelOp", "LanesOp", "LastOp", "Load", "LoadOp", "Merging", "PadOp", "PointerLoadOp", "PointerStoreOp",
    "RangeOp", "Rearrangement", "ReduceOp", "RepeatOp", "ReshapeOp", "ScanOp", "Store", "StoreOp",
    "TransposeOp", "TryDescriptorsOp", "YieldOp", "enclosing_kernel", "kernels_in",
]  # fmt: skip


@irdl_op_definition
class BlockSizeOp(TileOp):
    """The value of a named block size in the configuration that runs.

    %size = tile.block_size "B0" : index
    """

    name = "tile.block_size"
    size = prop_def(StringAttr)
    result = result_def()
    traits = traits_def(Pure())
    assembly_format = "$size attr-dict `:` type($result)"

    def __init__(self, size: str, type_: Attribute = index) -> None:
        super().__init__(result_types=[type_], properties={"size": StringAttr(size)})

    def verify_(self) -> None:
        names = [name.data for name in require_kernel(self).size_names]
        require(self.size.data in names, f"expected a block size among {names}, found {self.size.data}")
        require(self.result.type in (index, i32), f"expected index or i32, found {self.result.type}")


@irdl_op_definition
class RangeOp(TileOp):
    """`start`, `start + 1`, ... along one dimension. Lanes at or past `stop` are inactive.

    %i = tile.range %start to %stop : !tile.block<B0 x index>
    """

    name = "tile.range"
    start = operand_def(IndexType)
    stop = operand_def(IndexType)
    result = result_def(BlockType)
    traits = traits_def(Pure())
    assembly_format = "$start `to` $stop attr-dict `:` type($result)"

    def __init__(self, start: SSAValue, stop: SSAValue, dim: str) -> None:
        super().__init__(operands=[start, stop], result_types=[block_type(index, [dim])])

    def verify_(self) -> None:
        require_kernel(self)
        require_types("a result", self.result_types, [block_type(index, dims_of(self.result.type)[:1])])


@irdl_op_definition
class LanesOp(TileOp):
    """0, 1, ... along one dimension, with every lane active.

    %lanes = tile.lanes : !tile.block<B0 x index>
    """

    name = "tile.lanes"
    result = result_def(BlockType)
    traits = traits_def(Pure())
    assembly_format = "attr-dict `:` type($result)"

    def __init__(self, dim: str, element: Attribute = index) -> None:
        super().__init__(result_types=[block_type(element, [dim])])

    def verify_(self) -> None:
        require_kernel(self)
        type_ = self.result.type
        valid = len(dims_of(type_)) == 1 and element_type(type_) in (index, i32)
        require(valid, f"expected one dimension of index or i32, found {type_}")


@irdl_op_definition
class ApplyOp(TileOp, NamesFunction):
    """Applies an elementwise function of `arith`, `math` or `tix` to operands that broadcast by name.

    It also takes boxes of one shape, beside scalars.

        %m = tile.apply cmpf.ogt(%v, %zero) : !tile.block<B0 x i1>
    """

    name = "tile.apply"
    function = prop_def(StringAttr)
    arguments = var_operand_def()
    result = result_def(SHAPED)
    _approximate = schedules.APPROXIMATE.define()
    traits = traits_def(Pure())
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = tile_format("custom<Word>($function) `(` %arguments `)` attr-dict `:` type($result)")

    def __init__(self, function: str, arguments: Sequence[SSAValue], type_: Attribute) -> None:
        super().__init__(
            operands=[arguments], result_types=[type_], properties={"function": StringAttr(function)}
        )

    def function_name(self) -> str:
        return self.function.data

    def verify_(self) -> None:
        require_kernel(self)
        name, _, predicate = self.function.data.partition(".")
        known = name in OP_NAMES and predicate in PREDICATES.get(name, ("",))
        require(known, f"expected an elementwise function, found {self.function.data}")
        count, found = operand_count(name), len(self.arguments)
        require(found == count, f"expected {count} operands for {name}, found {found}")
        elements = [element_type(argument.type) for argument in self.arguments]
        result = element_type(self.result.type)
        verify_function_types(name, elements, result)
        if shaped := [type_ for type_ in self.operand_types if isinstance(type_, BoxType)]:
            box = extents_of(shaped[0])
            require_types("a result", self.result_types, [BoxType.of(result, box)])
            valid = not joint_dims(self.arguments) and all(extents_of(type_) == box for type_ in shaped)
            require(valid, "expected only scalars and boxes of one shape beside a box")
            return
        require_types("a result", self.result_types, [block_type(result, joint_dims(self.arguments))])
        require_broadcast(self.arguments, dims_of(self.result.type))


@irdl_op_definition
class BroadcastOp(TileOp):
    """Repeats a scalar or a block along the dimensions that it lacks.

    %zeros = tile.broadcast %zero : !tile.block<B0 x B1 x f32>
    """

    name = "tile.broadcast"
    value = operand_def()
    result = result_def(BlockType)
    traits = traits_def(Pure())
    assembly_format = tile_format("%value attr-dict `:` type($result)")

    def __init__(self, value: SSAValue, type_: Attribute) -> None:
        super().__init__(operands=[value], result_types=[type_])

    def verify_(self) -> None:
        require_kernel(self)
        require_types("an element", [element_type(self.result.type)], [element_type(self.value.type)])
        require_broadcast([self.value], dims_of(self.result.type))


@irdl_op_definition
class PadOp(TileOp):
    """`value` in the active lanes of `ranges`, and `identity` in the others: the input of a reduction.

    %p = tile.pad %v with %zero beyond %j : !tile.block<B0 x B1 x f32>
    """

    name = "tile.pad"
    value = operand_def()
    identity = operand_def()
    ranges = var_operand_def(BlockType)
    result = result_def(BlockType)
    traits = traits_def(Pure())
    assembly_format = tile_format("%value `with` %identity `beyond` %ranges attr-dict `:` type($result)")

    def __init__(self, value: SSAValue, identity: SSAValue, ranges: Sequence[SSAValue]) -> None:
        type_ = block_type(value.type, joint_dims([value, identity, *ranges]))
        super().__init__(operands=[value, identity, ranges], result_types=[type_])

    def verify_(self) -> None:
        require_types("an identity", [element_type(self.identity.type)], [element_type(self.value.type)])
        require_types("a result", self.result_types, [block_type(self.value.type, joint_dims(self.operands))])
        valid = all(isinstance(lanes.owner, RangeOp) for lanes in self.ranges)
        require(valid, "expected results of tile.range after `beyond`")


@irdl_op_definition
class GuardOp(TileOp):
    """Runs its body with only those lanes active where `condition` holds. Results are poison elsewhere.

    %v = tile.guard %inside : !tile.block<B0 x f32> {
      %w = tile.load %x[%i] : !tile.block<B0 x f32>
      tile.yield %w : !tile.block<B0 x f32>
    }
    """

    name = "tile.guard"
    condition = operand_def()
    values = var_result_def()
    body = region_def("single_block")
    traits = traits_def(RecursiveMemoryEffect())

    def __init__(self, condition: SSAValue, types: Sequence[Attribute], body: Region | None = None) -> None:
        super().__init__(operands=[condition], result_types=[types], regions=[body or Region(Block())])

    def verify_(self) -> None:
        require_kernel(self)
        require_condition(self.condition)
        require_types("block arguments", self.body.block.arg_types, [])
        require_yield(self.body, self.result_types)
        for op in self.body.walk():
            if isinstance(op, Load):
                require_broadcast([self.condition], op.dims)

    def print(self, printer: Printer) -> None:
        print_operands(printer, [self.condition])
        print_results(printer, self)
        syntax.print_body(printer, self.body)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition = parse_value(parser)
        attributes, types = parse_region_results(parser)
        return cls(condition, types, syntax.parse_body(parser, [])).with_attributes(attributes)


@irdl_op_definition
class CheckOp(TileOp):
    """Gives `position` back. A lane where `0 <= position < bound` fails becomes inactive and fails the call.

    %row = tile.check %id < %rows, "index out of range"
    """

    name = "tile.check"
    position = operand_def()
    bound = operand_def()
    message = prop_def(StringAttr)
    result = result_def()
    traits = traits_def(MayFail())

    def __init__(self, position: SSAValue, bound: SSAValue, message: StringAttr) -> None:
        type_ = block_type(index, joint_dims([position, bound]))
        super().__init__(operands=[position, bound], result_types=[type_], properties={"message": message})

    def verify_(self) -> None:
        require_kernel(self)
        require_types("operand elements", [element_type(t) for t in self.operand_types], [index, index])
        require_types("a result", self.result_types, [block_type(index, joint_dims(self.operands))])

    def print(self, printer: Printer) -> None:
        print_operands(printer, [self.position])
        print_clause(printer, "<", self.bound)
        printer.print_string(", ")
        printer.print_attribute(self.message)
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position = parse_value(parser)
        parser.parse_punctuation("<")
        bound = parse_value(parser)
        parser.parse_punctuation(",")
        op = cls(position, bound, StringAttr(parser.parse_str_literal()))
        return op.with_attributes(parser.parse_optional_attr_dict())


@irdl_op_definition
class AssertOp(TileOp):
    """Fails the call unless `condition` holds in every active lane of `mask`. The kernel may run on.

    tile.assert %in_range mask %m, "index out of range"
    """

    name = "tile.assert"
    condition = operand_def()
    mask = opt_operand_def()
    message = prop_def(StringAttr)
    traits = traits_def(MayFail())
    assembly_format = tile_format("%condition (`mask` %mask^)? `,` $message attr-dict")

    def __init__(self, condition: SSAValue, message: StringAttr, mask: SSAValue | None = None) -> None:
        super().__init__(operands=[condition, mask], properties={"message": message})

    def verify_(self) -> None:
        require_kernel(self)
        require_condition(self.condition)
        require_condition(self.mask)


TILE = Dialect(
    "tile",
    [
        KernelOp, BlockSizeOp, RangeOp, LanesOp, ApplyOp, BroadcastOp, PadOp, ReduceOp, GuardOp, YieldOp,
        DotOp, ScanOp, LastOp, CheckOp, AssertOp, LoadOp, StoreOp, PointerLoadOp, PointerStoreOp, BarrierOp,
        TryDescriptorsOp, DescriptorOp, DescriptorLoadOp, DescriptorStoreOp, ReshapeOp, TransposeOp, RepeatOp,
        AwaitOp,
    ],
    [BlockType, BoxType, DescriptorType],
)  # fmt: skip
