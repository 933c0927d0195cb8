"""Prints a function's host code as Python that allocates with PyTorch and launches the kernels."""

import base64
import math
import textwrap
from collections.abc import Sequence

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Operation, SSAValue

from tilewright.diagnostics import error_at
from tilewright.dialects import tile, tix
from tilewright.dialects.common.buffers import is_buffer, shape_of
from tilewright.dialects.common.limits import MAX_PROGRAMS
from tilewright.dialects.common.scalar import constant_of, function_of, integer_of, type_name
from tilewright.dialects.tile.types import Configuration
from tilewright.dialects.upstream.dense import dense_to_numpy
from tilewright.dtypes import DTYPES
from tilewright.lowering.emit.triton.boxes import box_shape
from tilewright.lowering.emit.triton.host_functions import host_constant, require_scalars, spell_on_host
from tilewright.lowering.emit.triton.kernel import print_kernel, unsupported
from tilewright.lowering.emit.triton.parameters import FAILED, TRAP, parameters_of
from tilewright.lowering.emit.triton.source import Code, Function, Source
from tilewright.passes.analysis.walks import ops_in

# Passes place every FMA, and libdevice must keep subnormal numbers.
_OPTIONS = ("enable_fp_fusion=False", "enable_reflect_ftz=False")


def _tuple(items: Sequence[str]) -> str:
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"


def _torch_type(type_: Attribute) -> str:
    return f"torch.{DTYPES[type_name(type_)].name}"


def _needed_on_host(body: Block) -> list[Operation]:
    """The ops of `body`, less the scalar ones that only kernels need and compute for themselves."""
    needed: list[Operation] = []
    used: set[SSAValue | None] = set()
    for op in reversed(body.ops):
        if function_of(op) is None or op.results[0] in used:
            needed.append(op)
            tried = (inner for region in op.regions for inner in region.ops)
            for part in (op, *(tried if isinstance(op, tile.TryDescriptorsOp) else ())):
                used.update(part.operands)
                used.update(p.value for p in (parameters_of(part) if isinstance(part, tile.KernelOp) else ()))
    return needed[::-1]


class LauncherPrinter:
    def __init__(self, function: FuncOp, symbol: str, source: Source) -> None:
        self.function = function
        self.symbol = symbol
        self.source = source
        self.out = Function()
        self.names: dict[SSAValue, str] = {}

    def print(self) -> None:
        if len(self.function.body.blocks) != 1:
            raise error_at(self.function, "cannot emit a function of several blocks as Triton")
        body = self.function.body.block
        require_scalars(body)
        arguments = [self._declare(argument, "arg") for argument in body.args]
        flags = [f"{FAILED}=None"] if any(isinstance(op, tile.AssertOp) for op in body.walk()) else []
        self.out.call(f"def {self.symbol}", [*arguments, "*", *flags, 'device="cuda"'], ":")
        with self.out.indented():
            if flags:
                self.out.line(f"{TRAP} = {FAILED} is None")
                self.out.line(f"{FAILED} = trap_flags() if {TRAP} else {FAILED}")
            for op in _needed_on_host(body):
                self._print_op(op)
        self.source.add(self.out)

    def _declare(self, value: SSAValue, prefix: str) -> str:
        self.names[value] = self.out.name(prefix)
        return self.names[value]

    def _code(self, value: SSAValue) -> Code:
        number = constant_of(value)
        return Code(self.names[value]) if number is None else host_constant(number, value.type)

    def _text(self, value: SSAValue) -> str:
        return self._code(value).text

    def _print_op(self, op: Operation) -> None:
        out = self.out
        if (function := function_of(op)) is not None:
            codes = [self._code(operand) for operand in op.operands]
            if (code := spell_on_host(function, codes, op.operand_types[-1], op.result_types[0])) is None:
                raise error_at(op, f"cannot emit '{function}' of {op.operand_types[-1]} outside a kernel")
            out.line(f"{self._declare(op.results[0], 's')} = {code.text}")
            return
        match op:
            case tix.DimOp():
                out.line(
                    f"{self._declare(op.result, 's')} = {self._text(op.buffer)}.shape[{op.axis.value.data}]"
                )
            case tix.StrideOp():
                out.line(
                    f"{self._declare(op.result, 's')} = {self._text(op.buffer)}.stride({op.axis.value.data})"
                )
            case tix.AllocOp():
                dynamic = map(self._text, op.sizes)
                shape = [next(dynamic) if size is None else str(size) for size in shape_of(op.result.type)]
                arguments = [_tuple(shape), f"dtype={_torch_type(op.result.type)}", "device=device"]
                out.call(f"{self._declare(op.result, 'buffer')} = torch.empty", arguments)
            case tix.ConstantOp():
                name = self._declare(op.result, "constant")
                self._print_data(op, f"{self.symbol}_{name}")
                out.line(f"{name} = {self.symbol}_{name}(device)")
            case tile.KernelOp():
                self._print_launch(op)
            case tile.TryDescriptorsOp():
                self._print_attempt(op)
            case ReturnOp():
                if not all(is_buffer(type_) for type_ in op.operand_types):
                    raise unsupported(op)
                out.line(f"return {_tuple([self._text(value) for value in op.operands])}")
            case _ if op.name == "cf.assert":
                out.line(f"if not {self._text(op.operands[0])}:")
                with out.indented():
                    out.line(f"raise CheckFailed({self.source.failures.code_for(op) - 1})")
            case _ if op.name != "arith.constant" or is_buffer(op.result_types[0]):
                raise unsupported(op)

    def _print_data(self, op: tix.ConstantOp, name: str) -> None:
        type_ = op.result.type
        data = dense_to_numpy(op.value).astype(DTYPES[type_name(type_)]).tobytes()
        shape, dtype = _tuple(list(map(str, shape_of(type_)))), _torch_type(type_)
        out = Function()
        out.line("@functools.cache")
        out.line(f"def {name}(device):")
        with out.indented():
            if data:
                out.line("data = base64.b64decode(")
                for row in textwrap.wrap(base64.b64encode(data).decode(), 96, break_on_hyphens=False):
                    out.line(f'    "{row}"')
                out.line(")")
                out.line(
                    f"return torch.frombuffer(bytearray(data), dtype={dtype}).reshape({shape}).to(device)"
                )
            else:
                out.line(f"return torch.empty({shape}, dtype={dtype}, device=device)")
        self.source.add(out)

    def _print_attempt(self, op: tile.TryDescriptorsOp) -> None:
        """Triton raises for a kernel that needs too much shared memory before it launches anything."""
        out = self.out
        done = out.name("launched")
        out.line(f"{done} = False")
        out.line(f"if {'' if op.condition is None else f'{self._text(op.condition)} and '}has_tma(device):")
        with out.indented():
            out.line("with contextlib.suppress(NoDescriptor, triton.OutOfResources):")
            with out.indented():
                for kernel in ops_in(op.body.block, tile.KernelOp):
                    self._print_launch(kernel)
                out.line(f"{done} = True")
        out.line(f"if not {done}:")
        with out.indented():
            for kernel in ops_in(op.fallback.block, tile.KernelOp):
                self._print_launch(kernel)

    def _print_descriptor(self, op: tile.DescriptorOp, block_sizes: dict[str, str]) -> None:
        """Its box depends on the configuration, so it is made just ahead of the launch."""
        lists = (f"[{', '.join(map(self._text, values))}]" for values in (op.sizes, op.strides))
        arguments = [self._text(op.buffer), self._text(op.offset), *lists]
        arguments.append(box_shape(op.result.type, block_sizes))
        self.out.call(f"{self._declare(op.result, 'descriptor')} = describe", arguments)

    def _print_launch(self, kernel: tile.KernelOp) -> None:
        name = f"{self.symbol}_{self.out.name('kernel')}"
        print_kernel(kernel, name, self.source)
        chosen = kernel.configurations[0]
        sizes, warps = {size: str(value) for size, value in chosen.sizes.items()}, str(chosen.warps)
        if kernel.fit_size is not None and kernel.fit_extent is not None and len(kernel.configurations) > 1:
            self._print_choice(kernel.configurations, kernel.fit_size.data, self._text(kernel.fit_extent))
            sizes, warps = {size: size for size in sizes}, "warps"
        parameters = parameters_of(kernel)
        for value in (parameter.value for parameter in parameters):
            if value is not None and isinstance(value.owner, tile.DescriptorOp):
                self._print_descriptor(value.owner, sizes)
        arguments = [
            self._text(p.value)
            if p.value is not None
            else f"{p.name}={sizes.get(p.name, p.name)}"
            if p.annotation
            else p.name
            for p in parameters
        ]
        arguments += [f"num_warps={warps}", *_OPTIONS]
        counts = [self._count(extent, sizes[step] if step else "1") for extent, step in kernel.grid]
        known = math.prod(int(count) for count in counts if count.isdigit())
        if known > MAX_PROGRAMS:
            raise error_at(kernel, f"expected at most {MAX_PROGRAMS} program instances, found {known}")
        if unknown := [count for count in counts if not count.isdigit()]:
            self.out.line(f"if programs := {' * '.join([str(known)] * (known != 1) + unknown)}:")
            with self.out.indented():
                self.out.call(f"{name}[(programs,)]", arguments)
        elif known:
            self.out.call(f"{name}[({known},)]", arguments)

    def _count(self, extent: SSAValue, step: str) -> str:
        if (size := integer_of(extent)) is not None and step.isdigit():
            return str(max(0, -(-size // int(step))))
        return f"max(0, {self._text(extent)})" if step == "1" else f"cdiv({self._text(extent)}, {step})"

    def _print_choice(self, configurations: Sequence[Configuration], size: str, extent: str) -> None:
        for number, choice in enumerate(configurations):
            test = f"{'elif' if number else 'if'} {extent} <= {choice.sizes[size]}:"
            self.out.line("else:" if number == len(configurations) - 1 else test)
            with self.out.indented():
                values = ", ".join(map(str, (*choice.sizes.values(), choice.warps)))
                self.out.line(f"{', '.join((*choice.sizes, 'warps'))} = {values}")
