"""Pipeline syntax, the pass manager and opt-tool, tried with passes defined here."""

import io
import os
import stat
import subprocess
import sys
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Literal

import pytest
from xdsl.dialects.builtin import StringAttr
from xdsl.passes import ModulePass

from tilewright import ir
from tilewright.diagnostics import error_at, sink_of
from tilewright.errors import Error
from tilewright.frontends.reader import parse_module
from tilewright.lowering.pipelines.emitters import EMITTERS
from tilewright.lowering.pipelines.registry import PASSES
from tilewright.lowering.pipelines.syntax import format_pipeline, parse_pipeline
from tilewright.tools.opt_tool import main

NEGATE = "func.func @f(%x: f32) -> f32 {\n  %0 = arith.negf %x : f32\n  return %0 : f32\n}\n"


def negation(module):
    return next(op for op in module.walk() if op.name == "arith.negf")


@dataclass(frozen=True)
class Tag(ModulePass):
    """Appends its label to the module's trace."""

    name = "tag"
    label: str = "t"
    max_size: int = 1
    fast: bool = False
    mode: Literal["a", "b"] = "a"
    width: int | None = None
    names: tuple[str, ...] = ()

    def __post_init__(self):
        if self.max_size < 0:
            raise ValueError("max-size must not be negative")

    def apply(self, ctx, op):
        op.attributes["trace"] = StringAttr(op.attributes.get("trace", StringAttr("")).data + self.label)


@dataclass(frozen=True)
class Twice(ModulePass):
    name = "twice"
    label: str

    def expand(self):
        return Tag(self.label, width=8), Tag(self.label.upper())

    def apply(self, ctx, op):
        raise AssertionError("a named pipeline is expanded, not applied")


@dataclass(frozen=True)
class Misbehave(ModulePass):
    name = "misbehave"
    how: Literal["remark", "error", "corrupt"] = "remark"

    def apply(self, ctx, op):
        target = negation(op)
        if self.how == "remark":
            sink_of(ctx).remark(target, "left alone")
        elif self.how == "error":
            raise error_at(target, "cannot do 3 things")
        else:
            target.operands = target.results


@pytest.fixture
def toy_passes(monkeypatch):
    for name in list(PASSES):
        monkeypatch.delitem(PASSES, name)
    for pass_class in (Tag, Twice, Misbehave):
        monkeypatch.setitem(PASSES, pass_class.name, lambda pass_class=pass_class: pass_class)


@pytest.fixture
def opt(toy_passes, monkeypatch, capsys, tmp_path):
    """Runs opt-tool in an empty directory, with `text` as standard input."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, text=NEGATE):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        try:
            status = main(arguments)
        except SystemExit as exit:
            status = exit.code
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run


# Pipeline syntax


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", []),
        ("builtin.module()", []),
        ("tag, tag{label=x}", [Tag(), Tag("x")]),
        ("builtin.module(func.func(tag,tag{}), any(), tag)", [Tag()] * 3),
        ("builtin.module(\n  tag { max-size=3  fast mode=b }\n)", [Tag(max_size=3, fast=True, mode="b")]),
        ("tag{max_size=3 fast=0 width=none}", [Tag(max_size=3)]),
        (
            "tag{width=-1 names=p,q},tag{names={p, 'q r'}}",
            [Tag(width=-1, names=("p", "q")), Tag(names=("p", "q r"))],
        ),
        ('tag{label="a }\\"b"}', [Tag('a }"b')]),
    ],
)
def test_pipelines(toy_passes, text, expected):
    assert parse_pipeline(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tags", "unknown pass 'tags' (did you mean 'tag'?); the passes are: misbehave, tag, twice"),
        ("tag{size=1}", "no option 'size'; its options are: label, max-size, fast, mode, width, names"),
        ("tag{mode=c}", "option 'mode' of pass 'tag' takes a|b, found 'c'"),
        ("tag{width=x}", "takes <int>|none, found 'x'"),
        ("tag{fast=maybe}", "takes true|false, found 'maybe'"),
        ("tag{max-size}", "takes <int>, found no value"),
        ("tag{max-size=-1}", "pass 'tag': max-size must not be negative"),
        ("tag{fast fast}", "option 'fast' of pass 'tag' is given twice"),
        ("twice", "pass 'twice' needs the option label=<str>"),
        ("gpu.module(tag)", "cannot nest passes under 'gpu.module'; allowed: builtin.module, func.func, any"),
        ("builtin.module(tag", "cannot read 'builtin.module(tag': expected ',' or ')', found the end"),
        ("tag)", "expected ',', found ')'"),
        ("tag,", "expected a pass name"),
        ("tag{fast", "expected an option or '}'"),
        ("tag{label=}", "expected a value"),
        ("tag{names={a b}}", "expected '}'"),
    ],
)
def test_bad_pipelines(toy_passes, text, message):
    with pytest.raises(Error) as caught:
        parse_pipeline(text)
    assert message in str(caught.value)


@pytest.mark.parametrize("label", ["", "plain", "a b", "{,}", "'\"\\", "none"])
def test_a_formatted_pipeline_reads_back(toy_passes, label):
    passes = [Tag(label, names=(label, "x"), width=4, fast=True), Tag(), Misbehave()]
    assert parse_pipeline(format_pipeline(passes)) == passes


# The pass manager


def test_named_pipelines_run_as_their_passes():
    seen = []
    ir.PassManager(Twice("a"), Tag("b")).run(
        parse_module(NEGATE),
        after_pass=lambda pass_, module: seen.append((pass_.name, module.attributes["trace"].data)),
    )
    assert seen == [("tag", "a"), ("tag", "aA"), ("tag", "aAb")]


def test_the_pass_that_breaks_the_ir_is_named(opt):
    result = opt("--tag", "--misbehave=how=corrupt", "--tag")
    assert (result.status, result.out) == (1, "")
    assert result.err.startswith("<stdin>:2:3: error: invalid IR after pass 'misbehave': 'arith.negf' op")


# The command line


@pytest.mark.parametrize(
    "arguments",
    [
        ["--pass-pipeline=builtin.module(tag,func.func(twice{label=a}))"],
        ["-pass-pipeline", "tag,twice{label=a}", "-"],
        ["-p", "tag,twice{label=a}"],
        ["--tag=fast max-size=2", "-twice=label=a"],
    ],
)
def test_ways_to_name_passes(opt, arguments):
    assert 'trace = "taA"' in opt(*arguments).out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--nothing"], "unrecognized arguments: --nothing (see opt-tool --help)"),
        (["--tag", "-p", "tag"], "--pass-pipeline cannot be combined with a pass flag such as --tag"),
        (["--tag=fast}"], "expected an option, found '}'"),
        (["--emit=ptx"], "cannot emit 'ptx': choose one of cpp, triton, pallas"),
        (["missing.mlir"], "cannot read 'missing.mlir': No such file"),
        (["-o", "no/out.mlir"], "cannot write 'no/out.mlir': No such file"),
    ],
)
def test_bad_command_lines(opt, arguments, message):
    result = opt(*arguments)
    assert (result.status, result.out) == (1, "")
    assert result.err.startswith("opt-tool: error: ")
    assert message in result.err


def test_the_dumped_pipeline_gives_the_same_output(opt):
    result = opt("--twice=label=a", "--dump-pass-pipeline")
    assert result.err.startswith(
        "builtin.module(tag{label=a max-size=1 fast=false mode=a width=8 names={}},tag{"
    )
    assert opt("-p", result.err).out == result.out


def test_ir_dumps_and_timing_go_to_standard_error(opt):
    result = opt("--twice=label=a", "--mlir-print-ir-after-all", "--mlir-timing")
    assert result.out == opt("--twice=label=a").out
    _, first, second = result.err.split("// -----// IR Dump After tag")
    assert 'trace = "a"' in first
    assert 'trace = "aA"' in second
    assert [line.split()[-1] for line in second.splitlines()[-6:]] == [
        "Parser",
        "tag",
        "tag",
        "Output",
        "Rest",
        "Total",
    ]


def test_emit_prints_the_emitters_text(opt, monkeypatch):
    monkeypatch.setitem(EMITTERS, "pallas", replace(EMITTERS["pallas"], emit=lambda module: "// größe\n"))
    assert opt("--emit=pallas").out == "// größe\n"


def test_help_lists_passes_and_their_options(opt):
    result = opt("--help")
    assert result.status == 0
    for text in ("--tag", "Appends its label", "mode=a|b (default: a)", "label=<str> (required)"):
        assert text in result.out


def test_version(opt):
    assert opt("--version").out.startswith("opt-tool (Tilewright ")


# Output files


def test_a_failed_run_leaves_the_output_file_alone(opt, tmp_path):
    (tmp_path / "out.mlir").write_text("before")
    assert opt("--split-input-file", "-o", "out.mlir", text=NEGATE + "// -----\nbad").status == 1
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.mlir", "before")]


def test_output_follows_links_and_keeps_permissions(opt, tmp_path):
    target = tmp_path / "target.mlir"
    target.touch(0o600)
    (tmp_path / "link.mlir").symlink_to(target)
    assert opt("-o", "link.mlir").status == 0
    assert target.read_text() == opt().out
    assert stat.S_IMODE(target.stat().st_mode) == 0o600


def test_output_to_a_named_pipe(opt, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        assert opt("-o", "pipe").status == 0
        assert reader.read() == opt().out


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "tilewright.tools.opt_tool"]
    result = subprocess.run(command, input=NEGATE, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (result.returncode, result.stderr) == (1, "")


# Diagnostics


def test_every_remark_is_printed_and_is_no_failure(opt):
    result = opt("--misbehave", "--misbehave")
    assert (result.status, result.err) == (0, "<stdin>:2:3: remark: left alone\n" * 2)
    assert "arith.negf" in result.out


def annotated(before="", on="", after=""):
    lines = NEGATE.splitlines()
    return "\n".join([lines[0], f"// {before}", f"{lines[1]} // {on}", f"// {after}", *lines[2:]])


@pytest.mark.parametrize(
    "text",
    [
        annotated(on="expected-error {{cannot do}}"),
        annotated(before="expected-error @+1 {{cannot do}}"),
        annotated(before="expected-error@below {{cannot do}}"),
        annotated(after="expected-error @-1 {{cannot do}}"),
        annotated(after="expected-error @above {{cannot do}}"),
        annotated(on="expected-error-re {{do {{[0-9]+}} things}}"),
    ],
)
def test_expected_errors(opt, text):
    result = opt("--misbehave=how=error", "--verify-diagnostics", text=text)
    assert (result.status, result.err) == (0, "")


def test_below_skips_other_expectations(opt):
    text = annotated(before="expected-remark @below {{alone}}\n// expected-error @below {{cannot}}")
    result = opt("--misbehave", "--misbehave=how=error", "--verify-diagnostics", text=text)
    assert (result.status, result.err) == (0, "")


@pytest.mark.parametrize(
    "text",
    [
        annotated(on="expected-remark {{other}}"),
        annotated(on="expected-error {{left alone}}"),
        annotated(before="expected-remark {{left alone}}"),
    ],
    ids=["text", "severity", "line"],
)
def test_wrong_expectations(opt, text):
    result = opt("--misbehave", "--verify-diagnostics", text=text)
    unexpected, missing = result.err.splitlines()
    assert (result.status, unexpected) == (1, "<stdin>:3:3: error: unexpected remark: left alone")
    assert missing.endswith("was not produced")


def test_a_bad_regular_expression(opt):
    result = opt("--verify-diagnostics", text=annotated(on="expected-error-re {{a {{(}} b}}"))
    assert result.status == 1
    assert "error: invalid regular expression in 'a {{(}} b'" in result.err
