"""Prints host code as JAX, in which each buffer is a variable that is assigned anew.

A traced loop or branch becomes functions, through which the buffers that it writes are threaded. A memref
that may stand for several buffers is a variable that holds the number of one.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from xdsl.dialects import scf
from xdsl.dialects.builtin import i32
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.common.buffers import is_buffer, shape_of
from tilewright.dialects.common.control import Control
from tilewright.dialects.common.scalar import bit_width, constant_of, function_of, is_float, signed_range
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.element_types import DTYPE_NAMES
from tilewright.lowering.emit.pallas.flow import Flow
from tilewright.lowering.emit.pallas.functions import Operand, constant, held_as, jax_type, spell, static
from tilewright.lowering.emit.pallas.source import PallasSource, unsupported
from tilewright.lowering.emit.python.code import Code, Function, as_tuple
from tilewright.lowering.emit.python.host import HostPrinter, print_bytes
from tilewright.passes.analysis.walks import ancestors, is_inside

_READING_ALL_BITS = ("uitofp", "bitcast")
_UNEQUAL_SIZES = "JAX cannot trace a choice between buffers whose sizes differ"


class JaxPrinter(HostPrinter):
    language = "Pallas"

    def __init__(self, function: FuncOp, symbol: str, source: PallasSource) -> None:
        super().__init__(function, symbol, source)
        self.flow = Flow(self.ops)
        self.is_wide = self._has_wide_values()
        self.has_flags = any(map(self._sets_flag, self.ops))
        """Whether the variable `failed` holds a flag per check."""
        self._numbers: dict[SSAValue, int] = {}
        self._way_out: list[str] | None = None
        """What the function of a traced region returns if a check fails while it is traced."""

    @abstractmethod
    def written_by(self, op: Operation) -> list[SSAValue]:
        """The memrefs that the kernels within `op` write."""

    def _has_wide_values(self) -> bool:
        values = (*self.body.args, *(result for op in self.ops for result in op.results))
        if any(is_buffer(value.type) and bit_width(value.type) == 64 for value in values):
            return True
        long = [v for v in self.flow.traced if not is_buffer(v.type) and bit_width(v.type) == 64]
        casts = (op for op in self.ops if function_of(op) in _READING_ALL_BITS)
        sources = [op.operands[0] for op in casts if op.results[0] in self.flow.traced]
        if any(is_float(value.type) for value in long) or any(bit_width(v.type) == 64 for v in sources):
            return True
        # A counter stays within its bounds, and JAX refuses a Python number that is too large for its type.
        counters = {op.body.block.args[0] for op in self.ops if isinstance(op, scf.ForOp)}
        analysis, (least, most) = IndexAnalysis(), signed_range(i32)
        ranges = (analysis.expr(value).range for value in long if value not in counters)
        return not all(least <= low and high <= most for low, high in ranges)

    def _sets_flag(self, op: Operation) -> bool:
        if op.name != "cf.assert":
            return False
        return op.operands[0] in self.flow.traced or any(map(self.flow.is_traced, ancestors(op)))

    def options(self) -> list[str]:
        return ["interpret=False"]

    def print_body(self) -> None:
        with self.out.block(f"with jax.enable_x64({self.is_wide}):"):
            if self.has_flags:
                self.out.line("failed = jnp.zeros((1, len(FAILURES)), jnp.int32)")
            self.print_entry_block()

    def viewed(self, array: str, element: str) -> str:
        return f"{array}.view(jnp.{DTYPE_NAMES[element]})"

    def print_return(self, results: Sequence[str]) -> None:
        super().print_return([*results, *["failed[0]"] * self.has_flags])

    def unsupported(self, op: Operation) -> Exception:
        return unsupported(op)

    # Buffers

    def print_alloc(self, op: tix.AllocOp, shape: str) -> None:
        self.out.call(f"{self.declare(op.result)} = jnp.empty", [shape, jax_type(op.result.type)])

    def define_data(self, op: tix.ConstantOp, name: str) -> str:
        type_, out = op.result.type, Function()
        with out.block(f"def {name}():"):
            print_bytes(op, out)
            out.line(f"return jnp.asarray(np.frombuffer(data, {jax_type(type_)}).reshape({shape_of(type_)}))")
        self.source.add(out)
        return f"{name}()"

    def declare(self, value: SSAValue, prefix: str | None = None) -> str:
        return super().declare(value, "which" if self.flow.buffers(value) != [value] else prefix)

    def _buffers(self, memref: SSAValue) -> list[SSAValue]:
        """Those that it may stand for, under the present bindings."""
        memref = self.resolve(memref)
        found = self.flow.buffers(memref)
        return found if found == [memref] else list(dict.fromkeys(b for v in found for b in self._buffers(v)))

    def _number(self, memref: SSAValue) -> str:
        first, *others = self._buffers(memref)
        if others:
            return self.names[self.resolve(memref)]
        return str(self._numbers.setdefault(first, len(self._numbers)))

    def _by_number(self, buffers: Sequence[SSAValue]) -> str:
        return f"{{{', '.join(f'{self._number(buffer)}: {self.names[buffer]}' for buffer in buffers)}}}"

    def code(self, value: SSAValue) -> Code:
        """That of a memref is its contents."""
        if not is_buffer(value.type):
            return super().code(value)
        if len(buffers := self._buffers(value)) == 1:
            return Code(self.names[buffers[0]])
        return Code(f"pick({self._number(value)}, {self._by_number(buffers)})")

    @contextmanager
    def contents(self, memref: SSAValue, written: bool) -> Iterator[str]:
        """A variable with the contents of the memref, to be assigned if it is `written`."""
        if len(buffers := self._buffers(memref)) == 1:
            yield self.text(memref)
            return
        name = self.out.name("contents")
        self.out.line(f"{name} = {self.text(memref)}")
        yield name
        if written:
            names = as_tuple([self.names[buffer] for buffer in buffers])
            self.out.call(f"{names} = put", [self._number(memref), name, self._by_number(buffers)])

    # Scalars and checks

    def is_traced(self, value: SSAValue) -> bool:
        return self.resolve(value) in self.flow.traced

    def _operand(self, value: SSAValue) -> Operand:
        element = held_as(value.type, not self.is_wide)
        if (number := constant_of(self.resolve(value))) is not None:
            return constant(number, element)
        code = self.code(value)
        return Operand(code if self.is_traced(value) else static(code, element).code, element)

    def print_function(self, op: Operation, function: str) -> None:
        if (result := op.results[0]) not in self.flow.traced:
            super().print_function(op, function)
            return
        operands = [self._operand(operand) for operand in op.operands]
        if (code := spell(function, operands, held_as(result.type, not self.is_wide))) is None:
            raise unsupported(op)
        self.out.line(f"{self.declare(result)} = {code.text}")

    def print_load(self, op: tix.LoadOp) -> None:
        arguments = [self.text(operand) for operand in op.operands]
        self.out.call(f"{self.declare(op.result)} = element", arguments)

    def print_check(self, condition: SSAValue, number: int) -> None:
        if self.is_traced(condition):
            self.out.line(f"failed = checked(failed, {number}, {self.text(condition)})")
        elif self._way_out is None:
            super().print_check(condition, number)
        else:
            # The region is traced whether or not it runs, and what follows may rely on the check.
            with self.out.block(f"if not {self.text(condition)}:"):
                self.out.line(f"failed = checked(failed, {number}, False)")
                self.out.line(f"return {as_tuple(self._way_out)}")

    # Control flow

    def _has_variable(self, value: SSAValue) -> bool:
        return not is_buffer(value.type) or len(self._buffers(value)) > 1

    def carried(self, target: SSAValue, value: SSAValue) -> str | None:
        if not self._has_variable(target):
            return None
        if not is_buffer(value.type):
            return self._operand(value).code.text if target in self.flow.traced else self.text(value)
        number = self._number(value)
        is_array = self.is_traced(value) and self._has_variable(value)
        return f"jnp.int32({number})" if target in self.flow.traced and not is_array else number

    def _all_carried(self, targets: Sequence[SSAValue], values: Sequence[SSAValue]) -> list[str]:
        texts = (self.carried(target, value) for target, value in zip(targets, values, strict=True))
        return [text for text in texts if text is not None]

    def _declare_variables(self, values: Sequence[SSAValue]) -> list[str]:
        return [self.declare(value) for value in values if self._has_variable(value)]

    def _threaded(self, op: Control) -> list[str]:
        """The variables from outside that `op` assigns."""
        memrefs = (memref for written in self.written_by(op) for memref in self.flow.buffers(written))
        buffers = (b for memref in memrefs if not is_inside(memref, op) for b in self._buffers(memref))
        return [*["failed"] * self.has_flags, *dict.fromkeys(self.names[buffer] for buffer in buffers)]

    def print_op(self, op: Operation) -> None:
        if isinstance(op, Control):
            self._require_equal_sizes(op)
        super().print_op(op)

    def _require_equal_sizes(self, op: Control) -> None:
        arguments = (arg for region in op.regions for block in region.blocks for arg in block.args)
        memrefs = (v for v in (*op.results, *arguments) if is_buffer(v.type) and None in shape_of(v.type))
        choices = (self._buffers(memref) for memref in memrefs if memref in self.flow.traced)
        for names in dict.fromkeys(tuple(sorted(self.names[b] for b in buffers)) for buffers in choices):
            if len(names) > 1:
                number = self.source.failures.code_for(op, _UNEQUAL_SIZES) - 1
                with self.out.block(f"if not {' == '.join(f'{name}.shape' for name in names)}:"):
                    self.out.line(f"raise CheckFailed({number})")

    def _print_region(
        self,
        prefix: str,
        block: Block | None,
        threaded: Sequence[str],
        targets: Sequence[SSAValue],
        *,
        counts: bool = False,
        decides: bool = False,
    ) -> str:
        """Prints a function from the threaded variables and the block's arguments to those and `targets`.

        It takes a counter first if it `counts`, and gives a condition first if it `decides`.
        """
        name, arguments = self.out.name(prefix), self._declare_variables(block.args if block else ())
        self.out.call(f"def {name}", [*arguments[:counts], *threaded, *arguments[counts:]], ":")
        types = [i32 if is_buffer(v.type) else v.type for v in targets if self._has_variable(v)]
        zeros = [f"{jax_type(held_as(type_, not self.is_wide))}(0)" for type_ in types]
        outer, self._way_out = self._way_out, [*["jnp.bool(False)"] * decides, *threaded, *zeros]
        with self.out.indented():
            values = self.print_block(block) if block else ()
            # What follows from a failed check is junk, on which a loop might never end.
            passed = " & ~failed.any()" * self.has_flags
            condition = [self._operand(value).code.within() + passed for value in values[:decides]]
            results = [*condition, *threaded, *self._all_carried(targets, values[decides:])]
            self.out.line(f"return {as_tuple(results)}")
        self._way_out = outer
        return name

    def _print_run(self, op: Operation, threaded: Sequence[str], function: str, arguments: list[str]) -> None:
        names = [*threaded, *self._declare_variables(op.results)]
        self.out.call(f"{as_tuple(names)} = {function}", arguments)

    def print_for(self, op: scf.ForOp) -> None:
        if not self.flow.is_traced(op):
            super().print_for(op)
            return
        threaded, carried = self._threaded(op), op.body.block.args[1:]
        body = self._print_region("body", op.body.block, threaded, carried, counts=True)
        start, stop, step = (self._operand(bound).code.text for bound in (op.lb, op.ub, op.step))
        stop = f"jnp.where(failed.any(), {start}, {stop})" if self.has_flags else stop
        initial = self._all_carried(carried, op.iter_args)
        self._print_run(op, threaded, "for_loop", [body, start, stop, step, *threaded, *initial])

    def print_while(self, op: scf.WhileOp) -> None:
        if not self.flow.is_traced(op):
            super().print_while(op)
            return
        threaded, first, second = self._threaded(op), op.before_region.block, op.after_region.block
        before = self._print_region("before", first, threaded, second.args, decides=True)
        after = self._print_region("after", second, threaded, first.args)
        initial = self._all_carried(first.args, op.operands)
        self._print_run(op, threaded, "while_loop", [before, after, *threaded, *initial])

    def print_if(self, op: scf.IfOp) -> None:
        if not self.flow.is_traced(op):
            super().print_if(op)
            return
        threaded = self._threaded(op)
        sides = [self._print_region("branch", side.blocks.first, threaded, op.results) for side in op.regions]
        self._print_run(op, threaded, "lax.cond", [self.text(op.cond), *sides, *threaded])
