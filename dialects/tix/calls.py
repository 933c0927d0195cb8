"""Calls in host code: of a function that layers share, and of a library."""

import re
from collections.abc import Sequence, Set
from typing import cast

from xdsl.dialects.builtin import IndexType, MemRefType, StringAttr, SymbolRefAttr, TensorType, UnitAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    base,
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import EffectInstance, MemoryEffect, MemoryEffectKind

from tilewright.dialects.common.buffers import is_buffer, layout_of, shape_of
from tilewright.dialects.common.donation import donations
from tilewright.dialects.common.effects import MayFail
from tilewright.dialects.common.nodes import OwnOp, walk
from tilewright.dialects.common.syntax import require, require_types

_OPERANDS = (
    "`(` ($arguments^ `:` type($arguments))? `)` (`outs` `(` $destinations^ `:` type($destinations) `)`)?"
)
_RESULTS = "attr-dict (`->` type($values)^)?"


class _ReadsAndWrites(MemoryEffect):
    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance]:
        buffers = [value for value in op.operands if isinstance(value.type, MemRefType)]
        outs = set(cast(Invocation, op).destinations)
        reads = {EffectInstance(MemoryEffectKind.READ, buffer) for buffer in buffers}
        return reads | {EffectInstance(MemoryEffectKind.WRITE, b) for b in buffers if b in outs}


class _HasAnyEffect(MemoryEffect):
    @classmethod
    def get_effects(cls, op: Operation) -> None:
        return None


class Invocation(OwnOp):
    """It only reads its `arguments`. On tensors, each result is what becomes of one of the `destinations`."""

    arguments = var_operand_def(base(TensorType) | base(MemRefType) | base(IndexType))
    destinations = var_operand_def(base(TensorType) | base(MemRefType))
    values = var_result_def(TensorType)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def verify_(self) -> None:
        kinds = {type(type_) for type_ in (*self.operand_types, *self.result_types) if is_buffer(type_)}
        require(len(kinds) <= 1, "expected only tensors or only memrefs")
        outs = self.destinations
        require(all(layout_of(type_) is None for type_ in outs.types), "expected row-major outs")
        if MemRefType in kinds:
            is_apart = len({*outs, *self.arguments}) == len(outs) + len({*self.arguments})
            require(is_apart, "expected outs that differ from each other and from the arguments")
        elif outs:
            require_types("results", self.result_types, outs.types)

    def verify_against(self, callee: FuncOp) -> None:
        signature, donated = callee.function_type, donations(callee)
        require(
            bool(self.destinations) or not donated, "expected outs, since the callee has donated arguments"
        )
        require_types("results", self.destinations.types or self.result_types, signature.outputs.data)
        read = [type_ for number, type_ in enumerate(signature.inputs) if number not in donated]
        require_types("arguments", self.arguments.types, read)

    def passed_to(self, callee: FuncOp) -> list[SSAValue]:
        """A value for each of its arguments. A donated one is among the outs."""
        donated, read = donations(callee), iter(self.arguments)
        return [
            self.destinations[donated[n]] if n in donated else next(read) for n in range(len(callee.args))
        ]


def _results_for(destinations: Sequence[SSAValue]) -> list[Attribute]:
    return [value.type for value in destinations if isinstance(value.type, TensorType)]


@irdl_op_definition
class CallOp(Invocation):
    """Runs a private function that stays one through lowering. Calls do not nest.

    Each result has one of the `outs`: what the callee takes as the donated argument for it, or else an
    empty tensor or a buffer of its sizes. On tensors, a call whose results are static and new needs none.

        %y = tix.call @layer(%x, %w : tensor<4x8xf32>, tensor<8x8xf32>) -> tensor<4x8xf32>
        %y = tix.call @rows(%x, %n : tensor<?xf32>, index) outs(%e : tensor<?xf32>) -> tensor<?xf32>
        tix.call @layer(%x, %w : memref<4x8xf32>, memref<8x8xf32>) outs(%y : memref<4x8xf32>)
    """

    name = "tix.call"
    callee = prop_def(SymbolRefAttr)
    traits = traits_def(_ReadsAndWrites(), MayFail())
    assembly_format = f"$callee {_OPERANDS} {_RESULTS}"

    def __init__(
        self, callee: FuncOp, arguments: Sequence[SSAValue], destinations: Sequence[SSAValue] = ()
    ) -> None:
        super().__init__(
            operands=[arguments, destinations],
            result_types=[_results_for(destinations) if destinations else callee.function_type.outputs.data],
            properties={"callee": SymbolRefAttr(callee.sym_name)},
        )

    def verify_(self) -> None:
        super().verify_()
        is_static = all(None not in shape_of(type_) for type_ in self.result_types)
        require(is_static or bool(self.destinations), "expected outs for results with dynamic sizes")


@irdl_op_definition
class LibraryOp(Invocation):
    """Runs a routine that the caller of `tilewright.compile` supplies. It is never moved, merged or removed.

    The routine fills the `outs` that are empty, and updates the others. `own` names a function that computes
    the same and is called like that of a `tix.call`. The interpreter and standalone output use it.

    - `allocates`: the routine would rather give the memory of the empty outs itself.
    - `retains`: it may keep its operands, so nothing else ever takes their memory.

    ```
    %y = tix.library "gemm"(%x, %w : tensor<4x8xf32>, tensor<8x8xf32>) outs(%e : tensor<4x8xf32>)
        own @product -> tensor<4x8xf32>
    ```
    """

    name = "tix.library"
    routine = prop_def(StringAttr)
    own = opt_prop_def(SymbolRefAttr)
    allocates = opt_prop_def(UnitAttr)
    retains = opt_prop_def(UnitAttr)
    traits = traits_def(_HasAnyEffect())
    assembly_format = (
        f"$routine `` {_OPERANDS} (`allocates` $allocates^)? (`retains` $retains^)? (`own` $own^)? {_RESULTS}"
    )

    def __init__(
        self,
        routine: str,
        arguments: Sequence[SSAValue],
        destinations: Sequence[SSAValue],
        own: SymbolRefAttr | None = None,
        allocates: bool = False,
        retains: bool = False,
    ) -> None:
        marks = {"allocates": allocates, "retains": retains}
        super().__init__(
            operands=[arguments, destinations],
            result_types=[_results_for(destinations)],
            properties={"routine": StringAttr(routine), "own": own}
            | {mark: UnitAttr() for mark, holds in marks.items() if holds},
        )

    def verify_(self) -> None:
        super().verify_()
        require(bool(self.destinations) or not self.results, "expected one of the outs for each result")
        is_name = re.fullmatch(r"[A-Za-z]\w*", self.routine.data, re.ASCII) is not None
        require(
            is_name, f"expected a letter and then letters, digits or _ as the routine, found {self.routine}"
        )
        is_outermost = isinstance(self.parent_op(), FuncOp)
        require(is_outermost or self.retains is None, "expected no loop or branch around a call that retains")
        # Such a value lies in one of several buffers, which take turns.
        is_carried = any(getattr(value.owner, "name", "").startswith("scf.") for value in self.operands)
        problem = "expected a call that retains to take no result of a loop or a branch"
        require(self.retains is None or not is_carried, problem)


def callee_of(op: Operation) -> SymbolRefAttr | None:
    """The function that a `tix.call` runs, or that can stand for a `tix.library`."""
    return op.callee if isinstance(op, CallOp) else op.own if isinstance(op, LibraryOp) else None


def verify_callee(callee: FuncOp) -> None:
    is_private = callee.sym_visibility is not None and callee.sym_visibility.data == "private"
    require(is_private and len(callee.body.blocks) == 1, "expected a private function of one block to call")
    calls = (op.name.endswith(".call") or isinstance(op, LibraryOp) for op in walk(callee))
    require(not any(calls), "expected a callee without calls")
    last, in_place = callee.body.block.last_op, set(donations(callee).values())
    new = [value for number, value in enumerate(last.operands) if number not in in_place] if last else []
    buffers = [value for value in new if isinstance(value.type, MemRefType)]
    owners = {value.owner for value in buffers if getattr(value.owner, "name", None) == "tix.alloc"}
    require(len(owners) == len(buffers), "expected a callee that returns allocations of their own")
