"""`tilewright explain`: what its page says, and how a browser takes it."""

import json
import re
import shutil
import subprocess
from html.parser import HTMLParser
from urllib.parse import unquote
from xml.etree.ElementTree import TreeBuilder

import faulty_passes
import numpy as np
import pytest
from support import CORPUS, SOFTMAX, needs_isa, run_pipeline

from tilewright.diagnostics import PassContext, Sink
from tilewright.frontends.reader import make_context, parse_module
from tilewright.lowering.pipelines.manager import run_passes
from tilewright.lowering.pipelines.syntax import parse_pipeline
from tilewright.tools.cli import main
from tilewright.tools.explain import timing
from tilewright.tools.explain.traffic import traffic_of

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)

# The exponential cannot join the product. The transpose and the negation can.
PRODUCT = """func.func @main(%x: tensor<64x64xf32>, %w: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %e = tensor.empty() : tensor<64x64xf32>
  %a = linalg.exp ins(%x : tensor<64x64xf32>) outs(%e : tensor<64x64xf32>) -> tensor<64x64xf32>
  %t = linalg.transpose ins(%a : tensor<64x64xf32>) outs(%e : tensor<64x64xf32>) permutation = [1, 0]
  %zero = arith.constant dense<0.0> : tensor<64x64xf32>
  %p = linalg.matmul ins(%t, %w : tensor<64x64xf32>, tensor<64x64xf32>)
      outs(%zero : tensor<64x64xf32>) -> tensor<64x64xf32>
  %r = linalg.negf ins(%p : tensor<64x64xf32>) outs(%e : tensor<64x64xf32>) -> tensor<64x64xf32>
  return %r : tensor<64x64xf32>
}"""
SCATTER = """func.func @main(%x: tensor<64xf32>, %at: tensor<64xi64>, %into: tensor<9xf32>) -> tensor<9xf32> {
  %n = arith.constant 64 : index
  %nine = arith.constant 9 : index
  %sums = tix.kernel (%i < %n) outs(%out = %into : tensor<9xf32>) {
    %v = tix.load %x[%i] : tensor<64xf32>
    %wide = tix.load %at[%i] : tensor<64xi64>
    %place = arith.index_cast %wide : i64 to index
    %checked = tix.check %place < %nine, "out of range"
    tix.scatter addf %v, %out[%checked] : tensor<9xf32>
  }
  %r = linalg.exp ins(%sums : tensor<9xf32>) outs(%into : tensor<9xf32>) -> tensor<9xf32>
  return %r : tensor<9xf32>
}"""


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self._builder = TreeBuilder()
        self.feed(text)
        self.root = self._builder.close()

    def handle_starttag(self, tag, attributes):
        self._builder.start(tag, dict(attributes))
        if tag == "meta":
            self._builder.end(tag)

    def handle_endtag(self, tag):
        self._builder.end(tag)

    def handle_data(self, data):
        self._builder.data(data)

    def texts(self, path):
        return ["".join(element.itertext()).strip() for element in self.root.iterfind(path)]

    def rows(self, table):
        rows = self.root.iterfind(f".//table[@id='{table}']/tr")
        return [["".join(cell.itertext()) for cell in row] for row in rows][1:]


def explain(folder, source, *flags, name="in.mlir", status=0):
    if isinstance(source, str):
        (folder / name).write_text(source)
        source = folder / name
    assert main(["explain", str(source), "-o", str(folder / "report.html"), *map(str, flags)]) == status
    return Page((folder / "report.html").read_text())


@needs_isa("avx2")
def test_kernels_are_timed_against_a_copy(tmp_path, monkeypatch):
    readings = [6e-6, 3e-6, 2e-6]  # Of the kernel, of NumPy's copy and of our own.

    def seconds_per_repeat(run):
        run(2)
        return readings.pop(0)

    monkeypatch.setattr(timing, "_seconds_per_repeat", seconds_per_repeat)
    np.savez(tmp_path / "data.npz", arg0=np.ones((10, 300), np.float32))
    page = explain(tmp_path, SOFTMAX, "--target=avx2", "--inputs", tmp_path / "data.npz")
    (row,) = page.rows("measurements")
    assert row == ["kernel 0", "12 kB", "12 kB", "6 µs", "2 µs", "3.0\N{MULTIPLICATION SIGN}"]
    (source,) = page.texts(".//pre[@id='kernel0']")
    assert "tw_softmax_kernel0(" in source and "_mm256_" in source and "extern" not in source


def test_the_timer_repeats_only_the_kernel_that_it_is_asked_for():
    """The first kernel copies `into`, the second adds to that copy, and the third takes exponentials."""
    timer = timing.KernelTimer(run_pipeline(SCATTER, "lower{target=scalar}"))
    arguments = [np.full(64, 1 / 64, np.float32), np.zeros(64, np.int64), np.zeros(9, np.float32)]
    firsts = [timer.run(arguments, kernel, extra=2)[0][0] for kernel in range(3)]
    np.testing.assert_allclose(np.log(firsts), [1, 3, 1], rtol=1e-5)


def test_the_rest_of_the_program_does_not_count_as_a_kernels_time(monkeypatch):
    monkeypatch.setattr(timing.timeit, "repeat", lambda call, **_: [call()])
    assert timing._seconds_per_repeat(lambda repeats: 1e-3 + repeats * 2e-6) == pytest.approx(2e-6)


@pytest.mark.parametrize(("target", "start"), [("cuda", "@triton.jit"), ("pallas", "def tw_main_kernel")])
def test_picture_remarks_and_sources(tmp_path, target, start):
    page = explain(tmp_path, PRODUCT, f"--target={target}")
    homes = {op.find("text").text.split()[0]: op.get("data-kernels") for op in page.root.iterfind(".//svg/g")}
    assert homes == {"linalg.exp": "0", "linalg.transpose": "1", "linalg.matmul": "1", "linalg.negf": "1"}
    assert len(page.texts(".//path[@class='flow']")) == 1
    assert [row[1:4] for row in page.rows("measurements")] == [
        ["16.4 kB", "16.4 kB", "\N{EN DASH}"],
        ["32.8 kB", "16.4 kB", "\N{EN DASH}"],
    ]
    assert page.texts(".//p[@class='note']") == ["Kernels are timed only for a CPU target."]
    sources = [page.texts(f".//pre[@id='kernel{number}']")[0] for number in (0, 1)]
    assert all(source.startswith(start) for source in sources)
    assert [("exp(" in source, "dot" in source) for source in sources] == [(True, False), (False, True)]
    where, who, why = next(row for row in page.rows("remark-list") if row[1] == "fuse")
    assert (where, who) == ("in.mlir:3:3", "fuse") and "would be repeated at a price of 12" in why


def test_differences_are_marked_and_new_names_are_none(tmp_path):
    plugin = "--load-plugin", faulty_passes.__file__
    page = explain(tmp_path, SOFTMAX, *plugin, "-p", "linalg-to-tix,hoist,swap-subtractions,reciprocals")
    assert [text.split("no change")[0] for text in page.texts(".//div[@class='unchanged']")] == [
        "inline{layers=false}",
        "hoist",
    ]
    last = page.root.findall(".//details[@class='stage']/pre")[-1]
    marked = [(run.tag, re.findall(r"arith\.\w+", run.text)) for run in last if run.tag != "span"]
    assert marked == [("ins", ["arith.constant"]), ("ins", ["arith.mulf"])]
    swapped = page.root.findall(".//details[@class='stage']/pre")[-2]
    assert any("arith.subf" in run.text for run in swapped.iterfind("ins"))


def test_a_failing_pass_is_an_error_and_the_page_shows_the_way_there(tmp_path, capsys):
    plugin = "--load-plugin", faulty_passes.__file__
    page = explain(tmp_path, SOFTMAX, *plugin, "-p", "linalg-to-tix,crash-on-exp,fuse", status=1)
    assert "error: pass 'crash-on-exp' failed" in capsys.readouterr().err
    assert "crash-on-exp" in page.texts(".//p[@class='failure']")[0]
    assert page.texts(".//summary/code") == ["input", "linalg-to-tix"]


@pytest.mark.parametrize(
    ("flags", "saying"),
    [
        (["--target=tpu"], "pallas"),
        (["--entry=other"], "no function is named 'other'"),
        (["--target=cuda", "-p", "fuse"], "cannot be combined"),
    ],
)
def test_bad_options(tmp_path, capsys, flags, saying):
    assert main(["explain", str(SOFTMAX), "-o", str(tmp_path / "report.html"), *flags]) == 1
    assert saying in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_a_gather_counts_only_the_rows_that_it_reads():
    module = run_pipeline((CORPUS / "dyn_embedding.mlir").read_text(), "linalg-to-tix,fuse,hoist,bufferize")
    arguments = [np.zeros((129, 33), np.float32), np.zeros((1, 2), np.int64), np.zeros((2, 33), np.float32)]
    assert traffic_of(module, arguments) == [(2 * 8 + 2 * (2 * 33 * 4), 2 * 33 * 4)]


@pytest.mark.parametrize(
    ("source", "pipeline", "expected"),
    [
        (SOFTMAX.read_text(), "linalg-to-tix,fuse,bufferize,schedule-cpu{target=avx2}", {}),
        (
            SOFTMAX.read_text(),
            "linalg-to-tix,fuse,bufferize,schedule-cpu{target=scalar}",
            {27: "SIMD is off"},
        ),
        (SCATTER, "linalg-to-tix,fuse", {4: "not fused into its readers: it scatters"}),
        (SCATTER, "linalg-to-tix,bufferize,schedule-cpu{target=avx2}", {4: "may scatter to one element"}),
        (PRODUCT.replace("linalg.exp", "linalg.abs"), "linalg-to-tix,fuse", {3: "it feeds a contraction"}),
        (SOFTMAX.read_text(), "lower{target=cuda}", {27: "with tma=auto they go only to f16 and bf16"}),
        (
            PRODUCT.replace("linalg.exp", "linalg.copy").replace("64", "4097").replace("f32", "f16"),
            "lower{target=cuda}",
            {6: "this load gets no tensor descriptor: ", 8: "only if both factors"},
        ),
    ],
    ids=["none", "scalar", "scatter", "collisions", "contraction", "small", "misaligned"],
)
def test_decisions_come_from_the_passes(source, pipeline, expected):
    context = PassContext(Sink(), make_context())
    decisions = context.sink.decisions
    run_passes(parse_module(source), parse_pipeline(pipeline), verify_each=False, context=context)
    for line, saying in expected.items():
        assert any(d.location.line == line and saying in d.message for d in decisions), decisions
    assert bool(decisions) == bool(expected), decisions


_INSPECTION = """<iframe src="report.html" width="1200" height="900"></iframe><pre id="facts"></pre><script>
onload = () => {
  const page = frames[0].document, all = (selector) => [...page.querySelectorAll(selector)];
  const stage = all("details.stage")[1], closed = stage.offsetHeight;
  stage.querySelector("summary").click();
  const box = (element) => element.getBoundingClientRect();
  facts.textContent = encodeURIComponent(JSON.stringify({
    tags: [...new Set(all("*").map((element) => element.localName))],
    outside: all("[src], link, [href]:not([href^='#'])").length,
    title: page.title,
    function: page.getElementById("function").textContent,
    text: page.body.textContent,
    opens: stage.offsetHeight > 4 * closed,
    colours: new Set(all("ins, del, pre > span").map((e) => getComputedStyle(e).backgroundColor)).size,
    overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
    labelsFit: all("svg .op").every((op) => box(op.children[2]).right < box(op.children[3]).left),
    deadLinks: all("a").filter((a) => !page.querySelector(a.getAttribute("href"))).length,
  }));
};
</script>"""


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")
def test_in_a_browser_names_messages_and_locations_stay_text(tmp_path):
    markup = "</pre></svg></title><script>document.title='x'</script><img src=x>'&amp;{{7*7}}"
    source = PRODUCT.replace("@main", f'@"{markup}"').replace(
        "  %t =", f'  %yes = arith.constant true\n  cf.assert %yes, "message {markup}"\n  %t ='
    )
    source = source.replace(
        "-> tensor<64x64xf32>\n  %yes", f'-> tensor<64x64xf32> loc("\\22>{markup}<b>":1:2)\n  %yes'
    )
    explain(tmp_path, source, "--target=cuda", name="<b>é&amp;.mlir")
    (tmp_path / "inspect.html").write_text(_INSPECTION)
    command = [
        CHROMIUM, "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking",
        "--allow-file-access-from-files", f"--user-data-dir={tmp_path / 'profile'}",
        "--dump-dom", (tmp_path / "inspect.html").as_uri(),
    ]  # fmt: skip
    dom = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    facts = json.loads(unquote(re.search('<pre id="facts">(.+?)</pre>', dom)[1]))
    assert not {"script", "img", "b"} & set(facts["tags"]) and facts["outside"] == 0
    assert facts["function"] == markup and "<b>é&amp;.mlir" in facts["title"]
    assert f"message {markup}" in facts["text"] and f'">{markup}<b>:1:2' in facts["text"]
    assert facts["opens"] and facts["labelsFit"] and not facts["overflows"]
    assert (facts["colours"], facts["deadLinks"]) == (3, 0)
