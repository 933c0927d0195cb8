"""Holds the backend to PyTorch's own database of ops. As a script it sweeps the database and prints totals.

With the plain samples, an op counts if `aot_eager` reproduces eager on them. It compiles if `strict` accepts
all of those. `--inputs errors` asks that each call which eager refuses is refused, and `--inputs special`
that special values and bad positions give eager's result or an error where it gives one.
"""

import argparse
import collections
import contextlib
import logging
import re
import warnings

import torch
from support import opinfo_inputs
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

TOLERANCES = {torch.float32: (2e-4, 2e-5), torch.bfloat16: (3e-2, 3e-2), torch.float16: (4e-3, 4e-3)}


def chosen_samples(op, dtype, device, count, backward):
    torch.manual_seed(0)
    samples = list(op.sample_inputs(device, dtype, requires_grad=backward and op.supports_autograd))
    step = max(1, len(samples) / count)
    return [samples[-1 - int(k * step)] for k in range(min(count, len(samples)))]


def tensors_of(sample):
    return [leaf for leaf in tree_leaves((sample.input, sample.args, sample.kwargs)) if torch.is_tensor(leaf)]


def function_of(op, sample, **settings):
    """The sample's call as a function of its tensors. `settings` go to `torch.compile`."""
    leaves, shape = tree_flatten((sample.input, sample.args, sample.kwargs))
    places = [k for k, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]
    function = op.get_op()

    def call(*given):
        replaced = dict(zip(places, given, strict=True))
        first, args, kwargs = tree_unflatten([replaced.get(k, leaf) for k, leaf in enumerate(leaves)], shape)
        return function(first, *args, **kwargs)

    if not settings:
        return call
    if "options" in settings:
        # Values are compared with eager's, under one seed.
        settings["options"] = {"random": "eager", **settings["options"]}
    torch._dynamo.reset()
    return torch.compile(call, fullgraph=True, **settings)


def run(op, sample, backward, **settings):
    return outcome(function_of(op, sample, **settings), tensors_of(sample), backward)


def outcome(function, tensors, backward):
    """The results, and the arguments afterwards or their gradients."""
    tensors = [copy_of(x.detach()).requires_grad_(x.requires_grad) for x in tensors]
    torch.manual_seed(0)
    results = function(*tensors)
    if not backward:
        return results, tensors
    outputs = [y for y in tree_leaves(results) if isinstance(y, torch.Tensor) and y.requires_grad]
    weights = [torch.randn(y.shape, device=y.device).to(y.dtype) for y in outputs]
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


def attempt(function, tensors, backward=False):
    """The tensors of the outcome, or the exception."""
    try:
        return [leaf for leaf in tree_leaves(outcome(function, tensors, backward)) if torch.is_tensor(leaf)]
    except Exception as error:
        return error


def brief(error):
    return " ".join(str(error).split())[:160]


def judge_errors(op, dtype=torch.float32, device="cpu", count=3, dynamic=False, backward=False, **options):
    """The database's own bad calls, and calls with the types that the op does not take."""
    samples = [error.sample_input for error in op.error_inputs(device)] if op.error_inputs_func else []
    for other in (torch.bool, torch.int64, dtype):
        if other not in op.supported_dtypes(device):
            with contextlib.suppress(Exception):
                samples += chosen_samples(op, other, device, 1, False)
    verdict = "skipped", ""
    for sample in samples:
        if isinstance(error := attempt(function_of(op, sample), tensors_of(sample)), Exception):
            ours = function_of(op, sample, backend="tilewright", dynamic=dynamic, options=options)
            if not isinstance(attempt(ours, tensors_of(sample)), Exception):
                return "known" if op.name in opinfo_inputs.ACCEPTED else "wrong", f"lost: {brief(error)}"
            verdict = "right", ""
    return verdict


def judge_special(op, dtype=torch.float32, device="cpu", count=3, dynamic=False, backward=False, **options):
    verdict, faults = "skipped", {}
    if "empty" in op.name or op.name.startswith(opinfo_inputs.UNSAFE):
        return verdict, ""
    for sample in chosen_samples(op, dtype, device, count, backward):
        tensors, eager = tensors_of(sample), function_of(op, sample)
        trains = any(x.requires_grad for x in tensors)
        strict = {"strict": True, **options}
        ours = function_of(op, sample, backend="tilewright", dynamic=dynamic, options=strict)
        # An op that runs in eager has nothing to show here, and `judge` reports one that fails.
        if not tensors or isinstance(attempt(ours, tensors, trains), Exception):
            continue
        verdict, variants = "right", list(opinfo_inputs.with_special_values(tensors))
        if device == "cpu":
            variants += opinfo_inputs.with_bad_positions(tensors)
        for name, variant in variants:
            is_quirk = name.split()[0] in opinfo_inputs.NOT_COMPARED.get(op.name, "").split()
            if not is_quirk and (fault := difference(ours, eager, variant, trains, dtype)):
                faults.setdefault(name.split()[0], f"{name}: {fault}")
    return ("wrong", "; ".join(faults.values())) if faults else (verdict, "")


def difference(ours, eager, tensors, backward, dtype):
    """Eager's scalar and vector loops differ at some NaNs, and f64 overflows later. Any of them will do."""
    actual, expected = (attempt(function, tensors, backward) for function in (ours, eager))
    if isinstance(expected, Exception):
        return None if isinstance(actual, Exception) else f"lost: {brief(expected)}"
    if isinstance(actual, Exception):
        return f"raised: {brief(actual)}"
    forms = opinfo_inputs.with_gaps, opinfo_inputs.widened
    others = [attempt(eager, list(map(form, tensors)), backward) for form in forms]
    references = [expected, *(other for other in others if not isinstance(other, Exception))]
    rtol, atol = TOLERANCES.get(dtype, TOLERANCES[torch.float32])
    for number, (got, *wanted) in enumerate(zip(actual, *references, strict=True)):
        if got.shape != wanted[0].shape or got.dtype != wanted[0].dtype:
            return f"tensor {number} is {got.dtype}{list(got.shape)}"
        if got.numel() and got.layout == torch.strided and not got.is_complex():
            # Terms as large as the largest result may have cancelled.
            slack = atol * max(1, wanted[0].double().nan_to_num(0, 0, 0).abs().max().item())
            tolerance = (rtol, slack) if got.is_floating_point() else (0, 0)
            close = [got.isclose(want.to(got.dtype), *tolerance, equal_nan=True) for want in wanted]
            if (wrong := ~torch.stack(close).any(0)).any():
                return f"tensor {number} has {got[wrong][0].item():.5g} for {wanted[0][wrong][0].item():.5g}"
    return None


JUDGES = {"samples": judge, "errors": judge_errors, "special": judge_special}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inputs", choices=JUDGES, default="samples")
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
            verdict, detail = JUDGES[options.inputs](
                op, dtype, options.device, options.samples, options.dynamic, options.backward, cpu=options.cpu
            )
            totals[verdict] += 1
            print(f"{verdict:9}{op.full_name} {detail}", flush=True)
    print(dict(totals))
    raise SystemExit(totals["wrong"] > 0)


if __name__ == "__main__":
    main()
