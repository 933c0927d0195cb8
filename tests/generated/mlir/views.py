"""Steps that move data. A step takes a writer and a tensor, and gives a tensor, or None to decline."""

from dataclasses import replace

from generated.mlir.writer import SIZES, Size, joined, with_item


def _axis(write, x):
    return write.choose.integer(0, x.rank - 1)


def _retyped(write, x, sizes):
    return write.made(f"tensor.cast {x.name} : {x.type} to TYPE", sizes, x)


def transpose(write, x):
    order = write.choose.shuffled(range(x.rank))
    empty = write.empty([x.sizes[k] for k in order], x.element)
    text = f"linalg.transpose ins({x.name} : {x.type}) outs({empty.name} : TYPE) permutation = {order}"
    return write.made(text, empty.sizes, x)


def broadcast(write, x):
    axis = write.choose.integer(0, x.rank)
    sizes = [*x.sizes[:axis], Size(write.choose.pick(SIZES)), *x.sizes[axis:]]
    empty = write.empty(sizes, x.element)
    text = f"linalg.broadcast ins({x.name} : {x.type}) outs({empty.name} : TYPE) dimensions = [{axis}]"
    return write.made(text, sizes, x)


def reshape(write, x):
    axis = _axis(write, x)
    size, before = x.sizes[axis], [[k] for k in range(axis)]
    if axis + 1 < x.rank and write.choose.chance(0.5):
        groups = [*before, [axis, axis + 1], *([k] for k in range(axis + 2, x.rank))]
        both = write.compute("muli", size.value * x.shape[axis + 1], size, x.sizes[axis + 1])
        sizes = [*x.sizes[:axis], both, *x.sizes[axis + 2 :]]
        return write.made(f"tensor.collapse_shape {x.name} {groups} : {x.type} into TYPE", sizes, x)
    factor = Size(write.choose.pick([n for n in range(1, 34) if size.value % n == 0]))
    parts = write.choose.shuffled([factor, write.compute("divui", size.value // factor.value, size, factor)])
    groups = [*before, [axis, axis + 1], *([k + 1] for k in range(axis + 1, x.rank))]
    sizes = with_item(x.sizes, axis, *parts)
    text = f"tensor.expand_shape {x.name} {groups} output_shape [{joined(sizes)}] : {x.type} into TYPE"
    return write.made(text, sizes, x)


def _part(write, x):
    """The sizes of a strided part of `x`, and its offsets, sizes and strides as text."""
    axis, step = _axis(write, x), write.choose.pick([1, 1, 2, 3, 5])
    whole = x.sizes[axis]
    start = write.choose.integer(0, whole.value - 1)
    count = write.choose.integer(1, (whole.value - start - 1) // step + 1)
    sizes = with_item(x.sizes, axis, write.compute("subi", count, whole, Size(whole.value - count)))
    starts, steps = with_item([0] * x.rank, axis, start), with_item([1] * x.rank, axis, step)
    return sizes, f"{starts} [{joined(sizes)}] {steps}"


def extract_slice(write, x):
    if x.count == 0:
        return None
    sizes, place = _part(write, x)
    return write.made(f"tensor.extract_slice {x.name}{place} : {x.type} to TYPE", sizes, x)


def insert_slice(write, x):
    if x.count == 0:
        return None
    sizes, place = _part(write, x)
    given = write.argument([size.value for size in sizes], x.element)
    part = _retyped(write, given, sizes)
    text = f"tensor.insert_slice {part.name} into {x.name}{place} : {part.type} into TYPE"
    return write.made(text, x.sizes, replace(x, bound=max(x.bound, given.bound)))


def concat(write, x):
    axis = _axis(write, x)
    y = flip(write, x) if write.choose.chance(0.3) else x
    if write.choose.chance(0.5):
        given = write.argument(with_item(x.shape, axis, write.choose.pick((*SIZES, 0))), x.element)
        y = _retyped(write, given, with_item(x.sizes, axis, given.sizes[axis]))
    total = write.compute("addi", x.shape[axis] + y.shape[axis], x.sizes[axis], y.sizes[axis])
    text = f"tensor.concat dim({axis}) {x.name}, {y.name} : ({x.type}, {y.type}) -> TYPE"
    return write.made(text, with_item(x.sizes, axis, total), replace(x, bound=max(x.bound, y.bound)))


def pad(write, x):
    low, high = ([Size(write.choose.pick([0, 0, 1, 3, 16])) for _ in x.sizes] for _ in range(2))
    return write.padded(x, low, high, write.choose.pick([0, -2]))


def _extracted(write, x, sizes, inputs, axis, position):
    body = [f"%i{k} = linalg.index {k} : index" for k in range(x.rank)]
    indices = joined("%at" if k == axis else f"%i{k}" for k in range(x.rank))
    body += [*position, f"%y = tensor.extract {x.name}[{indices}] : {x.type}"]
    return replace(write.pointwise(sizes, inputs, x.element, body), bound=x.bound, error=x.error)


def flip(write, x):
    axis = _axis(write, x)
    last = write.operand(write.compute("subi", x.shape[axis] - 1, x.sizes[axis], Size(1)))
    return _extracted(write, x, x.sizes, [], axis, [f"%at = arith.subi {last}, %i{axis} : index"])


def roll(write, x):
    """Also repeats elements, since an index may be divided before it wraps."""
    axis = _axis(write, x)
    scale, shift, divisor = (write.constant(write.choose.pick([1, 1, 2, 3, 8])) for _ in range(3))
    position = [
        f"%scaled = arith.muli %i{axis}, {scale} : index",
        f"%shifted = arith.addi %scaled, {shift} : index",
        f"%divided = arith.divui %shifted, {divisor} : index",
        f"%at = arith.remui %divided, {write.operand(x.sizes[axis])} : index",
    ]
    return _extracted(write, x, x.sizes, [], axis, position)


def gather(write, x):
    if x.count == 0:
        return None
    axis, element = _axis(write, x), write.choose.pick(["i64", "i32"])
    size, axes = x.sizes[axis], [k for k in range(x.rank) if k == axis or write.choose.chance(0.3)]
    shape = with_item(x.shape, axis, write.choose.pick(SIZES))
    ids = write.argument([shape[k] for k in axes], element, -size.value, size.value - 1)
    position = [
        f"%id = arith.index_cast %x0 : {element} to index",
        f"%negative = arith.cmpi slt, %id, {write.constant(0)} : index",
        f"%wrapped = arith.addi %id, {write.operand(size)} : index",
        "%at = arith.select %negative, %wrapped, %id : index",
    ]
    sizes = with_item(x.sizes, axis, ids.sizes[axes.index(axis)])
    return _extracted(write, x, sizes, [(ids, [f"d{k}" for k in axes])], axis, position)


def scatter(write, x):
    """Writes `x` into a new tensor along its first axis. Of repeated positions the last wins."""
    if x.count == 0:
        return None
    rows = write.choose.pick(SIZES)
    ids = write.argument([x.shape[0], 1], write.choose.pick(["i64", "i32"]), 0, rows - 1)
    ids = _retyped(write, ids, [x.sizes[0], Size(1)])
    into = write.filled(with_item(x.sizes, 0, Size(rows)), x.element, -2)
    write.literal = False  # Upstream cannot lower this op.
    operands = f"{x.name} into {into.name}[{ids.name}]"
    text = f"tensor.scatter {operands} scatter_dims([0]) unique : ({x.type}, TYPE, {ids.type}) -> TYPE"
    return write.made(text, into.sizes, replace(x, bound=max(x.bound, 2)))


def triangle(write, x):
    """Keeps the elements on one side of a diagonal."""
    predicate = write.choose.pick(["sle", "sgt", "eq", "ne", "ult", "uge"])
    body = [
        f"%i = linalg.index {_axis(write, x)} : index",
        f"%j = linalg.index {_axis(write, x)} : index",
        f"%edge = arith.addi %j, {write.constant(write.choose.pick([0, 1, -1, 8, -17]))} : index",
        f"%inside = arith.cmpi {predicate}, %i, %edge : index",
        f"%y = arith.select %inside, %x0, {write.constant(0, x.element)} : {x.element}",
    ]
    return replace(write.pointwise(x.sizes, [x], x.element, body), bound=x.bound, error=x.error)
