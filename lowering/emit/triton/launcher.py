"""Prints a function's host code as Python that allocates with PyTorch and launches the kernels."""

import math
from collections.abc import Sequence

from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, SSAValue

from tilewright.diagnostics import error_at
from tilewright.dialects import tile, tix
from tilewright.dialects.common.buffers import shape_of
from tilewright.dialects.common.control import Control
from tilewright.dialects.common.donation import is_donated
from tilewright.dialects.common.limits import MAX_PROGRAMS
from tilewright.dialects.common.scalar import function_of, integer_of, is_float, type_name
from tilewright.dialects.tile.types import Configuration
from tilewright.element_types import DTYPE_NAMES
from tilewright.lowering.emit.interface import line_suffix
from tilewright.lowering.emit.python.code import Function, as_tuple
from tilewright.lowering.emit.python.host import HostPrinter, print_bytes
from tilewright.lowering.emit.python.scalars import float_type
from tilewright.lowering.emit.triton.boxes import box_shape
from tilewright.lowering.emit.triton.kernel import print_kernel
from tilewright.lowering.emit.triton.parameters import (
    FAILED,
    OVERLAP,
    TRAP,
    Parameter,
    parameters_of,
    to_word,
)
from tilewright.lowering.emit.triton.source import TritonSource, unsupported
from tilewright.passes.analysis.walks import ops_in, terminator

# Passes place every FMA, and libdevice must keep subnormal numbers.
_OPTIONS = ("enable_fp_fusion=False", "enable_reflect_ftz=False")


def _torch_type(type_: Attribute) -> str:
    return f"torch.{DTYPE_NAMES[type_name(type_)]}"


class LauncherPrinter(HostPrinter):
    language = "Triton"

    def __init__(self, function: FuncOp, symbol: str, source: TritonSource) -> None:
        super().__init__(function, symbol, source)
        self._kernels: dict[tile.KernelOp, str] = {}
        self._parameters = {op: parameters_of(op) for op in self.ops if isinstance(op, tile.KernelOp)}
        parameters = [parameter for own in self._parameters.values() for parameter in own]
        self._has_checks = any(parameter.name == FAILED for parameter in parameters)
        self._overlaps = any(parameter.name == OVERLAP for parameter in parameters)
        self._has_launched = False
        """Whether a kernel is sure to lie ahead. The first must wait for whatever wrote the arguments."""
        self._has_library = any(isinstance(op, tix.LibraryOp) for op in self.ops)
        self._frees = any(isinstance(op, tix.FreeOp) for op in self.ops)
        self._unfilled: set[SSAValue] = set()
        """The adopted buffers that no call has given yet. Until then, their variables hold their shapes."""
        self._results = [value for value in terminator(self.body).operands if not is_donated(value)]
        self._library = source.library
        self._library.enter(function)
        self._needed = {parameter.value for parameter in parameters}
        """Leaves out the scalars that only kernels need, and compute for themselves."""
        for op in reversed(self.ops):
            if function_of(op) is None or op.results[0] in self._needed:
                self._needed.update(op.operands)

    def parameters(self, arguments: list[str]) -> list[str]:
        """With a library they come as a list, which is emptied so that each can go after its last use."""
        return ["arguments", "library"] if self._has_library else arguments

    def options(self) -> list[str]:
        """With a library, the caller may give the memory of the new results."""
        return [
            *["results=None"] * self._has_library,
            *[f"{FAILED}=None"] * self._has_checks,
            'device="cuda"',
        ]

    def print_body(self) -> None:
        if self._has_library and self.body.args:
            comma = "," * (len(self.body.args) == 1)
            self.out.call("", [self.text(x) + comma for x in self.body.args], " = arguments")
            self.out.line("arguments.clear()")
        if self._has_checks:
            self.out.line(f"{TRAP} = {FAILED} is None")
            self.out.line(f"{FAILED} = trap_flags() if {TRAP} else {FAILED}")
        if self._overlaps:
            self.out.line(f"{OVERLAP} = has_tma(device)  # Both came with sm_90.")
        self.print_entry_block()

    def viewed(self, array: str, element: str) -> str:
        return f"{array}.view(torch.{DTYPE_NAMES[element]})"

    def unsupported(self, op: Operation) -> Exception:
        return unsupported(op)

    def print_op(self, op: Operation) -> None:
        if isinstance(op, tix.StrideOp):
            self.out.line(f"{self.declare(op.result)} = {self.text(op.buffer)}.stride({op.axis.value.data})")
        elif isinstance(op, tile.TryDescriptorsOp):
            self._print_attempt(op)
        elif isinstance(op, tix.LibraryOp):
            self._print_library_call(op)
        elif isinstance(op, tix.FreeOp):
            self.out.line(f"del {self.text(op.buffer)}")
        elif function_of(op) is None or op.results[0] in self._needed:
            super().print_op(op)

    def print_alloc(self, op: tix.AllocOp, shape: str) -> None:
        head = f"{self.declare(op.result)} = "
        if self._has_library and op.result in self._results:
            given = f"results[{self._results.index(op.result)}]"
            given = self.viewed(given, type_name(op.result.type)) if self._outer_results else given
            head += f"{given} if results else "
        if op.is_adopted:
            self._unfilled.add(op.result)
            self.out.line(head + shape)
            return
        arguments = [shape, f"dtype={_torch_type(op.result.type)}", "device=device"]
        self.out.call(f"{head}torch.empty", arguments)

    def _print_library_call(self, op: tix.LibraryOp) -> None:
        asked_for = [out for out in op.destinations if out in self._unfilled]
        self._unfilled.difference_update(asked_for)
        head = f"{as_tuple(list(map(self.text, asked_for)))} = " if asked_for else ""
        number = self._library.number_for(op, asked_for)
        self.out.call(f"{head}library[{number}]", list(map(self.text, op.operands)), f"  # {op.routine.data}")

    def define_data(self, op: tix.ConstantOp, name: str) -> str:
        shape, dtype, out = shape_of(op.result.type), _torch_type(op.result.type), Function()
        out.line("@functools.cache")
        with out.block(f"def {name}(device):"):
            if 0 in shape:
                out.line(f"return torch.empty({shape}, dtype={dtype}, device=device)")
            else:
                print_bytes(op, out)
                flat = f"torch.frombuffer(bytearray(data), dtype={dtype})"
                out.line(f"return {flat}.reshape({shape}).to(device)")
        self.source.add(out)
        return f"{name}(device)"

    def print_load(self, op: tix.LoadOp) -> None:
        text = f"element({', '.join(map(self.text, op.operands))})"
        text = f"{float_type(op.result.type)}({text})" if is_float(op.result.type) else text
        self.out.line(f"{self.declare(op.result)} = {text}")
        if self._has_checks:
            self.out.line(f"stop_if_failed({FAILED})")

    def print_block(self, block: Block, arguments: Sequence[SSAValue] | None = None) -> Sequence[SSAValue]:
        had_launched, yielded = self._has_launched, super().print_block(block, arguments)
        if isinstance(block.parent_op(), Control):
            self._has_launched = had_launched
        return yielded

    def _print_attempt(self, op: tile.TryDescriptorsOp) -> None:
        """Triton raises for a kernel that needs too much shared memory before it launches anything."""
        out = self.out
        done = out.name("launched")
        out.line(f"{done} = False")
        condition = "" if op.condition is None else f"{self.text(op.condition)} and "
        with (
            out.block(f"if {condition}has_tma(device):"),
            out.block("with contextlib.suppress(NoDescriptor, triton.OutOfResources):"),
        ):
            for kernel in ops_in(op.body.block, tile.KernelOp):
                self.print_launch(kernel)
            out.line(f"{done} = True")
        with out.block(f"if not {done}:"):
            for kernel in ops_in(op.fallback.block, tile.KernelOp):
                self.print_launch(kernel)

    def _print_descriptor(self, op: tile.DescriptorOp, block_sizes: dict[str, str]) -> None:
        """Its box depends on the configuration, so it is made just ahead of the launch."""
        lists = (f"[{', '.join(map(self.text, values))}]" for values in (op.sizes, op.strides))
        arguments = [self.text(op.buffer), self.text(op.offset), *lists]
        arguments.append(box_shape(op.result.type, block_sizes))
        self.out.call(f"{self.declare(op.result, 'descriptor')} = describe", arguments)

    def print_launch(self, kernel: tile.KernelOp) -> None:
        if (name := self._kernels.get(kernel)) is None:
            name = self._kernels[kernel] = f"{self.symbol}_{self.out.name('kernel')}{line_suffix(kernel)}"
            print_kernel(kernel, name, self.source)
        chosen = kernel.configurations[0]
        sizes, warps = {size: str(value) for size, value in chosen.sizes.items()}, str(chosen.warps)
        if kernel.fit_size is not None and kernel.fit_extent is not None and len(kernel.configurations) > 1:
            self._print_choice(kernel.configurations, kernel.fit_size.data, self.text(kernel.fit_extent))
            sizes, warps = {size: size for size in sizes}, "warps"
        parameters = self._parameters[kernel]
        owners = (parameter.value.owner for parameter in parameters if parameter.value is not None)
        descriptors = [owner for owner in owners if isinstance(owner, tile.DescriptorOp)]
        for descriptor in descriptors:
            self._print_descriptor(descriptor, sizes)
        arguments = [self._argument(parameter, sizes) for parameter in parameters]
        arguments += [f"num_warps={warps}", *_OPTIONS]
        if self._has_launched and any(parameter.name == OVERLAP for parameter in parameters):
            arguments.append(f"launch_pdl={OVERLAP}")
        counts = [self._count(extent, sizes[step] if step else "1") for extent, step in kernel.grid]
        known = math.prod(int(count) for count in counts if count.isdigit())
        if known > MAX_PROGRAMS:
            raise error_at(kernel, f"expected at most {MAX_PROGRAMS} program instances, found {known}")
        if unknown := [count for count in counts if not count.isdigit()]:
            with self.out.block(f"if programs := {' * '.join([str(known)] * (known != 1) + unknown)}:"):
                self.out.call(f"{name}[(programs,)]", arguments)
        elif known:
            self.out.call(f"{name}[({known},)]", arguments)
            self._has_launched |= not isinstance(kernel.parent_op(), tile.TryDescriptorsOp)
        if descriptors and self._frees:
            self.out.line(f"del {', '.join(self.text(descriptor.result) for descriptor in descriptors)}")

    def _argument(self, parameter: Parameter, sizes: dict[str, str]) -> str:
        name, annotation, value = parameter
        if value is None:
            return f"{name}={sizes.get(name, name)}" if annotation else name
        return to_word(self.code(value), value.type).text if annotation else self.text(value)

    def _count(self, extent: SSAValue, step: str) -> str:
        if (size := integer_of(extent)) is not None and step.isdigit():
            return str(max(0, -(-size // int(step))))
        return f"max(0, {self.text(extent)})" if step == "1" else f"cdiv({self.text(extent)}, {step})"

    def _print_choice(self, configurations: Sequence[Configuration], size: str, extent: str) -> None:
        for number, choice in enumerate(configurations):
            test = f"{'elif' if number else 'if'} {extent} <= {choice.sizes[size]}:"
            with self.out.block("else:" if number == len(configurations) - 1 else test):
                values = ", ".join(map(str, (*choice.sizes.values(), choice.warps)))
                self.out.line(f"{', '.join((*choice.sizes, 'warps'))} = {values}")
