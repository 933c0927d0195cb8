"""xDSL's printer, mended so that its text always reads back to the same module."""

import re

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.printer import Printer

from tilewright.dialects.upstream.dense import dense_to_numpy, dtype_of, is_splat
from tilewright.dialects.upstream.dense_syntax import print_dense

_NUMERIC_SUFFIXES = re.compile(r"(_\d+)+$")


class ExactPrinter(Printer):
    largest: int | None = None
    """Constants of more elements are left out, unless they are splats."""

    def print_attribute(self, attribute: Attribute) -> None:
        if (
            not isinstance(attribute, DenseIntOrFPElementsAttr)
            or dtype_of(attribute.get_element_type()) is None
        ):
            super().print_attribute(attribute)
        elif (
            self.largest is not None
            and len(attribute) > self.largest
            and not is_splat(dense_to_numpy(attribute))
        ):
            self.print_string(f"dense_resource<__elided__> : {attribute.type}")
        else:
            print_dense(self, attribute)

    def print_ssa_value(self, value: SSAValue) -> str:
        # xDSL gives the same name to a value hinted "x_1" and to the second value hinted "x".
        if value not in self._ssa_values and value.name_hint:
            stem = _NUMERIC_SUFFIXES.sub("", value.name_hint) or "v"
            count = self.ssa_names.get(stem, 0)
            self.ssa_names[stem] = count + 1
            self._ssa_values[value] = f"{stem}_{count}" if count else stem
        return super().print_ssa_value(value)
