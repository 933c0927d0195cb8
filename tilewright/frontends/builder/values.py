"""The scalars and tensors of a function under construction, and the arithmetic on them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence
from typing import cast

import numpy as np
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from tilewright.dialects.building import fp8
from tilewright.dialects.common.buffers import tensor_type
from tilewright.dialects.common.custom import CustomOp
from tilewright.dialects.common.scalar import CASTS, OP_NAMES, PREDICATES, bit_width, type_name
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import is_host
from tilewright.errors import Error
from tilewright.frontends.builder.site import Site
from tilewright.passes.analysis.walks import defining_block
from tilewright.passes.edits.rewriting import erase

_ARITHMETIC: dict[str, tuple[str | None, str | None]] = {
    "+": ("addf", "addi"), "-": ("subf", "subi"), "*": ("mulf", "muli"), "/": ("divf", None),
    "//": (None, "floordivsi"), "&": (None, "andi"), "|": (None, "ori"), "^": (None, "xori"),
    "<": ("cmpf.olt", "cmpi.slt"), "<=": ("cmpf.ole", "cmpi.sle"), "==": ("cmpf.oeq", "cmpi.eq"),
    ">": ("cmpf.ogt", "cmpi.sgt"), ">=": ("cmpf.oge", "cmpi.sge"), "!=": ("cmpf.une", "cmpi.ne"),
    "maximum": ("maximumf", "maxsi"), "minimum": ("minimumf", "minsi"),
}  # fmt: skip
"""Each operator's function for floats and for integers."""
_ON_BOOLEANS = {
    "cmpi.slt": "cmpi.ult", "cmpi.sle": "cmpi.ule", "cmpi.sgt": "cmpi.ugt", "cmpi.sge": "cmpi.uge",
    "maxsi": "ori", "minsi": "andi",
}  # fmt: skip
_valid: set[Hashable] = set()
"""The applications that have passed their verifier, which is slow."""


def _operator(symbol: str, swapped: bool = False) -> Callable[[Scalar, Operand], Scalar]:
    return lambda this, other: _binary(symbol, *((other, this) if swapped else (this, other)))


class Scalar:
    """One number in the program. Integers are signed, and `//` and `%` round down as in Python.

    A Python number beside it takes its type. Nothing else is converted without `to`.
    """

    __slots__ = ("_block", "_content", "_site", "dtype")

    def __init__(self, site: Site, content: SSAValue | Expr, block: Block | None = None) -> None:
        # Arithmetic on sizes and axes stays an expression, which simplifies, until a value is needed.
        self._site, self._content, self._block = site, content, block or site.block
        self.dtype: str = "index" if isinstance(content, Expr) else type_name(content.type)

    def __repr__(self) -> str:
        return f"<Scalar {self.dtype}>"

    def __bool__(self) -> bool:
        raise self._site.error("a Scalar has no truth value while building: use where or Function.choose")

    __hash__ = None  # type: ignore[assignment]
    __add__, __radd__ = _operator("+"), _operator("+", True)
    __sub__, __rsub__ = _operator("-"), _operator("-", True)
    __mul__, __rmul__ = _operator("*"), _operator("*", True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", True)
    __floordiv__, __rfloordiv__ = _operator("//"), _operator("//", True)
    __mod__, __rmod__ = _operator("%"), _operator("%", True)
    __and__, __rand__ = _operator("&"), _operator("&", True)
    __or__, __ror__ = _operator("|"), _operator("|", True)
    __xor__, __rxor__ = _operator("^"), _operator("^", True)
    __lt__, __le__, __gt__, __ge__ = _operator("<"), _operator("<="), _operator(">"), _operator(">=")

    def __eq__(self, other: Operand) -> Scalar:  # type: ignore[override]
        return _binary("==", self, other)

    def __ne__(self, other: Operand) -> Scalar:  # type: ignore[override]
        return _binary("!=", self, other)

    def __neg__(self) -> Scalar:
        return apply("negf", self) if self.is_float else 0 - self

    def __abs__(self) -> Scalar:
        return apply("absf", self) if self.is_float else maximum(self, -self)

    def __invert__(self) -> Scalar:
        return self ^ -1

    @property
    def is_float(self) -> bool:
        return "f" in self.dtype

    def decoded(self, dtype: str) -> Scalar:
        """The f32 value of an fp8 type's bits."""
        site = self._site
        return Scalar(site, fp8.decode(site.builder(), value_of(site, self, "i8"), _fp8_named(site, dtype)))

    def encoded(self, dtype: str) -> Scalar:
        """The bits of the nearest value of an fp8 type."""
        site, wide = self._site, self if self.dtype == "f64" else self.to("f32")
        return Scalar(
            site, fp8.encode(site.builder(), value_of(site, wide, wide.dtype), _fp8_named(site, dtype))
        )

    def to(self, dtype: str, unsigned: bool = False) -> Scalar:
        """Converts. With `unsigned`, an integer is read as one. Any number but 0 becomes a true `i1`."""
        before, after = (bit_width(self._site.element_type(name)) for name in (self.dtype, dtype))
        unsigned |= self.dtype == "i1"
        if dtype == self.dtype:
            return self
        if dtype == "i1":
            return self != 0
        if "index" in (self.dtype, dtype):
            if "i64" in (self.dtype, dtype) or not (self.is_float or "f" in dtype or unsigned):
                return apply("index_cast", self, to=dtype)
            return self.to("i64", unsigned).to(dtype)
        if self.is_float and "f" in dtype:
            if before == after:
                return self.to("f32").to(dtype)
            return apply("extf" if before < after else "truncf", self, to=dtype)
        if self.is_float or "f" in dtype:
            return apply("fptosi" if self.is_float else "uitofp" if unsigned else "sitofp", self, to=dtype)
        return apply("trunci" if after < before else "extui" if unsigned else "extsi", self, to=dtype)


Operand = Scalar | int | float
Size = Scalar | int
"""An extent or a position: an integer of Python or NumPy, or a Scalar of type `index`."""
INTEGERS = int, np.integer


def integer_of(site: Site, number: object) -> int:
    if not isinstance(number, INTEGERS):
        raise site.error(f"expected an integer, found {number!r}")
    return int(number)


def _fp8_named(site: Site, dtype: str) -> fp8.Format:
    if dtype not in fp8.FORMATS:
        raise site.error(f"expected one of {', '.join(fp8.FORMATS)}, found {dtype!r}")
    return fp8.FORMATS[dtype]


def value_of(site: Site, operand: Operand, dtype: str) -> SSAValue:
    """The IR for an operand, which must have this type or be a Python number that can take it."""
    if not isinstance(operand, Scalar):
        operand = int(operand) if isinstance(operand, np.integer) else operand
        if not isinstance(operand, int | float) or (isinstance(operand, float) and "f" not in dtype):
            raise site.error(f"expected a Scalar or a number of type {dtype}, found {operand!r}")
        return site.builder().constant(operand, site.element_type(dtype))
    if operand.dtype != dtype:
        raise site.error(f"expected {dtype}, found {operand.dtype}: convert it with .to({dtype!r})")
    site.innermost([operand._block])
    return site.write(content) if isinstance(content := operand._content, Expr) else content


def values_of(site: Site, scalars: Sequence[Scalar]) -> list[SSAValue]:
    """The IR for what a body gives."""
    for scalar in scalars:
        if not isinstance(scalar, Scalar):
            raise site.error(f"expected the body to give a Scalar, found {scalar!r}")
    return [value_of(site, scalar, scalar.dtype) for scalar in scalars]


def expression_of(site: Site, size: Size) -> Expr:
    if isinstance(size, Scalar) and isinstance(size._content, Expr):
        site.innermost([size._block])
        return size._content
    if isinstance(size, INTEGERS):
        return Expr.of(int(size))
    return site.analysis.expr(value_of(site, size, "index"))


def _first_scalar(operands: Sequence[Operand]) -> Scalar:
    for operand in operands:
        if isinstance(operand, Scalar):
            return operand
    raise Error("expected at least one Scalar among the operands: make one with Function.scalar")


def apply(
    function: str | type[CustomOp], *operands: Operand, to: str | None = None, **properties: Attribute
) -> Scalar:
    """Applies an op of `arith` or `math` by its bare name, such as "exp", "maxui" or "cmpf.uno".

    Also "sigmoid", "silu", "gelu", "gelu_tanh", "relu", "softplus" and "narrow". A cast needs `to`.
    Or applies an op of your own by its class, with its `properties`.
    """
    like = _first_scalar(operands)
    if not isinstance(function, str):
        return _apply_custom(function, like, operands, to, properties)
    if properties:
        raise like._site.error(f"{function!r} takes no argument `{next(iter(properties))}`")
    site, (name, _, predicate) = like._site, function.partition(".")
    if name not in OP_NAMES or predicate not in PREDICATES.get(name, ("",)):
        raise site.error(f"unknown function {function!r}")
    if (name in CASTS) != (to is not None):
        raise site.error(f"{function!r} {'needs' if to is None else 'takes no'} argument `to`")
    values = [value_of(site, x, x.dtype if isinstance(x, Scalar) else like.dtype) for x in operands]
    if site.body is None and "f" in (to or like.dtype):
        raise site.error("floats can be computed only inside a kernel, such as the body of compute")
    result = site.builder().apply(function, *values, to=None if to is None else site.element_type(to))
    op = cast(Operation, result.owner)
    try:
        if (signature := (function, to, *op.operand_types)) not in _valid:
            op.verify_()
            _valid.add(signature)
    except (VerifyException, ValueError, IndexError):
        erase(op)
        types = ", ".join(type_name(value.type) for value in values)
        raise site.error(f"{function!r} does not take ({types}){f' to {to}' if to else ''}") from None
    return Scalar(site, result)


def _apply_custom(
    op_type: type[CustomOp],
    like: Scalar,
    operands: Sequence[Operand],
    to: str | None,
    properties: dict[str, Attribute],
) -> Scalar:
    site = like._site
    if not (isinstance(op_type, type) and issubclass(op_type, CustomOp)):
        raise site.error(f"expected the name of a function or an Elementwise class, found {op_type!r}")
    site.inside_kernel(op_type.name)
    values = [value_of(site, x, x.dtype if isinstance(x, Scalar) else like.dtype) for x in operands]
    result = site.element_type(to or like.dtype)
    op = site.builder().insert(op_type.create(operands=values, result_types=[result], properties=properties))
    try:
        op.verify()
    except VerifyException as error:
        erase(op)
        raise site.error(f"'{op_type.name}' op {str(error).strip().splitlines()[-1].strip('| ')}") from None
    return Scalar(site, op.result)


def _on_expressions(symbol: str, site: Site, left: Expr, right: Expr) -> Expr | None:
    analysis = site.analysis
    if symbol in ("//", "%"):
        is_size = is_host(right) and right != 0 and analysis.nonnegative(right)
        return analysis.divmod(left, right)[symbol == "%"] if is_size else None
    rules = {"+": operator.add, "-": operator.sub, "*": operator.mul}
    rule = {**rules, "maximum": analysis.maximum, "minimum": analysis.minimum}.get(symbol)
    return None if rule is None else analysis.recombine(rule(left, right))


def _binary(symbol: str, left: Operand, right: Operand) -> Scalar:
    like, sides = _first_scalar([left, right]), (left, right)
    site = like._site
    if all(isinstance(x._content, Expr) if isinstance(x, Scalar) else isinstance(x, INTEGERS) for x in sides):
        block = site.innermost([x._block for x in sides if isinstance(x, Scalar)])
        exact = _on_expressions(symbol, site, *(expression_of(site, cast(Size, x)) for x in sides))
        if exact is not None:
            return Scalar(site, exact, block)
    left, right = (Scalar(site, value_of(site, side, like.dtype)) for side in sides)
    if symbol == "%" and not like.is_float:
        return left - left // right * right
    if (function := _ARITHMETIC.get(symbol, (None, None))[not like.is_float]) is None:
        raise site.error(f"{symbol} is not defined for {like.dtype}")
    return apply(_ON_BOOLEANS.get(function, function) if like.dtype == "i1" else function, left, right)


def maximum(left: Operand, right: Operand) -> Scalar:
    """The greater, or NaN if either is one."""
    return _binary("maximum", left, right)


def minimum(left: Operand, right: Operand) -> Scalar:
    """The lesser, or NaN if either is one."""
    return _binary("minimum", left, right)


def ordinal(value: Scalar) -> Scalar:
    """For a float, an integer that is in IEEE's total order: -NaN, -inf, ..., -0, +0, ..., inf, NaN."""
    width = bit_width(value._site.element_type(value.dtype))
    bits = apply("bitcast", value, to=f"i{width}")
    return bits ^ apply("shrui", apply("shrsi", bits, width - 1), 1)


def where(condition: Scalar, if_true: Operand, if_false: Operand) -> Scalar:
    """Picks one of two values, both of which are computed. `Function.choose` computes only one."""
    like = _first_scalar([if_true, if_false])
    site = like._site
    values = [value_of(site, condition, "i1"), *(value_of(site, x, like.dtype) for x in (if_true, if_false))]
    return Scalar(site, site.builder().apply("select", *values))


class Tensor:
    """An immutable array. Indexing it inside a kernel reads one element.

    A position that is not proved in range is checked when the program runs.
    """

    def __init__(self, site: Site, value: SSAValue) -> None:
        self._site, self._value = site, value
        self.dtype: str = type_name(value.type)
        self.shape: tuple[Size, ...] = tuple(
            Scalar(site, size, _home_of(site, size)) if size.constant is None else size.constant
            for size in site.analysis.sizes(value)
        )

    def __repr__(self) -> str:
        return f"<Tensor {self._value.type}>"

    def __getitem__(self, position: Size | Sequence[Size]) -> Scalar:
        body = self._site.inside_kernel("reading a tensor")
        return Scalar(self._site, body.load(tensor_of(self._site, self), indices_of(self, position)))


def _home_of(site: Site, size: Expr) -> Block:
    """The outermost block that may use a size. It is the entry, unless the size depends on a loop's step."""
    sources = (atom.source for atom in size.variables)
    return site.innermost([defining_block(x) for x in sources if isinstance(x, SSAValue)])


def tensor_of(site: Site, tensor: object) -> SSAValue:
    if not isinstance(tensor, Tensor) or tensor._site is not site:
        raise site.error(f"expected a Tensor of this function, found {tensor!r}")
    site.innermost([defining_block(tensor._value)])
    return tensor._value


def empty_tensor(site: Site, dtype: str, sizes: Sequence[Expr]) -> SSAValue:
    return site.host.empty(tensor_type(site.element_type(dtype), [size.constant for size in sizes]), sizes)


def indices_of(tensor: Tensor, position: Size | Sequence[Size]) -> list[SSAValue]:
    site, places = tensor._site, list(position) if isinstance(position, Sequence) else [position]
    if len(places) != len(tensor.shape):
        raise site.error(f"expected {len(tensor.shape)} indices, found {len(places)}")
    integers = [p.to("index") if isinstance(p, Scalar) and not p.is_float else p for p in places]
    return [value_of(site, place, "index") for place in integers]
