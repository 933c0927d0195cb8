"""The host side of a function under conversion: sizes, their checks, and the kernels that use them."""

from collections.abc import Callable, Sequence
from math import prod

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.dialects.func import FuncOp
from xdsl.dialects.utils import get_dynamic_index_list
from xdsl.ir import Attribute, Block, Operation, SSAValue

from tilewright.diagnostics import error_at
from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.buffers import shape_of, tensor_type
from tilewright.dialects.common.limits import MAX_SIZE
from tilewright.dialects.common.scalar import Number, element_type, function_of
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter
from tilewright.dialects.upstream import op_class
from tilewright.lowering.linalg_to_tix.overflow import OverflowChecks
from tilewright.passes.edits.host_code import move_independent
from tilewright.passes.edits.rewriting import erase, move


def _is_arithmetic(op: Operation) -> bool:
    return function_of(op) is not None or op.name in ("arith.constant", "cf.assert")


class Host:
    """One block of host code. It keeps size arithmetic and its checks ahead of the block's kernels.

    What the checks establish is known in the rest of the block and in the regions there, and nowhere else.
    """

    def __init__(self, function: FuncOp, build: Builder) -> None:
        """`build` is at the start of the block."""
        self.function = function
        self.analysis = IndexAnalysis()
        self._assumed: list[tuple[SSAValue, bool]] = []
        self._end_of_prologue = build.insert(op_class("scf.yield").create())
        self._first_wait: Operation | None = None
        self.prologue = build.before(self._end_of_prologue)
        writer = IndexWriter(self.analysis, self.prologue)
        self.write: Callable[[Expr | int], SSAValue] = writer
        self.overflow = OverflowChecks(writer, function.args)
        self.op: Operation = function
        """The op being converted."""
        self.subject = function.name
        """What messages call it."""
        self.boxes: dict[SSAValue, SSAValue] = {}
        """For each scalar that depends on tensor contents, the rank-0 tensor that holds it."""
        self.splats: dict[SSAValue, Number] = {}
        """The tensors known to hold one constant."""
        self.elements: dict[SSAValue, list[SSAValue]] = {}
        """The scalars in each small tensor of known elements, which may be a shape."""
        self.guards: list[tuple[SSAValue, bool]] = []
        """The outcomes of the `scf.if`s on scalars under which `op` runs."""

    def inside(self, block: Block, outcomes: Sequence[tuple[SSAValue, bool]]) -> "Host":
        """For a region of the present op, which runs only if these conditions have these outcomes."""
        inner = Host(self.function, self.prologue.at_start(block))
        inner.boxes, inner.splats, inner.elements = self.boxes, self.splats, self.elements
        for condition, holds in (*self._assumed, *outcomes):
            inner.assume(condition, holds)
        return inner

    def assume(self, condition: SSAValue, holds: bool = True) -> None:
        self._assumed.append((condition, holds))
        self.analysis.assume(condition, holds)

    def fetch(self, scalar: SSAValue) -> SSAValue:
        """The scalar on the host, which has to wait for it if a kernel computes it."""
        if scalar not in self.boxes:
            return scalar
        load = self.prologue.before(self.op).insert(tix.LoadOp(self.boxes[scalar], []))
        self.continue_after(load)
        return load.result

    def continue_after(self, op: Operation) -> None:
        """Lets the arithmetic from here on use the results of `op`, which waits for kernels."""
        if self._first_wait is None:
            self._first_wait = self.prologue.insert(op_class("scf.yield").create())
        move([self._end_of_prologue], self.prologue.after(op))

    def close(self) -> None:
        """Moves ahead of all kernels what has turned out not to need them."""
        erase(self._end_of_prologue)
        if self._first_wait is not None:
            ops = list(self.prologue.block.ops)
            later = ops[ops.index(self._first_wait) + 1 :]
            move_independent(later, self.prologue.before(self._first_wait), _is_arithmetic)
            erase(self._first_wait)

    def start(self, op: Operation, subject: str | None = None) -> None:
        self.op, self.subject = op, subject or op.name
        self.prologue.location = op.location

    def size(self, value: SSAValue) -> Expr:
        if value in self.boxes:
            raise error_at(self.op, "sizes that depend on the contents of a tensor are not supported")
        return self.analysis.expr(value)

    def sizes(self, tensor: SSAValue) -> list[Expr]:
        return self.analysis.sizes(tensor)

    def mixed_sizes(self, static: Sequence[int], dynamic: Sequence[SSAValue]) -> list[Expr]:
        """From MLIR's two lists, where `dynamic` fills the gaps of `static`."""
        mixed = get_dynamic_index_list(static, dynamic, DYNAMIC_INDEX)
        return [Expr.of(size) if isinstance(size, int) else self.size(size) for size in mixed]

    def require_equal(self, first: Expr, second: Expr, message: str) -> None:
        if first != second:
            self._require("cmpi.eq", first, second, message)

    def require_nonnegative(self, value: Expr, message: str, unless_empty: Sequence[Expr] = ()) -> None:
        if not self.analysis.nonnegative(value):
            self._require("cmpi.sge", value, Expr.of(0), message, unless_empty)

    def _require(
        self, comparison: str, left: Expr, right: Expr, message: str, unless_empty: Sequence[Expr] = ()
    ) -> None:
        build = self.prologue
        for value in (left, right):
            self.overflow.require_exact(value, self.subject)
        condition = build.apply(comparison, self.write(left), self.write(right))
        for extent in unless_empty:
            if not self.analysis.nonnegative(extent - 1):
                is_empty = build.apply("cmpi.eq", self.write(extent), build.constant(0))
                condition = build.apply("ori", condition, is_empty)
        build.require(condition, message)
        self.assume(condition)

    def empty(self, type_: Attribute, sizes: Sequence[Expr]) -> SSAValue:
        """An empty tensor of these sizes, which are checked against the type."""
        if prod(max(1, size.constant or 0) for size in sizes) > MAX_SIZE:
            raise error_at(self.op, f"{self.subject} would have more than 2^47 elements")
        dynamic = []
        for static, size in zip(shape_of(type_), sizes, strict=True):
            if static is None:
                self.require_nonnegative(size, f"{self.subject} has a negative size")
                self.overflow.require_exact(size, self.subject)
                dynamic.append(self.write(size))
            elif size != static:
                self.require_equal(size, Expr.of(static), f"the sizes of {self.subject} do not fit {type_}")
        if dynamic:
            self.overflow.require_countable(sizes, self.subject)
        plain = tensor_type(element_type(type_), shape_of(type_))
        return self.prologue.before(self.op).insert(tix.EmptyOp(plain, dynamic)).result
