"""Compares the backend with eager on one program: values, gradients, errors, layouts and inputs."""

import logging
import warnings

import torch

from generated.pytorch.program import magnitude
from generated.pytorch.writer import program_for

_NOISY_RUNS = 8
_MARGIN = 3
"""How many times as far as the noise moved it an element may be off."""
_GRADIENT_SHARE = {torch.float64: 1e-5, torch.float32: 1e-4, torch.float16: 2e-2, torch.bfloat16: 1e-1}
"""The noise does not reach the backward pass's own roundings."""


class Mismatch(AssertionError):
    pass


def check(program, device="cpu"):
    torch._dynamo.reset()
    logging.getLogger("tilewright").setLevel(logging.ERROR)
    compiled = torch.compile(program.function(), backend="tilewright", dynamic=program.dynamic or None)
    with warnings.catch_warnings(action="ignore"):
        for call in range(len(program.calls)):
            _check_call(program, compiled, call, device)


def _check_call(program, compiled, call, device):
    def in_eager(noise=None):
        arguments = program.arguments(call, device)
        values = program.run(arguments, noise)
        return _outcome(program, [values[name] for name in program.results], arguments)

    arguments = program.arguments(call, device)
    try:
        expected = in_eager()
    except (RuntimeError, NotImplementedError) as refusal:
        if "without overflow" not in str(refusal):
            return  # Eager lacks this op on the device that the program was not drawn on.
        try:
            compiled(*arguments)
        except RuntimeError as error:
            if "overflow" in str(error):
                return
            raise
        raise Mismatch(f"call {call} does not raise: {refusal}") from None
    actual = _outcome(program, compiled(*arguments), arguments)
    noise = torch.Generator().manual_seed(0)
    noisy = [
        in_eager(noise)
        for _ in range(_NOISY_RUNS if any(x.rounding != "exact" for x in program.lines) else 0)
    ]
    for name, want in expected.items():
        label, got = f"{name} of call {call}", actual[name]
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            raise Mismatch(f"{label} is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}")
        is_gradient = name.startswith("the gradient")
        floor = _gradient_floor(program, call, want) if is_gradient else 0
        if is_gradient and "torch.float16" in str(program):
            # Eager's backward pass overflows in steps that a fused one takes in f32.
            want = torch.where(want.isfinite(), want, got)
        _compare(label, got, want, [run[name] for run in noisy], floor)
        if (
            not is_gradient
            and (layouts := [_layout(side[name], side) for side in (actual, expected)])[0] != layouts[1]
        ):
            raise Mismatch(f"{label} has the strides and aliases {layouts[0]}, not {layouts[1]}")


def _outcome(program, results, arguments):
    inputs = {name: x for name, x in zip(program.parameters, arguments, strict=True) if torch.is_tensor(x)}
    outcome = {f"result {name}": x for name, x in zip(program.results, results, strict=True)}
    outcome |= {f"input {name}": x for name, x in inputs.items()}
    leaves = {name: x for name, x in inputs.items() if x.requires_grad}
    if outputs := [y for y in results if y.requires_grad]:
        weights = [(torch.arange(y.numel()) % 5 + 1).view(y.shape).to(y) for y in outputs]
        gradients = torch.autograd.grad(outputs, list(leaves.values()), weights, materialize_grads=True)
        outcome |= {f"the gradient of {name}": x for name, x in zip(leaves, gradients, strict=True)}
    return {name: x.detach() for name, x in outcome.items()}


def _gradient_floor(program, call, gradient):
    """Terms may cancel, so the share is of the largest gradient anywhere on the way."""
    values = program.run(program.arguments(call))
    tensors = [x for x in values.values() if torch.is_tensor(x) and x.requires_grad]
    outputs = [values[name] for name in program.results if values[name].requires_grad]
    on_the_way = torch.autograd.grad(
        outputs, tensors, [torch.full_like(y, 5) for y in outputs], materialize_grads=True
    )
    return max(map(magnitude, [gradient, *on_the_way])) * max(_GRADIENT_SHARE[x.dtype] for x in tensors)


def _layout(tensor, outcome):
    if not tensor.numel():
        return None
    strides = [step for size, step in zip(tensor.shape, tensor.stride(), strict=True) if size > 1]
    shared = [
        name for name, x in outcome.items() if name.startswith("input") and torch._C._is_alias_of(tensor, x)
    ]
    return strides, shared, tensor.storage_offset() if shared else None


def _compare(label, got, want, noisy, floor):
    wrong = (got != want) & ~(got.isnan() & want.isnan())
    if want.is_floating_point():
        wide = want.double()
        room = torch.full_like(wide, floor)
        for other in noisy:
            is_same = (other == want) | (other.isnan() & want.isnan())
            moved = torch.where(is_same, 0, (other.double() - wide).abs().nan_to_num(torch.inf, torch.inf))
            room = torch.maximum(room, floor + _MARGIN * moved)
        wrong &= ~((got.double() - wide).abs() <= room) & ~room.isinf()
    if wrong.any():
        at = tuple(wrong.nonzero()[0].tolist())
        raise Mismatch(
            f"{label} is {got[at].item()} at {list(at)}, not {want[at].item()} "
            f"({int(wrong.sum())} of {wrong.numel()} differ)"
        )


def check_seed(seed, device="cpu"):
    check(program_for(seed, device), device)


def shrunk(seed, device, attempts):
    """The error and the text of the smallest program found that fails as the seed's does."""

    def error_of(program):
        try:
            check(program, device)
        except Exception as error:
            return error
        return None

    program = program_for(seed, device)
    error, candidates = error_of(program), program.smaller()
    for _ in range(attempts):
        if (candidate := next(candidates, None)) is None:
            break
        if type(found := error_of(candidate)) is type(error):
            program, error, candidates = candidate, found, candidate.smaller()
    return f"{type(error).__name__}: {' '.join(str(error).split())[:400]}\n{program}"
