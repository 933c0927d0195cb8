"""The buffers of a plan, and which of them are free."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import cast

from xdsl.ir import Attribute, Block, BlockArgument, Operation, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.buffers import layout_of, memref_type, shape_of
from tilewright.dialects.common.nodes import key_of, remembered
from tilewright.dialects.common.scalar import element_type
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.passes.analysis.walks import parent_block
from tilewright.passes.edits.host_code import blocks_around, holder_in, home_of, sizes_ahead


@remembered
def buffer_type(tensor: Attribute) -> Attribute:
    return memref_type(element_type(tensor), shape_of(tensor), layout_of(tensor))


@dataclass(eq=False)
class Variable:
    """Points to its allocation, until it exchanges buffers with another of the same home and sizes."""

    allocation: tix.AllocOp
    kind: Hashable
    moves: bool = False
    is_shared: bool = False
    """Whether a library may hold its buffer, which must then never change."""

    @property
    def home(self) -> Block:
        return parent_block(self.allocation)


class Pool:
    def __init__(self, builder: Builder, planned: Block | None) -> None:
        """Ops that stand in the `planned` block get new buffers, whose short lives a memory plan can use."""
        self._builder, self._planned = builder, planned
        self._analysis = IndexAnalysis()
        self.variables: list[Variable] = []
        self.free: dict[Variable, None] = {}
        self.reserved: set[Variable] = set()
        """Those of loops, which only their next values take."""
        self._spare: dict[Hashable, list[Variable]] = defaultdict(list)

    def release(self, variable: Variable) -> None:
        if variable.is_shared:
            return
        self.free[variable] = None
        if variable not in self.reserved:
            self._spare[variable.kind, variable.moves].append(variable)

    def restart(self, free: Iterable[Variable], block: Block) -> None:
        """Leaves just these free, as far as they exist in `block`."""
        visible, free = blocks_around(block), dict.fromkeys(free)
        self.free, self._spare = {}, defaultdict(list)
        for variable in free:
            if variable.home in visible:
                self.release(variable)

    def take(self, model: SSAValue, user: Operation, leaves: bool) -> Variable:
        """One like the empty or static `model`, for `user`. What `leaves` a region is allocated outside."""
        sizes, block, type_ = self._analysis.sizes(model), parent_block(user), buffer_type(model.type)
        kind = key_of(type_), tuple(sizes)
        operands = list(model.owner.sizes) if isinstance(model.owner, tix.EmptyOp) else []
        home = home_of(sizes, block)
        if operands and not leaves:
            # A branch may be there to rule out sizes that cannot be allocated.
            home = next(b for b in blocks_around(block) if b is home or _is_branch(b))
        if block is not self._planned and (spare := self._reuse(kind, False, home if leaves else None)):
            return spare
        build = self._builder.before(holder_in(home, user))
        if home is not block:
            dynamic = (n for n, static in zip(sizes, shape_of(type_), strict=True) if static is None)
            operands = sizes_ahead(dynamic, self._analysis, build)
        return self._allocate(build, type_, operands, kind)

    def take_new(self, empty: tix.EmptyOp, user: Operation) -> Variable:
        """One that no tensor has had, or will have."""
        variable = self._allocate(
            self._builder.before(user), buffer_type(empty.result.type), empty.sizes, user
        )
        variable.is_shared = True
        return variable

    def stand_in_for(self, argument: BlockArgument) -> Variable:
        """One whose allocation is to be replaced by `argument`."""
        build, type_ = self._builder.at_start(argument.block), buffer_type(argument.type)
        axes = (axis for axis, size in enumerate(shape_of(type_)) if size is None)
        operands = [build.insert(tix.DimOp(argument, axis)).result for axis in axes]
        return self._allocate(build, type_, operands, (key_of(type_), tuple(self._analysis.sizes(argument))))

    def pinned_to(self, model: Variable) -> Variable:
        """One that points to the allocation of `model`, wherever that has moved."""
        self.variables.append(Variable(model.allocation, model.kind))
        return self.variables[-1]

    def take_like(self, model: Variable) -> Variable:
        """`model` if it is free, or else one that can change places with it."""
        if model in self.free:
            del self.free[model]
            return model
        if (spare := self._reuse(model.kind, True, model.home)) is not None:
            return spare
        allocation = model.allocation
        return self._allocate(
            self._builder.after(allocation), allocation.result.type, allocation.sizes, model.kind
        )

    def _reuse(self, kind: Hashable, moves: bool, home: Block | None) -> Variable | None:
        spare = self._spare[kind, moves]
        while spare and spare[-1] not in self.free:
            spare.pop()
        if not spare or home not in (None, spare[-1].home):
            return None
        del self.free[spare[-1]]
        return spare.pop()

    def _allocate(
        self, build: Builder, type_: Attribute, sizes: Iterable[SSAValue], kind: Hashable
    ) -> Variable:
        self.variables.append(Variable(build.insert(tix.AllocOp(type_, list(sizes))), kind))
        return self.variables[-1]


def _is_branch(block: Block) -> bool:
    return cast(Operation, block.parent_op()).name == "scf.if"
