"""Prints each launch of a kernel as a `pallas_call`, within the JAX of its function."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from tilewright.dialects import tile, tix
from tilewright.dialects.common.buffers import shape_of
from tilewright.dialects.common.control import Control
from tilewright.dialects.common.scalar import integer_of
from tilewright.dialects.pallas import UNIT, RefOp, ViewOp
from tilewright.lowering.emit.pallas.functions import jax_type
from tilewright.lowering.emit.pallas.host import JaxPrinter
from tilewright.lowering.emit.pallas.kernel import Signature, print_kernel
from tilewright.lowering.emit.pallas.source import PallasSource
from tilewright.lowering.emit.python.code import as_tuple
from tilewright.passes.analysis.walks import host_blocks_of, host_ops


class LauncherPrinter(JaxPrinter):
    def __init__(self, function: FuncOp, symbol: str, source: PallasSource) -> None:
        super().__init__(function, symbol, source)
        self._reorders_checks = self.has_flags or any(isinstance(op, Control | tix.CallOp) for op in self.ops)
        """Whether the first check to fail may not be the one with the lowest number."""
        self._kernels: dict[Operation, tuple[str, Signature]] = {}
        for kernel in (op for op in self.ops if isinstance(op, tile.KernelOp)):
            name = f"{symbol}_{self.out.name('kernel')}"
            signature = print_kernel(kernel, name, source, self.flow.traced)
            self._kernels[kernel] = name, signature
            self.is_wide |= signature.is_wide
            self.has_flags |= signature.has_checks
        source.needs_x64 |= self.is_wide

    def written_by(self, op: Operation) -> list[SSAValue]:
        ops = [inner for block in host_blocks_of(op) for inner in host_ops(block)]
        outs = [out for inner in ops if isinstance(inner, tix.CallOp) for out in inner.destinations]
        signatures = (self._kernels[inner][1] for inner in ops if inner in self._kernels)
        return [*outs, *(ref.buffer for signature in signatures for ref in signature.outputs)]

    def print_op(self, op: Operation) -> None:
        # These alias a buffer, so each call takes them from its latest contents.
        if not isinstance(op, ViewOp | RefOp):
            super().print_op(op)

    def print_launch(self, kernel: tile.KernelOp) -> None:
        _, signature = self._kernels[kernel]
        if not signature.outputs and not signature.has_checks:
            return
        out, sizes = self.out, kernel.configurations[0].sizes
        if sizes:
            out.line(f"{', '.join(sizes)} = {', '.join(map(str, sizes.values()))}")
        counts = [f"pl.cdiv({self.text(n)}, {step})" if step else self.text(n) for n, step in kernel.grid]
        # Without a grid, a TPU takes no block that is larger than its array.
        out.line(f"grid = {as_tuple(counts or ['1'])}")
        with ExitStack() as stack:
            if not all((integer_of(extent) or 0) > 0 for extent in kernel.extents):
                stack.enter_context(out.block("if min(grid) > 0:"))
            written = {ref.buffer for ref in signature.outputs}
            buffers = dict.fromkeys(ref.buffer for ref in (*signature.inputs, *signature.outputs))
            variables = {b: stack.enter_context(self.contents(b, b in written)) for b in buffers}
            self._print_call(kernel, variables)

    def _print_call(self, kernel: tile.KernelOp, variables: Mapping[SSAValue, str]) -> None:
        out, sizes, (name, signature) = self.out, kernel.configurations[0].sizes, self._kernels[kernel]
        refs = dict.fromkeys([*signature.inputs, *signature.outputs])
        arrays = {ref: self._array(ref, variables[ref.buffer]) for ref in refs}
        operands = {ref: f"nonempty({text})" if _may_be_empty(ref) else text for ref, text in arrays.items()}
        ids = ", ".join(f"p{number}" for number in range(len(kernel.grid))) or "_"
        specs = {ref: _block_spec(ref, arrays[ref], ids, sizes) for ref in arrays}
        results = [
            out.name("result") if self._is_rearranged(ref) else arrays[ref] for ref in signature.outputs
        ]
        flags = [f"pl.BlockSpec(failed.shape, lambda {ids}: (0, 0))"] * signature.has_checks
        statics = [f"{scalar}={self.text(value)}" for scalar, value in signature.scalars.items()]
        words = [f"jnp.full(1, {self.text(v)}, {jax_type(type_)})" for v, type_ in signature.traced.items()]
        word_specs = ["pl.BlockSpec(memory_space=pltpu.SMEM)"] * len(words)
        out.line(f"{as_tuple([*results, *['flags'] * signature.has_checks])} = pl.pallas_call(")
        with out.indented():
            out.call("functools.partial", [name, *statics, *(f"{size}={size}" for size in sizes)], ",")
            shapes = [*(operands[ref] for ref in signature.outputs), *["failed"] * signature.has_checks]
            out.line(f"out_shape=[jax.ShapeDtypeStruct(a.shape, a.dtype) for a in {as_tuple(shapes)}],")
            out.line("grid=grid,")
            self._print_list("in_specs", [*(specs[ref] for ref in signature.inputs), *word_specs])
            self._print_list("out_specs", [*(specs[ref] for ref in signature.outputs), *flags])
            out.line("interpret=interpret,")
        out.call(")", [*(operands[ref] for ref in signature.inputs), *words])
        for ref, result in zip(signature.outputs, results, strict=True):
            if self._is_rearranged(ref):
                self._print_write_back(ref, variables[ref.buffer], arrays[ref], result)
        if signature.has_checks:
            out.line("failed = first_failure(failed, flags)" if self._reorders_checks else "failed |= flags")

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
                [self.text(run.start), *(f"({self.text(n)}, {self.text(step)})" for n, step in run.axes)]
            )
            for run in view.runs
        ]

    def _suffix(self, view: ViewOp) -> str:
        """That of the helpers which read and write through the view."""
        return "_at" if any(map(self.is_traced, view.starts)) else ""

    def _array(self, ref: RefOp, text: str) -> str:
        """The name of the buffer as Pallas is to see it."""
        order = [axis for axis in ref.layout if axis != UNIT]
        if ref.view is None and ref.order is None:
            return text
        name = self.out.name("operand")
        if (view := ref.view) is not None:
            source = f"{text}.reshape(-1)" if view.is_flat else text
            self.out.call(f"{name} = view{self._suffix(view)}", [source, *self._runs(view)])
            text = name
        text += f".transpose({tuple(order)})" if order != sorted(order) else ""
        if UNIT in ref.layout:
            text += f"[{', '.join('None' if axis == UNIT else ':' for axis in ref.layout)}]"
        if text != name:
            self.out.line(f"{name} = {text}")
        return name

    def _print_write_back(self, ref: RefOp, buffer: str, array: str, result: str) -> None:
        order = [axis for axis in ref.layout if axis != UNIT]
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
            self.out.call(f"{buffer} = unview{self._suffix(view)}", arguments, f".reshape({buffer}.shape)")
        else:
            self.out.call(f"{buffer} = unview{self._suffix(view)}", [buffer, result, *self._runs(view)])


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
