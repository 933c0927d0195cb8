"""Holds the backend to PyTorch's own database of ops. As a script it sweeps the database and prints totals.

An op counts if `aot_eager` reproduces eager on its samples. It compiles if `strict` accepts all of those.
"""

import argparse
import collections
import logging
import re
import warnings

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

TOLERANCES = {torch.float32: (2e-4, 2e-5), torch.bfloat16: (3e-2, 3e-2), torch.float16: (4e-3, 4e-3)}


def chosen_samples(op, dtype, device, count, backward):
    torch.manual_seed(0)
    samples = list(op.sample_inputs(device, dtype, requires_grad=backward and op.supports_autograd))
    step = max(1, len(samples) / count)
    return [samples[-1 - int(k * step)] for k in range(min(count, len(samples)))]


def run(op, sample, backward, **settings):
    """The results, and the arguments afterwards or their gradients. `settings` go to `torch.compile`."""
    leaves, shape = tree_flatten((sample.input, sample.args, sample.kwargs))
    places = [k for k, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]
    tensors = [copy_of(leaves[k].detach()).requires_grad_(leaves[k].requires_grad) for k in places]
    function = op.get_op()

    def call(*given):
        replaced = dict(zip(places, given, strict=True))
        first, args, kwargs = tree_unflatten([replaced.get(k, leaf) for k, leaf in enumerate(leaves)], shape)
        return function(first, *args, **kwargs)

    torch._dynamo.reset()
    torch.manual_seed(0)
    results = (torch.compile(call, fullgraph=True, **settings) if settings else call)(*tensors)
    if not backward:
        return results, tensors
    outputs = [y for y in tree_leaves(results) if isinstance(y, torch.Tensor) and y.requires_grad]
    weights = [torch.randn(y.shape, dtype=y.dtype, device=y.device) for y in outputs]
    gradients = torch.autograd.grad(
        outputs, [x for x in tensors if x.requires_grad], weights, allow_unused=True
    )
    return results, [gradient.contiguous() for gradient in gradients]


def copy_of(tensor):
    if tensor.layout != torch.strided:
        return tensor.clone()
    storage = tensor.untyped_storage().clone()
    return tensor.new_empty(0).set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())


def real_strides(tensor):
    if not isinstance(tensor, torch.Tensor) or tensor.layout != torch.strided or not tensor.numel():
        return None
    return [stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if size > 1]


def compare(actual, expected, dtype, values=True):
    rtol, atol = TOLERANCES.get(dtype, TOLERANCES[torch.float32])
    for got, want in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        if values:
            exact = isinstance(want, torch.Tensor) and not (want.is_floating_point() or want.is_complex())
            torch.testing.assert_close(
                got, want, rtol=rtol * (not exact), atol=atol * (not exact), equal_nan=True
            )
        else:
            assert (got.shape, got.dtype) == (want.shape, want.dtype)
        assert real_strides(got) == real_strides(want), f"strides {got.stride()}, expected {want.stride()}"


def judge(op, dtype=torch.float32, device="cpu", count=3, dynamic=False, backward=False, **options):
    """("skipped" | "compiled" | "eager" | "wrong", detail)."""
    verdict, is_defined = ("skipped", ""), "empty" not in op.name
    for sample in chosen_samples(op, dtype, device, count, backward):
        try:
            expected = run(op, sample, backward)
            compare(
                run(op, sample, backward, backend="aot_eager", dynamic=dynamic), expected, dtype, is_defined
            )
        except Exception:
            continue
        settings = {"backend": "tilewright", "dynamic": dynamic}
        try:
            try:
                actual = run(op, sample, backward, **settings, options={"strict": True, **options})
                verdict = verdict if verdict[0] == "eager" else ("compiled", "")
            except Exception as error:
                if (refused := re.search(r"(\S+) has no lowering", str(error))) is None:
                    raise
                actual, verdict = (
                    run(op, sample, backward, **settings, options=options),
                    ("eager", refused[1]),
                )
            compare(actual, expected, dtype, is_defined)
        except Exception as error:
            return (
                "wrong",
                f"{type(error).__name__}: {' '.join(str(error).split())[:300]} on {sample.summary()[:200]}",
            )
    return verdict


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--cpu", default="cpu", help="the backend's option of that name")
    parser.add_argument("--samples", type=int, default=3, help="how many of each op's samples")
    parser.add_argument("--dynamic", action="store_true")
    parser.add_argument("--backward", action="store_true", help="compare gradients too")
    parser.add_argument("--part", default="0/1", help="such as 2/8, to share the work among processes")
    parser.add_argument("--only", nargs="*", help="names of ops")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    dtype, (part, parts) = getattr(torch, options.dtype), map(int, options.part.split("/"))
    totals = collections.Counter()
    for op in op_db[part::parts]:
        if dtype in op.supported_dtypes(options.device) and op.full_name in (options.only or [op.full_name]):
            verdict, detail = judge(
                op, dtype, options.device, options.samples, options.dynamic, options.backward, cpu=options.cpu
            )
            totals[verdict] += 1
            print(f"{verdict:9}{op.full_name} {detail}", flush=True)
    print(dict(totals))
    raise SystemExit(totals["wrong"] > 0)


if __name__ == "__main__":
    main()
