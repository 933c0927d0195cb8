"""Greedy `generate` with published weights, which it downloads, beside eager and Inductor."""

import argparse
import functools
import statistics
import time
from typing import Any

from report import Table, add_record_option, cells
from timing import prepare

MODELS = ("distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct")
PROMPT = "A compiler is a program that translates"
TOKENS, ROUNDS = 32, 5


def measure(name: str, cache: str) -> list[float]:
    """Milliseconds for each token: ours, eager's and Inductor's."""
    import torch
    import transformers as hf

    torch._dynamo.reset()
    prompt = hf.AutoTokenizer.from_pretrained(name)(PROMPT, return_tensors="pt")
    model = hf.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    settings = {"cache_implementation": "static"} if cache == "static" else {}
    settings |= {
        "min_new_tokens": TOKENS,
        "max_new_tokens": TOKENS,
        "do_sample": False,
        "disable_compile": True,
    }

    def generate(forward: Any) -> Any:
        model.forward = forward
        return model.generate(**prompt, **settings)

    eager = model.forward
    forwards = [torch.compile(eager, backend="tilewright"), eager, torch.compile(eager)]
    calls = [functools.partial(generate, forward) for forward in forwards]
    ours, expected, _ = [call() for call in calls * 2][3:]
    assert torch.equal(ours, expected), "the tokens are not eager's"
    rounds: list[list[float]] = [[] for _ in calls]
    for call, times in [*zip(calls, rounds, strict=True)] * ROUNDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return [1e3 * statistics.median(times) / TOKENS for times in rounds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="*", default=MODELS, metavar="NAME")
    add_record_option(parser)
    options = parser.parse_args()
    prepare("cpu")
    table = Table(["Model", "Cache", "Tilewright (ms)", "eager (ms)", "Inductor (ms)", "Speedup"], labels=2)
    for name in options.models:
        for cache in ("static", "dynamic"):
            ours, *peers = times = measure(name, cache)
            table.add([name.rpartition("/")[2], cache, *cells(times, 1), f"{min(peers) / ours:.2f}"])
    table.record(options.record, gpu=False)


if __name__ == "__main__":
    main()
