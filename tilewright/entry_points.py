"""Finds the function that a user means to run."""

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import CallOp, FuncOp

from tilewright.dialects.common.nodes import walk
from tilewright.dialects.tix.calls import callee_of
from tilewright.errors import Error


def functions_of(module: ModuleOp) -> dict[str, FuncOp]:
    return {op.sym_name.data: op for op in module.ops if isinstance(op, FuncOp)}


def defined_functions(module: ModuleOp) -> dict[str, FuncOp]:
    return {name: op for name, op in functions_of(module).items() if not op.is_declaration}


def public_functions(module: ModuleOp) -> dict[str, FuncOp]:
    return {name: op for name, op in defined_functions(module).items() if _is_public(op)}


def _is_public(function: FuncOp) -> bool:
    return function.sym_visibility is None or function.sym_visibility.data == "public"


def shared_functions(module: ModuleOp) -> dict[str, FuncOp]:
    """Those that a `tix.call` runs or a `tix.library` names. They are parts of their callers."""
    private = {name: op for name, op in functions_of(module).items() if not _is_public(op)}
    called = {name.root_reference.data for name in map(callee_of, walk(module)) if name} if private else ()
    return {name: op for name, op in private.items() if name in called}


def choose_entry(module: ModuleOp, name: str | None) -> FuncOp:
    """The function called `name`; by default the only public one, or else `main`."""
    defined = defined_functions(module)
    if not defined:
        raise Error("the module defines no function")
    if name is not None:
        if name not in defined:
            raise Error(f"no function is named '{name}': choose one of {', '.join(defined)}")
        return defined[name]
    public = list(public_functions(module).values())
    if len(public) == 1:
        return public[0]
    if "main" in defined:
        return defined["main"]
    raise Error(f"cannot tell which function to run: set the entry to one of {', '.join(defined)}")


def isolate_entry(module: ModuleOp, entry: FuncOp) -> None:
    """Leaves only `entry`, which becomes public, and the functions it calls, which become private."""
    functions = functions_of(module)
    reached, pending = {entry}, [entry]
    while pending:
        for op in walk(pending.pop()):
            name = op.callee if isinstance(op, CallOp) else callee_of(op)
            callee = None if name is None else functions.get(name.root_reference.data)
            if callee is not None and callee not in reached:
                reached.add(callee)
                pending.append(callee)
    for function in functions.values():
        if function in reached:
            function.sym_visibility = None if function is entry else StringAttr("private")
        else:
            module.body.block.erase_op(function)
