"""Times plain matrix products and convolutions beside PyTorch's vendor libraries, as a Markdown table."""

import argparse
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from report import MEAN, Table, add_record_option, mean_cells
from timing import TARGETS, check, microseconds, prepare

MATRICES = [
    (256, 256, 256), (512, 512, 512), (1024, 1024, 1024), (2048, 2048, 2048),
    (1, 2048, 2048), (16, 2048, 2048), (197, 771, 333), (1001, 1003, 999),
]  # fmt: skip
"""M, K and N."""
CONVOLUTIONS = [(3, 64, 224, 7, 2), (64, 64, 56, 3, 1), (64, 128, 56, 3, 2), (256, 256, 14, 3, 1)]
"""Channels in and out, the image's edge, the window's edge and the stride."""


class Case(NamedTuple):
    name: str
    source: str
    shapes: Sequence[Sequence[int]]
    function: Callable[..., Any]


def tensor(shape: Sequence[int], dtype: str) -> str:
    return f"tensor<{'x'.join(map(str, shape))}x{dtype}>"


def program(shapes: Sequence[Sequence[int]], dtype: str, op: str, first: str = "", padded: str = "") -> str:
    """A function of `%a` and `%b` that sums into zeros. `first` may define `%padded` to stand for `%a`."""
    a, b, c = (tensor(shape, dtype) for shape in shapes)
    return f"""
    func.func @main(%a: {a}, %b: {b}) -> {c} {{
      %zero = arith.constant 0.0 : {dtype}
      {first}
      %empty = tensor.empty() : {c}
      %zeros = linalg.fill ins(%zero : {dtype}) outs(%empty : {c}) -> {c}
      %c = {op} ins({"%padded" if first else "%a"}, %b : {padded or a}, {b}) outs(%zeros : {c}) -> {c}
      return %c : {c}
    }}"""


def matrix_cases(dtype: str) -> Iterator[Case]:
    maps = ", ".join(f"affine_map<(m, n, k) -> ({axes})>" for axes in ("m, k", "n, k", "m, n"))
    for m, k, n in MATRICES:
        shapes = (m, k), (k, n), (m, n)
        source = program(shapes, dtype, "linalg.matmul")
        yield Case(f"`a @ b`, {m} x {k} x {n}", source, shapes[:2], lambda a, b: a @ b)
        shapes = (m, k), (n, k), (m, n)
        source = program(shapes, dtype, f"linalg.matmul indexing_maps = [{maps}]")
        yield Case(f"`a @ b.T`, {m} x {k} x {n}", source, shapes[:2], lambda a, b: a @ b.T)


def convolution_cases(dtype: str, images: int) -> Iterator[Case]:
    from torch.nn.functional import conv2d

    for channels, filters, edge, window, stride in CONVOLUTIONS:
        pad, out = window // 2, edge // stride
        shapes = (
            (images, channels, edge, edge),
            (filters, channels, window, window),
            (images, filters, out, out),
        )
        padded = tensor((images, channels, edge + 2 * pad, edge + 2 * pad), dtype)
        first = f"""%padded = tensor.pad %a low[0, 0, {pad}, {pad}] high[0, 0, {pad}, {pad}] {{
          ^bb0(%n: index, %f: index, %y: index, %x: index):
            tensor.yield %zero : {dtype}
          }} : {tensor(shapes[0], dtype)} to {padded}"""
        steps = f"dilations = dense<1> : vector<2xi64>, strides = dense<{stride}> : vector<2xi64>"
        yield Case(
            f"conv {window}x{window}/{stride}, {images} x {channels} x {edge}² to {filters}",
            program(shapes, dtype, f"linalg.conv_2d_nchw_fchw {{{steps}}}", first, padded),
            shapes[:2],
            functools.partial(conv2d, stride=stride, padding=pad),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", choices=TARGETS, default="cpu")
    parser.add_argument("--only", nargs="*", default=[""], metavar="TEXT", help="parts of the cases' names")
    add_record_option(parser)
    options = parser.parse_args()
    prepare(options.target)
    import torch

    import tilewright

    gpu = options.target == "cuda"
    dtype, kind = ("bf16", {"dtype": torch.bfloat16, "device": "cuda"}) if gpu else ("f32", {})
    table = Table(["Product", "Tilewright (µs)", "PyTorch (µs)", "Speedup"])
    speedups = []
    for case in (*matrix_cases(dtype), *convolution_cases(dtype, 32 if gpu else 2)):
        if not any(part in case.name for part in options.only):
            continue
        arguments = [torch.randn(shape, **kind) for shape in case.shapes]
        compiled = tilewright.compile(case.source, options.target)
        check(compiled, case.function, arguments)
        calls = {str(k): functools.partial(f, *arguments) for k, f in enumerate((compiled, case.function))}
        ours, theirs = microseconds(calls, gpu).values()
        speedups.append(theirs / ours)
        table.add([case.name, f"{ours:.0f}", f"{theirs:.0f}", f"{speedups[-1]:.2f}"])
    if not speedups:
        parser.error(f"no case has {' or '.join(options.only)} in its name")
    table.add([MEAN, "", "", *mean_cells([speedups])])
    table.record(options.record, gpu)


if __name__ == "__main__":
    main()
