"""The cache and the toolchain behind it."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import needs_isa
from support.answering import answer_of, answering

from tilewright import Error
from tilewright.runtime import cache, toolchain
from tilewright.runtime.toolchain import build, find_compiler
from tilewright.targets.cpu import ISAS


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    directory = tmp_path / "cache é 'x'"
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(directory))
    return directory


@pytest.fixture
def wrap_compiler(tmp_path, monkeypatch):
    """Points CXX at a script that logs each command, and refuses those that match a shell pattern."""
    real, script, log = find_compiler(), tmp_path / "my c++", tmp_path / "log"

    def wrap(refused="never"):
        script.write_text(
            f'#!/bin/sh\necho "$*" >> {log}\ncase "$*" in {refused}) exit 1;; esac\nexec {real} "$@"\n'
        )
        script.chmod(0o755)
        monkeypatch.setenv("CXX", str(script))
        return lambda: log.read_text().splitlines()

    return wrap


def test_keys_tell_all_texts_apart():
    texts = ["a\n", "a\r\n", "a\\n", 'a"', "a'", "é", "e\u0301", "\\xe9", "\udce9", ""]
    assert len({cache.key_of(text) for text in texts}) == len(texts)
    assert cache.key_of("ab", "c") != cache.key_of("a", "bc")


def test_a_hit_runs_no_compiler(wrap_compiler):
    commands = wrap_compiler()
    source = answering('sizeof("\\\\é\\"")', "// naïve\r\n")
    path, count = build(source, "scalar"), len(commands())
    assert (build(source, "scalar"), len(commands())) == (path, count)
    assert answer_of(path) == 5
    assert "-ffp-contract=off" in commands()[-1] and "fast-math" not in commands()[-1]


def test_the_key_covers_text_compiler_flags_and_emulation_headers(wrap_compiler, monkeypatch, tmp_path):
    paths = [build(answering(1), "scalar"), build(answering(2), "scalar")]
    monkeypatch.setattr(toolchain, "isa_named", lambda name: ISAS[name]._replace(emulation=str(tmp_path)))
    for number in (3, 4):
        (tmp_path / "value.h").write_text(f"#define VALUE {number}\n")
        paths.append(build(answering("VALUE", "#include <value.h>\n"), "avx2", emulate=True))
    monkeypatch.setenv("CXX", f"{find_compiler()} -DNDEBUG")
    paths.append(build(answering(1), "scalar"))
    for version in ("old", "newer"):
        monkeypatch.setenv("CXX", "")
        wrap_compiler(version)
        paths.append(build(answering(1), "scalar"))
    assert len(set(paths)) == len(paths)
    assert [answer_of(path) for path in paths] == [1, 2, 3, 4, 1, 1, 1]


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:5000], lambda data: b"\0" + data[1:]]
)
def test_a_damaged_library_is_rebuilt(damage):
    path = build(answering(7), "scalar")
    path.write_bytes(damage(path.read_bytes()))
    assert answer_of(build(answering(7), "scalar")) == 7


def test_a_damaged_source_file_is_rewritten():
    cache.file_holding(b"x = 1\r\n", ".py").write_bytes(b"x = 2")
    assert cache.file_holding(b"x = 1\r\n", ".py").read_bytes() == b"x = 1\r\n"


def test_the_cache_is_private():
    path = cache.write_sealed("entry", b"data")
    assert path.parent.stat().st_mode & 0o777 == 0o700
    path.parent.chmod(0o777)
    assert cache.read_sealed("entry") is None
    with pytest.warns(UserWarning, match="is not private to this user"):
        assert cache.write_sealed("entry", b"data").parent != path.parent


def test_an_unusable_cache_falls_back_to_a_temporary_one(root):
    root.write_text("a file is in the way")
    with pytest.warns(UserWarning, match="so a temporary one is used"):
        path = build(answering(8), "scalar")
    assert answer_of(path) == 8 and build(answering(8), "scalar") == path


def test_nowhere_to_write(root, monkeypatch):
    root.write_text("a file is in the way")
    monkeypatch.setattr("tempfile.tempdir", str(root))
    with pytest.warns(UserWarning), pytest.raises(Error, match="cannot write to the cache or to a temporary"):
        cache.write_large("entry", b"")


def test_threads_and_processes_share_an_entry(root):
    script = f"""import ctypes; from tilewright.runtime.toolchain import build
print(ctypes.CDLL(str(build({answering(9)!r}, "scalar"))).answer())"""
    processes = [subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) for _ in range(3)]
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: answer_of(build(answering(9), "scalar")), range(4)))
    assert answers + [int(process.communicate()[0]) for process in processes] == [9] * 7
    assert len(list(root.rglob("*.so"))) == 1 and not list(root.rglob("*.partial"))


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"CXX": "no-such-c++ -O3"}, r"cannot find the C\+\+ compiler 'no-such-c\+\+' that CXX names"),
        ({"CXX": "", "PATH": os.devnull}, r"cannot find a C\+\+ compiler: install g\+\+"),
        ({"CXX": "g++ 'open"}, "cannot read CXX"),
        ({"CXX": "false"}, "false' failed with status 1"),
    ],
)
def test_unusable_compilers(monkeypatch, variables, message):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(Error, match=message):
        build(answering(1), "scalar")


def test_a_compiler_that_cannot_start(tmp_path, monkeypatch):
    (tmp_path / "c++").touch(0o755)
    monkeypatch.setenv("CXX", str(tmp_path / "c++"))
    with pytest.raises(Error, match=r"cannot run the C\+\+ compiler"):
        build(answering(1), "scalar")


def test_a_failed_build_shows_the_compilers_message(root):
    with pytest.raises(Error, match=r"(?s)failed with status 1.*kernel\.cpp:1.*nonsense"):
        build(answering("nonsense"), "scalar")
    assert not list(root.rglob("*.so"))


def test_a_compiler_without_openmp(wrap_compiler):
    wrap_compiler("*-fopenmp*")
    with pytest.warns(UserWarning, match="has no OpenMP, so kernels run on one thread"):
        assert answer_of(build(answering(3), "scalar")) == 3


def with_intrinsics(number):
    return answering(f"_mm256_extract_epi32(_mm256_set1_epi32({number}), 1)", "#include <immintrin.h>\n")


@needs_isa("avx2")
def test_intrinsics_are_precompiled_once_and_may_be_damaged(wrap_compiler, root):
    commands = wrap_compiler()
    assert [answer_of(build(with_intrinsics(n), "avx2")) for n in (1, 2)] == [1, 2]
    assert sum("c++-header" in command for command in commands()) == 1 and "-include" in commands()[-1]
    (precompiled,) = root.rglob("*.gch")
    damaged = bytearray(precompiled.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    precompiled.write_bytes(damaged)
    assert answer_of(build(with_intrinsics(3), "avx2")) == 3
    assert sum("c++-header" in command for command in commands()) == 2


@needs_isa("avx2")
def test_a_compiler_that_cannot_precompile(wrap_compiler):
    wrap_compiler("*-header*")
    assert answer_of(build(with_intrinsics(4), "avx2")) == 4
