"""Prints a function's host code as JAX, in which each buffer is a variable that kernels assign anew."""

import base64
import textwrap
from collections.abc import Mapping, Sequence

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, SSAValue

from tilewright.diagnostics import error_at
from tilewright.dialects import tile, tix
from tilewright.dialects.common.buffers import is_buffer, shape_of
from tilewright.dialects.common.scalar import bit_width, constant_of, function_of, integer_of, type_name
from tilewright.dialects.pallas import UNIT, RefOp, ViewOp
from tilewright.dialects.upstream.dense import dense_to_numpy
from tilewright.dtypes import DTYPES
from tilewright.lowering.emit.pallas.body import as_tuple
from tilewright.lowering.emit.pallas.functions import jax_type
from tilewright.lowering.emit.pallas.kernel import Signature, print_kernel
from tilewright.lowering.emit.pallas.source import Source, name_of, unsupported
from tilewright.lowering.emit.triton.host_functions import host_constant, require_scalars, spell_on_host
from tilewright.lowering.emit.triton.source import Code, Function


def _not_on_host(body: Block) -> set[Operation]:
    """The scalar ops that Python cannot spell, and those that follow from them."""
    found: set[Operation] = set()
    for op in body.ops:
        if (function := function_of(op)) is not None:
            code = spell_on_host(
                function, [Code("x")] * len(op.operands), op.operand_types[-1], op.result_types[0]
            )
            if code is None or any(operand.owner in found for operand in op.operands):
                found.add(op)
    return found


class LauncherPrinter:
    def __init__(self, function: FuncOp, symbol: str, source: Source) -> None:
        self.function = function
        self.symbol = symbol
        self.source = source
        self.out = Function()
        self.names: dict[SSAValue, str] = {}
        self.kernels: dict[Operation, tuple[str, Signature]] = {}

    def print(self) -> None:
        if len(self.function.body.blocks) != 1:
            raise error_at(self.function, "cannot emit a function of several blocks as Pallas")
        body, out = self.function.body.block, self.out
        require_scalars(body)
        skipped = _not_on_host(body)
        for kernel in (op for op in body.ops if isinstance(op, tile.KernelOp)):
            name = f"{self.symbol}_{out.name('kernel')}"
            self.kernels[kernel] = name, print_kernel(kernel, name, self.source, skipped)
        signatures = [signature for _, signature in self.kernels.values()]
        values = (*body.args, *(result for op in body.ops for result in op.results))
        wide = any(is_buffer(value.type) and bit_width(value.type) == 64 for value in values)
        wide |= any(signature.is_wide for signature in signatures)
        self.source.needs_x64 |= wide
        arguments = [self._declare(argument, "arg") for argument in body.args]
        out.call(f"def {self.symbol}", [*arguments, "*", "interpret=False"], ":")
        with out.indented():
            out.line(f"with jax.enable_x64({wide}):")
            with out.indented():
                if any(signature.has_checks for signature in signatures):
                    out.line("failed = jnp.zeros((1, len(FAILURES)), jnp.int32)")
                for op in (op for op in body.ops if op not in skipped):
                    self._print_op(op)
        self.source.add(out)

    def _declare(self, value: SSAValue, prefix: str) -> str:
        self.names[value] = self.out.name(prefix)
        return self.names[value]

    def _code(self, value: SSAValue) -> Code:
        if (number := constant_of(value)) is not None:
            return host_constant(number, value.type)
        if value not in self.names and isinstance(op := value.owner, Operation):
            raise error_at(op, f"cannot emit '{name_of(op)}' as Pallas where host code needs its result")
        return Code(self.names[value])

    def _text(self, value: SSAValue) -> str:
        return self._code(value).text

    def _print_op(self, op: Operation) -> None:
        out = self.out
        if (function := function_of(op)) is not None:
            codes = [self._code(operand) for operand in op.operands]
            code = spell_on_host(function, codes, op.operand_types[-1], op.result_types[0])
            assert code is not None
            out.line(f"{self._declare(op.results[0], 's')} = {code.text}")
            return
        match op:
            case tix.DimOp():
                size = f"{self._text(op.buffer)}.shape[{op.axis.value.data}]"
                out.line(f"{self._declare(op.result, 's')} = {size}")
            case tix.AllocOp():
                dynamic = map(self._text, op.sizes)
                shape = [next(dynamic) if size is None else str(size) for size in shape_of(op.result.type)]
                name = self._declare(op.result, "buffer")
                out.call(f"{name} = jnp.empty", [as_tuple(shape), jax_type(op.result.type)])
            case tix.ConstantOp():
                name = self._declare(op.result, "constant")
                self._print_data(op, f"{self.symbol}_{name}")
                out.line(f"{name} = {self.symbol}_{name}()")
            case tile.KernelOp():
                self._print_call(op, *self.kernels[op])
            case ReturnOp():
                if not all(is_buffer(type_) for type_ in op.operand_types):
                    raise unsupported(op)
                flags = ["failed[0]"] * any(signature.has_checks for _, signature in self.kernels.values())
                out.line(f"return {as_tuple([*map(self._text, op.operands), *flags])}")
            case ViewOp() | RefOp():
                pass  # They alias a buffer, so each call takes them from its latest contents.
            case _ if op.name == "cf.assert":
                out.line(f"if not {self._code(op.operands[0]).within()}:")
                with out.indented():
                    out.line(f"raise CheckFailed({self.source.failures.code_for(op) - 1})")
            case _ if op.name != "arith.constant" or is_buffer(op.result_types[0]):
                raise unsupported(op)

    def _print_data(self, op: tix.ConstantOp, name: str) -> None:
        type_, out = op.result.type, Function()
        data = base64.b64encode(dense_to_numpy(op.value).astype(DTYPES[type_name(type_)]).tobytes()).decode()
        out.line(f"def {name}():")
        with out.indented():
            out.line("data = base64.b64decode(")
            for row in textwrap.wrap(data, 96, break_on_hyphens=False) or [""]:
                out.line(f'    "{row}"')
            out.line(")")
            out.line(f"return jnp.asarray(np.frombuffer(data, {jax_type(type_)}).reshape({shape_of(type_)}))")
        self.source.add(out)

    def _print_call(self, kernel: tile.KernelOp, name: str, signature: Signature) -> None:
        if not signature.outputs and not signature.has_checks:
            return
        out, sizes = self.out, kernel.configurations[0].sizes
        if sizes:
            out.line(f"{', '.join(sizes)} = {', '.join(map(str, sizes.values()))}")
        counts = [f"pl.cdiv({self._text(n)}, {step})" if step else self._text(n) for n, step in kernel.grid]
        # Without a grid, a TPU takes no block that is larger than its array.
        out.line(f"grid = {as_tuple(counts or ['1'])}")
        if all((integer_of(extent) or 0) > 0 for extent in kernel.extents):
            self._print_pallas_call(kernel, name, signature)
            return
        out.line("if min(grid) > 0:")
        with out.indented():
            self._print_pallas_call(kernel, name, signature)

    def _print_pallas_call(self, kernel: tile.KernelOp, name: str, signature: Signature) -> None:
        out, sizes = self.out, kernel.configurations[0].sizes
        arrays = {ref: self._array(ref) for ref in dict.fromkeys([*signature.inputs, *signature.outputs])}
        operands = {ref: f"nonempty({text})" if _may_be_empty(ref) else text for ref, text in arrays.items()}
        ids = ", ".join(f"p{number}" for number in range(len(kernel.grid))) or "_"
        specs = {ref: _block_spec(ref, arrays[ref], ids, sizes) for ref in arrays}
        results = [
            out.name("result") if self._is_rearranged(ref) else arrays[ref] for ref in signature.outputs
        ]
        flags = [f"pl.BlockSpec(failed.shape, lambda {ids}: (0, 0))"] * signature.has_checks
        statics = [f"{scalar}={self._text(value)}" for scalar, value in signature.scalars.items()]
        out.line(f"{as_tuple([*results, *['flags'] * signature.has_checks])} = pl.pallas_call(")
        with out.indented():
            out.call("functools.partial", [name, *statics, *(f"{size}={size}" for size in sizes)], ",")
            shapes = [*(operands[ref] for ref in signature.outputs), *["failed"] * signature.has_checks]
            out.line(f"out_shape=[jax.ShapeDtypeStruct(a.shape, a.dtype) for a in {as_tuple(shapes)}],")
            out.line("grid=grid,")
            self._print_list("in_specs", [specs[ref] for ref in signature.inputs])
            self._print_list("out_specs", [*(specs[ref] for ref in signature.outputs), *flags])
            out.line("interpret=interpret,")
        out.call(")", [operands[ref] for ref in signature.inputs])
        for ref, result in zip(signature.outputs, results, strict=True):
            if self._is_rearranged(ref):
                self._print_write_back(ref, arrays[ref], result)
        if signature.has_checks:
            out.line("failed |= flags")

    def _print_list(self, keyword: str, items: Sequence[str]) -> None:
        if len(items) <= 1:
            self.out.line(f"{keyword}=[{''.join(items)}],")
            return
        self.out.line(f"{keyword}=[")
        for item in items:
            self.out.line(f"    {item},")
        self.out.line("],")

    def _is_rearranged(self, ref: RefOp) -> bool:
        return ref.view is not None or ref.order is not None or _may_be_empty(ref)

    def _runs(self, view: ViewOp) -> list[str]:
        return [
            as_tuple(
                [self._text(run.start), *(f"({self._text(n)}, {self._text(step)})" for n, step in run.axes)]
            )
            for run in view.runs
        ]

    def _array(self, ref: RefOp) -> str:
        """The name of the buffer as Pallas is to see it."""
        text, order = self._text(ref.buffer), [axis for axis in ref.layout if axis != UNIT]
        if ref.view is None and ref.order is None:
            return text
        name = self.out.name("operand")
        if (view := ref.view) is not None:
            self.out.call(
                f"{name} = view", [f"{text}.reshape(-1)" if view.is_flat else text, *self._runs(view)]
            )
            text = name
        text += f".transpose({tuple(order)})" if order != sorted(order) else ""
        if UNIT in ref.layout:
            text += f"[{', '.join('None' if axis == UNIT else ':' for axis in ref.layout)}]"
        if text != name:
            self.out.line(f"{name} = {text}")
        return name

    def _print_write_back(self, ref: RefOp, array: str, result: str) -> None:
        buffer, order = self._text(ref.buffer), [axis for axis in ref.layout if axis != UNIT]
        if _may_be_empty(ref):
            self.out.line(f"{result} = {result} if {array}.size else {array}")
        if UNIT in ref.layout:
            result += f"[{', '.join('0' if axis == UNIT else ':' for axis in ref.layout)}]"
        if order != sorted(order):
            result += f".transpose({tuple(order.index(axis) for axis in range(len(order)))})"
        if (view := ref.view) is None:
            self.out.line(f"{buffer} = {result}")
        elif view.is_flat:
            arguments = [f"{buffer}.reshape(-1)", result, *self._runs(view)]
            self.out.call(f"{buffer} = unview", arguments, f".reshape({buffer}.shape)")
        else:
            self.out.call(f"{buffer} = unview", [buffer, result, *self._runs(view)])


def _may_be_empty(ref: RefOp) -> bool:
    """An axis that a program id runs along is empty only if the grid is."""
    axes = zip(ref.axes, shape_of(ref.source.type), strict=True)
    return any(axis.program is None and not size for axis, size in axes)


def _block_spec(ref: RefOp, array: str, ids: str, sizes: Mapping[str, int]) -> str:
    shape, block, place = shape_of(ref.source.type), [], []
    for number, axis in enumerate(ref.layout):
        step, program = (None, None) if axis == UNIT else ref.axes[axis]
        size = 1 if axis == UNIT else shape[axis]
        place.append("0" if program is None else f"p{program}")
        if program is not None or (step is not None and size is not None and size <= sizes[step]):
            block.append(str(step))
        elif step is None and size:
            block.append(str(size))
        else:
            length = f"{array}.shape[{number}]" if size is None else str(size)
            block.append(f"padded({length}, {step})" if step else f"padded({length})")
    return f"pl.BlockSpec({as_tuple(block)}, lambda {ids}: {as_tuple(place)})"
