"""The short paths give what xDSL's own do."""

import gc
import weakref
from pathlib import Path

import numpy as np
import pytest
from xdsl.dialects import arith
from xdsl.dialects.builtin import FileLineColLoc, FloatAttr, IntAttr, StringAttr, TensorType, f32, f64
from xdsl.ir import Block

from tilewright import ir
from tilewright.dialects.common import nodes
from tilewright.dialects.upstream.dense import numpy_to_dense

SOURCE = (Path(__file__).parents[1] / "corpus" / "dyn_matmul_relu.mlir").read_text()


@pytest.fixture(scope="module", params=["cse", "linalg-to-tix", "lower{target=avx2}", "lower{target=cuda}"])
def module(request):
    parsed = ir.parse(SOURCE)
    ir.PassManager(request.param).run(parsed)
    return parsed


def test_a_walk_has_the_same_order(module):
    assert nodes.walk(module) == list(module.walk())
    assert nodes.walk(module.body.block) == list(module.body.block.walk())


def test_a_copy_prints_alike_and_shares_nothing(module):
    twin = nodes.copy_of(module, {})
    twin.verify()
    assert ir.to_text(twin, locations=True) == ir.to_text(module.clone(), locations=True)
    assert all(twin.is_ancestor(value.owner) for op in twin.walk() for value in op.operands)


def test_a_new_op_has_every_field_and_its_uses():
    x, y = Block(arg_types=[f32, f32]).args
    ours, theirs = nodes.create(arith.AddfOp, [x, x], [f32]), arith.AddfOp(y, y)
    for field in vars(theirs).keys() - {"_operands", "_operand_uses", "results"}:
        assert getattr(ours, field) == getattr(theirs, field), field
    assert [use.index for use in x.uses] == [use.index for use in y.uses]
    ours.operands[0] = y
    assert [(use.operation, use.index) for use in x.uses] == [(ours, 1)]


def test_links_at_the_start_the_middle_and_the_end():
    block = Block(arg_types=[f32])
    a, b, c, d = (nodes.create(arith.NegfOp, block.args, [f32]) for _ in range(4))
    for op, anchor in ((c, None), (a, c), (b, c), (d, None)):
        nodes.link(op, block, anchor)
    assert list(block.ops) == nodes.ops_of(block) == [a, b, c, d]
    assert list(reversed(block.ops)) == [d, c, b, a]


def test_a_file_position_is_an_ordinary_one():
    theirs = FileLineColLoc(StringAttr("a.mlir"), IntAttr(3), IntAttr(5))
    assert vars(nodes.file_position(StringAttr("a.mlir"), 3, 5)) == vars(theirs)


def test_keys_are_equal_where_attributes_are():
    keys = [nodes.key_of(FloatAttr(*pair)) for pair in ((0.0, f32), (0.0, f32), (-0.0, f32), (0.0, f64))]
    assert keys[0] == keys[1]
    assert len(set(keys)) == 3


def test_weights_are_not_kept_alive():
    weights = numpy_to_dense(np.arange(4, dtype=np.float32), TensorType(f32, [4]))
    nodes.key_of(weights)
    alive = weakref.ref(weights)
    del weights
    gc.collect()
    assert alive() is None
