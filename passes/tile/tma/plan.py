"""The descriptor for one access, where the hardware's conditions are proved or can be checked at launch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.dialects import scf
from xdsl.dialects.builtin import i1
from xdsl.ir import Operation, SSAValue

from tilewright.dialects import tile
from tilewright.dialects.common.effects import may_alias
from tilewright.dialects.common.scalar import byte_width, element_type
from tilewright.dialects.common.schedules import STAGES
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import IndexWriter, is_host
from tilewright.dialects.tile.boxes import ALIGNMENT, MAX_RANK, MAX_SIZE, UNIT, Extent, Extents, lane_count
from tilewright.dialects.tile.builder import TileAnalysis, TileBuilder
from tilewright.passes.analysis.walks import ancestors, nested_ops
from tilewright.passes.tile.tma.geometry import Access, Digit, Geometry, Unfit, Walk, geometry_of
from tilewright.targets.gpu import Gpu

_BARRIER_BYTES = 1024
"""The shared memory that the boxes leave free."""
_SLOT_BYTES = 128
"""The alignment of a box in shared memory. Triton puts the stages of a loop back to back."""


class Axis(NamedTuple):
    """One dimension of a descriptor."""

    extent: Extent
    size: Expr
    stride: Expr
    coordinate: SSAValue


@dataclass
class Plan:
    access: Access
    geometry: Geometry
    axes: list[Axis]
    """By falling stride."""
    offset: Expr
    aligned: list[Expr] = field(default_factory=list)
    """Numbers of elements that the launch must find to be multiples of 16 bytes."""

    @property
    def box(self) -> Extents:
        return tuple(axis.extent for axis in self.axes)

    @property
    def width(self) -> int:
        return byte_width(element_type(self.access.buffer.type))


def staged_loop(op: Operation) -> scf.ForOp | None:
    """The loop around `op` that keeps several steps' loads in flight."""
    return next((o for o in ancestors(op) if isinstance(o, scf.ForOp) and STAGES.is_on(o)), None)


class Planner:
    """Plans the accesses of one kernel. It writes their coordinates, which are dead code if it then fails."""

    def __init__(
        self,
        kernel: tile.KernelOp,
        analysis: TileAnalysis,
        choices: Sequence[TileAnalysis],
        build: TileBuilder,
        gpu: Gpu,
    ) -> None:
        self.room = gpu.descriptor_bytes - _BARRIER_BYTES
        self.analysis = analysis
        self.sizes = [configuration.sizes for configuration in kernel.configurations]
        self.choices = list(zip(choices, self.sizes, strict=False))
        self.build = build
        self.accesses: list[tile.Load | tile.Store] = [
            *nested_ops(kernel, tile.Load),
            *nested_ops(kernel, tile.Store),
        ]
        self.staged_bytes: dict[Operation, int] = {}

    def plan(self, access: Access) -> Plan:
        if element_type(access.buffer.type) == i1:
            raise Unfit("descriptors cannot move i1")
        self._check_order(access)
        geometry = geometry_of(access, self.analysis)
        plan = Plan(access, geometry, [], geometry.base)
        for walk in geometry.walks:
            plan.offset += walk.digits[0].stride * (walk.low or 0)
        write = IndexWriter(self.analysis, self.build.before(access))
        for walk in geometry.walks:
            plan.axes += self._axes_of(walk, plan, write)
        plan.axes.sort(key=lambda axis: (axis.stride == 1, -self.analysis.estimate(axis.stride), axis.extent))
        self._check_layout(plan)
        if isinstance(access, tile.StoreOp):
            self._check_store(plan)
        elif not geometry.exact and not self._stays_in_buffer(plan):
            raise Unfit("its mask is not a box, and the box around it may leave the buffer")
        self._reserve_shared_memory(plan)
        return plan

    def _check_order(self, access: Access) -> None:
        """The copy engine's accesses are not ordered with a program's others."""
        if isinstance(access, tile.StoreOp) and access.atomic is not None:
            raise Unfit("it is atomic")
        for other in self.accesses:
            writes = isinstance(access, tile.Store) or isinstance(other, tile.Store)
            shared = other is not access and may_alias(access.buffer, other.buffer)
            if writes and shared and not _are_alternatives(access, other):
                raise Unfit("it must stay in order with another access to the same memory")

    def _span(self, access: Access) -> Expr:
        """One more than the offset of the buffer's last element."""
        steps = zip(self.analysis.sizes(access.buffer), self.analysis.strides(access.buffer), strict=True)
        return sum(((size - 1) * stride for size, stride in steps), Expr.of(1))

    def _axes_of(self, walk: Walk, plan: Plan, write: IndexWriter) -> list[Axis]:
        analysis, start = self.analysis, walk.start - (walk.low or 0)
        if walk.low is None and not analysis.nonnegative(walk.start):
            raise Unfit("an index may be negative")
        if len(walk.digits) > 1:
            self._check_split(walk, write(start))
        axes = []
        for digit in (digit for digit in walk.digits if digit.stride != 0):
            divisor, modulus = digit.extent.divisor, digit.extent.modulus
            quotient = analysis.floordiv(start, divisor)
            coordinate = write(analysis.mod(quotient, modulus) if modulus else quotient)
            if all(choice.expr(coordinate) == 0 for choice, _ in self.choices):
                coordinate = write(0)
            if modulus:
                size = Expr.of(modulus)
            elif walk.high is not None:
                size = analysis.ceildiv(walk.high - (walk.low or 0), divisor)
            else:
                size = self._unmasked_size(walk, digit, coordinate, plan)
            is_unit = all(
                choice.expr(coordinate).range == (0, 0) and digit.extent.length(sizes) == 1
                for choice, sizes in self.choices
            )
            if not (is_unit and size.range[0] >= 1):
                axes.append(Axis(digit.extent, size, digit.stride, coordinate))
        return axes

    def _check_split(self, walk: Walk, start: SSAValue) -> None:
        for divisor in (digit.extent.divisor for digit in walk.digits):
            for choice, sizes in self.choices:
                small, large = sorted((divisor, lanes := sizes[walk.digits[0].extent.size]))
                if large % small or choice.expr(start).divisor % small:
                    raise Unfit(f"blocks of {lanes} lanes do not line up with an index split by {divisor}")

    def _unmasked_size(self, walk: Walk, digit: Digit, coordinate: SSAValue, plan: Plan) -> Expr:
        """No lane leaves this axis, so any size that holds them all will do."""
        most = max(c.expr(coordinate).range[1] + digit.extent.length(sizes) for c, sizes in self.choices)
        atom = walk.position.atom
        if atom is not None and atom.below is not None and is_host(atom.below) and digit.extent == UNIT:
            return atom.below - (walk.low or 0)
        if most <= MAX_SIZE:
            return Expr.of(int(most))
        return self.analysis.floordiv(self._span(plan.access) - plan.offset - 1, digit.stride) + 1

    def _check_layout(self, plan: Plan) -> None:
        """What is not known here, `tile.descriptor` checks at launch."""
        estimate, width = self.analysis.estimate, plan.width
        if any(axis.stride.range[1] <= 0 for axis in plan.axes):
            raise Unfit("it runs backwards through memory")
        if not plan.axes or estimate(plan.axes[-1].stride) != 1 or plan.axes[-1].extent == UNIT:
            raise Unfit("no dimension of its block has a stride of 1")
        if len(plan.axes) > MAX_RANK:
            raise Unfit(f"it needs {len(plan.axes)} dimensions, and a descriptor has at most {MAX_RANK}")
        *outer, inner = plan.axes
        for stride in (axis.stride.constant for axis in outer):
            if stride is not None and stride * width % ALIGNMENT:
                raise Unfit(f"a stride of {stride * width} bytes is not a multiple of {ALIGNMENT}")
        if (row := min(map(inner.extent.length, self.sizes)) * width) < ALIGNMENT:
            raise Unfit(f"the rows of its box have {row} bytes, fewer than {ALIGNMENT}")
        for low, high in (axis.size.range for axis in plan.axes):
            if high < 1 or low > MAX_SIZE:
                raise Unfit(f"a size of {low if low > 0 else high} is not between 1 and {MAX_SIZE}")
        if (offset := plan.offset.constant) is not None and (offset < 0 or offset * width % ALIGNMENT):
            raise Unfit(f"it starts at byte {offset * width}, not at a multiple of {ALIGNMENT} in the buffer")
        walk = next(w for w in plan.geometry.walks if w.digits[0].extent.size == inner.extent.size)
        moving = inner.coordinate
        if walk.low is not None:
            self._require_aligned(plan, walk.low, "its rows may start off a 16-byte boundary")
            moving = IndexWriter(self.analysis, self.build.before(plan.access))(walk.start)
        if any(choice.expr(moving).divisor * width % ALIGNMENT for choice, _ in self.choices):
            raise Unfit("its rows may start off a 16-byte boundary")

    def _require_aligned(self, plan: Plan, count: Expr, problem: str) -> None:
        if count.divisor * plan.width % ALIGNMENT:
            if count.constant is not None:
                raise Unfit(problem)
            plan.aligned.append(count)

    def _check_store(self, plan: Plan) -> None:
        geometry, access = plan.geometry, plan.access
        if not geometry.exact:
            raise Unfit("its mask is not a box")
        lanes = (lane_count(map(Extent, access.dims), sizes) for sizes in self.sizes)
        if any(count != lane_count(plan.box, sizes) for count, sizes in zip(lanes, self.sizes, strict=True)):
            raise Unfit("several of its lanes write one element")
        moving = {variable.source for walk in geometry.walks for variable in walk.start.variables}
        if any(isinstance(o, scf.ForOp) and o.body.block.args[0] not in moving for o in ancestors(access)):
            raise Unfit("it must stay in order with its own earlier iterations")
        if not all(self.analysis.nonnegative(self.analysis.expr(axis.coordinate)) for axis in plan.axes):
            raise Unfit("its box may start ahead of the elements that it writes")
        # An H100 writes the whole of the 16 bytes in which a row ends.
        self._require_aligned(plan, plan.axes[-1].size, "its rows end off a 16-byte boundary")

    def _stays_in_buffer(self, plan: Plan) -> bool:
        last = sum(((axis.size - 1) * axis.stride for axis in plan.axes), plan.offset)
        return self.analysis.nonnegative(self._span(plan.access) - 1 - last)

    def _reserve_shared_memory(self, plan: Plan) -> None:
        """The stages of a loop live together. Other boxes take turns. The launch checks the true total."""
        sizes = [lane_count(plan.box, sizes) * plan.width for sizes in self.sizes]
        loop, needed = staged_loop(plan.access), max(sizes)
        if loop is not None:
            if min(sizes) < _SLOT_BYTES:
                raise Unfit(f"its box has {min(sizes)} bytes, and a stage of a loop needs {_SLOT_BYTES}")
            needed = self.staged_bytes.get(loop, 0) + needed * STAGES.of(loop)
        elif isinstance(plan.access, tile.StoreOp) and isinstance(
            maker := plan.access.value.owner, scf.ForOp
        ):
            # Triton fills the box of a loop's own result before it frees the loop's stages.
            needed += self.staged_bytes.get(maker, 0)
        if needed > self.room:
            raise Unfit(f"the kernel would need {needed} bytes of shared memory, more than {self.room}")
        if loop is not None:
            self.staged_bytes[loop] = needed


def _are_alternatives(first: Operation, second: Operation) -> bool:
    """Whether a program runs only one of two ops, since they lie on different sides of a branch."""
    sides = {op.parent_op(): op.parent for op in (first, *ancestors(first))}
    inner = next(op for op in (second, *ancestors(second)) if op.parent_op() in sides)
    branch = inner.parent_op()
    if not isinstance(branch, scf.IfOp) or sides[branch] is inner.parent:
        return False
    return not any(isinstance(op, scf.ForOp) for op in ancestors(branch))
