"""Generated kernels whose loops meet through memory and asserts keep the interpreter's results."""

import pytest
from support import assert_close
from support.each_target import GPU, compiled

import tilewright
from generated.mlir.ordered import ordered_program, with_second_names


def check(seed, target, renames=False, **limits):
    program = ordered_program(seed, **limits)
    if renames:
        program.text = with_second_names(program.text, seed)
    function = compiled(program.text, target)
    assert_close(
        function(*program.arguments), compiled(program.text, "interpreter")(*program.arguments), 1e-3, 1e-3
    )
    if "cf.assert" in program.text:
        with pytest.raises(tilewright.Error, match="no such column"):
            function(*program.arguments[:2], 10**9)


@pytest.mark.parametrize("seed", range(24))
def test_on_a_cpu(seed):
    check(seed, "cpu")


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("target", ["emulated", "pallas"])
def test_without_the_device(seed, target):
    check(seed, target, largest=2048, allocates=False)


@pytest.mark.parametrize("seed", range(120))
@pytest.mark.parametrize("target", [GPU])
def test_threads_wait_for_each_other(seed, target):
    check(seed, target, allocates=False)


@pytest.mark.parametrize(
    ("target", "seed"),
    [*(("cpu", n) for n in range(6)), *(pytest.param("gpu", n, marks=GPU.marks) for n in range(60))],
)
def test_with_two_names_for_each_buffer(seed, target):
    check(seed, target, renames=True, allocates=False)
