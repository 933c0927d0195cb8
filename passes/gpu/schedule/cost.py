"""The cycles that a kernel takes, from counts of what each unit of a multiprocessor must do.

The units work side by side, so the busiest decides.
"""

from typing import NamedTuple

from tilewright.targets.gpu import MOST_PROGRAMS, REGISTERS, RESIDENT_WARPS, WARP_THREADS, Gpu

_MOST_REGISTERS = 255


class Counts(NamedTuple):
    """Instructions are those of whole warps, and all but the first three are for one program."""

    programs: int
    warps: int
    bytes: float
    """That the kernel must move, however it is cut."""
    arithmetic: float
    accesses: float
    lines: float
    """Summed over the accesses of warps, as the first cache sees them."""
    asked_sectors: float
    """Summed over the loads of warps."""
    far_lines: float
    """That the program reads from the second cache."""
    written_lines: float
    """Summed over the stores of warps, each of which goes to the second cache by itself."""
    torn_sectors: float
    """Those that a store writes only in part."""
    shared_sectors: float
    """Those that another program must finish."""
    broken_lines: float
    """Those of which the program reads or writes only a part."""
    pages: float
    """Of the memory's, beyond as many as its bytes would fill."""
    exchanges: float
    """Shuffles, and accesses to shared memory."""
    barriers: float
    waits: float
    """For memory, one after another."""
    registers: float
    """Of one thread."""


class Weights(NamedTuple):
    """Cycles for one of each count, fitted on an H100 by `benchmarks/fit_gpu_costs.py`."""

    arithmetic: float = 0.19
    address: float = 0.55
    warp: float = 16.0
    access: float = 0.47
    line: float = 0.39
    exchange: float = 0.68
    asked_sector: float = 0.044
    far_line: float = 0.22
    written_line: float = 2.3
    torn_sector: float = 0.97
    shared_sector: float = 3.6
    broken_line: float = 0.23
    page: float = 0.77
    queue: float = 9.3
    """For each access of a warp, which can have only so many in flight."""
    program: float = 72.0
    wait: float = 1310.0
    barrier: float = 95.0
    memory: float = 0.99
    crowding: float = 0.046
    """The share that each further 64 registers of a thread add."""
    length: float = 0.16
    """And each 1,000 instructions of a warp, which must be fetched."""
    idle: float = 0.014
    """And a multiprocessor with no warps to switch to."""
    overlap: float = 3.55
    """The power of the mean over the units."""


WEIGHTS = Weights()


def least_cycles(counts: Counts, gpu: Gpu) -> float:
    return counts.bytes / gpu.bytes_per_cycle


def cycles(c: Counts, gpu: Gpu, w: Weights = WEIGHTS) -> float:
    turns = -(-c.programs // gpu.multiprocessors)
    room = REGISTERS // (WARP_THREADS * c.warps)
    resident = max(1, min(MOST_PROGRAMS, RESIDENT_WARPS // c.warps, room // c.registers))
    spills = max(1.0, c.registers / min(room, _MOST_REGISTERS)) ** 2
    issue = (c.arithmetic * w.arithmetic + c.accesses * w.address + c.warps * w.warp) * spills
    first_cache = c.accesses * w.access + c.lines * w.line + c.exchanges * w.exchange
    second_cache = c.asked_sectors * w.asked_sector + c.far_lines * w.far_line
    second_cache += c.written_lines * w.written_line + c.torn_sectors * w.torn_sector
    second_cache += c.shared_sectors * w.shared_sector
    latency = c.waits * w.wait + c.barriers * w.barrier + (issue * 4 + c.accesses * w.queue) / c.warps
    units = [turns * work for work in (issue, first_cache, second_cache, w.program)]
    scattering = turns * (c.broken_lines * w.broken_line + c.pages * w.page)
    units += [least_cycles(c, gpu) * w.memory + scattering, -(-turns // resident) * latency]
    strain = (
        w.crowding * max(0, c.registers / 64 - 1) + w.length * (c.arithmetic + c.accesses) / c.warps / 1000
    )
    strain += w.idle * (1 - resident * c.warps / RESIDENT_WARPS)
    return float(sum(unit**w.overlap for unit in units) ** (1 / w.overlap)) * (1 + strain)
