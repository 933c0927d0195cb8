"""Records and launches CUDA graphs, whose memory comes from pools of PyTorch's allocator.

It calls the driver, since `torch.cuda.CUDAGraph` takes the random generator away from all other threads while
it records. The graphs of one stream share a pool. Nothing in it outlasts a launch and the copies around it.
"""

import ctypes
import functools
import os
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from ctypes import byref, c_int, c_size_t, c_uint, c_ulonglong, c_void_p
from typing import Any, TypeVar

from tilewright.errors import Error

T = TypeVar("T")
_NON_BLOCKING, _RELAXED = 1, 2
_SIGNATURES = {
    "cuStreamCreate": (c_void_p, c_uint),
    "cuStreamBeginCapture_v2": (c_void_p, c_int),
    "cuStreamEndCapture": (c_void_p, c_void_p),
    "cuGraphInstantiateWithFlags": (c_void_p, c_void_p, c_ulonglong),
    "cuGraphLaunch": (c_void_p, c_void_p),
    "cuGraphDestroy": (c_void_p,),
    "cuGraphExecDestroy": (c_void_p,),
    "cuMemcpyDtoDAsync_v2": (c_void_p, c_void_p, c_size_t, c_void_p),
}
_WAIT_FOR_DEVICE = ("_cuda_synchronize", "_cuda_emptyCache")

_recording = threading.RLock()
_pools: "weakref.WeakSet[_Pool]" = weakref.WeakSet()
graphs: "weakref.WeakSet[Graph]" = weakref.WeakSet()


@functools.cache
def _driver() -> Any:
    driver = ctypes.CDLL("libcuda.so.1")
    for name, signature in _SIGNATURES.items():
        getattr(driver, name).argtypes = signature
    return driver


def _check(status: int) -> None:
    if status:
        text = ctypes.c_char_p()
        _driver().cuGetErrorString(status, byref(text))
        raise RuntimeError(f"CUDA error: {(text.value or b'unknown').decode()}")


def unfilled(torch: Any, shape: Sequence[int], strides: Sequence[int], dtype: Any) -> Any:
    """A tensor on the current device. For determinism, `torch.empty` would launch a kernel that fills it."""
    return torch._C._dynamo.guards._empty_strided_cuda(tuple(shape), tuple(strides), dtype)


def bytes_kept() -> int:
    with _recording:
        return sum(pool.size for pool in _pools)


class _Pool:
    def __init__(self, torch: Any, device: int) -> None:
        self._c, self._device, self.id, self.size = torch._C, device, torch.cuda.graph_pool_handle(), 0
        self._c._cuda_beginAllocateCurrentThreadToPool(device, self.id)
        self._c._cuda_endAllocateToPool(device, self.id)
        weakref.finalize(self, self._c._cuda_releasePool, device, self.id).atexit = False

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self._c._cuda_beginAllocateCurrentThreadToPool(self._device, self.id)
        try:
            yield
        finally:
            self._c._cuda_endAllocateToPool(self._device, self.id)
            self._c._cuda_releasePool(self._device, self.id)


class Graph:
    def __init__(self, handle: c_void_p, pool: _Pool) -> None:
        self.handle, self._pool = handle, pool
        weakref.finalize(self, _destroy, handle, os.getpid()).atexit = False
        graphs.add(self)


def _destroy(handle: c_void_p, process: int) -> None:
    """The collector may get here during a caller's own capture, which only the relaxed mode survives."""
    if os.getpid() == process:
        mode = c_int(_RELAXED)
        _driver().cuThreadExchangeStreamCaptureMode(byref(mode))
        _driver().cuGraphExecDestroy(handle)
        _driver().cuThreadExchangeStreamCaptureMode(byref(mode))


class Lane:
    """A caller's stream. Hold `lock` from the first copy ahead of a launch to the last one after it."""

    def __init__(self, torch: Any, device: int, stream: int) -> None:
        self.lock = threading.Lock()
        self._torch, self._device, self._stream, self._driver = torch, device, stream, _driver()
        self._recorder = c_void_p()
        _check(self._driver.cuStreamCreate(byref(self._recorder), _NON_BLOCKING))
        self._pool: Callable[[], _Pool | None] = lambda: None
        self._workspaces = _Pool(torch, device)

    def copy(self, target: int, source: int, size: int) -> None:
        if size:
            _check(self._driver.cuMemcpyDtoDAsync_v2(target, source, size, self._stream))

    def launch(self, graph: Graph) -> None:
        _check(self._driver.cuGraphLaunch(graph.handle, self._stream))

    def record(self, work: Callable[[], T], calls_libraries: bool) -> tuple[Graph, T]:
        """Nothing that `work` launches runs yet. What it gives must hold no tensor."""
        torch, driver, recorded, handle = self._torch, self._driver, c_void_p(), c_void_p()
        recorder = torch.cuda.ExternalStream(self._recorder.value, self._device)
        with _recording, _others_waiting(torch._C), torch.cuda.stream(recorder):
            pool = self._pool() or _Pool(torch, self._device)
            self._pool = weakref.ref(pool)
            _pools.add(pool)
            if calls_libraries:
                self._allocate_workspaces()
            try:
                with pool.in_use():
                    unfilled(torch, (1,), (1,), torch.int8)
                    _check(driver.cuStreamBeginCapture_v2(self._recorder, _RELAXED))
                    try:
                        result = work()
                    finally:
                        status = driver.cuStreamEndCapture(self._recorder, byref(recorded))
                _check(status or driver.cuGraphInstantiateWithFlags(byref(handle), recorded, 0))
            finally:
                driver.cuGraphDestroy(recorded)
                pool.size = sum(segment["total_size"] for segment in torch.cuda.memory_snapshot(pool.id))
            graph = Graph(handle, pool)
        if not pool.size:
            raise Error("PyTorch's allocator keeps no pools")
        return graph, result

    def _allocate_workspaces(self) -> None:
        """cuBLAS keeps one for each stream, which must outlast every pool whose graphs use it."""
        with self._workspaces.in_use():
            square = self._torch.empty(16, 16, dtype=self._torch.float32, device=self._device)
            self._torch.addmm(square[0], self._torch.mm(square, square), square)


@functools.cache
def lane_of(torch: Any, device: int, stream: int) -> Lane:
    return Lane(torch, device, stream)


@contextmanager
def _others_waiting(bindings: Any) -> Iterator[None]:
    """CUDA fails a wait for the whole device while any stream records, so other threads wait for us first."""

    def after_recording(function: Callable[[], None]) -> None:
        with _recording:
            function()

    with ExitStack() as stack:
        for name in _WAIT_FOR_DEVICE:
            stack.callback(setattr, bindings, name, function := getattr(bindings, name))
            setattr(bindings, name, functools.partial(after_recording, function))
        yield
