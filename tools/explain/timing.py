"""Times each kernel of a program that is lowered for this CPU, and a copy of as many bytes."""

import timeit
from collections.abc import Callable, Sequence

import numpy as np
from xdsl.dialects import scf
from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.ir import Block

from tilewright.checking.emitted_code import load_emitted, venue_of
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.scalar import index
from tilewright.dtypes import Array
from tilewright.entry_points import choose_entry
from tilewright.frontends.reader import parse_module
from tilewright.lowering.emit.cpp import emit_cpp
from tilewright.lowering.pipelines.manager import run_passes
from tilewright.lowering.pipelines.syntax import parse_pass
from tilewright.passes.edits.rewriting import move
from tilewright.tools.explain.history import kernels_of

_LEAST_SECONDS = 0.004
_MOST_REPEATS = 1 << 20
_READINGS = 5
_COPY = """func.func @copy(%x: tensor<?xf32>) -> tensor<?xf32> {
  return %x : tensor<?xf32>
}"""


class KernelTimer:
    """Builds the program with a loop around each kernel, which thus repeats on its real data."""

    def __init__(self, module: ModuleOp) -> None:
        module = module.clone()
        function = choose_entry(module, None)
        kernels, block = kernels_of(function), function.body.block
        for kernel in kernels:
            build, count = Builder.ahead_of(kernel), block.insert_arg(index, len(block.args))
            body = Block(arg_types=[index])
            build.insert(scf.ForOp(build.constant(0), count, build.constant(1), [], body))
            move([kernel], build.at_end(body))
            build.at_end(body).end_scf()
        outputs = list(function.function_type.outputs)
        function.function_type = FunctionType.from_lists(list(block.arg_types), outputs)
        emitted = emit_cpp(module)
        self._count = len(kernels)
        self._run = load_emitted(emitted, function.sym_name.data, venue_of(emitted))

    def run(self, arguments: Sequence[Array], repeated: int = 0, extra: int = 0) -> list[Array]:
        counts = [np.asarray(1 + extra * (number == repeated)) for number in range(self._count)]
        return self._run([*arguments, *counts])

    def seconds(self, arguments: Sequence[Array], kernel: int) -> float:
        return _seconds_per_repeat(lambda extra: self.run(arguments, kernel, extra))


class CopyTimer:
    def __init__(self, isa: str) -> None:
        module = parse_module(_COPY)
        run_passes(module, [parse_pass("lower", f"target={isa}")], verify_each=False)
        self._timer = KernelTimer(module)
        self._known: dict[int, float] = {}

    def seconds(self, moved: int) -> float:
        """The faster of NumPy's copy and our own, which may use threads. Half the bytes are read."""
        if moved not in self._known:
            source = np.ones(max(1, moved // 8), np.float32)
            target = np.zeros_like(source)
            by_numpy = _seconds_per_repeat(
                lambda n: timeit.timeit(lambda: np.copyto(target, source), number=n)
            )
            self._known[moved] = min(by_numpy, self._timer.seconds([source], 0))
        return self._known[moved]


def _seconds_per_repeat(run: Callable[[int], object]) -> float:
    def best(repeats: int) -> float:
        return min(timeit.repeat(lambda: run(repeats), number=1, repeat=_READINGS))

    base, repeats = best(0), 2
    # The repeats must outweigh the rest of the program, whose time is subtracted.
    while (total := best(repeats)) < 2 * base + _LEAST_SECONDS:
        if (repeats := repeats * 4) > _MOST_REPEATS:
            return total / (repeats // 4)
    return (total - base) / repeats
