"""Everyday JAX programs. Each function gives one, and its arguments at full size or, for tests, small."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def normal(seed, *shape, scale=1.0):
    return jnp.asarray(np.random.default_rng(seed).standard_normal(shape, np.float32) * np.float32(scale))


def recurrent_network(is_small):
    steps, batch, width = (11, 3, 16) if is_small else (128, 32, 256)

    def gru(weights, xs):
        def step(h, x):
            (xr, xz, xn), (hr, hz, hn) = (
                jnp.split(x @ weights["x"] + weights["b"], 3, -1),
                jnp.split(h @ weights["h"], 3, -1),
            )
            z = jax.nn.sigmoid(xz + hz)
            h = (1 - z) * jnp.tanh(xn + jax.nn.sigmoid(xr + hr) * hn) + z * h
            return h, h

        return lax.scan(step, jnp.zeros_like(xs[0]), xs)

    weights = {name: normal(n, width, 3 * width, scale=width**-0.5) for n, name in enumerate("xh")}
    return gru, (weights | {"b": normal(2, 3 * width)}, normal(3, steps, batch, width))


def training_step(is_small):
    words, width, batch, length = (50, 16, 3, 5) if is_small else (4000, 256, 16, 64)

    def loss(weights, ids):
        x = weights["embedding"][ids[:, :-1]]
        x = x + jax.nn.gelu(jax.nn.standardize(x) @ weights["up"]) @ weights["down"]
        scores = jax.nn.log_softmax(x @ weights["embedding"].T)
        return -jnp.take_along_axis(scores, ids[:, 1:, None], -1).mean()

    def step(weights, moments, ids):
        value, gradients = jax.value_and_grad(loss)(weights, ids)
        moments = jax.tree.map(lambda m, g: 0.9 * m + g, moments, gradients)
        return value, jax.tree.map(lambda w, m: w - 0.01 * m, weights, moments), moments

    shapes = {"embedding": (words, width), "up": (width, 4 * width), "down": (4 * width, width)}
    weights = {name: normal(n, *shape, scale=0.05) for n, (name, shape) in enumerate(shapes.items())}
    ids = jnp.asarray(np.random.default_rng(0).integers(words, size=(batch, length + 1), dtype=np.int32))
    return step, (weights, jax.tree.map(jnp.zeros_like, weights), ids)


def dropout(is_small):
    def layer(key, x, residual):
        key, own = jax.random.split(key)
        kept = jax.random.bernoulli(own, 0.9, x.shape)
        return key, jax.nn.standardize(residual + jnp.where(kept, x / 0.9, 0))

    shape = (5, 33) if is_small else (1024, 768)
    return layer, (jax.random.key(0), normal(0, *shape), normal(1, *shape))


def attention(is_small):
    shape = (2, 19, 2, 8) if is_small else (2, 512, 8, 64)
    return (lambda q, k, v: jax.nn.dot_product_attention(q, k, v, is_causal=True)), [
        normal(n, *shape) for n in range(3)
    ]


def sampling_loop(is_small):
    words, width, steps = (500, 16, 10) if is_small else (16000, 128, 32)

    def generate(weights, key, first):
        def step(state):
            number, key, hidden, tokens = state
            key, own = jax.random.split(key)
            hidden = jnp.tanh(hidden @ weights["mix"] + weights["embedding"][tokens[:, number]])
            best, candidates = lax.top_k(hidden @ weights["head"], 40)
            choice = jax.random.categorical(own, best / 0.8)
            token = jnp.take_along_axis(candidates, choice[:, None], 1)[:, 0]
            return number + 1, key, hidden, tokens.at[:, number + 1].set(token)

        def goes_on(state):
            return (state[0] < steps) & jnp.any(state[3][:, state[0]] != 0)

        tokens = jnp.zeros((len(first), steps + 1), jnp.int32).at[:, 0].set(first)
        return lax.while_loop(goes_on, step, (0, key, jnp.zeros((len(first), width)), tokens))[3]

    shapes = {"embedding": (words, width), "mix": (width, width), "head": (width, words)}
    weights = {name: normal(n, *shape, scale=width**-0.5) for n, (name, shape) in enumerate(shapes.items())}
    return generate, (weights, jax.random.key(1), jnp.arange(1, 5))


PROGRAMS = {
    make.__name__: make for make in (recurrent_network, training_step, dropout, attention, sampling_loop)
}
