"""What one process has compiled runs in another, which lowers and builds nothing."""

import os

import pytest
from support import python_output

pytest.importorskip("torch")

PRELUDE = """import sys, torch, tilewright.pytorch
def model(x, w):
    return (torch.nn.functional.conv1d(x.sin(), w).relu() * len(x)).sum(-1)
def check(compiled, rows):
    x, w = torch.randn(rows, 4, 9), torch.randn(6, 4, 3, requires_grad=True)
    ours, theirs = ((y, torch.autograd.grad(y.sum(), w)) for y in (compiled(x, w), model(x, w)))
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-3)
    return x, w
def forbid_compiling():
    import tilewright.driver.compiler as compiler, tilewright.runtime.toolchain as toolchain
    compiler.lower_and_emit, link = None, toolchain._link
    is_ours = lambda text: b"tw_main" in text or b"routine_" in text
    toolchain._link = lambda *given: None if is_ours(given[-1]) else link(*given)
"""
WAYS = {
    "save_cache_artifacts": (
        """check(torch.compile(model, backend="tilewright", dynamic=True), 5)
open("saved", "wb").write(torch.compiler.save_cache_artifacts()[0])""",
        """assert torch.compiler.load_cache_artifacts(open("saved", "rb").read()).artifacts["tilewright"]
check(torch.compile(model, backend="tilewright", dynamic=True), 7)""",
    ),
    "aot_compile": (
        """x, w = check(model, 5)
torch._dynamo.config.enable_aot_compile = True
torch._dynamo.mark_dynamic(x, 0)
compiled = torch.compile(model, backend="tilewright", fullgraph=True).aot_compile(((x, w), {}))
check(compiled, 3)
compiled.save_compiled_function("saved")""",
        """check(torch.compiler.load_compiled_function(open("saved", "rb")), 7)""",
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_another_process_needs_no_compilation(way, tmp_path):
    for role, steps in zip(("saves", "loads"), WAYS[way], strict=True):
        (tmp_path / "script.py").write_text(PRELUDE + "forbid_compiling()\n" * (role == "loads") + steps)
        environment = os.environ | {"TILEWRIGHT_CACHE_DIR": str(tmp_path / role)}
        python_output("script.py", cwd=tmp_path, env=environment)
