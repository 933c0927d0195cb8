"""Proves that the trips of a loop each compute one tile of what a single, wider trip would.

A tensor's scale along an axis is how far its tile moves when the counter grows by one. Each rule here takes
tiles of whole tensors to the tile of a whole result.
"""

from collections.abc import Sequence
from typing import NamedTuple, cast

from xdsl.dialects import scf
from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineDimExpr, AffineMap

from tilewright.dialects.common.buffers import is_buffer, shape_of
from tilewright.dialects.common.nodes import ops_of, walk
from tilewright.dialects.common.scalar import function_of, index, words
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.upstream.structured import as_structured, split_operands
from tilewright.dialects.upstream.views import uncast
from tilewright.passes.analysis.walks import inputs_of, is_inside, terminator
from tilewright.passes.common.untile.sizes import Area, UpstreamSizes

_HARMLESS = words(
    "arith.constant affine.apply affine.min affine.max tensor.dim arith.addi arith.subi arith.muli"
)


class NotTiles(Exception):
    """The proof has failed, so the loop stays."""


def need(holds: object) -> None:
    if not holds:
        raise NotTiles


class Tile(NamedTuple):
    scales: tuple[int, ...]
    sizes: tuple[Expr, ...]
    """Of the whole."""


def is_blank(value: SSAValue) -> bool:
    """Empty or filled, so that it can be made again at any size."""
    op = uncast(value).owner
    return isinstance(op, Operation) and op.name in ("tensor.empty", "linalg.fill")


def _users(value: SSAValue) -> list[Operation]:
    found = [use.operation for use in value.uses if use.operation.name != "tensor.dim"]
    return [user for op in found for user in (_users(op.results[0]) if op.name == "tensor.cast" else [op])]


class Tiling:
    def __init__(self, loop: scf.ForOp, sizes: UpstreamSizes) -> None:
        self.loop, self.sizes, self.ops = loop, sizes, ops_of(loop.body.block)[:-1]
        need(loop.lb.type == index and sizes.expr(loop.lb) == 0 and (sizes.expr(loop.step).constant or 0) > 0)
        self.counter, self.step = sizes.expr(loop.body.block.args[0]), sizes.expr(loop.step).constant or 0
        self.unit, self.piece, self.whole = self._lengths()
        """A trip covers `piece` of `whole` elements, of which `unit` go with one count."""
        self.tiles: dict[SSAValue, Tile] = {}
        self.areas: dict[Operation, Area] = {}
        """The widened box of each slice."""
        self.blanks: dict[tuple[Operation, int], tuple[Expr, ...]] = {}
        """The widened sizes of the blank operands, by their users."""
        self.accumulators: set[SSAValue] = set()
        self.sums: set[SSAValue] = set()
        for carried, result in zip(
            loop.body.block.args[1:], terminator(loop.body.block).operands, strict=True
        ):
            self._check_carried(carried, uncast(result))
        for op in self.ops:
            self._visit(op)
        need(not self.accumulators)

    def _varies(self, value: Expr) -> bool:
        return any(
            isinstance(atom.source, SSAValue) and is_inside(atom.source, self.loop)
            for atom in value.variables
        )

    def _linear(self, value: Expr, term: Expr) -> tuple[int, Expr]:
        """The multiple of `term` that it holds, and the rest, which must be the same in all trips."""
        if not self._varies(value):
            return 0, value
        first = next((monomial for monomial in term.terms if monomial), None)
        need(first is not None)
        factor = value.terms.get(first or (), 0) // term.terms[first or ()]
        need(not self._varies(rest := value - term * factor))
        return factor, rest

    def _lengths(self) -> tuple[int, Expr, Expr]:
        end = self.sizes.expr(self.loop.ub)
        sizes = (size for op in self.ops if op.name.endswith("_slice") for size in self.sizes.area(op)[1])
        for atom in (atom for size in sizes for atom in size.atoms() if atom.kind == "min"):
            left, most = sorted(atom.arguments, key=lambda side: side.constant is not None)
            if most.constant is not None and self._varies(left):
                unit, rest = self._linear(left, -self.counter)
                whole = rest + (shift := unit * self.step - most.constant)
                need(unit > 0 and self.sizes.nonnegative(whole) and end == self.sizes.ceildiv(whole, unit))
                return unit, self.sizes.minimum(left, most) + shift, whole
        need(self.sizes.nonnegative(end) and self.sizes.divmod(end, Expr.of(self.step))[1] == 0)
        return 1, Expr.of(self.step), end

    def _widened(self, size: Expr, scale: int) -> Expr:
        need(scale >= 0 and scale % self.unit == 0)
        need(not self._varies(wide := size + (self.whole - self.piece) * (scale // self.unit)))
        return wide

    def _is_partition(self, size: Expr, scale: int) -> bool:
        return size == self.whole * (scale // self.unit)

    def tile(self, value: SSAValue) -> Tile:
        if (value := uncast(value)) in self.tiles:
            return self.tiles[value]
        need(not is_inside(value, self.loop) or value in self.loop.body.block.args)
        return Tile((0,) * len(shape_of(value.type)), tuple(self.sizes.sizes(value)))

    def _check_carried(self, carried: SSAValue, result: SSAValue) -> None:
        """Trips must update parts of their own, or else all add to the same part."""
        op, users = result.owner, _users(carried)
        if result is carried:
            return
        need(isinstance(op, Operation) and op.parent is self.loop.body.block and len(_users(result)) == 1)
        if cast(Operation, op).name != "tensor.insert_slice":
            need(users == [op])
            self.accumulators.add(carried)
            self.sums.add(result)
            return
        assert isinstance(op, Operation)
        area, reads = self.sizes.area(op), [user for user in users if user is not op]
        need(uncast(op.operands[1]) is carried and len(users) == len(reads) + 1)
        need(all(read.name == "tensor.extract_slice" and self.sizes.area(read) == area for read in reads))
        if not any(map(self._varies, area[0])):
            need(
                len(reads) == 1
                and len(_users(reads[0].results[0])) == len(_users(uncast(op.operands[0]))) == 1
            )
            self.accumulators.add(reads[0].results[0])
            self.sums.add(uncast(op.operands[0]))

    def _visit(self, op: Operation) -> None:
        if op.name == "tensor.extract_slice":
            self.tiles[op.results[0]] = self._slice(op, op.operands[0], op.results[0])
        elif op.name == "tensor.insert_slice":
            part = self._slice(op, op.operands[1], op.operands[0])
            need(
                uncast(op.operands[1]) in self.loop.body.block.args
                and uncast(op.results[0]) in map(uncast, terminator(self.loop.body.block).operands)
            )
            moving = [(size, scale) for size, scale in zip(part.sizes, part.scales, strict=True) if scale]
            need(len(moving) <= 1 and all(self._is_partition(*pair) for pair in moving))
            if is_blank(op.operands[0]):
                self._blank(op, 0, part.sizes)
            else:
                need(self.tile(op.operands[0]) == part)
        elif op.name in ("linalg.fill", "tensor.empty", "tensor.cast"):
            need(op.name != "linalg.fill" or not self._depends_on_counter(op.operands[0]))
        elif op.name == "linalg.softmax" or as_structured(op) is not None:
            self._structured(op)
        else:
            is_pure = op.name in _HARMLESS or function_of(op) is not None
            need(is_pure and not any(map(is_buffer, op.result_types)))

    def _depends_on_counter(self, value: SSAValue) -> bool:
        pending, seen = [value], set[SSAValue]()
        while pending:
            if (value := pending.pop()) in seen or not is_inside(value, self.loop):
                continue
            seen.add(value)
            if value.type == index:
                if self._varies(self.sizes.expr(value)):
                    return True
            elif isinstance(value.owner, Operation):
                pending += value.owner.operands
            else:
                return True
        return False

    def _blank(self, user: Operation, position: int, sizes: tuple[Expr, ...]) -> None:
        need(not any(map(self._varies, sizes)))
        self.blanks[user, position] = sizes

    def _slice(self, op: Operation, whole: SSAValue, part: SSAValue) -> Tile:
        (offsets, sizes, strides), outer = self.sizes.area(op), self.tile(whole)
        need(len(sizes) == len(shape_of(part.type)) and all(stride == 1 for stride in strides))
        scales, starts = (
            zip(*(self._linear(offset, self.counter) for offset in offsets), strict=True)
            if offsets
            else ((), ())
        )
        need(
            not any(a and (b or start != 0) for a, b, start in zip(outer.scales, scales, starts, strict=True))
        )
        scales = tuple(map(max, outer.scales, scales)) if min(scales, default=0) >= 0 else scales
        wide = tuple(map(self._widened, sizes, scales))
        self.areas[op] = starts, wide, strides
        return Tile(scales, wide)

    def _structured(self, op: Operation) -> None:
        structured, outs = as_structured(op), split_operands(op)[1]
        maps = structured.maps if structured else [AffineMap.identity(len(shape_of(outs[0].type)))] * 2
        given = {k: self.tile(x) for k, x in enumerate(op.operands) if is_buffer(x.type) and not is_blank(x)}
        scales, extents = [0] * maps[0].num_dims, dict[int, Expr]()
        for number, tile in given.items():
            for place, scale, size in zip(maps[number].results, tile.scales, tile.sizes, strict=True):
                if isinstance(place, AffineDimExpr) and scale:
                    need(self._is_partition(size, scale))
                    scales[place.position], extents[place.position] = scale, size
        need(len(extents) <= 1)
        tiles = [self._moved(op, k, maps[k], scales, given.get(k)) for k in range(len(op.operands))]
        is_sum = bool(extents) and not any(tiles[-1].scales)
        if structured is None:
            need(not scales[cast(IntegerAttr, op.properties["dimension"]).value.data])
        else:
            need(is_sum == any(structured.reduction[d] for d in extents))
            self._check_body(op, scales)
        for out, result in zip(map(uncast, outs), op.results, strict=True):
            need(is_sum == (out in self.accumulators) == (result in self.sums))
            self.accumulators.discard(out)
            need(not is_sum or self._yields_to(result, out))
        self.tiles.update(zip(op.results, tiles[len(tiles) - len(outs) :], strict=True))

    def _yields_to(self, result: SSAValue, accumulator: SSAValue) -> bool:
        """Whether the sum goes back to where it came from."""
        (user,), block = _users(result), self.loop.body.block
        if user.name == "tensor.insert_slice":
            return isinstance(accumulator.owner, Operation) and uncast(
                accumulator.owner.operands[0]
            ) is uncast(user.operands[1])
        return block.args[1 + list(map(uncast, user.operands)).index(result)] is accumulator

    def _moved(
        self, op: Operation, number: int, map_: AffineMap, scales: Sequence[int], given: Tile | None
    ) -> Tile:
        """The tile that an operand must be, for the op's loops to move as they do."""
        parts = [
            part for result in map_.results for part in result.dfs() if isinstance(part, AffineBinaryOpExpr)
        ]
        need(all(part.kind.name in ("Add", "Mul") for part in parts))
        moves = tuple(result.eval(scales, []) - result.eval([0] * len(scales), []) for result in map_.results)
        if given is not None or not is_buffer(op.operands[number].type):
            need(given.scales == moves if given else not self._depends_on_counter(op.operands[number]))
            return given or Tile((), ())
        sizes = tuple(map(self._widened, self.sizes.sizes(op.operands[number]), moves))
        self._blank(op, number, sizes)
        return Tile(moves, sizes)

    def _check_body(self, op: Operation, scales: Sequence[int]) -> None:
        """A position in the tile may be used only with the tile's offset added."""
        moving = {
            inner.results[0]: scales[cast(IntegerAttr, inner.properties["dim"]).value.data]
            for inner in walk(op)
            if inner.name == "linalg.index"
        }
        captured = [
            x for inner in ops_of(op.regions[0].block) for x in inputs_of(inner) if not is_inside(x, op)
        ]
        need(not any(is_buffer(x.type) and is_inside(x, self.loop) for x in captured))
        tainted = {x for x in captured if self._depends_on_counter(x)} | {
            x for x, scale in moving.items() if scale
        }
        for inner in walk(op)[1:]:
            if not tainted.isdisjoint(inner.operands):
                need(inner.name in ("affine.apply", "arith.addi") and inner.results[0].type == index)
                rest = self.sizes.expr(inner.results[0])
                for position, scale in moving.items():
                    own = self.sizes.expr(position)
                    rest -= (own + self.counter * scale) * rest.terms.get(next(iter(own.terms)), 0)
                need(not self._varies(rest))
