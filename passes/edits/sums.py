"""The steps of a sum of products."""

from xdsl.ir import SSAValue

from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.scalar import is_float
from tilewright.targets.cpu import Cpu


def add(build: Builder, left: SSAValue, right: SSAValue) -> SSAValue:
    return build.apply("addf" if is_float(left.type) else "addi", left, right)


def add_product(cpu: Cpu, build: Builder, left: SSAValue, right: SSAValue, total: SSAValue) -> SSAValue:
    """Scalar code has no instruction for a fused one."""
    if is_float(total.type) and cpu.isa.bits:
        return build.apply("fma", left, right, total)
    return add(build, build.apply("mulf" if is_float(total.type) else "muli", left, right), total)
