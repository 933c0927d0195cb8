"""What an op of a user's dialect tells the passes, the interpreter and the emitters."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import IRDLOperation, ParsePropInAttrDict, result_def, var_operand_def
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from tilewright.dialects.common.nodes import remembered
from tilewright.dialects.common.scalar import NamesFunction, element_type, index, is_supported, type_name
from tilewright.plugged import blaming


class HasMeaning:
    """Mixin for an op that the interpreter can run."""

    def meaning(self, *operands: Any) -> Any:
        """The result for these NumPy arrays, or a tuple of several. Scalars come many at a time."""
        raise NotImplementedError


class Text(NamedTuple):
    """An op in one language."""

    expression: str
    preamble: str = ""
    """What the file needs once, such as an `#include` or the definition of a function."""
    libraries: tuple[str, ...] = ()
    """For C++, the paths of shared libraries to link with."""


@remembered
def _spelled(attribute: Attribute) -> str:
    """Passes ask for an op's function all the time, and printing is most of the cost of the answer."""
    return str(attribute)


class CustomFunction(str):
    """Stands among the names of elementwise functions, and holds all that it takes to make its op again."""

    op_type: type["CustomOp"]
    properties: Mapping[str, Attribute]
    attributes: Mapping[str, Attribute]
    result: Attribute

    def __new__(cls, op: "CustomOp") -> Self:
        entries = sorted({**op.attributes, **op.properties}.items())
        settings = ", ".join(f"{name} = {_spelled(value)}" for name, value in entries)
        function = super().__new__(cls, f"@{op.name}" + f" {{{settings}}}" * bool(settings))
        function.op_type, function.result = type(op), element_type(op.result.type)
        function.properties, function.attributes = dict(op.properties), dict(op.attributes)
        return function


class CustomOp(IRDLOperation, HasMeaning, NamesFunction):
    """An elementwise op. Its operands are scalars or tensors, and then vectors or blocks as it is lowered."""

    arguments = var_operand_def()
    result = result_def()
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "$arguments attr-dict `:` functional-type($arguments, $result)"

    def __init__(self, *arguments: SSAValue, to: Attribute | None = None, **properties: Attribute) -> None:
        super().__init__(operands=[arguments], result_types=[to or arguments[0].type], properties=properties)

    @property
    def dtypes(self) -> Sequence[str]:
        """The element types of the operands, and last that of the result."""
        return [type_name(type_) for type_ in (*self.operand_types, self.result.type)]

    def text(self, language: str, *operands: str) -> str | Text | None:
        """An expression in "cpp", "triton", "pallas" or the vectors of an ISA such as "avx2"."""
        return None

    def verify(self, verify_nested_ops: bool = True) -> None:
        types = (*self.operand_types, *self.result_types)
        if not self.operands or not all(is_supported(t) and element_type(t) != index for t in types):
            raise VerifyException("expected at least one operand, and integers or floats other than index")
        super().verify(verify_nested_ops)

    def function_name(self) -> CustomFunction | None:
        """Passes repeat, move and drop a function at will, which only a pure op allows."""
        return CustomFunction(self) if self.has_trait(Pure) else None

    def decomposition(self) -> FuncOp | None:
        """One kernel that computes the op from arguments of rank 0."""
        return None


def text_of(op: CustomOp, language: str, operands: Sequence[str] | None = None) -> Text | None:
    """By default of the operands `a0`, `a1` and so on."""
    with blaming(f"the text of '{op.name}' failed", op.text):
        text = op.text(language, *(operands or (f"a{n}" for n in range(len(op.operands)))))
        return None if text is None else Text(text) if isinstance(text, str) else Text(*text)
