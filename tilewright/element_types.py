"""How NumPy and PyTorch name the element types. Importing this does not load `ml_dtypes`."""

from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

DTYPE_NAMES = {
    "i1": "bool", "i8": "int8", "i16": "int16", "i32": "int32", "i64": "int64", "index": "int64",
    "f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64",
}  # fmt: skip
"""Each MLIR element type as both NumPy and PyTorch name it."""


@cache
def numpy_dtype(element: str) -> np.dtype[Any]:
    if element == "bf16":
        import_module("ml_dtypes")  # It teaches NumPy the name.
    dtype: np.dtype[Any] = np.dtype(DTYPE_NAMES[element])
    return dtype
