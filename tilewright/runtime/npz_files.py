"""Arguments and results in .npz files. That format has no bf16 or fp8, so f32 stands in for them."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np

from tilewright.dtypes import Array
from tilewright.element_types import BEYOND_NUMPY, needs_ml_dtypes, numpy_dtype
from tilewright.errors import Error


def as_stored(array: Array) -> Array:
    return array.astype(np.float32) if array.dtype.name in BEYOND_NUMPY else array


def archive_of(prefix: str, arrays: Sequence[Array]) -> bytes:
    """A file in which each array is named by `prefix` and its number."""
    archive = io.BytesIO()
    named: dict[str, Any] = {f"{prefix}{number}": as_stored(array) for number, array in enumerate(arrays)}
    np.savez(archive, **named)
    return archive.getvalue()


def read_inputs(path: str, function: str, elements: Sequence[str]) -> list[Array]:
    """`elements` names the element type of each argument."""
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as archive:
            stored = {name: archive[name] for name in archive.files if name.startswith("arg")}
    except OSError as error:
        raise Error(f"cannot read '{path}': {error.strerror or error}") from None
    except Exception as error:
        raise Error(f"cannot read '{path}' as an .npz file of numeric arrays: {error}") from None
    names = [f"arg{number}" for number in range(len(elements))]
    if set(names) != set(stored):
        expected, found = (", ".join(listed) or "no arguments" for listed in (names, stored))
        raise Error(f"'{function}' takes {expected}, but '{path}' holds {found}")
    arrays = [np.asarray(stored[name]) for name in names]
    return [
        array.astype(numpy_dtype(element))
        if needs_ml_dtypes(element) and array.dtype == np.float32
        else array
        for element, array in zip(elements, arrays, strict=True)
    ]
