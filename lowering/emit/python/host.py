"""Prints a function's host code as Python. A target adds how it holds buffers and launches kernels."""

import base64
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, cast

from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import IsTerminator

from tilewright.diagnostics import error_at
from tilewright.dialects import tile, tix
from tilewright.dialects.common.boundary import outer_elements
from tilewright.dialects.common.buffers import is_buffer, shape_of
from tilewright.dialects.common.control import Control
from tilewright.dialects.common.scalar import ELEMENT_TYPES, constant_of, function_of
from tilewright.dialects.upstream.dense import dense_to_numpy
from tilewright.element_types import HELD_AS
from tilewright.entry_points import functions_of
from tilewright.lowering.emit.python.code import Code, Function, as_tuple
from tilewright.lowering.emit.python.scalars import host_constant, spell_on_host
from tilewright.lowering.emit.python.source import Source
from tilewright.passes.analysis.walks import ancestors, host_ops, terminator

# Python takes 20 nested loops and `with`s and 100 levels of indentation, of which a launch needs a few.
_MOST_NESTED_LOOPS, _MOST_NESTED = 16, 64


class HostPrinter(ABC):
    language: ClassVar[str]

    def __init__(self, function: FuncOp, symbol: str, source: Source) -> None:
        if len(function.body.blocks) != 1:
            raise error_at(function, f"cannot emit a function of several blocks as {self.language}")
        self.body = function.body.block
        self._outer_arguments = {self.body.args[n]: x for n, x in outer_elements(function.arg_attrs).items()}
        self._outer_results = outer_elements(function.res_attrs)
        self.ops = host_ops(self.body)
        defined = functions_of(cast(ModuleOp, function.parent_op()))
        self.callees = {
            op: defined[op.callee.root_reference.data] for op in self.ops if isinstance(op, tix.CallOp)
        }
        self.ops += [op for f in dict.fromkeys(self.callees.values()) for op in host_ops(f.body.block)]
        for op in self.ops:
            _require_printable(op)
        self.symbol = symbol
        self.source = source
        self.out = Function()
        self.names: dict[SSAValue, str] = {}
        self._bindings: dict[SSAValue, SSAValue] = {}
        self._from_data = _from_data(self.ops)
        self._data: dict[tix.ConstantOp, str] = {}

    def print(self) -> None:
        arguments = [self.declare(argument, "arg") for argument in self.body.args]
        self.out.call(f"def {self.symbol}", [*self.parameters(arguments), "*", *self.options()], ":")
        with self.out.indented():
            self.print_body()
        self.source.add(self.out)

    def parameters(self, arguments: list[str]) -> list[str]:
        return arguments

    @abstractmethod
    def options(self) -> list[str]:
        """The function's keyword parameters."""

    @abstractmethod
    def print_body(self) -> None:
        """What the function does first, and then its block."""

    @abstractmethod
    def print_alloc(self, op: tix.AllocOp, shape: str) -> None: ...

    @abstractmethod
    def define_data(self, op: tix.ConstantOp, name: str) -> str:
        """Defines the function `name` that makes the constant, and gives a call of it."""

    @abstractmethod
    def print_load(self, op: tix.LoadOp) -> None: ...

    @abstractmethod
    def print_launch(self, kernel: tile.KernelOp) -> None:
        """A kernel is defined once, however often this is called for it."""

    @abstractmethod
    def unsupported(self, op: Operation) -> Exception: ...

    @abstractmethod
    def viewed(self, array: str, element: str) -> str:
        """The same bits as elements of another type."""

    def print_entry_block(self) -> None:
        for argument, element in self._outer_arguments.items():
            self.out.line(f"{self.names[argument]} = {self.viewed(self.names[argument], HELD_AS[element])}")
        self.print_block(self.body)

    def _result(self, number: int, value: SSAValue) -> str:
        element = self._outer_results.get(number)
        return self.text(value) if element is None else self.viewed(self.text(value), element)

    def declare(self, value: SSAValue, prefix: str | None = None) -> str:
        self.names[value] = self.out.name(prefix or ("buffer" if is_buffer(value.type) else "s"))
        return self.names[value]

    def bind(self, values: Sequence[SSAValue], meanings: Sequence[SSAValue]) -> None:
        """From here on, each of `values` is printed as its meaning is."""
        self._bindings.update(zip(values, [self.resolve(value) for value in meanings], strict=True))

    def resolve(self, value: SSAValue) -> SSAValue:
        return self._bindings.get(value, value)

    def code(self, value: SSAValue) -> Code:
        number = constant_of(value := self.resolve(value))
        return Code(self.names[value]) if number is None else host_constant(number, value.type)

    def text(self, value: SSAValue) -> str:
        return self.code(value).text

    def shape(self, op: tix.AllocOp) -> str:
        dynamic = map(self.text, op.sizes)
        return as_tuple([next(dynamic) if size is None else str(size) for size in shape_of(op.result.type)])

    def print_block(self, block: Block, arguments: Sequence[SSAValue] | None = None) -> Sequence[SSAValue]:
        """Prints the block to run on `arguments`, or on variables that are declared. Gives what it yields.

        A block may be printed again on other arguments: its values then get new names.
        """
        if arguments is not None:
            self.bind(block.args, arguments)
        for op in block.ops:
            if op.has_trait(IsTerminator) and block is not self.body:
                return tuple(op.operands)
            self.print_op(op)
        return ()

    def print_op(self, op: Operation) -> None:
        if (function := function_of(op)) is not None:
            self.print_function(op, function)
            return
        match op:
            case tix.DimOp():
                size = f"{self.text(op.buffer)}.shape[{op.axis.value.data}]"
                self.out.line(f"{self.declare(op.result)} = {size}")
            case tix.CallOp() if op.destinations:
                callee = self.callees[op]
                self.bind(terminator(callee.body.block).operands, op.destinations)
                self.print_block(callee.body.block, op.passed_to(callee))
            case tix.AllocOp() if op.result in self._bindings:
                pass
            case tix.AllocOp():
                self.print_alloc(op, self.shape(op))
            case tix.ConstantOp():
                name = self.declare(op.result, "constant")
                if op not in self._data:
                    self._data[op] = self.define_data(op, f"{self.symbol}_{name}")
                self.out.line(f"{name} = {self._data[op]}")
            case tix.LoadOp():
                self.print_load(op)
            case tile.KernelOp():
                self.print_launch(op)
            case scf.ForOp():
                self.print_for(op)
            case scf.WhileOp():
                self.print_while(op)
            case scf.IfOp():
                self.print_if(op)
            case ReturnOp() if all(map(is_buffer, op.operand_types)):
                self.print_return([self._result(*pair) for pair in enumerate(op.operands)])
            case _ if op.name == "cf.assert":
                self.print_check(op.operands[0], self.source.failures.code_for(op) - 1)
            case _ if op.name != "arith.constant" or is_buffer(op.result_types[0]):
                raise self.unsupported(op)

    def print_function(self, op: Operation, function: str) -> None:
        codes = [self.code(operand) for operand in op.operands]
        on_data = op.results[0] in self._from_data
        code = spell_on_host(function, codes, op.operand_types[-1], op.result_types[0], on_data)
        if code is None:
            raise error_at(op, f"cannot emit '{function}' of {op.operand_types[-1]} outside a kernel")
        self.out.line(f"{self.declare(op.results[0])} = {code.text}")

    def print_check(self, condition: SSAValue, number: int) -> None:
        with self.out.block(f"if not {self.text(condition)}:"):
            self.out.line(f"raise CheckFailed({number})")

    def print_return(self, results: Sequence[str]) -> None:
        self.out.line(f"return {as_tuple(results)}")

    def carried(self, target: SSAValue, value: SSAValue) -> str | None:
        """What the variable of a block argument or a result takes from `value`. `None` if it needs none."""
        return self.text(value)

    def _carry(self, targets: Sequence[SSAValue], values: Sequence[SSAValue]) -> None:
        """One assignment, since the values may be the targets in another order."""
        pairs = ((self.names[t], self.carried(t, value)) for t, value in zip(targets, values, strict=True))
        if changes := {name: text for name, text in pairs if text not in (None, name)}:
            self.out.line(f"{', '.join(changes)} = {', '.join(map(str, changes.values()))}")

    def _declare_all(self, values: Sequence[SSAValue]) -> None:
        for value in values:
            self.declare(value)

    def print_for(self, op: scf.ForOp) -> None:
        counter, *carried = op.body.block.args
        self._declare_all(carried)
        self._carry(carried, op.iter_args)
        bounds = ", ".join(map(self.text, (op.lb, op.ub, op.step)))
        with self.out.block(f"for {self.declare(counter)} in range({bounds}):"):
            self._carry(carried, self.print_block(op.body.block))
        self.bind(op.results, carried)

    def print_while(self, op: scf.WhileOp) -> None:
        before = op.before_region.block
        self._declare_all(before.args)
        self._carry(before.args, op.operands)
        with self.out.block("while True:"):
            condition, *passed = self.print_block(before)
            with self.out.block(f"if not {self.text(condition)}:"):
                self.out.line("break")
            self._carry(before.args, self.print_block(op.after_region.block, passed))
        self.bind(op.results, passed)

    def print_if(self, op: scf.IfOp) -> None:
        self._declare_all(op.results)
        with self.out.block(f"if {self.text(op.cond)}:"):
            self._carry(op.results, self.print_block(op.true_region.block))
        if op.results or any(len(block.ops) > 1 for block in op.false_region.blocks):
            with self.out.block("else:"):
                self._carry(op.results, self.print_block(op.false_region.block))


def print_bytes(op: tix.ConstantOp, out: Function) -> None:
    """Assigns the constant's elements to `data`."""
    data = dense_to_numpy(op.value).tobytes()
    with out.block("data = base64.b64decode("):
        for row in textwrap.wrap(base64.b64encode(data).decode(), 96, break_on_hyphens=False) or [""]:
            out.line(f'"{row}"')
    out.line(")")


def _from_data(ops: Sequence[Operation]) -> set[SSAValue]:
    """The values that are loaded or carried, and those that follow from them."""
    found: set[SSAValue] = set()
    for op in ops:
        if isinstance(op, Control):
            counts = isinstance(op, scf.ForOp)
            found.update(
                op.results, *(block.args[counts:] for region in op.regions for block in region.blocks)
            )
        elif isinstance(op, tix.LoadOp) or (found and function_of(op) and not found.isdisjoint(op.operands)):
            found.update(op.results)
    return found


def _require_printable(op: Operation) -> None:
    if (function := function_of(op)) is not None:
        for type_ in (*op.operand_types, *op.result_types):
            if type_ not in ELEMENT_TYPES.values():
                raise error_at(op, f"cannot emit '{function}' of {type_} outside a kernel")
    elif isinstance(op, Control):
        if "unsignedCmp" in op.attributes:
            raise error_at(op, "cannot emit a loop with unsigned bounds")
        nest = [op, *ancestors(op)]
        loops = sum(not isinstance(outer, scf.IfOp) for outer in nest)
        if loops > _MOST_NESTED_LOOPS or len(nest) > _MOST_NESTED:
            limit = f"{_MOST_NESTED_LOOPS} loops, or {_MOST_NESTED} loops and branches,"
            raise error_at(op, f"host code is Python, where at most {limit} can nest")
