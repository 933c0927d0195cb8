"""A program with all that is needed to run and judge it, as data that can be saved."""

import json
from dataclasses import dataclass, fields

import numpy as np

from tilewright.element_types import DTYPE_NAMES, numpy_dtype


@dataclass(frozen=True, eq=False)
class Trial:
    text: str
    arguments: list
    atol: list
    """For each result."""
    rtol: float = 0.0
    entry: str | None = None
    layouts: list | None = None
    """For each argument. They are row-major by default."""
    order: tuple | None = None
    """From `random_order`, or None for `lower` alone."""
    literal: bool = True
    """Whether upstream MLIR gives the program the same meaning."""
    expected: list | None = None
    """By default, what the interpreter gives."""

    @classmethod
    def from_corpus(cls, case):
        """One for each sample."""
        return [
            cls(case.text, arguments, [case.atol] * len(results), case.rtol, case.entry, expected=results)
            for arguments, results in case.samples()
        ]

    def _options(self):
        names = [field.name for field in fields(self) if field.name not in ("text", "arguments", "expected")]
        return {name: getattr(self, name) for name in names}

    def __hash__(self):
        return hash(self._key())

    def __eq__(self, other):
        return self._key() == other._key()

    def _key(self):
        return self.text, json.dumps(self._options()), *((a.shape, a.tobytes()) for a in self.arguments)

    def save(self, folder):
        """The program and its inputs are as `tilewright run` reads them."""
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "program.mlir").write_text(self.text)
        stored = [a.astype(np.float32) if a.dtype.name == "bfloat16" else a for a in self.arguments]
        np.savez_compressed(folder / "inputs.npz", **{f"arg{k}": a for k, a in enumerate(stored)})
        elements = {name: element for element, name in DTYPE_NAMES.items()}
        options = self._options() | {"elements": [elements[a.dtype.name] for a in self.arguments]}
        (folder / "trial.json").write_text(json.dumps(options))

    @classmethod
    def load(cls, folder):
        options = json.loads((folder / "trial.json").read_text())
        with np.load(folder / "inputs.npz") as data:
            arguments = [
                data[f"arg{k}"].astype(numpy_dtype(t)) for k, t in enumerate(options.pop("elements"))
            ]
        return cls((folder / "program.mlir").read_text(), arguments, **options)
