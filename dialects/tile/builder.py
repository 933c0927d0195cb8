"""The builder and the index analysis, extended to blocks."""

from collections.abc import Sequence

from xdsl.dialects import scf
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue

from tilewright.dialects import tile
from tilewright.dialects.building.builder import Builder, result_element
from tilewright.dialects.common.custom import CustomFunction
from tilewright.dialects.common.limits import MAX_PROGRAMS
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import IndexAnalysis, depth_of
from tilewright.dialects.tile.boxes import BoxType, extents_of
from tilewright.dialects.tile.types import block_type, dims_of, joint_dims, ordered


def like(shaped: Attribute, element: Attribute) -> Attribute:
    """A box, a block or a scalar, as `shaped` is, of `element`'s element type."""
    if isinstance(shaped, BoxType):
        return BoxType.of(element, extents_of(shaped))
    return block_type(element, dims_of(shaped))


class TileBuilder(Builder):
    def apply(self, function: str, *arguments: SSAValue, to: Attribute | None = None) -> SSAValue:
        if box := next((value.type for value in arguments if isinstance(value.type, BoxType)), None):
            type_ = like(box, result_element(function, arguments, to))
        elif dims := joint_dims(arguments):
            type_ = block_type(result_element(function, arguments, to), dims)
        else:
            return super().apply(function, *arguments, to=to)
        if isinstance(function, CustomFunction):
            return self._function_op(function, arguments, type_)
        return self.insert(tile.ApplyOp(function, arguments, type_)).result

    def broadcast(self, value: SSAValue, dims: Sequence[str]) -> SSAValue:
        """`value` with the dimensions `dims` as well as its own."""
        type_ = block_type(value.type, ordered([*dims, *dims_of(value.type)]))
        return value if type_ == value.type else self.insert(tile.BroadcastOp(value, type_)).result


class TileAnalysis(IndexAnalysis):
    """Reads a block as the expression for any one of its lanes, active or not.

    With `choice` set, each kernel has the sizes of that configuration (or of its last one), so that
    divisibility can be proved. Otherwise sizes are variables, and results hold for all configurations.
    """

    def __init__(self, function: FuncOp, choice: int | None = None) -> None:
        super().__init__()
        self._choice = choice
        self.learn_preconditions(function.body.block)

    def size_range(self, op: Operation, name: str) -> tuple[int, int]:
        """The least and the greatest value of a block size of the kernel that `op` is or is in."""
        kernel = op if isinstance(op, tile.KernelOp) else tile.enclosing_kernel(op)
        assert kernel is not None
        sizes = [configuration.sizes[name] for configuration in kernel.configurations]
        if self._choice is not None:
            sizes = [sizes[min(self._choice, len(sizes) - 1)]]
        return min(sizes), max(sizes)

    def leaf(self, value: SSAValue) -> Expr:
        owner, depth = value.owner, depth_of(value)
        if isinstance(value, BlockArgument):
            parent = value.block.parent_op()
            if isinstance(parent, tile.KernelOp):
                extent, step = parent.grid[value.index]
                count = self.ceildiv(self.expr(extent), self.size_range(parent, step)[0] if step else 1)
                last = max(0, min(count.range[1], MAX_PROGRAMS) - 1)
                return self.variable(value, 0, last, depth, below=count) if last else Expr.of(0)
            if isinstance(parent, scf.ForOp) and value.index == 0 and self._choice is not None:
                start, stop, stride = map(self.expr, parent.operands[:3])
                if (size := stride.constant) is not None and size > 0:
                    return start + self.counter(value, self.ceildiv(stop - start, size), depth) * size
        elif isinstance(owner, tile.BlockSizeOp):
            low, high = self.size_range(owner, owner.size.data)
            return Expr.of(low) if self._choice is not None else self.variable(value, low, high, depth)
        elif isinstance(owner, tile.LanesOp):
            return self.variable(value, 0, self.size_range(owner, dims_of(value.type)[0])[1] - 1, depth)
        return super().leaf(value)


def functions_with_kernels(root: Operation) -> list[tuple[FuncOp, list[tile.KernelOp]]]:
    functions = (op for op in root.walk() if isinstance(op, FuncOp))
    return [(function, kernels) for function in functions if (kernels := tile.kernels_in(function))]
