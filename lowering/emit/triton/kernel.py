"""Prints one `tile.kernel` as a Triton function."""

from collections.abc import Iterable, Sequence
from functools import reduce

from xdsl.dialects import scf
from xdsl.dialects.builtin import f32, i8, i16, i32
from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.diagnostics import error_at
from tilewright.dialects import tile
from tilewright.dialects.building.merges import combiner_of
from tilewright.dialects.common.custom import CustomOp
from tilewright.dialects.common.scalar import (
    bit_width,
    constant_of,
    element_type,
    function_of,
    integer_of,
    is_float,
)
from tilewright.dialects.common.schedules import APPROXIMATE, SCATTERED, STAGES, UNROLL
from tilewright.dialects.tile.types import Dims, dims_of, joint_dims
from tilewright.lowering.emit.python.code import Code, Function, fill, infix
from tilewright.lowering.emit.python.kernels import is_inlined, prefix_for, with_new_axes
from tilewright.lowering.emit.python.source import Source
from tilewright.lowering.emit.triton.boxes import box_shape
from tilewright.lowering.emit.triton.functions import Operand, constant, spell, triton_type
from tilewright.lowering.emit.triton.parameters import (
    FAILED,
    OVERLAP,
    TRAP,
    counted_axes,
    from_word,
    parameters_of,
    recomputed_by,
)
from tilewright.lowering.emit.triton.source import unsupported
from tilewright.passes.analysis.walks import ancestors, terminator

_MOST_NESTED_LOOPS = 20
_PLAIN_REDUCTIONS = {"addf": "tl.sum", "addi": "tl.sum", "maxsi": "tl.max", "minsi": "tl.min"}
_ATOMICS = {
    "addf": "add", "addi": "add", "maxsi": "max", "minsi": "min", "andi": "and", "ori": "or", "xori": "xor",
}  # fmt: skip


def print_kernel(kernel: tile.KernelOp, name: str, source: Source) -> None:
    printer = _Printer(name, source)
    parameters = parameters_of(kernel)
    for parameter in parameters:
        if parameter.value is not None:
            type_ = parameter.value.type
            code = from_word(parameter.name, type_) if parameter.annotation else Code(parameter.name)
            printer.operands[parameter.value] = Operand(code, type_)
    printer.out.line("@triton.jit")
    printer.out.call(f"def {name}", [parameter.declaration for parameter in parameters], ":")
    with printer.out.indented():
        if any(parameter.name == OVERLAP for parameter in parameters):
            printer.out.line(f"start_next_kernel({OVERLAP})")
        printer.print_program_ids(kernel)
        printer.print_ops([*recomputed_by(kernel), *kernel.body.block.ops])
    source.add(printer.out)


def _shape(dims: Dims) -> str:
    return f"[{', '.join(dims)}]"


class _Printer:
    def __init__(self, name: str, source: Source) -> None:
        self.name = name
        self.source = source
        self.out = Function()
        self.operands: dict[SSAValue, Operand] = {}
        self.merges: dict[tuple[str, ...], str] = {}

    def operand(self, value: SSAValue, dims: Dims = ()) -> Operand:
        """`value`, with unit axes for those of `dims` that a block lacks."""
        if (number := constant_of(value)) is not None:
            return constant(number, value.type)
        operand = self.operands[value]
        code = with_new_axes(operand.code, dims_of(value.type), dims)
        return operand if code is operand.code else Operand(code, value.type)

    def text(self, value: SSAValue, dims: Dims = ()) -> str:
        return self.operand(value, dims).code.text

    def loose(self, value: SSAValue, dims: Dims = ()) -> Code:
        """For a place that gives a bare number the right type."""
        operand = self.operand(value, dims)
        return operand.literal or operand.code

    def declare(self, value: SSAValue, prefix: str | None = None) -> str:
        name = self.out.name(prefix or prefix_for(value.type))
        self.operands[value] = Operand(Code(name), value.type)
        return name

    def define(self, op: Operation, code: Code) -> None:
        result = op.results[0]
        if is_inlined(op, code):
            self.operands[result] = Operand(code, result.type)
        else:
            self.out.line(f"{self.declare(result)} = {code.text}")

    def print_program_ids(self, kernel: tile.KernelOp) -> None:
        """The launch has one dimension, the only one that may exceed 65535."""
        counts = [self._count(*axis) for axis in counted_axes(kernel)]
        rest, codes = Code("tl.program_id(0)"), []
        if kernel.group > 1:
            *counts, rows, columns = counts
            names = [self.out.name("id") for _ in range(3)]
            arguments = [rest.text, rows.text, columns.text, str(kernel.group)]
            self.out.call(f"{', '.join(names)} = in_bands", arguments)
            rest, *codes = Code(names[0]), Code(names[2]), Code(names[1])
        for count in reversed(counts):
            codes.append(infix(rest, "%", count))
            rest = infix(rest, "//", count)
        codes = [rest, *reversed(codes)]
        for program_id, code in zip(kernel.program_ids, codes[-len(kernel.grid) :], strict=False):
            if program_id.first_use is not None:
                self.out.line(f"{self.declare(program_id, 'p')} = {_widened(code, program_id.type).text}")

    def _count(self, extent: SSAValue, step: str | None) -> Code:
        count = self.loose(extent)
        count = Code(f"tl.cdiv({count.text}, {step})") if step else count
        return count if integer_of(extent) is not None else fill("{0}.to(tl.int32)", [count])

    def print_ops(self, ops: Iterable[Operation]) -> None:
        for op in ops:
            # Equal merges share a function.
            if op.name != "arith.constant" and not isinstance(op.parent_op(), tile.Merging):
                self.out.source_lines.enter(op)
            if (function := function_of(op)) is not None:
                self._print_function(op, function)
                continue
            match op:
                case tile.BlockSizeOp():
                    typed = Code(f"tl.full((), {op.size.data}, {triton_type(op.result.type)})")
                    self.operands[op.result] = Operand(typed, op.result.type, Code(op.size.data))
                case tile.LanesOp():
                    lanes = _widened(Code(f"tl.arange(0, {dims_of(op.result.type)[0]})"), op.result.type)
                    self.out.line(f"{self.declare(op.result, 'lanes')} = {lanes.text}")
                case tile.BroadcastOp():
                    self._print_broadcast(op)
                case tile.PointerLoadOp():
                    self._print_load(op)
                case tile.PointerStoreOp():
                    self._print_store(op)
                case tile.DescriptorLoadOp():
                    source, coordinates = self.text(op.descriptor), self._coordinates(op.coordinates)
                    self.out.call(f"{self.declare(op.result)} = {source}.load", [coordinates])
                case tile.DescriptorStoreOp():
                    arguments = [self._coordinates(op.coordinates), self.text(op.value)]
                    self.out.call(f"{self.text(op.descriptor)}.store", arguments)
                case tile.Rearrangement():
                    self._print_rearrangement(op)
                case tile.AwaitOp():
                    self.out.line(f"await_kernels({OVERLAP})")
                case tile.BarrierOp():
                    self.out.line("tl.debug_barrier()")
                case tile.AssertOp():
                    self._print_assert(op)
                case tile.Merging():
                    self._print_merging(op)
                case tile.LastOp():
                    self._print_last(op)
                case tile.DotOp():
                    self._print_dot(op)
                case scf.ForOp():
                    self._print_loop(op)
                case scf.IfOp():
                    self._print_branch(op)
                case _ if op.name not in ("arith.constant", "scf.yield", "tile.yield"):
                    raise unsupported(op)

    def _print_function(self, op: Operation, function: str) -> None:
        type_ = op.results[0].type
        operands = [self.operand(value, dims_of(type_)) for value in op.operands]
        if isinstance(op, CustomOp):
            self.define(op, self.source.spell(op, "triton", [x.code for x in operands]))
        elif (code := spell(function, operands, type_, APPROXIMATE.of(op))) is not None:
            self.define(op, code)
        else:
            raise unsupported(op)

    def _print_broadcast(self, op: tile.BroadcastOp) -> None:
        dims, value = dims_of(op.result.type), self.operand(op.value, dims_of(op.result.type))
        if value.literal is not None:
            self.define(op, Code(f"tl.full({_shape(dims)}, {value.literal.text}, {triton_type(value.type)})"))
        else:
            self.define(op, Code(f"tl.broadcast_to({value.code.text}, {_shape(dims)})"))

    def _print_rearrangement(self, op: tile.Rearrangement) -> None:
        value, shape = self.operand(op.value), box_shape(op.result.type)
        if isinstance(op, tile.TransposeOp):
            self.define(op, Code(f"tl.permute({value.code.text}, {list(op.permutation)})"))
        elif shape == box_shape(op.value.type):
            self.operands[op.result] = Operand(value.code, op.result.type)
        else:
            function = "tl.reshape" if isinstance(op, tile.ReshapeOp) else "tl.broadcast_to"
            self.define(op, Code(f"{function}({value.code.text}, {shape})"))

    def _coordinates(self, values: Sequence[SSAValue]) -> str:
        wide = [value.type != i32 and integer_of(value) is None for value in values]
        codes = (
            fill("{0}.to(tl.int32)", [self.operand(value).code]) if is_wide else self.loose(value)
            for value, is_wide in zip(values, wide, strict=True)
        )
        return f"[{', '.join(code.text for code in codes)}]"

    def _pointer(self, op: tile.Load | tile.Store) -> str:
        offsets = [self.loose(offset, op.dims) for offset in op.indices]
        along = [k for k, offset in enumerate(op.indices) if op.dims[-1:] == dims_of(offset.type)[-1:]]
        if SCATTERED.of(op) and len(op.dims) > 1 and along:
            name, runs = self.out.name("at"), (*[1] * (len(op.dims) - 1), 2)
            self.out.call(f"{name} = along_rows", [offsets[along[-1]].text, str(runs)])
            offsets[along[-1]] = Code(name)
        pointer = reduce(lambda a, b: infix(a, "+", b), offsets, self.operands[op.buffer].code).text
        return (
            pointer if joint_dims(op.indices) == op.dims else f"tl.broadcast_to({pointer}, {_shape(op.dims)})"
        )

    def _mask(self, op: tile.Load | tile.Store) -> list[str]:
        return [] if op.mask is None else [f"mask={self.text(op.mask, op.dims)}"]

    def _print_load(self, op: tile.Load) -> None:
        arguments = [self._pointer(op), *self._mask(op)]
        name, selected = self.declare(op.result), []
        if op.mask is not None and op.fill is not None and _is_misread_as_other(op.fill):
            selected = [self.text(op.mask, op.dims), name, self.text(op.fill)]
        elif op.fill is not None:
            arguments.append(f"other={self.loose(op.fill).text}")
        self.out.call(f"{name} = tl.load", [*arguments, *_eviction(op)])
        if selected:
            self.out.call(f"{name} = tl.where", selected)

    def _print_store(self, op: tile.Store) -> None:
        arguments = [self._pointer(op), self.text(op.value, op.dims), *self._mask(op)]
        if op.atomic is None:
            self.out.call("tl.store", [*arguments, *_eviction(op)])
        else:
            self.out.call(f"tl.atomic_{_ATOMICS[op.atomic.data]}", [*arguments, 'sem="relaxed"'])

    def _print_assert(self, op: tile.AssertOp) -> None:
        dims = joint_dims(op.operands)
        failing = fill("~{0}", [self.operand(op.condition, dims).code])
        if op.mask is not None:
            failing = infix(failing, "&", self.operand(op.mask, dims).code)
        flag = f"{FAILED} + {self.source.failures.code_for(op, op.message.data) - 1}"
        flag = f"tl.broadcast_to({flag}, {_shape(dims)})" if dims else flag
        self.out.call("fail_where", [failing.text, flag, TRAP])

    def _print_merging(self, op: tile.Merging) -> None:
        axis = dims_of(op.blocks[0].type).index(op.dim.data)
        blocks = [self.text(block) for block in op.blocks]
        names = ", ".join(self.declare(result) for result in op.results)
        reduces = isinstance(op, tile.ReduceOp)
        plain = _PLAIN_REDUCTIONS.get(combiner_of(op.merge.block, 0) or "") if reduces else None
        if plain is not None and len(blocks) == 1 and bit_width(op.results[0].type) >= 32:
            self.out.call(f"{names} = {plain}", [blocks[0], str(axis)])
        else:
            merged = blocks[0] if len(blocks) == 1 else f"({', '.join(blocks)})"
            function = "tl.reduce" if reduces else "tl.associative_scan"
            self.out.call(f"{names} = {function}", [merged, str(axis), self._merge_function(op)])

    def _print_last(self, op: tile.LastOp) -> None:
        """A sum of bit patterns, all zero but one, keeps -0 and NaN."""
        dims, dim, type_ = dims_of(op.value.type), op.dim.data, op.result.type
        axes = ", ".join(":" if other == dim else "None" for other in dims)
        last = f"tl.arange(0, {dim}){f'[{axes}]' if len(dims) > 1 else ''} == {dim} - 1"
        cast = ".to({}, bitcast=True)" if is_float(type_) else ".to({})"
        bits = f"tl.int{bit_width(type_)}"
        value = self.operand(op.value).code.within() + cast.format(bits)
        total = f"tl.sum(tl.where({last}, {value}, 0), {dims.index(dim)})"
        total += f".to({bits})" if bit_width(type_) < 32 else ""
        self.out.line(f"{self.declare(op.result)} = {total}{cast.format(triton_type(type_))}")

    def _print_dot(self, op: tile.DotOp) -> None:
        rows, columns = dims_of(op.result.type)
        arguments = [
            self.text(value) if dims_of(value.type) == dims else f"tl.trans({self.text(value)})"
            for value, dims in ((op.left, (rows, op.dim)), (op.right, (op.dim, columns)))
        ]
        arguments.append(self.text(op.total))
        if element_type(op.left.type) == f32:
            arguments.append('input_precision="ieee"')
        if element_type(op.total.type) != f32:
            arguments.append(f"out_dtype={triton_type(op.total.type)}")
        self.out.call(f"{self.declare(op.result)} = tl.dot", arguments)

    def _merge_function(self, op: tile.Merging) -> str:
        block, printer = op.merge.block, _Printer(self.name, self.source)
        own = {*block.args, *(result for inner in block.ops for result in inner.results)}
        if any(v not in own and constant_of(v) is None for inner in block.ops for v in inner.operands):
            raise error_at(op, "cannot emit a merge that uses values from outside it, other than constants")
        arguments = [printer.declare(a, "ab"[a.index >= len(op.blocks)]) for a in block.args]
        with printer.out.indented():
            printer.print_ops(block.ops)
            printer.out.line(f"return {', '.join(map(printer.text, terminator(block).operands))}")
        if (body := tuple(printer.out.lines)) not in self.merges:
            self.merges[body] = f"merge{len(self.merges)}_of_{self.name}"
            printer.out.lines[:0] = ["@triton.jit", f"def {self.merges[body]}({', '.join(arguments)}):"]
            self.source.add(printer.out)
        return self.merges[body]

    def _assign(self, names: Sequence[str], values: Sequence[SSAValue]) -> None:
        if names:
            self.out.line(f"{', '.join(names)} = {', '.join(map(self.text, values))}")

    def _print_loop(self, op: scf.ForOp) -> None:
        if sum(isinstance(outer, scf.ForOp) for outer in ancestors(op)) >= _MOST_NESTED_LOOPS:
            raise error_at(
                op, f"Triton kernels are Python, where at most {_MOST_NESTED_LOOPS} loops can nest"
            )
        block = op.body.block
        carried = [self.declare(argument, "acc") for argument in block.args[1:]]
        for name, initial in zip(carried, op.iter_args, strict=True):
            self._assign([name], [initial])
        # Triton gives the counter the widest type of the bounds, and a bare number is i32.
        start, stop, step = op.operands[:3]
        typed_stop = self.loose(stop) if stop.type == i32 else self.operand(stop).code
        bounds = [self.loose(start).text, typed_stop.text, self.loose(step).text]
        for setting, option in ((UNROLL, "loop_unroll_factor"), (STAGES, "num_stages")):
            if count := setting.of(op):
                bounds.append(f"{option}={count}")
        self.out.call(f"for {self.declare(block.args[0], 'k')} in tl.range", bounds, ":")
        with self.out.indented():
            self.print_ops(block.ops)
            self._assign(carried, terminator(block).operands)
        self.operands.update({r: self.operands[a] for r, a in zip(op.results, block.args[1:], strict=True)})

    def _print_branch(self, op: scf.IfOp) -> None:
        names = [self.declare(result) for result in op.results]
        for region, head in ((op.true_region, f"if {self.text(op.cond)}:"), (op.false_region, "else:")):
            if region is op.true_region or names or any(len(block.ops) > 1 for block in region.blocks):
                with self.out.block(head):
                    self.print_ops(region.block.ops)
                    self._assign(names, terminator(region.block).operands)


def _is_misread_as_other(value: SSAValue) -> bool:
    """Triton 3.6 packs a negative i8 or i16 into a vector with its sign over the neighbouring lanes."""
    number = integer_of(value)
    return element_type(value.type) in (i8, i16) and (number is None or number < 0)


def _eviction(op: tile.Load | tile.Store) -> list[str]:
    return [] if op.evict is None else [f'eviction_policy="evict_{op.evict.data}"']


def _widened(code: Code, type_: Attribute) -> Code:
    return code if element_type(type_) == i32 else fill("{0}.to(tl.int64)", [code])
