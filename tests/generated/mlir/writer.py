"""Writes a function of upstream MLIR op by op, and makes its arguments."""

import itertools
import math
import random
from dataclasses import dataclass, replace

import numpy as np

from tilewright.element_types import numpy_dtype

SIZES = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 48, 63, 64, 65)
PRECISION = {"f32": 24, "f64": 53, "f16": 11, "bf16": 8}
WIDTH = {"i32": 32, "i64": 64, "i8": 8, "i16": 16, "index": 64, "i1": 1}
DATA_BOUND = 4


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
    bound: float = DATA_BOUND
    """No finite element is larger in magnitude."""
    error: float = 0
    """How far rounding may move an element. At 0 all are whole, and no order of summing changes them."""

    @property
    def type(self):
        return "tensor<" + "".join(f"{'?' if n.name else n.value}x" for n in self.sizes) + self.element + ">"

    @property
    def shape(self):
        return [size.value for size in self.sizes]

    @property
    def rank(self):
        return len(self.sizes)

    @property
    def count(self):
        return math.prod(self.shape)

    @property
    def is_float(self):
        return self.element in PRECISION

    def holding(self, bound, error=0, roundings=1):
        """This tensor as the result of arithmetic, which wraps or rounds what does not fit."""
        if not self.is_float:
            return replace(self, bound=min(bound, 2 ** (WIDTH[self.element] - 1)), error=0)
        whole = 2 ** PRECISION[self.element]
        if error or bound > whole:
            error += roundings * bound / whole
        return replace(self, bound=bound + error, error=error)


def identity(rank):
    return [f"d{k}" for k in range(rank)]


def joined(items):
    return ", ".join(map(str, items))


def with_item(items, position, *new):
    return [*items[:position], *new, *items[position + 1 :]]


class Writer:
    def __init__(self, choose, most_points):
        self.choose, self.most_points = choose, most_points
        self.dynamic = choose.chance(0.35)
        self.special = choose.chance(0.15)
        """Whether float data holds NaN, infinities and -0."""
        self.data_seed = choose.integer(0, 255)
        self.literal = True
        """Whether upstream MLIR gives the program the same meaning."""
        self.lines, self.parameters, self.arguments, self.tensors = [], [], [], []
        self._numbers = itertools.count()

    def attempt(self, step, x, acceptable):
        """Keeps what `step` writes only if it gives an acceptable tensor."""
        records = (self.lines, self.parameters, self.arguments, self.tensors)
        lengths = list(map(len, records))
        if (made := step(self, x)) is not None and acceptable(made):
            self.tensors.append(made)
        else:
            for record, length in zip(records, lengths, strict=True):
                del record[length:]

    def function(self, results):
        types = joined(result.type for result in results)
        header = f"func.func @main({joined(f'{p.name}: {p.type}' for p in self.parameters)}) -> ({types}) {{"
        lines = [*self._bounds(), *self.lines, f"return {joined(x.name for x in results)} : {types}"]
        return "\n  ".join([header, *lines]) + "\n}\n"

    def _bounds(self):
        """Half of the programs start by asserting a range for each dynamic size, which passes then use."""
        rng = random.Random(self.data_seed)
        for parameter in self.parameters if self.data_seed % 2 else ():
            for axis, size in enumerate(parameter.sizes):
                if not size.name:
                    continue
                n, stem = size.value, f"{parameter.name}_{axis}"
                low = rng.choice([min(n, 1), max(n - 2, 0), n])
                high = rng.choice([n + 1, n + 3, 2 * n + 1, 1 << n.bit_length(), n])
                yield f"{stem} = arith.constant {axis} : index"
                yield f"{stem}_size = tensor.dim {parameter.name}, {stem} : {parameter.type}"
                for test, bound in (("sge", low), ("sle", high)):
                    yield f"{stem}_{test} = arith.constant {bound} : index"
                    yield f"{stem}_is_{test} = arith.cmpi {test}, {stem}_size, {stem}_{test} : index"
                    yield f'cf.assert {stem}_is_{test}, "a size is out of its range"'

    def emit(self, text):
        name = f"%v{next(self._numbers)}"
        self.lines.append(f"{name} = {text}")
        return name

    def constant(self, number, element="index"):
        literal = f"{number:.1f}" if element in PRECISION else number & 1 if element == "i1" else number
        return self.emit(f"arith.constant {literal} : {element}")

    def operand(self, size):
        return size.name or self.constant(size.value)

    def compute(self, op, value, left, right):
        if not left.name and not right.name:
            return Size(value)
        return Size(value, self.emit(f"arith.{op} {self.operand(left)}, {self.operand(right)} : index"))

    def _data(self, shape, element, low, high):
        rng = np.random.default_rng([self.data_seed, len(self.arguments)])
        values = rng.integers(*((0, 1) if element == "i1" else (low, high)), shape, endpoint=True)
        if self.special and element in PRECISION:
            rare = rng.random(shape) < min(0.1, 3 / max(1, math.prod(shape)))
            values = np.where(rare, rng.choice([np.nan, np.inf, -np.inf, -0.0], shape), values)
        return np.asarray(values).astype(numpy_dtype(element))

    def argument(self, shape, element, low=-DATA_BOUND, high=DATA_BOUND):
        name = f"%arg{len(self.parameters)}"
        sizes = [Size(value, "?" if self.dynamic and self.choose.chance(0.6) else None) for value in shape]
        parameter = Tensor(name, tuple(sizes), element).holding(max(-low, high))
        for k, size in enumerate(sizes):
            if size.name:
                query = f"tensor.dim {name}, {self.constant(k)} : {parameter.type}"
                sizes[k] = Size(size.value, self.emit(query))
        self.parameters.append(parameter)
        self.arguments.append(self._data(shape, element, low, high))
        return replace(parameter, sizes=tuple(sizes))

    def weights(self, shape, element):
        """An argument, or now and then a constant."""
        if not self.choose.chance(0.25) or 0 in shape or element in ("i1", "index"):
            return self.argument(shape, element)
        data = self._data(shape, element, -DATA_BOUND, DATA_BOUND).tobytes().hex()
        return self.made(
            f'arith.constant dense<"0x{data}"> : TYPE', map(Size, shape), Tensor("", (), element)
        )

    def made(self, text, sizes, like):
        """A tensor with the elements of `like`. In `text`, `TYPE` stands for its type."""
        result = replace(like, sizes=tuple(sizes))
        return replace(result, name=self.emit(text.replace("TYPE", result.type)))

    def empty(self, sizes, element):
        text = f"tensor.empty({joined(n for n in sizes if n.name)}) : TYPE"
        return self.made(text, sizes, Tensor("", (), element))

    def filled(self, sizes, element, number):
        """`number` may also be the name of an infinite constant."""
        value, bound = (
            (number, 0) if isinstance(number, str) else (self.constant(number, element), abs(number))
        )
        empty = self.empty(sizes, element)
        text = f"linalg.fill ins({value} : {element}) outs({empty.name} : TYPE) -> TYPE"
        return self.made(text, sizes, empty).holding(bound)

    def generic(self, rank, inputs, outputs, body, reduced=()):
        """`inputs` and `outputs` pair tensors with their maps. The body sees %x0, %x1... and yields."""
        loops = joined(identity(rank))
        maps = joined(f"affine_map<({loops}) -> ({joined(results)})>" for _, results in inputs + outputs)
        kinds = joined('"reduction"' if k in reduced else '"parallel"' for k in range(rank))
        ins, outs = ([tensor for tensor, _ in group] for group in (inputs, outputs))
        name = f"%v{next(self._numbers)}"
        operands = " ".join(
            f"{word}({joined(t.name for t in group)} : {joined(t.type for t in group)})"
            for word, group in (("ins", ins), ("outs", outs))
            if group
        )
        self.lines += [
            f"{name}:{len(outs)} = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}",
            f"    {operands} {{",
            f"^bb0({joined(f'%x{k}: {t.element}' for k, t in enumerate(ins + outs))}):",
            *(f"  {line}" for line in body),
            f"}} -> ({joined(out.type for out in outs)})",
        ]
        return [replace(out, name=f"{name}#{k}") for k, out in enumerate(outs)]

    def pointwise(self, sizes, inputs, element, body):
        """The body defines %y. An input without a map is read at the result's position."""
        axes = identity(len(sizes))
        inputs = [(x, axes) if isinstance(x, Tensor) else x for x in inputs]
        output = [(self.empty(sizes, element), axes)]
        return self.generic(len(sizes), inputs, output, [*body, f"linalg.yield %y : {element}"])[0]

    def padded(self, x, low, high, fill):
        """`low` and `high` hold a `Size` for each axis."""
        sizes = list(x.sizes)
        for side in (low, high):
            sizes = [
                self.compute("addi", n.value + more.value, n, more) if more != Size(0) else n
                for n, more in zip(sizes, side, strict=True)
            ]
        indices = joined(f"%p{k}: index" for k in range(x.rank))
        region = f"{{ ^bb0({indices}): tensor.yield {self.constant(fill, x.element)} : {x.element} }}"
        text = f"tensor.pad {x.name} low[{joined(low)}] high[{joined(high)}] {region} : {x.type} to TYPE"
        return self.made(text, sizes, replace(x, bound=max(x.bound, abs(fill))))
