"""Scans in `tix`: a loop whose iterations are ordered, and the running merge along it."""

from collections.abc import Sequence
from typing import Self, cast

from xdsl.dialects.builtin import (
    IndexType,
)
from xdsl.ir import BlockArgument, SSAValue
from xdsl.irdl import (
    SameVariadicOperandSize,
    irdl_op_definition,
    operand_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    NoTerminator,
    Pure,
    RecursiveMemoryEffect,
)

from tilewright.dialects.common.merge_regions import parse_merge, print_merge, require_closed, verify_merge
from tilewright.dialects.common.nodes import OwnOp
from tilewright.dialects.common.scalar import ELEMENT_TYPES, constant_of, index
from tilewright.dialects.common.syntax import (
    parse_attributes,
    parse_typed,
    print_typed,
    require,
    require_types,
)
from tilewright.dialects.tix.loops import PlainLoop, empty_body, require_kernel


@irdl_op_definition
class ScanOp(PlainLoop):
    """A loop of one axis, nested in a kernel, along which each `tix.prefix` in its body runs.

    In all else its iterations are independent, like those of `tix.for`: none reads what another stores.
    The body holds the producers of the scanned values and their consumers, further prefixes included.
    A reverse scan loads and stores at `n - 1 - k`.

        tix.scan (%k < %n) { ... }
    """

    name = "tix.scan"
    traits = traits_def(NoTerminator(), RecursiveMemoryEffect())

    @property
    def axis(self) -> BlockArgument:
        return self.block.args[0]

    @property
    def prefixes(self) -> list["PrefixOp"]:
        return [op for op in self.block.ops if isinstance(op, PrefixOp)]

    def verify_(self) -> None:
        require(len(self.extents) == 1, f"expected one axis, found {len(self.extents)}")
        self._verify_domain()
        require_kernel(self)


@irdl_op_definition
class PrefixOp(OwnOp):
    """In iteration `k` of its `tix.scan`, the merge of the values of iterations 0 to `k`, inclusive.

    It sits directly in the body of the scan, under no guard, and names the scan's axis, along which its
    results vary even where its values do not.

    `merge` takes two sets of values, the earlier first, and yields one. It holds only elementwise ops on its
    arguments and on constants. It is associative up to rounding, so the grouping is open, but need not be
    commutative. The identities are constants that are neutral as the earlier set, the only place where
    they may be merged in. This is the recurrence `h = a * h + b`:

        %p, %h = tix.prefix(%a : f32, %b : f32) along %k identity(%one, %zero) merge (%a0, %b0, %a1, %b1) {
          %a2 = arith.mulf %a0, %a1 : f32
          %b2 = math.fma %a1, %b0, %b1 : f32
          tix.yield %a2, %b2 : f32, f32
        }
    """

    name = "tix.prefix"
    axis = operand_def(IndexType)
    values = var_operand_def()
    identities = var_operand_def()
    merged = var_result_def()
    merge = region_def("single_block")
    irdl_options = (SameVariadicOperandSize(),)
    traits = traits_def(Pure())

    def __init__(self, axis: SSAValue, values: Sequence[SSAValue], identities: Sequence[SSAValue]) -> None:
        types = [value.type for value in values]
        super().__init__(
            operands=[axis, values, identities], result_types=[types], regions=[empty_body(0, types * 2)]
        )

    def verify_(self) -> None:
        scan, types = self.parent_op(), [value.type for value in self.values]
        require(isinstance(scan, ScanOp), "expected tix.prefix directly inside a tix.scan")
        require(self.axis in cast(ScanOp, scan).axes, "expected the axis of the scan around it")
        require(bool(types) and all(t in ELEMENT_TYPES.values() for t in types), "expected scalar values")
        require_types("identities", [identity.type for identity in self.identities], types)
        require_types("results", self.result_types, types)
        require(all(constant_of(v) is not None for v in self.identities), "expected constant identities")
        verify_merge(self.merge, types)
        require_closed(self.merge, "merge")

    def print(self, printer: Printer) -> None:
        with printer.in_parens():
            printer.print_list(self.values, lambda value: print_typed(printer, value))
        printer.print_string(" along ")
        printer.print_ssa_value(self.axis)
        printer.print_string(" identity")
        with printer.in_parens():
            printer.print_list(self.identities, printer.print_ssa_value)
        printer.print_op_attributes(self.attributes, print_keyword=True)
        print_merge(printer, self.merge)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        parens = parser.Delimiter.PAREN
        values = parser.parse_comma_separated_list(parens, lambda: parse_typed(parser))
        parser.parse_keyword("along")
        axis = parser.parse_operand(index)
        parser.parse_keyword("identity")
        names = parser.parse_comma_separated_list(parens, parser.parse_unresolved_operand)
        if len(names) != len(values):
            parser.raise_error(f"expected {len(values)} identities, found {len(names)}")
        identities = [parser.resolve_operand(name, v.type) for name, v in zip(names, values, strict=True)]
        op = cls(axis, values, identities)
        op.attributes.update(parse_attributes(parser))
        parse_merge(parser, op.merge)
        return op
