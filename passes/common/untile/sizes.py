"""Reads the sizes and offsets of upstream ops as expressions."""

from functools import reduce
from typing import cast

from xdsl.dialects.builtin import AffineMapAttr
from xdsl.ir import Block, Operation, OpResult, SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineConstantExpr, AffineDimExpr, AffineExpr, AffineSymExpr

from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.buffers import shape_of
from tilewright.dialects.common.control import first_source
from tilewright.dialects.common.limits import MAX_SIZE
from tilewright.dialects.common.scalar import integer_of
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.dialects.upstream.structured import split_operands
from tilewright.dialects.upstream.tensor import Mixed, box_of, kept_axes
from tilewright.passes.edits import tensors

Area = tuple[tuple[Expr, ...], ...]
"""Offsets, sizes and strides."""


class UpstreamSizes(IndexAnalysis):
    def __init__(self) -> None:
        super().__init__()
        self.queries: dict[tuple[SSAValue, int], SSAValue] = {}
        """The `tensor.dim` ops that it has added, so that sizes can be written wherever their tensors are."""

    def of(self, value: Mixed) -> Expr:
        return Expr.of(value) if isinstance(value, int) else self.expr(value)

    def area(self, op: Operation) -> Area:
        return tuple(tuple(map(self.of, part)) for part in box_of(op))

    def results_of(self, op: Operation) -> list[Expr] | None:
        """Of an affine op's map, unless it divides by what is not a constant."""
        map_, operands = cast(AffineMapAttr, op.properties["map"]).data, list(map(self.expr, op.operands))

        def evaluate(expression: AffineExpr) -> Expr:
            if isinstance(expression, AffineConstantExpr):
                return Expr.of(expression.value)
            if isinstance(expression, AffineDimExpr | AffineSymExpr):
                return operands[expression.position + map_.num_dims * isinstance(expression, AffineSymExpr)]
            assert isinstance(expression, AffineBinaryOpExpr)
            left, right, kind = evaluate(expression.lhs), evaluate(expression.rhs), expression.kind.name
            if kind in ("Add", "Mul"):
                return left + right if kind == "Add" else left * right
            if (right.constant or 0) < 1:
                raise ZeroDivisionError
            return self.divmod(left + (right - 1) * (kind == "CeilDiv"), right)[kind == "Mod"]

        try:
            return list(map(evaluate, map_.results))
        except ZeroDivisionError:
            return None

    def leaf(self, value: SSAValue) -> Expr:
        op = value.owner
        if isinstance(op, Operation) and op.name.startswith("affine.") and (results := self.results_of(op)):
            return reduce(self.minimum if op.name == "affine.min" else self.maximum, results)
        if isinstance(op, Operation) and op.name == "tensor.dim":
            sizes, axis = self.sizes(op.operands[0]), integer_of(op.operands[1])
            if axis is not None and 0 <= axis < len(sizes):
                return sizes[axis]
        return super().leaf(value)

    def sizes(self, buffer: SSAValue) -> list[Expr]:
        shape = shape_of(buffer.type)
        while None in shape_of(buffer.type) and (source := _same_sized(buffer)) is not None:
            buffer = source
        op, known = buffer.owner, shape_of(buffer.type)
        if isinstance(op, Operation) and op.name == "tensor.extract_slice":
            found = [self.area(op)[1][axis] for axis in kept_axes(op, buffer)]
        else:
            dynamic = iter(op.operands if isinstance(op, Operation) and op.name == "tensor.empty" else ())
            given = [next(dynamic, None) if size is None else size for size in known]
            found = [
                self._query(buffer, axis) if size is None else self.of(size)
                for axis, size in enumerate(given)
            ]
        return [
            size if static is None else Expr.of(static) for size, static in zip(found, shape, strict=True)
        ]

    def _query(self, tensor: SSAValue, axis: int) -> Expr:
        if (tensor, axis) not in self.queries:
            owner = tensor.owner
            anchor = cast(Operation, owner.first_op if isinstance(owner, Block) else owner.next_op)
            self.queries[tensor, axis] = tensors.dim(Builder.ahead_of(anchor), tensor, axis)
        return self.variable(self.queries[tensor, axis], 0, MAX_SIZE)


def _same_sized(tensor: SSAValue) -> SSAValue | None:
    if isinstance(tensor, OpResult):
        op = tensor.op
        if op.name.startswith("linalg."):
            return split_operands(op)[1][tensor.index]
        if op.name in ("tensor.cast", "tensor.insert_slice"):
            return op.operands[op.name == "tensor.insert_slice"]
    return first_source(tensor)
