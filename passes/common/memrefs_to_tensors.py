"""From bufferized linalg back to tensors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import DYNAMIC_INDEX, FunctionType, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.diagnostics import error_at
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.buffers import shape_of, tensor_type
from tilewright.dialects.common.control import Control, slots_of
from tilewright.dialects.common.donation import set_donations
from tilewright.dialects.common.nodes import blocks_of, ops_of, walk
from tilewright.dialects.common.scalar import element_type, index
from tilewright.dialects.common.syntax import integers
from tilewright.dialects.upstream.structured import split_operands
from tilewright.dialects.upstream.tensor import Box, Mixed, box_of
from tilewright.dialects.upstream.views import (
    VIEWS,
    is_memref,
    is_on_memrefs,
    out_parameters,
    roots_written,
    value_of_global,
)
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import functions, is_inside, terminator
from tilewright.passes.edits import tensors
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.foralls import replace_foralls
from tilewright.passes.edits.rewriting import erase, replace
from tilewright.passes.edits.slots import carry, drop_slots


@dataclass(frozen=True)
class MemrefsToTensors(ModulePass):
    """Gives each state of an upstream buffer a tensor, so that bufferized linalg fuses as its source does.

    - A read through `subview`, `expand_shape` or `collapse_shape` => those ops on the buffer's tensor.
      A write => their inverses, and a new tensor.
    - A loop or a branch carries the tensors of the buffers that it writes.
    - An argument that is written => a donated one. If it is not returned, it becomes one more result.
    - A constant `memref.global` => `arith.constant`.
    """

    name = "memrefs-to-tensors"
    contract = Contract(Stage.ANY, prerequisites=("inline",))

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            if any(
                is_on_memrefs(inner) or inner.name.startswith("bufferization.") for inner in walk(function)
            ):
                _Conversion(function).run()
        for other in list(op.ops):
            if other.name == "memref.global":
                erase(other)


def _plain(type_: Attribute) -> Attribute:
    return tensor_type(element_type(type_), shape_of(type_)) if is_memref(type_) else type_


class _Step(NamedTuple):
    """One view on the way from a buffer to a memref. Only a `subview` has a box."""

    op: Operation
    type: Attribute
    box: Box


class _Conversion:
    def __init__(self, function: FuncOp) -> None:
        self.function = function
        self.contents: dict[SSAValue, SSAValue] = {}
        """For each buffer, what it holds at the op in hand."""
        self.views: dict[SSAValue, tuple[SSAValue, tuple[_Step, ...]]] = {}
        self.spent: list[Operation] = []

    def run(self) -> None:
        function, body = self.function, self.function.body.block
        replace_foralls(function)
        for op in reversed(walk(function)):
            if isinstance(op, Control):
                _stop_passing_memrefs(op)
        written, end = out_parameters(function), terminator(body)
        arguments = list(body.args)
        end.operands = [
            *end.operands,
            *(arguments[n] for n, place in written.items() if place >= len(end.operands)),
        ]
        for argument in [x for x in arguments if is_memref(x.type)]:
            self.contents[argument] = body.insert_arg(_plain(argument.type), argument.index)
            self.contents[argument].name_hint = argument.name_hint
        self._convert(body)
        build = Builder.ahead_of(end)
        end.operands = [self._read(build, x) for x in end.operands]
        for number, place in written.items():
            end.operands[place] = tensors.cast_to(build, end.operands[place], _plain(arguments[number].type))
        for op in reversed(self.spent):
            erase(op)
        for argument in [x for x in arguments if is_memref(x.type)]:
            body.erase_arg(argument)
        remove_dead_code(body)
        function.function_type = FunctionType.from_lists(body.arg_types, end.operand_types)
        function.res_attrs = (
            function.res_attrs if len(function.res_attrs or ()) == len(end.operands) else None
        )
        set_donations(function, written)

    def _convert(self, block: Block) -> None:
        for op in ops_of(block):
            build = Builder.ahead_of(op)
            if isinstance(op, Control):
                self._convert_control(op)
            elif is_on_memrefs(op) or op.name.startswith("bufferization."):
                self._convert_bodies(op)
                for result, value in zip(op.results, self._values_for(op, build), strict=False):
                    result.replace_all_uses_with(value)
                self.spent.append(op)
            elif any(map(is_memref, (*op.operand_types, *op.result_types))) and op.name != "func.return":
                raise error_at(op, f"'{op.name}' on memrefs is not supported beside upstream ops on them")
            else:
                self._convert_bodies(op)

    def _convert_bodies(self, op: Operation) -> None:
        """They may read. The tensors for that are made ahead of the op."""
        for inner in walk(op)[1:]:
            if inner.name in ("memref.load", "memref.dim") and not is_inside(inner.operands[0], op):
                name = "tensor.extract" if inner.name == "memref.load" else "tensor.dim"
                operands = [self._read(Builder.ahead_of(op), inner.operands[0]), *inner.operands[1:]]
                replace(inner, [tensors.make(Builder.ahead_of(inner), name, operands, inner.result_types[0])])
            elif is_on_memrefs(inner):
                raise error_at(inner, f"'{inner.name}' is not supported inside the body of '{op.name}'")

    def _values_for(self, op: Any, build: Builder) -> Sequence[SSAValue]:
        """For its results that are no memrefs."""
        name, type_ = op.name.partition(".")[2], _plain(op.result_types[0]) if op.results else index
        if op.name in VIEWS:
            self._note_view(op, build)
        elif op.name.startswith("linalg."):
            outs, values = split_operands(op)[1], {x: self._read(build, x) for x in op.operands}
            new = tensors.with_operands(
                build, op, [values[x] for x in op.operands], [values[x] for x in outs]
            )
            for out, result in zip(outs, new.results, strict=True):
                self._write(build, out, result)
        elif name in ("alloc", "alloca"):
            self.contents[op.results[0]] = tensors.make(build, "tensor.empty", op.sizes, type_)
        elif name == "get_global":
            self.contents[op.results[0]] = tensors.make(
                build, "arith.constant", [], type_, value=value_of_global(op)
            )
        elif name == "to_buffer":
            self.contents[op.results[0]] = tensors.cast_to(build, op.operands[0], type_)
        elif name == "alloc_tensor":
            return [op.copy or tensors.make(build, "tensor.empty", op.dynamic_sizes, type_)]
        elif name == "to_tensor" or (name == "materialize_in_destination" and op.results):
            return [tensors.cast_to(build, self._read(build, op.operands[0]), type_)]
        elif name in ("load", "dim"):
            operands = [self._read(build, op.operands[0]), *op.operands[1:]]
            return [
                tensors.make(build, "tensor.extract" if name == "load" else "tensor.dim", operands, type_)
            ]
        elif name == "store":
            old = self._read(build, op.operands[1])
            self._write(
                build,
                op.operands[1],
                tensors.make(build, "tensor.insert", [op.operands[0], old, *op.operands[2:]], old.type),
            )
        elif name != "dealloc":
            self._copy(build, self._read(build, op.operands[0]), op.operands[1])
        return []

    def _copy(self, build: Builder, value: SSAValue, target: SSAValue) -> None:
        old = self._read(build, target)
        sizes = [tensors.dim(build, old, d) if n is None else n for d, n in enumerate(shape_of(old.type))]
        value = tensors.cast_to(build, value, old.type)
        if None in shape_of(old.type) and target not in self.views:
            # This checks the sizes.
            value = tensors.sliced(
                build,
                "tensor.insert_slice",
                [value, old],
                [[0] * len(sizes), sizes, [1] * len(sizes)],
                old.type,
            )
        self._write(build, target, value)

    def _note_view(self, op: Operation, build: Builder) -> None:
        root, steps = self.views.get(op.operands[0], (op.operands[0], ()))
        box = box_of(op) if op.name == "memref.subview" else ()
        if box and steps and steps[-1].box and len(steps[-1].box[0]) == len(box[0]):
            box, steps = _composed(build, steps[-1].box, box), steps[:-1]
        self.views[op.results[0]] = root, (*steps, _Step(op, _plain(op.result_types[0]), box))

    def _stages(self, build: Builder, memref: SSAValue, short_of: int) -> list[SSAValue]:
        """The buffer's tensor, and what each view but the last few makes of it."""
        root, steps = self.views.get(memref, (memref, ()))
        values = [self.contents[root]]
        for op, type_, box in steps[: len(steps) - short_of]:
            if op.name == "memref.subview":
                values.append(tensors.sliced(build, "tensor.extract_slice", values[-1:], box, type_))
            else:
                name = op.name.replace("memref", "tensor")
                values.append(
                    tensors.make(build, name, [values[-1], *op.operands[1:]], type_, **op.properties)
                )
        return values

    def _read(self, build: Builder, value: SSAValue) -> SSAValue:
        return self._stages(build, value, 0)[-1] if is_memref(value.type) else value

    def _write(self, build: Builder, memref: SSAValue, value: SSAValue) -> None:
        root, steps = self.views.get(memref, (memref, ()))
        for (op, _, box), old in reversed(
            list(zip(steps, self._stages(build, memref, bool(steps)), strict=False))
        ):
            groups = (
                {"reassociation": op.properties["reassociation"]} if "reassociation" in op.properties else {}
            )
            if op.name == "memref.subview":
                value = tensors.sliced(build, "tensor.insert_slice", [value, old], box, old.type)
            elif op.name == "memref.collapse_shape":
                shape = shape_of(old.type)
                sizes = [tensors.dim(build, old, axis) for axis, size in enumerate(shape) if size is None]
                groups["static_output_shape"] = integers([DYNAMIC_INDEX if n is None else n for n in shape])
                value = tensors.make(build, "tensor.expand_shape", [value, *sizes], old.type, **groups)
            else:
                value = tensors.make(
                    build, "tensor.collapse_shape" if groups else "tensor.cast", [value], old.type, **groups
                )
        self.contents[root] = value

    def _convert_control(self, op: Control) -> None:
        roots = [root for root in roots_written(op) if not is_inside(root, op)]
        initial = [self.contents[root] for root in roots]
        if roots and isinstance(op, scf.IfOp) and not op.false_region.blocks:
            op.false_region.add_block(Block([scf.YieldOp()]))
        op = carry(op, initial)
        for block in blocks_of(op):
            given = initial if isinstance(op, scf.IfOp) else block.args[len(block.args) - len(roots) :]
            self.contents.update(zip(roots, given, strict=True))
            self._convert(block)
            end = terminator(block)
            end.operands = [*end.operands, *(self.contents[root] for root in roots)]
        self.contents.update(zip(roots, op.results[len(op.results) - len(roots) :], strict=True))


def _composed(build: Builder, outer: Box, inner: Box) -> Box:
    def apply(function: str, a: Mixed, b: Mixed) -> Mixed:
        if isinstance(a, int) and isinstance(b, int):
            return a + b if function == "addi" else a * b
        return build.apply(function, *(build.constant(x) if isinstance(x, int) else x for x in (a, b)))

    axes = list(zip(outer[0], outer[2], inner[0], inner[2], strict=True))
    offsets = [apply("addi", start, apply("muli", offset, step)) for start, step, offset, _ in axes]
    return [offsets, inner[1], [apply("muli", step, own) for _, step, _, own in axes]]


def _stop_passing_memrefs(op: Control) -> None:
    """Bufferization leaves loops that hand on the buffer which they were given."""
    slots = [slot for slot in slots_of(op) if is_memref(slot.targets[0].type)]
    for slot in slots:
        first = slot.sources[0].value
        if is_inside(first, op):
            raise error_at(
                op, f"a buffer that is made inside '{op.name}' cannot leave it: give the program on tensors"
            )
        for target in slot.targets:
            target.replace_all_uses_with(first)
    if any(len({source.value for source in slot.sources}) > 1 for slot in slots):
        raise error_at(
            op,
            f"'{op.name}' passes on different buffers, which is not supported: give the program on tensors",
        )
    if slots:
        drop_slots(op, slots)
