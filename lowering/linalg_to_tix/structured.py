"""Converts a linalg op into kernels."""

import math
from collections.abc import Sequence

from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr, AffineMap

from tilewright.diagnostics import error_at
from tilewright.dialects import tix
from tilewright.dialects.building import merges
from tilewright.dialects.common.buffers import is_buffer
from tilewright.dialects.common.scalar import Number, element_type, is_float
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.upstream.structured import Structured
from tilewright.lowering.linalg_to_tix.body import Body, apply_affine
from tilewright.lowering.linalg_to_tix.folds import Fold, Folds, find_folds
from tilewright.lowering.linalg_to_tix.host import Host
from tilewright.lowering.linalg_to_tix.kernels import make_kernel
from tilewright.passes.edits.loops import name_axes


def convert_structured(host: Host, op: Structured) -> list[SSAValue]:
    """One kernel for each distinct output map. The loops that the map leaves out are reduced."""
    conversion = _Conversion(host, op)
    output_maps = op.maps[len(op.inputs) :]
    if len({frozenset(_loops_of(output_map)) for output_map in output_maps}) > 1:
        raise error_at(host.op, "expected every output to be indexed by the same loops")
    results: dict[int, SSAValue] = {}
    for output_map in dict.fromkeys(output_maps):
        outputs = [k for k, other in enumerate(output_maps) if other == output_map]
        results.update(zip(outputs, conversion.kernel(output_map, outputs), strict=True))
    return [results[k] for k in range(len(output_maps))]


def _loops_of(output_map: AffineMap) -> list[int]:
    return [result.position for result in output_map.results if isinstance(result, AffineDimExpr)]


class _Conversion:
    def __init__(self, host: Host, op: Structured) -> None:
        self.host = host
        self.op = op
        self.operands = (*op.inputs, *op.outputs)
        self.accumulators = op.body.args[len(op.inputs) :]
        axes = self._axes_by_loop()
        message = f"the operands of {host.op.name} have different sizes"
        for (first, first_axis), *others in axes:
            for tensor, axis in others:
                host.require_equal(host.sizes(first)[first_axis], host.sizes(tensor)[axis], message)
        self.extents = [host.sizes(tensor)[axis] for (tensor, axis), *_ in axes]

    def _axes_by_loop(self) -> list[list[tuple[SSAValue, int]]]:
        axes: list[list[tuple[SSAValue, int]]] = [[] for _ in self.op.reduction]
        for operand, operand_map in zip(self.operands, self.op.maps, strict=True):
            for axis, result in enumerate(operand_map.results):
                if isinstance(result, AffineDimExpr):
                    axes[result.position].append((operand, axis))
        if not all(axes):
            raise error_at(self.host.op, f"no operand gives the extent of loop {axes.index([])}")
        return axes

    def kernel(self, output_map: AffineMap, outputs: Sequence[int]) -> list[SSAValue]:
        kept = _loops_of(output_map)
        zeros = sum(result == AffineConstantExpr(0) for result in output_map.results)
        if len(set(kept)) + zeros != len(output_map.results):
            raise error_at(self.host.op, f"expected distinct loops and zeros in the output map {output_map}")
        sizes = [
            self.extents[r.position] if isinstance(r, AffineDimExpr) else Expr.of(1)
            for r in output_map.results
        ]
        for output in outputs:
            for size, actual in zip(sizes, self.host.sizes(self.op.outputs[output]), strict=True):
                self.host.require_equal(
                    size, actual, f"{self.host.op.name} leaves part of its output unwritten"
                )

        def compute(body: Body, indices: list[SSAValue]) -> list[SSAValue]:
            body.loop_indices = dict.fromkeys(range(len(self.extents)), body.build.constant(0))
            for result, position in zip(output_map.results, indices, strict=True):
                if isinstance(result, AffineDimExpr):
                    body.loop_indices[result.position] = position
            reduced = [loop for loop, extent in enumerate(self.extents) if loop not in kept and extent != 1]
            folds = find_folds(self.op.body, self.accumulators, reduced) if reduced else None
            if folds is None:
                values = self._in_order(body, reduced, self._initial(body, skips_unused=not reduced))
            else:
                values = self._in_any_order(body, reduced, folds)
            return [values[output] for output in outputs]

        return make_kernel(self.host, [self.op.outputs[k].type for k in outputs], sizes, compute)

    def _elements(self, body: Body, positions: range, skips_unused: bool) -> list[SSAValue]:
        """The current elements of some operands. If it skips them, those that the body ignores are 0."""
        values = []
        loaded: dict[tuple[SSAValue, AffineMap], SSAValue] = {}
        loops = [body.loop_indices[loop] for loop in range(len(self.extents))]
        for position in positions:
            operand, argument = self.operands[position], self.op.body.args[position]
            if not is_buffer(operand.type):
                values.append(body.value(operand))
            elif operand in self.host.splats and position >= len(self.op.inputs):
                values.append(body.build.constant(self.host.splats[operand], argument.type))
            elif argument.first_use is None and skips_unused:
                values.append(body.build.constant(0, argument.type))
            else:
                operand_map = self.op.maps[position]
                if (operand, operand_map) not in loaded:
                    indices = [apply_affine(body.build, result, loops) for result in operand_map.results]
                    loaded[operand, operand_map] = body.load(operand, indices)
                values.append(loaded[operand, operand_map])
        return values

    def _inputs(self, body: Body) -> list[SSAValue]:
        return self._elements(body, range(len(self.op.inputs)), skips_unused=True)

    def _initial(self, body: Body, skips_unused: bool) -> list[SSAValue]:
        return self._elements(body, range(len(self.op.inputs), len(self.operands)), skips_unused)

    def _in_order(self, body: Body, loops: Sequence[int], carried: Sequence[SSAValue]) -> Sequence[SSAValue]:
        if not loops:
            return body.run(self.op.body, [*self._inputs(body), *carried])
        build, extent = body.build, self.extents[loops[0]]
        loop = build.serial_loop(build.constant(0), self.host.write(extent), build.constant(1), carried)
        inner = body.inside(loop.body.block, [extent])
        inner.loop_indices = {**body.loop_indices, loops[0]: loop.body.block.args[0]}
        inner.build.end_scf(self._in_order(inner, loops[1:], loop.body.block.args[1:]))
        return loop.results

    def _identity(self, fold: Fold) -> Number:
        # A sum that starts from +0 cannot be -0, so +0 serves as its identity and needs no adding.
        start = self.host.splats.get(self.op.outputs[fold.output])
        if fold.combiner == "addf" and start == 0 and math.copysign(1, start) > 0:
            return 0.0
        return merges.identity_of(fold.combiner, fold.term.type)

    def _in_any_order(self, body: Body, loops: Sequence[int], folds: Folds) -> list[SSAValue]:
        build = body.build
        types = [element_type(output.type) for output in self.op.outputs]
        identities = {fold.output: self._identity(fold) for fold in folds.values}
        identities |= {fold.output: merges.identity_of("minsi", fold.term.type) for fold in folds.positions}
        extents = [self.extents[loop] for loop in loops]
        neutral = [build.constant(identities[k], type_) for k, type_ in enumerate(types)]
        reduce = build.insert(tix.ReduceOp([self.host.write(extent) for extent in extents], neutral))
        name_axes(reduce)

        inner = body.inside(reduce.block, extents)
        inner.loop_indices = body.loop_indices | dict(zip(loops, reduce.axes, strict=True))
        inner.values.update(zip(self.op.body.args, self._inputs(inner), strict=False))
        inner.convert(folds.independent_ops)
        terms = {fold.output: inner.value(fold.term) for fold in folds.values}
        terms |= {fold.output: inner.value(fold.term) for fold in folds.positions}
        for fold in [fold for fold in folds.values if fold.negated]:
            term = terms[fold.output]
            negation = ("negf", term) if is_float(term.type) else ("subi", neutral[fold.output], term)
            terms[fold.output] = inner.build.apply(*negation)
        inner.build.insert(tix.YieldOp([terms[k] for k in range(len(types))]))

        merge, sides = body.inside(reduce.merge.block), reduce.merge.block.args
        merge.build.insert(tix.YieldOp(_merge(merge, folds, sides[: len(types)], sides[len(types) :], False)))
        initial = self._initial(body, skips_unused=False)
        results = _merge(body, folds, initial, reduce.results, True)
        for fold in folds.values:
            if initial[fold.output] is neutral[fold.output]:
                results[fold.output] = reduce.results[fold.output]
        return results


def _merge(
    body: Body, folds: Folds, held: Sequence[SSAValue], new: Sequence[SSAValue], held_is_initial: bool
) -> list[SSAValue]:
    build = body.build
    merged = {f.output: build.apply(f.combiner, held[f.output], new[f.output]) for f in folds.values}
    for fold in folds.positions:
        extremum, value, position = fold.of.combiner, fold.of.output, fold.output
        if held_is_initial and not fold.ties_to_lowest:
            wins = merges.beats(build, extremum, new[value], held[value])
            merged[position] = build.apply("select", wins, new[position], held[position])
        else:
            pairs = [(side[value], side[position]) for side in (held, new)]
            merged[position] = merges.winning_position(build, extremum, *pairs)
    return [merged[k] for k in range(len(held))]
