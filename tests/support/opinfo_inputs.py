"""Harder data for the samples of PyTorch's database of ops. Shapes stay, so one compilation serves all."""

import math

import torch

UNSAFE = ("_unsafe", "nn.functional.ctc_loss")
"""Eager itself reads out of bounds on such data."""

ACCEPTED = ("addcdiv", "__radd__", "__rmul__", "complex", "aminmax", "max_pool2d_with_indices_backward")
"""Calls that eager refuses for their types, and that we compute. Dynamo rewrites the first three, tracing
turns an `out=` of another type into a cast, and a backward op trusts its caller."""

_OVERFLOWS = "inf -inf huge -huge"
_NORMS = (
    "native_group_norm native_layer_norm native_batch_norm _native_batch_norm_legit _batch_norm_with_update "
    "nn.functional.group_norm nn.functional.instance_norm nn.functional.layer_norm"
)
NOT_COMPARED = {
    # Whether an overflow ends as NaN, as an infinity or not at all depends on the order of the steps.
    **dict.fromkeys([*_NORMS.split(), "cross", "linalg.cross", "_softmax_backward_data"], _OVERFLOWS),
    # Eager's running mean turns an infinity into NaN.
    **dict.fromkeys(["var_mean", "std_mean"], "inf -inf"),
    # Eager's formula for the gradient divides one infinity or NaN by another, where the true one is a number.
    **dict.fromkeys(["prod", "masked.prod"], "nan inf -inf"),
    "nn.functional.soft_margin_loss": f"large {_OVERFLOWS}",
    # Eager's vector loop, which the samples are too short for, gives the gradient that we do.
    "logit": "nan",
    # Which of several equal elements is chosen is not defined, nor is an integer that is out of range.
    **dict.fromkeys(["topk", "kthvalue"], f"nan zeros whole large tiny {_OVERFLOWS}"),
    "long": f"nan {_OVERFLOWS}",
}
"""The special numbers at which eager's own result is an accident."""


def special_numbers(dtype):
    limits = torch.finfo(dtype)
    return {
        "nan": [math.nan],
        "inf": [math.inf],
        "-inf": [-math.inf],
        "zeros": [0.0, -0.0],
        "whole": [1.0, -1.0, 0.5, 2.0, 3.0, -3.0, 6.0],
        "large": [30.0, -30.0, 110.0, -110.0],
        "huge": [limits.max**0.6],
        "-huge": [-(limits.max**0.6)],
        "tiny": [limits.tiny**0.6, -(limits.tiny**0.6)],
    }


def sprinkled(tensor, numbers, share, seed):
    """`tensor` in the same layout, with some of its elements, and always the first, drawn from `numbers`."""
    generator = torch.Generator().manual_seed(seed)
    drawn = torch.tensor(numbers, dtype=tensor.dtype)[
        torch.randint(len(numbers), tensor.shape, generator=generator)
    ]
    chosen = torch.rand(tensor.shape, generator=generator) < share
    chosen.view(-1)[0] = True
    values = torch.where(chosen.to(tensor.device), drawn.to(tensor.device), tensor.detach())
    result = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=tensor.device)
    return result.copy_(values).requires_grad_(tensor.requires_grad)


def can_change(tensor):
    return (
        tensor.layout == torch.strided and tensor.numel() and torch._debug_has_internal_overlap(tensor) != 1
    )


def with_special_values(tensors):
    """Named variants of the tensors: each special number in one float tensor at a time, and then in all."""
    floats = [k for k, x in enumerate(tensors) if x.is_floating_point() and can_change(x)]
    for places in [[k] for k in floats[:3]] + [floats] * (len(floats) > 1):
        for name in special_numbers(torch.float32):
            for share in (0.15, 1) if name in ("zeros", "tiny", "-inf") else (0.15,):
                yield (
                    f"{name} in {share:.0%} of {places}",
                    [
                        sprinkled(x, special_numbers(x.dtype)[name], share, k) if k in places else x
                        for k, x in enumerate(tensors)
                    ],
                )


def with_bad_positions(tensors):
    """Named variants in which one element of an integer tensor lies at or beyond the end of some axis."""
    sizes = sorted({size for x in tensors for size in x.shape})
    for k, x in enumerate(tensors):
        if x.dtype in (torch.int32, torch.int64) and can_change(x):
            for position in (-1, -2, *sizes, *(-size - 1 for size in sizes), 1000):
                yield f"{position} in {k}", [*tensors[:k], sprinkled(x, [position], 0, k), *tensors[k + 1 :]]


def with_gaps(tensor):
    """The same values with no two side by side, which keeps eager out of its vector loops."""
    if not can_change(tensor):
        return tensor
    return torch.stack([tensor.detach()] * 2, -1)[..., 0].requires_grad_(tensor.requires_grad)


def widened(tensor):
    return (
        tensor.detach().double().requires_grad_(tensor.requires_grad)
        if tensor.is_floating_point()
        else tensor
    )
