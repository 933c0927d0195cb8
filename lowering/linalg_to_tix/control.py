"""Converts `scf.for`, `scf.while` and `scf.if` that launch kernels, and so stay in host code."""

from collections.abc import Callable, Sequence

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import Rewriter

from tilewright.diagnostics import error_at
from tilewright.dialects import tix
from tilewright.dialects.common.buffers import is_buffer, shape_of, tensor_type
from tilewright.dialects.common.control import Control, Slot, Source, carried_slots, leaving_slots, slots_of
from tilewright.dialects.common.nodes import walk
from tilewright.dialects.common.scalar import function_of, index, is_float, words
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import origin_of
from tilewright.lowering.linalg_to_tix.host import Host
from tilewright.lowering.linalg_to_tix.kernels import boxed
from tilewright.passes.analysis.walks import inputs_of, is_inside, terminator
from tilewright.passes.edits.copies import copy_of
from tilewright.passes.edits.host_code import move_independent

ConvertOps = Callable[[Host, Sequence[Operation]], None]
_NEVER_FAIL = words("addi subi muli minsi maxsi andi ori xori select cmpi index_cast")


def stays_on_host(op: Control) -> bool:
    """A loop or a branch over scalars alone fits in a kernel, if a kernel can hold its kind."""
    return any(
        isinstance(inner, scf.WhileOp)
        or (isinstance(inner, scf.ForOp) and inner.lb.type != index)
        or any(map(is_buffer, inner.result_types))
        for inner in walk(op)
    )


def convert_control(host: Host, op: Control, convert: ConvertOps) -> None:
    """`convert` converts the ops of one block."""
    _Conversion(host, op, convert).run()


class _Conversion:
    def __init__(self, host: Host, op: Control, convert: ConvertOps) -> None:
        self.host = host
        self.op = op
        self.convert = convert
        self.sides: dict[Operation, Host] = {op: host}
        """The host code that computes the operands of the op, and those of each terminator."""

    def run(self) -> None:
        host, op = self.host, self.op
        if isinstance(op, scf.IfOp):
            op.operands[0] = host.fetch(op.cond)
        elif isinstance(op, scf.ForOp):
            self._fetch_bounds(op)
        self._forward_invariants()
        self._start_carried()
        if isinstance(op, scf.IfOp):
            for region in op.regions:
                for block in region.blocks:
                    self._convert_block(host, block, [(op.cond, region is op.true_region)])
            self._pass_on()
        elif isinstance(op, scf.WhileOp):
            condition = terminator(op.before_region.block)
            before = self._convert_block(host, op.before_region.block)
            condition.operands[0] = before.fetch(condition.operands[0])
            self._pass_on()
            self._convert_block(before, op.after_region.block)
        else:
            self._convert_block(host, op.body.block)
        self._end_carried()
        self._close_blocks()
        host.continue_after(op)

    def _fetch_bounds(self, loop: scf.ForOp) -> None:
        """Makes them indices on the host."""
        host, counter = self.host, loop.body.block.args[0]
        type_ = counter.type
        for position in range(3):
            bound = host.fetch(loop.operands[position])
            loop.operands[position] = (
                bound if type_ == index else host.prologue.apply("index_cast", bound, to=index)
            )
        if not host.analysis.nonnegative(host.size(loop.step) - 1):
            is_positive = host.prologue.apply("cmpi.sgt", loop.step, host.prologue.constant(0))
            host.prologue.require(is_positive, "scf.for needs a positive step")
        if type_ != index:
            wide = Rewriter.replace_value_with_new_type(counter, index)
            narrow = host.prologue.at_start(loop.body.block).apply("index_cast", wide, to=type_)
            wide.replace_uses_with_if(narrow, lambda use: use.operation is not narrow.owner)

    def _forward_invariants(self) -> None:
        """What a loop only hands on is read where it lies. JAX passes all that a body needs in this way."""
        passed_on = {slot.targets[0]: slot for slot in leaving_slots(self.op)}
        for slot in carried_slots(self.op):
            (first, last), targets = (source.value for source in slot.sources), list(slot.targets)
            if (leaving := passed_on.get(last)) is not None:
                last, targets = leaving.sources[0].value, [*targets, *leaving.targets]
            if last is targets[0]:
                for target in targets:
                    target.replace_all_uses_with(first)

    def _start_carried(self) -> None:
        in_boxes = _scalars_from_data(self.op, self.host)
        for slot in carried_slots(self.op):
            if slot.targets[0] in in_boxes:
                self._box(slot, slot.sources[:1])

    def _convert_block(
        self, outer: Host, block: Block, outcomes: Sequence[tuple[SSAValue, bool]] = ()
    ) -> Host:
        *ops, last = block.ops
        inner = self.sides[last] = outer.inside(block, outcomes)
        self.convert(inner, ops)
        inner.start(last, self.op.name)
        inner.prologue.location = self.op.location
        return inner

    def _box(self, slot: Slot, sources: Sequence[Source]) -> None:
        """Lets a slot of scalars hold tensors of rank 0."""
        for source in sources:
            source.set(boxed(self.sides[source.user], source.value))
        for target in slot.targets:
            # A value without a definition stands for the scalar, as a key of `boxes`.
            scalar = Block(arg_types=[target.type]).args[0]
            target.replace_all_uses_with(scalar)
            self.host.boxes[scalar] = Rewriter.replace_value_with_new_type(
                target, tensor_type(target.type, ())
            )

    def _pass_on(self) -> None:
        for slot in leaving_slots(self.op):
            type_ = slot.targets[0].type
            if is_buffer(type_):
                if None in shape_of(type_):
                    self._settle_sizes(slot)
            elif is_float(type_) or any(source.value in self.host.boxes for source in slot.sources):
                self._box(slot, slot.sources)

    def _end_carried(self) -> None:
        for slot in carried_slots(self.op):
            first, last = slot.sources
            inner = self.sides[last.user]
            if not is_buffer(first.value.type):
                last.set(inner.fetch(last.value))
            elif not is_buffer(last.value.type):
                last.set(boxed(inner, last.value))
            else:
                self._require_sizes(inner, last.value, inner.sizes(first.value))

    def _require_sizes(self, inner: Host, tensor: SSAValue, sizes: Sequence[Expr]) -> None:
        op = self.op
        is_branch = isinstance(op, scf.IfOp)
        message = (
            "the branches of scf.if give tensors of different sizes"
            if is_branch
            else f"a tensor that {op.name} carries changes its size"
        )
        for found, expected in zip(inner.sizes(tensor), sizes, strict=True):
            if (found - expected).constant:
                raise error_at(op, f"{message}, which is not supported")
            inner.require_equal(found, expected, message)

    def _settle_sizes(self, slot: Slot) -> None:
        """Gives each source the sizes of one that are known ahead of the op, so the targets have those."""
        host, op = self.host, self.op
        candidates = [host.sizes(source.value) for source in slot.sources]
        candidates = [sizes for sizes in candidates if not any(_varies_in(size, op) for size in sizes)]
        if not candidates:
            raise error_at(op, f"the sizes of a result of {op.name} must follow from values outside it")

        def needs_no_check(sizes: Sequence[Expr]) -> bool:
            sides = [(self.sides[source.user], source.value) for source in slot.sources]
            return all(
                side.sizes(value) == [side.size(host.write(n)) for n in sizes] for side, value in sides
            )

        sizes = next(filter(needs_no_check, candidates), candidates[0])
        model = host.empty(slot.targets[0].type, sizes)
        assert isinstance(model.owner, tix.EmptyOp)
        for source in slot.sources:
            inner, origin = self.sides[source.user], origin_of(source.value)
            if host.sizes(source.value) != host.sizes(model):
                self._require_sizes(inner, source.value, inner.sizes(model))
                source.set(copy_of(source.value, inner.prologue.before(source.user), like=model))
            elif isinstance(origin.owner, tix.EmptyOp) and is_inside(origin, op):
                origin.owner.operands = model.owner.operands

    def _close_blocks(self) -> None:
        for last, inner in self.sides.items():
            if last is not self.op:
                inner.close()
                move_independent(inner.prologue.block.ops, self.host.prologue, _may_leave)


def _may_leave(op: Operation) -> bool:
    """Whether it takes no argument of its block, and may run where the program would not have reached it."""
    is_constant = op.name in ("arith.constant", "tix.constant")
    never_fails = is_constant or (function_of(op) or "").partition(".")[0] in _NEVER_FAIL
    return never_fails and all(operand.owner is not op.parent for operand in op.operands)


def _varies_in(size: Expr, op: Operation) -> bool:
    return any(isinstance(atom.source, SSAValue) and is_inside(atom.source, op) for atom in size.variables)


def _scalars_from_data(op: Control, host: Host) -> set[SSAValue]:
    """Those in a loop that should stay on the device, so that the host need not wait for them."""
    found = {value for value in inputs_of(op) if value in host.boxes}
    count = -1
    while count != len(found) and carried_slots(op):
        count = len(found)
        _spread(op, found)
    return found


def _spread(op: Control, found: set[SSAValue]) -> None:
    for slot in slots_of(op):
        type_ = slot.targets[0].type
        if not is_buffer(type_) and (is_float(type_) or any(s.value in found for s in slot.sources)):
            found.update(slot.targets)
    for inner in (inner for region in op.regions for block in region.blocks for inner in block.ops):
        if isinstance(inner, Control) and stays_on_host(inner):
            _spread(inner, found)
        elif not any(map(is_buffer, inner.result_types)) and (
            not found.isdisjoint(inputs_of(inner))
            or any(part.name in ("tensor.extract", "scf.for") for part in walk(inner))
        ):
            found.update(inner.results)
