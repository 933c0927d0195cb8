"""Lays out the picture of fusion: source ops on the left, kernels on the right, and curves between them."""

from collections.abc import Sequence
from statistics import mean
from typing import NamedTuple

from tilewright.tools.explain.history import Origin
from tilewright.tools.explain.kernels import Kernel

_ROW, _KERNEL_ROW, _MARGIN = 26, 54, 34
_OPS_RIGHT, _KERNELS_LEFT, _KERNELS_RIGHT, _WIDEST_ARC = 470, 640, 850, 120


class Curve(NamedTuple):
    path: str
    kernel: int


class Picture(NamedTuple):
    width: int
    height: float
    ops: list[tuple[Origin, float, list[int]]]
    """Each source op, its height on the page, and the kernels that hold it."""
    kernels: list[float]
    memberships: list[Curve]
    flows: list[Curve]
    """From a kernel that stores a buffer to one that loads it."""
    ops_right: int = _OPS_RIGHT
    kernels_left: int = _KERNELS_LEFT
    kernels_right: int = _KERNELS_RIGHT


def lay_out(origins: Sequence[Origin], kernels: Sequence[Kernel]) -> Picture:
    rows = {id(origin): _MARGIN + _ROW * (number + 0.5) for number, origin in enumerate(origins)}
    homes: dict[int, list[int]] = {id(origin): [] for origin in origins}
    levels: list[float] = []
    memberships, flows = [], []
    for number, kernel in enumerate(kernels):
        highest = levels[-1] + _KERNEL_ROW if levels else _MARGIN + _KERNEL_ROW / 2
        level = round(max(highest, mean([rows[id(origin)] for origin in kernel.origins] or [0])))
        levels.append(level)
        middle = (_OPS_RIGHT + _KERNELS_LEFT) // 2
        for origin in kernel.origins:
            homes[id(origin)].append(number)
            row = rows[id(origin)]
            path = f"M{_OPS_RIGHT},{row} C{middle},{row} {middle},{level} {_KERNELS_LEFT},{level}"
            memberships.append(Curve(path, number))
        for feeder in kernel.feeders:
            start, end = levels[feeder] + 8, level - 8
            bulge = _KERNELS_RIGHT + min(_WIDEST_ARC, 24 + 16 * (number - feeder))
            path = f"M{_KERNELS_RIGHT},{start} C{bulge},{start} {bulge},{end} {_KERNELS_RIGHT + 2},{end}"
            flows.append(Curve(path, feeder))
    height = max([_MARGIN, *rows.values(), *levels]) + _KERNEL_ROW / 2
    ops = [(origin, rows[id(origin)], homes[id(origin)]) for origin in origins]
    return Picture(_KERNELS_RIGHT + _WIDEST_ARC, height, ops, levels, memberships, flows)
