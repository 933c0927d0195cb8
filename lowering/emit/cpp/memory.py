"""Vector loads, stores, gathers and scatters. Where the ISA has no masked form, a helper visits each lane."""

from tilewright.lowering.emit.cpp.library import Library
from tilewright.lowering.emit.cpp.registers import SCALAR_TYPES, Register, Vector, call
from tilewright.lowering.emit.cpp.shuffles import truncate
from tilewright.lowering.emit.cpp.vectors import mask_bits

_AVX2_LANE_TYPES = {"i32": "int", "i64": "long long"}


def _active(mask: str | None, vector: Vector) -> str:
    return hex((1 << vector.lanes) - 1) if mask is None else mask_bits(mask, vector.of("i1"))


def _lane_pointer(address: str, vector: Vector, qualifier: str = "") -> str:
    """AVX2 declares its masked integer accesses with the built-in types."""
    lane_type = _AVX2_LANE_TYPES.get(vector.element)
    return address if lane_type is None else f"({qualifier}{lane_type}*)({address})"


def _bytes_to_mask(text: str, mask: Vector) -> str:
    if mask.in_mask_register:
        prefix = mask.of("i8").register.prefix
        return call(mask.ctype, call(f"{prefix}_test_epi8_mask", text, f"{prefix}_set1_epi8(-1)"))
    zero = "_mm256_setzero_si256()"
    if mask.lanes == 32:
        return mask.intrinsic("cmpeq", mask.intrinsic("cmpeq", text, zero), zero)
    return mask.intrinsic("cmpgt", mask.intrinsic("cvtepu8", text), zero)


def _mask_to_bytes(text: str, mask: Vector) -> str:
    bytes_ = mask.of("i8")
    if mask.in_mask_register:
        return bytes_.intrinsic("maskz_mov", text, bytes_.intrinsic("set1", 1))
    return call(
        f"{bytes_.register.prefix}_and_{bytes_.register.whole}",
        truncate(text, mask, bytes_),
        bytes_.intrinsic("set1", 1),
    )


def load(address: str, mask: str | None, vector: Vector, library: Library) -> str:
    if vector.is_mask:
        return _bytes_to_mask(load(address, mask, vector.of("i8"), library), vector)
    register = vector.register
    if mask is not None:
        if vector.isa.name == "avx512":
            return vector.intrinsic("maskz_loadu", mask, address)
        if vector.lane_bits >= 32:
            return vector.intrinsic("maskload", _lane_pointer(address, vector, "const "), mask)
        return f"{library.use('load_lanes')}<{register.ctype}>({address}, {_active(mask, vector)})"
    if vector.bits < 128:
        integers = register._replace(kind="si")
        low = f"{library.use('load_low')}<{vector.bits // 8}>({address})"
        return integers.converted(low, register)
    pointer = f"(const {register.ctype}*)({address})" if register.kind == "si" else address
    return call(f"{register.prefix}_loadu_{register.whole}", pointer)


def store(value: str, address: str, mask: str | None, vector: Vector, library: Library) -> str:
    if vector.is_mask:
        return store(_mask_to_bytes(value, vector), address, mask, vector.of("i8"), library)
    register = vector.register
    if mask is not None:
        if vector.isa.name == "avx512":
            return vector.intrinsic("mask_storeu", address, mask, value)
        if vector.lane_bits >= 32:
            return vector.intrinsic("maskstore", _lane_pointer(address, vector), mask, value)
        return library.call("store_lanes", address, _active(mask, vector), value)
    if vector.bits < 128:
        return f"{library.use('store_low')}<{vector.bits // 8}>({address}, {value})"
    pointer = f"({register.ctype}*)({address})" if register.kind == "si" else address
    return call(f"{register.prefix}_storeu_{register.whole}", pointer, value)


def store_first(value: str, address: str, count: str, vector: Vector, library: Library) -> str:
    """For AVX2, whose masked stores are microcoded on AMD processors, and lack narrow lanes."""
    if vector.is_mask:
        return store_first(_mask_to_bytes(value, vector), address, count, vector.of("i8"), library)
    whole = vector.register.converted(value, Register(256, "si"))
    return f"{library.use('store_first')}<{vector.lanes}>({address}, {count}, {whole})"


def gather(
    address: str, offsets: str, steps: Vector, mask: str | None, vector: Vector, library: Library
) -> str:
    """`steps` is the type of `offsets`."""
    if vector.is_mask:
        return _bytes_to_mask(gather(address, offsets, steps, mask, vector.of("i8"), library), vector)
    register = vector.register
    if vector.lane_bits < 32:
        helper = f"{library.use('gather_lanes')}<{register.ctype}, {SCALAR_TYPES[steps.element]}>"
        return call(helper, address, _active(mask, vector), offsets)
    name, scale = f"{steps.element}gather_{vector.suffix}", vector.lane_bits // 8
    zero = f"{register.prefix}_setzero_{register.whole}()"
    if vector.isa.name == "avx512":
        if mask is None:
            return call(f"_mm512_{name}", offsets, address, scale)
        return call(f"_mm512_mask_{name}", zero, mask, offsets, address, scale)
    pointer = _lane_pointer(address, vector, "const ")
    if mask is None:
        return call(f"_mm256_{name}", pointer, offsets, scale)
    return call(f"_mm256_mask_{name}", zero, pointer, offsets, truncate(mask, vector.of("i1"), vector), scale)


def scatter(
    value: str, address: str, offsets: str, steps: Vector, mask: str | None, vector: Vector, library: Library
) -> str:
    if vector.is_mask:
        return scatter(_mask_to_bytes(value, vector), address, offsets, steps, mask, vector.of("i8"), library)
    if vector.lane_bits < 32 or vector.isa.name == "avx2":
        helper = f"{library.use('scatter_lanes')}<{SCALAR_TYPES[steps.element]}>"
        return call(helper, address, _active(mask, vector), offsets, value)
    name = f"_mm512_mask_{steps.element}scatter_{vector.suffix}"
    return call(name, address, _active(mask, vector), offsets, value, vector.lane_bits // 8)
