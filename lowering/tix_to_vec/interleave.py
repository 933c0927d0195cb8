"""Strided stores that together fill a run of memory, as shuffles and contiguous stores."""

from collections import defaultdict

from xdsl.ir import Block, SSAValue

from tilewright.dialects import tix, vec
from tilewright.dialects.common.nodes import walk
from tilewright.dialects.index.algebra import Expr
from tilewright.lowering.tix_to_vec.scope import Scope
from tilewright.passes.analysis.strides import SHUFFLED_STRIDES
from tilewright.passes.analysis.walks import ops_in

Group = list[tix.StoreOp]
"""In the order of their addresses."""


def interleaved_groups(scope: Scope, block: Block) -> list[Group]:
    """The stores of a block that may all wait for the last of their group."""
    if scope.lanes is None or scope.mask is not None:
        return []
    by_target: dict[SSAValue, Group] = defaultdict(list)
    for store in ops_in(block, tix.StoreOp):
        by_target[store.target].append(store)
    groups = []
    for target, stores in by_target.items():
        if len(stores) not in SHUFFLED_STRIDES:
            continue
        offsets = [_offset(scope, store) for store in stores]
        gaps = [(offset - offsets[0]).constant for offset in offsets]
        ordered = sorted((gap, number) for number, gap in enumerate(gaps) if gap is not None)
        fills = [gap - ordered[0][0] for gap, _ in ordered] == list(range(len(stores)))
        alone = sum(target in op.operands for op in walk(block)) == len(stores)
        if fills and alone and scope.stride(offsets[0]) == len(stores):
            groups.append([stores[number] for _, number in ordered])
    return groups


def lower_group(scope: Scope, group: Group) -> None:
    assert scope.lanes is not None
    build, count, step = scope.build, scope.lanes.count, len(group)
    columns = [build.splat(scope[store.value], count) for store in group]
    for start in range(0, count * step, count):
        picks = [place % step * count + place // step for place in range(start, start + count)]
        run = build.insert(vec.ShuffleOp(columns, picks)).result
        build.insert(
            vec.StoreOp(run, scope[group[0].target], scope.first_lane(_offset(scope, group[0]) + start))
        )


def _offset(scope: Scope, store: tix.StoreOp) -> Expr:
    return scope.analysis.offset(store.target, store.indices)
