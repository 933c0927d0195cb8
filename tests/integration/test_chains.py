"""The passes for chains by value, on their lit cases and on the corpus."""

import pytest
from support import CORPUS, LIT, run_pipeline
from xdsl.ir import BlockArgument

from tilewright.checking.checker import Fault, check_passes
from tilewright.dialects import tile
from tilewright.frontends.reader import parse_module
from tilewright.lowering.pipelines.syntax import parse_pipeline
from tilewright.passes.common import skip_masked
from tilewright.passes.common.online_reductions import chunks

pytestmark = pytest.mark.filterwarnings("ignore::tilewright.errors.Remark")
CPU = "online-reductions{target=avx2},skip-masked{device=cpu},bufferize,block-chains{target=avx2}"
GPU = "online-reductions{target=cuda},skip-masked,schedule-chains,tix-to-tile"


def case(file, name):
    text = (LIT / "passes" / "common" / f"{file}.mlir").read_text()
    start = text.index(f"func.func @{name}(")
    return text[start : text.index("\n}", start) + 2]


def check(text, pipeline):
    check_passes(parse_module(text, "in.mlir"), parse_pipeline(pipeline))


@pytest.mark.parametrize(
    ("file", "name", "pipeline"),
    [
        ("fuse-chains", "two_products", "lower{target=avx2}"),
        ("online-reductions", "one_sweep", CPU),
        ("online-reductions", "two_sweeps", GPU),
        ("skip-masked", "causal", GPU),
        ("skip-masked", "padding", GPU),
    ],
)
def test_each_pass_keeps_the_values(file, name, pipeline):
    check(case(file, name), pipeline)


def test_wrong_repair_is_blamed(monkeypatch):
    def without_repair(build, value, maximum, peak, is_on_gpu):
        is_repair = isinstance(value, BlockArgument)
        return right(build, maximum if is_repair else value, maximum, peak, is_on_gpu)

    right = chunks.power_of
    monkeypatch.setattr(chunks, "power_of", without_repair)
    with pytest.raises(Fault) as caught:
        check(case("online-reductions", "one_sweep"), CPU)
    assert caught.value.culprit == "online-reductions"


def test_wrong_bound_is_blamed(monkeypatch):
    right = skip_masked.solve
    monkeypatch.setattr(skip_masked, "solve", lambda fact, *rest: right(fact - 64, *rest))
    with pytest.raises(Fault) as caught:
        check(case("skip-masked", "causal"), CPU)
    assert caught.value.culprit == "skip-masked"


@pytest.mark.parametrize("name", ["attention", "jax_einsum_attention", "dyn_causal_sdpa"])
def test_attention_of_the_corpus_is_one_kernel(name):
    module = run_pipeline((CORPUS / f"{name}.mlir").read_text(), "lower{target=cuda}")
    assert len(tile.kernels_in(module)) == 1
