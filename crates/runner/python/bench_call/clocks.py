"""Times one call, until all the work that it has started on any GPU has ended.

The GPU is reached through CUDA's driver, which all frameworks share and none can redirect.
"""

from __future__ import annotations

import ctypes
import os
import sys
from ctypes import byref, c_float, c_int, c_size_t, c_void_p
from time import perf_counter_ns
from typing import Any, Callable

from . import Refusal

# Writing this much evicts any GPU's L2 cache.
FLUSH_BYTES = 256 << 20
# The GPU is kept busy for about this long, so that the host has queued the call when it starts.
LEAD_FLUSHES, LEAD_MICROSECONDS = 2, 150
EVENT_WITHOUT_TIMING = 2


class CudaDriver:
    """The driver that the program has loaded, with the contexts of the GPUs that it uses."""

    def __init__(self) -> None:
        self.contexts: list[c_void_p] = []
        self.flush_buffers: dict[int | None, c_void_p] = {}
        self.find_contexts()

    def find_contexts(self) -> None:
        self.contexts.clear()
        try:
            self.library = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
        except OSError:
            return
        count, flags, is_active = c_int(), c_int(), c_int()
        self.library.cuDeviceGetCount(byref(count))
        for device in range(count.value):
            self.call("cuDevicePrimaryCtxGetState", device, byref(flags), byref(is_active))
            if is_active.value:
                self.contexts.append(c_void_p())
                self.call("cuDevicePrimaryCtxRetain", byref(self.contexts[-1]), device)

    def call(self, name: str, *arguments: object) -> None:
        status = getattr(self.library, name)(*arguments)
        if status:
            text = ctypes.c_char_p()
            self.library.cuGetErrorName(status, byref(text))
            raise Refusal(f"the GPU reports {(text.value or b'an error').decode()} in {name}")

    def in_each_context(self, action: Callable[[c_void_p], None]) -> None:
        for context in self.contexts:
            self.call("cuCtxPushCurrent_v2", context)
            action(context)
            self.call("cuCtxPopCurrent_v2", byref(c_void_p()))

    def wait(self) -> None:
        self.in_each_context(lambda _: self.call("cuCtxSynchronize"))

    def flush_cache(self, context: c_void_p) -> None:
        buffer = self.flush_buffers.setdefault(context.value, c_void_p())
        if not buffer:
            self.call("cuMemAlloc_v2", byref(buffer), c_size_t(FLUSH_BYTES))
        self.call("cuMemsetD32Async", buffer, 0, c_size_t(FLUSH_BYTES // 4), None)


class HostClock:
    """Times on the host. That includes the cost of launching kernels and of waiting for them."""

    def __init__(self, driver: CudaDriver, devices: set[str], keeps_cache: bool) -> None:
        self.driver, self.keeps_cache = driver, keeps_cache
        others = (getattr(sys.modules["torch"], it) for it in devices - {"cpu", "nvidia"})
        self.waits = [it.synchronize for it in others] + [driver.wait] * bool(driver.contexts)

    def time(self, call: Callable[[], Any]) -> tuple[float, Any]:
        if not self.keeps_cache:
            self.driver.in_each_context(self.driver.flush_cache)
        for wait in self.waits:
            wait()
        start = perf_counter_ns()
        result = call()
        for wait in self.waits:
            wait()
        return (perf_counter_ns() - start) / 1e9, result


class GpuClock:
    """Times on one GPU, between two events that all its streams are ordered against."""

    def __init__(self, driver: CudaDriver, keeps_cache: bool) -> None:
        self.driver, self.keeps_cache, self.context = driver, keeps_cache, driver.contexts[0]
        self.start, self.end, self.all_streams = c_void_p(), c_void_p(), c_void_p()
        self.sleep = ctypes.CDLL(None).usleep
        driver.call("cuCtxSetCurrent", self.context)
        driver.call("cuEventCreate", byref(self.start), 0)
        driver.call("cuEventCreate", byref(self.end), 0)
        driver.call("cuEventCreate", byref(self.all_streams), EVENT_WITHOUT_TIMING)

    def time(self, call: Callable[[], Any]) -> tuple[float, Any]:
        driver, milliseconds = self.driver.call, c_float()
        driver("cuCtxSynchronize")
        if self.keeps_cache:
            driver("cuLaunchHostFunc", None, self.sleep, c_void_p(LEAD_MICROSECONDS))
        for _ in range(0 if self.keeps_cache else LEAD_FLUSHES):
            self.driver.flush_cache(self.context)
        driver("cuEventRecord", self.start, None)
        driver("cuCtxWaitEvent", self.context, self.start)
        result = call()
        driver("cuCtxRecordEvent", self.context, self.all_streams)
        driver("cuStreamWaitEvent", None, self.all_streams, 0)
        driver("cuEventRecord", self.end, None)
        driver("cuCtxSynchronize")
        driver("cuEventElapsedTime", byref(milliseconds), self.start, self.end)
        return milliseconds.value / 1e3, result


def choose(driver: CudaDriver, devices: set[str], keeps_cache: bool) -> HostClock | GpuClock:
    """Goes by the `devices` of the arguments, which are the same on all sides."""
    is_on_one_gpu = "nvidia" in devices and len(driver.contexts) == 1
    if is_on_one_gpu and hasattr(driver.library, "cuCtxWaitEvent"):
        return GpuClock(driver, keeps_cache)
    return HostClock(driver, devices, keeps_cache)
