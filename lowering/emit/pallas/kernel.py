"""Prints one `tile.kernel` as a Pallas kernel: its parameters, its accesses and its checks."""

from collections.abc import Sequence, Set
from typing import NamedTuple

from xdsl.dialects import scf
from xdsl.dialects.builtin import i32
from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.diagnostics import error_at
from tilewright.dialects import pallas, tile
from tilewright.dialects.common.aliases import may_be_same
from tilewright.dialects.common.buffers import is_buffer, shape_of
from tilewright.dialects.common.effects import effects_of
from tilewright.dialects.common.scalar import bit_width, constant_of, definition, function_of
from tilewright.dialects.pallas import UNIT, RefOp
from tilewright.dialects.tile.types import Dims, dims_of, joint_dims
from tilewright.lowering.emit.pallas.body import BodyPrinter
from tilewright.lowering.emit.pallas.functions import held_as, jax_type, passed_as, static
from tilewright.lowering.emit.pallas.source import PallasSource, unsupported
from tilewright.lowering.emit.python.code import Code, as_tuple, fill, infix
from tilewright.lowering.emit.python.kernels import with_new_axes
from tilewright.passes.analysis.walks import is_inside
from tilewright.passes.tpu.tile_positions import grid_position, loop_of, steps_by

Access = tile.LoadOp | tile.StoreOp
_SCATTERS = {None: "set", "addf": "add", "addi": "add", "maxsi": "max", "minsi": "min"}


class Signature(NamedTuple):
    """What a kernel takes, in order: its inputs, traced scalars, its outputs, and other scalars by name."""

    inputs: list[RefOp]
    """Those that it reads, and the old contents of those that it updates."""
    traced: dict[SSAValue, Attribute]
    """Each comes as an array of one element of this type."""
    outputs: list[RefOp]
    has_checks: bool
    """Whether one more output holds a flag per check."""
    scalars: dict[str, SSAValue]
    is_wide: bool
    """Whether it uses 64-bit types."""


def _ref_of(access: Access) -> RefOp:
    if not isinstance(ref := access.buffer.owner, RefOp):
        raise unsupported(access)
    return ref


def _start_of(position: SSAValue) -> SSAValue | int | None:
    """The scalar at which a run of consecutive lanes starts."""
    function, arguments = definition(position)
    if function == "addi":
        lanes = [isinstance(argument.owner, tile.LanesOp) for argument in arguments]
        return arguments[lanes[0]] if any(lanes) and not dims_of(arguments[lanes[0]].type) else None
    return 0 if isinstance(position.owner, tile.LanesOp) else None


def _subscripts(access: Access) -> list[SSAValue | int]:
    """For each axis, where the access starts within the program's block."""
    found: list[SSAValue | int] = []
    for number, (axis, position) in enumerate(zip(_ref_of(access).axes, access.indices, strict=True)):
        dims = dims_of(position.type)
        start = _start_of(position) if dims else position
        if start is None or dims not in ((), (axis.block,)):
            valid = False
        elif axis.program is not None:
            valid = isinstance(start, SSAValue) and (grid_position(start) or [None])[0] == axis
        else:
            valid = not dims or isinstance(start, int) or steps_by(start, dims[0]) is not None
        if not valid or start is None:
            raise error_at(access, f"cannot emit '{access.name}' as Pallas: index {number} is not `{axis}`")
        found.append(start if axis.program is None else 0)
    return found


def _needed_by(op: Operation) -> list[SSAValue]:
    """The operands that appear in the op's text. A `BlockSpec` does the work of the others."""
    if not isinstance(op, Access):
        return list(op.operands)
    access = _ref_of(op).access.data
    indices: list[SSAValue | int] = list(op.indices) if access == "elements" else _subscripts(op)
    if isinstance(op, tile.LoadOp):
        others = [op.mask, op.fill] if op.fill is not None else []
    else:
        others = [op.value, op.mask if access != "blocks" else None]
    return [value for value in (*indices, *others) if isinstance(value, SSAValue)]


def print_kernel(kernel: tile.KernelOp, name: str, source: PallasSource, traced: Set[SSAValue]) -> Signature:
    """`traced` holds the scalars of the host that are no Python numbers."""
    ops, narrow = list(kernel.body.walk()), kernel.is_narrow
    live: set[Operation] = set()
    used: dict[SSAValue, None] = {}
    for op in reversed(ops):
        pure = bool(op.results) and not op.regions and effects_of(op).removable
        if not pure or any(result in used for result in op.results):
            live.add(op)
            used.update(dict.fromkeys(reversed(_needed_by(op))))
    captured = [v for v in reversed(used) if not is_inside(v, kernel)]
    scalars = [value for value in captured if constant_of(value) is None and not is_buffer(value.type)]
    printer = _KernelPrinter(source, narrow, live)
    wide = [op for op in ops if op in live and printer.is_wide(op)]
    if wide:
        source.lacks_on_tpu(next((op for op in wide if isinstance(op, Access)), wide[0]), "64-bit types")
    refs = pallas.refs_of(kernel)
    outputs = [ref for ref in refs if ref.mode.data != "read"]
    for ref in outputs:
        if any(other is not ref and may_be_same(other.buffer, ref.buffer) for other in refs):
            raise error_at(ref, "cannot emit 'pallas.ref' as Pallas: its kernel has another of that buffer")
    signature = Signature(
        [ref for ref in refs if ref.mode.data != "write"],
        {value: passed_as(held_as(value.type, narrow)) for value in scalars if value in traced},
        outputs,
        any(isinstance(op, tile.AssertOp) for op in ops),
        {f"n{number}": value for number, value in enumerate(v for v in scalars if v not in traced)},
        bool(wide),
    )
    printer.print(kernel, name, signature, used.keys())
    source.add(printer.out)
    return signature


class _KernelPrinter(BodyPrinter):
    def __init__(self, source: PallasSource, narrow: bool, live: set[Operation]) -> None:
        super().__init__(source, narrow, live)
        self.refs: dict[RefOp, str] = {}

    def is_wide(self, op: Operation) -> bool:
        """Whether the op handles 64-bit values."""
        if function_of(op) is None and not isinstance(op, Access | scf.ForOp | tile.Merging):
            return False
        return any(bit_width(self.element(value)) == 64 for value in (*_needed_by(op), *op.results))

    def print(self, kernel: tile.KernelOp, name: str, signature: Signature, used: Set[SSAValue]) -> None:
        out, rank = self.out, len(kernel.grid)
        inputs = {ref: out.name("in") for ref in signature.inputs}
        outputs = {ref: out.name("out") for ref in signature.outputs}
        self.refs = inputs | outputs
        for scalar, value in signature.scalars.items():
            self.operands[value] = static(Code(scalar), self.element(value))
        statics = [*signature.scalars, *kernel.configurations[0].sizes]
        words = {value: out.name("scalar") for value in signature.traced}
        parameters = [*inputs.values(), *words.values(), *outputs.values()]
        parameters += ["failed"] * signature.has_checks
        out.call(f"def {name}", [*parameters, *(["*", *statics] if statics else [])], ":")
        with out.indented():
            for program in (program for program in kernel.program_ids if program in used):
                cast = "" if self.element(program) == i32 else ".astype(jnp.int64)"
                out.line(f"{self.declare(program, 'p')} = pl.program_id({program.index}){cast}")
            for value, word in words.items():
                element = self.element(value)
                cast = "" if signature.traced[value] == element else f".astype({jax_type(element)})"
                out.line(f"{self.declare(value)} = {word}[0]{cast}")
            # An output starts out undefined. One that all programs share is set up by the first.
            once = ["failed[...] = jnp.zeros(failed.shape, jnp.int32)"] * signature.has_checks
            for ref in (ref for ref in outputs if ref in inputs):
                copy = f"{outputs[ref]}[...] = {inputs[ref]}[...]"
                if ref.access.data == "elements":
                    once.append(copy)
                else:
                    out.line(copy)
            if once:
                out.line(f"@pl.when(is_first({rank}))")
                with out.block("def set_up():"):
                    for line in once:
                        out.line(line)
            self.print_ops(kernel.body.block.ops)

    def print_op(self, op: Operation) -> None:
        if isinstance(op, Access) and _ref_of(op).access.data == "elements":
            self._print_gather(op) if isinstance(op, tile.LoadOp) else self._print_scatter(op)
        elif isinstance(op, tile.LoadOp):
            self._print_load(op)
        elif isinstance(op, tile.StoreOp):
            self._print_store(op)
        elif isinstance(op, tile.AssertOp):
            dims = joint_dims(op.operands)
            failing = fill("~{0}", [self.operand(op.condition, dims).code])
            failing = failing if op.mask is None else infix(failing, "&", self.operand(op.mask, dims).code)
            code = self.source.failures.code_for(op, op.message.data) - 1
            self.out.call("report", ["failed", str(code), failing.text])
        else:
            super().print_op(op)

    def _place(self, op: Access, units: str) -> tuple[Code, list[str]]:
        """The part of the block that the access touches, and its dimensions. A scalar index adds none.

        `units` is the subscript of each unit axis: ":" keeps it, and "0" drops it.
        """
        ref, starts, parts, dims = _ref_of(op), _subscripts(op), [], []
        name, shape = self.refs[ref], shape_of(ref.source.type)
        for axis in ref.layout:
            if axis == UNIT:
                parts.append(units)
                dims += ["1"] * (units == ":")
                continue
            (block, program), start, own = ref.axes[axis], starts[axis], dims_of(op.indices[axis].type)
            dims += own
            if program is not None:
                parts += [] if block is None else [":" if own else "0"]
            elif own:
                whole = isinstance(start, int) and self._fits(op, shape[axis], own[0])
                first = start if isinstance(start, int) else self.text(start)
                parts.append(":" if whole else f"pl.ds({first}, {block})")
            elif isinstance(start, SSAValue) and loop_of(start) is not None and op.mask is None:
                parts.append(self.text(start))
            elif isinstance(start, SSAValue):
                # Where the access is masked off, its index may be anything.
                parts.append(f"jnp.clip({self.text(start)}, 0, {name}.shape[{len(parts)}] - 1)")
        return Code(f"{name}[{'...' if set(parts) <= {':'} else ', '.join(parts)}]"), dims

    def _fits(self, op: Operation, size: int | None, block: str) -> bool:
        kernel = tile.enclosing_kernel(op)
        return kernel is not None and size is not None and size <= kernel.configurations[0].sizes[block]

    def _print_load(self, op: tile.LoadOp) -> None:
        if UNIT in _ref_of(op).layout and not joint_dims(op.indices):
            code, units = self._place(op, ":")
            for _ in units:
                code = Code(f"lane({code.text}, 0, 0)")
            self._finish_load(op, code, ())
            return
        code, dims = self._place(op, "0")
        wanted = tuple(dim for dim in op.dims if dim in dims)
        self._finish_load(op, _transposed(code, dims, wanted), wanted)

    def _print_gather(self, op: tile.LoadOp) -> None:
        name, dims = self.refs[_ref_of(op)], joint_dims(op.indices)
        self.source.lacks_on_tpu(op, "a gather")
        indices = as_tuple([self.text(position, dims) for position in op.indices])
        self._finish_load(op, Code(f'{name}[...].at[{indices}].get(mode="clip")'), dims)

    def _finish_load(self, op: tile.LoadOp, code: Code, dims: Dims) -> None:
        code, covered = with_new_axes(code, dims, op.dims), set(dims)
        if op.mask is not None and op.fill is not None:
            code = Code(f"jnp.where({self.text(op.mask, op.dims)}, {code.text}, {self.text(op.fill)})")
            covered.update(dims_of(op.mask.type))
        if covered != set(op.dims):
            code = Code(f"jnp.broadcast_to({code.text}, {as_tuple(op.dims)})")
        self.out.line(f"{self.declare(op.result)} = {code.text}")

    def _print_store(self, op: tile.StoreOp) -> None:
        place, dims = self._place(op, ":")
        if op.atomic is not None or not set(op.dims) <= set(dims):
            raise error_at(
                op, "cannot emit 'tile.store' as Pallas: its lanes collide, so it takes `elements`"
            )

        def laid_out(value: SSAValue) -> Code:
            own = [dim for dim in dims if dim in dims_of(value.type)]
            return with_new_axes(_transposed(self.operand(value).code, dims_of(value.type), own), own, dims)

        value = laid_out(op.value).text
        if op.mask is not None and _ref_of(op).access.data == "masked":
            value = f"jnp.where({laid_out(op.mask).text}, {value}, {place.text})"
        elif len(dims_of(op.value.type)) < len(op.dims) or (dims and not op.dims):
            value = f"jnp.broadcast_to({value}, {as_tuple(dims)})"
        self.out.line(f"{place.text} = {value}")

    def _print_scatter(self, op: tile.StoreOp) -> None:
        combiner = None if op.atomic is None else op.atomic.data
        if (how := _SCATTERS.get(combiner)) is None:
            raise error_at(op, f"cannot emit 'tile.store' as Pallas: JAX has no scatter by {combiner}")
        self.source.lacks_on_tpu(op, "a scatter")
        indices = as_tuple([self.text(position, op.dims) for position in op.indices])
        mask = "True" if op.mask is None else self.text(op.mask, op.dims)
        self.out.call(
            "scatter", [self.refs[_ref_of(op)], indices, self.text(op.value, op.dims), mask, f'"{how}"']
        )


def _transposed(code: Code, dims: Sequence[str], wanted: Sequence[str]) -> Code:
    """The permutation counts only the dimensions that the value has."""
    order = [dims.index(dim) for dim in wanted]
    return code if order == sorted(order) else Code(f"jnp.transpose({code.text}, {tuple(order)})")
