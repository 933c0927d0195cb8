"""Runs one source, moe_routing.mlir, on NumPy arrays, under PyTorch's autograd and under `jax.grad`.

A layer sends each token to its experts' rows, lets the experts work, and merges their rows again by the
router's probabilities. Both frameworks use a GPU if they have one, JAX through jax-triton.
"""

from importlib.util import find_spec
from pathlib import Path

import numpy as np

import tilewright

SOURCE = Path(__file__).with_suffix(".mlir")
ENTRIES = ("permute", "unpermute", "unpermute_backward")


def routing_for_torch(target, **options):
    """`permute(tokens, row_map, capacity)` and `unpermute(rows, row_map, probs)`, with gradients."""
    import torch

    permute, unpermute, backward = (tilewright.compile(SOURCE, target, name, **options) for name in ENTRIES)

    class Permute(torch.autograd.Function):
        @staticmethod
        def forward(ctx, tokens, row_map, capacity):
            ctx.save_for_backward(row_map)
            return permute(tokens, row_map, tokens.new_zeros(capacity, tokens.shape[1]))

        @staticmethod
        def backward(ctx, grad):
            (row_map,) = ctx.saved_tensors
            return unpermute(grad, row_map, grad.new_ones(row_map.shape)), None, None

    class Unpermute(torch.autograd.Function):
        @staticmethod
        def forward(ctx, rows, row_map, probs):
            ctx.save_for_backward(rows, row_map, probs)
            return unpermute(rows, row_map, probs)

        @staticmethod
        def backward(ctx, grad):
            grad_rows, grad_probs = backward(grad, *ctx.saved_tensors)
            return grad_rows, None, grad_probs

    return Permute.apply, Unpermute.apply


def routing_for_jax(target, **options):
    """The same two functions, for `jax.jit` and `jax.grad`. `capacity` is static."""
    import jax
    import jax.numpy as jnp

    import tilewright.jax

    scatter, merge, backward = (tilewright.jax.compile(SOURCE, target, name, **options) for name in ENTRIES)

    def permute_forward(tokens, row_map, capacity):
        return scatter(tokens, row_map, jnp.zeros((capacity, tokens.shape[1]), tokens.dtype)), row_map

    def permute_backward(capacity, row_map, grad):
        return merge(grad, row_map, jnp.ones(row_map.shape, grad.dtype)), None

    def unpermute_forward(rows, row_map, probs):
        return merge(rows, row_map, probs), (rows, row_map, probs)

    def unpermute_backward(saved, grad):
        grad_rows, grad_probs = backward(grad, *saved)
        return grad_rows, None, grad_probs

    permute = jax.custom_vjp(lambda *arguments: permute_forward(*arguments)[0], nondiff_argnums=(2,))
    permute.defvjp(permute_forward, permute_backward)
    unpermute = jax.custom_vjp(lambda *arguments: unpermute_forward(*arguments)[0])
    unpermute.defvjp(unpermute_forward, unpermute_backward)
    return permute, unpermute


def sample(count, choices, width):
    """Tokens, a row map that drops about a quarter of the choices, probabilities, and a gain per row."""
    random, capacity = np.random.default_rng(0), count * choices + 3
    row_map = random.permutation(capacity)[: count * choices].reshape(count, choices).astype(np.int32)
    row_map[random.random(row_map.shape) < 0.25] = -1
    shapes = (count, width), (count, choices), (capacity, 1)
    tokens, probs, gains = (random.standard_normal(shape, np.float32) for shape in shapes)
    return tokens, row_map, probs, gains


def layer(routing, tokens, row_map, probs, gains):
    """Here the experts only scale their rows."""
    permute, unpermute = routing
    return unpermute(permute(tokens, row_map, len(gains)) * gains, row_map, probs)


def step_in_torch(routing, arrays, device="cpu"):
    """The layer's result, and the gradients of half its sum of squares for tokens, probs and gains."""
    import torch

    tokens, row_map, probs, gains = (torch.from_numpy(array).to(device) for array in arrays)
    leaves = [leaf.requires_grad_() for leaf in (tokens, probs, gains)]
    result = layer(routing, tokens, row_map, probs, gains)
    gradients = torch.autograd.grad((result * result).sum() / 2, leaves)
    return [tensor.detach().cpu().numpy() for tensor in (result, *gradients)]


def step_in_jax(routing, arrays):
    """The same as `step_in_torch`, as one jitted computation."""
    import jax

    def loss(*arguments):
        result = layer(routing, *arguments)
        return (result * result).sum() / 2, result

    gradients, result = jax.jit(jax.grad(loss, argnums=(0, 2, 3), has_aux=True))(*arrays)
    return [np.asarray(array) for array in (result, *gradients)]


def step_in_numpy(tokens, row_map, probs, gains):
    """The same again, in closed form."""
    kept = row_map >= 0
    scale = (probs * gains[row_map, 0] * kept).sum(1, keepdims=True)
    energy = (tokens * tokens).sum(1, keepdims=True) * scale
    grad_gains = np.zeros_like(gains)
    grad_gains[row_map[kept], 0] = (energy * probs)[kept]
    return tokens * scale, tokens * scale**2, energy * gains[row_map, 0] * kept, grad_gains


def main():
    arrays = tokens, row_map, probs, gains = sample(64, 2, 96)
    expected = step_in_numpy(*arrays)

    def report(results, where):
        tilewright.synchronize()
        for result, wanted in zip(results, expected, strict=False):
            np.testing.assert_allclose(result, wanted, rtol=1e-4, atol=1e-3)
        print(f"{where}: {'the result matches' if len(results) == 1 else 'the result and gradients match'}.")

    permute, unpermute = (tilewright.compile(SOURCE, "cpu", name) for name in ENTRIES[:2])
    rows = permute(tokens, row_map, np.zeros((len(gains), tokens.shape[1]), np.float32))
    report([unpermute(rows * gains, row_map, probs)], "NumPy arrays on the CPU")

    if find_spec("torch"):
        import torch

        device = "cuda" if torch.cuda.is_available() else "cpu"
        report(step_in_torch(routing_for_torch(device), arrays, device), f"PyTorch on {device}")
    if find_spec("jax"):
        import jax

        if jax.default_backend() == "gpu" and find_spec("jax_triton"):
            report(step_in_jax(routing_for_jax("cuda"), arrays), "JAX through jax-triton")
        else:
            report(step_in_jax(routing_for_jax("pallas", emulate=True), arrays), "JAX, interpreting Pallas")


if __name__ == "__main__":
    main()
