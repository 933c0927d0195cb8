"""The calls that a function under construction makes: of finished functions, and of libraries."""

import itertools
from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from tilewright.dialects import tix
from tilewright.dialects.common.donation import donations, set_donations
from tilewright.dialects.common.nodes import copy_of
from tilewright.dialects.common.syntax import require_types
from tilewright.dialects.index.analysis import IndexWriter
from tilewright.dialects.tix.calls import verify_callee
from tilewright.frontends.builder.control import undone_on_error
from tilewright.frontends.builder.site import Site
from tilewright.frontends.builder.values import Size, Tensor, empty_tensor, expression_of, tensor_of
from tilewright.passes.analysis.walks import terminator
from tilewright.passes.edits.call_sizes import CalleeSizes

Out = Tensor | tuple[str, Sequence[Size]]


class Calls:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._callees: dict[ModuleOp, tuple[FuncOp, CalleeSizes]] = {}
        self._names = {site.op.sym_name.data}

    @property
    def functions(self) -> list[FuncOp]:
        return [function for function, _ in self._callees.values()]

    def call(self, module: ModuleOp, arguments: Sequence[Tensor | Size]) -> list[Tensor]:
        site = self._site
        host, passed = site.outside_kernels("call"), self._values(arguments)
        callee, sizes = self._callee(module)
        types = [value.type for value in passed]
        site.verify(lambda: require_types("arguments", types, callee.function_type.inputs.data))
        donated, outs = donations(callee), list[SSAValue]()
        homes = {result: passed[number] for number, result in donated.items()}
        for number, result in enumerate(terminator(callee.body.block).operands):
            if number in homes:
                outs.append(homes[number])
            elif sizes.follow_from_arguments(result):
                empty = tix.EmptyOp(
                    result.type, sizes.at_call(result, passed, IndexWriter(site.analysis, host.prologue))
                )
                outs.append(host.prologue.before(site.end).insert(empty).result)
            else:
                raise site.error(f"expected the sizes of result {number} to follow from the arguments")
        read = [value for number, value in enumerate(passed) if number not in donated]
        return self._insert(tix.CallOp(callee, read, outs), callee)

    def library(
        self,
        routine: str,
        arguments: Sequence[Tensor | Size],
        outs: Sequence[Out],
        own: ModuleOp | None,
        allocates: bool,
        retains: bool,
    ) -> list[Tensor]:
        self._site.outside_kernels("library")
        callee = None if own is None else self._callee(own)[0]
        name = None if callee is None else SymbolRefAttr(callee.sym_name)
        operands = self._values(arguments), list(map(self._out, outs))
        return self._insert(tix.LibraryOp(routine, *operands, name, allocates, retains), callee)

    def _values(self, arguments: Sequence[Tensor | Size]) -> list[SSAValue]:
        site = self._site
        return [
            tensor_of(site, x) if isinstance(x, Tensor) else site.write(expression_of(site, x))
            for x in arguments
        ]

    def _out(self, out: Out) -> SSAValue:
        site = self._site
        if isinstance(out, Tensor):
            return tensor_of(site, out)
        return empty_tensor(site, out[0], [expression_of(site, size) for size in out[1]])

    def _callee(self, module: ModuleOp) -> tuple[FuncOp, CalleeSizes]:
        functions = list(module.ops) if isinstance(module, ModuleOp) else []
        if len(functions) != 1 or not isinstance(functions[0], FuncOp):
            raise self._site.error("expected a module of one function, as finish() gives if that calls none")
        if module not in self._callees:
            function, stem = copy_of(functions[0], {}), functions[0].sym_name.data
            names = (f"{stem}_{number}" if number else stem for number in itertools.count())
            function.sym_name = StringAttr(next(name for name in names if name not in self._names))
            function.sym_visibility, function.res_attrs = StringAttr("private"), None
            function.arg_attrs, donated = None, donations(function)
            set_donations(function, donated)
            self._site.verify(lambda: verify_callee(function))
            self._names.add(function.sym_name.data)
            self._callees[module] = function, CalleeSizes(function)
        return self._callees[module]

    def _insert(self, op: tix.Invocation, callee: FuncOp | None) -> list[Tensor]:
        site = self._site
        with undone_on_error(site.host.prologue.before(site.end).insert(op)):
            site.verify(op.verify_)
            if callee is not None:
                site.verify(lambda: op.verify_against(callee))
        return [Tensor(site, result) for result in op.results]
