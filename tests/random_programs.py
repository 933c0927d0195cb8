"""Seeded random programs in the style of exporters: views, pointwise ops, reductions, scans and gathers.

Floats start as small whole numbers and mostly stay so, which makes ties common and sums exact.
"""

import itertools
import math
import random
from dataclasses import dataclass

import numpy as np

SIZES = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 48, 64, 65)
LONG_SIZES = (130, 257, 1000, 2051, 9000, 70001)
DTYPES = {"f32": np.float32, "f64": np.float64, "i32": np.int32, "i64": np.int64, "i8": np.int8}
MOST_ELEMENTS = 150_000
MOST_WINDOW_WORK = 5_000_000


@dataclass(frozen=True)
class Size:
    value: int
    name: str | None = None
    """The SSA value of a dynamic size."""

    def __str__(self):
        return self.name or str(self.value)


@dataclass(frozen=True)
class Tensor:
    name: str
    sizes: tuple
    element: str
    exact: bool = True

    @property
    def type(self):
        return "tensor<" + "".join(f"{'?' if n.name else n.value}x" for n in self.sizes) + self.element + ">"

    @property
    def count(self):
        return math.prod(size.value for size in self.sizes)


def affine_map(rank, results):
    loops = ", ".join(f"d{k}" for k in range(rank))
    return f"affine_map<({loops}) -> ({', '.join(results)})>"


def identity(rank):
    return [f"d{k}" for k in range(rank)]


def joined(items):
    return ", ".join(map(str, items))


class RandomProgram:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.data = np.random.default_rng(seed)
        self.dynamic = self.random.random() < 0.35
        self.growth = 1
        self.numbers = itertools.count()
        self.lines, self.parameters, self.arguments = [], [], []
        values = [self.random.choice(SIZES) for _ in range(self.random.randint(1, 4))]
        if self.random.random() < 0.3:
            values[self.random.randrange(len(values))] = self.random.choice(LONG_SIZES)
        while math.prod(values) > MOST_ELEMENTS:
            values.remove(min(values))
        if self.random.random() < 0.03:
            values[self.random.randrange(len(values))] = 0
        self.tensors = [self.argument(values, self.random.choice(["f32"] * 5 + list(DTYPES)))]
        steps = [self.unary, self.binary, self.binary, self.transpose, self.reshape, self.slice, self.concat]
        steps += [self.pad, self.flip, self.reduce, self.normalize, self.normalize, self.argmax, self.gather]
        steps += [self.scan, self.scan]
        for _ in range(self.random.randint(2, 9)):
            made = self.random.choice(steps)(self.random.choice(self.tensors[-3:]))
            if made is not None and made.count <= MOST_ELEMENTS:
                self.tensors.append(made)
        results = [*self.random.choices(self.tensors, k=self.random.randint(0, 2)), self.tensors[-1]]
        self.tolerance = 0 if all(result.exact for result in results) else 1e-5 * self.growth
        types = joined(result.type for result in results)
        self.text = "\n".join(
            [
                f"func.func @main({joined(f'{p.name}: {p.type}' for p in self.parameters)}) -> ({types}) {{",
                *self.lines,
                f"return {joined(result.name for result in results)} : {types}",
                "}",
            ]
        )

    def emit(self, text):
        name = f"%v{next(self.numbers)}"
        self.lines.append(f"{name} = {text}")
        return name

    def constant(self, number, element="index"):
        return self.emit(f"arith.constant {float(number) if element[0] == 'f' else number} : {element}")

    def operand(self, size):
        return size.name or self.constant(size.value)

    def compute(self, op, value, left, right):
        if not left.name and not right.name:
            return Size(value)
        return Size(value, self.emit(f"arith.{op} {self.operand(left)}, {self.operand(right)} : index"))

    def argument(self, values, element, low=-4, high=5):
        dynamic = [self.dynamic and value != 1 and self.random.random() < 0.7 for value in values]
        name = f"%arg{len(self.parameters)}"
        shape = Tensor(
            name, tuple(Size(v, "?" if d else None) for v, d in zip(values, dynamic, strict=True)), element
        )
        sizes = [
            Size(
                value,
                self.emit(f"tensor.dim {name}, {self.constant(k)} : {shape.type}") if dynamic[k] else None,
            )
            for k, value in enumerate(values)
        ]
        self.parameters.append(shape)
        self.arguments.append(self.data.integers(low, high, values).astype(DTYPES[element]))
        return Tensor(name, tuple(sizes), element)

    def made(self, text, sizes, like):
        """`text` with `TYPE` standing for the type of the result."""
        type_ = Tensor("", tuple(sizes), like.element).type
        return Tensor(self.emit(text.replace("TYPE", type_)), tuple(sizes), like.element, like.exact)

    def empty(self, sizes, element, fill=None):
        like = Tensor("", (), element)
        empty = self.made(f"tensor.empty({joined(n for n in sizes if n.name)}) : TYPE", sizes, like)
        if fill is None:
            return empty
        value = self.emit(f"arith.constant {fill} : {element}")
        return self.made(
            f"linalg.fill ins({value} : {element}) outs({empty.name} : TYPE) -> TYPE", sizes, like
        )

    def generic(self, rank, inputs, outputs, body, reduced=(), exact=True):
        """`inputs` and `outputs` pair tensors with their maps. The body sees %x0, %x1... and yields."""
        maps = joined(affine_map(rank, results) for _, results in inputs + outputs)
        kinds = joined('"reduction"' if k in reduced else '"parallel"' for k in range(rank))
        ins, outs = ([tensor for tensor, _ in group] for group in (inputs, outputs))
        name = f"%v{next(self.numbers)}"
        operands = " ".join(
            f"{word}({joined(t.name for t in group)} : {joined(t.type for t in group)})"
            for word, group in (("ins", ins), ("outs", outs))
            if group
        )
        self.lines += [
            f"{name}:{len(outs)} = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}",
            f"{operands} {{ ^bb0({joined(f'%x{k}: {t.element}' for k, t in enumerate(ins + outs))}):",
            *body,
            f"}} -> ({joined(out.type for out in outs)})",
        ]
        exact = exact and all(tensor.exact for tensor in ins)
        return [Tensor(f"{name}#{k}", out.sizes, out.element, exact) for k, out in enumerate(outs)]

    def pointwise(self, sizes, inputs, element, body, exact=True):
        output = [(self.empty(sizes, element), identity(len(sizes)))]
        return self.generic(len(sizes), inputs, output, [*body, f"linalg.yield %y : {element}"], (), exact)[0]

    def unary(self, x):
        inputs, t = [(x, identity(len(x.sizes)))], x.element
        if t[0] == "f" and self.random.random() < 0.6:
            function = self.random.choice(["math.tanh", "math.absf", "arith.negf", "math.erf"])
            exact = function in ("math.absf", "arith.negf")
            return self.pointwise(x.sizes, inputs, t, [f"%y = {function} %x0 : {t}"], exact)
        casts = {
            "f32": [("extf", "f64")],
            "f64": [("truncf", "f32")],
            "i8": [("extsi", "i32"), ("sitofp", "f32")],
            "i32": [("extsi", "i64"), ("trunci", "i8"), ("sitofp", "f64")],
            "i64": [("trunci", "i32"), ("trunci", "i8")],
        }
        cast, to = self.random.choice(casts[t])
        return self.pointwise(x.sizes, inputs, to, [f"%y = arith.{cast} %x0 : {t} to {to}"])

    def combine(self, x, y, results):
        t = x.element
        op = self.random.choice(
            ["addf", "subf", "maximumf"] if t[0] == "f" else ["addi", "muli", "minsi", "xori"]
        )
        inputs = [(x, identity(len(x.sizes))), (y, results)]
        return self.pointwise(x.sizes, inputs, t, [f"%y = arith.{op} %x0, %x1 : {t}"])

    def binary(self, x):
        values = [size.value for size in x.sizes]
        peers = [y for y in self.tensors if [n.value for n in y.sizes] == values and y.element == x.element]
        if peers and self.random.random() < 0.5:
            return self.combine(x, self.random.choice(peers), identity(len(values)))
        axes = [k for k in range(len(values)) if self.random.random() < 0.7]
        if self.random.random() < 0.3:
            self.random.shuffle(axes)
        return self.combine(x, self.argument([values[k] for k in axes], x.element), [f"d{k}" for k in axes])

    def transpose(self, x):
        order = self.random.sample(range(len(x.sizes)), len(x.sizes))
        empty = self.empty([x.sizes[k] for k in order], x.element)
        text = f"linalg.transpose ins({x.name} : {x.type}) outs({empty.name} : TYPE) permutation = {order}"
        return self.made(text, empty.sizes, x) if order else None

    def reshape(self, x):
        if not x.sizes:
            return None
        axis = self.random.randrange(len(x.sizes))
        size, before = x.sizes[axis], [[k] for k in range(axis)]
        if axis + 1 < len(x.sizes) and self.random.random() < 0.5:
            groups = [*before, [axis, axis + 1], *([k] for k in range(axis + 2, len(x.sizes)))]
            both = self.compute("muli", size.value * x.sizes[axis + 1].value, size, x.sizes[axis + 1])
            sizes = [*x.sizes[:axis], both, *x.sizes[axis + 2 :]]
            return self.made(f"tensor.collapse_shape {x.name} {groups} : {x.type} into TYPE", sizes, x)
        factor = Size(self.random.choice([n for n in range(1, 34) if size.value % n == 0]))
        parts = self.random.sample(
            [factor, self.compute("divui", size.value // factor.value, size, factor)], 2
        )
        groups = [*before, [axis, axis + 1], *([k + 1] for k in range(axis + 1, len(x.sizes)))]
        sizes = [*x.sizes[:axis], *parts, *x.sizes[axis + 1 :]]
        text = f"tensor.expand_shape {x.name} {groups} output_shape [{joined(sizes)}] : {x.type} into TYPE"
        return self.made(text, sizes, x)

    def slice(self, x):
        if not x.sizes or x.count == 0:
            return None
        axis, rank = self.random.randrange(len(x.sizes)), len(x.sizes)
        whole, step = x.sizes[axis], self.random.choice([1, 1, 2, 3, 5])
        start = self.random.randrange(whole.value)
        count = self.random.randint(1, (whole.value - start - 1) // step + 1)
        sizes = [
            *x.sizes[:axis],
            self.compute("subi", count, whole, Size(whole.value - count)),
            *x.sizes[axis + 1 :],
        ]
        starts, steps = (
            [value if k == axis else rest for k in range(rank)] for value, rest in ((start, 0), (step, 1))
        )
        return self.made(
            f"tensor.extract_slice {x.name}{starts} [{joined(sizes)}] {steps} : {x.type} to TYPE", sizes, x
        )

    def concat(self, x):
        if not x.sizes:
            return None
        axis = self.random.randrange(len(x.sizes))
        y = self.random.choice([x, self.combine(x, x, identity(len(x.sizes))), self.flip(x)])
        total = self.compute("addi", 2 * x.sizes[axis].value, x.sizes[axis], x.sizes[axis])
        sizes = [*x.sizes[:axis], total, *x.sizes[axis + 1 :]]
        text = f"tensor.concat dim({axis}) {x.name}, {y.name} : ({x.type}, {y.type}) -> TYPE"
        return self.made(text, sizes, x)

    def pad(self, x):
        if not x.sizes:
            return None
        low, high = ([self.random.choice([0, 0, 1, 3, 16]) for _ in x.sizes] for _ in range(2))
        sizes = [
            self.compute("addi", n.value + a + b, n, Size(a + b))
            for n, a, b in zip(x.sizes, low, high, strict=True)
        ]
        fill, indices = self.constant(-2, x.element), joined(f"%p{k}: index" for k in range(len(sizes)))
        region = f"{{ ^bb0({indices}): tensor.yield {fill} : {x.element} }}"
        return self.made(f"tensor.pad {x.name} low{low} high{high} {region} : {x.type} to TYPE", sizes, x)

    def extracted(self, x, sizes, inputs, axis, position):
        body = [f"%i{k} = linalg.index {k} : index" for k in range(len(sizes))]
        indices = joined("%at" if k == axis else f"%i{k}" for k in range(len(sizes)))
        body += [*position, f"%y = tensor.extract {x.name}[{indices}] : {x.type}"]
        return self.pointwise(sizes, inputs, x.element, body, x.exact)

    def flip(self, x):
        if not x.sizes:
            return None
        axis = self.random.randrange(len(x.sizes))
        last = self.operand(self.compute("subi", x.sizes[axis].value - 1, x.sizes[axis], Size(1)))
        return self.extracted(x, x.sizes, [], axis, [f"%at = arith.subi {last}, %i{axis} : index"])

    def gather(self, x):
        if not x.sizes or x.count == 0:
            return None
        axis = self.random.randrange(len(x.sizes))
        size, length = x.sizes[axis], self.random.choice(SIZES)
        axes = [k for k in range(len(x.sizes)) if k == axis or self.random.random() < 0.3]
        ids = self.argument(
            [length if k == axis else x.sizes[k].value for k in axes], "i64", -size.value, size.value
        )
        sizes = [*x.sizes[:axis], ids.sizes[axes.index(axis)], *x.sizes[axis + 1 :]]
        position = [
            "%id = arith.index_cast %x0 : i64 to index",
            f"%negative = arith.cmpi slt, %id, {self.constant(0)} : index",
            f"%wrapped = arith.addi %id, {self.operand(size)} : index",
            "%at = arith.select %negative, %wrapped, %id : index",
        ]
        return self.extracted(x, sizes, [(ids, [f"d{k}" for k in axes])], axis, position)

    def reduction(self, x):
        """The result and its map."""
        rank, t = len(x.sizes), x.element
        reduced = self.random.sample(range(rank), self.random.choice([1, 1, self.random.randint(1, rank)]))
        keep = self.random.random() < 0.5
        results = ["0" if k in reduced else f"d{k}" for k in range(rank) if keep or k not in reduced]
        sizes = [Size(1) if k in reduced else x.sizes[k] for k in range(rank) if keep or k not in reduced]
        floats = [("maximumf", "-3.0"), ("minimumf", "9.0")]
        # Sums of sums would outgrow the whole numbers that f32 holds, and then depend on their order.
        if self.growth * x.count < 2**18:
            floats += [("addf", "0.0"), ("addf", "1.0")]
        op, start = self.random.choice(floats if t[0] == "f" else [("addi", 0), ("maxsi", -100), ("xori", 1)])
        self.growth *= math.prod(x.sizes[k].value for k in reduced) if op == "addf" else 1
        body = [f"%y = arith.{op} %x0, %x1 : {t}", f"linalg.yield %y : {t}"]
        output = [(self.empty(sizes, t, start), results)]
        return self.generic(rank, [(x, identity(rank))], output, body, reduced)[0], results

    def reduce(self, x):
        return self.reduction(x)[0] if x.sizes else None

    def normalize(self, x):
        return self.combine(x, *self.reduction(x)) if x.sizes else None

    def argmax(self, x):
        if not x.sizes or not x.exact:
            return None
        rank, t, axis = len(x.sizes), x.element, self.random.randrange(len(x.sizes))
        sizes, results = (x.sizes[:axis] + x.sizes[axis + 1 :]), [f"d{k}" for k in range(rank) if k != axis]
        extremum, comparison, start = (
            ("maximumf", "cmpf ogt", "-50.0") if t[0] == "f" else ("minsi", "cmpi slt", 127)
        )
        body = [
            f"%k = linalg.index {axis} : index",
            "%position = arith.index_cast %k : index to i64",
            f"%y = arith.{extremum} %x0, %x1 : {t}",
            f"%better = arith.{comparison}, %x0, %x1 : {t}",
            "%at = arith.select %better, %position, %x2 : i64",
            f"linalg.yield %y, %at : {t}, i64",
        ]
        outputs = [(self.empty(sizes, t, start), results), (self.empty(sizes, "i64", 0), results)]
        value, position = self.generic(rank, [(x, identity(rank))], outputs, body, [axis])
        self.tensors.append(value)
        return position

    def scan(self, x):
        """A window as long as the axis, over padding that is sometimes not neutral."""
        axes = [k for k, size in enumerate(x.sizes) if 0 < size.value * x.count <= MOST_WINDOW_WORK]
        if not axes:
            return None
        rank, t, axis = len(x.sizes), x.element, self.random.choice(axes)
        length, floats = x.sizes[axis], [("maximumf", -3), ("minimumf", 2)]
        floats += [("addf", 0), ("addf", 0), ("addf", 1)] * (self.growth * length.value < 2**18)
        op, fill = self.random.choice(floats if t[0] == "f" else [("addi", 0), ("addi", 3), ("muli", 1)])
        self.growth *= length.value if op == "addf" else 1
        extra = self.compute("subi", length.value - 1, length, Size(1))
        sizes = list(x.sizes)
        sizes[axis] = self.compute("addi", 2 * length.value - 1, length, extra)
        sides = [joined(amount if k == axis else 0 for k in range(rank)) for amount in (extra, 0)]
        low, high = self.random.sample(sides, 2)
        indices = joined(f"%p{k}: index" for k in range(rank))
        region = f"{{ ^bb0({indices}): tensor.yield {self.constant(fill, t)} : {t} }}"
        padded = self.made(
            f"tensor.pad {x.name} low[{low}] high[{high}] {region} : {x.type} to TYPE", sizes, x
        )
        sliding = [f"d{k} + d{rank}" if k == axis else f"d{k}" for k in range(rank)]
        inputs = [(padded, sliding), (self.empty([length], t), [f"d{rank}"])]
        output = [(self.empty(x.sizes, t, float(fill) if t[0] == "f" else fill), identity(rank))]
        body = [f"%y = arith.{op} %x2, %x0 : {t}", f"linalg.yield %y : {t}"]
        return self.generic(rank + 1, inputs, output, body, [rank])[0]
