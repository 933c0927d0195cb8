"""Programs of the same kinds as `workloads.py`, with the shapes and layouts that compilers find awkward."""

import torch
import torch.nn.functional as F
from workloads import registry

WORKLOADS, workload = registry()


def rows_of(s, length):
    return s.randn(s.pick(1_500_000, 100_000_000) // length, length)


def images(s, channels, side):
    return s.randn(s.pick(1_600_000, 100_000_000) // (channels * side * side), channels, side, side)


@workload("pointwise")
def batch_norm_relu_7x7(s):
    x, scale, shift = images(s, 512, 7), s.randn(512, 1, 1), s.randn(512, 1, 1)
    return lambda x, scale, shift: (x * scale + shift).relu(), (x, scale, shift)


@workload("pointwise")
def batch_norm_residual(s):
    def block(x, skip, mean, var, w, b):
        return (F.batch_norm(x, mean, var, w, b) + skip).relu()

    mean, var, w, b = (s.randn(128) for _ in range(4))
    return block, (images(s, 128, 28), images(s, 128, 28), mean, var.abs() + 0.5, w, b)


@workload("pointwise")
def geglu_erf(s):
    def gate(x):
        value, gate = x.chunk(2, -1)
        return value * F.gelu(gate)

    return gate, (rows_of(s, 2 * 1365),)


@workload("pointwise")
def mish(s):
    return lambda x: F.mish(x), (rows_of(s, 1001),)


@workload("pointwise")
def quantize(s):
    def to_bytes(x, scale):
        return (x * scale).round().clamp(-127, 127).to(torch.int8)

    return to_bytes, (rows_of(s, 1000).float(), torch.full((1000,), 32.0, device=s.device))


@workload("layout")
def split_heads(s):
    x, b = s.randn(s.pick(8, 512), 197, 768), s.randn(768)
    return lambda x, b: (x + b).view(-1, 197, 12, 64).transpose(1, 2).contiguous(), (x, b)


@workload("layout")
def rope_interleaved(s):
    def rotate(x, cos, sin):
        even, odd = x[..., ::2], x[..., 1::2]
        return torch.stack((even * cos - odd * sin, even * sin + odd * cos), -1).flatten(-2)

    return rotate, (s.randn(s.pick(24, 1536), 512, 128), s.randn(512, 64), s.randn(512, 64))


@workload("layout")
def rgb_to_planes(s):
    x, mean = s.randn(s.pick(8, 512), 224, 224, 3), s.randn(3)
    return lambda x, mean: ((x - mean) * 2).permute(0, 3, 1, 2).contiguous(), (x, mean)


@workload("layout")
def pixel_shuffle(s):
    return lambda x: F.pixel_shuffle(x, 2).relu(), (images(s, 64, 50),)


@workload("layout")
def concatenate(s):
    parts = [s.randn(s.pick(3000, 200_000), n) for n in (197, 64, 251)]
    return lambda a, b, c: torch.cat((a.relu(), b * 2, c), -1), tuple(parts)


@workload("layout")
def reflect_pad(s):
    return lambda x: F.pad(x * 2, (3, 3, 3, 3), mode="reflect"), (images(s, 32, 100),)


@workload("layout")
def upsample_nearest(s):
    x = s.randn(s.pick(2, 128), 64, 56, 56)
    return lambda x: F.interpolate(x, scale_factor=2).relu(), (x,)


@workload("layout")
def upsample_bilinear(s):
    x = s.randn(s.pick(2, 128), 64, 56, 56)
    return lambda x: F.interpolate(x, scale_factor=2, mode="bilinear"), (x,)


@workload("reduction")
def normalize_rows_of_3(s):
    return lambda x: F.normalize(x, dim=-1), (rows_of(s, 3),)


@workload("reduction")
def softmax_rows_of_10(s):
    return lambda x: x.softmax(-1), (rows_of(s, 10),)


@workload("reduction")
def sum_rows_of_7(s):
    return lambda x: x.square().sum(-1), (rows_of(s, 7),)


@workload("reduction")
def layer_norm_rows_of_24(s):
    return lambda x, w, b: F.layer_norm(x, (24,), w, b), (rows_of(s, 24), s.randn(24), s.randn(24))


@workload("reduction")
def softmax_rows_of_49(s):
    return lambda x: x.softmax(-1), (rows_of(s, 49),)


@workload("reduction")
def masked_softmax_197(s):
    scores = s.randn(s.pick(36, 2400), 197, 197)
    mask = torch.ones(197, 197, dtype=torch.bool, device=s.device).triu(1)
    return lambda x, mask: (x * 0.125).masked_fill(mask, -torch.inf).softmax(-1), (scores, mask)


@workload("reduction")
def softmax_backward(s):
    return lambda g, y: y * (g - (g * y).sum(-1, keepdim=True)), (rows_of(s, 197), rows_of(s, 197))


@workload("reduction")
def log_softmax(s):
    return lambda x: x.log_softmax(-1), (rows_of(s, 3001),)


@workload("reduction")
def channel_softmax(s):
    return lambda x: x.softmax(1), (images(s, 21, 129),)


@workload("reduction")
def column_softmax(s):
    return lambda x: x.softmax(0), (rows_of(s, 1000),)


@workload("reduction")
def row_statistics(s):
    return lambda x: (x.amin(-1), x.amax(-1), x.mean(-1), x.std(-1)), (rows_of(s, 1023),)


@workload("reduction")
def group_norm_silu(s):
    x, w, b = images(s, 128, 32), s.randn(128), s.randn(128)
    return lambda x, w, b: F.silu(F.group_norm(x, 32, w, b)), (x, w, b)


@workload("reduction")
def batch_statistics(s):
    return lambda x: torch.var_mean(x.float() + 1, (0, 2, 3)), (images(s, 256, 14),)


@workload("reduction")
def channel_layer_norm(s):
    def norm(x, w):
        centred = x - x.mean(1, keepdim=True)
        return centred * torch.rsqrt(centred.square().mean(1, keepdim=True) + 1e-6) * w

    return norm, (images(s, 96, 56), s.randn(96, 1, 1))


@workload("reduction")
def layer_norm_backward(s):
    def backward(grad, x, w, mean, rstd):
        normed, scaled = (x - mean) * rstd, grad * w
        dx = scaled - scaled.mean(-1, keepdim=True) - normed * (scaled * normed).mean(-1, keepdim=True)
        return dx * rstd, (grad * normed).sum(0), grad.sum(0)

    x = rows_of(s, 768)
    return backward, (rows_of(s, 768), x, s.randn(768), s.randn(len(x), 1), s.randn(len(x), 1).abs())


@workload("reduction")
def squared_error(s):
    return lambda a, b: F.mse_loss(a, b), (rows_of(s, 999), rows_of(s, 999))


@workload("reduction")
def global_average_pool(s):
    return lambda x: x.relu().mean((2, 3)), (images(s, 512, 7),)


@workload("reduction")
def column_argmax(s):
    return lambda x: x.argmax(1), (images(s, 21, 129),)


@workload("indexing")
def embedding_bag(s):
    table = rows_of(s, 100)
    return lambda table, ids: table[ids].mean(1), (table, s.shuffled(len(table) // 20, 20))


@workload("indexing")
def gather_columns(s):
    x = rows_of(s, 500)
    return lambda x, ids: x.gather(1, ids) * 2, (x, s.indices(500, len(x), 128))


@workload("indexing")
def segment_sum(s):
    x = rows_of(s, 128).float()
    return lambda x, ids: x.new_zeros(1000, 128).index_add(0, ids, x), (x, s.indices(1000, len(x)))


@workload("scan")
def column_cumsum(s):
    return lambda x: x.cumsum(0), (rows_of(s, 1000).float(),)


@workload("window")
def average_pool(s):
    return lambda x: F.avg_pool2d(x, 3, 1, 1), (images(s, 64, 35),)


@workload("window")
def max_pool_channels_last(s):
    x = images(s, 64, 56).contiguous(memory_format=torch.channels_last)
    return lambda x: F.max_pool2d(x, 2), (x,)


@workload("contraction")
def linear_residual(s):
    m, k, n = s.pick((197, 384, 384), (12608, 1024, 1024))
    args = s.randn(m, k), s.randn(n, k) * k**-0.5, s.randn(n), s.randn(m, n)
    return lambda x, w, b, skip: F.linear(x, w, b).relu() + skip, args
