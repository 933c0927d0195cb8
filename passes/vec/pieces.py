"""The walk that replaces each vector of a function with a list of pieces: registers, or scalars."""

from collections.abc import Sequence

from xdsl.dialects import scf
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, BlockArgument, Operation, OpResult, SSAValue

from tilewright.dialects import vec
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.effects import effects_of
from tilewright.dialects.common.nodes import blocks_of, operands_of, ops_of, walk
from tilewright.dialects.common.scalar import integer_of
from tilewright.passes.edits.rewriting import erase

Pieces = list[SSAValue]


def length_of(value: SSAValue) -> int:
    return vec.lanes_of(value.type) or 1


def _is_vector(value: SSAValue) -> bool:
    return vec.lanes_of(value.type) is not None


class PieceRewriter:
    """New ops go in front of the op that they replace, and the old ops stay until the walk is over."""

    def __init__(self, function: FuncOp) -> None:
        self.function = function
        self.builder = Builder(function.body.block, None, function.location)
        self._replaced: list[Operation] = []
        self._old_arguments: list[BlockArgument] = []
        self._first_ops: dict[SSAValue, Operation] = {}

    def rewrite(self, op: Operation, builder: Builder) -> SSAValue | None:
        """Replaces an op that has no regions. Returns the new value of a scalar result."""
        raise NotImplementedError

    def define(self, value: SSAValue, pieces: Pieces) -> None:
        raise NotImplementedError

    def carried_types(self, value: SSAValue) -> list[Attribute]:
        """The types of the pieces in which `value` leaves a region."""
        raise NotImplementedError

    def carried_pieces(self, value: SSAValue, types: Sequence[Attribute]) -> Pieces:
        raise NotImplementedError

    def run(self) -> None:
        original = set(walk(self.function))
        self._rewrite_block(self.function.body.block, [])
        for op in self._replaced:
            erase(op)
        for argument in self._old_arguments:
            argument.block.erase_arg(argument)
        # Pieces are made without knowing whether anything will read them.
        for op in reversed(walk(self.function)):
            if op in original or op.regions or not op.results:
                continue
            if all(result.first_use is None for result in op.results) and effects_of(op).removable:
                erase(op)

    def advanced(self, builder: Builder, offset: SSAValue, distance: int) -> SSAValue:
        """`offset + distance`"""
        if distance == 0:
            return offset
        if (known := integer_of(offset)) is not None:
            return builder.constant(known + distance)
        return builder.apply("addi", offset, builder.constant(distance))

    def _rewrite_block(self, block: Block, yielded: list[list[Attribute]]) -> None:
        for op in ops_of(block):
            has_vectors = any(map(_is_vector, (*operands_of(op), *op.results)))
            if not has_vectors:
                for inner in blocks_of(op):
                    self._rewrite_block(inner, [])
                continue
            builder = self.builder.before(op)
            if isinstance(op, scf.YieldOp):
                builder.end_scf(self._flattened(op.operands, yielded))
            elif isinstance(op, scf.ForOp):
                self._rewrite_loop(op, builder)
            elif isinstance(op, scf.IfOp):
                self._rewrite_branch(op, builder)
            elif (scalar := self.rewrite(op, builder)) is not None:
                op.results[0].replace_all_uses_with(scalar)
            self._replaced.append(op)

    def _types_of(self, values: Sequence[SSAValue]) -> list[list[Attribute]]:
        return [self.carried_types(value) if _is_vector(value) else [value.type] for value in values]

    def _flattened(self, values: Sequence[SSAValue], types: list[list[Attribute]]) -> Pieces:
        return [
            piece
            for value, piece_types in zip(values, types, strict=True)
            for piece in (self.carried_pieces(value, piece_types) if _is_vector(value) else [value])
        ]

    def _bind(self, old: Sequence[SSAValue], new: Sequence[SSAValue], types: list[list[Attribute]]) -> None:
        remaining = iter(new)
        for value, piece_types in zip(old, types, strict=True):
            pieces = [next(remaining) for _ in piece_types]
            if _is_vector(value):
                self.define(value, pieces)
            else:
                value.replace_all_uses_with(pieces[0])

    def _rewrite_loop(self, op: scf.ForOp, builder: Builder) -> None:
        block = op.body.block
        old_arguments = block.args[1:]
        types = self._types_of(old_arguments)
        initial = self._flattened(op.iter_args, types)
        arguments = [block.insert_arg(piece.type, len(block.args)) for piece in initial]
        self._bind(old_arguments, arguments, types)
        self._old_arguments += old_arguments
        self._first_ops.update(dict.fromkeys(old_arguments, next(iter(block.ops))))
        self._rewrite_block(block, types)
        loop = builder.insert(scf.ForOp(op.lb, op.ub, op.step, initial, op.detach_region(0)))
        loop.attributes.update(op.attributes)
        self._bind(op.results, loop.results, types)

    def _rewrite_branch(self, op: scf.IfOp, builder: Builder) -> None:
        types = self._types_of(op.results)
        for region in op.regions:
            self._rewrite_block(region.block, types)
        regions = op.detach_region(0), op.detach_region(0)
        branch = builder.insert(scf.IfOp(op.cond, [piece for group in types for piece in group], *regions))
        self._bind(op.results, branch.results, types)

    def builder_at_definition(self, value: SSAValue) -> Builder:
        """Inserts where the pieces of `value` have just become available, which dominates all its uses."""
        anchor = value.op if isinstance(value, OpResult) else self._first_ops[value]
        return self.builder.before(anchor)
