"""32-bit integer arithmetic in GPU kernels, where ranges prove it exact."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp, i1, i32, i64
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from tilewright.dialects import tile
from tilewright.dialects.common.scalar import element_type, function_of, index, integer_of, signed_range
from tilewright.dialects.tile.builder import TileAnalysis, TileBuilder, functions_with_kernels
from tilewright.dialects.tile.types import dims_of
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import defining_block
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.rewriting import replace

_ORDERS = ("lt", "le", "gt", "ge")
_SIGNED = (
    "addi", "subi", "muli", "divsi", "remsi", "floordivsi", "minsi", "maxsi", "andi", "select",
    "cmpi.eq", "cmpi.ne", "cmpi.slt", "cmpi.sle", "cmpi.sgt", "cmpi.sge",
)  # fmt: skip
_SIGNED_TWIN = {
    "divui": "divsi",
    "remui": "remsi",
    **{f"cmpi.u{order}": f"cmpi.s{order}" for order in _ORDERS},
}


@dataclass(frozen=True)
class NarrowIndices(ModulePass):
    """Computes in `i32` the 64-bit integers of a kernel whose operands and result are proved to fit.

    - `addi(%a, %b) : index` => `index_cast(addi(%a32, %b32) : i32)`, and so for lanes, program ids and loops.
    - `divui(%a, %b)` with both at least 0 => `divsi(%a, %b)`, which needs no casts in Triton.
    - A pointer takes a 32-bit offset as it is, and a descriptor a 32-bit coordinate.

    Lanes that are masked off count too, so no mask changes. Kernels that still hold a `tile.range` stay.
    """

    name = "narrow-indices"
    contract = Contract(Stage.TILE)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function, kernels in functions_with_kernels(op):
            analysis, builder = TileAnalysis(function), TileBuilder.ahead_of(kernels[0])
            for kernel in kernels:
                if not any(isinstance(inner, tile.RangeOp) for inner in kernel.walk()):
                    _Narrower(kernel, analysis, builder).run()
            remove_dead_code(function.body.block)


def _is_wide(value: SSAValue) -> bool:
    return element_type(value.type) in (index, i64)


class _Narrower:
    def __init__(self, kernel: tile.KernelOp, analysis: TileAnalysis, builder: TileBuilder) -> None:
        self.kernel = kernel
        self.builder = builder
        self.ops = list(kernel.body.walk())
        values = [*kernel.program_ids, *(v for op in self.ops for v in (*op.operands, *op.results))]
        values += [op.body.block.args[0] for op in self.ops if isinstance(op, scf.ForOp)]
        self.ranges = {value: analysis.expr(value).range for value in values if _is_wide(value)}
        self.narrowed: dict[SSAValue, SSAValue] = {}

    def run(self) -> None:
        for program_id in self.kernel.program_ids:
            if _is_wide(program_id):
                self._retype(program_id)
        for op in self.ops:
            build = self.builder.before(op)
            if isinstance(op, tile.LanesOp) and _is_wide(op.result):
                self._replace(op, build.insert(tile.LanesOp(dims_of(op.result.type)[0], i32)).result)
            elif isinstance(op, tile.BlockSizeOp) and _is_wide(op.result):
                self.narrowed[op.result] = build.insert(tile.BlockSizeOp(op.size.data, i32)).result
            elif isinstance(op, scf.ForOp):
                self._narrow_loop(op, build)
            elif isinstance(op, tile.PointerLoadOp | tile.PointerStoreOp):
                offsets = set(op.indices) - {op.value if isinstance(op, tile.Store) else None}
                op.operands = [self.narrowed.get(v, v) if v in offsets else v for v in op.operands]
            elif isinstance(op, tile.DescriptorLoadOp | tile.DescriptorStoreOp):
                op.operands = [self.narrowed.get(v, v) if v in op.coordinates else v for v in op.operands]
            elif (function := function_of(op)) is not None:
                self._narrow_function(op, function, build)

    def _fits(self, value: SSAValue, margin: float = 0) -> bool:
        (low, high), (least, most) = self.ranges[value], signed_range(i32)
        # The least value is left out, since its quotient by -1 does not fit.
        return least < low and high + margin <= most

    def _narrow(self, value: SSAValue, build: TileBuilder) -> SSAValue:
        if not _is_wide(value):
            return value
        if (number := integer_of(value)) is not None:
            return build.constant(number, i32)
        cast = "index_cast" if element_type(value.type) == index else "trunci"
        return self.narrowed.get(value) or build.apply(cast, value, to=i32)

    def _widen(self, narrow: SSAValue, like: SSAValue, build: TileBuilder) -> SSAValue:
        wide = build.apply(
            "index_cast" if element_type(like.type) == index else "extsi", narrow, to=like.type
        )
        self.narrowed[wide], self.ranges[wide] = narrow, self.ranges[like]
        return wide

    def _replace(self, op: Operation, narrow: SSAValue) -> None:
        old = op.results[0]
        narrow.name_hint = narrow.name_hint or old.name_hint
        replace(op, [self._widen(narrow, old, self.builder.before(op)) if _is_wide(old) else narrow])

    def _retype(self, argument: BlockArgument) -> None:
        uses = list(argument.uses)
        narrow = Rewriter.replace_value_with_new_type(argument, i32)
        wide = self._widen(narrow, argument, self.builder.at_start(defining_block(narrow)))
        for use in uses:
            use.operation.operands[use.index] = wide

    def _narrow_loop(self, op: scf.ForOp, build: TileBuilder) -> None:
        start, stop, step = bounds = op.operands[:3]
        if (
            _is_wide(start)
            and self._fits(start)
            and self._fits(step)
            and self._fits(stop, self.ranges[step][1])
        ):
            op.operands = [*(self._narrow(bound, build) for bound in bounds), *op.operands[3:]]
            self._retype(op.body.block.args[0])

    def _narrow_function(self, op: Operation, function: str, build: TileBuilder) -> None:
        wide = [value for value in (*op.operands, *op.results) if _is_wide(value)]
        if not wide or not all(map(_is_wide, (v for v in op.operands if element_type(v.type) != i1))):
            return
        if function in ("index_cast", "sitofp") and op.operands[0] in self.narrowed:
            narrow, result = self.narrowed[op.operands[0]], op.results[0]
            if _is_wide(result):
                self._replace(op, narrow)
            elif function == "sitofp":
                self._replace(op, build.apply(function, narrow, to=result.type))
            return
        operands, signed = list(op.operands), function
        if function in _SIGNED_TWIN and all(self.ranges[value][0] >= 0 for value in operands):
            signed = _SIGNED_TWIN[function]
        if signed in _SIGNED and all(map(self._fits, wide)):
            self._replace(op, build.apply(signed, *(self._narrow(value, build) for value in operands)))
        elif signed != function:
            twin = build.apply(signed, *operands)
            if _is_wide(twin):
                self.ranges[twin] = self.ranges[op.results[0]]
            replace(op, [twin])
