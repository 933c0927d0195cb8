"""Calls functions in another process, which may crash, hang or run under a sanitizer."""

import os
import pickle
import queue
import re
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from contextlib import suppress
from pathlib import Path

from tilewright.runtime.toolchain import find_compiler

_TESTS = Path(__file__).resolve().parents[2]
_ANSWERED = "sandbox: answered"
_SANITIZE = "-fsanitize=address,undefined -fno-sanitize-recover=all -g1"
_GPU_REPORT = re.compile(r"^=+ (?!COMPUTE-SANITIZER$)\S.*", re.MULTILINE)


class Failure(Exception):
    """`kind` is a short text that stays the same while the failing program shrinks."""

    def __init__(self, kind, report):
        super().__init__(f"{kind}\n{report}")
        self.kind = kind


def _runtime_library(*names):
    for name in names:
        command = [*find_compiler().command, f"-print-file-name={name}"]
        if os.path.isabs(path := subprocess.run(command, capture_output=True, text=True).stdout.strip()):
            return path
    return None


def _address_sanitizer():
    # clang++ finds the library of g++ as well, so its own comes first.
    return _runtime_library(f"libclang_rt.asan-{os.uname().machine}.so", "libasan.so")


def why_not_sanitized(target):
    """None if code for `target` can run under a sanitizer here."""
    if target == "cuda":
        missing = [tool for tool in ("nvidia-smi", "compute-sanitizer") if shutil.which(tool) is None]
        return f"this machine lacks {' and '.join(missing)}" if missing else None
    return None if _address_sanitizer() else f"'{find_compiler()}' has no AddressSanitizer"


class Sandbox:
    """`sanitize` is None, "cpp" for AddressSanitizer and UBSan, or "cuda" for compute-sanitizer."""

    def __init__(self, sanitize=None, patience=600):
        self._command, self._patience = [sys.executable, "-X", "faulthandler", "-m", __name__], patience
        path = [str(_TESTS), str(_TESTS.parent), os.environ.get("PYTHONPATH", "")]
        # Three threads split work unevenly, and many workers share the cores.
        self._environment = {"OMP_NUM_THREADS": "3", "OMP_WAIT_POLICY": "passive", "JAX_PLATFORMS": "cpu"}
        self._environment |= {"OPENBLAS_NUM_THREADS": "1", **os.environ, "PYTHONPATH": os.pathsep.join(path)}
        if sanitize == "cpp":
            self._environment |= {
                "CXX": f"{find_compiler()} {_SANITIZE}",
                # The sanitizer must be loaded first, and must find the C++ library's exceptions.
                "LD_PRELOAD": f"{_address_sanitizer()} {_runtime_library('libstdc++.so')}",
                "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1",
            }
        elif sanitize == "cuda":
            self._command[:0] = [
                "compute-sanitizer",
                "--tool=memcheck",
                "--padding=256",
                "--report-api-errors=no",
            ]
            # PyTorch's pool would hide where each tensor ends.
            self._environment["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1"
        self._watches_gpu, self._process = sanitize == "cuda", None

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()

    def stop(self):
        if self._process is not None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            with suppress(BrokenPipeError):
                self._process.stdin.close()
            self._process.wait()
            self._process = None

    def _start(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self._process = subprocess.Popen(
            self._command, env=self._environment, errors="replace", start_new_session=True, **pipes
        )
        self._lines = queue.SimpleQueue()
        threading.Thread(target=_forward, args=(self._process.stdout, self._lines), daemon=True).start()

    def _wait(self):
        """What the process prints until it answers."""
        printed, waited = "", 0
        # Seconds are counted one by one, so that a machine that was suspended does not seem to hang.
        while waited < self._patience:
            try:
                line = self._lines.get(timeout=1)
            except queue.Empty:
                waited += 1
                continue
            if line is None:
                status = self._process.wait()
                found = re.search(r"AddressSanitizer: [\w-]+|runtime error: [a-z ]+", printed)
                ending = signal.Signals(-status).name if status < 0 else f"exit status {status}"
                raise Failure(found[0].strip() if found else ending, printed)
            if line.rstrip().endswith(_ANSWERED):
                return printed
            printed += line
        raise Failure("no answer", printed)

    def call(self, function, *arguments):
        """Gives the result, or raises `Failure`."""
        if self._process is None or self._process.poll() is not None:
            self._start()
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(pickle.dumps((function, arguments)))
            try:
                print(file.name, file=self._process.stdin, flush=True)
                printed = self._wait()
            except BaseException:
                self.stop()
                raise
            result, failure = pickle.loads(Path(file.name).read_bytes())
        if self._watches_gpu and _GPU_REPORT.search(printed):
            failure = "compute-sanitizer", ""
        if failure is None:
            return result
        if self._watches_gpu or "CUDA" in failure[1]:
            self.stop()  # The context is of no use after a fault.
        raise Failure(failure[0], printed + failure[1])


def _forward(stream, lines):
    with stream:
        for line in stream:
            lines.put(line)
    lines.put(None)


def _serve():
    os.environ.pop("LD_PRELOAD", None)  # The C++ compiler needs no sanitizer.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for line in sys.stdin:
        file = Path(line.rstrip("\n"))
        try:
            function, arguments = pickle.loads(file.read_bytes())
            answer = function(*arguments), None
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            answer = None, (f"{type(error).__name__} in {place.name}", traceback.format_exc())
        file.write_bytes(pickle.dumps(answer))
        print(_ANSWERED, flush=True)


if __name__ == "__main__":
    _serve()
