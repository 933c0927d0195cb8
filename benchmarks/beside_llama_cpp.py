"""Tokens per second of one published decoder, which it downloads, beside llama.cpp's `llama-bench`."""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from report import Table, add_record_option, cells
from timing import prepare

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOKENS, ROUNDS = 64, 5
FORMATS = {"f32": "F32", "bf16": "BF16", "int8": "Q8_0"}


def write_gguf(model: Any, kind: str, path: Path) -> None:
    """For timing only: it has no tokenizer, and leaves the rotary pairs in the order of `transformers`."""
    import gguf

    config, type_ = model.config, gguf.GGMLQuantizationType[kind]
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    file = gguf.GGUFWriter(path, "llama")
    file.add_tokenizer_model("none")
    file.add_vocab_size(config.vocab_size)
    file.add_context_length(config.max_position_embeddings)
    file.add_block_count(config.num_hidden_layers)
    file.add_embedding_length(config.hidden_size)
    file.add_feed_forward_length(config.intermediate_size)
    file.add_head_count(config.num_attention_heads)
    file.add_head_count_kv(config.num_key_value_heads)
    file.add_layer_norm_rms_eps(config.rms_norm_eps)
    for name, weight in model.named_parameters():
        own = type_ if weight.dim() == 2 else gguf.GGMLQuantizationType.F32
        data = gguf.quantize(weight.detach().numpy(), own)
        file.add_tensor(names.get_name(name, [".weight"]), data, raw_dtype=own)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()


def quantise(model: Any) -> None:
    """One scale for each row, written in plain PyTorch."""
    import torch

    class Int8Linear(torch.nn.Module):
        def __init__(self, weight: Any) -> None:
            super().__init__()
            self.scale = torch.nn.Buffer(weight.abs().amax(1) / 127)
            self.weight = torch.nn.Buffer((weight / self.scale[:, None]).round().to(torch.int8))

        def forward(self, x: Any) -> Any:
            return torch.nn.functional.linear(x, self.weight.to(x.dtype)) * self.scale

    for name, layer in list(model.named_modules()):
        if isinstance(layer, torch.nn.Linear):
            model.set_submodule(name, Int8Linear(layer.weight))


def generator(model: Any) -> Callable[[], float]:
    """Each call makes the tokens from an empty cache, and gives their rate."""
    import torch
    import transformers as hf

    cache, start = hf.StaticCache(model.config, TOKENS), torch.tensor([[model.config.bos_token_id]])

    def logits(token: Any) -> Any:
        return model(token, past_key_values=cache, use_cache=True).logits

    def generate() -> float:
        cache.reset()
        token, began = start, time.perf_counter()
        for _ in range(TOKENS):
            token = step(token).argmax(-1)
        return TOKENS / (time.perf_counter() - began)

    expected = logits(start).float()
    cache.reset()
    step = torch.compile(logits, backend="tilewright", fullgraph=True, options={"frozen": True})
    assert (step(start) - expected).norm() <= 0.05 * expected.norm(), "the logits are not eager's"
    return generate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_record_option(parser)
    options = parser.parse_args()
    prepare("cpu")
    import torch
    import transformers as hf

    torch.set_grad_enabled(False)
    table = Table(["Weights", "Tilewright (tokens/s)", "llama.cpp (tokens/s)", "Speedup"])
    for name, kind in FORMATS.items():
        torch._dynamo.reset()
        model = hf.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
        with tempfile.TemporaryDirectory() as folder:
            write_gguf(model, kind, path := Path(folder, "model.gguf"))
            if name == "int8":
                quantise(model)
            generate = generator(model.bfloat16() if name == "bf16" else model)
            flags = f"-p 0 -n {TOKENS} -r 1 -t {torch.get_num_threads()} -o json".split()
            rounds = []
            for _ in range(ROUNDS):
                run = subprocess.run(["llama-bench", "-m", path, *flags], capture_output=True, check=True)
                rounds.append((generate(), json.loads(run.stdout)[0]["avg_ts"]))
        ours, theirs = map(statistics.median, zip(*rounds, strict=True))
        table.add([name, *cells((ours, theirs), 0), f"{ours / theirs:.2f}"])
    table.record(options.record, gpu=False)


if __name__ == "__main__":
    main()
