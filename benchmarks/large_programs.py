"""Programs of any number of tensor ops, each written as MLIR, through the builder and in PyTorch."""

import functools
from collections.abc import Callable
from typing import Any, Protocol

SIZE = 64
"""Every argument is a square f32 matrix of this size, or of dynamic size."""


class Ops(Protocol):
    def argument(self) -> Any: ...
    def apply(self, function: str, *operands: Any) -> Any: ...
    def scale(self, x: Any, factor: float) -> Any: ...
    def transpose(self, x: Any) -> Any: ...
    def concatenate(self, parts: list[Any]) -> Any:
        """It can only be the program's one result."""

    def subtract_maximum(self, x: Any, axis: int) -> Any:
        """Two ops: a reduction, and a subtraction that broadcasts it."""


def _factor(number: int) -> float:
    """Differs from op to op, so that no two branches or kernels can be merged."""
    return 0.5 + number / 2**16


def chain(ops: Ops, count: int) -> list[Any]:
    """Elementwise ops in a row, which become one kernel."""
    x, y = ops.argument(), ops.argument()
    for number in range(count // 4):
        x = ops.apply("mulf", ops.apply("tanh", ops.apply("addf", ops.scale(x, _factor(number)), y)), y)
    return [x]


def fan_out(ops: Ops, count: int) -> list[Any]:
    """One value with many readers, whose results are then added up."""
    x = ops.apply("tanh", ops.argument())
    branches = [ops.scale(x, _factor(number)) for number in range(count // 2)]
    return [functools.reduce(lambda a, b: ops.apply("addf", a, b), branches)]


def reductions(ops: Ops, count: int) -> list[Any]:
    """One value with many readers that each reduce its rows."""
    x = ops.argument()
    branches = [ops.subtract_maximum(ops.scale(x, _factor(number)), 1) for number in range(count // 4)]
    return [functools.reduce(lambda a, b: ops.apply("addf", a, b), branches)]


def concatenation(ops: Ops, count: int) -> list[Any]:
    """One op with many operands."""
    return [ops.concatenate([ops.scale(ops.argument(), _factor(k)) for k in range(count - 1)])]


def results(ops: Ops, count: int) -> list[Any]:
    """One value with many readers, each of which gives a result."""
    x, y = ops.apply("tanh", ops.argument()), ops.argument()
    return [
        ops.apply("addf", ops.scale(ops.scale(ops.apply("mulf", x, y), _factor(k)), 3.0), x)
        for k in range(count // 4)
    ]


def kernels(ops: Ops, count: int) -> list[Any]:
    """Reductions along rows and columns in turn, which cannot share a kernel."""
    x = ops.argument()
    for number in range(count // 4):
        x = ops.subtract_maximum(ops.apply("tanh", ops.scale(x, _factor(number))), number % 2)
    return [x]


def rows(ops: Ops, count: int) -> list[Any]:
    """Reductions along rows only, which could all share one kernel."""
    x = ops.argument()
    for number in range(count // 4):
        x = ops.subtract_maximum(ops.apply("tanh", ops.scale(x, _factor(number))), 1)
    return [x]


def arguments(ops: Ops, count: int) -> list[Any]:
    """Independent updates of many arguments, as in an optimizer's step."""
    pairs = [(ops.argument(), ops.argument()) for _ in range(count // 4)]
    return [ops.apply("addf", ops.scale(x, 0.5), ops.scale(ops.apply("mulf", y, y), 0.25)) for x, y in pairs]


def views(ops: Ops, count: int) -> list[Any]:
    """Transposes in a row, which leave next to nothing."""
    x = ops.argument()
    for _ in range(count - 1):
        x = ops.transpose(x)
    return [ops.apply("tanh", x)]


Shape = Callable[[Ops, int], list[Any]]
SHAPES: dict[str, Shape] = {
    shape.__name__.replace("_", "-"): shape
    for shape in (chain, fan_out, reductions, concatenation, results, kernels, rows, arguments, views)
}


class _Text:
    def __init__(self, dynamic: bool) -> None:
        size = "?" if dynamic else SIZE
        self.dynamic = dynamic
        self.matrix, self.vector = f"tensor<{size}x{size}xf32>", f"tensor<{size}xf32>"
        self.result = self.matrix
        self.arguments: list[str] = []
        self.lines: list[str] = []

    def argument(self) -> str:
        self.arguments.append(f"%arg{len(self.arguments)}")
        return self.arguments[-1]

    def _define(self, text: str) -> str:
        self.lines.append(f"  %{len(self.lines)} = {text}")
        return f"%{len(self.lines) - 1}"

    def _generic(self, inputs: list[tuple[str, str]], body: str) -> str:
        maps = ", ".join([*(access for _, access in inputs), "#all"])
        types = ", ".join(self.matrix if access == "#all" else self.vector for _, access in inputs)
        elements = "".join(f"%in{k}: f32, " for k in range(len(inputs)))
        return self._define(
            f'linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel", "parallel"]}}'
            f" ins({', '.join(value for value, _ in inputs)} : {types}) outs(%empty : {self.matrix}) {{\n"
            f"  ^bb0({elements}%out: f32):\n    %r = {body} : f32\n    linalg.yield %r : f32\n"
            f"  }} -> {self.matrix}"
        )

    def apply(self, function: str, *operands: str) -> str:
        body = f"math.{function} %in0" if len(operands) == 1 else f"arith.{function} %in0, %in1"
        return self._generic([(operand, "#all") for operand in operands], body)

    def scale(self, x: str, factor: float) -> str:
        constant = self._define(f"arith.constant {factor:e} : f32")
        return self._generic([(x, "#all")], f"arith.mulf %in0, {constant}")

    def transpose(self, x: str) -> str:
        type_ = self.matrix
        return self._define(
            f"linalg.transpose ins({x} : {type_}) outs(%empty : {type_}) permutation = [1, 0]"
        )

    def concatenate(self, parts: list[str]) -> str:
        self.result = self.matrix if self.dynamic else f"tensor<{SIZE * len(parts)}x{SIZE}xf32>"
        types = ", ".join([self.matrix] * len(parts))
        return self._define(f"tensor.concat dim(0) {', '.join(parts)} : ({types}) -> {self.result}")

    def subtract_maximum(self, x: str, axis: int) -> str:
        peak = self._define(
            f"linalg.reduce {{ arith.maximumf }} ins({x} : {self.matrix}) outs(%lowest : {self.vector})"
            f" dimensions = [{axis}]"
        )
        return self._generic([(x, "#all"), (peak, ("#column", "#row")[axis])], "arith.subf %in0, %in1")

    def module(self, returned: list[str]) -> str:
        types = ", ".join([self.result] * len(returned))
        sizes = ("%n, %n", "%n") if self.dynamic else ("", "")
        return "\n".join(
            [
                "#all = affine_map<(i, j) -> (i, j)>",
                "#row = affine_map<(i, j) -> (i)>",
                "#column = affine_map<(i, j) -> (j)>",
                f"func.func @main({', '.join(f'{name}: {self.matrix}' for name in self.arguments)})",
                f"    -> ({types}) {{",
                "  %zero = arith.constant 0 : index",
                f"  %n = tensor.dim %arg0, %zero : {self.matrix}",
                f"  %empty = tensor.empty({sizes[0]}) : {self.matrix}",
                f"  %line = tensor.empty({sizes[1]}) : {self.vector}",
                "  %least = arith.constant 0xFF800000 : f32",
                f"  %lowest = linalg.fill ins(%least : f32) outs(%line : {self.vector}) -> {self.vector}",
                *self.lines,
                f"  return {', '.join(returned)} : {types}",
                "}",
            ]
        )


def as_text(shape: Shape, count: int, dynamic: bool = False) -> str:
    ops = _Text(dynamic)
    return ops.module(shape(ops, count))


class _Built:
    def __init__(self, dynamic: bool) -> None:
        from tilewright import builder

        self.builder, self.f = builder, builder.Function()
        self.size: Any = self.f.integer() if dynamic else SIZE

    def argument(self) -> Any:
        return self.f.tensor("f32", [self.size] * 2)

    def _each(self, body: Callable[[Any, Any], Any]) -> Any:
        return self.f.compute([self.size] * 2, body)

    def apply(self, function: str, *operands: Any) -> Any:
        return self._each(lambda i, j: self.builder.apply(function, *(x[i, j] for x in operands)))

    def scale(self, x: Any, factor: float) -> Any:
        return self._each(lambda i, j: x[i, j] * factor)

    def transpose(self, x: Any) -> Any:
        return self._each(lambda i, j: x[j, i])

    def concatenate(self, parts: list[Any]) -> Any:
        def element(i: Any, j: Any, first: int, stop: int) -> Any:
            if (middle := (first + stop) // 2) == first:
                return parts[first][i - first * self.size, j]
            return self.f.choose(
                i < middle * self.size,
                lambda: element(i, j, first, middle),
                lambda: element(i, j, middle, stop),
            )

        return self.f.compute([len(parts) * self.size, self.size], lambda i, j: element(i, j, 0, len(parts)))

    def subtract_maximum(self, x: Any, axis: int) -> Any:
        f, line = self.f, [self.size]
        peak = f.compute(line, lambda i: f.reduce("max", line, lambda k: x[i, k] if axis else x[k, i]))
        return self._each(lambda i, j: x[i, j] - peak[i if axis else j])


def as_module(shape: Shape, count: int, dynamic: bool = False) -> Any:
    """With `dynamic`, the first argument is the size of the others."""
    ops = _Built(dynamic)
    return ops.f.finish(*shape(ops, count))


class _Eager:
    def __init__(self, given: Callable[[], Any]) -> None:
        self.argument = given

    def apply(self, function: str, *operands: Any) -> Any:
        return getattr(operands[0], function.removesuffix("f"))(*operands[1:])

    def scale(self, x: Any, factor: float) -> Any:
        return x * factor

    def transpose(self, x: Any) -> Any:
        return x.t()

    def concatenate(self, parts: list[Any]) -> Any:
        import torch

        return torch.cat(parts)

    def subtract_maximum(self, x: Any, axis: int) -> Any:
        return x - x.amax(axis, keepdim=True)


def as_function(shape: Shape, count: int) -> tuple[Callable[..., list[Any]], int]:
    """A function of torch tensors, and how many it takes."""

    def function(*tensors: Any) -> list[Any]:
        return shape(_Eager(iter(tensors).__next__), count)

    counter = _Text(False)
    shape(counter, count)
    return function, len(counter.arguments)
