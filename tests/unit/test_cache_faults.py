"""The cache under pressure: its size limit, many processes, kills, damage, and disks that refuse."""

import os
import resource
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.answering import answer_of, answering

from tilewright import Error
from tilewright.runtime import cache
from tilewright.runtime.eviction import HELD_PER_THREAD, size_limit
from tilewright.runtime.toolchain import build

KIB = 1024
PRELUDE = "import ctypes, os, signal, sys\nfrom tilewright.runtime import cache, toolchain\n"


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def start(script, *launcher):
    command = [*launcher, sys.executable, "-c", PRELUDE + script]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True)


def finish(process):
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    return output, errors


def elsewhere(function, *arguments):
    """Calls it on a thread that then ends, and so holds nothing."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def flood(count=20):
    for number in range(count):
        elsewhere(cache.write_sealed, f"filler{number}", bytes(100 * KIB))


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


# The size limit


@pytest.mark.parametrize(
    ("text", "size"),
    [("", 2 << 30), ("4096", 4096), ("500M", 500 << 20), (" 1.5 GiB", 3 << 29), ("64kb", 64 << 10), ("0", 0)],
)
def test_ways_to_write_the_limit(monkeypatch, text, size):
    monkeypatch.setenv("TILEWRIGHT_CACHE_SIZE", text)
    assert size_limit() == size


@pytest.mark.parametrize("text", ["-1", "large", "1,5G", "5X"])
def test_a_bad_limit(monkeypatch, text):
    monkeypatch.setenv("TILEWRIGHT_CACHE_SIZE", text)
    with pytest.raises(Error, match=f"cannot read TILEWRIGHT_CACHE_SIZE={text}: expected a size such as"):
        cache.write_sealed("entry", b"")


def test_one_process_stays_within_the_limit(root, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE_SIZE", "1M")
    descriptors = len(os.listdir("/dev/fd"))
    for number in range(100):
        cache.write_sealed(f"entry{number}", bytes(50 * KIB))
        assert size_of(root) <= 1024 * KIB
    assert size_of(root) > 600 * KIB
    assert len(os.listdir("/dev/fd")) <= descriptors + HELD_PER_THREAD


def test_the_least_recently_used_go_first(monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE_SIZE", "1M")
    paths = [elsewhere(cache.write_sealed, f"old{number}", bytes(100 * KIB)) for number in range(9)]
    elsewhere(cache.read_sealed, "old0")
    flood(1)
    assert [path.name for path in paths if path.exists()] == ["old0", "old4", "old5", "old6", "old7", "old8"]


@pytest.mark.parametrize("loses_count", [False, True])
def test_a_lower_limit_holds_from_the_next_write(root, monkeypatch, loses_count):
    flood()
    if loses_count:
        next(root.rglob("tally")).unlink()
    monkeypatch.setenv("TILEWRIGHT_CACHE_SIZE", "500K")
    cache.write_sealed("entry", b"")
    assert 0 < size_of(root) <= 500 * KIB


def test_neither_a_hit_nor_a_write_that_fits_scans_the_cache(monkeypatch):
    path = cache.write_sealed("entry", b"data")
    modified = path.stat().st_mtime_ns
    with monkeypatch.context() as patch:
        patch.delattr(os, "listdir")
        cache.write_sealed("another", b"data")
        assert cache.read_sealed("entry") == (path, b"data")
    assert path.stat().st_mtime_ns == modified


def test_a_file_stays_until_the_process_that_found_it_has_loaded_it(monkeypatch):
    path = elsewhere(build, answering(5), "scalar")
    monkeypatch.setenv("TILEWRIGHT_CACHE_SIZE", "0")
    process = start(f"""path = toolchain.build({answering(5)!r}, "scalar")
print(flush=True), input()
library = ctypes.CDLL(str(path))
for number in range({HELD_PER_THREAD}): cache.write_sealed(str(number), b"")
cache.write_sealed("last", b"")
print(path.exists(), library.answer())""")
    process.stdout.readline()
    flood(2)
    assert path.exists()
    process.stdin.write("\n")
    assert finish(process)[0] == "False 5\n"


def test_a_second_writer_does_not_end_the_first_ones_hold(monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE_SIZE", "0")
    path = cache.write_sealed("entry", b"data")
    elsewhere(cache.write_sealed, "entry", b"data")
    flood(1)
    assert path.exists()


# Processes


@pytest.mark.parametrize("limit", ["", "0"], ids=["roomy", "no room"])
def test_eight_processes_at_once(root, monkeypatch, limit):
    monkeypatch.setenv("TILEWRIGHT_CACHE_SIZE", limit)
    script = f"""print(flush=True), input()
for number in range(100):
    data = bytes([number % 10]) * 9000
    assert cache.file_holding(data, ".py").read_bytes() == data
print(ctypes.CDLL(str(toolchain.build({answering(9)!r}, "scalar"))).answer())"""
    processes = [start(script) for _ in range(8)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    assert [finish(process) for process in processes] == [("9\n", "")] * 8
    assert len(list(root.rglob("*.so"))) == 1 and not list(root.rglob("*.partial"))


def test_a_kill_in_mid_write(root, monkeypatch):
    # The system writes up to the limit on a file's size, and then kills the process.
    process = start(f"""import resource
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit({resource.RLIMIT_CORE}, (0, 0))
resource.setrlimit({resource.RLIMIT_FSIZE}, (50_000, 50_000))
with cache.exclusively("entry"):
    cache.write_sealed("entry", bytes(100_000))""")
    process.communicate()
    (partial,) = root.rglob("*.partial")
    assert (process.returncode, partial.stat().st_size) == (-signal.SIGXFSZ, 50_000)
    assert cache.read_sealed("entry") is None
    with cache.exclusively("entry"):
        cache.write_sealed("entry", b"whole")
    assert cache.read_sealed("entry")[1] == b"whole"
    monkeypatch.setenv("TILEWRIGHT_CACHE_SIZE", "500K")
    flood(5)
    assert not partial.exists()


# Damage


@pytest.mark.parametrize("damage", [b"", b"data data", b"dat!"])
def test_a_damaged_file_without_a_seal_is_not_found(damage):
    """A compiler trusts a precompiled header, and might make wrong code from a damaged one."""
    path = cache.write_large("header.gch", b"data")
    path.write_bytes(damage)
    assert not list(cache.find_large("header.gch"))
    assert cache.write_large("header.gch", b"data").read_bytes() == b"data"
    assert list(cache.find_large("header.gch")) == [path]


def test_the_cache_may_be_deleted_while_it_is_in_use(root):
    assert answer_of(build(answering(1), "scalar")) == 1
    shutil.rmtree(root)
    assert answer_of(build(answering(2), "scalar")) == 2


def test_entries_are_private_under_any_umask(root):
    finish(start("os.umask(0)\ncache.write_large('entry', b'data')"))
    assert {path.stat().st_mode & 0o077 for path in [root, *root.rglob("*")]} == {0}


# Disks. Each is a small file system that only the test's own process sees.


def on_a_small_disk(root, script):
    root.mkdir()
    launcher = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    launcher += ['mount -t tmpfs -o size=256k tmpfs "$TILEWRIGHT_CACHE_DIR" && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*launcher, "true"], capture_output=True).returncode:
        pytest.skip("this system does not let a process mount a file system of its own")
    prelude = f"""import subprocess
root = {str(root)!r}
def run(number):
    path = toolchain.build({answering("NUMBER")!r}.replace("NUMBER", str(number)), "scalar")
    print(ctypes.CDLL(str(path)).answer(), path.is_relative_to(root))
"""
    return finish(start(prelude + script, *launcher))


def test_a_full_disk(root):
    script = """run(1)
with open(f"{root}/zero", "wb", 0) as file: file.write(bytes(1 << 20))
run(1), run(2), print(list(cache.cache_root().rglob("*.partial")))
os.unlink(f"{root}/zero")
run(3)"""
    output, errors = on_a_small_disk(root, script)
    assert output == "1 True\n1 True\n2 False\n[]\n3 True\n"
    assert errors.count("so a temporary one is used: [Errno 28] No space left") == 1


def test_a_read_only_disk(root):
    script = """run(1)
subprocess.run(["mount", "-o", "remount,bind,ro", root], check=True)
run(1), run(2), run(2)"""
    output, errors = on_a_small_disk(root, script)
    assert output == "1 True\n1 True\n2 False\n2 False\n"
    assert errors.count("so a temporary one is used: [Errno 30] Read-only") == 1
