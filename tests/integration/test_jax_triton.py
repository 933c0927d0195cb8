"""Compiled programs inside `jax.jit`, and the routing example against PyTorch autograd.

On a GPU each call goes through the real jax-triton. Elsewhere a stand-in binds the arguments as
`triton_call` does, and runs the kernel under emulation.
"""

import os
import sys
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest
from support import assert_close, corpus_cases, run_pipeline
from support.dot_programs import arguments_for, contraction
from support.routing import routing_example, step_in_eager_torch
from support.triton_support import needs_gpu, on_each_device

# JAX would otherwise take most of a GPU that it shares with PyTorch and with other test processes.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax = pytest.importorskip("jax")

import tilewright  # noqa: E402
import tilewright.jax  # noqa: E402
from tilewright.program import TMA_MODES  # noqa: E402
from tilewright.runtime import gpu_emulation  # noqa: E402

jnp = jax.numpy
SIZES = [(9, 2, 37), (1, 1, 1), (0, 2, 8)]
LARGE_SIZES = [(300, 4, 200), (2048, 2, 1024)]


def emulated_triton_call(*inputs, kernel, out_shape, grid, name, input_output_aliases, **named):
    """Inputs bind first and then outputs. An aliased input is both, and other outputs start as junk."""
    constants = {key: value for key, value in named.items() if key in kernel.arg_names}
    assert set(named) - set(constants) <= {"num_warps", "num_stages", "num_ctas", "enable_fp_fusion"}
    assert named["enable_fp_fusion"] is False
    assert len(inputs) + len(out_shape) + len(constants) == len(kernel.arg_names)
    kernel.fn.__globals__["kernel"].fn.__globals__["libdevice"] = gpu_emulation._LIBDEVICE
    dtypes = [value.dtype for value in (*inputs, *out_shape)]
    lengths = [np.prod(out.shape, dtype=int) * out.dtype.itemsize for out in out_shape]

    def run(*data):
        data, outputs = [np.array(part) for part in data], [np.full(n, 1, np.uint8) for n in lengths]
        for source, target in input_output_aliases.items():
            outputs[target] = data[source]
        tensors = [gpu_emulation._Tensor(d.view(t)) for d, t in zip([*data, *outputs], dtypes, strict=True)]
        with gpu_emulation._interpreting():
            gpu_emulation._Jit(kernel.fn)[grid](*tensors, **constants)
        return outputs

    # As bytes, since a callback would narrow 64-bit types.
    types = [jax.ShapeDtypeStruct((length,), np.uint8) for length in lengths]
    results = jax.pure_callback(run, types, *(value.reshape(-1).view(np.uint8) for value in inputs))
    return [data.view(out.dtype).reshape(out.shape) for data, out in zip(results, out_shape, strict=True)]


@pytest.fixture
def jax_device(device, monkeypatch):
    if device == "emulated":
        stand_in = SimpleNamespace(triton_call=emulated_triton_call, __version_info__=(0, 3, 1))
        monkeypatch.setitem(sys.modules, "jax_triton", stand_in)
        with jax.default_device(jax.devices("cpu")[0]):
            yield
    elif jax.default_backend() != "gpu" or find_spec("jax_triton") is None:
        pytest.skip("this needs JAX with CUDA, and jax-triton")
    else:
        yield


def check_case(case):
    function = tilewright.jax.compile(case.path, entry=case.entry)
    with jax.enable_x64(bool({"int64", "float64"} & set(case.arg_dtypes))):
        case.check(jax.jit(function))
    tilewright.synchronize()


@pytest.mark.parametrize("device", ["emulated"])
@pytest.mark.parametrize(
    "case",
    corpus_cases("mlp_resource_weights", "max_argmax_ties", "dyn_embedding", "where_compare_bool"),
    ids=str,
)
def test_constants_temporaries_and_dynamic_shapes(case, jax_device):
    check_case(case)


@pytest.mark.parametrize("device", [pytest.param("gpu", marks=needs_gpu)])
@pytest.mark.parametrize("case", corpus_cases(), ids=str)
def test_corpus(case, jax_device):
    check_case(case)


@on_each_device
def test_routing_from_jax_matches_autograd(device, jax_device):
    routing = routing_example.routing_for_jax("cuda")
    for sizes in SIZES + LARGE_SIZES * (device == "gpu"):
        arrays = routing_example.sample(*sizes)
        assert_close(routing_example.step_in_jax(routing, arrays), step_in_eager_torch(arrays), 1e-4, 1e-2)
    tilewright.synchronize()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_routing_from_torch_matches_autograd(device):
    pytest.importorskip("torch")
    routing = routing_example.routing_for_torch(device)
    for sizes in SIZES + LARGE_SIZES:
        arrays = routing_example.sample(*sizes)
        results = routing_example.step_in_torch(routing, arrays, device)
        assert_close(results, step_in_eager_torch(arrays), 1e-4, 1e-2)
    tilewright.synchronize()


def test_the_example_runs(capsys):
    routing_example.main()
    printed = capsys.readouterr().out
    assert "NumPy arrays on the CPU" in printed
    assert ("jax-triton" in printed) == (jax.default_backend() == "gpu" and bool(find_spec("jax_triton")))


@on_each_device
def test_an_update_in_place_keeps_the_other_rows_and_the_argument(jax_device):
    tokens, row_map, _, gains = routing_example.sample(5, 2, 7)
    original = gains * np.arange(7, dtype=np.float32)
    expected, unused = original.copy(), jnp.array(original)
    expected[row_map[row_map >= 0]] = tokens[(row_map >= 0).nonzero()[0]]
    permute = tilewright.jax.compile(routing_example.SOURCE, entry="permute")
    assert_close(jax.jit(permute)(tokens, row_map, unused), expected)
    assert_close(permute(tokens, row_map, unused), expected)
    assert_close(unused, original)


@on_each_device
def test_kernels_with_descriptors_give_way_to_those_with_pointers(jax_device):
    text, shapes = contraction("m,k;k,n;m,n", {"m": 32, "n": 32, "k": 32}, ("f16", "f16", "f32"))
    left, right = arguments_for(text, shapes)
    with_descriptors = [tilewright.compile(text, "cuda", emulate=True, tma=tma).source for tma in TMA_MODES]
    assert ["describe(" in source for source in with_descriptors] == [False, True, False]
    function = tilewright.jax.compile(run_pipeline(text, "lower{target=cuda tma=always}"))
    assert "describe(" in function.source
    assert_close(jax.jit(function)(left, right), left.astype(np.float32) @ right.astype(np.float32))


@on_each_device
def test_failed_checks(jax_device):
    _, row_map, probs, gains = routing_example.sample(5, 2, 1)
    bad_map = row_map.copy()
    bad_map[3, 1] = 1 << 30
    unpermute = tilewright.jax.compile(routing_example.SOURCE, entry="unpermute")
    with pytest.raises(tilewright.Error, match=r"moe_routing.mlir:\d+:\d+: .*number of tokens"):
        jax.jit(unpermute)(gains, row_map, probs[1:])
    with pytest.raises(tilewright.Error, match="row out of range"):
        unpermute(gains, bad_map, probs)

    jitted = jax.jit(unpermute)
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"moe_routing.mlir:\d+:\d+: .*row out of range"):
        np.asarray(jitted(gains, bad_map, probs))
    with pytest.raises(tilewright.Error, match=r"moe_routing.mlir:\d+:\d+: .*row out of range"):
        tilewright.synchronize()
    tilewright.synchronize()
    expected = (gains[row_map, 0] * probs * (row_map >= 0)).sum(1, keepdims=True)
    assert_close(jitted(gains, row_map, probs), expected, 1e-5, 1e-5)

    unreported = tilewright.jax.compile(routing_example.SOURCE, entry="unpermute", checks=False)
    assert_close(jax.jit(unreported)(gains, bad_map, probs)[:3], expected[:3], 1e-5, 1e-5)
    tilewright.synchronize()


ADD_ROW = """
func.func @main(%x: tensor<?x?xTYPE>, %row: tensor<?xTYPE>, %width: index) -> tensor<?x?xTYPE> {
  %height = tix.dim %x[0] : tensor<?x?xTYPE>
  %empty = tix.empty(%height, %width) : tensor<?x?xTYPE>
  %y = tix.kernel (%i < %height, %j < %width) outs(%out = %empty : tensor<?x?xTYPE>) {
    %a = tix.load %x[%i, %j] : tensor<?x?xTYPE>
    %b = tix.load %row[%j] : tensor<?xTYPE>
    %sum = arith.addi %a, %b : TYPE
    tix.store %sum, %out[%i, %j] : tensor<?x?xTYPE>
  }
  return %y : tensor<?x?xTYPE>
}
"""


@on_each_device
def test_arguments_are_checked_while_tracing(jax_device):
    function = tilewright.jax.compile(ADD_ROW.replace("TYPE", "i64"))
    x = np.arange(6).reshape(2, 3) << 40
    assert_close(function(x, x[1], 2), (x + x[1])[:, :2])
    assert not jax.config.jax_enable_x64
    with pytest.raises(tilewright.Error, match=r"argument 0 .* jax.enable_x64"):
        jax.jit(function, static_argnums=2)(x, x[1], 2)
    with jax.enable_x64(True):
        assert_close(jax.jit(function, static_argnums=2)(x, x[1], 3), x + x[1])
        with pytest.raises(tilewright.Error, match=r"argument 2 .* make it static"):
            jax.jit(function)(x, x[1], 2)
        with pytest.raises(tilewright.Error, match=r"argument 1 .* expected rank 1"):
            function(x, x, 2)
        with pytest.raises(tilewright.Error, match=r"argument 1 .* expected a JAX array, found list"):
            function(x, [1, 2, 3], 2)


@pytest.mark.parametrize("device", [pytest.param("gpu", marks=needs_gpu)])
def test_offsets_past_32_bits(jax_device):
    """Each size fits in 32 bits, which is how `triton_call` would type it, but their product does not."""
    function = tilewright.jax.compile(ADD_ROW.replace("TYPE", "i8"))
    height, width = 2**16 + 3, 2**15
    column, row = ((np.arange(size) % 61).astype(np.int8) for size in (height, width))
    last = jax.jit(lambda a, b: function(jnp.broadcast_to(a[:, None], (height, width)), b, width)[-4:])
    assert_close(last(column, row), column[-4:, None] + row)


def test_importing_jax_triton_leaves_the_cache_of_triton_alone(tmp_path, monkeypatch):
    package = "import os\nos.environ['TRITON_CACHE_DIR'] = ''\n__version_info__, __version__ = (9, 0), '9.0'"
    (tmp_path / "jax_triton.py").write_text(package)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "jax_triton", None)
    del sys.modules["jax_triton"]
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    with pytest.raises(tilewright.Error, match=r"expected jax-triton 0.3, found 9.0"):
        tilewright.jax.compile(ADD_ROW.replace("TYPE", "i8"))
    assert os.environ["TRITON_CACHE_DIR"] == str(tmp_path)
