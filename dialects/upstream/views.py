"""Which memory the memrefs of upstream ops stand for, and which arguments a function writes."""

from typing import cast

from xdsl.dialects.builtin import MemRefType, ModuleOp, SymbolRefAttr
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from tilewright.dialects.common.control import first_source
from tilewright.dialects.common.nodes import walk
from tilewright.dialects.common.scalar import words
from tilewright.dialects.upstream.structured import split_operands

VIEWS = words("memref.subview memref.cast memref.collapse_shape memref.expand_shape")
_WRITING_THEIR_SECOND = words("memref.store memref.copy bufferization.materialize_in_destination")


def is_memref(type_: Attribute) -> bool:
    return isinstance(type_, MemRefType)


def is_on_memrefs(op: Operation) -> bool:
    """Whether it is an upstream op that takes or gives a memref. The ops of our dialects do not count."""
    dialect = op.name.partition(".")[0]
    return dialect in ("memref", "bufferization", "linalg") and any(
        map(is_memref, (*op.operand_types, *op.result_types))
    )


def root_of(memref: SSAValue) -> SSAValue:
    """The argument, allocation or global behind any views, loops and branches."""
    while True:
        if isinstance(memref.owner, Operation) and memref.owner.name in VIEWS:
            memref = memref.owner.operands[0]
        elif (source := first_source(memref)) is not None:
            memref = source
        else:
            return memref


def written_by(op: Operation) -> list[SSAValue]:
    if not is_on_memrefs(op):
        return []
    if op.name.startswith("linalg."):
        return list(split_operands(op)[1])
    return [op.operands[1]] if op.name in _WRITING_THEIR_SECOND else []


def _symbol(user: Operation, name: SymbolRefAttr) -> Operation | None:
    module = user.get_toplevel_object()
    ops = module.ops if isinstance(module, ModuleOp) else ()
    return next((op for op in ops if op.properties.get("sym_name") == name.root_reference), None)


def roots_written(scope: Operation, seen: dict[Operation, list[SSAValue]] | None = None) -> list[SSAValue]:
    """Follows calls. `seen` has the answer for each callee so far, which ends a recursion."""
    written, seen = list[SSAValue](), {} if seen is None else seen
    for op in walk(scope):
        written += written_by(op)
        if isinstance(op, CallOp) and any(map(is_memref, op.operand_types)):
            callee = _symbol(op, op.callee)
            if isinstance(callee, FuncOp) and not callee.is_declaration:
                if callee not in seen:
                    seen[callee] = []
                    seen[callee] = roots_written(callee, seen)
                written += [op.operands[x.index] for x in callee.args if x in seen[callee]]
    return list(dict.fromkeys(map(root_of, written)))


def out_parameters(function: FuncOp) -> dict[int, int]:
    """For each argument that upstream ops write, the number of the result that shows it.

    One that the function does not return comes after its results.
    """
    end = function.get_return_op()
    if end is None or not any(map(is_memref, function.function_type.inputs)):
        return {}
    written, results = roots_written(function), list(map(uncast, end.operands))
    arguments = [argument for argument in function.args if argument in written]
    results += [argument for argument in arguments if argument not in results]
    return {argument.index: results.index(argument) for argument in arguments}


def uncast(value: SSAValue) -> SSAValue:
    while isinstance(value.owner, Operation) and value.owner.name in ("memref.cast", "tensor.cast"):
        value = value.owner.operands[0]
    return value


def value_of_global(op: Operation) -> Attribute:
    """For a `memref.get_global`."""
    found = _symbol(op, name := cast(SymbolRefAttr, op.properties["name"]))
    if found is None or found.name != "memref.global" or found.properties["type"] != op.results[0].type:
        raise VerifyException(f"reads {name}, which is not a global of this module with its type")
    return found.properties["initial_value"]
