"""Tensor descriptors: what gets one, what the launch checks, and what reaches the PTX."""

import random
import warnings

import numpy as np
import pytest
from support import assert_close, corpus_cases, count_ops, run_pipeline
from support.dot_programs import BF16, LINEAR, MATMUL, arguments_for, contraction
from support.tile_programs import Matrix, add_row, normal, softmax, square
from support.tma_programs import tiled, without_pointers
from support.triton_support import compile_ahead, compile_for, emitted_for, needs_gpu, on_each_device, to_gpu

import tilewright
from tilewright.dialects import tile
from tilewright.element_types import numpy_dtype
from tilewright.frontends.printer import print_module
from tilewright.lowering.emit.triton import emit_triton
from tilewright.reference.interpreter import interpret

pytestmark = pytest.mark.filterwarnings("ignore::tilewright.errors.Remark")
ALWAYS = "lower{target=cuda tma=always}"
BULK_LOAD, BULK_STORE = ".shared::c", ".global.shared::cta"


def check(device, text, *arguments, loads=1, tolerance=0.0):
    """The descriptors alone give the values of the input, on the interpreter and through Triton."""
    expected, module = interpret(run_pipeline(text), arguments), without_pointers(run_pipeline(text, ALWAYS))
    assert count_ops(module, tile.DescriptorLoadOp) >= loads
    assert_close(interpret(module, arguments), expected, tolerance, tolerance)
    assert_close(compile_for(device, print_module(module))(*arguments), expected, tolerance, tolerance)


def guarded(condition, load):
    return (
        f"{condition}; %g = tile.guard %in : [IJ f32] {{; {load} : [IJ f32]; tile.yield %w : [IJ f32]; }}; "
        "%other = arith.constant -1.5 : f32; %v = tile.apply select(%in, %g, %other) : [IJ f32]"
    )


BOXES = {
    "slice": (
        (30, 40),
        "%a = tile.apply addi(%i, %3) : [I]; %b = tile.apply addi(%j, %8) : [J]; "
        "%v = tile.load %x[%a, %b] : [IJ f32]",
    ),
    "every other row": ((40, 24), "%a = tile.apply muli(%i, %2) : [I]; %v = tile.load %x[%a, %j] : [IJ f32]"),
    "flat": (
        (480,),
        "%a = tile.apply muli(%i, %24) : [I]; %b = tile.apply addi(%a, %j) : [IJ]; "
        "%v = tile.load %x[%b] : [IJ f32]",
    ),
    "scalar index": ((20, 3, 24), "%v = tile.load %x[%i, %p, %j] : [IJ f32]"),
    "split scalar": (
        (2, 20, 2, 24),
        "%a = arith.divui %p, %2 : index; %b = arith.remui %p, %2 : index; "
        "%v = tile.load %x[%b, %i, %a, %j] : [IJ f32]",
    ),
    "repeated rows": ((5, 24), "%a = tile.apply divui(%i, %4) : [I]; %v = tile.load %x[%a, %j] : [IJ f32]"),
    "cyclic columns": ((20, 4), "%b = tile.apply remui(%j, %4) : [J]; %v = tile.load %x[%i, %b] : [IJ f32]"),
    "split that ends early": (
        (8, 3, 24),
        "%a = tile.apply divui(%i, %8) : [I]; %b = tile.apply remui(%i, %8) : [I]; "
        "%v = tile.load %x[%b, %a, %j] : [IJ f32]",
    ),
    "split in three": (
        (2, 5, 2, 24),
        "%a = tile.apply divui(%i, %4) : [I]; %h = tile.apply divui(%i, %2) : [I]; "
        "%b = tile.apply remui(%h, %2) : [I]; %d = tile.apply remui(%i, %2) : [I]; "
        "%v = tile.load %x[%d, %a, %b, %j] : [IJ f32]",
    ),
    "padded rows": (
        (14, 24),
        guarded(
            "%a = tile.apply subi(%i, %3) : [I]; %in = tile.apply cmpi.ult(%a, %14) : [I i1]",
            "%w = tile.load %x[%a, %j]",
        ),
    ),
    "padded columns": (
        (20, 12),
        guarded(
            "%b = tile.apply subi(%j, %8) : [J]; %in = tile.apply cmpi.ult(%b, %12) : [J i1]",
            "%w = tile.load %x[%i, %b]",
        ),
    ),
    "triangle": (
        (20, 24),
        guarded("%in = tile.apply cmpi.sle(%j, %i) : [IJ i1]", "%w = tile.load %x[%i, %j]"),
    ),
    "scalar guard": (
        (8, 24),
        guarded("%in = arith.cmpi eq, %p, %0 : index", "%w = tile.load %x[%i, %j]"),
    ),
}


@on_each_device
@pytest.mark.parametrize("name", BOXES)
def test_boxes(device, name):
    shape, body = BOXES[name]
    check(device, tiled(f"{'x'.join(map(str, shape))}xf32", body), normal(*shape))


@on_each_device
@pytest.mark.parametrize("type_", ["i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64"])
def test_every_element_type(device, type_):
    text = tiled(f"48x32x{type_}", f"%v = tile.load %x[%j, %i] : [IJ {type_}]", (29, 48), (16, 32), type_)
    check(device, text, (normal(48, 32) * 30).astype(numpy_dtype(type_)))


@on_each_device
@pytest.mark.parametrize("blocks", [(1, 2048), (2, 1024), (8, 512), (512, 4), (512, 32)], ids=str)
def test_blocks_longer_than_one_copy(device, blocks):
    shape = (blocks[0] + 3, blocks[1] * 3 // 2 + 6 & ~3)
    text = tiled(f"{shape[0]}x{shape[1]}xf32", "%v = tile.load %x[%i, %j] : [IJ f32]", shape, blocks)
    check(device, text, normal(*shape))


@on_each_device
@pytest.mark.parametrize("columns", [20, 5004])
@pytest.mark.parametrize(("combiner", "initial"), [("maximumf", "0xFF800000"), ("mulf", "1.0")])
def test_zero_fill_stays_out_of_a_maximum_and_a_product(device, combiner, initial, columns):
    m = Matrix(5, columns)
    body = f"%t = arith.{combiner} %x0, %o0 : $; linalg.yield %t : $"
    text = m.text(m.generic([m.argument()], "row", body, [("f32", initial)]))
    check(device, text, -1 - np.abs(normal(5, columns)) / 1000, tolerance=1e-3)


@on_each_device
@pytest.mark.parametrize(
    "program",
    [
        contraction(MATMUL, {"m": 37, "n": 24, "k": 72}),
        contraction(LINEAR, {"m": 37, "n": 24, "k": 200}, BF16),
        contraction("k,m;k,n;n,m", {"m": 40, "n": 24, "k": 70}, ("f16", "f16", "f32")),
        contraction(LINEAR, {"m": 37, "n": 24, "k": 144}, ("i8", "i8", "i32")),
        contraction("b,m,h,k;b,n,h,k;b,h,m,n", {"b": 2, "h": 2, "m": 9, "n": 20, "k": 16}, BF16),
        contraction(MATMUL, {"m": 37, "n": 24, "k": 72}, BF16, "mnk"),
    ],
    ids=["f32", "bf16", "f16 transposed", "i8", "heads", "dynamic"],
)
def test_products(device, program):
    check(device, program[0], *arguments_for(*program), loads=2)


@pytest.mark.parametrize(
    ("device", "case"),
    [
        *(("emulated", case) for case in corpus_cases("dyn_matmul_relu", "cat_pad_flip", "dyn_embedding")),
        *(pytest.param("gpu", case, marks=needs_gpu) for case in corpus_cases()),
    ],
    ids=str,
)
def test_corpus(device, case):
    text = print_module(run_pipeline(case.text, ALWAYS))
    case.check(compile_for(device, text, entry=case.entry))


# The two kernels differ on purpose, so that the result shows which one ran.
WITNESS = """
func.func @main(%x: memref<?x?xf32, strided<[?, ?]>>, %offset: index) -> memref<{rows}x128xf32> {{
  %c0 = arith.constant 0 : index
  %c128 = arith.constant 128 : index
  %rows = arith.constant {rows} : index
  %two = arith.constant 2.0 : f32
  %m = tix.dim %x[0] : memref<?x?xf32, strided<[?, ?]>>
  %n = tix.dim %x[1] : memref<?x?xf32, strided<[?, ?]>>
  %width = arith.subi %n, %offset : index
  %s = tix.stride %x[0] : memref<?x?xf32, strided<[?, ?]>>
  %t = tix.stride %x[1] : memref<?x?xf32, strided<[?, ?]>>
  %y = tix.alloc() : memref<{rows}x128xf32>
  tile.try_descriptors {{
    %d = tile.descriptor %x + %offset sizes [%m, %width] strides [%s, %t] : !tile.descriptor<I x J x f32>
    tile.kernel () configs [(I = {rows}, J = 128, warps = 8)] {{
      %i = tile.range %c0 to %rows : !tile.block<I x index>
      %j = tile.range %c0 to %c128 : !tile.block<J x index>
      %box = tile.descriptor_load %d[%c0, %c0] : !tile.box<I x J x f32>
      %v = tile.reshape %box : !tile.block<I x J x f32>
      tile.store %v, %y[%i, %j]
    }}
  }} else {{
    tile.kernel (%p < %rows) configs [(J = 128, warps = 4)] {{
      %j = tile.range %c0 to %c128 : !tile.block<J x index>
      tile.store %two, %y[%p, %j]
    }}
  }}
  return %y : memref<{rows}x128xf32>
}}"""
VIEWS = {
    "dense": (np.s_[:, :], 0, True),
    "aligned rows": (np.s_[::2, 4:], 0, True),
    "aligned offset": (np.s_[:, :], 4, True),
    "misaligned offset": (np.s_[:, :], 1, False),
    "misaligned base": (np.s_[:, 1:], 0, False),
    "inner stride": (np.s_[:, ::2], 0, False),
    "empty": (np.s_[:0], 0, False),
}


@on_each_device
def test_the_launch_checks_the_conditions(device):
    program = tilewright.compile(WITNESS.format(rows=4), "cuda", emulate=device == "emulated")
    place = to_gpu if device == "gpu" else np.asarray
    wide, odd = (place(np.ones((4, columns), np.float32)) for columns in (16, 15))
    for name, (view, offset, described) in VIEWS.items():
        assert float(program(wide[view], offset)[0, 0]) == (1 if described else 2), name
    assert float(program(odd, 0)[0, 0]) == 2


@needs_gpu
def test_the_launch_checks_shared_memory():
    program = tilewright.compile(WITNESS.format(rows=512), "cuda")
    for _ in range(2):
        assert float(program(to_gpu(np.ones((4, 16), np.float32)), 0)[0, 0]) == 2


def test_a_kernel_that_lacks_resources_falls_back(monkeypatch):
    import triton

    from tilewright.runtime import gpu_emulation

    def refuse(self, coordinates):
        raise triton.OutOfResources(2**18, 2**16, "shared memory")

    monkeypatch.setattr(gpu_emulation._Descriptor, "load", refuse)
    assert tilewright.compile(WITNESS.format(rows=4), "cuda", emulate=True)(normal(4, 16), 0)[0, 0] == 2


@on_each_device
def test_dynamic_sizes_take_either_path(device):
    call = compile_for(device, print_module(run_pipeline(add_row(None, None), ALWAYS)))
    assert "describe(" in call.source
    for rows, columns in [(3, 8), (3, 7), (0, 8), (5, 0), (2, 132)]:
        x, bias = normal(rows, columns), normal(columns)
        assert_close(call(x, bias), x + bias)


def copies_in(kernel):
    lines = [line for line in kernel.asm["ptx"].splitlines() if "cp.async.bulk.tensor" in line]
    return [any(f"d{kind}" in line for line in lines) for kind in (BULK_LOAD, BULK_STORE)]


@pytest.mark.parametrize(
    ("text", "shapes"),
    [
        (square(300, 1000), None),
        (softmax(300, 1000), None),
        (add_row(None, None, "bf16"), [(300, 1000), (1000,)]),
        (tiled("4x5x24xf32", BOXES["split that ends early"][1].replace("%8", "%4")), None),
        contraction(MATMUL, {"m": 100, "n": 72, "k": 200}, BF16),
    ],
    ids=["pointwise", "softmax", "dynamic", "split", "product"],
)
def test_always_gives_bulk_copies_on_sm90(text, shapes, tmp_path):
    (kernel,) = compile_ahead(emitted_for(text, ALWAYS), tmp_path / "kernels.py", shapes)
    assert copies_in(kernel) == [True, True] and "ld.global" not in kernel.asm["ptx"]


def test_an_older_gpu_gets_pointers(tmp_path):
    emitted = emitted_for(square(300, 1000), ALWAYS)
    (kernel,) = compile_ahead(emitted, tmp_path / "kernels.py", capability=(8, 0))
    assert copies_in(kernel) == [False, False]


LARGE = contraction(LINEAR, dict.fromkeys("mnk", 4096), BF16)[0]


@pytest.mark.parametrize(
    ("text", "tma", "expected"),
    [
        (LARGE, "auto", True),
        (LARGE, "never", False),
        (contraction(LINEAR, dict.fromkeys("mnk", 256), BF16)[0], "auto", False),
        (contraction(LINEAR, dict.fromkeys("mnk", 4095), BF16)[0], "auto", False),
        (square(4096, 4096), "auto", False),
    ],
    ids=["large", "never", "small", "odd", "pointwise"],
)
def test_auto_takes_large_products_in_silence(text, tma, expected):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        module = run_pipeline(text, f"lower{{target=cuda tma={tma}}}")
    assert (count_ops(module, tile.DescriptorLoadOp) > 0) == expected


def test_auto_decides_dynamic_products_at_launch(tmp_path):
    emitted = emitted_for(contraction(LINEAR, dict.fromkeys("mnk", 8), BF16, "mnk")[0])
    for size, expected in ((128, False), (4096, True)):
        (kernel,) = compile_ahead(emitted, tmp_path / "kernels.py", [(size, size)] * 2)
        assert copies_in(kernel)[0] == expected and "wgmma" in kernel.asm["ptx"]
        assert kernel.metadata.shared <= 227 * 1024


@pytest.mark.parametrize("type_", ["bf16", "f32"])
def test_wide_tiles_fit_the_shared_memory_of_hopper(type_, tmp_path):
    text, _ = contraction(MATMUL, {"m": 4099, "n": 4104, "k": 2056}, ("bf16", "bf16", type_))
    emitted = emitted_for(text)
    (kernel,) = compile_ahead(emitted, tmp_path / "kernels.py")
    assert "B1=256" in emitted.source and copies_in(kernel) == [True, type_ == "bf16"]
    assert kernel.metadata.shared <= 227 * 1024


@needs_gpu
@pytest.mark.parametrize("dynamic", ["", "mnk"])
def test_a_large_ragged_product_on_a_gpu(dynamic):
    text, shapes = contraction(MATMUL, {"m": 4099, "n": 4104, "k": 2056}, BF16, dynamic)
    x, w = arguments_for(text, shapes)
    (result,) = compile_for("gpu", print_module(without_pointers(run_pipeline(text, "lower{target=cuda}"))))(
        x, w
    )
    assert np.array_equal(result, (to_gpu(x).double() @ to_gpu(w).double()).cpu().numpy())


@pytest.mark.parametrize("text", [LARGE, softmax(None, None)], ids=["product", "softmax"])
def test_lowered_ir_stays_as_it_is(text):
    for first, second in (("always", "auto"), ("always", "always"), ("never", "always")):
        lowered = print_module(run_pipeline(text, f"lower{{target=cuda tma={first}}}"))
        again = run_pipeline(lowered, f"lower{{target=cuda tma={second}}}")
        assert emit_triton(again).source == emit_triton(run_pipeline(lowered)).source


@pytest.mark.parametrize("seed", range(12))
def test_canonicalization_keeps_values_and_reaches_a_fixed_point(seed):
    rng, extents = random.Random(seed), ["I floordiv 2", "I mod 2", "1", "J floordiv 4", "J mod 4"]
    lines = ["%w = tile.load %x[%i, %j] : [IJ f32]"]
    for step in range(10):
        operand, kind = f"%b{step - 1}" if step else "%w", rng.choice("ttaar") if step else "r"
        order = rng.sample(range(5), 5) if step and kind != "a" else range(5)
        extents = [extents[position] for position in order]
        op = {
            "t": f"transpose {operand} {order}",
            "r": f"reshape {operand}",
            "a": f"apply addf({operand}, {operand})",
        }
        lines.append(f"%b{step} = tile.{op[kind]} : !tile.box<{' x '.join(extents)} x f32>")
    text = tiled("8x16xf32", "; ".join([*lines, "%v = tile.reshape %b9 : [IJ f32]"]), (8, 16))
    once, x = run_pipeline(text, "canonicalize-tma"), normal(8, 16)
    assert_close(interpret(once, [x]), interpret(run_pipeline(text), [x]))
    assert count_ops(once, tile.Rearrangement) <= count_ops(run_pipeline(text), tile.Rearrangement)
    assert print_module(run_pipeline(print_module(once), "canonicalize-tma")) == print_module(once)
