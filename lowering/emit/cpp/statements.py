"""Prints the ops of one function as statements: variables, control flow, allocations and kernels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count

from xdsl.dialects import scf
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.traits import IsTerminator

from tilewright.diagnostics import error_at
from tilewright.dialects import tix, vec
from tilewright.dialects.common.buffers import is_buffer, layout_of, shape_of
from tilewright.dialects.common.custom import CustomOp
from tilewright.dialects.common.scalar import integer_of
from tilewright.dialects.common.schedules import UNROLL
from tilewright.dialects.index.analysis import origin_of
from tilewright.lowering.emit.cpp.code import Code, Variable
from tilewright.lowering.emit.cpp.constants import constant_data
from tilewright.lowering.emit.cpp.custom_ops import CustomFunctions
from tilewright.lowering.emit.cpp.expressions import Expressions, is_absorbed
from tilewright.lowering.emit.cpp.legality import is_legal
from tilewright.lowering.emit.cpp.library import Library
from tilewright.lowering.emit.cpp.memory import Memory
from tilewright.lowering.emit.cpp.registers import MEMORY_TYPES, SCALAR_TYPES, Operand, call
from tilewright.lowering.emit.cpp.scalars import literal, scalar_function
from tilewright.lowering.emit.interface import FailureTable, LibraryTable, line_suffix
from tilewright.passes.analysis.walks import ancestors, terminator
from tilewright.passes.vec.expand import uniform_constant
from tilewright.passes.vec.native import Signature, machine_type
from tilewright.targets.cpu import Isa

_MOST_UNROLLED = 64

Extent = int | SSAValue | Variable


@dataclass
class Unit:
    """What the functions of one file share."""

    isa: Isa
    library: Library
    observer: str
    custom: CustomFunctions
    failures: FailureTable = field(default_factory=FailureTable)
    codes: dict[Operation, int] = field(default_factory=dict)
    """Of each check, which is printed both in a function and in its `_shapes`."""
    definitions: list[str] = field(default_factory=list)
    callees: dict[str, tuple[FuncOp, str]] = field(default_factory=dict)
    """Each function that a `tix.call` runs, and its C++ name."""
    routines: LibraryTable = field(default_factory=LibraryTable)
    steps: list[str] = field(default_factory=list)
    """The names of the kernels and library calls, by the number that the observer is told."""


class Statements:
    """Values are numbered as they are printed. Constants and their splats are spelled at each use."""

    def __init__(self, unit: Unit, symbol: str) -> None:
        self.unit = unit
        self.symbol = symbol
        self.has_library = False
        self.code = Code()
        self.variables: dict[SSAValue, Variable] = {}
        self.sizes: dict[SSAValue, list[Extent]] = {}
        self.strides: dict[SSAValue, list[Extent]] = {}
        self._numbers, self._kernels, self._constants = count(), count(), count()
        self._expressions = Expressions(unit.isa, unit.library, self.operand)
        self._memory = Memory(unit.library, self._shape)

    def ctype(self, type_: Attribute) -> str:
        if is_buffer(type_):
            return MEMORY_TYPES[machine_type(type_)] + "*"
        if vec.lanes_of(type_):
            return self._expressions.vector(type_).ctype
        return SCALAR_TYPES[machine_type(type_)]

    def operand(self, value: SSAValue) -> Operand:
        constant = uniform_constant(value)
        if constant is None:
            return Operand(self.code.read(self.variables[value]))
        spelled = Operand(literal(constant, machine_type(value.type)), constant)
        if vec.lanes_of(value.type):
            return spelled._replace(
                text=self._expressions.table.splat(spelled, self._expressions.vector(value.type))
            )
        return spelled

    def extent(self, extent: Extent) -> str:
        if isinstance(extent, int):
            return str(extent)
        return self.code.read(extent) if isinstance(extent, Variable) else self.operand(extent).text

    def note_sizes(self, op: tix.AllocOp) -> None:
        dynamic = iter(op.sizes)
        self.sizes[op.result] = [next(dynamic) if size is None else size for size in shape_of(op.result.type)]

    def emit(self, ops: Iterable[Operation]) -> None:
        for op in ops:
            if not is_legal(op, self.unit.isa):
                raise error_at(
                    op, f"this {op.name} is not legal for {self.unit.isa.name}; run `legalize-simd` last"
                )
            if op.name != "arith.constant" and not op.has_trait(IsTerminator):
                self.code.source_lines.enter(op)
            self._emit(op)

    def _emit(self, op: Operation) -> None:
        match op:
            case scf.ForOp():
                self._loop(op)
            case scf.WhileOp():
                self._while(op)
            case scf.IfOp():
                self._branch(op)
            case vec.ParallelOp():
                self._parallel(op)
            case tix.CallOp():
                self._call(op)
            case tix.LibraryOp():
                self._call_library(op)
            case tix.FreeOp():
                self._free(op)
            case tix.AllocOp():
                self.note_sizes(op)
                if op.result not in self.variables:
                    self._memory.allocate(op, self._variable(op.result, is_unaliased=True), self.code)
            case tix.ConstantOp():
                name = f"{self.symbol}_data{next(self._constants)}"
                self.unit.definitions.append(constant_data(op, name))
                variable = self._variable(op.result, is_unaliased=True)
                self.code.line(
                    f"{variable.ctype} const {variable.name} = ({variable.ctype}){name};", variable
                )
            case tix.DimOp() | tix.StrideOp():
                self._define(op.results[0], self._axis_fact(op))
            case tix.LoadOp():
                self._define(op.result, self._element(op))
            case CustomOp():
                name = self.unit.custom.name_for(op, self.ctype)
                self._define(op.result, call(name, *map(self.operand, op.operands)))
            case _ if op.name == "cf.assert":
                if op not in self.unit.codes:
                    self.unit.codes[op] = self.unit.failures.code_for(op)
                self.code.line(f"if (!{self.operand(op.operands[0])}) return {self.unit.codes[op]};")
            case _ if not op.results:
                self.code.line(self._expressions.of(op) + ";")
            case _ if uniform_constant(op.results[0]) is None and not is_absorbed(op):
                self._define(op.results[0], self._expressions.of(op))

    def _variable(self, value: SSAValue, is_unaliased: bool = False) -> Variable:
        variable = Variable(f"v{next(self._numbers)}", self.ctype(value.type), self.code, is_unaliased)
        self.variables[value] = variable
        return variable

    def _define(self, value: SSAValue, expression: str) -> None:
        variable = self._variable(value)
        type_ = f"{variable.ctype} const" if is_buffer(value.type) else f"const {variable.ctype}"
        self.code.line(f"{type_} {variable.name} = {expression};", variable)

    def _axis_fact(self, op: tix.DimOp | tix.StrideOp) -> str:
        buffer, axis = op.operands[0], op.axis.value.data
        if isinstance(op, tix.DimOp):
            return self._product(op, [self._sizes_of(buffer)[axis]])
        return self._product(op, self._stride_factors(buffer, axis))

    def _element(self, op: tix.LoadOp) -> str:
        terms = (
            self._product(op, [position, *self._stride_factors(op.source, axis)])
            for axis, position in enumerate(op.indices)
        )
        return f"{self.operand(op.source)}[{' + '.join(terms) or 0}]"

    def _sizes_of(self, buffer: SSAValue) -> Sequence[Extent | None]:
        shape = shape_of(buffer.type)
        return self.sizes.get(origin_of(buffer), shape) if None in shape else shape

    def _stride_factors(self, buffer: SSAValue, axis: int) -> Sequence[Extent | None]:
        if (layout := layout_of(buffer.type)) is not None:
            return [self.strides.get(buffer, layout)[axis]]
        return self._sizes_of(buffer)[axis + 1 :] or [1]

    def _product(self, op: Operation, factors: Sequence[Extent | None]) -> str:
        if None in factors:
            raise error_at(op, "expected an argument or an allocation, whose dynamic shape is known")
        product, *others = (self.extent(factor) for factor in factors if factor is not None)
        for other in others:
            product = scalar_function(
                Signature("muli", "i64", "i64"), [product, other], self.unit.isa, self.unit.library
            )
        return product

    def _shape(self, op: tix.AllocOp) -> list[str]:
        self.note_sizes(op)
        return list(map(self.extent, self.sizes[op.result] or [1]))

    def _sizes_for(self, op: Operation, values: Sequence[SSAValue]) -> list[str]:
        """As an entry takes them: each buffer's dynamic sizes and then strides, or the value of an index."""
        sizes = []
        for value in values:
            if not is_buffer(value.type):
                sizes.append(self.operand(value).text)
                continue
            axes: list[Sequence[Extent | None]] = [
                [self._sizes_of(value)[k]] for k, n in enumerate(shape_of(value.type)) if n is None
            ]
            axes += [
                self._stride_factors(value, k) for k, n in enumerate(layout_of(value.type) or ()) if n is None
            ]
            sizes += [self._product(op, factors) for factors in axes]
        return sizes

    def _call(self, op: tix.CallOp) -> None:
        callee, name = self.unit.callees[op.callee.root_reference.data]
        passed = op.passed_to(callee)
        buffers = [
            *(x for x in passed if is_buffer(x.type)),
            *(x for x in op.destinations if x not in passed),
        ]
        launch = call(name, *map(self.operand, buffers), *self._sizes_for(op, passed))
        self.code.line(f"if (const int code = {launch}) return code;")

    def _announce(self, name: str) -> None:
        self.code.line(f"if ({self.unit.observer}) {self.unit.observer}({len(self.unit.steps)});")
        self.unit.steps.append(name)

    def _call_library(self, op: tix.LibraryOp) -> None:
        code, asked_for = self.code, self._memory.asked_for(op.destinations)
        number = self.unit.routines.number_for(op, asked_for)
        buffers = [x for x in op.operands if is_buffer(x.type)]
        fields = [f"{{{self.operand(x)}, {self._memory.owner_of(x)}}}" for x in buffers] or ["{}"]
        failure = self.unit.failures.code_for(op, f"the library failed in {op.routine.data}")
        self._announce(op.routine.data)
        code.line(f"{{  // {op.routine.data}")
        with code.indented():
            code.line(f"{self.unit.library.use('Buffer')} buffers[] = {{{', '.join(fields)}}};")
            code.line(f"const int64_t sizes[] = {{{', '.join(self._sizes_for(op, op.operands)) or 0}}};")
            code.line(f"if (library[{number}]({number}, buffers, sizes)) return {failure};")
            for variable, place in ((self.variables[x], buffers.index(x)) for x in asked_for):
                code.line(f"{variable.name} = ({variable.ctype})buffers[{place}].data;")
        code.line("}")

    def _free(self, op: tix.FreeOp) -> None:
        if isinstance(op.buffer.owner, tix.AllocOp):
            self._memory.free(op.buffer, self.code)
        elif self.has_library:
            number = self.unit.routines.number_for(op)
            self.code.line(f"if (library[{number}]) library[{number}]({number}, nullptr, nullptr);")

    def _body(self, block: Block, carried: Sequence[Variable]) -> None:
        """Runs a block, and leaves the values that it passes on in `carried`."""
        *ops, last = block.ops
        values = last.args if isinstance(last, scf.ConditionOp) else last.operands
        with self.code.indented():
            self.emit(ops)
            if any(value.owner in ops and isinstance(value.owner, tix.AllocOp) for value in values):
                raise error_at(last, "a buffer cannot leave the block that allocates it")
            changes = [(a, b) for a, b in zip(carried, values, strict=True) if self.variables.get(b) is not a]
            assignments = []
            for variable, value in changes:
                text = self.operand(value).text
                if self.variables.get(value) in carried:
                    # It may be overwritten before it is read.
                    copy = f"v{next(self._numbers)}"
                    self.code.line(f"const auto {copy} = {text};")
                    text = copy
                assignments.append(f"{variable.name} = {text};")
            for assignment in assignments:
                self.code.line(assignment)

    def _loop(self, op: scf.ForOp) -> None:
        counter, *arguments = op.body.block.args
        for argument, initial, result in zip(arguments, op.iter_args, op.results, strict=True):
            variable = self.variables[result] = self._variable(argument)
            self.code.line(f"{variable.ctype} {variable.name} = {self.operand(initial)};", variable)
        index = self._variable(counter)
        start, stop, step = map(self.operand, (op.lb, op.ub, op.step))
        if unroll := UNROLL.of(op):
            self.code.line(f"#pragma GCC unroll {min(unroll, _MOST_UNROLLED)}")
        advance = f"{index.name} += {step}"
        if step.constant != 1 and not any(isinstance(outer, vec.ParallelOp) for outer in ancestors(op)):
            # A host loop's bounds are the caller's, so the last step may pass the largest integer.
            left = f"uint64_t({stop}) - uint64_t({index.name})"
            advance = f"{index.name} = {left} > uint64_t({step}) ? {index.name} + {step} : {stop}"
        self.code.line(f"for ({index.ctype} {index.name} = {start}; {index.name} < {stop}; {advance}) {{")
        self._body(op.body.block, [self.variables[argument] for argument in arguments])
        self.code.line("}")

    def _while(self, op: scf.WhileOp) -> None:
        before, after = op.before_region.block, op.after_region.block
        carried, results = list(map(self._variable, before.args)), list(map(self._variable, op.results))
        for variable, initial in zip(carried, op.operands, strict=True):
            self.code.line(f"{variable.ctype} {variable.name} = {self.operand(initial)};", variable)
        for variable, argument in zip(results, after.args, strict=True):
            self.code.line(f"{variable.ctype} {variable.name};", variable)
            self.variables[argument] = variable
        self.code.line("while (true) {")
        self._body(before, results)
        with self.code.indented():
            self.code.line(f"if (!{self.operand(terminator(before).operands[0])}) break;")
        self._body(after, carried)
        self.code.line("}")

    def _branch(self, op: scf.IfOp) -> None:
        results = [self._variable(result) for result in op.results]
        for variable in results:
            self.code.line(f"{variable.ctype} {variable.name};", variable)
        self.code.line(f"if ({self.operand(op.cond)}) {{")
        self._body(op.true_region.block, results)
        if op.false_region.blocks and (results or len(op.false_region.block.ops) > 1):
            self.code.line("} else {")
            self._body(op.false_region.block, results)
        self.code.line("}")

    def _parallel(self, op: vec.ParallelOp) -> None:
        """The body becomes a function of a run of tasks, where `restrict` holds and a failure can return."""
        outer, kernel = self.code, Code()
        name = f"{self.symbol}_kernel{next(self._kernels)}{line_suffix(op)}"
        self.code = kernel
        task = self._variable(op.body.block.args[0]).name
        buffers = [
            inner for inner in op.body.block.ops if isinstance(inner, tix.AllocOp) and inner.is_hoisted
        ]
        self.emit(buffers)
        kernel.line(f"for (int64_t {task} = begin; {task} < end; ++{task}) {{")
        with kernel.indented():
            self.emit(inner for inner in op.body.block.ops if inner not in buffers)
        kernel.line("}")
        self.code = outer
        parameters: list[Variable | str] = ["int64_t begin", "int64_t end", *kernel.captures]
        self.unit.definitions.append(kernel.function(f"TW_KERNEL int {name}", parameters))
        captured, tasks = [outer.read(variable) for variable in kernel.captures], self.operand(op.count)
        if integer_of(op.threaded) == 0:
            launch = call(name, 0, tasks, *captured)
        else:
            run = f"[&](int64_t begin, int64_t end) {{ return {call(name, 'begin', 'end', *captured)}; }}"
            launch = self.unit.library.call("parallel", tasks, self.operand(op.threaded), run)
        self._announce(name)
        outer.line(f"if (const int code = {launch}) return code;")
