"""Draws the arguments of a program: types, data and layouts, for two calls."""

import math

SIZES = (1, 2, 3, 4, 5, 7, 8, 8, 16, 17, 24, 33, 41, 64)
FLOATS = ("float32",) * 6 + ("float64", "float16", "bfloat16")
OTHERS = ("int64", "int32", "int16", "int8", "uint8", "bool")
_MOST_ELEMENTS = 20_000
_DATA = {
    "normal": "torch.randn({shape})",
    "whole": "torch.randint(-4, 9, {shape})",
    "sparse": "torch.randint(1, 128, {shape}) * (torch.rand({shape}) < 0.08)",
    "constant": "torch.full({shape}, {constant})",
    "offset": "torch.randn({shape}) + 300",
    "extreme": "torch.randn({shape}) * {extreme}",
    "special": "torch.tensor([nan, inf, -inf, 0.0, -0.0, *torch.randn(35)])[torch.randint(40, {shape})]",
    "bytes": "torch.randint(-128, 256, {shape})",
}
_FLOAT_DATA = ("normal",) * 4 + (
    "whole",
    "whole",
    "sparse",
    "sparse",
    "constant",
    "offset",
    "extreme",
    "special",
)
_LAYOUTS = ("dense",) * 5 + ("permuted", "permuted", "offset", "gaps")


def draw_inputs(rng, dynamic, backward):
    """The names of the parameters, and for each call the statements that define them."""
    shape = [math.inf]
    while math.prod(shape) > _MOST_ELEMENTS:
        shape = [rng.choice(SIZES) for _ in range(rng.choice((1, 2, 2, 2, 3, 3, 4, 4)))]
    shapes = [shape, [size + size % 3 * 2 * (size > 1) for size in shape] if dynamic else shape]
    calls, usual = [[], []], rng.choice(FLOATS)
    names = [f"v{number}" for number in range(rng.randint(1, 3))]
    if len(names) > 1 and not backward and rng.random() < 0.1:
        shared, names_left = names[:2], names[2:]
        for call, sizes, start in zip(calls, shapes, rng.sample((0, 1, 2, 200), 2), strict=True):
            whole = f"torch.randint(-4, 9, {[sizes[0] + 200, *sizes[1:]]}).to(torch.{usual})"
            call += [f"whole = placed({whole})", f"{shared[0]} = whole[1:{1 + sizes[0]}]"]
            call.append(f"{shared[1]} = whole[{start}:{start + sizes[0]}]")
    else:
        names_left = names
    for name in names_left:
        is_float = rng.random() < 0.75 or (backward and name == "v0")
        dtype = (usual if rng.random() < 0.8 else rng.choice(FLOATS)) if is_float else rng.choice(OTHERS)
        rank = len(shape) if name == "v0" or rng.random() < 0.7 else rng.randint(0, len(shape))
        for call, text in zip(calls, _tensors(rng, [s[len(s) - rank :] for s in shapes], dtype), strict=True):
            call.append(f"{name} = {text}" + ".requires_grad_()" * (backward and is_float))
    floats, integers = (0.1, -2.5, 3.0, 1e-7, 131072.0), (2, 3, -5, 100, 259, -200, 70000)
    numbers = [
        rng.sample(choices, 2) if rng.random() < 0.4 else [rng.choice(choices)] * 2
        for choices in (floats, integers)
    ]
    for call, real, whole in zip(calls, *numbers, strict=True):
        call += [f"s, k = {real}, {whole}", f"scale = placed(torch.tensor({real}))"]
    return (*names, "s", "k", "scale"), tuple("\n".join(call) for call in calls)


def _tensors(rng, shapes, dtype):
    kind = rng.choice(_FLOAT_DATA if "float" in dtype else ("whole", "whole", "bytes"))
    extremes = (1e3, 1e-3) if dtype == "float16" else (1e20, 1e-25, 1e10)
    details = {"constant": rng.choice((0.1, 1e4 / 3, -7.7, 0.0)), "extreme": rng.choice(extremes)}
    layout, rank = rng.choice(_LAYOUTS) if shapes[0] else "dense", len(shapes[0])
    order = [0, 2, 3, 1] if rank == 4 and rng.random() < 0.6 else rng.sample(range(rank), rank)
    for shape in shapes:
        stored, view = shape, ""
        if layout == "permuted":
            stored, view = [shape[k] for k in order], f".permute({[order.index(k) for k in range(rank)]})"
        elif layout == "offset":
            start = rng.randint(1, 3)
            stored, view = [shape[0] + start, *shape[1:]], f"[{start}:]"
        elif layout == "gaps":
            stored, view = [*shape[:-1], shape[-1] * 2], "[..., ::2]"
        yield f"placed(({_DATA[kind].format(shape=stored, **details)}).to(torch.{dtype})){view}"
