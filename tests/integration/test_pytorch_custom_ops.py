"""Custom ops of PyTorch that users give a lowering."""

import pytest

torch = pytest.importorskip("torch")

from support.torch_support import fresh_dynamo, strict  # noqa: F401

from tilewright import Error, ir
from tilewright.pytorch import lowering


@torch.library.custom_op("mine::spread", mutates_args=())
def spread(x: torch.Tensor, scale: float, *, shift: int = 1) -> tuple[torch.Tensor, torch.Tensor]:
    return x * scale, x.sum(1) + shift


spread.register_fake(lambda x, scale, *, shift=1: (torch.empty_like(x), x.new_empty(x.shape[0])))


def build(f, x, scale, *, shift):
    rows, n = x.shape
    sums = f.compute([rows], lambda i: f.reduce("sum", [n], lambda k: x[i, k]) + shift)
    return f.compute(x.shape, lambda i, j: x[i, j] * scale), sums


def model(x):
    scaled, sums = spread(x.t().relu(), 0.5, shift=3)
    return scaled + sums[:, None]


@pytest.mark.parametrize("dynamic", [False, True])
def test_it_fuses_with_its_neighbours(dynamic, tmp_path):
    lowering("mine::spread")(build)
    x = torch.randn(9, 33)
    torch.testing.assert_close(strict(model, dynamic, dump=tmp_path)(x), model(x))
    module = ir.parse(next(tmp_path.glob("*.mlir")).read_text())
    ir.PassManager("fuse").run(module)
    assert ir.to_text(module).count("tix.kernel") == 1


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (lambda f, x, *_, **__: x, "to give 2 Tensors"),
        (lambda f, x, *_, **__: (x, x), "another type or shape"),
        (lambda f, x, *_, **__: 1 / 0, r"test_pytorch_custom_ops.py:\d+.*ZeroDivisionError"),
    ],
)
def test_a_wrong_lowering(wrong, message):
    lowering("mine::spread")(wrong)
    with pytest.raises(Exception, match=message):
        strict(model)(torch.randn(9, 33))


def test_arguments_that_it_declines_run_in_eager():
    lowering("mine::spread", when=lambda x, *_, **__: x.dtype == torch.float64)(None)
    x = torch.randn(9, 33)
    torch.testing.assert_close(strict(model, strict=False)(x), model(x))


@pytest.mark.parametrize("name", ["mine::nothing", "aten::relu", "spread"])
def test_other_names_are_refused(name):
    with pytest.raises(Error, match="expected the name of a custom op"):
        lowering(name)
