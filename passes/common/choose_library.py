"""Whether a library call stays one."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.diagnostics import error_at
from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.entry_points import functions_of, shared_functions
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import functions, host_ops
from tilewright.passes.edits.rewriting import erase, replace


@dataclass(frozen=True)
class ChooseLibrary(ModulePass):
    """Settles each library call that has kernels of our own beside it. Any other stays as it is.

    - `tix.library "gemm"(...) own @product` => `tix.call @product(...)`

    Options:
    - `library`: takes the library instead, and drops the functions that nothing else calls.
    """

    name = "choose-library"
    contract = Contract(Stage.ANY)
    library: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        ops = (inner for function in functions(op) for inner in host_ops(function.body.block))
        calls = [(call, call.own) for call in ops if isinstance(call, tix.LibraryOp) and call.own is not None]
        by_name = functions_of(op)
        for call, own in calls:
            if self.library:
                call.own = None
            else:
                ours = tix.CallOp(by_name[own.root_reference.data], call.arguments, call.destinations)
                replace(call, Builder.ahead_of(call).insert(ours).results)
        if calls:
            for name in {own.root_reference.data for _, own in calls} - shared_functions(op).keys():
                erase(by_name[name])


def require_no_library(module: ModuleOp) -> None:
    for call in (op for function in functions(module) for op in host_ops(function.body.block)):
        if isinstance(call, tix.LibraryOp) and call.own is None:
            raise error_at(call, f"{call.routine.data} has no kernels of our own, so it cannot stand alone")
