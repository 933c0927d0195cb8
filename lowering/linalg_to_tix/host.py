"""The host side of a function under conversion: sizes, their checks, and the kernels that use them."""

from collections.abc import Sequence
from math import prod

from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.diagnostics import error_at
from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.buffers import shape_of, tensor_type
from tilewright.dialects.common.limits import MAX_SIZE
from tilewright.dialects.common.scalar import Number, element_type
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter
from tilewright.lowering.linalg_to_tix.overflow import OverflowChecks


class Host:
    """Keeps all size arithmetic and its checks ahead of `first_kernel_slot`, and so of every kernel."""

    def __init__(self, function: FuncOp, first_kernel_slot: Operation) -> None:
        self.analysis = IndexAnalysis()
        self.prologue = Builder.ahead_of(first_kernel_slot)
        self.write = IndexWriter(self.analysis, self.prologue)
        self.overflow = OverflowChecks(self.write, function.args)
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
        """The outcomes of function-level `scf.if`s under which `op` runs."""

    def start(self, op: Operation, subject: str | None = None) -> None:
        self.op, self.subject = op, subject or op.name
        self.prologue.location = op.location

    def size(self, value: SSAValue) -> Expr:
        if value in self.boxes:
            raise error_at(self.op, "sizes that depend on the contents of a tensor are not supported")
        return self.analysis.expr(value)

    def sizes(self, tensor: SSAValue) -> list[Expr]:
        return self.analysis.sizes(tensor)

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
        self.analysis.assume(condition)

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
