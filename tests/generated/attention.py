"""Seeded programs of the form `reduce(change(q @ k.T)) @ v`, in many spellings, masks, layouts and sizes."""

import math
import random
from dataclasses import dataclass

import torch

CHANGES = {
    "none": lambda s, at: s,
    "cap": lambda s, at: 5 * torch.tanh(s / 5),
    "slope": lambda s, at: s - 0.01 * (at.head + 1) * (at.row - at.key).abs(),
    "bias": lambda s, at: s + at.bias,
    "gate": lambda s, at: s * at.bias.sigmoid(),
    "key bias": lambda s, at: s + at.bias[:1],
}
MASKS = {
    "none": None,
    "causal": lambda at: at.key <= at.row,
    "from the end": lambda at: at.key <= at.row + at.keys - at.rows + at.span,
    "window": lambda at: (at.key <= at.row) & (at.row - at.key < at.span),
    "band": lambda at: (at.row - at.key).abs() <= at.span,
    "future": lambda at: at.key >= at.row - at.span,
    "blocks": lambda at: at.key // at.span == at.row // at.span,
    "causal blocks": lambda at: at.key // at.span <= at.row // at.span,
    "prefix": lambda at: (at.key <= at.row) | (at.key < at.span),
    "stripes": lambda at: (at.key + at.row) % 3 != 1,
    "padding": lambda at: at.key < at.lengths,
    "padding by flags": lambda at: at.flags,
    "documents": lambda at: (
        (at.key + at.lengths) // at.span == (at.row * at.keys // at.rows + at.lengths) // at.span
    ),
}


def by_hand(s):
    powers = (s - s.amax(-1, keepdim=True).detach()).exp()
    return powers / powers.sum(-1, keepdim=True)


def with_sink(s):
    peak = s.amax(-1, keepdim=True).clamp_min(0.5).detach()
    powers = (s - peak).exp()
    return powers / (powers.sum(-1, keepdim=True) + (0.5 - peak).exp())


SHARES = {
    "softmax": lambda s: s.softmax(-1),
    "by hand": by_hand,
    "from the logarithm": lambda s: (s - s.logsumexp(-1, keepdim=True)).exp(),
    "sink": with_sink,
    "sigmoid": lambda s: s.sigmoid() / 16,
    "relu squared": lambda s: s.relu().square() / 64,
}


@dataclass
class Places:
    head: torch.Tensor
    row: torch.Tensor
    key: torch.Tensor
    rows: int
    keys: int
    span: int
    bias: torch.Tensor
    lengths: torch.Tensor
    flags: torch.Tensor


@dataclass(frozen=True)
class Attention:
    change: str = "none"
    mask: str = "causal"
    shares: str = "softmax"
    spelling: str = "matmul"
    is_additive: bool = False
    heads_last: bool = False
    batch: int = 2
    heads: int = 2
    groups: int = 1
    rows: int = 140
    keys: int = 150
    depth: int = 32
    width: int = 32
    span: int = 70

    @classmethod
    def drawn(cls, seed):
        pick = random.Random(seed).choice
        rows, keys = pick([(190, 190), (128, 256), (257, 193), (70, 700), (4, 9000), (192, 192)])
        depth, width = pick([(16, 16), (32, 32), (64, 64), (80, 80), (24, 40), (128, 128)])
        names = [pick(list(table)) for table in (CHANGES, MASKS, SHARES, ["matmul", "einsum", "transposed"])]
        flags = pick([False, True]), pick([False, True])
        return cls(
            *names, *flags, pick([1, 2]), 2, pick([1, 2]), rows, keys, depth, width, pick([32, 70, 100])
        )

    def arguments(self, dtype=torch.float32):
        def heads(count, length, width):
            tensor = torch.randn(self.batch, length, count, width).to(dtype).transpose(1, 2)
            return tensor if self.heads_last else tensor.contiguous()

        lengths = torch.randint(1, self.keys + 1, (self.batch, 1, 1, 1))
        return (
            heads(self.heads * self.groups, self.rows, self.depth),
            heads(self.heads, self.keys, self.depth),
            heads(self.heads, self.keys, self.width),
            torch.randn(self.rows, self.keys).to(dtype),
            lengths,
            torch.arange(self.keys) < lengths,
        )

    def __call__(self, q, k, v, bias, lengths, flags):
        k, v = (x.repeat_interleave(self.groups, 1) for x in (k, v))
        if self.spelling == "einsum":
            scores = torch.einsum("bhid,bhjd->bhij", q, k)
        else:
            scores = q @ k.mT if self.spelling == "matmul" else (k @ q.mT).mT
        scores = scores.to(torch.promote_types(q.dtype, torch.float32)) / math.sqrt(self.depth)
        head, row, key = (torch.arange(n, device=q.device) for n in scores.shape[1:])
        at = Places(
            head[:, None, None], row[:, None], key, *scores.shape[2:], self.span, bias, lengths, flags
        )
        scores = CHANGES[self.change](scores, at)
        if (mask := MASKS[self.mask]) is not None:
            hidden = torch.where(mask(at), 0.0, -math.inf)
            scores = scores + hidden if self.is_additive else scores.masked_fill(~mask(at), -math.inf)
        shares = SHARES[self.shares](scores).to(v.dtype)
        return torch.einsum("bhij,bhjd->bhid", shares, v) if self.spelling == "einsum" else shares @ v


def results(function, arguments, trains):
    """The output, and the gradients of all floats that have one."""
    leaves = [x.detach().requires_grad_(trains and x.is_floating_point()) for x in arguments]
    output = function(*leaves)
    if not trains:
        return [output]
    seed = torch.linspace(-1, 1, output.numel(), device=output.device).mul(999).sin().view(output.shape)
    gradients = torch.autograd.grad(output, leaves[:4], seed.to(output.dtype), allow_unused=True)
    return [output.detach(), *(x for x in gradients if x is not None)]


def check(program, compiled, arguments, trains):
    """The error against f64 is at most twice eager's, and a row that eager makes NaN is NaN."""
    exact = results(program, [x.double() if x.is_floating_point() else x for x in arguments], trains)
    ours, eagers = results(compiled, arguments, trains), results(program, arguments, trains)
    assert torch.equal(ours[0].isnan(), eagers[0].isnan())
    for actual, eager, truth in zip(ours, eagers, exact, strict=True):
        known = ~truth.isnan()
        errors = [(x.double() - truth)[known].norm() for x in (actual, eager)]
        assert errors[0] <= 2 * errors[1] + 1e-6 * truth[known].norm(), (program, errors)
