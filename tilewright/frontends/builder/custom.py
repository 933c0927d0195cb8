"""Ops whose decompositions are written with the builder."""

from typing import Any

from xdsl.context import Context
from xdsl.dialects.func import FuncOp

from tilewright.diagnostics import error_at
from tilewright.dialects.common.custom import CustomOp
from tilewright.frontends.builder.function import Function
from tilewright.frontends.builder.values import Scalar
from tilewright.passes.analysis.walks import functions
from tilewright.passes.common.decompose import Decompose
from tilewright.passes.common.widen import Widen
from tilewright.plugged import blaming


class Elementwise(CustomOp):
    """The base of an elementwise op of your dialect. Define `meaning`, and `decompose` or `text`.

    %y = toy.scale %x {factor = 2.0 : f32} : (f32) -> f32
    """

    def decompose(self, f: Function, *operands: Any) -> Scalar:
        """The result from the builder's Scalars. It runs inside a kernel of `f`."""
        raise NotImplementedError

    def decomposition(self) -> FuncOp | None:
        if type(self).decompose is Elementwise.decompose:
            return None
        f, (*dtypes, wanted) = Function(), self.dtypes
        arguments = [f.tensor(dtype, []) for dtype in dtypes]
        with blaming(f"the decomposition of '{self.name}' failed", self.decompose):
            result = f.compute([], lambda: self.decompose(f, *(x[()] for x in arguments)))
        if result.dtype != wanted:
            raise error_at(
                self, f"expected the decomposition of '{self.name}' to give {wanted}, found {result.dtype}"
            )
        module = f.finish(result)
        # In `lower`, these have run by now.
        for pass_ in (Widen(), Decompose()):
            pass_.apply(Context(), module)
        return functions(module)[0]
