"""Functions without vector code of our own: glibc's where it has some, or else a loop over the lanes."""

from collections.abc import Sequence
from typing import Any

from tilewright.dialects.common.scalar import DIVISIONS, TRANSCENDENTALS
from tilewright.lowering.emit.cpp.isas.table import Intrinsics
from tilewright.lowering.emit.cpp.registers import SCALAR_TYPES, Lanes, Operand, call
from tilewright.lowering.emit.cpp.scalars import literal, scalar_function
from tilewright.passes.vec.native import Signature

_IN_LIBMVEC = TRANSCENDENTALS - {"sigmoid"}
# Emulated code is built without AVX2. Linking with libm brings in libmvec.
_HAS_LIBMVEC = "#if defined(__AVX2__) && defined(__GLIBC__) && __GLIBC__ * 100 + __GLIBC_MINOR__ >= 235"


def per_lane(wanted: Signature, operands: Sequence[Operand], source: Lanes, table: Intrinsics[Any]) -> str:
    library = table.library
    result, letters = source.of(wanted.result), "abc"[: len(operands)]
    name = f"{wanted.function}_{source.tag}" + f"_{result.element}" * (source != result)
    lanes = [f"{library.use('lane')}<{SCALAR_TYPES[source.element]}>({letter}, i)" for letter in letters]
    if wanted.function in DIVISIONS and (divisor := operands[-1].constant) is not None:
        # The C++ compiler then multiplies instead.
        name, operands = f"{name}_by_{divisor}".replace("-", "minus"), operands[:1]
        lanes[-1] = literal(divisor, source.element)
    body = [
        f"{SCALAR_TYPES[result.element]} lanes[{max(128, result.bits) // result.lane_bits}] = {{}};",
        f"for (int i = 0; i < {source.lanes}; ++i) {{",
        f"  lanes[i] = {scalar_function(wanted, lanes, source.isa, library)};",
        "}",
        f"return {library.use('from_lanes')}<{result.ctype}>(lanes);",
    ]
    types = [source.ctype] * len(operands)
    if table.abi_letter and wanted.function in _IN_LIBMVEC and source.bits == source.isa.bits:
        symbol = _libmvec_symbol(wanted, source, len(operands), table.abi_letter)
        library.declare(symbol, f'extern "C" {call(f"{result.ctype} {symbol}", *types)};')
        body = [_HAS_LIBMVEC, f"return {call(symbol, *letters)};", "#else", *body, "#endif"]
    return library.outline(f"{name}_per_lane", result.ctype, types, body, *map(str, operands))


def _libmvec_symbol(wanted: Signature, source: Lanes, arity: int, letter: str) -> str:
    """As the vector function ABI spells it."""
    function = {"powf": "pow"}.get(wanted.function, wanted.function) + "f" * (source.element == "f32")
    return f"_ZGV{letter}N{source.lanes}{'v' * arity}_{function}"
