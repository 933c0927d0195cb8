"""Hugging Face models with random weights, at their published sizes or small enough for tests."""

from typing import Any

import torch
import transformers as hf

NAMES = ("gpt2", "bert", "llama", "resnet18")


class FirstOutput(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.model(inputs)[0]


def make(name: str, batch: int, small: bool = False) -> tuple[torch.nn.Module, torch.Tensor]:
    """A model in evaluation mode, and an input of 128 tokens or 224 x 224 pixels (fewer if `small`)."""
    if name not in NAMES:
        raise ValueError(f"expected one of {', '.join(NAMES)}, found {name!r}")
    torch.manual_seed(0)
    tokens = torch.randint(100, (batch, 19 if small else 128))
    text = {
        "vocab_size": 100,
        "hidden_size": 48,
        "intermediate_size": 80,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
    }
    if name == "gpt2":
        sizes = {
            "vocab_size": 100,
            "n_embd": 48,
            "n_layer": 2,
            "n_head": 4,
            "bos_token_id": 0,
            "eos_token_id": 0,
        }
        model = hf.GPT2LMHeadModel(hf.GPT2Config(use_cache=False, **(sizes if small else {})))
    elif name == "bert":
        model = hf.BertModel(hf.BertConfig(use_cache=False, **(text if small else {})))
    elif name == "llama":
        large = {
            "hidden_size": 1024,
            "intermediate_size": 2816,
            "num_hidden_layers": 6,
            "num_attention_heads": 16,
        }
        config = hf.LlamaConfig(use_cache=False, num_key_value_heads=2, **(text if small else large))
        model = hf.LlamaForCausalLM(config)
    else:
        widths = [8, 8, 16, 16] if small else [64, 128, 256, 512]
        config = hf.ResNetConfig(
            layer_type="basic", depths=[2] * 4, hidden_sizes=widths, embedding_size=widths[0], num_labels=1000
        )
        model, edge = hf.ResNetForImageClassification(config), 40 if small else 224
        tokens = torch.randn(batch, 3, edge, edge)
    return FirstOutput(model).eval(), tokens
