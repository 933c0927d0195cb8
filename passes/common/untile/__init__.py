"""Whole ops in the place of loops over their tiles."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.buffers import is_buffer
from tilewright.dialects.common.nodes import copy_of, ops_of, walk
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import IndexWriter
from tilewright.dialects.upstream.structured import split_operands
from tilewright.dialects.upstream.tensor import Mixed
from tilewright.dialects.upstream.views import uncast
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import functions, terminator
from tilewright.passes.common.untile.sizes import Area, UpstreamSizes
from tilewright.passes.common.untile.tiles import NotTiles, Tiling
from tilewright.passes.edits import tensors
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.foralls import replace_foralls
from tilewright.passes.edits.rewriting import ValueMap, clone, erase, replace


@dataclass(frozen=True)
class Untile(ModulePass):
    """Replaces a loop over tiles of linalg ops by one trip over the whole, which is then scheduled afresh.

    - `for i step 32 { insert_slice(f(extract_slice(x, i)), y, i) }` => `f(x)`, for several fused ops, ragged
      last tiles, halos and tiled reductions too. Inner loops go first, and `scf.forall` => `scf.for`.
      For a tiled sum that changes rounding.
    - A read of a slice that was just written => what was written.
    - Any other loop stays, such as one whose trip reads another's tile.
    """

    name = "untile"
    contract = Contract(Stage.UPSTREAM)
    changes_rounding = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            if any(_has_linalg(loop) for loop in walk(function) if loop.name in ("scf.for", "scf.forall")):
                _untile(function)


def _has_linalg(loop: Operation) -> bool:
    return any(op.name.startswith("linalg.") for op in walk(loop))


def _untile(function: FuncOp) -> None:
    replace_foralls(function)
    for loop in reversed([op for op in walk(function) if isinstance(op, scf.ForOp) and _has_linalg(op)]):
        sizes, earlier = UpstreamSizes(), set(ops_of(function.body.block))
        _forward_slices(loop, sizes)
        try:
            _Widening(Tiling(loop, sizes)).apply()
            remove_dead_code(function.body.block)
        except NotTiles:
            queries = [cast(Operation, query.owner) for query in sizes.queries.values()]
            added = [op for op in ops_of(function.body.block) if op not in earlier]
            for op in dict.fromkeys([*queries, *added]):
                erase(op)


def _forward_slices(loop: scf.ForOp, sizes: UpstreamSizes) -> None:
    for op in ops_of(loop.body.block):
        is_read = op.name == "tensor.extract_slice"
        if not is_read and op.name != "tensor.insert_slice":
            continue
        last = op.operands[not is_read].owner
        if (
            isinstance(last, Operation)
            and last.name == "tensor.insert_slice"
            and sizes.area(last) == sizes.area(op)
        ):
            if is_read and last.operands[0].type == op.results[0].type:
                replace(op, last.operands[:1])
            elif not is_read:
                op.operands[1] = last.operands[1]
    for op in reversed(ops_of(loop.body.block)):
        if op.name.endswith("_slice") and op.results[0].first_use is None:
            erase(op)


class _Widening:
    def __init__(self, tiling: Tiling) -> None:
        self.tiling, self.loop, self.build = tiling, tiling.loop, Builder.ahead_of(tiling.loop)
        self.write = IndexWriter(tiling.sizes, self.build)
        self.mapping = ValueMap(
            zip(self.loop.body.block.args, [self.loop.lb, *self.loop.iter_args], strict=True)
        )

    def apply(self) -> None:
        for op in self.tiling.ops:
            self.build.location = op.location
            if op in self.tiling.areas:
                self.mapping[op.results[0]] = self._slice(op, self.tiling.areas[op])
            elif op.results[0] in self.tiling.tiles:
                operands = [self._operand(op, number) for number in range(len(op.operands))]
                outs = operands[len(split_operands(op)[0]) :]
                self.mapping.update(zip(op.results, self._copy(op, operands, outs), strict=True))
            elif op.name == "tensor.dim":
                self.mapping[op.results[0]] = self.write(
                    self._at_first_trip(self.tiling.sizes.expr(op.results[0]))
                )
            elif not is_buffer(op.results[0].type):
                clone([op], self.build, self.mapping)
        results = (
            self.mapping.get(value, value) for value in map(uncast, terminator(self.loop.body.block).operands)
        )
        replace(
            self.loop,
            [
                tensors.cast_to(self.build, x, type_)
                for x, type_ in zip(results, self.loop.result_types, strict=True)
            ],
        )

    def _at_first_trip(self, size: Expr) -> Expr:
        counters = dict.fromkeys(self.tiling.counter.variables, Expr.of(0))
        return self.tiling.sizes.substitute(size, counters)

    def _mixed(self, values: tuple[Expr, ...]) -> list[Mixed]:
        return [self.write(value) if value.constant is None else value.constant for value in values]

    def _operand(self, user: Operation, number: int) -> SSAValue:
        value = uncast(user.operands[number])
        if (sizes := self.tiling.blanks.get((user, number))) is None:
            return self.mapping.get(value, value)
        blank, op = tensors.empty(self.build, value.type, self._mixed(sizes)), cast(Operation, value.owner)
        if op.name == "tensor.empty":
            return blank
        return self._copy(op, [self.mapping.get(op.operands[0], op.operands[0]), blank], [blank])[0]

    def _copy(self, op: Operation, operands: list[SSAValue], outs: list[SSAValue]) -> Sequence[SSAValue]:
        """A linalg op again, on operands of other sizes."""
        twin = self.build.place(copy_of(op, dict(self.mapping)))
        results = tensors.with_operands(self.build, twin, operands, outs).results
        erase(twin)
        return results

    def _slice(self, op: Operation, area: Area) -> SSAValue:
        is_read = op.name == "tensor.extract_slice"
        operands = [self._operand(op, number) for number in range(2 - is_read)]
        if (
            all(offset == 0 for offset in area[0])
            and area[1] == self.tiling.tile(op.operands[not is_read]).sizes
        ):
            return operands[0]
        box = list(map(self._mixed, area))
        part = tensors.typed_like(op.result_types[0], box[1])
        if is_read:
            return tensors.sliced(self.build, op.name, operands, box, part)
        operands[0] = tensors.cast_to(self.build, operands[0], part)
        return tensors.sliced(self.build, op.name, operands, box, operands[1].type)
