"""From the indices of a kernel's accesses to the blocks that Pallas hands to each program."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from tilewright.dialects import pallas, tile, tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.aliases import origins
from tilewright.dialects.index.algebra import Expr, product
from tilewright.dialects.index.analysis import IndexWriter, is_host
from tilewright.dialects.pallas import Axis
from tilewright.dialects.tile.builder import functions_with_kernels
from tilewright.dialects.tile.types import dims_of, joint_dims
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import ancestors, host_ops, is_inside
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.rewriting import replace
from tilewright.passes.tpu.tile_positions import Position, PositionAnalysis

Access = tile.LoadOp | tile.StoreOp


@dataclass(frozen=True)
class FormBlockSpecs(ModulePass):
    """Sends each access through a `pallas.ref`, which records the block that runs along each of its axes.

    A position is a range, a program's start or a loop counter. Runs ahead of `infer-masks`.

    - `x[%p, %i, %j]`, where each position covers its axis => `ref x[1 by 0, B0 by 1, B1]`.
    - `x[%start, %i]`, with the start of a tile => `ref x[B0 by 0, B1 by 1]`. The index stays a scalar.
    - `x[2 * %i + 1, 8 - %j]`, or an offset that is linear although the indices are not => a `pallas.view`
      with one axis per position, and then the same.
    - Any other scalar index, such as one read from data => the whole of that axis.
    - Everything else => the whole buffer, accessed by `elements`. So is a buffer that the kernel writes,
      unless all its accesses agree and each program has a block of its own.
    """

    name = "form-block-specs"
    contract = Contract(Stage.TILE)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function, kernels in functions_with_kernels(op):
            analysis = PositionAnalysis()
            analysis.learn_preconditions(function.body.block)
            builder, written = Builder.ahead_of(kernels[0]), set[SSAValue]()
            for step in host_ops(function.body.block):
                if isinstance(step, tile.KernelOp):
                    _KernelRefs(step, analysis, builder.before(step)).form(written)
                elif not isinstance(step, tix.DimOp | tix.StrideOp | pallas.ViewOp | pallas.RefOp):
                    # A buffer that is carried or yielded may be written under another name.
                    written.update(step.operands)
            remove_dead_code(function.body.block)


class _Run(NamedTuple):
    start: Expr
    terms: tuple[tuple[Position, Expr], ...]
    """Each position with its step, the longest step first."""


@dataclass(frozen=True)
class _Window:
    runs: tuple[_Run, ...]

    @property
    def positions(self) -> list[Position]:
        return [position for run in self.runs for position, _ in run.terms]

    @property
    def key(self) -> object:
        """Equal for windows that one reference can serve."""
        return tuple((run.start, *((p.axis, p.size, step) for p, step in run.terms)) for run in self.runs)


class _KernelRefs:
    def __init__(self, kernel: tile.KernelOp, analysis: PositionAnalysis, builder: Builder) -> None:
        self.kernel = kernel
        self.analysis = analysis
        self.builder = builder
        self.write = IndexWriter(analysis, builder)

    def form(self, written: set[SSAValue]) -> None:
        """`written` holds the buffers that earlier kernels have stored to, and gets this one's."""
        by_buffer: dict[SSAValue, list[Access]] = {}
        for access in pallas.accesses_in(self.kernel):
            if not isinstance(access.buffer.owner, pallas.RefOp):
                by_buffer.setdefault(access.buffer, []).append(access)
        outputs = (ref for ref in pallas.refs_of(self.kernel) if ref.mode.data != "read")
        written.update(origin for ref in outputs for origin in origins(ref.buffer))
        for buffer, accesses in by_buffer.items():
            windows = {access: self._window(access) for access in accesses}
            groups: dict[object, dict[Access, _Window | None]] = {}
            for access, window in windows.items():
                groups.setdefault(window and window.key, {})[access] = window
            if not any(isinstance(access, tile.StoreOp) for access in accesses):
                for group in groups.values():
                    self._redirect(buffer, "read", group)
                continue
            is_new = isinstance(buffer.owner, tix.AllocOp) and buffer not in written
            loops = (op for op in ancestors(self.kernel) if not isinstance(op, scf.IfOp))
            is_new = is_new and all(is_inside(buffer, loop) for loop in loops)
            written.update(origins(buffer))
            agree = len(groups) == 1 and all(self._is_private(*pair) for pair in windows.items())
            self._redirect(
                buffer, "write" if is_new else "update", windows if agree else dict.fromkeys(windows)
            )

    def _window(self, access: Access) -> _Window | None:
        analysis, sizes = self.analysis, self.analysis.sizes(access.buffer)
        indices = [analysis.expr(position) for position in access.indices]
        by_axis = [self._run(position) for position in indices]
        steps = (position * product(sizes[axis + 1 :]) for axis, position in enumerate(indices))
        flat = self._run(analysis.recombine(sum(steps, Expr.of(0))))
        whole = [
            None if dims_of(value.type) else _Run(Expr.of(0), ((Position(value, Axis(), size), Expr.of(1)),))
            for value, size in zip(access.indices, sizes, strict=True)
        ]
        for runs in (by_axis, [flat], [run or kept for run, kept in zip(by_axis, whole, strict=True)]):
            if all(runs):
                window = _Window(tuple(run for run in runs if run))
                dims = [dim for position in window.positions for dim in dims_of(position.value.type)]
                # Masks follow from the ranges among the indices, so none may get lost.
                if sorted(dims) == sorted(joint_dims(access.indices)):
                    return window
        return None

    def _run(self, rest: Expr) -> _Run | None:
        """The expression as a sum of positions, with a start and steps that the host knows."""
        terms = []
        for atom in sorted((atom for atom in rest.variables if atom.depth), key=lambda atom: atom.serial):
            position = self.analysis.position(atom.source) if isinstance(atom.source, SSAValue) else None
            if position is None or (parts := rest.split(atom)) is None or not is_host(parts[0]):
                return None
            terms.append((position, parts[0]))
            rest = parts[1]
        terms.sort(key=lambda term: -abs(self.analysis.estimate(term[1])))
        return _Run(rest, tuple(terms)) if is_host(rest) else None

    def _is_private(self, access: Access, window: _Window | None) -> bool:
        """Whether each program has elements of its own, and each lane one of those."""
        if window is None or (isinstance(access, tile.StoreOp) and access.atomic is not None):
            return False
        programs = sorted(p.axis.program for p in window.positions if p.axis.program is not None)
        dims = {*access.dims, *joint_dims(_conditions_of(access))}
        one_each = isinstance(access, tile.LoadOp) or dims == set(joint_dims(access.indices))
        return (
            one_each and programs == list(range(len(self.kernel.grid))) and all(map(self._apart, window.runs))
        )

    def _apart(self, run: _Run) -> bool:
        """Whether no two elements of the view along this run are the same one."""
        proved = self.analysis.nonnegative
        terms = [(position.size, step if proved(step) else -step) for position, step in run.terms]
        nested = all(proved(outer[1] - inner[0] * inner[1]) for outer, inner in pairwise(terms))
        return nested and all(proved(step - 1) for _, step in terms[-1:])

    def _redirect(self, buffer: SSAValue, mode: str, windows: dict[Access, _Window | None]) -> None:
        first, window = next(iter(windows.items()))
        self.builder.location = first.location
        if window is None:
            ref = pallas.RefOp(buffer, mode, "elements", [Axis()] * len(first.indices))
        else:
            partial = any(
                _conditions_of(access) or not all(self.analysis.position(p.value) for p in own.positions)
                for access, own in windows.items()
                if isinstance(access, tile.StoreOp) and own is not None
            )
            axes = [position.axis for position in window.positions]
            ref = pallas.RefOp(self._view(buffer, window), mode, "masked" if partial else "blocks", axes)
        self.builder.insert(ref).result.name_hint = "ref"
        for access, own in windows.items():
            indices = access.indices if own is None else [position.value for position in own.positions]
            _repoint(access, ref.result, indices, self.builder.before(access))

    def _view(self, buffer: SSAValue, window: _Window) -> SSAValue:
        found = [(run.start, [(position.size, step) for position, step in run.terms]) for run in window.runs]
        if found == [(Expr.of(0), [(size, Expr.of(1))]) for size in self.analysis.sizes(buffer)]:
            return buffer
        write = self.write
        runs = [
            pallas.Run(write(start), [(write(n), write(step)) for n, step in axes]) for start, axes in found
        ]
        view = self.builder.insert(pallas.ViewOp(buffer, runs)).result
        view.name_hint = "view"
        return view


def _conditions_of(access: Access) -> list[SSAValue]:
    guards = [op.condition for op in ancestors(access) if isinstance(op, tile.GuardOp)]
    return guards if access.mask is None else [*guards, access.mask]


def _repoint(old: Access, ref: SSAValue, indices: Sequence[SSAValue], build: Builder) -> None:
    new: Access
    if isinstance(old, tile.LoadOp):
        new = tile.LoadOp(ref, indices, old.result.type, old.mask, old.fill)
        new.result.name_hint = old.result.name_hint
    else:
        new = tile.StoreOp(old.value, ref, indices, old.mask, atomic=old.atomic)
    replace(old, build.insert(new).results)
