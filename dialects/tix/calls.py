"""The call of a function that several layers of a model share."""

from collections.abc import Sequence, Set
from typing import cast

from xdsl.dialects.builtin import MemRefType, SymbolRefAttr, TensorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    base,
    irdl_op_definition,
    prop_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import EffectInstance, MemoryEffect, MemoryEffectKind

from tilewright.dialects.common.buffers import shape_of
from tilewright.dialects.common.effects import MayFail
from tilewright.dialects.common.nodes import OwnOp, walk
from tilewright.dialects.common.syntax import require, require_types


class _ReadsAndWrites(MemoryEffect):
    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance]:
        call = cast(CallOp, op)
        reads = {EffectInstance(MemoryEffectKind.READ, buffer) for buffer in call.arguments}
        return reads | {EffectInstance(MemoryEffectKind.WRITE, buffer) for buffer in call.destinations}


@irdl_op_definition
class CallOp(OwnOp):
    """Runs a private function that stays one through lowering. All shapes are static, and calls do not nest.

    On buffers the function only reads its arguments. The allocations that it returns are the call's `outs`.

        %y = tix.call @layer(%x, %w : tensor<4x8xf32>, tensor<8x8xf32>) -> tensor<4x8xf32>
        tix.call @layer(%x, %w : memref<4x8xf32>, memref<8x8xf32>) outs(%y : memref<4x8xf32>)
    """

    name = "tix.call"
    callee = prop_def(SymbolRefAttr)
    arguments = var_operand_def(base(TensorType) | base(MemRefType))
    destinations = var_operand_def(MemRefType)
    values = var_result_def(TensorType)
    traits = traits_def(_ReadsAndWrites(), MayFail())
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = (
        "$callee `(` ($arguments^ `:` type($arguments))? `)`"
        " (`outs` `(` $destinations^ `:` type($destinations) `)`)? attr-dict (`->` type($values)^)?"
    )

    def __init__(
        self, callee: FuncOp, arguments: Sequence[SSAValue], destinations: Sequence[SSAValue] = ()
    ) -> None:
        super().__init__(
            operands=[arguments, destinations],
            result_types=[() if destinations else callee.function_type.outputs.data],
            properties={"callee": SymbolRefAttr(callee.sym_name)},
        )

    def verify_(self) -> None:
        types = (*self.operand_types, *self.result_types)
        require(bool(self.destinations) != bool(self.results), "expected either results or outs")
        require(len(set(map(type, types))) == 1, "expected only tensors or only memrefs")
        require(all(None not in shape_of(type_) for type_ in types), "expected static shapes")
        is_apart = len({*self.destinations, *self.arguments}) == len(self.destinations) + len(
            {*self.arguments}
        )
        require(is_apart, "expected outs that differ from each other and from the arguments")

    def verify_against(self, callee: FuncOp) -> None:
        signature = callee.function_type
        require_types("arguments", self.arguments.types, signature.inputs.data)
        require_types("results", self.destinations.types or self.result_types, signature.outputs.data)


def verify_callee(callee: FuncOp) -> None:
    is_private = callee.sym_visibility is not None and callee.sym_visibility.data == "private"
    require(is_private and len(callee.body.blocks) == 1, "expected a private function of one block to call")
    require(not any(op.name.endswith(".call") for op in walk(callee)), "expected a callee without calls")
    last = callee.body.block.last_op
    buffers = [value for value in last.operands if isinstance(value.type, MemRefType)] if last else []
    owners = {value.owner for value in buffers if getattr(value.owner, "name", None) == "tix.alloc"}
    require(len(owners) == len(buffers), "expected a callee that returns allocations of their own")
