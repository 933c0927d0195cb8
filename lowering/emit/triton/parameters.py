"""The order of a kernel's parameters, for its signature and for every call of it."""

from typing import NamedTuple

from xdsl.dialects.builtin import f32, f64, i1
from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.dialects import tile
from tilewright.dialects.common.buffers import is_buffer
from tilewright.dialects.common.scalar import bit_width, constant_of, function_of, index, is_float
from tilewright.dialects.tile.boxes import DescriptorType
from tilewright.lowering.emit.python.code import Code, fill
from tilewright.lowering.emit.triton.functions import triton_type
from tilewright.passes.analysis.walks import ancestors, inputs_of, is_inside, parent_block

FAILED = "failed"
"""The output that holds one flag per check."""
TRAP = "trap"
"""The `constexpr` that says whether a failed check stops the kernel."""
OVERLAP = "overlap"
"""The `constexpr` that says whether the card has programmatic dependent launch. It may be left out."""


class Parameter(NamedTuple):
    name: str
    annotation: str | None
    value: SSAValue | None
    """What the host passes. `None` for `FAILED` and each `constexpr`, which it passes by name."""

    @property
    def declaration(self) -> str:
        default = " = False" * (self.name == OVERLAP)
        return f"{self.name}: {self.annotation}{default}" if self.annotation else self.name


def recomputed_by(kernel: tile.KernelOp) -> list[Operation]:
    """The host ops that give those of the kernel's scalars that are no `index`, which it repeats."""
    needed: set[Operation] = set()
    pending = inputs_of(kernel)
    while pending:
        value = pending.pop()
        op = value.owner
        if value.type != index and isinstance(op, Operation) and function_of(op) and op not in needed:
            needed.add(op)
            pending += op.operands
    blocks = [parent_block(op) for op in (kernel, *ancestors(kernel))] if needed else []
    return [op for block in reversed(blocks) for op in block.ops if op in needed]


def to_word(code: Code, type_: Attribute) -> Code:
    """A scalar of the host as the `tl.int64` that passes it. A float goes as its bits."""
    if is_float(type_):
        return fill("int(np.float{bits}({0}).view(np.int{bits}))", [code], bits=64 if type_ == f64 else 32)
    return fill("int({0})", [code]) if type_ == i1 else code


def from_word(name: str, type_: Attribute) -> Code:
    """Undoes `to_word` in a kernel."""
    if type_ == f64:
        return Code(f"{name}.to(tl.float64, bitcast=True)")
    if is_float(type_):
        name, passed = f"{name}.to(tl.int32).to(tl.float32, bitcast=True)", type_ == f32
    else:
        passed = bit_width(type_) == 64
    return Code(name if passed else f"{name}.to({triton_type(type_)})")


def counted_axes(kernel: tile.KernelOp) -> list[tuple[SSAValue, str | None]]:
    """The axes of the grid whose lengths a program needs, to find its ids from its number."""
    return kernel.grid if kernel.group > 1 and len(kernel.grid) == 2 else kernel.grid[1:]


def _is_memory(value: SSAValue) -> bool:
    return is_buffer(value.type) or isinstance(value.type, DescriptorType)


def parameters_of(kernel: tile.KernelOp) -> list[Parameter]:
    """Input pointers, then sizes and strides, then output pointers, then `constexpr` block sizes.

    A descriptor stands where its pointer would.
    """
    ops = [*recomputed_by(kernel), *kernel.body.walk()]
    written = {op.buffer for op in ops if isinstance(op, tile.Store)}
    written |= {op.descriptor for op in ops if isinstance(op, tile.DescriptorStoreOp)}
    used = dict.fromkeys(
        [*(e for e, _ in counted_axes(kernel)), *(operand for op in ops for operand in op.operands)]
    )
    own = {result for op in ops for result in op.results}
    captured = [v for v in used if v not in own and not is_inside(v, kernel) and constant_of(v) is None]
    scalars = [value for value in captured if not _is_memory(value)]
    inputs = [value for value in captured if _is_memory(value) and value not in written]
    outputs = [value for value in captured if value in written]
    has_checks = any(isinstance(op, tile.AssertOp) for op in ops)
    return [
        *(Parameter(f"in{number}", None, value) for number, value in enumerate(inputs)),
        *(Parameter(f"n{number}", "tl.int64", value) for number, value in enumerate(scalars)),
        *(Parameter(f"out{number}", None, value) for number, value in enumerate(outputs)),
        *([Parameter(FAILED, None, None), Parameter(TRAP, "tl.constexpr", None)] if has_checks else []),
        *(Parameter(name.data, "tl.constexpr", None) for name in kernel.size_names),
        *[Parameter(OVERLAP, "tl.constexpr", None)] * any(isinstance(op, tile.AwaitOp) for op in ops),
    ]
