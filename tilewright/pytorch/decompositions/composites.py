"""Stand-ins for the Python kernels that PyTorch runs ahead of autograd while it traces.

No table of decompositions sees those ops, and some of the kernels do not do what eager does.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch._C import DispatchKey
from torch._decomp.decompositions import upsample_compute_output_size
from torch._prims_common import suggest_memory_format

from tilewright.pytorch.decompositions import images, losses
from tilewright.pytorch.decompositions.rehearsal import Rehearsal, Rule
from tilewright.pytorch.dtypes import working
from tilewright.pytorch.ops.resizing import RESIZES

aten = torch.ops.aten
_AHEAD_OF_AUTOGRAD = (DispatchKey.Autograd, DispatchKey.CompositeImplicitAutograd)


@contextlib.contextmanager
def eagers_composites(rehearsal: Rehearsal) -> Iterator[None]:
    with contextlib.ExitStack() as stack:

        def install(op: Any, kernel: Rule | None, keys: Sequence[Any] = _AHEAD_OF_AUTOGRAD) -> None:
            stack.enter_context(_with_kernel(op, kernel, keys))

        for name in RESIZES:
            resize = getattr(aten, name)
            install(resize.default, None)
            install(resize.default, _resized, [DispatchKey.Meta])
            install(resize.vec, functools.partial(_resize, resize.default))
        for name in (*RESIZES, "_upsample_bicubic2d_aa"):
            backward = getattr(aten, f"{name}_backward").default
            install(backward, functools.partial(_resized_gradient, name), [DispatchKey.Meta])
        for op, kernel in {
            aten.affine_grid_generator.default: images.affine_grid,
            aten.multi_margin_loss.default: losses.multi_margin,
            aten.multilabel_margin_loss_forward.default: losses.multilabel_margin,
            aten.hardshrink.default: aten.hardshrink.default.py_kernels[DispatchKey.Autograd],
            aten.softshrink.default: _soft_shrink,
        }.items():
            install(op, rehearsal.noting(op, kernel), [DispatchKey.Autograd])
        install(aten.one_hot.default, rehearsal.noting(aten.one_hot.default, _one_hot))
        # Where no gradient is asked for, eager takes a kernel that has fewer types.
        install(
            aten.max_pool1d.default,
            rehearsal.noting(aten.max_pool1d.default, _in_cpp(aten.max_pool1d.default)),
        )
        install(aten.dropout.default, _dropout)
        install(aten._pad_circular.default, _pad_circular)
        for op in (aten.quantile.default, aten.nanquantile.default):
            install(op, functools.partial(_quantile, op))
        yield


@contextlib.contextmanager
def _with_kernel(op: Any, kernel: Rule | None, keys: Sequence[Any]) -> Iterator[None]:
    """Without a kernel, the op is traced whole."""

    def use(kernels: dict[Any, Rule]) -> None:
        op.py_kernels.clear()
        op.py_kernels.update(kernels)
        op._dispatch_cache.clear()

    before = dict(op.py_kernels)
    others = {key: rule for key, rule in before.items() if key not in keys}
    use(others if kernel is None else others | dict.fromkeys(keys, kernel))
    try:
        yield
    finally:
        use(before)


def _in_cpp(op: Any) -> Rule:
    return functools.partial(op._op_dk, DispatchKey.CompositeImplicitAutograd)


def _resize(op: Callable[..., Any], x: Any, size: Any, *options: Any) -> Any:
    *align_corners, factors = options
    size = upsample_compute_output_size(x.shape, size, factors)
    return op(x, size, *align_corners, *(factors or ()))


def _resized(x: Any, size: Sequence[Any], *_: Any, **__: Any) -> Any:
    """PyTorch's own rule for the shape fails on an empty batch."""
    return x.new_empty([*x.shape[:2], *size]).contiguous(memory_format=suggest_memory_format(x))


def _resized_gradient(name: str, gradient: Any, _: Any, shape: Sequence[Any], *__: Any, **___: Any) -> Any:
    """PyTorch's own rule for the shape takes no symbolic sizes."""
    result, keeps_layout = gradient.new_empty(shape), "linear" in name or ("nearest" in name and "2d" in name)
    return result.contiguous(memory_format=suggest_memory_format(gradient)) if keeps_layout else result


def _one_hot(ids: Any, num_classes: Any = -1) -> Any:
    classes = torch.arange(ids.max().item() + 1 if num_classes == -1 else num_classes, device=ids.device)
    # Looking each class up checks it, in the kernel that uses it.
    return (aten.embedding(classes[:, None], ids) == classes).long()


def _soft_shrink(x: Any, lambd: float = 0.5) -> Any:
    """What shrinks away is +0, whatever its sign was."""
    wide = x.to(working(x.dtype))
    return torch.where(wide.abs() <= lambd, 0, torch.where(wide > 0, wide - lambd, wide + lambd)).to(x.dtype)


def _dropout(x: Any, p: float, train: bool) -> Any:
    """One that drops nothing gives `x` itself, so that a write to the result changes `x`."""
    return (
        aten.native_dropout(x, p, train)[0]
        if train and p != 0
        else _in_cpp(aten.dropout.default)(x, p, train)
    )


def _pad_circular(x: Any, pads: Sequence[Any]) -> Any:
    """If one side is cut, the other may wrap more than once. PyTorch's copy then reads what it is writing."""
    padded = _in_cpp(aten._pad_circular.default)(x, pads)
    for axis, before, after in zip(range(x.dim() - 1, -1, -1), pads[::2], pads[1::2], strict=False):
        if min(before, after) < 0 < x.shape[axis] + min(before, after) < max(before, after):
            return _wrapped(x, pads, padded.shape)
    return padded


def _wrapped(x: Any, pads: Sequence[Any], shape: Sequence[Any]) -> Any:
    for axis, before, after in zip(range(x.dim() - 1, -1, -1), pads[::2], pads[1::2], strict=False):
        kept, steps = (
            x.shape[axis] + min(before, 0) + min(after, 0),
            torch.arange(shape[axis], device=x.device),
        )
        x = x.index_select(axis, (steps - max(before, 0)) % kept - min(before, 0))
    return x.contiguous()


def _quantile(op: Any, x: Any, q: Any, *arguments: Any, **keywords: Any) -> Any:
    if q.device.type == "cpu":
        aten._assert_async.msg(((q >= 0) & (q <= 1)).all(), "a quantile must lie between 0 and 1")
    return _in_cpp(op)(x, q, *arguments, **keywords)
