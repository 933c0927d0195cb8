"""What the tables can print. IR that was edited after `legalize-simd` gets an error here, not bad C++."""

from xdsl.ir import Operation

from tilewright.dialects import vec
from tilewright.dialects.common.nodes import operands_of
from tilewright.lowering.emit.cpp.registers import vector_of
from tilewright.passes.vec.native import has_scalar_form, has_vector_form, signature_of
from tilewright.targets.cpu import Isa


def is_legal(op: Operation, isa: Isa) -> bool:
    vectors = [vector_of(x.type, isa) for x in (*operands_of(op), *op.results) if vec.lanes_of(x.type)]
    wanted = signature_of(op)
    if not vectors:
        return wanted is None or has_scalar_form(wanted)
    if isinstance(op, vec.PickOp | vec.PlaceOp):
        return False
    if not isa.bits or not all(8 <= vector.lane_bits <= 64 and vector.bits <= isa.bits for vector in vectors):
        return False
    data = [vector for vector in vectors if not vector.is_mask]
    fills_register = not data or any(vector.bits == isa.bits for vector in data)
    if isinstance(op, vec.PerLaneOp):
        return wanted is not None and has_scalar_form(wanted) and len(data) == len(vectors)
    if wanted is not None:
        all_vectors = len(vectors) == len(op.operands) + 1
        return (
            all_vectors and has_vector_form(wanted, isa) and (fills_register or wanted.function == "bitcast")
        )
    if isinstance(op, vec.ShuffleOp):
        return len(op.vectors) <= 2
    if isinstance(op, vec.LoadOp | vec.StoreOp):
        return op.mask is None or fills_register
    return fills_register or not isinstance(op, vec.GatherOp | vec.ScatterOp | vec.IotaOp)
