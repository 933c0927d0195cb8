"""Seeded programs of nested loops and branches on tensors. Integers keep every result exact."""

import itertools
import random
from dataclasses import dataclass

import numpy as np

ROWS, COLUMNS = 5, 4
ROW = f"tensor<1x{COLUMNS}xi32>"
IDENTITY = "affine_map<(i, j) -> (i, j)>"


@dataclass
class ControlProgram:
    text: str
    samples: list


def control_program(seed):
    """It takes two matrices and a count of trips. Odd seeds have a dynamic number of rows."""
    rng, data = random.Random(seed), np.random.default_rng(seed)
    is_dynamic = seed % 2 == 1
    samples = []
    for trips, rows in ((0, 2), (1, 1), (2, 9), (3, 3)):
        shape = (rows if is_dynamic else ROWS, COLUMNS)
        samples.append((*(data.integers(-9, 10, shape, np.int32) for _ in "xy"), trips))
    return ControlProgram(_Writer(rng, is_dynamic).function(), samples)


class _Writer:
    def __init__(self, rng, is_dynamic):
        self.rng, self.is_dynamic = rng, is_dynamic
        self.matrix = f"tensor<{'?' if is_dynamic else ROWS}x{COLUMNS}xi32>"
        self.lines, self.names = [], (f"%v{number}" for number in itertools.count())
        self.scope = [("%x", self.matrix), ("%y", self.matrix), ("%n", "index"), ("%one", "i32")]
        self.depth = 0

    def function(self):
        self.lines += [f"%c{number} = arith.constant {number} : index" for number in range(4)]
        self.lines += ["%one = arith.constant 1 : i32", f"%rows = tensor.dim %x, %c0 : {self.matrix}"]
        self.steps(self.rng.randint(0, 2))
        self.rng.choice([self.for_loop, self.while_loop, self.branch])()
        self.steps(self.rng.randint(0, 2))
        types = [self.matrix] * self.rng.randint(1, 3)
        self.lines.append(f"return {self.picks(types)}")
        head = f"func.func @main(%x: {self.matrix}, %y: {self.matrix}, %n: index) -> ({', '.join(types)}) {{"
        return "\n".join([head, *self.lines, "}"])

    def pick(self, type_):
        """Mostly a recent value."""
        found = [name for name, own in self.scope if own == type_]
        return found[-1 - min(int(self.rng.expovariate(0.7)), len(found) - 1)]

    def picks(self, types):
        return f"{', '.join(map(self.pick, types))} : {', '.join(types)}"

    def add(self, text, type_=None):
        self.lines.append(f"{(name := next(self.names))} = {text}")
        self.scope.append((name, type_))
        return name

    def steps(self, count):
        plain = [self.binary, self.binary, self.reverse, self.update_row, self.update_element, self.total]
        nested = [self.for_loop, self.while_loop, self.branch] * (self.depth < 3)
        for _ in range(count):
            self.rng.choice(plain + nested[: 3 * (self.rng.random() < 0.7)])()

    # Kernels

    def binary(self):
        function, type_ = (
            self.rng.choice(["addi", "subi", "xori"]),
            self.rng.choice([self.matrix] * 4 + ["i32"]),
        )
        self.add(f"arith.{function} {self.pick(type_)}, {self.pick(type_)} : {type_}", type_)

    def reverse(self):
        """It would go wrong if it wrote where it reads."""
        maps = f"[affine_map<(i, j) -> (i, {COLUMNS - 1} - j)>, {IDENTITY}]"
        source, init, scalar = self.pick(self.matrix), self.pick(self.matrix), self.pick("i32")
        if self.rng.random() < 0.6:
            init = self.add(f"tensor.empty({'%rows' * self.is_dynamic}) : {self.matrix}")
        self.add(
            f'linalg.generic {{indexing_maps = {maps}, iterator_types = ["parallel", "parallel"]}}'
            f" ins({source} : {self.matrix}) outs({init} : {self.matrix}) {{ ^bb0(%a: i32, %o: i32):"
            f" %s = arith.addi %a, {scalar} : i32 linalg.yield %s : i32 }} -> {self.matrix}",
            self.matrix,
        )

    def row_number(self):
        return self.add(f"arith.remui {self.pick('index')}, %rows : index")

    def update_row(self):
        def place():
            return f"[{self.row_number()}, 0] [1, {COLUMNS}] [1, 1]"

        row = self.add(f"tensor.extract_slice {self.pick(self.matrix)}{place()} : {self.matrix} to {ROW}")
        twice = self.add(f"arith.addi {row}, {row} : {ROW}")
        target = f"{self.pick(self.matrix)}{place()}"
        self.add(f"tensor.insert_slice {twice} into {target} : {ROW} into {self.matrix}", self.matrix)

    def element(self):
        return self.add(
            f"tensor.extract {self.pick(self.matrix)}[{self.row_number()}, %c1] : {self.matrix}", "i32"
        )

    def update_element(self):
        value = self.rng.choice([self.element, lambda: self.pick("i32")])()
        target = f"{self.pick(self.matrix)}[{self.row_number()}, %c2]"
        self.add(f"tensor.insert {value} into {target} : {self.matrix}", self.matrix)

    def total(self):
        zero = self.add("arith.constant dense<0> : tensor<i32>")
        operands = f"ins({self.pick(self.matrix)} : {self.matrix}) outs({zero} : tensor<i32>)"
        box = self.add(f"linalg.reduce {{ arith.addi }} {operands} dimensions = [0, 1]")
        return self.add(f"tensor.extract {box}[] : tensor<i32>", "i32")

    # Control

    def small_number(self):
        """From 0 to 3."""
        if self.rng.random() < 0.35:
            value = self.rng.choice([self.element, self.total, lambda: self.pick("i32")])()
            number = self.add(f"arith.index_cast {value} : i32 to index")
        else:
            number = self.rng.choice(["%n", "%c2", "%c3", self.pick("index")])
        return self.add(f"arith.andi {number}, %c3 : index")

    def carried_types(self):
        return [self.matrix] * self.rng.randint(1, 3) + ["i32"] * (self.rng.random() < 0.3)

    def region(self, opening, arguments, finish):
        self.lines.append(opening)
        outer, self.depth = len(self.scope), self.depth + 1
        self.scope += arguments
        self.steps(self.rng.randint(0, 3))
        self.lines.append(finish())
        self.scope, self.depth = self.scope[:outer], self.depth - 1

    def fresh(self, types):
        return [(next(self.names), type_) for type_ in types]

    def for_loop(self):
        types, stop, step = self.carried_types(), self.small_number(), self.rng.choice(["%c1", "%c1", "%c2"])
        (counter,), arguments, results = self.fresh(["index"]), self.fresh(types), self.fresh(types)
        starts = ", ".join(f"{name} = {self.pick(type_)}" for name, type_ in arguments)
        head = f"scf.for {counter[0]} = %c0 to {stop} step {step} iter_args({starts}) -> ({', '.join(types)})"
        self.region(
            f"{_names(results)} = {head} {{",
            [counter, *arguments],
            lambda: f"scf.yield {self.picks(types)} }}",
        )
        self.scope += results

    def while_loop(self):
        carried, passed, stop = self.carried_types(), self.carried_types(), self.small_number()
        before, after, results = (self.fresh(["index", *types]) for types in (carried, passed, passed))
        starts = ", ".join([f"{before[0][0]} = %c0", *(f"{name} = {self.pick(t)}" for name, t in before[1:])])
        signature = f"(index, {', '.join(carried)}) -> (index, {', '.join(passed)})"

        def decide():
            limit = self.rng.choice([lambda: stop, self.small_number])()
            goes_on = self.add(f"arith.cmpi slt, {before[0][0]}, {limit} : index")
            values, _, types = self.picks(passed).partition(" : ")
            return f"scf.condition({goes_on}) {before[0][0]}, {values} : index, {types}"

        def advance():
            count = self.add(f"arith.addi {after[0][0]}, %c1 : index")
            values, _, types = self.picks(carried).partition(" : ")
            return f"scf.yield {count}, {values} : index, {types} }}"

        self.region(f"{_names(results)} = scf.while ({starts}) : {signature} {{", before, decide)
        self.region(f"}} do {{ ^bb0({', '.join(f'{name}: {t}' for name, t in after)}):", after, advance)
        self.scope += results

    def branch(self):
        types = self.carried_types()
        condition, results = (
            self.add(f"arith.cmpi sgt, {self.small_number()}, %c1 : index"),
            self.fresh(types),
        )
        head = f"{_names(results)} = scf.if {condition} -> ({', '.join(types)}) {{"
        self.region(head, [], lambda: f"scf.yield {self.picks(types)}")
        self.region("} else {", [], lambda: f"scf.yield {self.picks(types)} }}")
        self.scope += results


def _names(values):
    return ", ".join(name for name, _ in values)
