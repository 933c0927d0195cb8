"""Whole models and attention programs, as users write them in PyTorch, for `whole_jobs.py`.

A job takes a `Setting` and returns a `Job`. Weights are random, so nothing is downloaded.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from workloads import registry

JOBS, job = registry()


@dataclass
class Job:
    fn: Callable
    args: tuple
    model: nn.Module | None = None  # holds every tensor that `fn` reads besides its arguments
    trains: bool = False  # the timed call includes the backward pass
    random: bool = False  # results depend on a random stream, so only their size is compared
    libraries: dict[str, Callable] = field(default_factory=dict)  # the same job through a tuned library


def placed(model, s, dtype=None):
    return model.to(s.device, dtype or s.pick(torch.float32, torch.bfloat16)).eval()


# Attention written out as matrix products and a softmax.


def written_out(q, k, v, change):
    """Attention in which `change(scores, head, row, column)` may alter or mask the scores."""
    k, v = (t.repeat_interleave(q.shape[1] // t.shape[1], 1) for t in (k, v))
    scores = (q @ k.mT).float() * q.shape[-1] ** -0.5
    head, row, column = (torch.arange(n, device=q.device) for n in scores.shape[1:])
    return change(scores, head[:, None, None], row[:, None], column).softmax(-1).to(v.dtype) @ v


def flex(q, k, score_mod=None, mask_mod=None):
    blocks = mask_mod and create_block_mask(mask_mod, None, None, q.shape[2], k.shape[2], device=q.device)
    return torch.compile(
        lambda q, k, v: flex_attention(q, k, v, score_mod, blocks, enable_gqa=q.shape[1] != k.shape[1]),
        dynamic=False,
    )


def sdpa(**options):
    """PyTorch's own choice of kernel, and on a GPU cuDNN's too."""

    def default(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, enable_gqa=q.shape[1] != k.shape[1], **options)

    def cudnn(q, k, v):
        with nn.attention.sdpa_kernel(nn.attention.SDPBackend.CUDNN_ATTENTION):
            return default(q, k, v)

    return {"sdpa": default, "cudnn": cudnn} if torch.cuda.is_available() else {"sdpa": default}


def heads(s, batch, count, shared, rows, columns, width):
    return s.randn(batch, count, rows, width), *(s.randn(batch, shared, columns, width) for _ in "kv")


def causal(q, k, v):
    return written_out(q, k, v, lambda x, h, i, j: x.masked_fill(j > i, -torch.inf))


@job("attention")
def causal_attention(s):
    q, k, v = heads(s, *s.pick((1, 8, 8, 1024, 1024, 64), (2, 16, 16, 4096, 4096, 128)))
    libraries = {**sdpa(is_causal=True), "flex": flex(q, k, mask_mod=lambda b, h, i, j: j <= i)}
    return Job(causal, (q, k, v), libraries=libraries)


@job("attention")
def capped_window_attention(s):
    q, k, v = heads(s, *s.pick((1, 8, 4, 1024, 1024, 64), (2, 16, 8, 4096, 4096, 128)))
    span = s.pick(256, 1024)

    def cap(x, *_):
        return 30 * torch.tanh(x / 30)

    def near(b, h, i, j):
        return (j <= i) & (i - j < span)

    def fn(q, k, v):
        return written_out(q, k, v, lambda x, h, i, j: cap(x).masked_fill(~near(0, h, i, j), -torch.inf))

    return Job(fn, (q, k, v), libraries={"flex": flex(q, k, cap, near)})


@job("attention")
def sloped_attention(s):
    q, k, v = heads(s, *s.pick((2, 12, 12, 577, 577, 64), (32, 12, 12, 1025, 1025, 64)))

    def slope(x, h, i, j):
        return x - torch.exp2(-(h + 1) * (8 / 12)) * (i - j).abs()

    libraries = {"flex": flex(q, k, lambda x, b, h, i, j: slope(x, h, i, j))}
    return Job(lambda q, k, v: written_out(q, k, v, slope), (q, k, v), libraries=libraries)


@job("attention")
def one_query_attention(s):
    q, k, v = heads(s, *s.pick((1, 16, 4, 1, 8192, 128), (4, 32, 8, 1, 32768, 128)))
    libraries = {**sdpa(), "flex": flex(q, k)}
    return Job(lambda q, k, v: written_out(q, k, v, lambda x, *_: x), (q, k, v), libraries=libraries)


@job("attention")
def causal_attention_training(s):
    q, k, v = (
        t.requires_grad_() for t in heads(s, *s.pick((1, 8, 8, 512, 512, 64), (4, 16, 16, 2048, 2048, 64)))
    )
    libraries = sdpa(is_causal=True)
    if s.gpu:
        libraries["flex"] = flex(q, k, mask_mod=lambda b, h, i, j: j <= i)
    return Job(causal, (q, k, v), trains=True, libraries=libraries)


# A Llama-style decoder with a cache of fixed size.


class Int8Linear(nn.Module):
    def __init__(self, inputs, outputs, bias):
        super().__init__()
        self.register_buffer("weight", torch.randint(-127, 128, (outputs, inputs), dtype=torch.int8))
        self.register_buffer("scale", (torch.rand(outputs) + 0.5) / (127 * inputs**0.5))

    def forward(self, x):
        return F.linear(x, self.weight.to(x.dtype)) * self.scale


def rotate(x, cos, sin):
    a, b = x.float().chunk(2, -1)
    return torch.cat((a * cos - b * sin, b * cos + a * sin), -1).to(x.dtype)


class Block(nn.Module):
    def __init__(self, width, batch, length, linear):
        super().__init__()
        self.norm1, self.norm2 = nn.RMSNorm(width, 1e-5), nn.RMSNorm(width, 1e-5)
        self.q, self.k, self.v, self.o = (linear(width, width // n, bias=False) for n in (1, 4, 4, 1))
        self.gate, self.up = (linear(width, 4 * width, bias=False) for _ in range(2))
        self.down = linear(4 * width, width, bias=False)
        for name in ("keys", "values"):
            self.register_buffer(name, torch.randn(batch, width // 256, length, 64))

    def forward(self, x, positions, cos, sin):
        y = self.norm1(x)
        q, k, v = (p(y).unflatten(-1, (-1, 64)).transpose(1, 2) for p in (self.q, self.k, self.v))
        q, k = rotate(q, cos, sin), rotate(k, cos, sin)
        self.keys[:, :, positions], self.values[:, :, positions] = k, v
        if len(positions) > 1:
            y = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        else:
            seen = torch.arange(self.keys.shape[2], device=x.device) <= positions[:, None]
            y = F.scaled_dot_product_attention(q, self.keys, self.values, seen, enable_gqa=True)
        x = x + self.o(y.transpose(1, 2).flatten(2))
        y = self.norm2(x)
        return x + self.down(F.silu(self.gate(y)) * self.up(y))


class Decoder(nn.Module):
    def __init__(self, width, layers, words, batch, length, linear=nn.Linear):
        super().__init__()
        self.embed, self.norm = nn.Embedding(words, width), nn.RMSNorm(width, 1e-5)
        self.blocks = nn.ModuleList(Block(width, batch, length, linear) for _ in range(layers))
        self.head = linear(width, words, bias=False)

    def forward(self, tokens, positions):
        angles = positions[:, None] * 1e4 ** -(torch.arange(32, device=tokens.device) / 32)
        x, cos, sin = self.embed(tokens), angles.cos(), angles.sin()
        for block in self.blocks:
            x = block(x, positions, cos, sin)
        return self.head(self.norm(x[:, -1]))


def decoder(s, batch, tokens, dtype=None, linear=nn.Linear):
    width, layers, words, length = s.pick((768, 6, 32000, 512), (2048, 16, 128256, 2048))
    with torch.device(s.device):
        model = placed(Decoder(width, layers, words, batch, length, linear), s, dtype)
    start = 0 if tokens > 1 else length * 3 // 4
    return Job(
        model, (s.indices(words, batch, tokens), torch.arange(start, start + tokens, device=s.device)), model
    )


@job("decoder")
def prompt(s):
    return decoder(s, *s.pick((1, 256), (4, 2048)))


@job("decoder")
def next_token(s):
    return decoder(s, 1, 1, torch.bfloat16)


@job("decoder")
def next_token_int8(s):
    return decoder(s, 1, 1, linear=Int8Linear)


# Hugging Face architectures.


def bert(s, batch, dtype=None):
    import transformers as hf

    model = placed(hf.BertModel(hf.BertConfig(num_hidden_layers=s.pick(4, 12))), s, dtype)
    mask = (torch.arange(128, device=s.device) < 100 + s.indices(28, batch, 1)).long()
    return Job(lambda ids, mask: model(ids, mask)[0], (s.indices(30000, batch, 128), mask), model)


@job("encoder")
def bert_request(s):
    return bert(s, 1)


@job("encoder")
def bert_batch(s):
    return bert(s, s.pick(4, 128), torch.bfloat16)


@job("encoder")
def resnet(s):
    import transformers as hf

    model = placed(hf.ResNetModel(hf.ResNetConfig()), s).to(memory_format=torch.channels_last)
    images = s.randn(s.pick(1, 64), 3, 224, 224).to(memory_format=torch.channels_last)
    return Job(lambda x: model(x).pooler_output, (images,), model)


@job("training")
def gpt2_training(s):
    import transformers as hf

    config = hf.GPT2Config(n_layer=s.pick(2, 12), vocab_size=s.pick(8000, 50257), use_cache=False)
    model = hf.GPT2LMHeadModel(config).to(s.device).train()

    def loss(ids):
        with torch.autocast(s.device, enabled=s.gpu, dtype=torch.bfloat16):
            return model(ids, labels=ids).loss

    return Job(loss, (s.indices(8000, *s.pick((2, 256), (8, 1024))),), model, trains=True, random=True)
