"""The NumPy interpreter that defines what each op means. It runs a module at any stage of lowering.

It also judges passes: an access out of range is an error, and so is a result, index or condition that
depends on memory that was never written.
"""

from collections.abc import Iterable, Sequence
from importlib import import_module

import numpy as np
from numpy.typing import ArrayLike
from xdsl.dialects.builtin import DictionaryAttr, MemRefType, ModuleOp, ShapedType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute

from tilewright.diagnostics import error_at, location_of
from tilewright.dialects.common.boundary import outer_elements, outer_name
from tilewright.dialects.common.buffers import is_buffer, layout_of, shape_of, shapes_agree
from tilewright.dialects.upstream.views import out_parameters
from tilewright.dtypes import Array
from tilewright.element_types import HELD_AS, numpy_dtype
from tilewright.entry_points import choose_entry, functions_of
from tilewright.errors import Error
from tilewright.reference import control_ops, linalg_ops, memref_ops, tensor_ops, tix_ops, vec_ops, whole_ops
from tilewright.reference.machine import Datum, Handler, Machine, Probe, Variant
from tilewright.reference.memory import Buffer, strides_for
from tilewright.reference.values import Value, dtype_of


def _handlers(module: ModuleOp) -> dict[str, Handler]:
    tables = [control_ops, tensor_ops, linalg_ops, tix_ops, vec_ops, memref_ops, whole_ops]
    # Defining a dialect takes time, so only modules that use one of these pay for it.
    used = {op.name.partition(".")[0] for op in module.walk()}
    tables += [
        import_module(f"tilewright.reference.{name}_ops") for name in ("tile", "pallas") if name in used
    ]
    return {name: handler for table in tables for name, handler in table.HANDLERS.items()}


def interpret(
    module: ModuleOp, arguments: Sequence[ArrayLike], entry: str | None = None
) -> tuple[Array, ...]:
    """Runs one function. The arguments are left unchanged, and the results are new row-major arrays."""
    function = choose_entry(module, entry)
    results = evaluate(module, function, arguments, Variant())
    for number, result in enumerate(results):
        if result.poison is not None:
            problem = "it comes from memory that was never written, or from poison"
            place = np.argwhere(result.poison)[0].tolist()
            raise error_at(function, f"result {number} is undefined at {place}: {problem}")
    outer = _outer_elements(function.res_attrs, function.function_type.outputs)
    outer |= {
        r: name for a, r in out_parameters(function).items() if (name := outer_name(function.args[a].type))
    }
    return tuple(x.data.view(numpy_dtype(outer[n])) if n in outer else x.data for n, x in enumerate(results))


def _outer_elements(marks: Iterable[DictionaryAttr] | None, types: Iterable[Attribute]) -> dict[int, str]:
    return {n: name for n, type_ in enumerate(types) if (name := outer_name(type_))} | outer_elements(marks)


def evaluate(
    module: ModuleOp,
    function: FuncOp,
    arguments: Sequence[ArrayLike],
    variant: Variant,
    probe: Probe | None = None,
) -> list[Value]:
    """As `interpret`, but a result may have undefined elements. Its `poison` then has its whole shape.

    Unsigned and fp8 results come as the integers that hold their bits, and arguments may too.
    """
    types = function.function_type.inputs.data
    try:
        if len(arguments) != len(types):
            raise Error(f"expected {len(types)} arguments, found {len(arguments)}")
        with np.errstate(all="ignore"):
            outer = _outer_elements(function.arg_attrs, types)
            arguments = [_viewed(x, outer[n], types[n]) if n in outer else x for n, x in enumerate(arguments)]
            values = [_argument(n, *pair) for n, pair in enumerate(zip(arguments, types, strict=True))]
            machine = Machine(_handlers(module), functions_of(module), variant, probe)
            results = control_ops.call(machine, function, values)
            results += [values[n] for n, place in out_parameters(function).items() if place >= len(results)]
            return list(map(_result, results))
    except Error as error:
        if error.location is not None:
            raise
        raise type(error)(error.message, location_of(function)) from None
    except MemoryError:
        raise error_at(function, "out of memory") from None


def _viewed(given: ArrayLike, element: str, type_: Attribute) -> Array:
    array = np.asarray(given, numpy_dtype(element) if isinstance(given, int | float) else None)
    return (
        array.view(dtype_of(type_))
        if array.dtype in (numpy_dtype(element), numpy_dtype(HELD_AS[element]))
        else array
    )


def _argument(number: int, given: ArrayLike, type_: Attribute) -> Datum:
    dtype = dtype_of(type_)
    array = np.asarray(given, dtype if isinstance(given, int | float) else None)
    own = type_.get_shape() if isinstance(type_, ShapedType) else ()
    shape = shape_of(type_) if is_buffer(type_) else own
    if array.dtype != dtype or not shapes_agree(shape, array.shape):
        raise Error(f"argument {number}: expected {type_}, found {array.dtype} of shape {array.shape}")
    if not isinstance(type_, MemRefType):
        return Value(array)
    buffer = Buffer.holding(Value(array), strides_for(array, layout_of(type_)))
    if buffer.contents().data.tobytes() != array.tobytes():
        raise Error(f"argument {number}: its elements differ where those of {type_} overlap")
    return buffer


def _result(result: Datum) -> Value:
    value = result.contents() if isinstance(result, Buffer) else result
    poison = np.broadcast_to(False if value.poison is None else value.poison, value.data.shape)
    data = np.array(value.data, order="C")
    is_held = data.dtype.name.startswith(("uint", "float8"))
    return Value(data.view(f"i{data.itemsize}") if is_held else data, poison if poison.any() else None)
