"""One level of a merge sort."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.scalar import index
from tilewright.lowering.expand_sorts.items import Item, Items


def merge_chunk(
    build: Builder,
    items: Items,
    kernel: tix.KernelOp,
    tensors: Sequence[SSAValue],
    length: SSAValue,
    width: SSAValue,
    steps: SSAValue,
    chunk: int,
) -> None:
    """Fills the kernel, which writes `chunk` items of the merge of two runs of `width`, a power of two.

    `steps` halvings are enough to find how many items of each run lie ahead of the chunk.
    """
    (*row, number), f = kernel.axes, build.apply
    zero, one = build.constant(0), build.constant(1)
    first, last = f("muli", number, build.constant(chunk)), f("subi", length, one)
    start = f("andi", first, f("subi", zero, f("addi", width, width)))
    middle = f("minsi", f("addi", start, width), length)
    end = f("minsi", f("addi", middle, width), length)
    # The places of the next items of the two runs add up to this, as the chunk starts.
    diagonal = f("addi", middle, first)

    def read(where: Builder, place: SSAValue) -> Item:
        inside = where.apply("minui", place, last)
        return [where.insert(tix.LoadOp(tensor, [*row, inside])).result for tensor in tensors]

    bounds = [f("maxsi", start, f("subi", diagonal, end)), f("minsi", first, middle)]
    search = build.serial_loop(zero, steps, one, bounds)
    inner, (_, low, high) = build.at_end(search.body.block), search.body.block.args
    g = inner.apply
    probe = g("shrui", g("addi", low, high), one)
    opposite = g("subi", g("subi", diagonal, probe), one)
    is_ahead = g(
        "andi", g("cmpi.slt", low, high), items.precedes(inner, read(inner, probe), read(inner, opposite))
    )
    inner.end_scf([g("select", is_ahead, g("addi", probe, one), low), g("select", is_ahead, high, probe)])

    split = search.results[0]
    merge = build.serial_loop(zero, build.constant(chunk), one, [split, f("subi", diagonal, split)])
    inner, (step, left, right) = build.at_end(merge.body.block), merge.body.block.args
    g, a, b = inner.apply, read(inner, left), read(inner, right)
    wins = g("ori", g("cmpi.sge", right, end), items.precedes(inner, a, b))
    takes_left = g("andi", g("cmpi.slt", left, middle), wins)
    for x, y, out in zip(a, b, kernel.outs, strict=True):
        inner.insert(tix.StoreOp(g("select", takes_left, x, y), out, [*row, g("addi", first, step)]))
    taken = g("index_castui", takes_left, to=index)
    inner.end_scf([g("addi", left, taken), g("subi", g("addi", right, one), taken)])
