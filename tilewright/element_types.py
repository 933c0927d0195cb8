"""How NumPy and PyTorch name the element types. Importing this does not load `ml_dtypes`."""

from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

DTYPE_NAMES = {
    "i1": "bool", "i8": "int8", "i16": "int16", "i32": "int32", "i64": "int64", "index": "int64",
    "f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64",
    "ui8": "uint8", "ui16": "uint16", "ui32": "uint32", "ui64": "uint64",
    "f8E4M3FN": "float8_e4m3fn", "f8E5M2": "float8_e5m2",
    "f8E4M3FNUZ": "float8_e4m3fnuz", "f8E5M2FNUZ": "float8_e5m2fnuz",
}  # fmt: skip
"""Each MLIR element type as both NumPy and PyTorch name it."""

HELD_AS = {
    **{f"ui{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{element: "i8" for element in DTYPE_NAMES if element.startswith("f8")},
}
"""The types that arguments and results may have, and whose bits our dialects hold in an integer."""


def held_as(element: str) -> str:
    return HELD_AS.get(element, element)


def needs_ml_dtypes(element: str) -> bool:
    return element.startswith(("bf", "f8"))


BEYOND_NUMPY = {name: element for element, name in DTYPE_NAMES.items() if needs_ml_dtypes(element)}
"""The element types that only `ml_dtypes` has, by the name of their dtype."""


@cache
def numpy_dtype(element: str) -> np.dtype[Any]:
    if needs_ml_dtypes(element):
        import_module("ml_dtypes")  # It teaches NumPy the name.
    dtype: np.dtype[Any] = np.dtype(DTYPE_NAMES[element])
    return dtype
