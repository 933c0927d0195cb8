"""Runs the steps of an `scf.for` of `vec` code in lockstep, where that equals running them in order.

It is tried, with the accesses watched, and undone if two steps meet in memory or anything fails.
"""

import math

import numpy as np
from xdsl.dialects import scf

from tilewright.dialects.common.effects import effects_of
from tilewright.dtypes import Array
from tilewright.errors import Error
from tilewright.reference.machine import Machine
from tilewright.reference.memory import Buffer
from tilewright.reference.races import RaceDetector
from tilewright.reference.values import Value

_ELEMENTS_PER_STEP = 1 << 16
"""Saving and watching this many elements takes about as long as one step."""
_POINTS = 1 << 11
"""With this many vectors at once, NumPy's time per call no longer matters."""
_LARGEST_BOUND = 1 << 30
_DIALECTS = ("vec.", "scf.", "arith.", "math.")


def run_steps_together(machine: Machine, op: scf.ForOp, start: Array, stop: Array, step: Array) -> bool:
    """Whether the loop has run. If not, nothing has changed."""
    if op in machine.serial_loops or 2 * math.prod(machine.domain) > _POINTS:
        return False
    bounds = np.broadcast_arrays(*(bound.astype(np.int64) for bound in (start, stop, step)))
    if any(((bound > _LARGEST_BOUND) | (bound < -_LARGEST_BOUND)).any() for bound in bounds):
        return False
    counts = np.asarray(-((bounds[0] - bounds[1]) // np.maximum(bounds[2], 1)))
    if counts.max(initial=0) < 2:
        return False
    written = _buffers_written(machine, op)
    if not written or sum(len(buffer.storage) for buffer in written) > _ELEMENTS_PER_STEP * counts.max():
        machine.serial_loops.add(op)
        return False
    saved = [(buffer.storage.copy(), buffer.unwritten.copy(), buffer.detectors) for buffer in written]
    detectors = [RaceDetector(len(buffer.storage)) for buffer in written]
    for buffer, detector in zip(written, detectors, strict=True):
        buffer.detectors += (detector,)
    domain, active = machine.domain, machine.active
    try:
        for (axis,) in machine.iterate([Value(counts)], _POINTS):
            for detector in detectors:
                detector.enter([axis.data])
            machine.run_block(op.body.block, [Value((start + axis.data * step).astype(start.dtype))])
        independent = not any(detector.saw_shared_write() for detector in detectors)
    except Error:
        if any(outer.saw_race for _, _, watching in saved for outer in watching):
            raise  # A loop further out is at fault, and will undo this one too.
        independent = False
    machine.domain, machine.active = domain, active
    for buffer, (storage, unwritten, outer_detectors) in zip(written, saved, strict=True):
        buffer.detectors = outer_detectors
        if not independent:
            buffer.storage[:], buffer.unwritten[:] = storage, unwritten
    if not independent:
        machine.serial_loops.add(op)
    return independent


def _buffers_written(machine: Machine, op: scf.ForOp) -> list[Buffer]:
    """Empty unless all that the loop does is known."""
    effects = effects_of(op)
    names = {inner.name for inner in op.walk()}
    plain = all(name.startswith(_DIALECTS) or name in ("tix.sigmoid", "tix.narrow") for name in names)
    # The trips of a host loop launch kernels, which are in lockstep already.
    plain &= "vec.parallel" not in names
    if effects.unknown or not plain or any(op.is_ancestor(value.owner) for value in effects.writes):
        return []
    return list({id(machine.values[value]): machine.values[value] for value in effects.writes}.values())
