"""The search, and compiling with its record."""

import io
import itertools
import os
import sys
from dataclasses import replace
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest
from support import has_isa, python_output
from support.tuning_support import centered, doubled, entries_in, product, small_integers, time_by_text

import tilewright
from tilewright import ir, program
from tilewright.driver.cached import survey, translate
from tilewright.errors import Remark
from tilewright.program import request_for
from tilewright.runtime.dispatch import Dispatcher
from tilewright.tools import cli
from tilewright.tuning import judging, search
from tilewright.tuning.judging import agree, speedup

needs_triton = pytest.mark.skipif(find_spec("triton") is None, reason="Triton is not installed")
pytestmark = [needs_triton, pytest.mark.filterwarnings("error::tilewright.errors.Remark")]
EMULATED = {"target": "cuda", "emulate": True}
LONG = 10**6
X = small_integers(200)


def two_warps_win(source):
    return 1.0 if "num_warps=2" in source else 2.0


@pytest.fixture
def record(tmp_path):
    return tmp_path / "kernels.tuning"


@pytest.fixture
def tuned(record, monkeypatch):
    """The record of `doubled(200)`, in which 2 warps have won."""
    time_by_text(monkeypatch, two_warps_win)
    np.testing.assert_array_equal(
        tilewright.compile(doubled(200), **EMULATED, tuning=record, tune=LONG)(X), 2 * X
    )
    return record


def test_the_winner_is_stored_and_later_compiles_use_it_without_searching(tuned, monkeypatch):
    (entry,) = entries_in(tuned)
    assert (entry["choice"], entry["sizes"], entry["speedup"]) == ({"warps": 2}, [[129, 256]], 2.0)
    assert entry["finished"]
    timed = time_by_text(monkeypatch, two_warps_win)
    assert "num_warps=1" in tilewright.compile(doubled(200), **EMULATED).source
    for later in (doubled(200), doubled(256, factor=3.0)):
        compiled = tilewright.compile(later, **EMULATED, tuning=tuned, tune=LONG)
        compiled(small_integers(*compiled.entry.arguments[0].shape))
        assert ("num_warps=2" in compiled.source, timed) == (True, [])


def test_an_edit_of_the_record_is_not_hidden_by_the_cache(tuned):
    assert "num_warps=2" in tilewright.compile(doubled(200), **EMULATED, tuning=tuned).source
    tuned.write_text(tuned.read_text().replace('"warps": 2', '"warps": 4'))
    assert "num_warps=4" in tilewright.compile(doubled(200), **EMULATED, tuning=tuned).source


@pytest.mark.parametrize(
    ("old", "new", "message", "line"),
    [
        ("emulated cuda", "NVIDIA H100", "tuned on 'NVIDIA H100', and not on 'emulated cuda'", 1),
        ('"kernel": "', '"kernel": "0', "not in this record, or changed since they were tuned", 1),
        ("[129, 256]", "[1, 128]", "tuned for other sizes", 1),
        ('"warps": 2', '"warps": 3', "stale tuning entry: its kernel no longer offers warps=3", 2),
        ('"warps": 2', '"wefts": 2', "no longer offers wefts=2", 2),
        ('"warps": 2', '"warps": "2"', "damaged tuning entry: expected an object of integers", 2),
    ],
)
def test_an_entry_that_does_not_apply_is_reported_and_kept(tuned, old, new, message, line):
    tuned.write_text(text := tuned.read_text().replace(old, new))
    with pytest.warns(Remark) as caught:
        compiled = tilewright.compile(doubled(200), **EMULATED, tuning=tuned)
    assert message in caught[0].message.message
    assert caught[0].message.location == (str(tuned), line, 1)
    assert "num_warps=1" in compiled.source
    assert tuned.read_text() == text


def test_each_range_of_dynamic_sizes_has_its_own_winner(record, monkeypatch):
    launched = []
    for size, warps in ((200, 2), (300, 8)):
        time_by_text(monkeypatch, lambda source, n=warps: 1.0 if f"num_warps={n}" in source else 2.0)
        tilewright.compile(doubled(None), **EMULATED, tuning=record, tune=LONG)(small_integers(size))
    found = [(entry["sizes"], entry["choice"]) for entry in entries_in(record)]
    assert found == [([[129, 256]], {"warps": 2}), ([[257, 512]], {"warps": 8})]

    load = program.Loader.__call__
    monkeypatch.setattr(
        program.Loader,
        "__call__",
        lambda self, made: launched.append(made.emitted.source) or load(self, made),
    )
    compiled = tilewright.compile(doubled(None), **EMULATED, tuning=record)
    for size in (512, 129, 256, 513):
        np.testing.assert_array_equal(compiled(small_integers(size)), 2 * small_integers(size))
    assert [source.partition("num_warps=")[2][0] for source in launched] == ["4", "8", "2"]


def test_a_faster_candidate_with_wrong_values_is_rejected(record, monkeypatch):
    def miscompile(request):
        made = translate(request)
        source = made.emitted.source.replace("2.0", "2.5" if "0:warps=2" in request.choices else "2.0")
        return replace(made, emitted=replace(made.emitted, source=source))

    monkeypatch.setattr(search, "translate", miscompile)
    time_by_text(monkeypatch, two_warps_win)
    with pytest.warns(Remark, match="0:warps=2 is rejected: its results differ"):
        result = tilewright.compile(doubled(200), **EMULATED, tuning=record, tune=LONG)(X)
    np.testing.assert_array_equal(result, 2 * X)
    assert entries_in(record)[0]["choice"] == {}


def test_a_candidate_that_does_not_fit_the_card_is_skipped_in_silence(record, monkeypatch):
    torch, triton = pytest.importorskip("torch"), pytest.importorskip("triton")
    for query, answer in {"is_available": True, "current_device": 0, "get_device_name": "Card"}.items():
        monkeypatch.setattr(torch.cuda, query, lambda *_, answer=answer: answer)
    emulated, refused = program.Loader.__call__, []

    def refuse(values):
        refused.append(values)
        raise triton.OutOfResources(2**18, 2**16, "shared memory")

    def load(self, made):
        if "num_warps=2" not in made.emitted.source:
            return emulated(self, made)
        on_gpu = emulated(program.Loader(False, "flag"), made)
        return SimpleNamespace(bind=lambda *_: lambda values: on_gpu._run(refuse, 0, values))

    monkeypatch.setattr(program.Loader, "__call__", load)
    time_by_text(monkeypatch, two_warps_win)
    tilewright.compile(doubled(200), **EMULATED, tuning=record, tune=LONG)(X)
    assert (len(refused), entries_in(record)[0]["choice"]) == (1, {})


def test_the_command_stops_at_its_budget_shows_progress_and_resumes(tmp_path, monkeypatch, capsys):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    (path := tmp_path / "doubled.mlir").write_text(ir.to_text(doubled(200)))
    command, record = ["tune", str(path), "--target=cuda", "--emulate"], tmp_path / "doubled.tuning"
    timed = time_by_text(monkeypatch, lambda source: 1.0 if "num_warps=4" in source else 2.0)
    monkeypatch.setattr(search, "monotonic", lambda: len(timed))
    monkeypatch.setattr(sys, "stderr", Terminal())
    assert cli.main([*command, "--budget=5"]) == 0
    assert "0/5 s, 0:warps=2" in sys.stderr.getvalue()
    assert len(set(timed)) == 2
    assert "the default; the search is unfinished" in capsys.readouterr().out

    assert cli.main([*command, f"--budget={LONG}"]) == 0
    pipeline = capsys.readouterr().out.split("'")[-2]
    assert pipeline == "lower{target=cuda choices=0:warps=4}"
    ir.PassManager(pipeline).run(module := ir.parse(path.read_text(), path.name))
    assert ir.emit(module, "triton") == tilewright.compile(path, **EMULATED, tuning=record).source

    timed.clear()
    assert (cli.main(command), timed) == (0, [])
    assert cli.main([*command, "--again", "--budget=5"]) == 0
    assert timed
    assert entries_in(record)[0]["choice"] == {"warps": 4}


def test_the_command_needs_inputs_for_dynamic_sizes(tmp_path, capsys):
    (path := tmp_path / "doubled.mlir").write_text(ir.to_text(doubled(None)))
    assert cli.main(["tune", str(path), "--target=cuda", "--emulate"]) == 1
    assert "give arguments to tune for with --inputs" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tuning": None, "tune": 5}, "expected the path of a tuning record"),
        ({"tune": -1}, "expected a number of seconds"),
        ({"tune": True}, "expected a number of seconds"),
        ({"tune": float("nan")}, "expected a number of seconds"),
        ({}, "cannot read the tuning record"),
        ({"target": "pallas"}, "nothing to tune"),
        ({"tune": 5, "emulate": True}, "cannot tune under emulation"),
    ],
)
def test_bad_options(record, options, message):
    with pytest.raises(tilewright.Error, match=message):
        tilewright.compile("", **{"tuning": record, **options})
    assert not record.exists()


def test_a_warm_cache_needs_neither_xdsl_nor_tqdm(tmp_path, record):
    """This search uses the real timer, whatever it finds."""
    (path := tmp_path / "doubled.mlir").write_text(ir.to_text(doubled(5000)))
    tilewright.compile(path, tuning=record, tune=1e-9)(small_integers(5000))
    script = f"""
import sys, pathlib, numpy, tilewright
assert "tilewright.tuning" not in sys.modules
compiled = tilewright.compile(pathlib.Path({str(path)!r}), tuning={str(record)!r}, tune=5)
assert (compiled(numpy.ones(5000, "f")) == 2).all()
print([name for name in ("xdsl", "tqdm") if name in sys.modules])
"""
    assert len(entries_in(record)) == 1
    assert python_output("-c", script) == "[]\n"


def test_the_torch_backend_tunes(record, monkeypatch):
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    from tilewright.pytorch import backend

    timed = time_by_text(monkeypatch, lambda source: 2.0 if source == timed[0] else 1.0)
    monkeypatch.setattr(search, "monotonic", lambda: len(timed))
    x = torch.rand(5000)
    compiled = torch.compile(lambda x: x * 2, backend=backend, options={"tuning": record, "tune": 5})
    torch.testing.assert_close(compiled(x), x * 2)
    (entry,) = entries_in(record)
    assert (len(entry["choice"]), entry["source"].partition(":")[0]) == (1, "test_tuning.py")


CASES = {
    "rows on a CPU": ("avx2", centered(130, 1030), [(130, 1030)], {"lanes", "prefetch", "threads", "task"}),
    "product on a CPU": ("avx2", product(50, 20, 70), [(50, 20), (20, 70)], {"tile_rows", "block_columns"}),
    "rows on a GPU": ("cuda", centered(3, 600), [(3, 600)], {"warps", "B0", "rows"}),
    "dynamic rows on a GPU": ("cuda", centered(None, None), [(3, 70)], {"config"}),
    "product on a GPU": ("cuda", product(40, 70, 33), [(40, 70), (70, 33)], {"B2", "stages", "group"}),
}


@pytest.mark.parametrize("name", CASES)
def test_a_knob_changes_the_code_and_keeps_the_values(name):
    """`TILEWRIGHT_ALL_CANDIDATES=1` tries every value of every knob."""
    target, module, shapes, knobs = CASES[name]
    request, arguments = request_for(module, target, None), [small_integers(*shape) for shape in shapes]
    x = arguments[0]
    expected = x @ arguments[1] if len(arguments) == 2 else x - x.sum(1, keepdims=True)
    (kernel,), default = survey(request), translate(request).emitted.source
    assert knobs <= set(kernel.knobs)
    every = [(knob, value) for knob, values in kernel.knobs.items() for value in values[1:]]
    few = [(knob, kernel.knobs[knob][1]) for knob in sorted(knobs)]
    for knob, value in every if os.environ.get("TILEWRIGHT_ALL_CANDIDATES") else few:
        made = translate(replace(request, choices=(f"0:{knob}={value}",)))
        assert (made.emitted.source != default, made.remarks) == (True, ()), knob
        run = Dispatcher(program.Loader(not has_isa(target), "flag")(made))
        np.testing.assert_array_equal(run(*arguments), expected, err_msg=knob)
    ir.PassManager(f"lower{{target={target} choices={{}}}}").run(listed := module.clone(), verify=False)
    assert ir.emit(listed, "triton" if target == "cuda" else "cpp") == default


def test_only_a_win_beyond_noise_counts():
    generator = np.random.default_rng(0)

    def wins(ratio, noise):
        def timer(call):
            return call() * generator.lognormal(sigma=noise)

        return sum(speedup(lambda: ratio, lambda: 1.0, timer) is not None for _ in range(200))

    assert wins(1.0, noise=0.2) <= 1
    assert wins(1.01, noise=0.0) == 0
    assert wins(1.1, noise=0.02) == 200
    # A machine that gets steadily faster must not favour whoever goes second.
    drifting = (0.9**step for step in itertools.count())
    assert speedup(lambda: 1, lambda: 1, lambda _: next(drifting)) is None


@pytest.mark.parametrize(
    ("expected", "found", "dtype", "verdict"),
    [
        ([1, 1e-9, np.nan, np.inf], [1.00001, 2e-9, np.nan, np.inf], "f", True),
        ([1, 2], [1, 2.001], "f", False),
        ([1, 2], [1, np.nan], "f", False),
        ([1, np.inf], [1, -np.inf], "f", False),
        ([1, 2, -1e30], [1, 3, -1e30], "f", False),
        ([1], [1.00001], "d", False),
        ([10**6], [10**6 + 1], "i", False),
    ],
)
@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_which_results_agree(expected, found, dtype, verdict, library):
    convert = pytest.importorskip(library).asarray
    assert agree([convert(np.array(expected, dtype))], [convert(np.array(found, dtype))]) == verdict


def test_every_piece_of_a_large_result_is_compared(monkeypatch):
    monkeypatch.setattr(judging, "_PIECE", 4)
    expected = np.ones((3, 5), np.float32)
    assert agree([expected], [expected + 1e-6])
    assert not any(agree([expected], [expected + wrong.reshape(3, 5)]) for wrong in np.eye(15, dtype="f"))
