"""Stands in for the intrinsics that g++ 9 lacks."""

import re

_ZERO_EXTENSION = re.compile(r"\b_mm(256|512)_zext(ps|pd|si)(128|256)_\w+")
_INSERTS = {
    ("256", "128"): {"ps": "f128_ps", "pd": "f128_pd", "si": "i128_si256"},
    ("512", "128"): {"ps": "f32x4", "pd": "f64x2", "si": "i32x4"},
    ("512", "256"): {"ps": "f32x8", "pd": "f64x4", "si": "i64x4"},
}


def missing_intrinsics(code: str) -> str:
    """Macros for those that `code` uses. Emulated code is built without AVX2, and has them all."""
    macros = set()
    for use in _ZERO_EXTENSION.finditer(code):
        wide, kind, narrow = use.groups()
        zero = f"_mm{wide}_setzero_{kind}{wide * (kind == 'si')}()"
        macros.add(
            f"#define {use[0]}(...) _mm{wide}_insert{_INSERTS[wide, narrow][kind]}({zero}, (__VA_ARGS__), 0)"
        )
    condition = "#if defined(__AVX2__) && !defined(__clang__) && __GNUC__ < 10"
    return "\n".join([condition, *sorted(macros), "#endif"]) if macros else ""
