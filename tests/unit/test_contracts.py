"""Every registered pass states its stages and prerequisites, and keeps to them."""

import ast
import inspect
import warnings
from pathlib import Path

import pytest
from support import corpus_cases

import tilewright
from tilewright import ir
from tilewright.errors import Remark
from tilewright.lowering.pipelines.registry import PASSES
from tilewright.lowering.pipelines.syntax import options_of
from tilewright.passes.analysis.stages import stages_in

CLASSES = {name: load() for name, load in PASSES.items() if name != "lower"}
SOFTMAX = (Path(__file__).parents[2] / "examples" / "softmax.mlir").read_text()


@pytest.mark.parametrize("name", CLASSES)
def test_a_pass_has_a_lit_file_and_imports_no_other_pass(name):
    assert list((Path(__file__).parents[1] / "lit").rglob(f"{name}.mlir"))
    own = inspect.getmodule(CLASSES[name])
    nodes = ast.walk(ast.parse(inspect.getsource(own)))
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)} - {own.__name__}
    assert imported.isdisjoint(other.__module__ for other in CLASSES.values())


@pytest.mark.parametrize("name", PASSES)
def test_a_pass_describes_each_of_its_options(name):
    definition = PASSES[name]()
    assert [
        option.name for option in options_of(definition) if f"`{option.name}`" not in definition.__doc__
    ] == []


@pytest.mark.parametrize("options", ["target=avx2 choices={}", "target=cuda choices={}", "target=pallas"])
@pytest.mark.parametrize("case", corpus_cases("softmax_loc", "dyn_matmul_relu"), ids=str)
def test_each_pass_of_lower_finds_and_leaves_the_stage_that_it_states(case, options):
    module = case.module()
    stages = [stages_in(module)]

    def check(pass_, module):
        assert stages[-1] & pass_.contract.acts_on, pass_.name
        stages.append(stages_in(module))
        assert stages[-1] & (pass_.contract.leaves or pass_.contract.acts_on), pass_.name

    ir.PassManager(f"lower{{{options}}}").run(module, verify=False, after_pass=check)
    assert len(set(stages)) >= 4


def names(*steps):
    return [step.name for step in ir.PassManager(*steps)]


def test_only_missing_prerequisites_are_inserted():
    assert names("tix-to-vec") == ["widen", "decompose", "bufferize", "schedule-cpu", "tix-to-vec"]
    assert names("widen,decompose,fuse,tix-to-vec")[2:] == ["fuse", "bufferize", "schedule-cpu", "tix-to-vec"]
    assert names("widen,linalg-to-tix,tix-to-tile")[:4] == ["widen", "inline", "linalg-to-tix", "widen"]
    assert names("lower{target=avx2}").count("widen") == 1


@pytest.mark.parametrize("name", CLASSES)
def test_inserted_passes_get_their_own_prerequisites(name):
    planned = ir.PassManager(name)
    assert str(ir.PassManager(str(planned))) == str(planned)


def test_either_schedule_will_do_for_tiles():
    assert "schedule-gpu" not in names("lower{target=pallas}")
    assert names("lower{target=pallas}").count("bufferize") == 1
    assert names("widen,decompose,schedule-tpu,tix-to-tile")[3:] == [
        "bufferize",
        "schedule-tpu",
        "tix-to-tile",
    ]
    assert names("tix-to-tile")[2:] == ["schedule-gpu", "bufferize", "schedule-gpu", "tix-to-tile"]


def test_prerequisites_run_again_after_a_pass_of_the_user():
    class Mine(CLASSES["cse"].__base__):
        name = "mine"

        def apply(self, ctx, op):
            pass

    passes = ir.PassManager("lower{target=avx2}")
    passes.insert_after("fuse", Mine())
    order = [step.name for step in passes]
    assert "decompose" in order[order.index("mine") : order.index("tix-to-vec")]


def test_a_pass_that_comes_too_late_says_so_unless_lower_brought_it():
    module = ir.parse(SOFTMAX)
    with pytest.warns(Remark, match="'fuse' does nothing here.*this is tix on buffers"):
        ir.PassManager("linalg-to-tix,bufferize,fuse").run(module)
    with warnings.catch_warnings(action="error"):
        ir.PassManager("lower{target=avx2}").run(module)


@pytest.mark.parametrize("value", ['"many"', "2.0"])
def test_a_schedule_must_be_a_count(value):
    text = f"func.func @main() {{\n tix.kernel () attributes {{warps = {value}}} {{ }}\n return }}"
    with pytest.raises(tilewright.Error, match=r"2:2: error: .*up to 32 as 'warps'"):
        ir.parse(text)
