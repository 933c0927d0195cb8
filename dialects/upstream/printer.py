"""xDSL's printer, mended so that its text always reads back to the same module."""

import re

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.printer import Printer

from tilewright.dialects.upstream.dense import dtype_of
from tilewright.dialects.upstream.dense_syntax import print_dense

_NUMERIC_SUFFIXES = re.compile(r"(_\d+)+$")


class ExactPrinter(Printer):
    def print_attribute(self, attribute: Attribute) -> None:
        if (
            isinstance(attribute, DenseIntOrFPElementsAttr)
            and dtype_of(attribute.get_element_type()) is not None
        ):
            print_dense(self, attribute)
        else:
            super().print_attribute(attribute)

    def print_ssa_value(self, value: SSAValue) -> str:
        # xDSL gives the same name to a value hinted "x_1" and to the second value hinted "x".
        if value not in self._ssa_values and value.name_hint:
            stem = _NUMERIC_SUFFIXES.sub("", value.name_hint) or "v"
            count = self.ssa_names.get(stem, 0)
            self.ssa_names[stem] = count + 1
            self._ssa_values[value] = f"{stem}_{count}" if count else stem
        return super().print_ssa_value(value)
