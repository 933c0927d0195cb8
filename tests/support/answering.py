"""The smallest C++ library, and its answer."""

import ctypes


def answering(number, prelude=""):
    return f'{prelude}extern "C" int answer() {{ return {number}; }}\n'


def answer_of(path):
    return ctypes.CDLL(str(path)).answer()
