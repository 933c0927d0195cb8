"""Walks the ops of a StableHLO function, and has the builder make a kernel of each that computes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.exceptions import VerifyException

from tilewright.dialects.common.buffers import tensor_type
from tilewright.dialects.common.scalar import index
from tilewright.dialects.common.type_checks import verify_type
from tilewright.element_types import DTYPE_NAMES, held_as
from tilewright.frontends.builder.function import Function
from tilewright.frontends.builder.values import Scalar, Size, Tensor
from tilewright.frontends.stablehlo import elementwise
from tilewright.frontends.stablehlo.program import Block, Op, Program, Type
from tilewright.frontends.stablehlo.values import Index, Value, array_of, is_empty, known_of

Rule = Callable[..., Value | Sequence[Value]]
"""Takes the translator, the op and the values of its operands."""
_DEAREST_FORMULA = 24
"""Beyond so many ops a view or a formula gets a kernel, which bounds both recursion and repetition."""
_PLATFORM = "_platform_index"


def translate(program: Program, rules: Mapping[str, Rule]) -> ModuleOp:
    functions = []
    for name, op in program.functions.items():
        if op.attributes.get("sym_visibility", "public") == "public":
            module = Translator(program, rules, op).function(name)
            functions += [module.body.block.detach_op(function) for function in list(module.ops)]
    return ModuleOp(functions)


class Translator:
    def __init__(self, program: Program, rules: Mapping[str, Rule], op: Op) -> None:
        self.program, self._rules, self.op = program, rules, op
        self._values: dict[int, Value] = {}
        self._is_in_kernel = False

    def function(self, name: str) -> ModuleOp:
        op, (body,) = self.op, self.op.blocks
        self.f = f = Function(name, op.location)
        types, arguments = list(body.arguments.values()), list[Value]()
        notes = op.attributes.get("arg_attrs", [{}])
        if notes and notes[0].get("jax.global_constant") == _PLATFORM:
            arguments.append(self.constant(self.program.platform, types.pop(0).element))
        unused = self.program.unused if name == "main" else {}
        for number, type_ in sorted(unused.items()):
            types.insert(number, type_)
        with f.located(*op.location):
            for number, type_ in enumerate(types):
                tensor = f.tensor(type_.element, self._checked(type_))
                arguments += [] if number in unused else [self.held(tensor, type_.element)]
            results = self.run(body, arguments)
            return f.finish(*map(self.tensor_of, results), dtypes=[result.element for result in results])

    def _checked(self, type_: Type) -> Sequence[int | None]:
        if type_.shape is None or type_.element not in DTYPE_NAMES:
            noun = "complex numbers" if type_.element.startswith("complex") else f"the type {type_.element}"
            raise self.op.error(f"has {noun}, which Tilewright does not support")
        try:
            verify_type(tensor_type(index, type_.shape))
        except VerifyException as error:
            raise self.op.error(str(error).replace("xindex>", f"x{type_.element}>")) from None
        return type_.shape

    def run(self, block: Block, arguments: Sequence[Value]) -> list[Value]:
        if len(arguments) != len(block.arguments):
            raise self.op.error(
                f"has a body of {len(block.arguments)} arguments, and gives it {len(arguments)}"
            )
        self._values.update(zip(block.arguments, arguments, strict=True))
        for op in block.ops:
            self._values.update(
                zip(op.results, self.apply(op, [self.value(x) for x in op.operands]), strict=True)
            )
        return [self.value(x) for x in block.results]

    def value(self, number: int) -> Value:
        return self._values[number]

    def apply(self, op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        outer, self.op = self.op, op
        for type_ in op.types:
            self._checked(type_)
        dialect, _, name = op.name.partition(".")
        with self.f.located(*op.location):
            if dialect in ("stablehlo", "chlo") and name in elementwise.NAMES:
                found: Value | Sequence[Value] = self._elementwise(op, operands)
            elif op.name in self._rules:
                found = self._rules[op.name](self, op, *operands)
            else:
                raise op.error("is not supported")
            results = [found] if isinstance(found, Value) else found
            if [(x.rank, x.element) for x in results] != [(len(t.shape or ()), t.element) for t in op.types]:
                raise op.error("has results that do not fit its operands")
            results = [self._fitted(*pair) for pair in zip(results, op.types, strict=True)]
        if isinstance(found, Value) and found.known is None and operands:
            results = [replace(results[0], known=known_of(op, operands))]
        self.op = outer
        return results

    def _fitted(self, value: Value, type_: Type) -> Value:
        pairs = list(zip(value.shape, type_.shape or (), strict=True))
        for size, stated in pairs:
            if stated is not None:
                self.require_equal(size, stated)
        return replace(value, shape=tuple(size if stated is None else stated for size, stated in pairs))

    def require(self, condition: Scalar | bool, problem: str) -> None:
        if isinstance(condition, Scalar):
            self.f.require(condition, f"'{self.op.name}' {problem}")
        elif not condition:
            raise self.op.error(problem)

    def require_equal(self, a: Size, b: Size) -> None:
        if a is not b:
            self.require(a == b, "has sizes that do not fit each other")

    def _elementwise(self, op: Op, operands: Sequence[Value]) -> Value:
        shape = max((x.shape for x in operands), key=len)
        for operand in operands:
            for sizes in zip(operand.shape, shape, strict=False):
                self.require_equal(*sizes)

        def element(at: Index) -> Scalar:
            scalars = [x.at(at[: x.rank]) for x in operands]
            with self.f.located(*op.location):
                return elementwise.evaluate(op, [x.element for x in operands], scalars)

        if any(x.reads_memory for x in operands):
            return self.compute(shape, op.types[0].element, element)
        return self.view(shape, op.types[0].element, element, operands)

    # Making values

    def held(self, tensor: Tensor, element: str) -> Value:
        return Value(tensor.shape, element, tensor.__getitem__, tensor)

    def constant(self, number: Any, element: str, shape: Sequence[Size] = ()) -> Value:
        """`number` is a Size, a float, or the bits of an unsigned or fp8 value."""
        is_number = not isinstance(number, Scalar)
        return Value(
            tuple(shape),
            element,
            lambda _: self.f.scalar(number, held_as(element)),
            reads_memory=False,
            uniform=number if is_number else None,
            known=None if shape or elementwise.is_float(element) else lambda: array_of([number], ()),
        )

    def view(
        self, shape: Sequence[Size], element: str, at: Callable[[Index], Scalar], sources: Sequence[Value]
    ) -> Value:
        """Computed wherever it is read."""
        price = 1 + sum(source.price for source in sources)
        if price > _DEAREST_FORMULA or is_empty(shape) or (self._is_in_kernel and not shape):
            return self.compute(shape, element, at)
        return Value(tuple(shape), element, at, None, price, any(source.reads_memory for source in sources))

    def compute(self, shape: Sequence[Size], element: str, at: Callable[[Index], Scalar]) -> Value:
        return self.compute_all(shape, [element], lambda index: [at(index)])[0]

    def compute_all(
        self, shape: Sequence[Size], elements: Sequence[str], at: Callable[[Index], Sequence[Scalar]]
    ) -> list[Value]:
        if is_empty(shape):
            return [self.constant(0, element, shape) for element in elements]
        if self._is_in_kernel and not shape:
            return [_scalar_value(*pair) for pair in zip(at(()), elements, strict=True)]
        tensors = self.f.compute_all(shape, lambda *index: at(index))
        return [self.held(*pair) for pair in zip(tensors, elements, strict=True)]

    def tensor_of(self, value: Value) -> Tensor:
        return (
            self.f.compute(value.shape, lambda *index: value.at(index))
            if value.tensor is None
            else value.tensor
        )

    def sizes_in(self, value: Value) -> list[Size]:
        if value.known is None:
            raise self.op.error("has sizes that depend on the contents of a tensor, which is not supported")
        return [x if isinstance(x, Scalar) else int(x) for x in value.known().flat]

    def typed_shape(self) -> list[Size]:
        """Of an op whose result has a static shape."""
        if None in (shape := self.op.types[0].shape or ()):
            raise self.op.error("needs a result of a static shape")
        return list(cast(Sequence[int], shape))

    def on_scalars(self, block: Block, scalars: Sequence[Scalar]) -> list[Scalar]:
        """Runs a body inside a kernel."""
        types = block.arguments.values()
        if [held_as(type_.element) for type_ in types] != [x.dtype for x in scalars]:
            raise self.op.error("has a body that does not fit its operands")
        arguments = [_scalar_value(x, type_.element) for x, type_ in zip(scalars, types, strict=True)]
        outer, self._is_in_kernel = self._is_in_kernel, True
        results = [result.at(()) for result in self.run(block, arguments)]
        self._is_in_kernel = outer
        return results


def _scalar_value(scalar: Scalar, element: str) -> Value:
    return Value((), element, lambda _: scalar)
