"""Arguments that the caller gives up, to hold a result: `%cache: tensor<8xf32> {tix.donated = 0}`."""

from xdsl.dialects.builtin import IntegerAttr, MemRefType, i64
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, BlockArgument, SSAValue
from xdsl.utils.exceptions import VerifyException

from tilewright.dialects.common.boundary import ELEMENT, marks_in, with_marks
from tilewright.dialects.common.buffers import is_buffer, layout_of

DONATED = "tix.donated"


def _marks(function: FuncOp) -> dict[int, Attribute]:
    return marks_in(function.arg_attrs, DONATED)


def donations(function: FuncOp) -> dict[int, int]:
    """For the number of each donated argument, that of the result which it holds after a call."""
    return {n: mark.value.data for n, mark in _marks(function).items() if isinstance(mark, IntegerAttr)}


def set_donations(function: FuncOp, results: dict[int, int]) -> None:
    marks = {number: IntegerAttr(result, i64) for number, result in results.items()}
    function.arg_attrs = with_marks(function.arg_attrs, len(function.args), DONATED, marks)


def is_donated(value: SSAValue) -> bool:
    if not isinstance(value, BlockArgument) or not isinstance(function := value.block.parent_op(), FuncOp):
        return False
    entries = function.arg_attrs.data if function.arg_attrs else ()
    return value.index < len(entries) and DONATED in entries[value.index].data


def verify_donations(function: FuncOp) -> None:
    inputs, outputs = function.function_type.inputs.data, function.function_type.outputs.data
    for name in (name for entry in function.arg_attrs or () for name in entry.data):
        if name.startswith("tix.") and name not in (DONATED, ELEMENT):
            raise VerifyException(
                f"has an argument with the unknown attribute '{name}': expected '{DONATED}' or '{ELEMENT}'"
            )
    results, taken = donations(function), set[int]()
    given, returned = marks_in(function.arg_attrs, ELEMENT), marks_in(function.res_attrs, ELEMENT)
    for number, mark in _marks(function).items():
        problem = None
        if (result := results.get(number, -1)) not in range(len(outputs)):
            problem = f"expected the number of one of the {len(outputs)} results, found {mark}"
        elif result in taken:
            problem = f"another argument already holds result {result}"
        elif not is_buffer(inputs[number]) or layout_of(inputs[number]) is not None:
            problem = f"expected a row-major tensor or memref, found {inputs[number]}"
        elif inputs[number] != outputs[result]:
            problem = f"it is a {inputs[number]}, and result {result} a {outputs[result]}"
        elif given.get(number) != returned.get(result):
            problem = f"it has another '{ELEMENT}' than result {result}"
        elif isinstance(inputs[number], MemRefType) and not _returns(function, number, result):
            problem = f"expected it to be returned as result {result}"
        if problem is not None:
            raise VerifyException(f"cannot take argument {number} as '{DONATED}': {problem}")
        taken.add(result)


def _returns(function: FuncOp, argument: int, result: int) -> bool:
    end = function.get_return_op()
    return end is None or end.operands[result] is function.args[argument]
