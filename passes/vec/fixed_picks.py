"""Turns `vec.pick` and `vec.place` into plain accesses and shuffles of registers."""

from collections.abc import Callable

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from tilewright.dialects import vec
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.nodes import walk
from tilewright.dialects.common.scalar import byte_width, element_type
from tilewright.dialects.common.syntax import is_power_of_two, values_of
from tilewright.passes.analysis.shuffles import Network, Run, in_registers, plan_loads, plan_stores
from tilewright.passes.edits.rewriting import builder_for, replace
from tilewright.passes.vec.pieces import length_of
from tilewright.targets.cpu import Isa


def expand_fixed_picks(function: FuncOp, isa: Isa) -> None:
    if ops := [op for op in walk(function) if isinstance(op, vec.PickOp | vec.PlaceOp)]:
        builder = builder_for(function)
        for op in ops:
            width = max(1, isa.bits // 8 // byte_width(op.buffer.type))
            expand = _Expansion(op, width, builder.before(op))
            replace(op, expand.loads() if isinstance(op, vec.PickOp) else expand.stores())


class _Expansion:
    def __init__(self, op: vec.PickOp | vec.PlaceOp, width: int, build: Builder) -> None:
        self.op, self.width, self.build = op, width, build
        self.picks, self.count = list(values_of(op.picks)), length_of(op.vectors[0])
        self.element = element_type(op.buffer.type)

    def _resized(self, vector: SSAValue, length: int, start: int = 0) -> SSAValue:
        if length_of(vector) == length:
            return vector
        picks = [lane if lane < length_of(vector) else -1 for lane in range(start, start + length)]
        return self.build.insert(vec.ShuffleOp([vector], picks)).result

    def _place_of(self, run: Run) -> tuple[SSAValue, int, SSAValue | None]:
        """The offset, the length of the vector, and its mask."""
        build, is_whole = self.build, is_power_of_two(run.length)
        offset = (
            build.apply("addi", self.op.offset, build.constant(run.start)) if run.start else self.op.offset
        )
        if is_whole:
            return offset, run.length, None
        return offset, self.width, build.insert(vec.MaskOp(build.constant(run.length), self.width)).result

    def _registers(self, network: Network, given: Callable[[Run], SSAValue]) -> Callable[[int], SSAValue]:
        """Each is made when it is first needed, which keeps few of them alive."""
        made: dict[int, SSAValue] = {}

        def register(number: int) -> SSAValue:
            if number not in made:
                step = network.steps[number]
                if isinstance(step, Run):
                    made[number] = given(step)
                else:
                    shuffle = vec.ShuffleOp(list(map(register, step.registers)), step.picks)
                    made[number] = self.build.insert(shuffle).result
            return made[number]

        return register

    def loads(self) -> list[SSAValue]:
        def load(run: Run) -> SSAValue:
            offset, length, mask = self._place_of(run)
            type_ = vec.vector_type(self.element, length)
            return self._resized(
                self.build.insert(vec.LoadOp(self.op.buffer, offset, type_, mask)).result, self.width
            )

        lanes = min(self.count, self.width)
        network = plan_loads(in_registers(self.picks, lanes), self.width)
        register = self._registers(network, load)
        zero = self.build.constant(0, vec.vector_type(self.element, self.width))
        pieces = [zero if number < 0 else register(number) for number in network.outputs]
        share = self.count // lanes
        return [
            self.build.insert(vec.ShuffleOp(pieces[start : start + share], range(self.count))).result
            for start in range(0, len(pieces), share)
        ]

    def stores(self) -> list[SSAValue]:
        def given(run: Run) -> SSAValue:
            number, start = divmod(run.start, padded)
            return self._resized(self.op.vectors[number], self.width, start)

        padded = max(self.count, self.width)
        places = [
            x for own in in_registers(self.picks, self.count) for x in (*own, *[-1] * (padded - self.count))
        ]
        network, targets = plan_stores(places, self.width)
        register = self._registers(network, given)
        for number, run in zip(network.outputs, targets, strict=True):
            offset, length, mask = self._place_of(run)
            self.build.insert(
                vec.StoreOp(self._resized(register(number), length), self.op.buffer, offset, mask)
            )
        return []
