"""Seeded `tix` kernels, as one would write them by hand, whose loops meet through memory and asserts."""

import itertools
import random
import re
from dataclasses import dataclass

import numpy as np

from tilewright import ir

_SHAPES = [(1, 8), (5, 40), (16, 40), (32, 64), (70, 300), (2, 5000), (1, 70000), (600, 256)]
_MOST_OWN = 5000
_COLUMNS = 16
_ARGMAX = """merge (%a, %p, %b, %q) {
  %greater = arith.maximumf %a, %b : f32
  %first = arith.minsi %p, %q : index
  %b_above = arith.cmpf ugt, %b, %a : f32
  %a_real = arith.cmpf oeq, %a, %a : f32
  %b_wins = arith.andi %b_above, %a_real : i1
  %unless_a = arith.select %b_wins, %q, %first : index
  %a_above = arith.cmpf ugt, %a, %b : f32
  %b_real = arith.cmpf oeq, %b, %b : f32
  %a_wins = arith.andi %a_above, %b_real : i1
  %winner = arith.select %a_wins, %p, %unless_a : index
  tix.yield %greater, %winner : f32, index
}"""


@dataclass
class OrderedProgram:
    text: str
    arguments: list
    """A matrix, weights, and a column that asserts guard."""


def ordered_program(seed, largest=10**6, allocates=True):
    """`largest` bounds the matrix. Only a kernel that `allocates` may have buffers of its own."""
    rng, data = random.Random(seed), np.random.default_rng(seed)
    rows, length = rng.choice([shape for shape in _SHAPES if shape[0] * shape[1] <= largest])
    x, w = (data.integers(-3, 4, (count, length)).astype(np.float32) for count in (rows, _COLUMNS))
    return OrderedProgram(_Writer(rng, rows, length).function(allocates), [x, w, rng.randrange(length)])


def with_second_names(text, seed):
    """The program on buffers, each of which half of its accesses reach through a branch."""
    module, rng = ir.parse(text), random.Random(seed)
    ir.PassManager("bufferize").run(module)
    text = ir.to_text(module)
    for buffer, type_ in re.findall(r"^    (%\w+) = tix.alloc\(\) : (\S+)$", text, re.MULTILINE):
        branch = f"""
        {buffer}_spare = tix.alloc() : {type_}
        {buffer}_holds = arith.cmpi ult, %at, %n : index
        {buffer}_too = scf.if {buffer}_holds -> ({type_}) {{
          scf.yield {buffer} : {type_} }} else {{ scf.yield {buffer}_spare : {type_} }}"""
        first, *others = text.split(f" {buffer}[")
        text = first + "".join(f" {buffer}{rng.choice(['', '_too'])}[{rest}" for rest in others)
        text = text.replace(allocation := f" {buffer} = tix.alloc() : {type_}", allocation + branch)
    return text


class _Writer:
    """Each iteration of the kernel owns one row of the result, and may have rows and scalars of its own."""

    def __init__(self, rng, rows, length):
        self.rng, self.rows, self.length = rng, rows, length
        self.has_columns = rows * length <= 2048 and rng.random() < 0.4
        self.axes = "%i, %c" if self.has_columns else "%i"
        self.x, self.w = (f"tensor<{count}x{length}xf32>" for count in (rows, _COLUMNS))
        self.result = f"tensor<{rows}x{f'{_COLUMNS}x' * self.has_columns}{length}xf32>"
        self.lines, self.names = [], (f"%v{number}" for number in itertools.count())
        self.scalars, self.written = ["%one"], []
        self.out = f"%o[{self.axes}, {{}}] : {self.result}"

    def function(self, allocates):
        sizes = {"c0": 0, "c1": 1, "c3": 3, "none": 2**63 - 1}
        sizes |= {"m": self.rows, "n": self.length, "columns": _COLUMNS}
        self.lines += [f"%{name} = arith.constant {size} : index" for name, size in sizes.items()]
        numbers = {"zero": "0.0", "one": "1.0", "low": "0xFF800000"}
        self.lines += [f"%{name} = arith.constant {number} : f32" for name, number in numbers.items()]
        self.lines.append("%last = arith.subi %n, %c1 : index")
        box = "%i < %m, %c < %columns" if self.has_columns else "%i < %m"
        self.source = self.elementwise("%x", self.x, "%i < %m", "%i") if self.rng.random() < 0.3 else "%x"
        start = self.value(f"tix.empty() : {self.result}")
        if not self.has_columns and self.rng.random() < 0.3:
            start = self.source
            self.written.append(self.out)
        result = self.value(f"tix.kernel ({box}) outs(%o = {start} : {self.result}) {{")
        steps = [self.rewrite, self.fill_result, self.store_one, self.repeat, self.scan, self.guarded]
        steps += [self.reduce, self.reduce, self.softmax, self.product, self.variance, self.argmax]
        steps += [self.own_row, self.own_scalar] * allocates
        for _ in range(self.rng.randint(2, 5)):
            self.rng.choice(steps)()
        self.fill_result()
        if self.rng.random() < 0.3:
            self.store_one()
        self.lines.append("}")
        if self.rng.random() < 0.3:
            result = self.elementwise(result, self.result, box, self.axes)
        head = f"func.func @main(%x: {self.x}, %w: {self.w}, %at: index) -> {self.result} {{"
        return "\n".join([head, *self.lines, f"return {result} : {self.result}", "}"])

    def value(self, text):
        self.lines.append(f"{(name := next(self.names))} = {text}")
        return name

    def apply(self, function, *operands):
        return self.value(f"{function} {', '.join(operands)} : f32")

    def elementwise(self, tensor, type_, box, axes):
        empty = self.value(f"tix.empty() : {type_}")
        result = self.value(f"tix.kernel ({box}, %j < %n) outs(%o = {empty} : {type_}) {{")
        element = self.apply("arith.addf", self.value(f"tix.load {tensor}[{axes}, %j] : {type_}"), "%one")
        self.lines.append(f"tix.store {element}, %o[{axes}, %j] : {type_} }}")
        return result

    def load(self, row, place):
        return self.value(f"tix.load {row.format(place)}")

    def element(self, changing=None):
        """Of a row at `%j`. No iteration of a loop may read what another one stores to `changing`."""
        row = self.rng.choice([f"{self.source}[%i, {{}}] : {self.x}", *self.written * 2])
        place = "%j" if row == changing else self.rng.choice(["%j", "%j", "back", "%c0"])
        return self.load(row, self.value("arith.subi %last, %j : index") if place == "back" else place)

    def term(self, changing=None):
        value = self.element(changing)
        for _ in range(self.rng.randint(0, 2)):
            other = self.element(changing) if self.rng.random() < 0.5 else self.rng.choice(self.scalars)
            value = self.apply(self.rng.choice(["arith.addf", "arith.subf", "arith.maximumf"]), value, other)
        return self.bounded(value) if self.rng.random() < 0.3 else value

    def bounded(self, value):
        return self.apply(
            "math.tanh", self.apply("arith.mulf", value, self.value("arith.constant 0.25 : f32"))
        )

    def store_row(self, row, term=None):
        self.lines.append("tix.for (%j < %n) {")
        self.lines.append(f"tix.store {(term or self.term)(row)}, {row.format('%j')} }}")
        if row not in self.written:
            self.written.append(row)

    def merge(self, function):
        self.lines.append("merge (%a, %b) {")
        self.lines.append(f"tix.yield {self.apply(function, '%a', '%b')} : f32 }}")

    def reduction(self, function, term):
        identity = "%zero" if function == "arith.addf" else "%low"
        result = self.value(f"tix.reduce (%j < %n) identity({identity} : f32) {{")
        self.lines.append(f"tix.yield {term()} : f32 }}")
        self.merge(function)
        return result

    def mean(self, term):
        count = self.value(f"arith.constant {self.length}.0 : f32")
        return self.apply("arith.divf", self.reduction("arith.addf", term), count)

    def any_row(self):
        return self.rng.choice(self.written or [f"{self.source}[%i, {{}}] : {self.x}"])

    def own_row(self):
        if self.length <= _MOST_OWN:
            type_ = f"memref<{self.length}xf32>"
            self.store_row(f"{self.value(f'tix.alloc() : {type_}')}[{{}}] : {type_}")

    def own_scalar(self):
        place = f"{self.value('tix.alloc() : memref<f32>')}[] : memref<f32>"
        for _ in range(self.rng.randint(1, 2)):
            self.lines.append(f"tix.store {self.rng.choice(self.scalars)}, {place}")
        self.scalars.append(self.value(f"tix.load {place}"))

    def rewrite(self):
        self.store_row(self.rng.choice(self.written or [self.out]))

    def fill_result(self):
        self.store_row(self.out)

    def store_one(self):
        if self.written:
            self.scalars.append(self.load(self.any_row(), self.rng.choice(["%c0", "%last"])))
            place = self.rng.choice(self.written).format(self.rng.choice(["%c0", "%last"]))
            self.lines.append(f"tix.store {self.rng.choice(self.scalars)}, {place}")

    def reduce(self):
        is_sum = self.rng.random() < 0.5
        self.scalars.append(self.mean(self.term) if is_sum else self.reduction("arith.maximumf", self.term))

    def perhaps_rewrite(self):
        if self.rng.random() < 0.5:
            self.rewrite()

    def softmax(self):
        row = self.any_row()
        peak = self.reduction("arith.maximumf", lambda: self.load(row, "%j"))

        def power(_=None):
            return self.apply("math.exp", self.apply("arith.subf", self.load(row, "%j"), peak))

        if row in self.written and self.rng.random() < 0.5:
            self.store_row(row, lambda _: self.apply("arith.addf", self.load(row, "%j"), "%one"))
        total = self.reduction("arith.addf", power)
        self.store_row(self.out, lambda _: self.apply("arith.divf", power(), total))

    def variance(self):
        row = self.any_row()
        mean = self.mean(lambda: self.load(row, "%j"))
        self.perhaps_rewrite()

        def square():
            deviation = self.apply("arith.subf", self.load(row, "%j"), mean)
            return self.apply("arith.mulf", deviation, deviation)

        self.scalars.append(self.bounded(self.mean(square)))

    def product(self):
        weights = f"%w[{'%c' if self.has_columns else '%c0'}, {{}}] : {self.w}"
        self.scalars.append(
            self.mean(lambda: self.apply("arith.mulf", self.term(), self.load(weights, "%j")))
        )

    def argmax(self):
        top, where = next(self.names), next(self.names)
        self.lines.append(f"{top}, {where} = tix.reduce (%j < %n) identity(%low : f32, %none : index) {{")
        self.lines.append(
            f"tix.yield {self.load(f'{self.source}[%i, {{}}] : {self.x}', '%j')}, %j : f32, index }}"
        )
        self.lines.append(_ARGMAX)
        self.perhaps_rewrite()
        self.scalars.append(self.load(self.any_row(), self.value(f"arith.remui {where}, %n : index")))

    def repeat(self):
        """Each trip reads what the one before it has stored."""
        if self.written:
            scalars = list(self.scalars)
            self.lines.append(f"scf.for {next(self.names)} = %c0 to %c3 step %c1 {{")
            self.rng.choice([self.reduce, self.store_one])()
            self.rewrite()
            self.lines.append("}")
            self.scalars = scalars

    def scan(self):
        row = self.rng.choice([self.out, *self.written])
        self.lines.append("tix.scan (%j < %n) {")
        running = self.value(f"tix.prefix({self.term(row)} : f32) along %j identity(%low)")
        self.merge("arith.maximumf")
        self.lines.append(f"tix.store {running}, {row.format('%j')} }}")
        if row not in self.written:
            self.written.append(row)

    def guarded(self):
        """The assert may stand in a loop, and the load that it guards in a later one."""
        is_nested = self.rng.random() < 0.4
        self.lines += ["tix.for (%j < %n) {"] * is_nested
        self.lines.append(f'cf.assert {self.value("arith.cmpi ult, %at, %n : index")}, "no such column"')
        self.lines += ["}"] * is_nested
        row = self.any_row()
        if self.rng.random() < 0.5:
            self.scalars.append(self.load(row, "%at"))
        else:
            self.scalars.append(
                self.mean(lambda: self.apply("arith.addf", self.term(), self.load(row, "%at")))
            )
