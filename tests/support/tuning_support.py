"""Programs to tune, and a timer that judges them by their text, so that no test depends on a clock."""

import json

import numpy as np

from tilewright.builder import Function
from tilewright.tuning import devices


def centered(rows, columns):
    """Each element less the sum of its row."""
    f = Function("centered")
    x = f.tensor("f32", [rows, columns])
    total = f.compute(x.shape[:1], lambda i: f.reduce("sum", x.shape[1:], lambda k: x[i, k]))
    return f.finish(f.compute(x.shape, lambda i, j: x[i, j] - total[i]))


def doubled(size, factor=2.0):
    f = Function("doubled")
    x = f.tensor("f32", [size])
    return f.finish(f.compute(x.shape, lambda i: x[i] * factor))


def product(rows, depth, columns):
    f = Function("product")
    a, b = f.tensor("f32", [rows, depth]), f.tensor("f32", [depth, columns])
    shape = [a.shape[0], columns]
    return f.finish(f.compute(shape, lambda i, j: f.reduce("sum", [depth], lambda k: a[i, k] * b[k, j])))


def small_integers(*shape):
    """Their sums are exact in any order."""
    return np.random.default_rng(0).integers(-4, 5, shape).astype(np.float32)


def time_by_text(monkeypatch, seconds_for):
    """Gives the list that receives the source of each trial that is timed."""
    timed = []

    def timer(trial):
        timed.append(trial.translation.emitted.source)
        return seconds_for(timed[-1])

    monkeypatch.setattr(devices, "timer_for", lambda target, emulate: timer)
    return timed


def entries_in(path):
    return [json.loads(line) for line in path.read_text().splitlines()[1:]]
