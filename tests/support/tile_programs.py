"""Small programs, as text, that the tests of the GPU passes share."""

import numpy as np

from support import tensor_type
from tilewright.element_types import numpy_dtype

_MAPS = {
    "all": "(i, j) -> (i, j)",
    "row": "(i, j) -> (i)",
    "column": "(i, j) -> (j)",
}


class Matrix:
    """Writes `linalg` ops over one matrix shape. A size of `None` is that of the first argument."""

    def __init__(self, rows, columns, type_="f32"):
        self.type = type_
        self.sizes = {"all": (rows, columns), "row": (rows,), "column": (columns,)}
        self.lines, self.values, self.arguments = [], {}, []

    def _tensor(self, kind, type_):
        return tensor_type(self.sizes[kind], type_)

    def argument(self, kind="all"):
        name = f"%arg{len(self.arguments)}"
        self.values[name] = (kind, self.type)
        self.arguments.append(name)
        return name

    def generic(self, inputs, kind, body, outputs=None):
        """`body` reads %x0, %x1, ... and %o0, %o1, ... Each output is (type, initial value)."""
        n, outputs = len(self.lines), outputs or [(self.type, "0.0")]
        axes = {"all": (0, 1), "row": (0,), "column": (1,)}[kind]
        dynamic = ", ".join(f"%n{axis}" for axis in axes if self.sizes["all"][axis] is None)
        types = [self._tensor(kind, type_) for type_, _ in outputs]
        for k, (type_, initial) in enumerate(outputs):
            self.lines += [
                f"%c{n}_{k} = arith.constant {initial} : {type_}",
                f"%e{n}_{k} = tensor.empty({dynamic}) : {types[k]}",
                f"%f{n}_{k} = linalg.fill ins(%c{n}_{k} : {type_})",
                f"outs(%e{n}_{k} : {types[k]}) -> {types[k]}",
            ]
        kinds = [self.values[name][0] for name in inputs] + [kind] * len(outputs)
        iterators = ", ".join('"parallel"' if axis in axes else '"reduction"' for axis in (0, 1))
        names = [f"%r{n}_{k}" for k in range(len(outputs))]
        scalars = [f"%x{k}: {self.values[name][1]}" for k, name in enumerate(inputs)]
        scalars += [f"%o{k}: {type_}" for k, (type_, _) in enumerate(outputs)]
        self.lines += [
            f"{', '.join(names)} = linalg.generic {{iterator_types = [{iterators}],",
            f"indexing_maps = [{', '.join(f'affine_map<{_MAPS[k]}>' for k in kinds)}]}}",
            f"ins({', '.join(inputs)} : {', '.join(self._tensor(*self.values[name]) for name in inputs)})",
            f"outs({', '.join(f'%f{n}_{k}' for k in range(len(outputs)))} : {', '.join(types)}) {{",
            f"^bb0({', '.join(scalars)}):",
            *(line.strip().replace("$", self.type) for line in body.split(";")),
            f"}} -> ({', '.join(types)})",
        ]
        self.values.update({name: (kind, type_) for name, (type_, _) in zip(names, outputs, strict=True)})
        return names[0] if len(names) == 1 else names

    def text(self, *results):
        arguments = ", ".join(f"{name}: {self._tensor(*self.values[name])}" for name in self.arguments)
        types = ", ".join(self._tensor(*self.values[name]) for name in results)
        sizes = [
            f"%axis{k} = arith.constant {k} : index\n"
            f"%n{k} = tensor.dim %arg0, %axis{k} : {self._tensor('all', self.type)}"
            for k in (0, 1)
        ]
        body = "\n".join([*sizes, *self.lines, f"return {', '.join(results)} : {types}"])
        return f"func.func @main({arguments}) -> ({types}) {{\n{body}\n}}"


def softmax(rows, columns, normalize=True):
    """Gives the softmax if `normalize`, and each row's maximum and sum."""
    m = Matrix(rows, columns)
    x = m.argument()
    top = m.generic(
        [x], "row", "%t = arith.maximumf %x0, %o0 : $; linalg.yield %t : $", [("f32", "0xFF800000")]
    )
    e = m.generic([x, top], "all", "%d = arith.subf %x0, %x1 : $; %t = math.exp %d : $; linalg.yield %t : $")
    total = m.generic([e], "row", "%t = arith.addf %x0, %o0 : $; linalg.yield %t : $")
    if not normalize:
        return m.text(top, total)
    return m.text(
        m.generic([e, total], "all", "%t = arith.divf %x0, %x1 : $; linalg.yield %t : $"), top, total
    )


def argmax(rows, columns, type_="f32", smallest=False):
    m = Matrix(rows, columns, type_)
    pick, test = ("minimumf", "olt") if smallest else ("maximumf", "ogt")
    body = (
        "%j = linalg.index 1 : index; %k = arith.index_cast %j : index to i64;"
        f"%t = arith.{pick} %x0, %o0 : $; %c = arith.cmpf {test}, %x0, %o0 : $;"
        "%p = arith.select %c, %k, %o1 : i64; linalg.yield %t, %p : $, i64"
    )
    infinity = {"f32": "F800000", "bf16": "F80"}[type_]
    initial = f"0x7{infinity}" if smallest else f"0xF{infinity}"
    return m.text(*m.generic([m.argument()], "row", body, [(type_, initial), ("i64", "0")]))


def column_sum(rows, columns):
    m = Matrix(rows, columns)
    return m.text(m.generic([m.argument()], "column", "%t = arith.addf %x0, %o0 : $; linalg.yield %t : $"))


def column_variance(rows, columns):
    m = Matrix(rows, columns)
    x = m.argument()
    total = m.generic([x], "column", "%t = arith.addf %x0, %o0 : $; linalg.yield %t : $")
    body = (
        f"%n = arith.constant {float(rows or 1000)} : $; %m = arith.divf %x1, %n : $;"
        "%d = arith.subf %x0, %m : $; %s = arith.mulf %d, %d : $;"
        "%t = arith.addf %s, %o0 : $; linalg.yield %t : $"
    )
    return m.text(m.generic([x, total], "column", body))


def rows_and_columns(rows, columns):
    """Each element less its row's dot product, and each column's dot product."""
    m = Matrix(rows, columns)
    x, y = m.argument(), m.argument()
    dot = "%p = arith.mulf %x0, %x1 : $; %t = arith.addf %p, %o0 : $; linalg.yield %t : $"
    centred = m.generic(
        [x, m.generic([x, y], "row", dot)], "all", "%t = arith.subf %x0, %x1 : $; linalg.yield %t : $"
    )
    return m.text(centred, m.generic([x, y], "column", dot))


def add_row(rows, columns, type_="f32"):
    m = Matrix(rows, columns, type_)
    inputs = [m.argument(), m.argument("column")]
    return m.text(m.generic(inputs, "all", "%t = arith.addf %x0, %x1 : $; linalg.yield %t : $"))


def square(rows, columns, type_="f32"):
    m = Matrix(rows, columns, type_)
    return m.text(m.generic([m.argument()], "all", "%t = arith.mulf %x0, %x0 : $; linalg.yield %t : $"))


def normal(*shape, type_="f32", seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(numpy_dtype(type_))
