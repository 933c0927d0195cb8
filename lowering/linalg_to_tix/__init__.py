"""From upstream `linalg` and `tensor` to `tix`."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import FunctionType, MemRefType, ModuleOp, TensorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.diagnostics import error_at
from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.boundary import outer_name
from tilewright.dialects.common.buffers import is_buffer, tensor_type
from tilewright.dialects.common.control import Control
from tilewright.dialects.common.custom import CustomOp
from tilewright.dialects.common.nodes import walk
from tilewright.dialects.common.scalar import ELEMENT_TYPES, element_type, function_of, index, integer_of
from tilewright.dialects.common.structure import OUR_DIALECTS
from tilewright.dialects.upstream import op_class
from tilewright.dialects.upstream.structured import as_structured
from tilewright.dialects.upstream.views import is_on_memrefs
from tilewright.lowering.linalg_to_tix.admission import admit
from tilewright.lowering.linalg_to_tix.body import Body, apply_affine_op, dimension, unsupported
from tilewright.lowering.linalg_to_tix.control import convert_control, stays_on_host
from tilewright.lowering.linalg_to_tix.host import Host
from tilewright.lowering.linalg_to_tix.kernels import can_be_returned, copy_like, make_kernel
from tilewright.lowering.linalg_to_tix.rank_zero import unwrap_scalars
from tilewright.lowering.linalg_to_tix.structured import convert_structured
from tilewright.lowering.linalg_to_tix.tensor_ops import convert_tensor_op
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import host_ops, inputs_of
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.foralls import replace_foralls
from tilewright.passes.edits.rewriting import erase, move, replace


@dataclass(frozen=True)
class LinalgToTix(ModulePass):
    """Turns each `linalg` and `tensor` op into one `tix.kernel`.

    - A reduction with an associative body, argmax included => `tix.reduce`; any other => `scf.for`.
    - Reshapes, slices, pads and concatenations => kernels that only compute indices.
    - `linalg.softmax` => its five steps; `pack`, `unpack`, `tensor.gather` => kernels that compute indices.
    - `scf.forall` => `scf.for`. A tensor of rank 0 inside a body => its scalar.
    - An `scf.for` in a kernel, whose step may be 0 or make its counter wrap => a check, and a count of trips.
    - Size arithmetic and its checks => host code ahead of all kernels. Asserted sizes count as equal.
    - An index that is not proved in range => a host check if it is linear in the loops, else `tix.check`,
      which absorbs the exporter's asserts on it.
    - A size that may overflow 64 bits, or a tensor that may have over 2^47 elements => a host check.
    - Scalar results, and scalar arguments other than `index` => tensors of rank 0.
    - `scf.for`, `scf.while` and `scf.if` on tensors => the same in host code, with their checks inside them.
      They carry floats and scalars from data as tensors of rank 0, and read bounds and conditions with
      `tix.load`. An insertion into a carried tensor => a kernel over the inserted part alone.
    """

    name = "linalg-to-tix"
    contract = Contract(Stage.UPSTREAM, Stage.TENSORS, ("inline",), brings_source_ops=True)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in op.ops:
            if not isinstance(function, FuncOp):
                raise error_at(function, f"expected only functions in the module, found '{function.name}'")
            if len(function.body.blocks) > 1:
                raise error_at(function, "functions with several blocks are not supported")
            for inner in filter(is_on_memrefs, walk(function)):
                raise error_at(inner, f"'{inner.name}' is on memrefs: run memrefs-to-tensors first")
            if function.is_declaration:
                continue
            if not _is_converted(function):
                _convert_function(function)
            admit(function)


def _is_converted(function: FuncOp) -> bool:
    ops = host_ops(function.body.block)
    types = [type_ for op in ops for type_ in op.result_types]
    if any(isinstance(type_, MemRefType) for type_ in (*function.function_type.inputs, *types)):
        return not any(op.name.startswith("linalg.") for op in ops)
    on_tensors = [op.name for op in ops[:-1] if any(map(is_buffer, (*op.operand_types, *op.result_types)))]
    computing = [name for name in on_tensors if not name.startswith("scf.")]
    boxed = all(map(is_buffer, ops[-1].operand_types))
    return boxed and bool(computing) and all(name.startswith(OUR_DIALECTS) for name in computing)


def _require_supported(op: Operation, types: Sequence[Attribute]) -> None:
    for type_ in types:
        element = element_type(type_) if isinstance(type_, TensorType) else type_
        if outer_name(element):
            raise error_at(op, f"type {type_} is not one of tix: run hold-as-bits first")
        if element not in ELEMENT_TYPES.values():
            expected = ", ".join(ELEMENT_TYPES)
            raise error_at(
                op, f"type {type_} is not supported; expected scalars or ranked tensors of {expected}"
            )


def _convert_function(function: FuncOp) -> None:
    body = function.body.block
    replace_foralls(function)
    for op in walk(function):
        if op.regions and op.name.startswith(("linalg.", "tensor.")) and op.parent is not None:
            unwrap_scalars(op)
    *ops, returned = body.ops
    host = Host(function, Builder.ahead_of([*ops, returned][0]))
    _require_supported(function, body.arg_types)
    scalars = [argument for argument in body.args if argument.type != index and not is_buffer(argument.type)]
    for argument in scalars:
        host.boxes[argument] = body.insert_arg(tensor_type(argument.type, ()), argument.index)
    _convert_ops(host, ops)
    host.start(returned)
    for position, value in enumerate(returned.operands):
        if not can_be_returned(value, returned.operands[:position]):
            returned.operands[position] = copy_like(host, value, value)
    host.close()
    remove_dead_code(body)
    for argument in scalars:
        body.erase_arg(argument)
    function.function_type = FunctionType.from_lists(body.arg_types, returned.operand_types)


def _convert_ops(host: Host, ops: Sequence[Operation]) -> None:
    for op in ops:
        _convert_op(host, op)


def _convert_op(host: Host, op: Operation) -> None:
    host.start(op)
    _require_supported(op, op.result_types)
    if op.name.startswith("tix.") and (op.regions or any(map(is_buffer, op.result_types))):
        if any(value in host.boxes for value in inputs_of(op)):
            raise error_at(op, "a tix kernel cannot capture a scalar read from a tensor; load it inside")
    elif isinstance(op, tix.LoadOp):
        op.operands = [op.source, *map(host.fetch, op.indices)]
        host.continue_after(op)
    elif isinstance(op, Control) and stays_on_host(op):
        convert_control(host, op, _convert_ops)
    elif (structured := as_structured(op)) is not None:
        replace(op, convert_structured(host, structured))
    elif op.name == "scf.if":
        _convert_branches(host, op)
    elif op.regions and any(map(is_buffer, op.result_types)) and not op.name.startswith("tensor."):
        raise unsupported(op, "on tensors")
    elif any(map(is_buffer, op.result_types)):
        replace(op, [convert_tensor_op(host, op)])
    else:
        _convert_scalar(host, op)


def _convert_scalar(host: Host, op: Operation) -> None:
    on_host = not isinstance(op, CustomOp) and not any(value in host.boxes for value in op.operands)
    if op.name == "tensor.dim":
        replace(op, [host.write(dimension(host, op))])
    elif op.name == "tensor.extract" and (element := _known_element(host, op)) is not None:
        replace(op, [element])
    elif on_host and op.name.startswith("affine.") and op.results:
        replace(op, [apply_affine_op(host.prologue, op, op.operands)])
    elif on_host and op.name == "cf.assert" and not host.guards:
        if host.analysis.decide(op.operands[0]):
            erase(op)
        else:
            move([op], host.prologue)
            host.assume(op.operands[0])
    elif on_host and (function_of(op) or op.name in ("arith.constant", "tix.dim", "tix.stride")):
        move([op], host.prologue)
    else:
        _box(host, op)


def _known_element(host: Host, op: Operation) -> SSAValue | None:
    elements = host.elements.get(op.operands[0], ())
    position = integer_of(op.operands[1]) if len(op.operands) == 2 else None
    return elements[position] if position is not None and 0 <= position < len(elements) else None


def _box(host: Host, op: Operation) -> None:
    """Computes scalars that depend on tensor contents in a kernel, since the host may not see them."""

    def compute(body: Body, _: list[SSAValue]) -> list[SSAValue]:
        body.convert([op])
        return [body.value(result) for result in op.results]

    boxes = make_kernel(host, [tensor_type(type_, ()) for type_ in op.result_types], [], compute)
    host.boxes.update(zip(op.results, boxes, strict=True))
    # The results live on only as keys of `boxes`.
    erase(op)


def _convert_branches(host: Host, op: Operation) -> None:
    """Computes the scalars of both sides, each under its guard, and then picks the results."""
    condition, sides = op.operands[0], []
    for region, holds in zip(op.regions, (True, False), strict=True):
        host.guards.append((condition, holds))
        for block in region.blocks:
            *ops, last = block.ops
            move(ops, host.prologue.before(op))
            _convert_ops(host, ops)
            sides.append(list(last.operands))
        host.guards.pop()
    selects = [
        op_class("arith.select").create(operands=[condition, *pair], result_types=[type_])
        for type_, *pair in zip(op.result_types, *sides, strict=True)
    ]
    replace(op, [host.prologue.before(op).insert(select).results[0] for select in selects])
    _convert_ops(host, selects)
