"""Attention with a cap and a sliding window, written out. `docs/attention.md` follows its IR."""

from pathlib import Path

import torch


def attend(q, k, v):
    i, j = torch.arange(q.shape[-2], device=q.device)[:, None], torch.arange(k.shape[-2], device=q.device)
    scores = (q @ k.mT).float() * q.shape[-1] ** -0.5
    scores = 30 * torch.tanh(scores / 30)
    scores = scores.masked_fill((j > i) | (i - j >= 256), -torch.inf)
    return scores.softmax(-1).to(v.dtype) @ v


folder = Path("ir")
q, k, v = torch.randn(3, 8, 1024, 64)
fused = torch.compile(attend, backend="tilewright", options={"dump": folder})
torch.testing.assert_close(fused(q, k, v), attend(q, k, v))
print("matches eager; the IR is", *folder.iterdir())
