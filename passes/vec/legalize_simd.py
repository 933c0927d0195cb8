"""Brings `vec` code down to what one instruction set can do, so that the C++ emitter only looks things up."""

from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp

from tilewright.diagnostics import error_at, sink_of
from tilewright.dialects import vec
from tilewright.dialects.common.scalar import element_type
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.targeted import CpuPass
from tilewright.passes.analysis.walks import nested_ops
from tilewright.passes.vec.expand import expand_functions
from tilewright.passes.vec.fixed_picks import expand_fixed_picks
from tilewright.passes.vec.input_check import check_input
from tilewright.passes.vec.native import ISA_ATTRIBUTE, recorded_isa
from tilewright.passes.vec.scalarize import Scalarizer
from tilewright.passes.vec.split import RegisterSplitter
from tilewright.targets.cpu import TILE_PRODUCTS


@dataclass(frozen=True)
class LegalizeSimd(CpuPass):
    """Splits and widens vectors to registers, and replaces the ops that the ISA lacks.

    The ISA is recorded in the module attribute `vec.isa`. With AVX2:

        addf : vector<32xf32>                  => four addf : vector<8xf32>
        addf : vector<2xf32>                   => addf : vector<8xf32>, whose upper lanes are unused
        extf : vector<8xf32> to vector<8xf64>  => two extf : vector<4xf32> to vector<4xf64>
        load mask (vec.mask 11) : 32 lanes     => a plain load, a load of 3 lanes and two zero registers
        pick [0, 2, ..., 14] : vector<8xf32>   => two loads and a shuffle
        matmul                                 => matmul unit "dots", if the target has AVX512-BF16
        maxsi(a, b) : vector<4xi64>            => select(a > b, a, b)
        divsi(a, b) : vector<4xi64>            => vec.per_lane "divsi"
        exp : f32                              => one lane of exp : vector<8xf32>, for the same bits

    With SIMD off every lane becomes a scalar, and a masked access an `scf.if`.
    `rsqrt` may become a root and a division, which changes rounding.

    Options:
    - `target`: `cpu` (the best ISA of this machine), or another CPU target of `lower`.
    - `simdlen`: the register width in bits. 1 or less turns SIMD off, as does a width that the target lacks.
    """

    name = "legalize-simd"
    contract = Contract(Stage.VEC)
    changes_rounding = True

    target: str = "cpu"
    simdlen: int | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        functions = [child for child in op.ops if isinstance(child, FuncOp) and not child.is_declaration]
        cpu = self.cpu(partial(sink_of(ctx).remark, [*functions, op][0]))
        isa = cpu.isa
        if (recorded := recorded_isa(op)) is not None:
            if recorded != isa:
                raise error_at(op, f"the module is already legalized for {recorded.name}, not {isa.name}")
            return
        for function in functions:
            check_input(function)
            expand_fixed_picks(function, isa)
            for product in nested_ops(function, vec.MatmulOp):
                rate = cpu.products_of(str(element_type(product.left.type)))
                product.unit = StringAttr("tiles" if rate >= TILE_PRODUCTS else "dots") if rate else None
            if isa.bits:
                expand_functions(function, isa)
                RegisterSplitter(function, isa).run()
            else:
                Scalarizer(function).run()
                expand_functions(function, isa)
        op.attributes[ISA_ATTRIBUTE] = StringAttr(isa.name)
