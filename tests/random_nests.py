"""Seeded contractions and windows. Their data are small integers, so every order of summing is exact."""

import math
import random

import numpy as np

from tilewright.dtypes import DTYPES

LENGTHS = (1, 2, 3, 5, 6, 7, 13, 16, 17, 31, 33, 64, 70, 131, 300, 530)
TYPES = [("f32", "f32")] * 4 + [
    ("f64", "f64"),
    ("f16", "f32"),
    ("bf16", "f32"),
    ("i8", "i32"),
    ("i64", "i64"),
]


class Nest:
    """One `linalg.generic` over named loops. An operand is a list of (index expression, length) pairs."""

    def __init__(self, seed, most_points=3_000_000):
        self.random, self.data = random.Random(seed), np.random.default_rng(seed)
        self.stored, self.summed = self.random.choice(TYPES)
        self.kind = "i" if self.summed.startswith("i") else "f"
        self.most_points = most_points
        self.parameters, self.arguments, self.lines = [], [], []
        self.text = (self.window if seed % 2 else self.contraction)()

    def choose_lengths(self, names, choices=LENGTHS, room=1):
        while True:
            lengths = {name: self.random.choice(choices) for name in names}
            if math.prod(lengths.values()) * room <= self.most_points:
                return lengths

    def tensor(self, shape, dynamic, element):
        sizes = ["?" if unknown else str(size) for size, unknown in zip(shape, dynamic, strict=True)]
        return f"tensor<{'x'.join([*sizes, element])}>"

    def operand(self, shape, dynamic, element):
        name, type_ = f"%v{len(self.lines) + len(self.parameters)}", self.tensor(shape, dynamic, element)
        array = self.data.integers(-3, 4, shape).astype(DTYPES[element])
        if not any(dynamic) and array.size and self.random.random() < 0.25:
            self.lines.append(f'{name} = arith.constant dense<"0x{array.tobytes().hex()}"> : {type_}')
        else:
            self.parameters.append(f"{name}: {type_}")
            self.arguments.append(np.asfortranarray(array) if self.random.random() < 0.1 else array)
        return name, type_

    def shuffled(self, names):
        return self.random.sample(names, len(names)) if self.random.random() < 0.5 else names

    def contraction(self):
        batch, rows, columns, deep = (
            [f"{letter}{k}" for k in range(self.random.choice(counts))]
            for letter, counts in zip("bmnk", [(0, 0, 1, 2), *[(1, 1, 2)] * 3], strict=True)
        )
        lengths = self.choose_lengths([*batch, *rows, *columns, *deep])
        unknown = {name for name in lengths if self.random.random() < 0.25}
        lengths |= {name: 0 for name in sorted(unknown) if self.random.random() < 0.05}
        maps = [self.shuffled([*batch, *a, *b]) for a, b in ((rows, deep), (deep, columns), (rows, columns))]
        operands = [
            self.operand([lengths[n] for n in axes], [n in unknown for n in axes], element)
            for axes, element in zip(maps, (self.stored, self.stored, self.summed), strict=True)
        ]
        return self.function(list(lengths), deep, maps, operands, "product")

    def window(self):
        pick = self.random.choice
        what = pick(["dense", "dense", "depthwise", "max", "sum"])
        places, taps = zip(*[(f"x{k}", f"w{k}") for k in range(pick([1, 2, 2]))], strict=True)
        lengths = {tap: pick([1, 2, 3, 3, 5]) for tap in taps}
        names, room = ["n", "c", *places] + ["f"] * (what == "dense"), math.prod(lengths.values())
        lengths |= self.choose_lengths(names, LENGTHS[:-2], room * 4)
        unknown = {name for name in ("n", "c", *places) if self.random.random() < 0.2}
        reads, shape, low, high = [], [], [], []
        for place, tap in zip(places, taps, strict=True):
            stride, dilation = pick([1, 1, 2, 3]), pick([1, 1, 2])
            reach = (lengths[place] - 1) * stride + (lengths[tap] - 1) * dilation + 1
            low.append(min(reach - 1, pick([0, 1, 1, 2])))
            high.append(min(reach - 1 - low[-1], pick([0, 1, 1, 2])))
            reads.append(f"{place} * {stride} + {tap} * {dilation}")
            shape.append(reach - low[-1] - high[-1])

        channels_last = pick([False, True])

        def laid_out(first, channel, spatial):
            return [first, *spatial, channel] if channels_last else [first, channel, *spatial]

        dynamic = [name in unknown for name in laid_out("n", "c", places)]
        shape, low, high = (
            laid_out(lengths["n"], lengths["c"], shape),
            laid_out(0, 0, low),
            laid_out(0, 0, high),
        )
        image, type_ = self.operand(shape, dynamic, self.stored)
        padded = self.tensor(list(map(sum, zip(shape, low, high, strict=True))), dynamic, self.stored)
        self.lines.append(f"""
        %fill = arith.constant {pick([0, -2])}{".0" * (self.kind == "f")} : {self.stored}
        %padded = tensor.pad {image} low{low} high{high} {{
        ^bb0({", ".join(f"%i{k}: index" for k in range(len(shape)))}):
          tensor.yield %fill : {self.stored}
        }} : {type_} to {padded}""")
        weights = {"dense": self.shuffled(["f", "c", *taps]), "depthwise": ["c", *taps]}.get(what, list(taps))
        result = laid_out("n", "f" if what == "dense" else "c", places)
        operands = [
            self.operand([lengths[n] for n in axes], [n in unknown for n in axes], element)
            for axes, element in ((weights, self.stored), (result, self.summed))
        ]
        reduced, maps = [*taps] + ["c"] * (what == "dense"), [laid_out("n", "c", reads), weights, result]
        return self.function(list(lengths), reduced, maps, [("%padded", padded), *operands], what)

    def function(self, loops, reduced, maps, operands, what):
        (a, a_type), (b, b_type), (c, c_type) = operands
        stored, summed, kind = self.stored, self.summed, self.kind
        widen = "bitcast" if stored == summed else "extf" if kind == "f" else "extsi"
        term = "%x" if what in ("max", "sum") else "%product"
        merge = f"add{kind}" if what != "max" else "maximumf" if kind == "f" else "maxsi"
        indexing = ", ".join(f"affine_map<({', '.join(loops)}) -> ({', '.join(axes)})>" for axes in maps)
        iterators = ", ".join('"reduction"' if loop in reduced else '"parallel"' for loop in loops)
        body = f"""
          %x = arith.{widen} %a : {stored} to {summed}
          %y = arith.{widen} %b : {stored} to {summed}"""
        names = ("%a", "%b") if widen != "bitcast" else ("%x", "%y")
        return f"""
        func.func @main({", ".join(self.parameters)}) -> {c_type} {{
        {chr(10).join(self.lines)}
        %sums = linalg.generic {{indexing_maps = [{indexing}], iterator_types = [{iterators}]}}
            ins({a}, {b} : {a_type}, {b_type}) outs({c} : {c_type}) {{
        ^bb0({names[0]}: {stored}, {names[1]}: {stored}, %held: {summed}):{body * (widen != "bitcast")}
          %product = arith.mul{kind} %x, %y : {summed}
          %merged = arith.{merge} %held, {term} : {summed}
          linalg.yield %merged : {summed}
        }} -> {c_type}
        %result = arith.sub{kind} %sums, {c} : {c_type}
        return {self.random.choice(["%sums", "%result"])} : {c_type}
        }}"""
