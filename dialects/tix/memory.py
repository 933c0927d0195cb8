"""The ops of `tix` that read and write elements."""

from collections.abc import Sequence
from typing import cast

from xdsl.dialects.builtin import (
    IndexType,
    MemRefType,
    StringAttr,
    TensorType,
    UnitAttr,
)
from xdsl.ir import BlockArgument, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)

from tilewright.dialects.common.buffers import shape_of
from tilewright.dialects.common.directives import Checked, Element, Word
from tilewright.dialects.common.effects import MayFail, ReadsBuffer, WarmsCache, WritesBuffer
from tilewright.dialects.common.nodes import OwnOp
from tilewright.dialects.common.scalar import element_type, index, is_float, words
from tilewright.dialects.common.syntax import require, require_types
from tilewright.dialects.tix.loops import KernelOp, enclosing_kernel, require_kernel

Buffer = TensorType | MemRefType
COMBINERS = words(
    "addf mulf maximumf minimumf maxnumf minnumf addi muli maxsi minsi maxui minui andi ori xori"
)
"""The binary functions that are associative and commutative."""
_READ = (
    "$source `[` $indices `]` attr-dict `:` type($source) custom<Element>(type($result)) custom<Checked>()"
)
_WRITE = (
    "$value `,` $target `[` $indices `]` attr-dict `:` type($target)"
    " custom<Element>(type($value)) custom<Checked>()"
)


def _verify_access(op: "Access", value: SSAValue) -> None:
    rank, count = len(shape_of(op.buffer.type)), len(op.indices)
    require(count == rank, f"expected {rank} indices for {op.buffer.type}, found {count}")
    require_types("an element", [value.type], [element_type(op.buffer.type)])
    if not isinstance(op, LoadOp):
        require_kernel(op)


def _require_writable(target: SSAValue) -> None:
    is_out = isinstance(target, BlockArgument) and isinstance(target.block.parent_op(), KernelOp)
    writable = is_out or isinstance(target.type, MemRefType)
    require(writable, "expected a memref or one of the kernel's outs: other tensors are immutable")


@irdl_op_definition
class LoadOp(OwnOp):
    """Reads one element. The indices must be in range: `tix.check` guards those that may not be.

    In host code it waits for the kernels ahead of it, and gives a loop its bound or a branch its condition.

        %v = tix.load %x[%i, %j] : tensor<4x8xf32>
    """

    name = "tix.load"
    source = operand_def(Buffer)
    indices = var_operand_def(IndexType)
    result = result_def()
    traits = traits_def(ReadsBuffer())
    custom_directives = (Checked, Element)
    assembly_format = _READ

    def __init__(self, source: SSAValue, indices: Sequence[SSAValue]) -> None:
        super().__init__(operands=[source, indices], result_types=[element_type(source.type)])

    @property
    def buffer(self) -> SSAValue:
        return self.operands[0]

    def verify_(self) -> None:
        _verify_access(self, self.result)


@irdl_op_definition
class StoreOp(OwnOp):
    """Writes one element of a kernel's `outs` or of a memref. No two iterations write the same one.

    tix.store %v, %out[%i, %j] : tensor<4x8xf32>
    """

    name = "tix.store"
    value = operand_def()
    target = operand_def(Buffer)
    indices = var_operand_def(IndexType)
    traits = traits_def(WritesBuffer())
    custom_directives = (Checked, Element)
    assembly_format = _WRITE

    def __init__(self, value: SSAValue, target: SSAValue, indices: Sequence[SSAValue]) -> None:
        super().__init__(operands=[value, target, indices])

    @property
    def buffer(self) -> SSAValue:
        return self.operands[1]

    def verify_(self) -> None:
        _verify_access(self, self.value)
        _require_writable(self.target)


@irdl_op_definition
class ScatterOp(OwnOp):
    """Updates one element of a kernel's `outs` or of a memref, which other iterations may update too.

    The indices must be in range: `tix.check` guards those that come from data. An element that no
    iteration names keeps the value that it has in the destination.

    With a combiner the element becomes `combiner(element, value)`. The updates of one element may come in
    any order, and `widen` accumulates f16 and bf16 tensors in f32. The combiners are `addf`, `mulf`,
    `maximumf`, `minimumf`, `maxnumf`, `minnumf`, `addi`, `muli`, `maxsi`, `minsi`, `maxui`, `minui`, `andi`,
    `ori` and `xori`.

    Without one the value replaces the element, and on every target the last iteration wins: last in the
    row-major order of the axes of all loops around the op, the kernel's first. So that there is such an
    order, this form may not be inside a `tix.reduce` or an `scf.for`.

    The kernel may not load from the target or store to it. Several scatters may share a target only if
    they have the same combiner.

        %row = tix.check %id < %rows, "index out of range"
        tix.scatter addf %v, %sums[%row, %j] : tensor<?x8xf32>
        tix.scatter %v, %latest[%row, %j] : tensor<?x8xf32>
    """

    name = "tix.scatter"
    value = operand_def()
    target = operand_def(Buffer)
    indices = var_operand_def(IndexType)
    function = opt_prop_def(StringAttr, prop_name="combiner")
    traits = traits_def(WritesBuffer())
    custom_directives = (Checked, Element, Word)
    assembly_format = f"(custom<Word>($combiner)^)? {_WRITE}"

    def __init__(
        self, value: SSAValue, target: SSAValue, indices: Sequence[SSAValue], combiner: str | None = None
    ) -> None:
        properties = {} if combiner is None else {"combiner": StringAttr(combiner)}
        super().__init__(operands=[value, target, indices], properties=properties)

    @property
    def buffer(self) -> SSAValue:
        return self.operands[1]

    @property
    def combiner(self) -> str | None:
        return None if self.function is None else self.function.data

    def verify_(self) -> None:
        _verify_access(self, self.value)
        _require_writable(self.target)
        kernel, combiner = cast(KernelOp, enclosing_kernel(self)), self.combiner
        if combiner is None:
            self._require_ordered_loops(kernel)
        else:
            allowed = sorted(c for c in COMBINERS if c.endswith("f") == is_float(self.value.type))
            require(
                combiner in allowed,
                f"expected a combiner for {self.value.type} ({', '.join(allowed)}), found {combiner}",
            )
        for other in (use.operation for use in self.target.uses):
            if other is not self and isinstance(other, Access) and kernel.is_ancestor(other):
                require(
                    isinstance(other, ScatterOp) and combiner is not None and other.combiner == combiner,
                    "expected other accesses to the target to be scatters with the same combiner",
                )

    def _require_ordered_loops(self, kernel: KernelOp) -> None:
        parent = self.parent_op()
        while parent is not None and parent is not kernel:
            require(parent.name not in ("tix.reduce", "scf.for"), f"expected a combiner inside {parent.name}")
            parent = parent.parent_op()


Access = LoadOp | StoreOp | ScatterOp


@irdl_op_definition
class PrefetchOp(OwnOp):
    """Says that an element will be accessed soon. It changes no value, and may be out of range.

    `offset` counts elements from the start of the buffer. `imminent` asks for the nearest cache, for an
    access that is only a few steps away.

        tix.prefetch %x[%offset] : memref<4x8xf32>
        tix.prefetch %x[%offset] imminent : memref<4x8xf32>
    """

    name = "tix.prefetch"
    buffer = operand_def(MemRefType)
    offset = operand_def(IndexType)
    imminent = opt_prop_def(UnitAttr)
    traits = traits_def(WarmsCache())
    assembly_format = "$buffer `[` $offset `]` (`imminent` $imminent^)? attr-dict `:` type($buffer)"

    def __init__(self, buffer: SSAValue, offset: SSAValue, imminent: bool = False) -> None:
        super().__init__(operands=[buffer, offset], properties={"imminent": UnitAttr() if imminent else None})


@irdl_op_definition
class CheckOp(OwnOp):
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
        require_kernel(self)
