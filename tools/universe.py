"""Our dialects and passes in stock `xdsl-opt`, where one clashing name would break the whole tool."""

import dataclasses
import functools
from collections.abc import Callable

from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.universe import Universe
from xdsl.utils.exceptions import DiagnosticException

from tilewright.errors import Error
from tilewright.frontends.reader import OWN_DIALECTS, adopt_in_place, load_own_dialect
from tilewright.lowering.pipelines.registry import PASSES

_PREFIX = "tilewright-"


def _for_stock_modules(load: Callable[[], type[ModulePass]]) -> type[ModulePass]:
    ours = load()

    def apply(self: ModulePass, ctx: Context, op: ModuleOp) -> None:
        try:
            adopt_in_place(op)
            ours.apply(self, ctx, op)
        except Error as error:
            raise DiagnosticException(str(error)) from None

    members = {
        "name": _PREFIX + ours.name,
        "apply": apply,
        "__doc__": ours.__doc__,
        "__module__": ours.__module__,
    }
    return dataclasses.dataclass(frozen=True)(type(ours.__name__, (ours,), members))


UNIVERSE = Universe(
    all_dialects={
        name: functools.partial(load_own_dialect, name)
        for name in OWN_DIALECTS
        if name not in get_all_dialects()
    },
    all_passes={_PREFIX + name: functools.partial(_for_stock_modules, load) for name, load in PASSES.items()},
)
