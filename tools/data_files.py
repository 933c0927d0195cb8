"""Reads the arguments of a function from an .npz file."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tilewright.element_types import needs_ml_dtypes, numpy_dtype
from tilewright.errors import Error
from tilewright.models import Interface
from tilewright.runtime.arrays import TorchKind

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp


def read_inputs(path: str, function: str, elements: Sequence[str]) -> list[NDArray[Any]]:
    """`elements` names the element type of each argument. The format has no bf16 or fp8, so f32 stands in."""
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


def inputs_for(module: "ModuleOp", path: str | None, model: Interface | None) -> list[NDArray[Any]] | None:
    """The arguments of the module's entry function, if there is a file."""
    # `tilewright run` does without xDSL on a warm cache.
    from tilewright.dialects.common.boundary import outer_elements
    from tilewright.dialects.common.scalar import element_type
    from tilewright.entry_points import choose_entry

    if path is None:
        return None
    function = choose_entry(module, None)
    outer, own = (
        outer_elements(function.arg_attrs),
        function.args[: None if model is None else len(model.inputs)],
    )
    elements = [outer.get(x.index) or str(element_type(x.type)) for x in own]
    arrays = read_inputs(path, function.sym_name.data, elements)
    return arrays if model is None else with_weights(arrays, model)


def with_weights(inputs: Sequence[NDArray[Any]], model: Interface) -> list[NDArray[Any]]:
    """The arguments of a model's module."""
    return [*inputs, *map(TorchKind("cpu").to_numpy, model.weights.values())]
