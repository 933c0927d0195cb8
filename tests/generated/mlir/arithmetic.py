"""Pointwise steps. None reaches a case that MLIR leaves undefined."""

import math
from dataclasses import replace

from generated.mlir.writer import PRECISION, WIDTH

_UNSIGNED = ("andi", "ori", "xori", "minui", "maxui")
_COMPARISONS = {
    "cmpf": ["olt", "oeq", "ogt", "oge", "ole", "one", "une", "ult", "uge", "ueq", "uno", "ord"],
    "cmpi": ["slt", "eq", "ne", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"],
}


def approximate(x, bound, error):
    """`x` as the result of a math function whose exact value would be off by `error`."""
    units = 16 if PRECISION[x.element] >= 24 else 3
    return x.holding(bound, error + units * bound / 2 ** PRECISION[x.element])


def _float_function(write, x):
    t = x.element
    function = write.choose.pick(["negf", "absf", "tanh", "erf", "sin", "cos", "exp", "log", "sqrt", "round"])

    def apply(*body):
        return write.pointwise(x.sizes, [x], t, [f"{line} : {t}" for line in body])

    if function in ("negf", "absf"):
        op = "arith.negf" if function == "negf" else "math.absf"
        return replace(apply(f"%y = {op} %x0"), bound=x.bound, error=x.error)
    if function == "round":
        op = write.choose.pick(["floor", "ceil", "trunc", "round", "roundeven"])
        halved = apply(f"%half = arith.divf %x0, {write.constant(2, t)}", f"%y = math.{op} %half")
        return None if x.error else halved.holding(x.bound)
    if function == "exp":
        decayed = apply("%size = math.absf %x0", "%below = arith.negf %size", "%y = math.exp %below")
        return approximate(decayed, 1, x.error)
    if function in ("log", "sqrt"):
        positive = ["%size = math.absf %x0", f"%above = arith.addf %size, {write.constant(1, t)}"]
        bound = getattr(math, function)(x.bound + 1) + 1
        return approximate(apply(*positive, f"%y = math.{function} %above"), bound, x.error)
    # Some GPUs' sine and cosine lose accuracy in proportion to the argument.
    bound = 1 + x.bound if function in ("sin", "cos") else 1
    return approximate(apply(f"%y = math.{function} %x0"), bound, 1.2 * x.error)


def _integer_function(write, x):
    t, everything = x.element, 2 ** WIDTH[x.element]
    op = write.choose.pick(["divsi", "remsi", "floordivsi", "divui", "remui", "shli", "shrsi", "shrui"])
    amount = write.constant(write.choose.pick([1, 2, 3, 4, 7]), t)
    result = write.pointwise(x.sizes, [x], t, [f"%y = arith.{op} %x0, {amount} : {t}"])
    return result.holding(
        {"divui": everything, "shrui": everything, "shli": x.bound << 7}.get(op, x.bound + 7)
    )


def unary(write, x):
    if x.element == "i1":
        return cast(write, x)
    return (_float_function if x.is_float else _integer_function)(write, x)


def _cast_between(write, source, target):
    """The op, if there is one."""
    if "index" in (source, target):
        return "index_cast" if {source, target} <= WIDTH.keys() - {"i1"} else None
    if source in PRECISION and target in PRECISION:
        if {source, target} == {"f16", "bf16"}:
            return None
        return "extf" if PRECISION[source] < PRECISION[target] else "truncf"
    if source in PRECISION:
        return None if target == "i1" else "fptosi"
    if target in PRECISION:
        return "uitofp" if source == "i1" else "sitofp"
    return "trunci" if WIDTH[target] < WIDTH[source] else write.choose.pick(["extsi", "extui"])


def cast(write, x):
    target = write.choose.pick([t for t in (*PRECISION, "f32", *WIDTH) if t != x.element])
    op = _cast_between(write, x.element, target)
    if op is None or (op == "fptosi" and (x.error or write.special or x.bound >= 2 ** (WIDTH[target] - 1))):
        return None
    result = write.pointwise(x.sizes, [x], target, [f"%y = arith.{op} %x0 : {x.element} to {target}"])
    return result.holding(2 ** WIDTH[x.element] if op == "extui" else x.bound, x.error)


def _partner(write, x, element):
    """An earlier tensor of the same shape or a new one that is broadcast, and its map."""
    axes = list(range(x.rank))
    peers = [y for y in write.tensors if y.shape == x.shape and y.element == element]
    if peers and not write.choose.chance(0.5):
        return write.choose.pick(peers[::-1]), [f"d{k}" for k in axes]
    axes = [k for k in axes if not write.choose.chance(0.3)]
    axes = write.choose.shuffled(axes) if write.choose.chance(0.3) else axes
    return write.weights([x.shape[k] for k in axes], element), [f"d{k}" for k in axes]


def combine(write, x, y, y_map):
    t = x.element
    floats = ["addf", "subf", "mulf", "maximumf", "minimumf"]
    op = write.choose.pick(floats if x.is_float else ["addi", "subi", "muli", "minsi", "maxsi", *_UNSIGNED])
    result = write.pointwise(x.sizes, [x, (y, y_map)], t, [f"%y = arith.{op} %x0, %x1 : {t}"])
    if op.startswith("mul"):
        # An infinity times almost zero depends on the rounding.
        unstable = write.special and (x.error or y.error)
        return None if unstable else result.holding(x.bound * y.bound, x.bound * y.error + y.bound * x.error)
    if op.startswith(("add", "sub")):
        return result.holding(x.bound + y.bound, x.error + y.error)
    return result.holding(max(x.bound, y.bound) * (2 if op in _UNSIGNED else 1), max(x.error, y.error))


def binary(write, x):
    return combine(write, x, *_partner(write, x, x.element))


def compare(write, x):
    (y, y_map), op = _partner(write, x, x.element), "cmpf" if x.is_float else "cmpi"
    body = [f"%y = arith.{op} {write.choose.pick(_COMPARISONS[op])}, %x0, %x1 : {x.element}"]
    return None if x.error or y.error else write.pointwise(x.sizes, [x, (y, y_map)], "i1", body).holding(1)


def select(write, x):
    condition, (y, y_map) = _partner(write, x, "i1"), _partner(write, x, x.element)
    body = [f"%y = arith.select %x0, %x1, %x2 : {x.element}"]
    result = write.pointwise(x.sizes, [condition, x, (y, y_map)], x.element, body)
    return result.holding(max(x.bound, y.bound), max(x.error, y.error))


def hashed_mask(write, x):
    """Keeps the elements that integer arithmetic on their positions picks. It often wraps."""
    pick = write.choose.pick
    t = pick(["i64", "i32", "i16", "i8"])
    numbers = [
        n for n in (1, 2, 3, 16, 100, -7, 25173, 1664525, 6364136223846793005) if n < 2 ** (WIDTH[t] - 1)
    ]
    body = []
    for name in ("%h0", "%other"):
        body.append(f"{name}.at = linalg.index {write.choose.integer(0, x.rank - 1)} : index")
        body.append(f"{name} = arith.index_cast {name}.at : index to {t}")
    for k in range(steps := write.choose.integer(1, 4)):
        op = pick(["muli", "muli", "addi", "subi", "andi", "minsi", "maxsi", "remsi", "remui", "floordivsi"])
        may_be_zero = op[:3] not in ("rem", "flo") and write.choose.chance(0.3)
        operand = "%other" if may_be_zero else write.constant(pick(numbers), t)
        body.append(f"%h{k + 1} = arith.{op} %h{k}, {operand} : {t}")
    predicate, limit = pick(_COMPARISONS["cmpi"]), write.constant(pick([0, 1, 5]), t)
    body += [
        f"%kept = arith.cmpi {predicate}, %h{steps}, {limit} : {t}",
        f"%y = arith.select %kept, %x0, {write.constant(0, x.element)} : {x.element}",
    ]
    return replace(write.pointwise(x.sizes, [x], x.element, body), bound=x.bound, error=x.error)
