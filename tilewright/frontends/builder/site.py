"""The place in a function at which the builder writes, and the line of Python on whose behalf."""

import functools
import inspect
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import FrameType

from xdsl.dialects.builtin import FileLineColLoc, IntAttr, StringAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.scalar import ELEMENT_TYPES
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import IndexWriter, is_host
from tilewright.errors import Error, Location
from tilewright.lowering.linalg_to_tix.body import Body
from tilewright.lowering.linalg_to_tix.host import Host
from tilewright.lowering.linalg_to_tix.overflow import OverflowChecks
from tilewright.passes.analysis.walks import defining_block

_OUR_FOLDERS = os.path.dirname(__file__), os.path.dirname(inspect.getfile(Body))
"""The caller is the first frame outside these. `Body` calls back into the builder."""


@functools.lru_cache(maxsize=4096)
def _attribute(location: Location) -> FileLineColLoc:
    return FileLineColLoc(StringAttr(location.file), IntAttr(location.line), IntAttr(location.column))


class _InnerHost(Host):
    """In a loop or a branch, which may not run. So its checks teach nothing, and its sizes stand outside."""

    def __init__(self, outer: Host, block: Block) -> None:
        super().__init__(outer.function, outer.prologue.at_start(block))
        self.analysis, self._outer, self._block = outer.analysis, outer, block
        self._write_here = IndexWriter(self.analysis, self.prologue)
        self.write, self.overflow = self._write, OverflowChecks(self._write_here, outer.function.args)

    def _write(self, value: Expr | int) -> SSAValue:
        sources = (atom.source for atom in Expr.of(value).variables)
        varies = any(isinstance(x, SSAValue) and defining_block(x) is self._block for x in sources)
        return self._write_here(value) if varies else self._outer.write(value)

    def assume(self, condition: SSAValue, holds: bool = True) -> None:
        pass


class Site:
    def __init__(self, name: str, position: Location | None) -> None:
        self.stated: Location | None = None
        """What `Function.located` puts in place of the caller's line."""
        self.op = FuncOp(name, ([], []))
        self.op.location = _attribute(position or self.location())
        self.entry = self.op.body.block
        self.end: Operation = ReturnOp()
        self.entry.add_op(self.end)
        self.host = Host(self.op, Builder.ahead_of(self.end))
        self.analysis = self.host.analysis
        self.body: Body | None = None
        """`None` outside kernels."""
        self.is_finished = False

    def location(self) -> Location:
        if self.stated is not None:
            return self.stated
        frame: FrameType = sys._getframe(1)
        while frame.f_back is not None and frame.f_code.co_filename.startswith(_OUR_FOLDERS):
            frame = frame.f_back
        return Location(frame.f_code.co_filename, frame.f_lineno, 1)

    def error(self, message: str) -> Error:
        return Error(message, self.location())

    def verify(self, check: Callable[[], None]) -> None:
        """Runs a verifier, and puts its complaint at the caller's line."""
        try:
            check()
        except VerifyException as error:
            raise self.error(str(error)) from None

    def is_certain(self, condition: SSAValue) -> bool:
        return bool(self.analysis.decide(condition, self.body.facts if self.body else ()))

    @property
    def block(self) -> Block:
        return self.host.prologue.block if self.body is None else self.body.build.block

    def builder(self) -> Builder:
        """Writes here, with the caller's location."""
        if self.is_finished:
            raise self.error("the function is already finished")
        self.end.location = _attribute(self.location())
        self.host.start(self.end, "a kernel")
        if self.body is None:
            return self.host.prologue
        self.body.build.location = self.end.location
        return self.body.build

    def inside_kernel(self, what: str) -> Body:
        if self.body is None:
            raise self.error(f"{what} needs a kernel around it, such as the body of compute")
        self.builder()
        return self.body

    def outside_kernels(self, what: str) -> Host:
        if self.body is not None:
            raise self.error(f"{what} cannot be used inside a kernel")
        self.builder()
        return self.host

    @contextmanager
    def within(self, body: Body) -> Iterator[None]:
        outer, self.body = self.body, body
        try:
            yield
        finally:
            self.body = outer

    @contextmanager
    def in_host_region(self, block: Block, end: Operation) -> Iterator[None]:
        """Builds host code in an empty block, ahead of its terminator `end`."""
        outer = self.host, self.end
        block.add_op(end)
        self.host, self.end = _InnerHost(self.host, block), end
        try:
            yield
        finally:
            self.host.close()
            self.host, self.end = outer

    def write(self, value: Expr) -> SSAValue:
        return self.host.write(value) if self.body is None or is_host(value) else self.body.index(value)

    def innermost(self, blocks: Sequence[Block]) -> Block:
        """Of blocks that must all be around this place, the deepest."""
        missing, found = set(blocks), None
        block: Block | None = self.block
        while missing and block is not None:
            if block in missing:
                missing.remove(block)
                found = found or block
            block = block.parent_block()
        if missing:
            raise self.error("a value is used outside the body or the function that made it")
        return found or self.entry

    def element_type(self, dtype: str) -> Attribute:
        if dtype not in ELEMENT_TYPES:
            raise self.error(f"unknown dtype {dtype!r}: expected one of {', '.join(ELEMENT_TYPES)}")
        return ELEMENT_TYPES[dtype]
