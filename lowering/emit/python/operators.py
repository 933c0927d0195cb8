"""The elementwise functions that host code, Triton and JAX spell alike, as templates for `fill`."""

from tilewright.dialects.common.scalar import words

ORDERS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}
OPPOSITES = {"lt": ">=", "le": ">", "gt": "<=", "ge": "<"}
"""An unordered comparison of floats is the negation of its opposite."""

INFIX = {
    "addf": "+", "subf": "-", "mulf": "*", "addi": "+", "subi": "-", "muli": "*",
    "andi": "&", "ori": "|", "xori": "^",
    "cmpi.eq": "==", "cmpi.ne": "!=", "cmpf.oeq": "==", "cmpf.une": "!=",
    **{f"{kind}{name}": operator for name, operator in ORDERS.items() for kind in ("cmpi.s", "cmpf.o")},
}  # fmt: skip

# These two are for arrays, which have `~`, `&` and `|` in place of `not`, `and` and `or`.
NEGATED_COMPARISONS = {f"cmpf.u{name}": f"~({{0}} {operator} {{1}})" for name, operator in OPPOSITES.items()}
PAIRED_COMPARISONS = {
    "cmpf.one": "({0} < {1}) | ({0} > {1})",
    "cmpf.ueq": "~(({0} < {1}) | ({0} > {1}))",
    "cmpf.ord": "({0} == {0}) & ({1} == {1})",
    "cmpf.uno": "({0} != {0}) | ({1} != {1})",
    "cmpf.false": "({0} < {1}) & ({0} > {1})",
    "cmpf.true": "~(({0} < {1}) & ({0} > {1}))",
}

UNSIGNED = words(
    "extui index_castui uitofp divui remui maxui minui shli shrui cmpi.ult cmpi.ule cmpi.ugt cmpi.uge"
)
"""The functions that read their operands as unsigned."""
