"""Proofs, and copies of a module with a fault planted in them."""

import inspect
import sys
from types import ModuleType

import z3

# Z3's own unit of work, which unlike time is the same on every machine.
_EFFORT = 3_000_000


class Refuted(AssertionError):
    pass


def _decide(*formulas):
    for seed in range(4):
        solver = z3.SimpleSolver() if seed % 2 == 0 else z3.Solver()
        solver.set(rlimit=_EFFORT, random_seed=seed)
        solver.add(*formulas)
        if (answer := solver.check()) != z3.unknown:
            return solver.model() if answer == z3.sat else None
    raise AssertionError(f"Z3 cannot decide {formulas[-1]}")


def prove(premises, claims):
    """Each claim, given by its description, holds for all integers that meet the premises."""
    assert _decide(*premises) is not None, "the premises contradict each other"
    for description, claim in claims.items():
        if (model := _decide(*premises, z3.Not(claim))) is not None:
            raise Refuted(f"{description} is false for {model}")


def with_fault(module, right, wrong):
    """A copy of `module` in whose source `wrong` replaces `right`."""
    source = inspect.getsource(module)
    assert source.count(right) == 1, f"{module.__name__} has changed: plant this fault anew"
    copy = sys.modules["faulty"] = ModuleType("faulty")
    try:
        exec(source.replace(right, wrong), vars(copy))
    finally:
        del sys.modules["faulty"]
    return copy
