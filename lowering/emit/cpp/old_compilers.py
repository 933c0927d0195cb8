"""Stands in for the intrinsics that g++ 9 lacks, or on which g++ 12 crashes."""

import re

_ZERO_EXTENSION = re.compile(r"\b_mm(256|512)_zext(ps|pd|si)(128|256)_\w+")
_IN_GCC = "#if defined(__AVX2__) && !defined(__clang__)"
_INSERTS = {
    ("256", "128"): {"ps": "f128_ps", "pd": "f128_pd", "si": "i128_si256"},
    ("512", "128"): {"ps": "f32x4", "pd": "f64x2", "si": "i32x4"},
    ("512", "256"): {"ps": "f32x8", "pd": "f64x4", "si": "i64x4"},
}


def missing_intrinsics(code: str) -> str:
    """Macros for those that `code` uses. Emulated code is built without AVX2, and has them all."""
    lacking, hidden = set(), set()
    for use in _ZERO_EXTENSION.finditer(code):
        wide, kind, narrow = use.groups()
        zero = f"_mm{wide}_setzero_{kind}{wide * (kind == 'si')}()"
        value = f"_mm{wide}_insert{_INSERTS[wide, narrow][kind]}({zero}, (__VA_ARGS__), 0)"
        if (wide, narrow) == ("512", "128"):
            # g++ 12 merges this insertion and a blend into an instruction that it cannot print.
            hidden.add(
                f'#define {use[0]}(...) __extension__({{ auto tw_x = {value}; asm("" : "+v"(tw_x)); tw_x; }})'
            )
        else:
            lacking.add(f"#define {use[0]}(...) {value}")
    groups = {f"{_IN_GCC} && __GNUC__ < 10": lacking, _IN_GCC: hidden}
    return "\n".join(
        "\n".join([test, *sorted(macros), "#endif"]) for test, macros in groups.items() if macros
    )
