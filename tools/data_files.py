"""The arguments of a module, from the user's .npz file and a model's weights."""

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp

from tilewright.dialects.common.boundary import outer_elements
from tilewright.dialects.common.scalar import element_type
from tilewright.dtypes import Array
from tilewright.entry_points import choose_entry
from tilewright.models import Interface
from tilewright.runtime.arrays import TorchKind
from tilewright.runtime.npz_files import read_inputs


def inputs_for(module: ModuleOp, path: str | None, model: Interface | None) -> list[Array] | None:
    """The arguments of the module's entry function, if there is a file."""
    if path is None:
        return None
    function = choose_entry(module, None)
    outer = outer_elements(function.arg_attrs)
    own = function.args if model is None else function.args[: len(model.inputs)]
    elements = [outer.get(x.index) or str(element_type(x.type)) for x in own]
    arrays = read_inputs(path, function.sym_name.data, elements)
    return arrays if model is None else with_weights(arrays, model)


def with_weights(inputs: Sequence[Array], model: Interface) -> list[Array]:
    """The arguments of a model's module."""
    return [*inputs, *map(TorchKind("cpu").to_numpy, model.weights.values())]
