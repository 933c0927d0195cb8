"""A generated program as Python text, and how to run it in eager with and without rounding noise."""

import math
from dataclasses import dataclass, replace

import torch

NAMES = {"torch": torch, "F": torch.nn.functional, "inf": math.inf, "nan": math.nan}
_NOISE = {
    torch.float64: 2.0**-50,
    torch.float32: 2.0**-21,
    torch.float16: 1.1 * 2.0**-10,
    torch.bfloat16: 1.1 * 2.0**-7,
}
_FLUSHED = 2.0**-119


@dataclass(frozen=True)
class Line:
    name: str
    expression: str
    operands: tuple[str, ...]
    rounding: str = "exact"
    """"own" or "function" if the result's rounding is open, and "terms" if that of its terms is too."""


@dataclass(frozen=True)
class Program:
    parameters: tuple[str, ...]
    calls: tuple[str, ...]
    """For each call, statements that define the parameters."""
    lines: tuple[Line, ...] = ()
    results: tuple[str, ...] = ()
    dynamic: bool = False
    backward: bool = False

    def source(self):
        body = [f"{line.name} = {line.expression}" for line in self.lines]
        body.append(f"return {', '.join(self.results)},")
        return f"def program({', '.join(self.parameters)}):\n" + "".join(f"    {line}\n" for line in body)

    def __str__(self):
        calls = "".join(f"\n# Call {number}\n{call}\n" for number, call in enumerate(self.calls))
        return f"# dynamic={self.dynamic}, backward={self.backward}\n{self.source()}{calls}"

    def function(self):
        scope = dict(NAMES)
        exec(self.source(), scope)
        return scope["program"]

    def arguments(self, call, device="cpu"):
        """Fresh ones. The statements draw on the CPU, and `placed` moves the storage ahead of any view."""
        scope = NAMES | {"placed": lambda tensor: tensor.to(device)}
        torch.manual_seed(call)
        exec(self.calls[call], scope)
        return [scope[name] for name in self.parameters]

    def run(self, arguments, noise=None):
        """Every value by name. With a generator as `noise`, each open rounding goes a few ulp astray."""
        values = NAMES | dict(zip(self.parameters, arguments, strict=True))
        for line in self.lines:
            values[line.name] = eval(line.expression, values)
            if noise is not None and line.rounding != "exact":
                terms = [values[name] for name in line.operands] if line.rounding == "terms" else []
                _disturb(values[line.name].data, terms, line.rounding == "function", noise)
        return values

    def smaller(self):
        """Programs with one result less, or one call, and then without the lines that nothing needs."""
        for name in self.results if len(self.results) > 1 else ():
            yield replace(self, results=tuple(other for other in self.results if other != name))
        for line in reversed(self.lines):
            if all(line.name not in other.operands for other in self.lines):
                results = [name for name in self.results if name != line.name]
                results = results or [name for name in line.operands if name.startswith("v")]
                lines = tuple(other for other in self.lines if other is not line)
                yield from [replace(self, lines=lines, results=tuple(results))] if results else []
        if len(self.calls) > 1:
            yield replace(self, calls=self.calls[:1])


def magnitude(tensor):
    """Of its largest finite element."""
    sizes = tensor.detach().double().abs().nan_to_num(0, 0, 0)
    return float(sizes.max()) if sizes.numel() else 0.0


def _disturb(value, terms, can_vanish, noise):
    if not value.is_floating_point() or not value.numel():
        return
    wide, step = value.double(), _NOISE[value.dtype]
    size, share = wide.abs().nan_to_num(0, 0, 0), _NOISE[torch.promote_types(value.dtype, torch.float32)]
    # Eager flushes some results near the subnormal numbers to 0, as of a sigmoid.
    room = size * step + (_FLUSHED if can_vanish else torch.finfo(value.dtype).tiny * step * (wide != 0))
    for term in filter(torch.is_tensor, terms):
        room += (magnitude(term) + size) * share * max(1, term.numel() / value.numel(), *term.shape) ** 0.5
    # Never so little that rounding takes it away, and varied enough that two lines seldom cancel.
    astray = torch.rand(value.shape, generator=noise, dtype=torch.float64, device="cpu") * 2 - 1
    value.copy_(wide + room * (astray * 3 + astray.sign() / 2).to(value.device))
