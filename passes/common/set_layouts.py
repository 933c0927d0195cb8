"""Argument layouts other than row-major."""

import re
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import FunctionType, ModuleOp, TensorType
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from tilewright.diagnostics import error_at
from tilewright.dialects import tix
from tilewright.dialects.common.buffers import shape_of, tensor_type
from tilewright.dialects.common.scalar import element_type
from tilewright.entry_points import shared_functions
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import functions, host_ops
from tilewright.passes.edits.copies import copy_of
from tilewright.passes.edits.host_code import holder_in
from tilewright.passes.edits.rewriting import builder_for

_STRIDES = re.compile(r"(\d+|d)(x(\d+|d))*")


def _takes_any_layout(op: Operation) -> bool:
    return isinstance(op, tix.DimOp | tix.LoadOp) or op.name == "tensor.extract"


@dataclass(frozen=True)
class SetLayouts(ModulePass):
    """Records the strides of the arguments in their types, so that kernels read them where they lie.

    - With `strides=1x4`: `%x: tensor<4x8xf32>` => `%x: tensor<4x8xf32, strided<[1, 4]>>`

    Options:
    - `strides`: one entry per argument. It is empty for row-major, or the strides in elements joined by `x`,
      with `d` for one that is passed at run time.
    """

    name = "set-layouts"
    contract = Contract(Stage.ANY, brings_source_ops=True)
    strides: tuple[str, ...] = ()

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        shared = shared_functions(op).values()
        for function in (f for f in functions(op) if any(self.strides) and f not in shared):
            body = function.body.block
            if len(self.strides) != len(body.args):
                raise error_at(function, f"expected {len(body.args)} layouts, found {len(self.strides)}")
            for argument, text in [pair for pair in zip(body.args, self.strides, strict=True) if pair[1]]:
                type_, parts = argument.type, text.split("x")
                if (
                    not isinstance(type_, TensorType)
                    or not _STRIDES.fullmatch(text)
                    or len(parts) != len(shape_of(type_))
                ):
                    raise error_at(
                        function, f"the strides '{text}' do not fit argument {argument.index}, a {type_}"
                    )
                # Loads take any layout; other users keep the type that they expect.
                others = {use.operation for use in argument.uses if not _takes_any_layout(use.operation)}
                for user in [user for user in host_ops(body) if user in others]:
                    copy = copy_of(argument, builder_for(function).before(holder_in(body, user)))
                    user.operands = [copy if operand is argument else operand for operand in user.operands]
                layout = tuple(None if part == "d" else int(part) for part in parts)
                Rewriter.replace_value_with_new_type(
                    argument, tensor_type(element_type(type_), shape_of(type_), layout)
                )
            function.function_type = FunctionType.from_lists(
                body.arg_types, function.function_type.outputs.data
            )
