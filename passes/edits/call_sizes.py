"""Writes the sizes of a callee's buffers in its caller, ahead of the call."""

from collections.abc import Sequence

from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.common.buffers import shape_of
from tilewright.dialects.common.effects import is_elementwise
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import ArgumentFact, IndexAnalysis, IndexWriter
from tilewright.passes.analysis.walks import backward_slice
from tilewright.passes.edits.host_code import sizes_ahead
from tilewright.passes.edits.rewriting import ValueMap, clone


class CalleeSizes:
    def __init__(self, callee: FuncOp) -> None:
        self._body = callee.body.block
        self._analysis = IndexAnalysis.for_function(self._body)

    def follow_from_arguments(self, buffer: SSAValue) -> bool:
        sources = [atom.source for size in self._dynamic(buffer) for atom in size.variables]
        facts = (source for source in sources if isinstance(source, ArgumentFact))
        ops = backward_slice((source for source in sources if isinstance(source, SSAValue)), self._body)
        return all(f.query is tix.DimOp and self._is_argument(f.argument) for f in facts) and all(
            map(self._is_arithmetic, ops)
        )

    def at_call(self, buffer: SSAValue, passed: Sequence[SSAValue], write: IndexWriter) -> list[SSAValue]:
        """The dynamic ones. They are harmless even for arguments that the callee goes on to refuse."""
        caller, build, sizes = write.analysis, write.builder, self._dynamic(buffer)

        def size_of(argument: SSAValue, axis: int) -> SSAValue:
            assert isinstance(argument, BlockArgument)
            return write(caller.sizes(passed[argument.index])[axis])

        def in_caller(value: SSAValue) -> SSAValue:
            mapping: ValueMap = dict(zip(self._body.args, passed, strict=True))
            for op in backward_slice([value], self._body):
                if isinstance(op, tix.DimOp):
                    mapping[op.result] = size_of(op.buffer, op.axis.value.data)
                else:
                    clone([op], build, mapping)
            return mapping[value]

        translate = IndexWriter(self._analysis, build, in_caller)
        for atom in (atom for size in sizes for atom in size.all_atoms()):
            if isinstance(atom.source, ArgumentFact):
                translate.atoms[atom] = size_of(atom.source.argument, atom.source.axis)
        return sizes_ahead([caller.expr(translate(size)) for size in sizes], caller, build)

    def _dynamic(self, buffer: SSAValue) -> list[Expr]:
        axes = zip(self._analysis.sizes(buffer), shape_of(buffer.type), strict=True)
        return [size for size, static in axes if static is None]

    def _is_argument(self, value: SSAValue) -> bool:
        return value.owner is self._body

    def _is_arithmetic(self, op: Operation) -> bool:
        return self._is_argument(op.buffer) if isinstance(op, tix.DimOp) else is_elementwise(op)
