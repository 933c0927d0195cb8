"""Builds the inside of one kernel from upstream scalar ops, with every access proved or checked."""

import copy
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Self, cast

from xdsl.dialects.builtin import AffineMapAttr, IntegerAttr, StringAttr, UnregisteredOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineConstantExpr, AffineDimExpr, AffineExpr, AffineSymExpr

from tilewright.diagnostics import error_at
from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.buffers import is_buffer, shape_of
from tilewright.dialects.common.custom import CustomOp
from tilewright.dialects.common.scalar import (
    ELEMENT_TYPES,
    constant_of,
    definition,
    function_of,
    index,
    integer_of,
    is_float,
)
from tilewright.dialects.common.structure import OUR_DIALECTS
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import IndexWriter, is_host
from tilewright.dialects.upstream import DIALECT_NAMES
from tilewright.errors import Error
from tilewright.lowering.linalg_to_tix.host import Host
from tilewright.passes.analysis.walks import backward_slice, defining_block
from tilewright.passes.edits.custom_ops import IMPURE, decomposed
from tilewright.passes.edits.host_code import blocks_around
from tilewright.passes.edits.rewriting import ValueMap, clone, erase

Compute = Callable[["Body"], Sequence[SSAValue]]
_AFFINE_FUNCTIONS = {"Add": "addi", "Mul": "muli", "FloorDiv": "floordivsi", "CeilDiv": "ceildivsi"}


class Body:
    """A place inside a kernel, with what is known there."""

    def __init__(self, host: Host, build: Builder) -> None:
        self.host = host
        self.analysis = host.analysis
        self.build = build
        self.values: ValueMap = {}
        self.loop_indices: dict[int, SSAValue] = {}
        """What `linalg.index` gives."""
        self.extents: tuple[Expr, ...] = ()
        """Of the loops around this place."""
        self.facts: tuple[Expr, ...] = ()
        """What the branches around it show to be at least 0."""
        self.conditional = False
        """Whether some points of those loops may skip it, so that the host cannot check its accesses."""

    def inside(self, block: Block, extents: Sequence[Expr] = ()) -> Self:
        inner = copy.copy(self)
        inner.build = self.build.at_end(block)
        inner.values = dict(self.values)
        inner.extents = (*self.extents, *extents)
        return inner

    def side(self, block: Block, condition: SSAValue, holds: bool) -> Self:
        """Inside the side of a branch in which `condition` has the outcome `holds`."""
        inner = self.inside(block)
        inner.facts += tuple(self.analysis.facts_from(condition, holds))
        inner.conditional = True
        return inner

    def index(self, value: Expr | int) -> SSAValue:
        return IndexWriter(self.analysis, self.build)(value)

    def value(self, original: SSAValue) -> SSAValue:
        """What stands here for a value of the source."""
        if original in self.host.boxes and original not in self.values:
            self.values[original] = self.read(self.host.boxes[original], [])
        elif original not in self.values and is_float(original.type) and definition(original)[0]:
            # Floats are computed where they are used, so that a launch passes only integers.
            needed, ops = [original], list[Operation]()
            for block in blocks_around(defining_block(original)):
                found = backward_slice(needed, block)
                ops[:0] = [op for op in found if function_of(op) and is_float(op.results[0].type)]
                needed = [value for op in ops for value in op.operands]
            clone(ops, self.build, self.values)
        return self.values.get(original, original)

    def read(self, tensor: SSAValue, indices: Sequence[SSAValue]) -> SSAValue:
        """Loads at indices that are in range by construction."""
        return self.build.insert(tix.LoadOp(tensor, indices)).result

    def load(self, tensor: SSAValue, indices: Sequence[SSAValue]) -> SSAValue:
        sizes = self.host.sizes(tensor)
        return self.read(tensor, [self.checked(*axis) for axis in zip(indices, sizes, strict=True)])

    def checked(self, position: SSAValue, size: Expr) -> SSAValue:
        """`position`, behind whatever check it needs: none, one on the host, or one where it is used."""
        value = self.analysis.expr(position)
        if self.analysis.within(value, size, self.facts):
            return position
        ends = [None if self.conditional else self._extreme(value, sign) for sign in (-1, 1)]
        if ends[0] is not None and ends[1] is not None:
            for slack in (ends[0], size - ends[1] - 1):
                self.host.require_nonnegative(slack, f"{self.host.subject} reads out of range", self.extents)
            return position
        message = "index out of range" + ("" if size.constant is None else f" for size {size.constant}")
        if absorbed := self._absorb_asserts([value, size - value - 1]):
            message += f" ({'; '.join(absorbed)})"
        return self.build.insert(tix.CheckOp(position, self.host.write(size), message)).result

    def _extreme(self, value: Expr, sign: int) -> Expr | None:
        """The largest (or smallest) value over the whole domain, if it is linear in the axes."""
        for atom in sorted({a for a in value.atoms() if a.depth}, key=lambda a: a.serial):
            is_axis = isinstance(atom.source, SSAValue) and isinstance(atom.source.owner, Block)
            if not is_axis or atom.below is None or (parts := value.split(atom)) is None:
                return None
            slope, rest = parts
            if self.analysis.nonnegative(slope * sign):
                value = slope * (atom.below - 1) + rest
            elif self.analysis.nonnegative(slope * -sign):
                value = rest
            else:
                return None
        return value if is_host(value) else None

    def _absorb_asserts(self, in_range: Sequence[Expr]) -> list[str]:
        """Removes the asserts in this block that a check makes redundant, and gives their messages."""
        messages = []
        for op in [op for op in self.build.block.ops if op.name == "cf.assert"]:
            if self.analysis.decide(op.operands[0], [*self.facts, *in_range]):
                messages.append(cast(StringAttr, op.get_attr_or_prop("msg")).data)
                erase(op)
        return messages

    def choose(
        self, condition: SSAValue, types: Sequence[Attribute], then: Compute, otherwise: Compute
    ) -> list[SSAValue]:
        """The values of `then` where `condition` holds and of `otherwise` elsewhere; only one side runs."""
        if (outcome := self.analysis.decide(condition, self.facts)) is not None:
            return list((then if outcome else otherwise)(self))
        branch = self.build.branch(condition, types)
        for region, compute, holds in zip(branch.regions, (then, otherwise), (True, False), strict=True):
            inner = self.side(region.block, condition, holds)
            inner.build.end_scf(compute(inner))
        return list(branch.results)

    def all_of(self, conditions: Iterable[SSAValue]) -> SSAValue:
        return self.build.all_of([c for c in conditions if self.analysis.decide(c, self.facts) is not True])

    def run(self, block: Block, arguments: Sequence[SSAValue]) -> list[SSAValue]:
        """Converts a whole block and gives the values that it yields."""
        self.values.update(zip(block.args, arguments, strict=True))
        *ops, last = block.ops
        self.convert(ops)
        return [self.value(value) for value in last.operands]

    def convert(self, ops: Iterable[Operation]) -> None:
        outer_location = self.build.location
        for op in ops:
            self.build.location = op.location
            self.values.update(zip(op.results, self._convert(op), strict=True))
        self.build.location = outer_location

    def apply_like(self, op: Operation, arguments: Sequence[SSAValue]) -> SSAValue:
        """Applies the function of an elementwise op to scalars."""
        if isinstance(op, CustomOp) and function_of(op) is None:
            return decomposed(op, arguments, self.build, IMPURE)
        return self.build.apply(cast(str, function_of(op)), *arguments, to=op.results[0].type)

    def _convert(self, op: Operation) -> Sequence[SSAValue]:
        operands = [operand if is_buffer(operand.type) else self.value(operand) for operand in op.operands]
        for type_ in op.result_types:
            if type_ not in ELEMENT_TYPES.values():
                raise error_at(op, f"'{op.name}' gives {type_}, which is not supported inside a loop body")
        if op.results and (constant := constant_of(op.results[0])) is not None:
            return [self.build.constant(constant, op.results[0].type)]
        if function_of(op) or isinstance(op, CustomOp):
            return [self.apply_like(op, operands)]
        match op.name:
            case "linalg.index":
                return [self.loop_indices[cast(IntegerAttr, op.properties["dim"]).value.data]]
            case "tensor.extract":
                return [self.load(operands[0], operands[1:])]
            case "tensor.dim":
                return [self.host.write(dimension(self.host, op))]
            case "affine.apply" | "affine.min" | "affine.max":
                return [apply_affine_op(self.build, op, operands)]
            case "cf.assert":
                if not self.analysis.decide(operands[0], self.facts):
                    self.build.require(operands[0], cast(StringAttr, op.get_attr_or_prop("msg")).data)
                return []
            case "scf.if":
                then, otherwise = (_run_region(region.blocks) for region in op.regions)
                return self.choose(operands[0], op.result_types, then, otherwise)
            case "scf.for" if operands[0].type == index:
                loop = self.build.serial_loop(operands[0], operands[1], operands[2], operands[3:])
                inner = self.inside(loop.body.block)
                inner.conditional = True
                inner.build.end_scf(inner.run(op.regions[0].block, loop.body.block.args))
                return loop.results
        raise unsupported(op, "inside a loop body")


def unsupported(op: Operation, where: str) -> Error:
    name = op.op_name.data if isinstance(op, UnregisteredOp) else op.name
    is_known = name.partition(".")[0] in DIALECT_NAMES or name.startswith(OUR_DIALECTS)
    advice = "" if is_known else ": lower it first, or derive it from tilewright.extend.Elementwise"
    return error_at(op, f"'{name}' is not supported {where}{advice}")


def _run_region(blocks: Iterable[Block]) -> Compute:
    return lambda body: [value for block in blocks for value in body.run(block, [])]


def dimension(host: Host, op: Operation) -> Expr:
    """The value of a `tensor.dim`."""
    axis, rank = integer_of(op.operands[1]), len(shape_of(op.operands[0].type))
    if axis is None or not 0 <= axis < rank:
        raise error_at(op, f"expected a constant axis below {rank}")
    return host.sizes(op.operands[0])[axis]


def apply_affine_op(build: Builder, op: Operation, operands: Sequence[SSAValue]) -> SSAValue:
    affine_map = cast(AffineMapAttr, op.properties["map"]).data
    dims, symbols = operands[: affine_map.num_dims], operands[affine_map.num_dims :]
    results = [apply_affine(build, result, dims, symbols) for result in affine_map.results]
    return reduce(lambda a, b: build.apply("minsi" if op.name == "affine.min" else "maxsi", a, b), results)


def apply_affine(
    build: Builder, expr: AffineExpr, dims: Sequence[SSAValue], symbols: Sequence[SSAValue] = ()
) -> SSAValue:
    if isinstance(expr, AffineConstantExpr):
        return build.constant(expr.value)
    if isinstance(expr, AffineDimExpr | AffineSymExpr):
        return (dims if isinstance(expr, AffineDimExpr) else symbols)[expr.position]
    assert isinstance(expr, AffineBinaryOpExpr)
    left, right = (apply_affine(build, side, dims, symbols) for side in (expr.lhs, expr.rhs))
    if expr.kind.name in _AFFINE_FUNCTIONS:
        return build.apply(_AFFINE_FUNCTIONS[expr.kind.name], left, right)
    return build.apply("subi", left, build.apply("muli", build.apply("floordivsi", left, right), right))
