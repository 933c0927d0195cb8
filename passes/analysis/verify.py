"""The verifier: each op's own checks, plus terminators, calls and SSA dominance, in linear time.

`Operation.verify` skips dominance, looks up each callee by a scan, and reports no location.
"""

from collections.abc import Hashable
from functools import cache

from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Block, ErasedSSAValue, Operation, Region, SSAValue
from xdsl.irdl.dominance import DominanceInfo
from xdsl.traits import IsTerminator, NoTerminator
from xdsl.utils.exceptions import VerifyException

from tilewright.diagnostics import error_at
from tilewright.dialects import tix
from tilewright.dialects.common.boundary import verify_elements
from tilewright.dialects.common.donation import verify_donations
from tilewright.dialects.common.nodes import blocks_of, key_of, operands_of, ops_of
from tilewright.dialects.common.schedules import verify_schedule
from tilewright.dialects.common.structure import KERNELS, verify_structure
from tilewright.dialects.common.type_checks import verify_type
from tilewright.dialects.tix.calls import callee_of, verify_callee
from tilewright.dialects.upstream.attributes import verify_attributes
from tilewright.dialects.upstream.mending import type_list
from tilewright.errors import Error
from tilewright.passes.analysis.lifetimes import verify_memory_plan

# Ops that are valid or not by their types and attributes alone, so that each such form is checked once.
_SELF_CONTAINED = ("arith.", "math.", "tensor.empty", "tensor.collapse_shape", "tensor.expand_shape")


def verify(module: ModuleOp) -> None:
    """Raises an Error, at the op's location, for the first op that is not valid."""
    _Verifier().verify_op(module)


def _invalid(op: Operation, problem: str) -> Error:
    if getattr(parent := op.parent_op(), "HAS_IMPLIED_BODY", False) and parent is not None:
        return error_at(
            parent, f"'{parent.name}' op does not take operands of {type_list(parent.operand_types)}"
        )
    return error_at(op, f"'{op.name}' op {problem}")


@cache
def _is_terminator(op_type: type[Operation]) -> bool:
    return op_type.has_trait(IsTerminator, value_if_unregistered=False)


def _values_of(block: Block) -> list[SSAValue]:
    return [*block.args, *(result for op in block.ops for result in op.results)]


class _Verifier:
    def __init__(self) -> None:
        self._visible: set[SSAValue] = set()
        self._functions: dict[StringAttr, FuncOp] = {}
        self._kernel: str | None = None
        self._shared: set[FuncOp] = set()
        self._valid_forms: set[Hashable] = set()

    def verify_op(self, op: Operation) -> None:
        for number, operand in enumerate(operands_of(op)):
            if operand not in self._visible:
                problem = (
                    "was erased" if isinstance(operand, ErasedSSAValue) else "does not dominate this use"
                )
                raise _invalid(op, f"operand #{number} {problem}")
        if not op.regions and op.name.startswith(_SELF_CONTAINED):
            values = (*operands_of(op), *op.results)
            parts = (*(value.type for value in values), *op.properties.values(), *op.attributes.values())
            form = (
                type(op),
                self._kernel,
                len(op.results),
                *op.properties,
                *op.attributes,
                *map(key_of, parts),
            )
            if form not in self._valid_forms:
                self._verify_anew(op)
                self._valid_forms.add(form)
        else:
            self._verify_anew(op)

    def _verify_anew(self, op: Operation) -> None:
        outer = self._functions, self._kernel
        if op.name in KERNELS:
            self._kernel = op.name
        if isinstance(op, ModuleOp):
            ops = (inner for block in blocks_of(op) for inner in block.ops)
            self._functions = {
                f.sym_name: f for f in ops if isinstance(f, FuncOp) and "sym_name" in f.properties
            }
        for region in op.regions:
            self._verify_region(op, region)
        self._functions, self._kernel = outer
        try:
            for value in (*op.results, *(a for block in blocks_of(op) for a in block.args)):
                verify_type(value.type)
            verify_attributes(op)
            verify_schedule(op)
            if isinstance(op, CallOp):
                self._verify_call(op)
            else:
                op.verify_()
            if isinstance(op, tix.Invocation) and callee_of(op) is not None:
                self._verify_shared(op)
            if isinstance(op, FuncOp):
                verify_elements(op)
                verify_donations(op)
                for block in op.body.blocks:
                    verify_memory_plan(block)
            verify_structure(op, self._kernel)
        except VerifyException as error:
            raise _invalid(op, " ".join(str(error).split())) from None
        except (AssertionError, AttributeError, LookupError, TypeError, ValueError) as error:
            # Verifiers read parts of the op, and of its parent, that are not yet known to be well-formed.
            raise _invalid(op, f"is malformed, or sits in a malformed op ({error!r})") from error

    def _verify_region(self, parent: Operation, region: Region) -> None:
        blocks = list(region.blocks)
        if len(blocks) == 1:
            self._verify_block(parent, blocks[0], needs_terminator=not parent.has_trait(NoTerminator))
            return
        dominance = DominanceInfo(region)
        for block in blocks:
            dominators = [other for other in blocks if dominance.strictly_dominates(other, block)]
            inherited = [value for other in dominators for value in _values_of(other)]
            self._visible.update(inherited)
            self._verify_block(parent, block, needs_terminator=True)
            self._visible.difference_update(inherited)

    def _verify_block(self, parent: Operation, block: Block, needs_terminator: bool) -> None:
        last = block.last_op
        if needs_terminator and (last is None or not last.has_trait(IsTerminator)):
            raise _invalid(parent, "has a block that does not end in a terminator")
        self._visible.update(block.args)
        for op in ops_of(block):
            if op is not last and (op.successors or _is_terminator(type(op))):
                raise _invalid(op, "must be the last op in its block")
            if op is last and any(successor.parent is not block.parent for successor in op.successors):
                raise _invalid(op, "branches to a block of another region")
            self.verify_op(op)
            self._visible.update(op.results)
        self._visible.difference_update(_values_of(block))

    def _verify_shared(self, call: tix.Invocation) -> None:
        call.verify_against(function := self._callee(call))
        if function not in self._shared:
            verify_callee(function)
            self._shared.add(function)

    def _callee(self, call: Operation) -> FuncOp:
        callee = callee_of(call) or call.properties.get("callee")
        if not isinstance(callee, SymbolRefAttr) or callee.nested_references.data or call.regions:
            raise VerifyException("expected the name of a function as 'callee', and no region")
        function = self._functions.get(callee.root_reference)
        if function is None:
            raise VerifyException(f"calls {callee}, which is not a function of this module")
        return function

    def _verify_call(self, call: CallOp) -> None:
        signature, callee = self._callee(call).function_type, call.callee
        if (tuple(call.operand_types), tuple(call.result_types)) != (
            signature.inputs.data,
            signature.outputs.data,
        ):
            found = f"{type_list(call.operand_types)} -> {type_list(call.result_types)}"
            raise VerifyException(f"calls {callee} of type {signature} as {found}")
