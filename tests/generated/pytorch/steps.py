"""The kinds of step. Each adds lines to a `Writer`, which drops the step if eager cannot run it."""

from generated.pytorch.inputs import FLOATS, OTHERS

_NUMBERS = ("s", "s", "k", "k", "scale", "scale", "2", "-3", "0.1", "260", "-500", "1e5", "0", "True", "0.5")
_FORMULAS = (
    ["{}.tanh()"], ["{}.sigmoid()"], ["{}.abs() + 1", "{}.log()"], ["{}.clamp(max=5).exp()"], ["F.silu({})"],
    ["{}.abs().sqrt()"], ["{}.atan()"], ["(-{}.clamp(-9, 9)).exp()", "1 + {}", "1 / {}"],
    ["{}.abs() + 0.5", "{}.rsqrt()"],
)  # fmt: skip
"""A line rounds once, so that its noise stands for that."""


def _pick(w, text):
    return w.rng.choice([part.strip() for part in text.split(";")])


def _view(w, x):
    a, b = w.axis(x), w.axis(x)
    return _pick(
        w,
        f"""{x}.transpose({a}, {b}); {x}.transpose({a}, {b}); {x}.movedim({a}, -1); {x}.unsqueeze({a});
        {x}.flatten({min(a, b)}, {max(a, b)}); {x}.select({a}, -1); {x}[..., 1:]; {x}[::2]; {x}[:-1];
        {x}.narrow({a}, 1, {x}.shape[{a}] - 1); {x}.unflatten({a}, (2, -1)); {x}.diagonal(0, {a}, {b});
        {x}.unfold({a}, 2, 2); {x}.chunk(2, {a})[-1]; {x}[None].expand(3, *{x}.shape); {x}.reshape(-1)""",
    )


def view(w):
    x = w.tensor()
    w.add(_view(w, x), moves=True)


def cut_by_sizes(w):
    """Under dynamic shapes the new size is bounded, or computed, and may be 0 or 1."""
    x = w.tensor()
    a, n = w.axis(x), w.rng.choice((2, 3, 5, 9, 20))
    size, other = f"{x}.shape[{a}]", f"{x}.shape[{w.axis(x)}]"
    cut = _pick(w, f":{n}; -{n}:; :{n}:2; :{size} // {n}; {size} % {n}:; :{size} // {other}; :{other}; ::{n}")
    part = w.add(f"{x}[{':, ' * a}{cut}]", moves=True)
    if w.rng.random() < 0.6:
        w.add(_pick(w, f"{x} * {part}; {part}.contiguous(); {part}.flatten() + 1"), "rounded")


def rearrange(w):
    x = w.tensor()
    a = w.axis(x)
    w.add(
        _pick(
            w,
            f"""{x}.flip({a}); {x}.roll({w.rng.randint(-3, 5)}, {a}); {x}.roll(2); {x}.contiguous();
            {x}.clone(); {x}.tril(); {x}.triu(1); {x}.repeat_interleave(2, {a}); {x}.tile((2,))""",
        ),
        moves=True,
    )


def concatenate(w):
    """Its parts go through the same views, and often the whole is viewed and summed."""
    x = w.tensor()
    parts = [x, *(w.tensor(like=x) for _ in range(w.rng.randint(1, 3)))]
    merges_heads = w.rank(x) > 2 and w.rng.random() < 0.5
    for _ in range(1 if merges_heads else w.rng.randint(0, 2)):
        a = max(0, w.rank(x) - 3)
        text = f"{parts[0]}.transpose({a}, {a + 1}).flatten({a + 1})" if merges_heads else _view(w, parts[0])
        viewed = {part: w.add(text.replace(parts[0], part), moves=True) for part in dict.fromkeys(parts)}
        parts = [viewed[part] for part in parts]
    axis = -1 if w.rng.random() < 0.5 else w.axis(parts[0])
    joined = w.add(f"torch.{w.rng.choice(('cat', 'cat', 'stack'))}([{', '.join(parts)}], {axis})", moves=True)
    if w.rng.random() < 0.5:
        w.add(f"{joined}.flatten(0, max(0, {joined}.dim() - 2)).sum(0)", "sum")


def pad(w):
    x = w.tensor()
    x = w.add(_view(w, x), moves=True) if w.rng.random() < 0.5 else x
    sides = [w.rng.randint(-1, 3) for _ in range(w.rng.choice((2, 2, 4)))]
    how = _pick(
        w, "value=0; value=k; value=-inf; value=1.5; mode='reflect'; mode='replicate'; mode='circular'"
    )
    w.add(f"F.pad({x}, {sides}, {how})", moves=True)


def arithmetic(w):
    x = w.tensor()
    y = w.tensor() if w.rng.random() < 0.5 else w.rng.choice(_NUMBERS)
    text = _pick(w, f"{x} + {y}; {x} - {y}; {y} - {x}; {x} * {y}; {y} * {x}; {x} / {y}; {x} * {x}")
    # On a GPU, eager divides by a number through its reciprocal.
    w.add(text, "function" if w.device == "cuda" and "/" in text and y in _NUMBERS else "rounded")


def selection(w):
    x, y, number = w.tensor(), w.tensor(), w.rng.choice(_NUMBERS)
    if w.rng.random() < 0.5:
        mask = w.add(f"{w.tensor(exact=True)} {_pick(w, '<; >=; ==; !=')} {number}", moves=True)
        text = f"torch.where({mask}, {x}, {y}); torch.where({mask}, {x}, k); {x}.masked_fill({mask}, k)"
    else:
        x, y = (w.tensor(exact=True), w.tensor(exact=True)) if w.backward else (x, y)
        text = f"""torch.maximum({x}, {y}); torch.minimum({x}, {y}); {x}.relu(); {x}.abs(); -{x};
            {x}.clamp(min={number}); {x}.clamp(-k, k); torch.full_like({x}, k)"""
    w.add(_pick(w, text), moves=True)


def discrete(w):
    x, y = w.tensor(exact=True), w.tensor(exact=True) if w.rng.random() < 0.4 else _pick(w, "k; 3; -6; 259")
    a = w.axis(x)
    w.add(
        _pick(
            w,
            f"""{x} // {y}; {x} % {y}; {x}.fmod({y}); {x} > {y}; {x} == {y}; {x} & {y}; {x} ^ {y};
            {x}.floor(); {x}.round(); {x}.sign(); {x}.argmax({a}); {x}.argmin(); {x}.max({a}).indices;
            {x}.any({a}); {x}.nan_to_num(0, 9, -9).clamp(0, 100).to(torch.{w.rng.choice(OTHERS)})""",
        ),
        "rounded",
    )


def cast(w):
    x = w.tensor()
    w.add(f"{x}.to(torch.{w.rng.choice(FLOATS if w.is_float(x) else FLOATS + OTHERS)})", "cast")


def function(w):
    x = w.tensor()
    for text in w.rng.choice(_FORMULAS):
        x = w.add(text.format(x), "function")


def reduce(w):
    x = w.tensor()
    over = f"{w.axis(x)}, keepdim={w.rng.random() < 0.6}" if w.rng.random() < 0.85 else ""
    if w.rng.random() < 0.3:
        x = w.tensor(exact=True) if w.backward else x
        w.add(f"{x}.{_pick(w, 'amax; amin')}({over})", moves=True)
    else:
        w.add(_pick(w, f"{x}.sum({over}); {x}.sum({over}); {x}.cumsum({w.axis(x)})"), "sum")


def statistic(w):
    x = w.tensor()
    a = w.axis(x)
    if w.rng.random() < 0.5:
        w.add(
            _pick(w, f"{x}.std({a}); {x}.var({a}, keepdim=True); {x}.std(); {x}.var({a}, correction=0)"),
            "spread",
        )
    else:
        text = f"{x}.softmax({a}); {x}.log_softmax({a}); {x}.mean({a}); {x}.float().logsumexp({a})"
        text += f"; {x} @ {x}.mT; F.gelu({x}); F.layer_norm({x}, {x}.shape[-1:])"
        w.add(_pick(w, text), "terms")


def running_product(w):
    x = w.tensor(exact=True)
    w.add(f"{x}.cumprod({w.axis(x)})", "product")


def share_of_a_sum(w):
    """A sum of whole numbers is exact, and so then is the quotient."""
    x = w.tensor()
    total = w.add(f"{x}.sum({w.rng.choice((-1, w.axis(x)))}, keepdim=True)", "sum")
    w.add(f"{x} / {total}", "rounded")


def find_the_maximum(w):
    """However a value is rounded, its maximum is one of its elements."""
    x = w.tensor()
    a = w.axis(x)
    if w.backward:
        x = w.tensor(distinct=True)
        y = w.add(
            _pick(w, f"F.normalize({x}, dim={a}); {x}.softmax({a}); {x}.atan(); 1 + {x}.tanh()"), "function"
        )
        w.add(f"{y}.amax({a})", moves=True)
    else:
        w.add(f"(({x} == {x}.amax({a}, keepdim=True)) | {x}.isnan()).any({a})", "certain")


def index(w):
    x = w.tensor()
    a = w.axis(x)
    ids = w.add(f"torch.arange(11, device={x}.device) * 7 % {x}.shape[{a}]", "certain")
    rows = w.add(
        _pick(w, f"{x}.index_select({a}, {ids}); {x}.movedim({a}, 0)[-{ids}].movedim(0, {a})"), moves=True
    )
    if w.rng.random() < 0.5 and not w.is_half(x):
        w.add(f"{x}.index_add({a}, {ids}.flip(0), {rows})", "sum")


def mutate(w):
    x = w.tensor()
    x = w.add(f"{x}.clone()", moves=True) if w.backward or w.rng.random() < 0.3 else x
    target = w.add(_view(w, x), moves=True) if w.rng.random() < 0.7 else x
    y = f"{w.tensor(like=target)}.flip(())" if w.rng.random() < 0.5 else w.rng.choice(_NUMBERS)
    w.add(
        f"{target}.{_pick(w, f'add_({y}); mul_({y}); sub_({y}); copy_({y}); fill_(k); zero_()')}",
        "rounded",
        mutates=target,
    )
    w.results.append(x)
    if w.rng.random() < 0.15:
        w.add(f"{x}.as_strided((2,), (1,), {w.rng.randint(0, 3)}) * 1", "rounded")


STEPS = (
    view, view, rearrange, concatenate, concatenate, pad, arithmetic, arithmetic, arithmetic, selection,
    selection, discrete, discrete, cast, function, reduce, statistic, running_product, share_of_a_sum,
    find_the_maximum, index, mutate, mutate,
)  # fmt: skip


def steps_for(seed):
    """Tests name seeds below 1,000 for their programs, which another step would change."""
    return STEPS if seed < 1000 else (*STEPS, cut_by_sizes, cut_by_sizes)
