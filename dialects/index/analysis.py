"""Reads integer SSA values as expressions of the index algebra, and writes expressions back as ops."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import i1
from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.buffers import layout_of, shape_of
from tilewright.dialects.common.control import first_source
from tilewright.dialects.common.limits import MAX_SIZE
from tilewright.dialects.common.nodes import walk
from tilewright.dialects.common.scalar import (
    bit_width,
    definition,
    element_type,
    index,
    integer_of,
    is_float,
    signed_range,
    words,
)
from tilewright.dialects.common.structure import KERNELS
from tilewright.dialects.index.algebra import Algebra, Atom, Expr, product

TYPICAL_SIZE = 1024
"""What cost estimates assume for a size that is known only at run time."""
_MAX_TERMS = 24
_MAX_DEGREE = 8
"""A value with more terms or a higher degree becomes a variable, which keeps the work linear."""
_LARGEST_STRIDE = 2**31
"""A larger factor is taken for that of a hash, which may overflow."""
_AXES_PER_LEVEL = 64
"""A depth is this many times the level of a value's block, plus the number of its axis."""
_ARITHMETIC = words(
    "addi subi muli shli shrsi shrui andi divsi divui remsi remui floordivsi minsi maxsi select "
    "index_cast index_castui extsi extui trunci"
)


class ArgumentFact(NamedTuple):
    """The source of a variable that stands for an argument's size or stride."""

    query: type[tix.DimOp | tix.StrideOp]
    argument: SSAValue
    axis: int


class IndexAnalysis(Algebra):
    """Results are remembered per value, so an instance stays valid while values keep their meaning."""

    def __init__(self) -> None:
        super().__init__()
        self._exprs: dict[SSAValue, Expr] = {}
        self._equal: dict[Atom, Expr] = {}
        self._from_data: set[Atom] = set()
        self.last_assumption: Operation | None = None

    @classmethod
    def for_function(cls, body: Block) -> "IndexAnalysis":
        analysis = cls()
        analysis.learn_preconditions(body)
        return analysis

    @classmethod
    def for_block(cls, block: Block) -> "IndexAnalysis":
        """For one block of host code. It knows what leads there, so its answers hold nowhere else."""
        op = block.parent_op()
        if op is None or op.name == "func.func" or op.parent is None:
            return cls.for_function(block)
        analysis = cls.for_block(op.parent)
        if op.name == "scf.if":
            analysis.assume(op.operands[0], block.parent is op.regions[0])
        elif op.name == "scf.while" and block.parent is op.regions[1]:
            analysis.learn_preconditions(op.regions[0].block)
        analysis.learn_preconditions(block)
        return analysis

    def learn_preconditions(self, body: Block) -> None:
        """Assumes the asserts ahead of any region or call. The results hold after `last_assumption`."""
        for op in body.ops:
            if op.regions or isinstance(op, tix.Invocation):
                break
            if op.name == "cf.assert":
                self.assume(op.operands[0])
                self.last_assumption = op

    def forget(self, op: Operation) -> None:
        """Drops what is known of the values within `op`, after its loops have changed."""
        for nested in walk(op):
            arguments = (arg for region in nested.regions for block in region.blocks for arg in block.args)
            for value in (*nested.results, *arguments):
                self._exprs.pop(value, None)
                self._atoms.pop(value, None)

    def forget_users(self, value: SSAValue) -> None:
        """Drops what is known in terms of a value that is about to be replaced."""
        pending = [value]
        while pending:
            if self._exprs.pop(value := pending.pop(), None) is not None:
                self._atoms.pop(value, None)
                pending += (result for use in value.uses for result in use.operation.results)

    def assume(self, condition: SSAValue, holds: bool = True) -> None:
        facts = self.facts_from(condition, holds)
        for fact in facts:
            if -fact in facts and self._eliminate(fact):
                return
        for fact in facts:
            atom = (fact - fact.terms.get((), 0)).atom
            if atom is not None:
                atom.low = max(atom.low, -fact.terms.get((), 0))
            else:
                self.add_fact(fact)
        if facts:
            self._exprs.clear()

    def _eliminate(self, zero: Expr) -> bool:
        """Rewrites one size in terms of the others, given that `zero` is 0."""
        sizes = [atom for atom in zero.atoms() if isinstance(atom.source, ArgumentFact)]
        for atom in sorted(sizes, key=_argument_order, reverse=True):
            parts = zero.split(atom)
            if parts is None or parts[0] not in (1, -1):
                continue
            value = -parts[1] * parts[0]
            if not self.nonnegative(value) or not all(map(_is_fixed_for_call, value.variables)):
                continue
            for fact in self.take_facts(atom):
                self.add_fact(self.substitute(fact, {atom: value}))
            self._equal[atom] = value
            self._exprs.clear()
            return True
        return False

    def facts_from(self, condition: SSAValue, holds: bool = True) -> list[Expr]:
        """Expressions that are at least 0 wherever `condition` has the value `holds`."""
        facts: list[Expr] = []
        pending, seen = [(condition, holds)], set()
        while pending:
            if (item := pending.pop()) in seen:
                continue
            seen.add(item)
            function, arguments = definition(item[0])
            if function == ("andi" if item[1] else "ori"):
                pending += [(argument, item[1]) for argument in arguments]
            elif function == "xori" and integer_of(arguments[1]) == 1:
                pending.append((arguments[0], not item[1]))
            else:
                facts += self.comparison(*item) or ()
        return facts

    def comparison(self, condition: SSAValue, holds: bool = True) -> list[Expr] | None:
        """Expressions that are all at least 0 exactly when an integer comparison has the value `holds`."""
        function, arguments = definition(condition)
        if function is None or not function.startswith("cmpi.") or bit_width(arguments[0].type) == 1:
            return None
        predicate = function.removeprefix("cmpi.")
        left, right = map(self.expr, arguments)
        if predicate in ("eq", "ne"):
            return [left - right, right - left] if holds == (predicate == "eq") else None
        if predicate[1] == "g":
            left, right = right, left
        strict = predicate[2] == "t"
        if not holds:
            left, right, strict = right, left, not strict
        if predicate[0] == "s":
            return [right - left - strict]
        if not self.nonnegative(right):
            return None
        return [right - left - strict] if self.nonnegative(left) else [right - left - strict, left]

    def decide(self, condition: SSAValue, facts: Sequence[Expr] = ()) -> bool | None:
        """The value of a condition, if it is the same wherever `facts` hold."""
        if (constant := integer_of(condition)) is not None:
            return bool(constant)
        for outcome in (True, False):
            if (needed := self.comparison(condition, outcome)) is None:
                continue
            if all(self.nonnegative(part, facts) for part in needed):
                return outcome
            if any(self.nonnegative(-part - 1, facts) for part in needed):
                return not outcome
        return None

    def expr(self, value: SSAValue) -> Expr:
        """The signed value of an integer wider than one bit."""
        pending = [value]
        while pending:
            current = pending[-1]
            if current in self._exprs:
                pending.pop()
            elif missing := [needed for needed in self._inputs(current) if needed not in self._exprs]:
                pending += missing
            else:
                self._exprs[current] = self._read(current)
        return self._exprs[value]

    def _inputs(self, value: SSAValue) -> Sequence[SSAValue]:
        function, arguments = definition(value)
        if function not in _ARITHMETIC:
            return ()
        if function == "select":
            arguments = (*definition(arguments[0])[1], *arguments[1:])
        return [a for a in arguments if not is_float(a.type) and bit_width(a.type) > 1]

    def _read(self, value: SSAValue) -> Expr:
        if (constant := integer_of(value)) is not None:
            return Expr.of(constant)
        function, arguments = definition(value)
        result = self._apply(function, arguments, value) if function in _ARITHMETIC else None
        if result is None:
            return self.leaf(value)
        if len(result.terms) > _MAX_TERMS or any(len(monomial) > _MAX_DEGREE for monomial in result.terms):
            return self._opaque(value, *result.range)
        if not self._counts_elements(result, value):
            (low, high), (least, most) = result.range, signed_range(value.type)
            if low < least or high > most:
                return self._opaque(value)
        return result

    def _counts_elements(self, result: Expr, value: SSAValue) -> bool:
        """Whether this is arithmetic on sizes and positions, which cannot overflow as data or a hash can."""
        is_address = value.type == index or (bit_width(value.type) == 64 and is_host(result))
        is_modest = all(abs(factor) < _LARGEST_STRIDE for factor in result.terms.values())
        return is_address and is_modest and self._from_data.isdisjoint(result.variables)

    def leaf(self, value: SSAValue) -> Expr:
        """The expression for a value that is not arithmetic. Other dialects extend this."""
        owner = value.owner
        if isinstance(value, BlockArgument):
            loop = value.block.parent_op()
            if isinstance(loop, tix.Loop) and value.block is loop.block:
                return self.counter(value, self.expr(loop.extents[value.index]), depth_of(value))
            if loop is not None and loop.name == "scf.for" and value.index == 0:
                return self._loop_counter(value, *map(self.expr, loop.operands[:3]))
            if loop is not None and loop.name == "func.func" and value.type == index:
                return self.variable(value, *signed_range(index))
        elif isinstance(owner, tix.DimOp):
            return self.sizes(owner.buffer)[owner.axis.value.data]
        elif isinstance(owner, tix.StrideOp):
            return self.strides(owner.buffer)[owner.axis.value.data]
        elif isinstance(owner, tix.CheckOp):
            bound = self.expr(owner.bound)
            return self.variable(value, 0, max(0, bound.range[1] - 1), depth_of(value), below=bound)
        return self._opaque(value)

    def _loop_counter(self, value: SSAValue, start: Expr, stop: Expr, step: Expr) -> Expr:
        depth, first, end, stride = depth_of(value), start.constant, stop.constant, step.constant
        if depth == 0 and first is not None and end is not None and stride is not None and stride > 0:
            # The last tile of a tiled loop starts a whole step short of its end.
            stop = Expr.of(max(first, end - 1 - (end - 1 - first) % stride) + 1)
        return self.variable(value, start.range[0], stop.range[1] - 1, depth, below=stop)

    def _opaque(self, value: SSAValue, low: float = -math.inf, high: float = math.inf) -> Expr:
        """A variable for a value of which at most the range is known."""
        least, most = signed_range(value.type)
        if low < least or high > most:
            low, high = least, most
        result = self.variable(value, low, high, depth_of(value))
        is_unbounded = (low, high) == (least, most)
        if depth_of(value) > 0 or (is_unbounded and (value.type != index or self._follows_state(value))):
            self._from_data.update(result.atoms())
        return result

    def _follows_state(self, value: SSAValue) -> bool:
        """Whether an index on the host can be anything, as data can."""
        inputs = (self._exprs[v] for v in self._inputs(value) if v.type == index and v in self._exprs)
        return _is_state(value) or any(not self._from_data.isdisjoint(e.variables) for e in inputs)

    def _apply(self, function: str | None, arguments: Sequence[SSAValue], value: SSAValue) -> Expr | None:
        if function == "select":
            return self._select(arguments, value)
        if bit_width(arguments[0].type) == 1:
            return self._opaque(value, 0, 1) if function in ("extui", "index_castui") else None
        left = self._exprs[arguments[0]]
        if function in ("extui", "index_castui") and not self.nonnegative(left):
            return self._opaque(value, 0, 2 ** bit_width(arguments[0].type) - 1)
        if len(arguments) == 1:
            return left
        right = self._exprs[arguments[1]]
        match function:
            case "addi":
                return self.recombine(left + right)
            case "subi":
                return self.recombine(left - right)
            case "muli":
                return left * right
            case "minsi":
                return self.minimum(left, right)
            case "maxsi":
                return self.maximum(left, right)
            case "andi":
                return self._opaque(value, 0, right.range[1]) if self.nonnegative(right) else None
            case "shli" | "shrsi" | "shrui":
                if right.constant is None or not 0 <= right.constant < bit_width(value.type) - 1:
                    return None
                if function == "shli":
                    return left * (1 << right.constant)
                arithmetic = function == "shrsi" or self.nonnegative(left)
                return self.floordiv(left, 2**right.constant) if arithmetic else None
        # A size may be 0 where a division never runs; data may be 0 where it does.
        least = 0 if self._from_data.isdisjoint(right.variables) else 1
        if not self.nonnegative(right - least) or (function != "floordivsi" and not self.nonnegative(left)):
            return None
        return self.divmod(left, right)[function in ("remsi", "remui")]

    def _select(self, arguments: Sequence[SSAValue], value: SSAValue) -> Expr:
        condition, if_true, if_false = arguments[0], self._exprs[arguments[1]], self._exprs[arguments[2]]
        if (outcome := self.decide(condition)) is not None or if_true == if_false:
            return if_true if outcome else if_false
        function, compared = definition(condition)
        if function == "cmpi.eq" and if_true == 0 and integer_of(compared[1]) == 1 and compared[0].type != i1:
            # A broadcast that is decided at run time: `size == 1 ? 0 : i` has the stride 0 or 1.
            size = self.expr(compared[0])
            if self.within(if_false, size):
                return if_false
            if is_host(size):
                distance = self.maximum(Expr.of(0), self.maximum(size - 1, -size + 1))
                return if_false * self.minimum(Expr.of(1), distance)
        (a, b), (c, d) = if_true.range, if_false.range
        if is_host(if_true) and is_host(if_false):
            least, most = signed_range(value.type)
            return self._opaque(value, max(min(a, c), least), min(max(b, d), most))
        return self._opaque(value, min(a, c), max(b, d))

    def sizes(self, buffer: SSAValue) -> list[Expr]:
        shape = shape_of(buffer.type)
        if None in shape:
            buffer = origin_of(buffer)
        if isinstance(buffer.owner, tix.EmptyOp | tix.AllocOp):
            dynamic = iter(buffer.owner.sizes)
            return [self.expr(next(dynamic)) if size is None else Expr.of(size) for size in shape]
        return [
            self._fact(ArgumentFact(tix.DimOp, buffer, axis), 0) if size is None else Expr.of(size)
            for axis, size in enumerate(shape)
        ]

    def strides(self, buffer: SSAValue) -> list[Expr]:
        if (layout := layout_of(buffer.type)) is None:
            sizes = self.sizes(buffer)
            return [product(sizes[axis + 1 :]) for axis in range(len(sizes))]
        return [
            self._fact(ArgumentFact(tix.StrideOp, buffer, axis), -MAX_SIZE) if step is None else Expr.of(step)
            for axis, step in enumerate(layout)
        ]

    def _fact(self, fact: ArgumentFact, low: int) -> Expr:
        variable = self.variable(fact, low, MAX_SIZE)
        atom = next(variable.atoms())
        return self._resolve(atom) if atom in self._equal else variable

    def _resolve(self, size: Atom) -> Expr:
        """What an eliminated size equals, brought up to date with the eliminations that came after it."""
        equal, pending = self._equal, [size]
        while pending:
            gone = [atom for atom in equal[pending[-1]].variables if atom in equal]
            if stale := [atom for atom in gone if any(other in equal for other in equal[atom].variables)]:
                pending += sorted(stale, key=lambda atom: atom.serial)
                continue
            atom = pending.pop()
            if gone:
                equal[atom] = self.substitute(equal[atom], {other: equal[other] for other in gone})
        return equal[size]

    def offset(self, buffer: SSAValue, indices: Sequence[SSAValue]) -> Expr:
        """How many elements from the start of `buffer` an access lies."""
        steps = zip(indices, self.strides(buffer), strict=True)
        return self.recombine(sum((self.expr(position) * stride for position, stride in steps), Expr.of(0)))

    def in_range(self, access: tix.Access, facts: Sequence[Expr] = ()) -> bool:
        """Whether the access is valid wherever `facts` hold, whatever guards surround it."""
        axes = zip(access.indices, self.sizes(access.buffer), strict=True)
        return all(self.within(self.expr(position), size, facts) for position, size in axes)

    def estimate(self, value: Expr) -> int:
        """A typical value, for costs only."""
        guesses = {
            atom: Expr.of(int(max(atom.low, min(atom.high, TYPICAL_SIZE)))) for atom in value.variables
        }
        return self.substitute(value, guesses).constant or 0


def _is_state(value: SSAValue) -> bool:
    """Whether host code has read it from a tensor, or has it from a loop or a branch."""
    return isinstance(value.owner, tix.LoadOp) or first_source(value) is not None


def _is_fixed_for_call(variable: Atom) -> bool:
    """Whether an argument's size may be written in terms of it wherever that size is needed."""
    source = variable.source
    if not isinstance(source, SSAValue):
        return True
    block = source.block if isinstance(source, BlockArgument) else source.owner.parent
    op = block.parent_op() if isinstance(block, Block) else None
    return op is not None and op.name == "func.func" and not _is_state(source)


def _argument_order(atom: Atom) -> tuple[int, int]:
    assert isinstance(atom.source, ArgumentFact)
    argument = atom.source.argument
    return argument.index if isinstance(argument, BlockArgument) else -1, atom.source.axis


def is_host(value: Expr) -> bool:
    """Whether the value is the same throughout a kernel."""
    return all(atom.depth == 0 for atom in value.atoms())


def depth_of(value: SSAValue) -> int:
    """0 in all host code, and greater for values that change in a kernel's deeper loops or later axes."""
    block = value.block if isinstance(value, BlockArgument) else value.owner.parent
    level = 0
    while isinstance(block, Block) and (op := block.parent_op()) is not None:
        level, block = level + 1, op.parent
        if op.name in KERNELS:
            position = value.index if isinstance(value, BlockArgument) else _AXES_PER_LEVEL - 1
            return level * _AXES_PER_LEVEL + position
    return 0


def origin_of(buffer: SSAValue) -> SSAValue:
    """The allocation, constant or argument that gives `buffer` its shape."""
    while (source := destination_of(buffer) or first_source(buffer)) is not None:
        buffer = source
    return buffer


def destination_of(tensor: SSAValue) -> SSAValue | None:
    """The operand that a result of a kernel, a call or a sort starts from, also as seen inside a kernel."""
    if isinstance(tensor, OpResult) and isinstance(tensor.op, tix.KernelOp | tix.Invocation | tix.SortOp):
        return tensor.op.destinations[tensor.index] if tensor.op.destinations else None
    if isinstance(tensor, BlockArgument) and isinstance(kernel := tensor.block.parent_op(), tix.KernelOp):
        return kernel.destinations[tensor.index - len(kernel.extents)]
    return None


class IndexWriter:
    """Writes expressions as `index` ops at one builder, sharing what it has written there.

    `lookup` maps the SSA value that a variable stands for to the value to use here.
    """

    def __init__(
        self,
        analysis: IndexAnalysis,
        builder: Builder,
        lookup: Callable[[SSAValue], SSAValue] = lambda value: value,
    ) -> None:
        self.analysis = analysis
        self.builder = builder
        self.lookup = lookup
        self.atoms: dict[Atom, SSAValue] = {}
        self._written: dict[Expr, SSAValue] = {}

    def __call__(self, value: Expr | int) -> SSAValue:
        value = Expr.of(value)
        if value not in self._written and any(atom not in self.atoms for atom in value.atoms()):
            for atom in value.all_atoms():
                if atom not in self.atoms:
                    self.atoms[atom] = self._write_atom(atom)
        return self._write_sum(value)

    def _write_atom(self, atom: Atom) -> SSAValue:
        build = self.builder
        if isinstance(atom.source, ArgumentFact):
            return build.argument_fact(atom.source.query, self.lookup(atom.source.argument), atom.source.axis)
        if isinstance(atom.source, SSAValue):
            value = self.lookup(atom.source)
            return value if element_type(value.type) == index else build.apply("index_cast", value, to=index)
        left, right = map(self._write_sum, atom.arguments)
        if atom.kind in ("min", "max"):
            return build.apply(f"{atom.kind}si", left, right)
        if all(map(self.analysis.nonnegative, atom.arguments)):
            return build.apply("divui" if atom.kind == "floordiv" else "remui", left, right)
        quotient = build.apply("floordivsi", left, right)
        if atom.kind == "floordiv":
            return quotient
        return build.apply("subi", left, build.apply("muli", quotient, right))

    def _write_sum(self, value: Expr) -> SSAValue:
        if value in self._written:
            return self._written[value]
        build = self.builder

        # Outer terms come first, so that their partial sums can leave inner loops.
        def order(term: tuple[tuple[Atom, ...], int]) -> tuple[int, bool, list[int]]:
            atoms, factor = term
            return max((a.depth for a in atoms), default=0), factor < 0, [a.serial for a in atoms] or [2**63]

        terms = sorted(value.terms.items(), key=order)
        if len(terms) > 1 and terms[0][1] < 0 < terms[1][1]:
            terms[:2] = terms[1::-1]
        total: SSAValue | None = None
        for monomial, factor in terms:
            scale = factor if total is None else abs(factor)
            parts = [build.constant(scale)] if scale != 1 or not monomial else []
            parts += [self.atoms[atom] for atom in sorted(monomial, key=lambda atom: atom.depth)]
            term = parts[0]
            for part in parts[1:]:
                term = build.apply("muli", part, term)
            total = term if total is None else build.apply("addi" if factor > 0 else "subi", total, term)
        self._written[value] = total or build.constant(0)
        return self._written[value]
