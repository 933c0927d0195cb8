"""Real models, and a sample of PyTorch's database of ops, through the torch.compile backend."""

import copy
import os
import runpy

import pytest
from support import ROOT

torch = pytest.importorskip("torch")
hf = pytest.importorskip("transformers")
pytest.importorskip("expecttest")
from support.torch_support import fresh_dynamo, on_each_device, strict  # noqa: F401

networks = runpy.run_path(str(ROOT / "benchmarks" / "networks.py"))
SAMPLE = {
    "float32": "addcmul avg_pool2d cummax gather index_add logsumexp roll sort take tril var"
    " upsample_bilinear",
    "int64": "bitwise_right_shift cumsum floor_divide pow scatter",
    "uint8": "amax remainder",
    "bfloat16": "log_softmax lerp max_pool2d mean",
}


@pytest.fixture(autouse=True)
def without_tf32():
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


@on_each_device
@pytest.mark.parametrize("name", networks["NAMES"])
def test_inference_matches_eager(name, device):
    small = "TILEWRIGHT_FULL_MODELS" not in os.environ
    model, inputs = (part.to(device) for part in networks["make"](name, 2, small))
    with torch.no_grad():
        torch.testing.assert_close(strict(model, dynamic=None)(inputs), model(inputs), rtol=1e-4, atol=1e-4)


@on_each_device
def test_twenty_training_steps_track_eager(device):
    model, tokens = (part.to(device) for part in networks["make"]("gpt2", 4, small=True))

    def losses(model, compile_):
        def loss():
            return torch.nn.functional.cross_entropy(
                model(tokens)[:, :-1].flatten(0, 1), tokens[:, 1:].flatten()
            )

        optimizer, forward, history = torch.optim.AdamW(model.parameters(), 3e-3), compile_(loss), []
        for _ in range(20):
            optimizer.zero_grad()
            history.append(forward())
            history[-1].backward()
            optimizer.step()
        return torch.stack(history).detach()

    expected = losses(copy.deepcopy(model), lambda loss: loss)
    assert expected[-1] < expected[0] / 2
    torch.testing.assert_close(losses(model, lambda f: strict(f, dynamic=None)), expected, rtol=1e-3, atol=0)


@pytest.mark.skipif(
    "TILEWRIGHT_FULL_MODELS" not in os.environ, reason="downloads 350 MB: set TILEWRIGHT_FULL_MODELS"
)
def test_distilgpt2_generates_the_same_text():
    name = "distilbert/distilgpt2"
    model, tokenizer = hf.AutoModelForCausalLM.from_pretrained(name), hf.AutoTokenizer.from_pretrained(name)
    prompt = tokenizer("A compiler is a program that", return_tensors="pt")

    def text():
        return tokenizer.decode(model.generate(**prompt, max_new_tokens=30, do_sample=False)[0])

    expected = text()
    model.forward = strict(model.forward, dynamic=True)
    assert text() == expected


@on_each_device
@pytest.mark.parametrize(("dtype", "name"), [(d, n) for d, names in SAMPLE.items() for n in names.split()])
def test_op_from_the_database(dtype, name, device):
    import opinfo

    op = next(op for op in opinfo.op_db if op.name.removeprefix("nn.functional.") == name)
    assert opinfo.judge(op, getattr(torch, dtype), device, count=2) == ("compiled", "")
