"""Exact text for dense attributes. xDSL reads hex floats as integers and prints -0.0 as a splat of 0.0."""

from collections.abc import Callable
from math import prod
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import (
    AnyDenseElement,
    AnyFloat,
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    RankedStructure,
    bf16,
)
from xdsl.ir import Operation
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from tilewright.dialects.common.limits import MAX_WRITTEN_SPLAT
from tilewright.dialects.upstream.dense import bits_of, dense_to_numpy, dtype_of, is_splat, numpy_to_dense

DenseType = RankedStructure[AnyDenseElement]
Dense = DenseIntOrFPElementsAttr[AnyDenseElement]

# As in MLIR, longer lists print as one hex string.
_LONGEST_LIST = 100
# A resource starts with its alignment, as a 32-bit integer.
_RESOURCE_HEADER_BYTES = 4


def parse_dense(parser: AttrParser, type: DenseType | None) -> Dense | None:
    """Reads `<elements> : type`, or `<elements>` if `type` is given. None if NumPy lacks the element type."""
    position = parser.pos
    parser.parse_punctuation("<", " in dense attribute")
    elements: list[AttrParser._TensorLiteralElement] = []
    literal_shape = None
    hex_string = parser.parse_optional_str_literal()
    if hex_string is None and parser._current_token.text != ">":
        elements, literal_shape = parser._parse_tensor_literal()
    parser.parse_punctuation(">", " in dense attribute")
    if type is None:
        parser.parse_punctuation(":", " in dense attribute")
        type = parser._parse_dense_literal_type()
    if (dtype := dtype_of(type.get_element_type())) is None:
        # xDSL stores each element of a splat, by way of a list.
        if literal_shape == [] and prod(type.get_shape()) > MAX_WRITTEN_SPLAT:
            parser.raise_error(f"expected a splat of at most 2^26 elements, found {type}", position)
        return None
    if hex_string is not None:
        try:
            return _from_bytes(_decode_hex(hex_string), type)
        except ValueError as error:
            parser.raise_error(str(error), position)
    shape = type.get_shape()
    flat = _convert_elements(parser, elements, type.get_element_type(), dtype)
    if literal_shape == []:
        return numpy_to_dense(np.broadcast_to(flat.reshape(()), shape), type)
    if (elements or 0 not in shape) and literal_shape != list(shape):
        parser.raise_error(f"a dense literal of shape {literal_shape or [0]} is not a {type}", position)
    return numpy_to_dense(flat.reshape(shape), type)


def inline_resources(op: Operation, find_blob: Callable[[str], str | None]) -> None:
    """Makes the op's `dense_resource` attributes dense. Raises ValueError for missing or bad data."""
    for entries in (op.properties, op.attributes):
        for key, attr in entries.items():
            if not isinstance(attr, DenseResourceAttr):
                continue
            name = attr.resource_handle.data
            if not (blob := find_blob(name)):
                raise ValueError(
                    f"resource '{name}' has no data: export the program without eliding constants"
                )
            entries[key] = _from_bytes(_decode_hex(blob)[_RESOURCE_HEADER_BYTES:], cast(DenseType, attr.type))


def _decode_hex(text: str) -> bytes:
    try:
        if text.startswith("0x"):
            return bytes.fromhex(text[2:])
    except ValueError:
        pass
    raise ValueError("expected a string of hex digit pairs that starts with 0x")


def _from_bytes(data: bytes, type: DenseType) -> Dense:
    shape = type.get_shape()
    count = prod(shape)
    if (dtype := dtype_of(type.get_element_type())) is None:
        raise ValueError(f"constants of {type.get_element_type()} are not supported")
    if dtype == np.bool_:
        octets = np.frombuffer(data, np.uint8)
        # MLIR 22 packs eight booleans into a byte; resources and other versions use a byte for each.
        if len(data) != count and len(data) == -(-count // 8):
            octets = np.unpackbits(octets, count=count, bitorder="little")
        data = (octets != 0).tobytes()
    if len(data) == dtype.itemsize:
        return numpy_to_dense(np.broadcast_to(np.frombuffer(data, dtype).reshape(()), shape), type)
    if len(data) != count * dtype.itemsize:
        raise ValueError(f"expected {count * dtype.itemsize} bytes of data for {type}, found {len(data)}")
    return numpy_to_dense(np.frombuffer(data, dtype).reshape(shape), type)


def _convert_elements(
    parser: AttrParser,
    elements: list[AttrParser._TensorLiteralElement],
    element_type: AnyDenseElement,
    dtype: np.dtype[Any],
) -> NDArray[Any]:
    width = 1 if dtype == np.bool_ else 8 * dtype.itemsize
    is_float = isinstance(element_type, AnyFloat)
    lowest = 0 if is_float or dtype.kind == "u" else -(1 << (width - 1))
    patterns = []
    for element in elements:
        value, text = element.value, element.span.text
        if isinstance(value, tuple) or (isinstance(value, bool) and width != 1):
            parser.raise_error(f"{text} is not a value of type {element_type}", element.span)
        if is_float and "0x" not in text:
            patterns.append(_float_bits(value, element_type, dtype))
        elif isinstance(value, int) and lowest <= value < 1 << width:
            patterns.append(value % (1 << width))
        else:
            parser.raise_error(f"{text} is not a value of type {element_type}", element.span)
    return np.array(patterns, f"uint{8 * dtype.itemsize}").view(dtype)


def _float_bits(value: float, element_type: AnyDenseElement, dtype: np.dtype[Any]) -> int:
    if element_type == bf16:
        # ml_dtypes would round twice, through f32.
        return int.from_bytes(bf16.pack([float(value)]), "little")
    with np.errstate(over="ignore"):
        return int(bits_of(np.array(float(value), dtype)))


def print_dense(printer: Printer, attr: Dense) -> None:
    """Prints `dense<elements> : type`, for an element type that `dtype_of` knows."""
    array = dense_to_numpy(attr)
    element_type = attr.get_element_type()

    def print_elements(part: NDArray[Any]) -> None:
        if part.ndim:
            with printer.in_square_brackets():
                printer.print_list((part[row, ...] for row in range(len(part))), print_elements)
        elif part.dtype == np.bool_:
            printer.print_string("true" if part else "false")
        elif not isinstance(element_type, AnyFloat):
            printer.print_int(int(part))
        elif _is_finite(part):
            printer.print_float(float(part), element_type)
        else:
            printer.print_string(f"0x{int(bits_of(part)):X}")

    printer.print_string("dense<")
    if is_splat(array):
        print_elements(array[(0,) * array.ndim + (...,)])
    elif array.size > _LONGEST_LIST and array.dtype != np.bool_:
        printer.print_string(f'"0x{attr.data.data.hex().upper()}"')
    elif array.size:
        print_elements(array)
    printer.print_string("> : ")
    printer.print_attribute(attr.get_type())


def _is_finite(scalar: NDArray[Any]) -> bool:
    with np.errstate(invalid="ignore"):  # a signalling NaN would warn
        return bool(np.isfinite(scalar))
