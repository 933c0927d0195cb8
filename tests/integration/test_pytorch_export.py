"""Programs from `torch.export` go wherever MLIR does, and deploy without PyTorch."""

import math
import os
import pickle
import re
import runpy
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch")
safetensors = pytest.importorskip("safetensors.torch")
from support import build_flags
from support.torch_support import on_each_device
from torch import nn
from torch.export import Dim, export
from torch.nn.functional import interpolate

import tilewright
from tilewright import Error
from tilewright.builder import Function
from tilewright.ir import to_text
from tilewright.models import as_model
from tilewright.pytorch.size_texts import size_from_text
from tilewright.runtime.toolchain import find_compiler
from tilewright.tools import cli, opt_tool

MAIN = r"""#include <stdio.h>
#include <stdlib.h>
#include "model.h"
int main(int count, char** words) {
  char message[300];
  tw_model_weights* weights = tw_model_load(words[1], message, sizeof message);
  if (!weights || count != 4) return fputs(message, stderr), 1;
  int64_t rows = atoi(words[2]), length = atoi(words[3]), size;
  int64_t* data = malloc(2 * rows * length * sizeof(int64_t));
  if (fread(data, sizeof(int64_t), 2 * rows * length, stdin) != (size_t)(2 * rows * length)) return 2;
  int code = tw_model_result_sizes(rows, length, rows, length, &size);
  float* result = malloc(code ? 1 : size * WIDTH * sizeof(float));
  if (!code) code = tw_model_run(weights, data, rows, length, data + rows * length, rows, length, result);
  if (code) fputs(tw_model_message(code), stderr);
  else fwrite(result, sizeof(float), size * WIDTH, stdout);
  tw_model_free(weights), free(data), free(result);
  return code != 0;
}"""


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.norm = nn.Embedding(50, 16), nn.LayerNorm(16)
        self.layers = nn.ModuleDict({name: nn.Linear(16, 48) for name in ("first", "zwëite 😀")})
        self.register_buffer("places", torch.randn(16, 40).t(), persistent=False)

    def forward(self, ids, mask):
        x = self.words(ids) + self.places[: ids.shape[1]]
        for layer in self.layers.values():
            q, k, v = layer(self.norm(x))[:, None].chunk(3, -1)
            x = x + nn.functional.scaled_dot_product_attention(q, k, v, mask[:, None, None] > 0)[:, 0]
        return x.mean(1)


def sample(rows, length):
    return torch.randint(50, (rows, length)), (
        torch.arange(length) < length - torch.arange(rows)[:, None]
    ).long()


def exported_encoder(model):
    return export(model, sample(2, 7), dynamic_shapes=[{0: Dim.AUTO, 1: Dim.AUTO}] * 2)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    torch.manual_seed(0)
    model, path = Encoder().eval().requires_grad_(False), tmp_path_factory.mktemp("saved") / "model.pt2"
    torch.export.save(exported_encoder(model), path)
    return model, path


def built_in_c(archive, width, *flags):
    if shutil.which("gcc") is None:
        pytest.skip("gcc is not installed")
    folder = archive.parent
    assert cli.main(["export", str(archive), "-o", f"{folder}/model"]) == 0
    (folder / "main.c").write_text(MAIN)
    own = [*build_flags((folder / "model.cpp").read_text()), *flags]
    plain_c = ["gcc", "-std=c99", "-Wall", "-Wextra", "-Werror", f"-DWIDTH={width}", "-c", "main.c"]
    for command in (plain_c, [*find_compiler().command, *own, "model.cpp", "main.o", "-o", "main"]):
        subprocess.run(command, cwd=folder, check=True)

    def run(ids, mask, weights=folder / "model.safetensors"):
        data, command = (
            torch.stack([ids, mask]).numpy().tobytes(),
            [folder / "main", weights, *map(str, ids.shape)],
        )
        done = subprocess.run(command, input=data, capture_output=True, env={})
        if done.returncode:
            assert done.returncode == 1 and b"Sanitizer" not in done.stderr, done.stderr
            return done.stderr.decode()
        return torch.frombuffer(bytearray(done.stdout), dtype=torch.float32).view(-1, width)

    return run


@pytest.fixture(scope="module")
def in_c(saved):
    return built_in_c(saved[1], 16, "-fsanitize=address", "-O1")


def test_compile_takes_a_path_with_dynamic_sizes_and_names(saved):
    model, program = saved[0], tilewright.compile(saved[1])
    for ids, mask in (sample(2, 7), sample(1, 1), sample(5, 40)):
        expected = model(ids, mask)
        torch.testing.assert_close([program(ids, mask), program(mask=mask, ids=ids)], [expected] * 2)
        torch.testing.assert_close(torch.from_numpy(program(ids.numpy(), mask.numpy())), expected)
    torch.testing.assert_close(pickle.loads(pickle.dumps(program))(ids, mask), expected)
    for arguments, named, message in [
        (sample(2, 41), {}, r"expected ids.shape\[1\] <= 40"),
        ((sample(2, 8)[0], sample(2, 9)[1]), {}, "mask does not have the shape that was traced"),
        ((ids,), {}, "the model takes ids, mask, but mask is missing"),
        ((ids,), {"masks": mask}, "masks is unknown"),
        ((ids + 50, mask), {}, r"test_pytorch_export.py:\d+:1: error: .*out of range"),
    ]:
        with pytest.raises(Error, match=message):
            program(*arguments, **named)


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.tensor(2.0))
        self.register_buffer("log", torch.zeros(4, 3))

    def forward(self, image, parts, row, factor, total):
        self.log[row] = parts["b"]
        total += 1
        return {
            "bright": image // 2,
            "same": parts["a"].t(),
            "sum": self.log.sum(0) * self.scale * factor,
        }, None


def test_nested_arguments_constants_state_and_changed_weights():
    def arguments(row, factor=3):
        parts = {"a": torch.randn(3, 2).t(), "b": torch.randn(1, 3)}
        return torch.tensor([250, 3], dtype=torch.uint8), parts, torch.tensor([row]), factor

    ours, theirs, totals = Stateful(), Stateful(), [torch.zeros(2), torch.zeros(2)]
    program = tilewright.compile(export(ours, arguments(0), {"total": torch.zeros(2)}))
    ours.log.zero_()
    for row in range(3):
        given = arguments(row)
        torch.testing.assert_close(
            program(*given, total=totals[0]), tuple(theirs(*given, totals[1])[0].values())
        )
        for model in (ours, theirs):
            model.scale.data += 1
    torch.testing.assert_close((ours.log, totals[0]), (theirs.log, totals[1]))
    with pytest.raises(Error, match="factor was exported as 3"):
        program(*arguments(0, 4), total=totals[0])


def module_of(function):
    function.__code__ = function.__code__.replace(co_name="forward")
    return type("Model", (nn.Module,), {"forward": function})()


def test_dynamic_integers_and_assumed_conditions():
    model = module_of(lambda self, x, count: x[:count] * 2 if x.shape[0] % 3 == 0 else x)
    program = tilewright.compile(
        export(model, (torch.ones(9), 4), dynamic_shapes=[{0: Dim.AUTO}, Dim.DYNAMIC])
    )
    assert program(torch.arange(6.0), count=3).tolist() == [0, 2, 4]
    with pytest.raises(Error, match=r"expected .*% 3"):
        program(torch.arange(7.0), 3)


def with_any_length(model, length=8):
    return export(model, (torch.ones(1, 2, length),), dynamic_shapes=[{2: Dim.AUTO}])


CONDITIONS = {
    "quotient": lambda n: n / 2 > 1.2,
    "quotient at its bound": lambda n: n / 10 >= 0.7,
    "two quotients": lambda n: n / 3 < 27 / n,
    "product": lambda n: n * 0.7 >= 3.5,
    "root": lambda n: n**0.5 <= 3,
    "rounded": lambda n: math.ceil(n / 3) == 3,
}


@pytest.mark.parametrize("name", CONDITIONS)
def test_a_condition_with_floats_is_checked(name):
    holds = CONDITIONS[name]
    program = tilewright.compile(
        with_any_length(module_of(lambda self, x: x + 1 if holds(x.shape[2]) else x))
    )
    for x in (torch.randn(1, 2, n) for n in range(2, 13)):
        if holds(x.shape[2]):
            torch.testing.assert_close(program(x), x + 1)
        else:
            with pytest.raises(Error, match=r"expected .*x\.shape\[2\]"):
                program(x)


def resized_twice(self, x):
    return interpolate(interpolate(x, scale_factor=1.5).sin(), scale_factor=0.7, mode="linear")


SIZE_ARITHMETIC = {
    "comparison": lambda self, x: x * (x.shape[2] > 9),
    "choice": lambda self, x: x * torch.sym_ite(x.shape[2] > 9, x.shape[2], 2 * x.shape[2]),
    "resize": lambda self, x: interpolate(x, scale_factor=1.5),
    "two resizes": resized_twice,
    "size of a result": lambda self, x: (y := interpolate(x, scale_factor=1.3)) * (y.shape[2] > 12),
    "resize by sizes": lambda self, x: interpolate(
        x.sin(), scale_factor=1.3, mode="linear", recompute_scale_factor=True
    ),
    "slice": lambda self, x: x[..., : math.ceil(x.shape[2] / 3)] * 2,
}


@pytest.mark.parametrize("name", SIZE_ARITHMETIC)
def test_arithmetic_on_dynamic_sizes(name):
    program = tilewright.compile(with_any_length(model := module_of(SIZE_ARITHMETIC[name])))
    for x in (torch.randn(1, 2, n) for n in (8, 5, 11, 60)):
        torch.testing.assert_close(program(x), model(x), rtol=1e-4, atol=1e-4)


def test_pytorchs_own_decompositions_may_come_before_and_after():
    """It remembers which ops are composites, and we change that while we trace."""
    model, x = module_of(SIZE_ARITHMETIC["resize"]), torch.randn(1, 2, 8)
    exported = with_any_length(model)
    before = exported.run_decompositions().graph_module.code
    torch.testing.assert_close(tilewright.compile(exported)(x), model(x))
    assert exported.run_decompositions().graph_module.code == before


@pytest.mark.parametrize("rounding", ["math.trunc", "math.floor", "math.ceil", "round"])
def test_sizes_round_as_pythons_floats_do(rounding):
    factors = 1.5, 0.7, 1.1, 1 / 3, 0.35, 2**0.5, 0.001, 1234.567
    floats = [*(f"{c!r} * torch.sym_float(n)" for c in factors), "(n - 9) / 6", "7 / (n - 0.5)", "n ** 0.5"]
    texts, f = [f"{rounding}({x})" for x in floats], Function()
    n = f.integer()
    sizes = [size_from_text(f, text, {"n": n}) for text in texts]
    program = tilewright.compile(f.finish(*(f.compute([], lambda x=x: x.to("i64")) for x in sizes)))
    codes = [compile(text, "size", "eval") for text in texts]
    for n in [*range(3000), *np.random.default_rng(0).integers(2**32 // 30, size=1000) * 30]:
        names = {"n": int(n), "math": math, "torch": torch}
        assert [int(x) for x in program(int(n))] == [eval(code, names) for code in codes], n


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda self, x: x * torch.sym_int(x.shape[2] ** 0.7), "compute the size"),
        (lambda self, x: x + 1 if x.shape[2] ** 0.7 > 2 else x, "check the model's condition"),
    ],
)
def test_arithmetic_that_the_host_lacks_is_named(function, message):
    with pytest.raises(Error, match=rf"^cannot {message} .*x.shape\[2\]\) \*\* 0.*: .*integers"):
        tilewright.compile(with_any_length(module_of(function)))


def test_the_checks_of_arguments_cite_the_line_that_reads_them(saved):
    program, first = tilewright.compile(saved[1]), Encoder.forward.__code__.co_firstlineno
    for arguments, line in [(sample(2, 41), 1), (sample(0, 4), 1), ((sample(2, 8)[0], sample(2, 9)[1]), 4)]:
        with pytest.raises(Error) as caught:
            program(*arguments)
        assert caught.value.location == (__file__, first + line, 1)
    assert os.path.dirname(tilewright.__file__) not in to_text(as_model(saved[1]).module, locations=True)


def test_an_op_without_a_lowering_runs_in_eager_but_cannot_be_exported(tmp_path, capsys):
    model, x = module_of(lambda self, x: torch.sort(x * 2).values + 1), torch.randn(100).double()
    torch.export.save(export(model, (x,)), archive := tmp_path / "sorts.pt2")
    torch.testing.assert_close(tilewright.compile(archive)(x), model(x))
    assert cli.main(["export", str(archive), "-o", str(tmp_path)]) == 1
    place = f"{__file__}:{type(model).forward.__code__.co_firstlineno}:1"
    assert f"{place}: error: eager_sort_0 has no kernels of our own" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [archive]
    assert cli.main(["explain", str(archive), "-o", str(page := tmp_path / "page.html")]) == 0
    assert "an op that runs in eager" in page.read_text()
    with pytest.raises(Error, match=r"test_pytorch_export.py:\d+:1: error: aten.nonzero.* depends on data"):
        tilewright.compile(export(module_of(lambda self, x: x.nonzero() + 1), (x,)))


def test_every_command_takes_an_archive(saved, tmp_path, capsys):
    (model, archive), (ids, mask) = saved, sample(3, 5)
    np.savez(data := tmp_path / "in.npz", arg0=ids, arg1=mask)
    assert cli.main(["run", str(archive), "--inputs", str(data), "-o", str(tmp_path / "out.npz")]) == 0
    torch.testing.assert_close(torch.from_numpy(np.load(tmp_path / "out.npz")["res0"]), model(ids, mask))
    assert opt_tool.main([str(archive), "--cse", "--check-each-pass", "--inputs", str(data)]) == 0
    text = capsys.readouterr().out
    assert "@main(%ids: tensor<?x?xi64>, %mask: tensor<?x?xi64>, %p_words_weight: tensor<50x16xf32>" in text
    assert "dense<" not in text
    assert opt_tool.main([str(archive), "-o", str(archive)]) == 1
    assert cli.main(["tune", str(archive), "--inputs", str(data), "--budget", "0.1"]) == 0


class Pooled(torch.nn.Module):
    """Its second part asks for the sizes of what the first has computed."""

    def __init__(self):
        super().__init__()
        self.words, self.mix = torch.nn.Embedding(100, 32), torch.nn.Linear(32, 16)

    def forward(self, ids):
        return self.mix(self.words(ids)).tanh().sum(1)


def test_explaining_inlines_parts_with_dynamic_sizes(tmp_path):
    size, archive, report = torch.export.Dim.AUTO, tmp_path / "model.pt2", tmp_path / "report.html"
    exported = torch.export.export(
        Pooled(), (torch.randint(100, (3, 7)),), dynamic_shapes=[{0: size, 1: size}]
    )
    torch.export.save(exported, archive)
    assert cli.main(["explain", str(archive), "--target=cuda", "-o", str(report)]) == 0
    assert "@triton.jit" in report.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda path, data: path.write_bytes(data[: len(data) // 2]), "not a zip file"),
        (lambda path, data: path.write_bytes(data[:2000] + bytes(64) + data[2064:]), "is damaged"),
        (lambda path, data: path.write_bytes(b""), "not a zip file"),
        (lambda path, data: torch.save({"w": torch.ones(1)}, path), "torch.save wrote it"),
    ],
)
def test_a_bad_archive_is_named(spoil, reason, saved, tmp_path, capsys):
    spoil(path := tmp_path / "bad.pt2", saved[1].read_bytes())
    assert cli.main(["run", str(path)]) == opt_tool.main([str(path)]) == 1
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == 2 and all(f"cannot read '{path}'" in line and reason in line for line in lines)


def test_a_c_program_gives_eagers_results(saved, in_c):
    for inputs in (sample(1, 3), sample(4, 33)):
        torch.testing.assert_close(in_c(*inputs), saved[0](*inputs))
    assert in_c(*sample(1, 41)) == "expected ids.shape[1] <= 40"
    assert cli.main(["export", str(saved[1]), "-o", str(saved[1].parent)]) == 0


def spoilt_weights(good):
    """Each file, and what its error must say."""
    data, weights = good.read_bytes(), safetensors.load_file(good)
    yield data[:-5], "damaged"
    yield data[:-5] + bytes(5), "damaged (or cut short )?in the weight '.+'"
    yield b"\xff" * 8 + data[8:], "is damaged, or is no safetensors file"
    yield b"", "is damaged, or is no safetensors file"
    yield (
        safetensors.save({k: x for k, x in weights.items() if k != "norm.bias"}),
        "lacks the weight 'norm.bias'",
    )
    for other, found in ((torch.ones(17), r"F32\[17\]"), (torch.ones(16).half(), r"F16\[16\]")):
        message = rf"has 'norm.bias' as {found}, and the model needs F32\[16\]"
        yield safetensors.save(weights | {"norm.bias": other}), message


def test_bad_weights_are_named_and_other_weights_are_taken(saved, in_c, tmp_path):
    good, path, inputs = saved[1].with_suffix(".safetensors"), tmp_path / "other.safetensors", sample(2, 4)
    assert in_c(*inputs, path) == f"'{path}' cannot be opened"
    for data, message in spoilt_weights(good):
        path.write_bytes(data)
        assert re.search(f"'{path}' .*{message}", in_c(*inputs, path))
    data, random = good.read_bytes(), np.random.default_rng(0)
    for place in random.integers(8, 8 + int.from_bytes(data[:8], "little"), 60):
        path.write_bytes(data[:place] + random.choice([b'"', b"\\", b"9", b"\0", b"}"]) + data[place + 1 :])
        outcome = in_c(*inputs, path)
        assert isinstance(outcome, str) or torch.allclose(outcome, saved[0](*inputs), atol=1e-5)
    other = Encoder().eval().requires_grad_(False)
    safetensors.save_file(
        other.state_dict() | {"places": other.places.contiguous(), "spare": torch.ones(1)}, path
    )
    torch.testing.assert_close(in_c(*inputs, path), other(*inputs))


def test_a_users_own_weights_are_not_replaced(saved, tmp_path, capsys):
    safetensors.save_file({"w": torch.ones(1)}, tmp_path / "model.safetensors")
    assert cli.main(["export", str(saved[1]), "-o", str(tmp_path)]) == 1
    assert "will not replace" in capsys.readouterr().err and len(list(tmp_path.iterdir())) == 1


@on_each_device
def test_a_triton_module_reads_its_weights(device, saved, tmp_path):
    pytest.importorskip("triton")
    assert cli.main(["export", str(saved[1]), "--target", "cuda", "-o", str(tmp_path)]) == 0
    module, good = runpy.run_path(str(tmp_path / "model.py")), tmp_path / "model.safetensors"
    weights = module["load_weights"](good, device)
    torch.testing.assert_close(weights[0].cpu(), saved[0].words.weight)
    for data, message in spoilt_weights(good):
        (bad := tmp_path / "bad.safetensors").write_bytes(data)
        with pytest.raises(ValueError, match=message):
            module["load_weights"](bad, device)
    for ids, mask in (sample(2, 9), sample(3, 30)) if device == "cuda" else ():
        (result,) = module["run"](weights, mask=mask.cuda(), ids=ids.cuda())
        results = [result.cpu(), tilewright.compile(saved[1], "cuda")(ids.cuda(), mask.cuda()).cpu()]
        torch.testing.assert_close(results, [saved[0](ids, mask)] * 2, rtol=1e-4, atol=1e-4)


@pytest.mark.skipif(
    not os.environ.get("TILEWRIGHT_FULL_MODELS"), reason="downloads 90 MB: set TILEWRIGHT_FULL_MODELS"
)
def test_minilm_from_c(tmp_path):
    transformers, name = pytest.importorskip("transformers"), "sentence-transformers/all-MiniLM-L6-v2"

    def embed(self, ids, mask):
        states = self.encoder(ids, mask)[0] * mask[..., None]
        return nn.functional.normalize(states.sum(1) / mask.sum(1, keepdim=True))

    model, tokenize = module_of(embed), transformers.AutoTokenizer.from_pretrained(name)
    model.encoder = transformers.AutoModel.from_pretrained(name).eval().requires_grad_(False)
    torch.export.save(exported_encoder(model), Path(tmp_path, "model.pt2"))
    run = built_in_c(tmp_path / "model.pt2", 384)
    for texts in (["A tile."], ["Compilers turn programs into other programs. " * n for n in (1, 9, 4)]):
        batch = tokenize(texts, padding=True, return_tensors="pt")
        inputs = batch["input_ids"], batch["attention_mask"]
        torch.testing.assert_close(run(*inputs), model(*inputs), rtol=1e-4, atol=1e-5)


PLAIN_MAIN = r"""#include <stdio.h>
#include "model.h"
static float x[1 * 64 * 12 * 12], y[1 * 128 * 10];
int main(int count, char** words) {
  char message[300];
  tw_model_weights* weights = tw_model_load(words[count - 1], message, sizeof message);
  if (!weights || !fread(x, sizeof x, 1, stdin) || tw_model_run(weights, x, y)) return 1;
  tw_model_free(weights);
  return !fwrite(y, sizeof y, 1, stdout);
}"""


def small_network():
    layers = [nn.Conv2d(64, 64, 3, padding=1), nn.BatchNorm2d(64), nn.ReLU(), nn.Conv2d(64, 128, 3, 2)]
    model = nn.Sequential(*layers, nn.Flatten(2), nn.Linear(25, 120), nn.Linear(120, 10))
    model[1].running_mean.normal_(), model[1].running_var.uniform_(0.5, 2)
    return model.to(memory_format=torch.channels_last).eval().requires_grad_(False)


def test_loading_prepares_whichever_weights_it_is_given(tmp_path):
    torch.manual_seed(0)
    model, other, x = small_network(), small_network(), torch.randn(1, 64, 12, 12)
    torch.export.save(export(model, (x,)), archive := tmp_path / "model.pt2")
    assert cli.main(["export", str(archive), "-o", str(tmp_path)]) == 0
    source = (tmp_path / "model.cpp").read_text()
    assert (
        "sqrt" in source.partition("int tw_model(")[2] and "sqrt(" not in source.partition("int tw_model(")[0]
    )
    (tmp_path / "main.cpp").write_text(PLAIN_MAIN)
    flags = [*build_flags(source), "-fsanitize=address", "-O1"]
    subprocess.run(
        [*find_compiler().command, *flags, "model.cpp", "main.cpp", "-o", "main"], cwd=tmp_path, check=True
    )
    safetensors.save_file({k: w.contiguous() for k, w in other.state_dict().items()}, tmp_path / "other")
    for network, file in ((model, "model.safetensors"), (other, "other")):
        done = subprocess.run(
            ["./main", file], cwd=tmp_path, input=x.numpy().tobytes(), capture_output=True, check=True
        )
        result = torch.frombuffer(bytearray(done.stdout), dtype=torch.float32).view(1, 128, 10)
        torch.testing.assert_close(result, network(x), rtol=1e-4, atol=1e-5)
