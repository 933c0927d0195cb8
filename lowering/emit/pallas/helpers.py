"""Definitions that emitted files may need, by name. Each calls only those ahead of it."""

from tilewright.lowering.emit.python.helpers import HOST_HELPERS

_ON_HOST = {
    "padded": '''
def padded(size, block=1):
    """A whole number of blocks, and at least one."""
    return max(1, pl.cdiv(size, block)) * block
''',
    "nonempty": '''
def nonempty(array):
    """Pallas takes no empty operand, even if the kernel never looks at it."""
    return array if array.size else jnp.zeros([max(1, size) for size in array.shape], array.dtype)
''',
    "is_reshape": """
def is_reshape(length, start, *axes):
    sizes = [size for size, _ in axes]
    dense = all(size == 1 or step == math.prod(sizes[n + 1 :]) for n, (size, step) in enumerate(axes))
    return dense and start == 0 and math.prod(sizes) == length
""",
    "places": """
def places(start, *axes):
    terms = jnp.ix_(*(jnp.arange(max(0, size)) * step for size, step in axes))
    if abs(start) + sum(abs(size * step) for size, step in axes) > jnp.iinfo(jnp.result_type(int)).max:
        raise OverflowError("a view reaches past what JAX can index")
    return sum(terms, jnp.asarray(start))
""",
    "view": '''
def view(array, *runs):
    """Replaces each axis by those of its run, (start, (size, step), ...). Outside the array it holds junk."""
    if not array.size:
        return jnp.zeros([max(0, size) for _, *axes in runs for size, _ in axes], array.dtype)
    for axis, (start, *axes) in reversed(list(enumerate(runs))):
        length, sizes = array.shape[axis], [max(0, size) for size, _ in axes]
        size, step = axes[0] if axes else (1, 1)
        low, high = sorted((start, start + (size - 1) * step))
        if len(axes) <= 1 and size > 0 and step and 0 <= low and high < length:
            array = lax.slice_in_dim(array, low, high + 1, abs(step), axis)
            array = jnp.flip(array, axis) if step < 0 else array
        elif not is_reshape(length, start, *axes):
            array = jnp.take(array, places(start, *axes).reshape(-1), axis, mode="clip")
        array = array.reshape([*array.shape[:axis], *sizes, *array.shape[axis + 1 :]])
    return array
''',
    "unview": '''
def unview(array, values, *runs):
    """The array, with `values` written through that view."""
    if not array.size or not values.size:
        return array
    if all(is_reshape(length, *run) for length, run in zip(array.shape, runs)):
        return values.reshape(array.shape)
    indices = jnp.ix_(*(places(*run).reshape(-1) for run in runs))
    values = values.reshape([index.size for index in indices])
    return array.at[indices].set(values, mode="drop", wrap_negative_indices=False)
''',
}

_FOR_CONTROL_FLOW = {
    "view_at": '''
def view_at(array, *runs):
    """As `view`, where a start may be traced."""
    shape = [max(0, size) for _, *axes in runs for size, _ in axes]
    if not array.size:
        return jnp.zeros(shape, array.dtype)
    for axis, (start, *axes) in enumerate(runs):
        if not isinstance(start, int) or not is_reshape(array.shape[axis], start, *axes):
            array = jnp.take(array, start + places(0, *axes).reshape(-1), axis, mode="clip")
    return array.reshape(shape)
''',
    "unview_at": """
def unview_at(array, values, *runs):
    if not array.size or not values.size:
        return array
    indices = jnp.ix_(*(start + places(0, *axes).reshape(-1) for start, *axes in runs))
    values = values.reshape([index.size for index in indices])
    return array.at[indices].set(values, mode="drop", wrap_negative_indices=False)
""",
    "element": """
def element(array, *indices):
    return jnp.asarray(nonempty(array))[indices]
""",
    "pick": '''
def pick(number, buffers):
    """The contents of the buffer that has this number."""
    if isinstance(number, int):
        return buffers[number]
    (_, contents), *others = buffers.items()
    for n, other in others:
        contents = jnp.where(number == n, other, contents)
    return contents
''',
    "put": '''
def put(number, contents, buffers):
    """The buffers, with new contents in the one that has this number."""
    if isinstance(number, int):
        return {**buffers, number: contents}.values()
    return [jnp.where(number == n, contents, old) for n, old in buffers.items()]
''',
    "first_failure": '''
def first_failure(failed, flags):
    """Later ones may only follow from it."""
    return jnp.where(failed.any(), failed, flags)
''',
    "checked": """
def checked(failed, check, holds):
    return first_failure(failed, jnp.zeros_like(failed).at[0, check].set(jnp.where(holds, 0, 1)))
""",
    "for_loop": '''
def for_loop(body, start, stop, step, *state):
    """Ends where the counter would wrap."""

    def advance(state):
        following = state[0] + step
        return jnp.where(following > state[0], following, stop), *body(*state)

    return lax.while_loop(lambda state: state[0] < stop, advance, (start, *state))[1:]
''',
    "while_loop": '''
def while_loop(before, after, *state):
    """`before` gives the condition, and then the state that `after` takes or the loop ends with."""
    return lax.while_loop(lambda s: s[0], lambda s: before(*after(*s[1:])), before(*state))[1:]
''',
}

_IN_KERNELS = {
    "is_first": """
def is_first(rank):
    return functools.reduce(jnp.logical_and, [pl.program_id(axis) == 0 for axis in range(rank)], True)
""",
    "loop": '''
def loop(dtype, start, stop, step, *initial):
    """Runs the function that it decorates for each step, and gives the values that it has carried."""

    def run(body):
        steps = (stop - start + step - 1) // step
        return lax.fori_loop(0, steps, lambda n, carried: body(dtype(start + n * step), *carried), initial)

    return run
''',
    "lane": '''
def lane(block, position, axis):
    """A TPU takes only scalars of 32 bits out of a block."""
    if block.ndim > 1 or block.dtype.itemsize >= 4:
        return lax.index_in_dim(block, position, axis, keepdims=False)
    wide = jnp.float32 if jnp.issubdtype(block.dtype, jnp.floating) else jnp.int32
    return lane(block.astype(wide), position, axis).astype(block.dtype)
''',
    "extremum": '''
def extremum(function, block, axis):
    """On a CPU, XLA's own reduction of a large block skips NaN."""
    return jnp.where(jnp.max((block != block).astype(jnp.int32), axis) > 0, jnp.nan, function(block, axis))
''',
    "reduce": """
def reduce(merge, axis, *blocks):
    while (half := blocks[0].shape[axis] // 2) > 0:
        blocks = merge(*(lax.slice_in_dim(b, s, s + half, axis=axis) for s in (0, half) for b in blocks))
    return [lane(block, 0, axis) for block in blocks]
""",
    "scan": """
def scan(merge, axis, *blocks):
    length, distance, part = blocks[0].shape[axis], 1, functools.partial(lax.slice_in_dim, axis=axis)
    while distance < length:
        earlier = [part(block, 0, length - distance) for block in blocks]
        merged = merge(*earlier, *(part(block, distance, length) for block in blocks))
        blocks = [jnp.concatenate([part(b, 0, distance), m], axis) for b, m in zip(blocks, merged)]
        distance *= 2
    return blocks
""",
    "scatter": '''
def scatter(ref, indices, value, mask, how):
    """Lanes that are masked off go to a spare element."""
    offset = functools.reduce(lambda total, pair: total * pair[1] + pair[0], zip(indices, ref.shape), 0)
    offset, value = jnp.broadcast_arrays(jnp.where(mask, offset, ref.size), value)
    elements = jnp.pad(ref[...].reshape(-1), (0, 1))
    ref[...] = getattr(elements.at[offset], how)(value)[:-1].reshape(ref.shape)
''',
    "report": """
def report(failed, check, lanes):
    bad = jnp.max(lanes.astype(jnp.int32)) if lanes.ndim else lanes.astype(jnp.int32)
    failed[...] |= jnp.where(lax.broadcasted_iota(jnp.int32, failed.shape, 1) == check, bad, 0)
""",
    "to_bf16": '''
def to_bf16(x):
    """Rounds the bits, since XLA drops a conversion to bf16 when one back to f32 follows."""
    if not x.ndim:
        return lane(to_bf16(jnp.full((1,), x)), 0, 0)
    bits = lax.bitcast_convert_type(x, jnp.int32)
    rounded = lax.bitcast_convert_type((bits + 0x7FFF + ((bits >> 16) & 1)) & -0x10000, jnp.float32)
    return jnp.where(x == x, rounded, x).astype(jnp.bfloat16)
''',
    "divf": '''
def divf(a, b):
    """XLA would multiply by the rounded reciprocal of a divisor that it knows to be uniform."""
    return a / jnp.where(a == a, b, a)
''',
    "keeping_nan": '''
def keeping_nan(function, a, b):
    """On a CPU, XLA's own maximum and minimum skip NaN once they are fused into a large reduction."""
    return jnp.where((a != a) | (b != b), jnp.nan, function(a, b))
''',
    "by_nonzero": '''
def by_nonzero(divide, a, b):
    """x / 0 and x % 0 are 0."""
    return jnp.where(b == 0, jnp.zeros_like(a), divide(a, jnp.where(b == 0, jnp.ones_like(b), b)))
''',
}

HELPERS = HOST_HELPERS | _ON_HOST | _FOR_CONTROL_FLOW | _IN_KERNELS
