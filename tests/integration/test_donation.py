"""Arguments that hold a result after the call, on every target."""

import copy
import itertools
import re
import subprocess

import numpy as np
import pytest
from support import as_tuple, assert_close, run_pipeline
from support.each_target import compiled, on_each_target
from support.tile_programs import normal

import tilewright
from tilewright.builder import Function, Update
from tilewright.dialects import tix
from tilewright.entry_points import choose_entry
from tilewright.passes.analysis.walks import host_ops
from tilewright.tools import cli, opt_tool

V, M, ROW = "tensor<?xf32>", "tensor<?x48xf32>", "tensor<48xf32>"
CONSTANTS = "%c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index"
REVERSED = f"""%n = tensor.dim %x, %c0 : {V}
  %last = arith.subi %n, %c1 : index
  %reversed = tensor.generate %n {{
  ^bb0(%i: index):
    %j = arith.subi %last, %i : index
    %e = tensor.extract %x[%j] : {V}
    tensor.yield %e : f32
  }} : {V}"""

WRITE_ROW = f"""func.func @main(%cache: {M} {{tix.donated = 1}}, %row: {ROW}, %at: index) -> ({ROW}, {M}) {{
  %old = tensor.extract_slice %cache[%at, 0] [1, 48] [1, 1] : {M} to {ROW}
  %sum = arith.addf %old, %row : {ROW}
  %new = tensor.insert_slice %sum into %cache[%at, 0] [1, 48] [1, 1] : {ROW} into {M}
  return %old, %new : {ROW}, {M}
}}"""
STEP = f"""func.func @main(%p: {V} {{tix.donated = 0}}, %m: {V} {{tix.donated = 1}}, %g: {V}) -> ({V}, {V}) {{
  %momentum = arith.addf %m, %g : {V}
  %moved = arith.subf %p, %momentum : {V}
  return %moved, %momentum : {V}, {V}
}}"""


def on_two(body, results, donated=(0, 1)):
    marks = ["" if result is None else f"{{tix.donated = {result}}}" for result in donated]
    types = ", ".join([V] * len(results.split()))
    return f"""func.func @main(%x: {V} {marks[0]}, %y: {V} {marks[1]}) -> ({types}) {{
  {CONSTANTS}
  {body}
  return {results} : {types}
}}"""


def loop(trips):
    return f"""%trips = arith.constant {trips} : index
  %r:2 = scf.for %t = %c0 to %trips step %c1 iter_args(%a = %x, %b = %y) -> ({V}, {V}) {{
    %sum = arith.addf %a, %b : {V}
    scf.yield %b, %sum : {V}, {V}
  }}"""


BRANCH = f"""%head = tensor.extract %y[%c0] : {V}
  %zero = arith.constant 0.0 : f32
  %is_positive = arith.cmpf ogt, %head, %zero : f32
  %r = scf.if %is_positive -> {V} {{
    %set = tensor.insert %head into %x[%c1] : {V}
    scf.yield %set : {V}
  }} else {{
    %negated = arith.negf %x : {V}
    scf.yield %negated : {V}
  }}"""
PROGRAMS = {
    "unchanged": on_two("", "%x, %y"),
    "exchanged": on_two("", "%y, %x"),
    "repeated": on_two(f"%s = arith.addf %x, %y : {V}", "%s, %s, %s"),
    "old_value_returned": on_two(f"%s = arith.addf %x, %y : {V}", "%x, %s", (1, None)),
    "other_argument": on_two("", "%y", (0, None)),
    "never_read": on_two(f"%s = arith.negf %y : {V}", "%s", (0, None)),
    "reversed": on_two(REVERSED, "%reversed", (0, None)),
    "old_value_read_later": on_two(
        f"%s = arith.addf %x, %y : {V}\n{REVERSED}\n%t = arith.mulf %reversed, %s : {V}", "%s, %t", (0, None)
    ),
    "updated_for_another_result": on_two(
        f"%e = tensor.extract %y[%c0] : {V}\n%u = tensor.insert %e into %x[%c1] : {V}", "%y, %u", (0, None)
    ),
    **{f"loop_of_{trips}": on_two(loop(trips), "%r#0, %r#1") for trips in (0, 2, 3)},
    "loop_beside_a_new_result": on_two(loop(3), "%r#0, %r#1", (1, None)),
    "branch": on_two(BRANCH, "%r", (0, None)),
}


def assert_donates(text, target, *samples):
    reference = tilewright.compile(re.sub(r"\{tix.donated = \d\}", "", text), "interpreter")
    if target == "gpu":
        torch, program = pytest.importorskip("torch"), tilewright.compile(text, "cuda")
    else:
        program = compiled(text, "cuda" if target == "emulated" else target)
    assert program.entry.donations
    for given in samples:
        expected = reference(*copy.deepcopy(given))
        if target == "gpu":
            given = [torch.tensor(x, device="cuda") if isinstance(x, np.ndarray) else x for x in given]
        results = as_tuple(program(*given))
        assert_close([x.cpu().numpy() for x in results] if target == "gpu" else results, expected, 1e-6, 1e-6)
        assert all(results[result] is given[argument] for argument, result in program.entry.donations)


@on_each_target
@pytest.mark.parametrize("name", PROGRAMS)
def test_results_are_those_without_donation(name, target):
    samples = ([normal(size, seed=9), normal(size, seed=seed)] for size, seed in ((2, 0), (37, 4), (3000, 4)))
    assert_donates(PROGRAMS[name], target, *samples)


@on_each_target
def test_a_row_and_an_optimizer_step(target):
    assert_donates(WRITE_ROW, target, [normal(9, 48), normal(48, seed=1), 7])
    assert_donates(STEP, target, [normal(1001, seed=seed) for seed in range(3)])


@pytest.mark.parametrize(("text", "sizes"), [(WRITE_ROW, [(48,)]), (STEP, [])], ids=["row", "step"])
def test_no_buffer_of_the_donated_size_is_allocated(text, sizes):
    module = run_pipeline(text, "linalg-to-tix,fuse,simplify-indices,cse,bufferize")
    ops = host_ops(choose_entry(module, None).body.block)
    assert [op.result.type.get_shape() for op in ops if isinstance(op, tix.AllocOp)] == sizes


def test_every_pass_keeps_the_meaning(tmp_path):
    for target in ("avx2", "cuda"):
        (path := tmp_path / "step.mlir").write_text(STEP)
        flags = [
            f"--pass-pipeline=lower{{target={target}}}",
            "--check-each-pass",
            "-o",
            str(tmp_path / "out"),
        ]
        assert opt_tool.main([str(path), *flags]) == 0


@pytest.mark.parametrize("target", ["interpreter", "cpu"])
def test_strided_and_overlapping_arguments(target):
    program, store = tilewright.compile(STEP, target), normal(100)
    for p, m, g in (
        (slice(0, 40, 2), slice(59, 39, -1), slice(60, 80)),
        (slice(10, 30), slice(40, 60), slice(5, 25)),
        (slice(0, 20), slice(20, 40), slice(25, 5, -1)),
    ):
        expected = store.copy()
        expected[p], expected[m] = store[p] - (store[m] + store[g]), store[m] + store[g]
        program(store[p], store[m], store[g])
        np.testing.assert_array_equal(store, expected)


def test_arguments_that_cannot_hold_a_result():
    program, x = tilewright.compile(STEP), normal(4)
    program(x.copy(), x.copy(), x)
    frozen = x.copy()
    frozen.flags.writeable = False
    with pytest.raises(tilewright.Error, match=r"argument 1 .* read-only"):
        program(x.copy(), frozen, x)
    with pytest.raises(tilewright.Error, match=r"argument 0 .* must not overlap"):
        program(np.lib.stride_tricks.as_strided(x.copy(), (4,), (0,)), x.copy(), x)
    kept = x.copy()
    with pytest.raises(tilewright.Error, match="result 0 does not have the shape of its donated argument"):
        tilewright.compile(PROGRAMS["never_read"])(kept, normal(5))
    np.testing.assert_array_equal(kept, x)


def test_autograd_learns_of_the_write():
    torch = pytest.importorskip("torch")
    p, weight = torch.ones(4), torch.ones(4, requires_grad=True)
    loss = (p * weight).sum()
    tilewright.compile(STEP)(p, torch.ones(4), torch.ones(4))
    assert p.tolist() == [-1] * 4
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_tuning_updates_once(tmp_path):
    p, m, g = (normal(1 << 16, seed=seed) for seed in range(3))
    expected = p - (m + g)
    tilewright.compile(STEP, tuning=tmp_path / "record", tune=0.5)(p, m, g)
    np.testing.assert_array_equal(p, expected)


def test_the_builder_donates():
    f = Function()
    counts, ids = f.tensor("i32", [None], donated=0), f.tensor("i64", [None])
    with pytest.raises(tilewright.Error, match="a result of its own"):
        f.tensor("i32", [None], donated=0)
    with pytest.raises(tilewright.Error, match="as result 0, which argument 0 takes"):
        f.finish(ids)
    module = f.finish(f.scatter(counts, ids.shape, lambda i: Update([ids[i]], f.scalar(1, "i32")), "sum"))
    program, totals = tilewright.compile(module), np.zeros(3, np.int32)
    for _ in range(2):
        program(totals, np.array([2, 0, 2]))
    assert totals.tolist() == [2, 0, 4]


def test_exported_code_takes_no_buffer_for_a_donated_result(tmp_path):
    (tmp_path / "row.mlir").write_text(WRITE_ROW)
    assert cli.main(["export", str(tmp_path / "row.mlir"), "--target=scalar", "-o", str(tmp_path)]) == 0
    (tmp_path / "user.cpp").write_text("""#include "row.h"
int main() {
  float cache[96] = {}, row[48] = {3}, old[48];
  for (int k = 0; k < 2; ++k) if (tw_row_run(cache, 2, row, 1, old)) return 1;
  return !(cache[0] == 0 && cache[48] == 6 && old[0] == 3);
}""")
    subprocess.run(["g++", "-std=c++17", "-fopenmp", "user.cpp", "row.cpp"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "a.out"], check=False).returncode == 0


@pytest.mark.parametrize("arch", [80, 90])
def test_an_update_in_place_waits_for_its_loads_on_a_gpu(arch, tmp_path):
    from support.triton_support import compile_ahead, emitted_for

    emitted = emitted_for(STEP)
    (kernel,) = compile_ahead(emitted, tmp_path / "step.py", [(5000,)] * 3, arch)
    order = re.findall(r"ld\.global|bar(?:rier)?\.|st\.global", kernel.asm["ptx"])
    assert [word[:2] for word, _ in itertools.groupby(order)] == ["ld", "ba", "st"]
