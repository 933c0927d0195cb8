"""Splits and widens vectors to the registers of an ISA. Every function must already have a vector form."""

from collections.abc import Sequence

from xdsl.dialects import scf
from xdsl.dialects.builtin import i1
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, OpResult, SSAValue

from tilewright.dialects import vec
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.scalar import bit_width, element_type, function_of, integer_of
from tilewright.dialects.common.syntax import values_of
from tilewright.passes.vec.expand import uniform_constant
from tilewright.passes.vec.layouts import Layouts, is_mask, pick_lanes, piece_count
from tilewright.passes.vec.native import signature_of
from tilewright.passes.vec.pieces import PieceRewriter, Pieces, length_of
from tilewright.targets.cpu import Isa

Access = vec.LoadOp | vec.StoreOp | vec.GatherOp | vec.ScatterOp
# How far to look through mask logic and bitcasts for an op that cares about the layout.
_LOOKAHEAD = 4


def _is_bitcast(op: Operation) -> bool:
    wanted = signature_of(op)
    return wanted is not None and wanted.function == "bitcast"


def _leading_count(mask: SSAValue) -> int | None:
    """How many lanes are on, if they are the first ones and that is known now."""
    if isinstance(mask, OpResult) and isinstance(mask.op, vec.MaskOp):
        return integer_of(mask.op.count)
    uniform = uniform_constant(mask)
    return None if uniform is None else int(uniform) * length_of(mask)


class RegisterSplitter(PieceRewriter):
    def __init__(self, function: FuncOp, isa: Isa) -> None:
        super().__init__(function)
        self.bits = isa.bits
        self.layouts = Layouts(self.builder_at_definition)

    def define(self, value: SSAValue, pieces: Pieces) -> None:
        self.layouts.define(value, pieces)

    def carried_types(self, value: SSAValue) -> list[Attribute]:
        lanes = (self._wanted_lanes(value) if is_mask(value) else None) or self._full_lanes(value)
        return [vec.vector_type(element_type(value.type), lanes)] * piece_count(value, lanes)

    def carried_pieces(self, value: SSAValue, types: Sequence[Attribute]) -> Pieces:
        return self.layouts.pieces(value, vec.lanes_of(types[0]) or 1)

    def rewrite(self, op: Operation, builder: Builder) -> SSAValue | None:
        if isinstance(op, vec.ExtractOp):
            lanes = self._own_lanes(op.vector)
            piece, lane = divmod(op.lane.value.data, lanes)
            return builder.insert(vec.ExtractOp(self.layouts.pieces(op.vector, lanes)[piece], lane)).result
        if isinstance(op, vec.AnyOp):
            some, *others = dict.fromkeys(self._exact_masks(op.mask, self._own_lanes(op.mask), builder))
            for other in others:
                some = self._logic(builder, "ori", some, other)
            return builder.insert(vec.AnyOp(some)).result
        if isinstance(op, vec.SplatOp | vec.IotaOp | vec.MaskOp):
            self.layouts.define_freely(op.result, lambda place, lanes: self._generate(op, place, lanes))
        elif isinstance(op, vec.ShuffleOp):
            self._shuffle(op, builder)
        elif isinstance(op, vec.LoadOp | vec.StoreOp):
            self._load_or_store(op, builder)
        elif isinstance(op, vec.GatherOp | vec.ScatterOp):
            self._gather_or_scatter(op, builder)
        else:
            self._elementwise(op, builder)
        return None

    def _full_lanes(self, value: SSAValue) -> int:
        """The lanes of a full register. A mask may stand for elements of any width from 8 to 64 bits."""
        if is_mask(value):
            return min(max(length_of(value), self.bits // 64), self.bits // 8)
        return self.bits // bit_width(value.type)

    def _own_lanes(self, value: SSAValue) -> int:
        return self.layouts.own(value) or self._full_lanes(value)

    def _required_lanes(self, op: Operation) -> int | None:
        """The layout in which the widest vector of `op` fills a register, if it has any but masks."""
        values = (*op.operands, *op.results)
        widths = [bit_width(x.type) for x in values if vec.lanes_of(x.type) and not is_mask(x)]
        return self.bits // max(widths) if widths else None

    def _wanted_lanes(self, value: SSAValue, depth: int = _LOOKAHEAD) -> int | None:
        """The smallest layout that a user of `value` asks for."""
        wanted = []
        for use in value.uses:
            user = use.operation
            if isinstance(user, vec.ShuffleOp | vec.ExtractOp | scf.ForOp | scf.YieldOp):
                continue
            lanes = None if _is_bitcast(user) else self._required_lanes(user)
            if lanes is None and depth and function_of(user) is not None:
                lanes = self._wanted_lanes(user.results[0], depth - 1)
            wanted.append(lanes)
        return min(filter(None, wanted), default=None)

    def _generate(self, op: vec.SplatOp | vec.IotaOp | vec.MaskOp, builder: Builder, lanes: int) -> Pieces:
        starts = range(0, length_of(op.result), lanes)
        if isinstance(op, vec.SplatOp):
            return [builder.splat(op.value, lanes)] * len(starts)
        if isinstance(op, vec.IotaOp):
            element, full = element_type(op.result.type), self._full_lanes(op.result)
            first: SSAValue = builder.insert(vec.IotaOp(element, full)).result
            later = range(full, length_of(op.result), full)
            registers = [first, *(builder.apply("addi", first, builder.constant(n, element)) for n in later)]
            return pick_lanes(builder, registers, range(length_of(op.result)), lanes)
        if (known := integer_of(op.count)) is not None:
            counts = [min(max(known - start, 0), lanes) for start in starts]
            masks = {count: self._first_lanes(builder, count, lanes) for count in dict.fromkeys(counts)}
            return [masks[count] for count in counts]
        # Subtracting from a very negative count would wrap around.
        count = op.count if len(starts) == 1 else builder.apply("maxsi", op.count, builder.constant(0))
        return [
            builder.insert(vec.MaskOp(self.advanced(builder, count, -start), lanes)).result
            for start in starts
        ]

    def _first_lanes(self, builder: Builder, count: int, lanes: int) -> SSAValue:
        if count in (0, lanes):
            return builder.constant(count > 0, vec.vector_type(i1, lanes))
        return builder.insert(vec.MaskOp(builder.constant(count), lanes)).result

    def _logic(self, builder: Builder, function: str, left: SSAValue, right: SSAValue) -> SSAValue:
        for known, other in ((left, right), (right, left)):
            if (bit := uniform_constant(known)) == (function == "andi"):
                return other
            if bit is not None and function != "xori":
                return known
        return builder.apply(function, left, right)

    def _elementwise(self, op: Operation, builder: Builder) -> None:
        function, result = function_of(op), op.results[0]
        assert function is not None
        lanes = None if _is_bitcast(op) else self._required_lanes(op)
        if lanes is None:
            own = next(filter(None, map(self.layouts.own, op.operands)), None)
            lanes = own or self._wanted_lanes(result) or self._full_lanes(result)
        element = element_type(result.type)

        def apply(operands: tuple[SSAValue, ...]) -> SSAValue:
            if isinstance(op, vec.PerLaneOp):
                return builder.insert(
                    vec.PerLaneOp(function, operands, vec.vector_type(element, lanes))
                ).result
            if function == "select" and (condition := uniform_constant(operands[0])) is not None:
                return operands[1 if condition else 2]
            if is_mask(result) and function in ("andi", "ori", "xori"):
                return self._logic(builder, function, *operands)
            return builder.apply(function, *operands, to=element)

        columns = list(zip(*(self.layouts.pieces(operand, lanes) for operand in op.operands), strict=True))
        computed = {operands: apply(operands) for operands in dict.fromkeys(columns)}
        self.define(result, [computed[operands] for operands in columns])

    def _shuffle(self, op: vec.ShuffleOp, builder: Builder) -> None:
        length, width = length_of(op.vectors[0]), self._own_lanes(op.vectors[0])
        sources = [piece for vector in op.vectors for piece in self.layouts.pieces(vector, width)]
        padded = max(length, width)
        picks = [
            pick if pick < 0 else pick // length * padded + pick % length for pick in values_of(op.picks)
        ]
        lanes = width if is_mask(op.result) else self._full_lanes(op.result)
        self.define(op.result, pick_lanes(builder, sources, picks, lanes))

    def _exact_masks(self, mask: SSAValue, lanes: int, builder: Builder) -> Pieces:
        """The pieces of a mask, with the lanes beyond its length off."""
        pieces, length = self.layouts.pieces(mask, lanes), length_of(mask)
        if length >= lanes:
            return pieces
        if (count := _leading_count(mask)) is not None:
            return [self._first_lanes(builder, min(max(count, 0), length), lanes)]
        return [self._logic(builder, "andi", pieces[0], self._first_lanes(builder, length, lanes))]

    def _access_masks(
        self, op: Access, data: SSAValue, lanes: int, builder: Builder
    ) -> list[SSAValue | None]:
        """The mask of each piece, or `None` where all its lanes are on."""
        if op.mask is not None:
            masks = self._exact_masks(op.mask, lanes, builder)
            return [None if uniform_constant(mask) == 1 else mask for mask in masks]
        if length_of(data) < lanes:
            return [self._first_lanes(builder, length_of(data), lanes)]
        return [None] * piece_count(data, lanes)

    def _access_lanes(self, op: vec.LoadOp | vec.StoreOp, data: SSAValue) -> int:
        """Plain accesses suit their neighbours in any width; masked ones take a full register."""
        loads = isinstance(op, vec.LoadOp)
        lanes = (self._wanted_lanes(data) if loads else self.layouts.own(data)) or self._full_lanes(data)
        if is_mask(data):
            return lanes
        count = length_of(data) if op.mask is None else _leading_count(op.mask)
        if count is not None:
            count = min(count, length_of(data))
            if count == length_of(data) < lanes:
                return count
            if count % lanes == 0:
                return lanes
        return self._full_lanes(data)

    def _load_or_store(self, op: vec.LoadOp | vec.StoreOp, builder: Builder) -> None:
        data = op.result if isinstance(op, vec.LoadOp) else op.value
        lanes = self._access_lanes(op, data)
        type_ = vec.vector_type(element_type(data.type), lanes)
        masks: dict[int, SSAValue | None]
        count = None if op.mask is None else _leading_count(op.mask)
        if count is not None and count % lanes == 0 and lanes <= length_of(data):
            masks = dict.fromkeys(range(min(count, length_of(data)) // lanes))
        else:
            masks = dict(enumerate(self._access_masks(op, data, lanes, builder)))
            masks = {n: mask for n, mask in masks.items() if mask is None or uniform_constant(mask) != 0}
        offsets = {n: self.advanced(builder, op.offset, n * lanes) for n in masks}
        if isinstance(op, vec.StoreOp):
            for n, mask in masks.items():
                builder.insert(vec.StoreOp(self.layouts.pieces(data, lanes)[n], op.target, offsets[n], mask))
            return
        loaded = {
            n: builder.insert(vec.LoadOp(op.source, offsets[n], type_, mask)).result
            for n, mask in masks.items()
        }
        pieces = range(piece_count(data, lanes))
        zero = builder.constant(0, type_) if len(loaded) < len(pieces) else data
        self.define(data, [loaded.get(n, zero) for n in pieces])

    def _gather_or_scatter(self, op: vec.GatherOp | vec.ScatterOp, builder: Builder) -> None:
        data = op.result if isinstance(op, vec.GatherOp) else op.value
        lanes = self._required_lanes(op)
        assert lanes is not None
        offsets, gathered = self.layouts.pieces(op.offsets, lanes), []
        for n, mask in enumerate(self._access_masks(op, data, lanes, builder)):
            is_off = mask is not None and uniform_constant(mask) == 0
            if isinstance(op, vec.ScatterOp):
                if not is_off:
                    value = self.layouts.pieces(data, lanes)[n]
                    builder.insert(vec.ScatterOp(value, op.target, op.offset, offsets[n], mask))
            elif is_off:
                gathered.append(builder.constant(0, vec.vector_type(element_type(data.type), lanes)))
            else:
                gathered.append(builder.insert(vec.GatherOp(op.source, op.offset, offsets[n], mask)).result)
        if gathered:
            self.define(data, gathered)
