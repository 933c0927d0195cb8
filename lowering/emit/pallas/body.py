"""Names the values of a kernel, and prints the ops that compute on them."""

from collections.abc import Iterable, Sequence

from xdsl.dialects import scf
from xdsl.dialects.builtin import f32
from xdsl.ir import Attribute, Block, Operation, SSAValue

from tilewright.dialects import tile
from tilewright.dialects.building.merges import combiner_of
from tilewright.dialects.common.custom import CustomOp
from tilewright.dialects.common.scalar import (
    bit_width,
    constant_of,
    element_type,
    function_of,
    is_float,
)
from tilewright.dialects.tile.types import Dims, dims_of
from tilewright.lowering.emit.pallas.functions import (
    NOT_ON_TPU,
    Operand,
    constant,
    held_as,
    jax_type,
    spell,
    static,
)
from tilewright.lowering.emit.pallas.source import PallasSource, unsupported
from tilewright.lowering.emit.python.code import Code, Function, as_tuple, infix
from tilewright.lowering.emit.python.kernels import is_inlined, prefix_for, with_new_axes
from tilewright.passes.analysis.walks import terminator

_PLAIN_REDUCTIONS = {
    "addf": "sum", "addi": "sum", "maximumf": "max", "maxsi": "max", "minimumf": "min", "minsi": "min",
}  # fmt: skip


class BodyPrinter:
    """Prints everything but accesses and checks. Only the ops in `live` are printed."""

    def __init__(self, source: PallasSource, narrow: bool, live: set[Operation]) -> None:
        self.source = source
        self.narrow = narrow
        self.live = live
        self.out = Function()
        self.operands: dict[SSAValue, Operand] = {}

    def element(self, value: SSAValue) -> Attribute:
        return held_as(value.type, self.narrow)

    def operand(self, value: SSAValue, dims: Dims = ()) -> Operand:
        """`value`, with unit axes for those of `dims` that a block lacks."""
        if (number := constant_of(value)) is not None:
            return constant(number, self.element(value))
        operand = self.operands[value]
        return operand._replace(code=with_new_axes(operand.code, dims_of(value.type), dims))

    def text(self, value: SSAValue, dims: Dims = ()) -> str:
        return self.operand(value, dims).code.text

    def loose(self, value: SSAValue) -> str:
        """For a place that takes a Python number as well."""
        operand = self.operand(value)
        return (operand.literal or operand.code).text

    def declare(self, value: SSAValue, prefix: str | None = None) -> str:
        element = self.element(value)
        name = self.out.name(prefix or prefix_for(element))
        self.operands[value] = Operand(Code(name), element)
        return name

    def define(self, op: Operation, code: Code) -> None:
        result = op.results[0]
        if is_inlined(op, code):
            self.operands[result] = Operand(code, self.element(result))
        else:
            self.out.line(f"{self.declare(result)} = {code.text}")

    def print_ops(self, ops: Iterable[Operation]) -> None:
        for op in (op for op in ops if op in self.live):
            self.print_op(op)

    def print_op(self, op: Operation) -> None:
        if (function := function_of(op)) is not None:
            self.define(op, self._spell(op, function))
            return
        match op:
            case tile.BlockSizeOp():
                self.operands[op.result] = static(Code(op.size.data), self.element(op.result))
            case tile.LanesOp():
                type_, (dim,) = jax_type(self.element(op.result)), dims_of(op.result.type)
                self.define(op, Code(f"lax.iota({type_}, {dim})"))
            case tile.BroadcastOp():
                dims = dims_of(op.result.type)
                self.define(op, Code(f"jnp.broadcast_to({self.text(op.value, dims)}, {as_tuple(dims)})"))
            case tile.Merging():
                self._print_merging(op)
            case tile.LastOp():
                axis = dims_of(op.value.type).index(op.dim.data)
                self.define(op, Code(f"lane({self.text(op.value)}, {op.dim.data} - 1, {axis})"))
            case tile.DotOp():
                self._print_dot(op)
            case scf.ForOp():
                self._print_loop(op)
            case scf.IfOp():
                names = [self._print_region(region.blocks.first, "branch", []) for region in op.regions]
                self._assign(op.results, "lax.cond", [self.text(op.cond), *names])
            case _ if op.name not in ("arith.constant", "scf.yield", "tile.yield", "tile.barrier"):
                raise unsupported(op)

    def _spell(self, op: Operation, function: str) -> Code:
        operands = [self.operand(value, dims_of(op.results[0].type)) for value in op.operands]
        if isinstance(op, CustomOp):
            return self.source.spell(op, "pallas", [x.code for x in operands])
        if (code := spell(function, operands, self.element(op.results[0]))) is None:
            raise unsupported(op)
        if function in NOT_ON_TPU:
            self.source.lacks_on_tpu(op, f"the function {function}")
        return code

    def _assign(self, results: Sequence[SSAValue], function: str, arguments: Sequence[str]) -> None:
        names = as_tuple([self.declare(result) for result in results])
        self.out.call(f"{names} = {function}" if results else function, arguments)

    def _print_region(self, block: Block | None, prefix: str, arguments: Sequence[str]) -> str:
        """Prints a function that returns what the block yields, and gives its name."""
        if block is None:
            return "lambda: ()"
        name = self.out.name(prefix)
        self.out.call(f"def {name}", arguments, ":")
        with self.out.indented():
            self.print_ops(block.ops)
            self.out.line(f"return {as_tuple([self.text(value) for value in terminator(block).operands])}")
        return name

    def _print_merging(self, op: tile.Merging) -> None:
        axis, merge = str(dims_of(op.blocks[0].type).index(op.dim.data)), op.merge.block
        plain = [_PLAIN_REDUCTIONS.get(combiner_of(merge, k) or "") for k in range(len(op.blocks))]
        if isinstance(op, tile.ReduceOp) and all(plain) and min(map(bit_width, op.result_types)) >= 32:
            for function, block, result in zip(plain, op.blocks, op.results, strict=True):
                self._print_plain_reduction(f"jnp.{function}", block, result, axis)
            return
        arguments = [
            self.declare(argument, "ab"[argument.index >= len(op.blocks)]) for argument in merge.args
        ]
        function = "reduce" if isinstance(op, tile.ReduceOp) else "scan"
        name = self._print_region(merge, "merge", arguments)
        self._assign(op.results, function, [name, axis, *map(self.text, op.blocks)])

    def _print_plain_reduction(self, function: str, block: SSAValue, result: SSAValue, axis: str) -> None:
        arguments = [self.text(block), axis]
        if function != "jnp.sum" and is_float(block.type):
            function, arguments = "extremum", [function, *arguments]
        elif function == "jnp.sum" and not is_float(block.type):
            arguments.append(f"dtype={jax_type(self.element(result))}")  # JAX would widen it.
        self.out.call(f"{self.declare(result)} = {function}", arguments)

    def _print_dot(self, op: tile.DotOp) -> None:
        left, right = (dims_of(value.type).index(op.dim) for value in (op.left, op.right))
        arguments = [self.text(op.left), self.text(op.right), f"((({left},), ({right},)), ((), ()))"]
        arguments += ['precision="highest"'] * (element_type(op.left.type) == f32)
        arguments += [f"preferred_element_type={jax_type(op.total.type)}"]
        head = infix(self.operand(op.total).code, "+", Code("lax.dot_general")).text
        self.out.call(f"{self.declare(op.result)} = {head}", arguments)

    def _print_loop(self, op: scf.ForOp) -> None:
        counter, *carried = op.body.block.args
        bounds = [jax_type(self.element(counter)), *map(self.loose, op.operands[:3])]
        self.out.call("@loop", [*bounds, *map(self.text, op.iter_args)])
        arguments = [self.declare(counter, "k"), *(self.declare(value, "acc") for value in carried)]
        name = self._print_region(op.body.block, "loop", arguments)
        if op.results:
            self.out.line(f"{as_tuple([self.declare(result) for result in op.results])} = {name}")
