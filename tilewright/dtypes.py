"""The NumPy type that holds each MLIR element type."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewright.element_types import DTYPE_NAMES, numpy_dtype

Array = NDArray[Any]
DType = np.dtype[Any]


class _OnDemand(Mapping[str, DType]):
    """Only a program that has bf16 pays for importing `ml_dtypes`."""

    def __getitem__(self, element: str) -> DType:
        return numpy_dtype(element)

    def __iter__(self) -> Iterator[str]:
        return iter(DTYPE_NAMES)

    def __len__(self) -> int:
        return len(DTYPE_NAMES)


DTYPES: Mapping[str, DType] = _OnDemand()
