"""A function as a row of steps, each with the cheap ops that feed it, and a token for what it computes."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects.builtin import TensorType, i1
from xdsl.ir import Attribute, Block, Operation, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.common.buffers import is_buffer, shape_of
from tilewright.dialects.common.nodes import key_of, operands_of, ops_of, remembered, walk
from tilewright.dialects.common.scalar import (
    ELEMENT_TYPES,
    TRANSCENDENTALS,
    element_type,
    function_of,
    index,
    words,
)
from tilewright.dialects.upstream.structured import as_structured
from tilewright.passes.analysis.walks import inputs_of
from tilewright.passes.edits.duplicates import structure_of

_DIALECTS = ("linalg.", "tensor.", "arith.", "math.", "affine.", "scf.", "cf.assert", "tix.")
_UNSHARED = words("tix.call tix.library tix.alloc scf.while")
_CHECKED = words("tensor.extract tensor.insert tensor.scatter tix.check cf.assert")
_LONGEST_CHEAP_CHAIN = 16


@dataclass(eq=False)
class Step:
    op: Operation
    token: int
    """Equal for steps that do the same to their `leaves`."""
    leaves: tuple[SSAValue, ...]
    """What it reads, directly or through cheap ops."""
    is_product: bool


class _Cheap(NamedTuple):
    token: int
    leaves: tuple[SSAValue, ...]
    depth: int


class Steps:
    """Constants, views, and masks of positions are cheap: fusion repeats them in their readers anyway."""

    def __init__(self, body: Block) -> None:
        self.steps: list[Step] = []
        self.cheap: dict[Operation | Block, _Cheap] = {}
        self._tokens: dict[Hashable, int] = {}
        for op in ops_of(body):
            self._add(op)

    def _add(self, op: Operation) -> None:
        inputs, nested = inputs_of(op), walk(op)
        parts = [self.cheap.get(value.owner) for value in inputs]
        groups = [
            (value,) if part is None else part.leaves for value, part in zip(inputs, parts, strict=True)
        ]
        leaves = tuple(dict.fromkeys(leaf for group in groups for leaf in group))
        if not (op.results and all(map(_is_static, leaves)) and all(map(_may_be_shared, nested))):
            self.steps.append(Step(op, self._token(op), leaves, False))
            return
        sources = tuple(
            key_of(value.type) if part is None else (part.token, getattr(value, "index", 0))
            for value, part in zip(inputs, parts, strict=True)
        )
        numbers = {leaf: number for number, leaf in enumerate(leaves)}
        wiring = tuple(tuple(numbers[leaf] for leaf in group) for group in groups)
        places: dict[SSAValue, Hashable] = {value: ("input", k) for k, value in enumerate(inputs)}
        # Only the first layer's locations remain, so an op that can fail must have the same ones in all.
        may_fail = any(inner.name in _CHECKED for inner in nested)
        locations = tuple(inner.location for inner in nested) if may_fail else ()
        token = self._token((structure_of(op, places), sources, wiring, locations))
        depth = 1 + max((part.depth for part in parts if part), default=0)
        reduces, multiplies = _reduction_in(op, nested)
        if (
            not (reduces or may_fail)
            and depth <= _LONGEST_CHEAP_CHAIN
            and _is_cheap(nested, reads_data=bool(leaves))
        ):
            self.cheap[op] = _Cheap(token, leaves, depth)
        else:
            fits = all(map(_is_static, op.results))
            self.steps.append(Step(op, token if fits else self._token(op), leaves, multiplies))

    def _token(self, key: Hashable) -> int:
        return self._tokens.setdefault(key, len(self._tokens))


def _is_static(value: SSAValue) -> bool:
    return _is_static_type(value.type)


@remembered
def _is_static_type(type_: Attribute) -> bool:
    is_tensor = isinstance(type_, TensorType) and element_type(type_) in ELEMENT_TYPES.values()
    return is_tensor and None not in shape_of(type_)


def _may_be_shared(op: Operation) -> bool:
    if op.name.startswith("scf.") and any(map(is_buffer, op.result_types)):
        return False
    return op.name.startswith(_DIALECTS) and op.name not in _UNSHARED


def _reduction_in(op: Operation, nested: list[Operation]) -> tuple[bool, bool]:
    """Whether it loops for each element of its result, and whether over two tensors, as a product does."""
    if (structured := as_structured(op)) is not None:
        return any(structured.reduction), any(structured.reduction) and len(structured.inputs) > 1
    loops = [inner for inner in nested if inner is not op and isinstance(inner, tix.Loop)]
    sources = ({load.source for load in walk(loop) if isinstance(load, tix.LoadOp)} for loop in loops)
    is_serial = any(inner.name in ("scf.for", "tix.scatter") for inner in nested)
    return bool(loops) or is_serial, any(len(tensors) > 1 for tensors in sources)


def _is_cheap(nested: list[Operation], reads_data: bool) -> bool:
    for op in nested:
        if (function := function_of(op)) is not None:
            on_positions = all(value.type in (index, i1) for value in operands_of(op))
            if function in TRANSCENDENTALS or (reads_data and not on_positions):
                return False
    return True
