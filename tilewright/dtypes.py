"""The NumPy type that holds each MLIR element type."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewright.element_types import DTYPE_NAMES, numpy_dtype

Array = NDArray[Any]
DType = np.dtype[Any]

DTYPES: dict[str, DType] = {element: numpy_dtype(element) for element in DTYPE_NAMES}
