"""Builds emitted C++ into cached shared objects. A cache hit starts no process."""

import functools
import os
import re
import shlex
import shutil
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tilewright.errors import Error
from tilewright.runtime import cache, forks
from tilewright.targets.cpu import Isa
from tilewright.targets.names import isa_named

# No fast-math and no contraction: the passes decide every rounding.
_FLAGS = ("-std=c++17", "-O2", "-fPIC", "-ffp-contract=off", "-fno-math-errno")
_EXTENSION_FLAGS = ("-std=c++17", "-O1", "-fPIC", "-shared")
_DEFAULT_COMPILERS = ("g++", "clang++", "c++")
_OPENMP_PROBE = b"""#include <omp.h>
int threads() {
  int count = 0;
#pragma omp parallel reduction(+ : count)
  count += 1;
  return count;
}
"""
_SHOWN_ERROR_LINES = 20
# By the macro that holds the major version. clang++ also defines that of g++.
_OLDEST_COMPILERS = {"__clang_major__": ("clang++", 10), "__GNUC__": ("g++", 9)}


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    identity: str
    """Changes when the compiler is replaced, or when the cache moves to another kind of system."""

    def __str__(self) -> str:
        return shlex.join(self.command)


class _BuildError(Error):
    """The compiler ran and refused."""


def find_compiler() -> Compiler:
    """The compiler that CXX names, which may include a launcher and flags, or else one on the PATH."""
    chosen = os.environ.get("CXX", "").strip()
    if chosen:
        try:
            words = [chosen] if shutil.which(chosen) else shlex.split(chosen)
        except ValueError as error:
            raise Error(f"cannot read CXX={chosen}: {error}") from None
        if (program := shutil.which(words[0])) is None:
            raise Error(f"cannot find the C++ compiler '{words[0]}' that CXX names")
    else:
        words = [name for name in _DEFAULT_COMPILERS if shutil.which(name)][:1]
        if not words or (program := shutil.which(words[0])) is None:
            raise Error("cannot find a C++ compiler: install g++ or clang++, or set CXX")
    facts = [*words, os.uname().sysname, os.uname().machine]
    for path in filter(None, map(shutil.which, words)):
        status = os.stat(path)
        facts += [os.path.realpath(path), str(status.st_size), str(status.st_mtime_ns)]
    with suppress(ValueError, OSError):
        facts.append(os.confstr("CS_GNU_LIBC_VERSION") or "")
    return Compiler((os.path.abspath(program), *words[1:]), cache.key_of(*facts))


def build(
    source: str,
    isa: str,
    emulate: bool = False,
    also: Callable[[], None] = lambda: None,
    libraries: Sequence[str] = (),
) -> Path:
    """A shared object made from `source`. With `emulate`, intrinsics come from a lane-by-lane header.

    `also` is called too: in another thread, if the compiler has to run.
    """
    compiler, text = find_compiler(), source.encode("utf-8", "surrogatepass")
    facts, linking = isa_named(isa), list[str]()
    flags, setting = _settings(compiler, facts, emulate)
    for path in (Path(library).absolute() for library in libraries):
        linking += ["-Wl,--no-as-needed", str(path), "-Xlinker", "-rpath", "-Xlinker", str(path.parent)]
    name = f"{cache.key_of(setting, *linking, text)}.so"
    if (found := cache.read_sealed(name)) is not None:
        path = found[0]
        also()
    else:
        with meanwhile(also):
            path = cache.write_sealed(name, _link(compiler, flags, setting, facts, text, linking))
    if "-fopenmp" not in flags:
        warnings.warn(f"'{compiler}' has no OpenMP, so kernels run on one thread", stacklevel=2)
    return path


def build_extension(compiler: Compiler, name: str, source: Path, flags: Sequence[str]) -> Path:
    """One of the runtime's own C++ files, as the shared object `name` in the cache."""
    with cache.exclusively(name):
        if (found := cache.read_sealed(name)) is not None:
            return found[0]
        return cache.write_sealed(name, compile_file(compiler, [*_EXTENSION_FLAGS, *flags], source))


def _settings(compiler: Compiler, isa: Isa, emulate: bool) -> tuple[list[str], str]:
    """The flags, and a key for all that the output depends on besides the source."""
    flags, headers = [*_FLAGS, *(["-fopenmp"] if _has_openmp(compiler) else [])], []
    if emulate and isa.bits:
        flags += ["-I", isa.emulation]
        headers = [path.read_bytes() for path in sorted(Path(isa.emulation).rglob("*.h"))]
    else:
        flags += isa.flags
    return flags, cache.key_of(compiler.identity, *flags, *headers)


def prepare(isa: str, emulate: bool) -> None:
    """Does the part of `build` that needs no source."""
    if (facts := isa_named(isa)).bits:
        compiler = find_compiler()
        _precompiled_intrinsics(compiler, *_settings(compiler, facts, emulate), facts)


@contextmanager
def meanwhile(work: Callable[[], None]) -> Iterator[None]:
    """Does `work` in a thread. A `ThreadPoolExecutor` would refuse it once the main thread has ended."""
    errors: list[Exception] = []

    def run() -> None:
        try:
            work()
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        thread.join()
    if errors:
        raise errors[0]


def _link(
    compiler: Compiler, flags: Sequence[str], setting: str, isa: Isa, text: bytes, linking: Sequence[str]
) -> bytes:
    precompiled = _precompiled_intrinsics(compiler, flags, setting, isa) if _include(isa) in text else None
    flags = [*flags, *linking]
    if precompiled is not None:
        with suppress(_BuildError):
            # g++ and clang++ both take `<header>.gch` in place of a header named by `-include`.
            return compile_file(
                compiler, [*flags, "-shared", "-include", str(precompiled.with_suffix(""))], text
            )
    try:
        library = compile_file(compiler, [*flags, "-shared"], text)
    except _BuildError:
        _refuse_if_too_old(compiler)
        raise
    if precompiled is not None:
        with suppress(OSError):
            precompiled.unlink()  # It was what failed.
    return library


def _refuse_if_too_old(compiler: Compiler) -> None:
    try:
        macros = compile_file(compiler, ["-E", "-dM"], b"").decode(errors="replace")
    except _BuildError:
        return
    for macro, (family, oldest) in _OLDEST_COMPILERS.items():
        if (version := re.search(rf"#define {macro} (\d+)", macros)) is not None:
            if int(version[1]) < oldest:
                raise Error(
                    f"the C++ compiler '{compiler}' is too old: it is {family} {version[1]}, and Tilewright "
                    f"needs {family} {oldest} or later; install a newer one, and name it in CXX"
                ) from None
            return


_unable_to_precompile: set[str] = set()


def _include(isa: Isa) -> bytes:
    return f"#include <{isa.header}>\n".encode()


def _precompiled_intrinsics(compiler: Compiler, flags: Sequence[str], setting: str, isa: Isa) -> Path | None:
    """Parsing their header takes ten times as long as building a small kernel, so it is done once."""
    if setting in _unable_to_precompile:
        return None
    header = cache.file_holding(f"// {setting}\n".encode() + _include(isa), ".h")
    name = f"{header.name}.gch"
    with cache.exclusively(name):
        if (found := next(cache.find_large(name), None)) is not None:
            return found
        try:
            return cache.write_large(name, compile_file(compiler, [*flags, "-x", "c++-header"], header))
        except Error:
            _unable_to_precompile.add(setting)
            return None


@functools.cache
def _has_openmp(compiler: Compiler) -> bool:
    # Only success is remembered on disk, since OpenMP can be installed without touching the compiler.
    name = f"{compiler.identity}.openmp"
    if cache.read_sealed(name) is None:
        try:
            compile_file(compiler, [*_FLAGS, "-shared", "-fopenmp"], _OPENMP_PROBE)
        except _BuildError:
            return False
        cache.write_sealed(name, b"")
    return True


def compile_file(compiler: Compiler, flags: Sequence[str], source: bytes | Path) -> bytes:
    """Compiles one file and returns the output."""
    import tempfile  # A cache hit does without it.

    try:
        # A `TemporaryDirectory` would be removed when a child that was forked meanwhile exits.
        folder = tempfile.mkdtemp(prefix="tilewright-")
        try:
            if isinstance(source, bytes):
                Path(folder, "kernel.cpp").write_bytes(source)
                source = Path(folder, "kernel.cpp")
            output, log = Path(folder, "output"), Path(folder, "errors")
            status = _run([*compiler.command, *flags, str(source), "-o", str(output)], log)
            if status == 0 and output.exists():
                return output.read_bytes()
            lines = log.read_text("utf-8", "replace").replace(folder + os.sep, "").splitlines()
        finally:
            shutil.rmtree(folder, ignore_errors=True)
    except OSError as error:
        raise Error(f"cannot run the C++ compiler '{compiler}': {error}") from None
    summary = f"the C++ compiler '{compiler}' failed with status {status}"
    raise _BuildError("\n".join([summary, *lines[:_SHOWN_ERROR_LINES]]))


def _run(command: Sequence[str], log: Path) -> int:
    from subprocess import DEVNULL, Popen

    # Popen waits for a pipe to close, which a child that was forked meanwhile would keep open.
    with log.open("wb") as errors, forks.no_fork:
        process = Popen(command, stdin=DEVNULL, stdout=DEVNULL, stderr=errors)
    with process:
        try:
            return process.wait()
        finally:
            process.kill()
