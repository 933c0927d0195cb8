"""From structured accesses to tensor descriptors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from tilewright.diagnostics import Sink, sink_of
from tilewright.dialects import tile
from tilewright.dialects.index.analysis import IndexWriter
from tilewright.dialects.tile.boxes import ALIGNMENT, DescriptorType
from tilewright.dialects.tile.builder import TileAnalysis, TileBuilder, functions_with_kernels
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.targeted import GpuPass
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.duplicates import eliminate
from tilewright.passes.edits.rewriting import erase, move
from tilewright.passes.tile.masks import make_masks_explicit
from tilewright.passes.tile.tma import products
from tilewright.passes.tile.tma.geometry import Access, Unfit
from tilewright.passes.tile.tma.plan import Plan, Planner
from tilewright.passes.tile.tma.rewrite import use_descriptor
from tilewright.targets.gpu import Gpu

_NOT_LARGE = (
    "no tensor descriptors: with tma=auto they go only to f16 and bf16 products "
    f"of at least 2^{products.LEAST_WORK.bit_length() - 1} multiplications"
)


@dataclass(frozen=True)
class FormTMA(GpuPass):
    """Turns loads and stores of boxes into accesses through descriptors, in a copy of their kernel.

    - `tile.kernel` => `tile.try_descriptors { descriptors, the copy } else { the kernel }`
    - `tile.load %x[%j, %i] mask (%i < %m & %j < %n)` => a `tile.descriptor_load` with the sizes `[%n, %m]`,
      sorted by falling stride, and a `tile.transpose` by the inverse of that order. A store is transposed by
      the order itself.
    - `%x[%i floordiv 4, %j, %i mod 4]` => two dimensions for `%i`, and a `tile.reshape` that joins them.
    - A dimension with a stride of 0, or a unit one => none in the descriptor, and a broadcast of the value.
    - `fill %v`, other than the hardware's own +0 => `select(mask, loaded, %v)`
    - A very large product in tiles of 128 x 128 => 128 x 256 in the copy, unless it has masks already.
    - A chain with two `stages` for want of room on any card => three in the copy.

    A kernel that it chooses gets explicit masks. The others stay as they are.

    Options:
    - `mode`: `always` takes every access that the hardware allows, and gives a remark for each of the others.
      `auto` takes only large matrix products, and is silent.
    - `target`: a GPU, as for `lower`. A card that is older than sm_90 gets no descriptors.
    """

    name = "form-tma"
    contract = Contract(Stage.TILE)
    mode: Literal["auto", "always"] = "always"
    target: str = "cuda"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        chosen: dict[FuncOp, list[tuple[tile.KernelOp, tile.KernelOp | None]]] = {}
        sink, gpu = sink_of(ctx), self.gpu()
        if not gpu.descriptor_bytes:
            report = sink.remark if self.mode == "always" else sink.explain
            for kernel in filter(_accesses, tile.kernels_in(op)):
                report(kernel, f"no tensor descriptors: sm_{gpu.capability} has none")
            return
        for function, kernels in functions_with_kernels(op):
            analysis = TileAnalysis(function)
            for kernel in filter(_accesses, kernels):
                if isinstance(kernel.parent_op(), tile.TryDescriptorsOp):
                    continue
                large = products.work_of(kernel, analysis).range[1] >= products.LEAST_WORK
                if large or self.mode == "always":
                    if wide := products.widened(kernel, gpu, analysis) if large else None:
                        TileBuilder.ahead_of(kernel).place(wide)
                    chosen.setdefault(function, []).append((kernel, wide))
                else:
                    sink.explain(kernel, _NOT_LARGE)
        for function, pairs in chosen.items():
            own = [kernel for pair in pairs for kernel in pair if kernel is not None]
            make_masks_explicit(function, own)
            for kernel in own:
                eliminate(kernel.body.block)  # Accesses and masks must share their lanes.
            if pairs := [pair for pair in pairs if pair[0].parent is not None]:
                former = _Former(function, [kernel for kernel, _ in pairs], self.mode == "always", gpu, sink)
                for kernel, wide in pairs:
                    former.convert(kernel, wide)
                remove_dead_code(function.body.block)


def _accesses(kernel: tile.KernelOp) -> list[Access]:
    return [op for op in kernel.walk() if isinstance(op, Access) and op.dims]


class _Former:
    def __init__(
        self, function: FuncOp, kernels: Sequence[tile.KernelOp], always: bool, gpu: Gpu, sink: Sink
    ) -> None:
        self.always, self.gpu, self.sink = always, gpu, sink
        self.analysis = TileAnalysis(function)
        count = max(len(kernel.configurations) for kernel in kernels)
        self.choices = [TileAnalysis(function, choice) for choice in range(count)]
        self.builder = TileBuilder.ahead_of(kernels[0])

    def convert(self, kernel: tile.KernelOp, wide: tile.KernelOp | None) -> None:
        if wide is not None:
            plans, refusals = self._plan(wide, wide=True)
            if not any(map(products.is_factor, refusals)):
                self._adopt(kernel, wide, plans, refusals)
                return
            erase(wide)
        copy = self.builder.before(kernel).place(kernel.clone())
        products.load_further_ahead(copy, self.gpu)
        plans, refusals = self._plan(copy, wide=False)
        if self.always or not any(map(products.is_factor, refusals)):
            self._adopt(kernel, copy, plans, refusals)
        else:
            self._report(refusals)
            self.sink.explain(
                kernel, "no tensor descriptors: they pay only if both factors of a product get one"
            )
            erase(copy)

    def _plan(self, kernel: tile.KernelOp, wide: bool) -> tuple[list[Plan], dict[Access, str]]:
        planner = Planner(kernel, self.analysis, self.choices, self.builder, self.gpu)
        plans, refusals = [], {}
        for access in (access for access in _accesses(kernel) if self.always or products.pays(access, wide)):
            try:
                plans.append(planner.plan(access))
            except Unfit as reason:
                refusals[access] = str(reason)
        return plans, refusals

    def _adopt(
        self, kernel: tile.KernelOp, copy: tile.KernelOp, plans: Sequence[Plan], refusals: dict[Access, str]
    ) -> None:
        self._report(refusals)
        if not plans:
            erase(copy)
            return
        host = self.builder.before(copy)
        write = IndexWriter(self.analysis, host)
        choice = tile.TryDescriptorsOp(self._condition(copy, plans, write))
        self.builder.before(kernel).insert(choice)
        inside = self.builder.before(kernel).at_end(choice.body.block)
        for plan in plans:
            buffer = plan.access.buffer
            sizes, strides = [write(a.size) for a in plan.axes], [write(a.stride) for a in plan.axes]
            type_ = DescriptorType.of(buffer.type, plan.box)
            descriptor = inside.insert(tile.DescriptorOp(buffer, write(plan.offset), sizes, strides, type_))
            descriptor.result.name_hint = "descriptor"
            use_descriptor(plan, descriptor.result, self.analysis, self.builder.before(plan.access))
        move([copy], inside)
        move([kernel], inside.at_end(choice.fallback.block))

    def _report(self, refusals: dict[Access, str]) -> None:
        report = self.sink.remark if self.always else self.sink.explain
        for access, reason in refusals.items():
            kind = "store" if isinstance(access, tile.StoreOp) else "load"
            report(access, f"this {kind} gets no tensor descriptor: {reason}")

    def _condition(self, kernel: tile.KernelOp, plans: Sequence[Plan], write: IndexWriter) -> SSAValue | None:
        """What the launch checks beyond the conditions of each descriptor."""
        build = write.builder
        rests = (self.analysis.mod(count, ALIGNMENT // p.width) for p in plans for count in p.aligned)
        tests = [build.apply("cmpi.eq", write(rest), write(0)) for rest in dict.fromkeys(rests)]
        work = products.work_of(kernel, self.analysis)
        if not self.always and work.range[0] < products.LEAST_WORK:
            tests.append(build.apply("cmpi.sge", write(work), write(products.LEAST_WORK)))
        return build.all_of(tests) if tests else None
