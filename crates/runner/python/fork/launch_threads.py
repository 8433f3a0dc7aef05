"""Gives a forked launch the threads that a plain one has, and notices whether it has used any.

OpenBLAS starts its threads as it loads, and ends them before each fork. It starts them again when it
is next used, and new ones spin for about 0.1 s. In a plain launch that falls among the imports, but
in a forked one it would compete with the timed code. So the pools that earlier launches have used
are started before the program begins. Other libraries may manage their threads in such a way too, so
bench is told of each launch that has used a second thread.
"""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import mmap
import os
import time

from hand_over import read
from preload import mapped_files

MAX_SECONDS_TO_SETTLE = 2.0
# Reading the two clocks one after the other accounts for far less than this.
MIN_SECONDS_IN_THREADS = 0.001


class BlasPool:
    def __init__(self, path: str) -> None:
        library = ctypes.CDLL(path, os.RTLD_NOLOAD)
        self.start = library.blas_thread_init
        self.is_started = ctypes.c_int.in_dll(library, "blas_server_avail")
        self.is_wanted = False


def seconds_in_other_threads() -> float:
    return time.process_time() - time.thread_time()


def is_another_thread_running() -> bool:
    others = (it for it in os.listdir("/proc/self/task") if it != str(os.getpid()))
    return any(read(f"/proc/self/task/{it}/stat").rpartition(b") ")[2][:1] == b"R" for it in others)


class LaunchThreads:
    """Create this once the modules are loaded."""

    def __init__(self) -> None:
        self.pools: list[BlasPool] = []
        for path in filter(lambda it: "openblas" in it, mapped_files()):
            with contextlib.suppress(OSError, AttributeError, ValueError):
                self.pools.append(BlasPool(path))
        # An exiting child says here whether it has used threads, and then whether it has each pool.
        self.report = mmap.mmap(-1, 1 + len(self.pools))
        self.assume_the_most()

    def assume_the_most(self) -> None:
        """This stands for a child that ends without running its exit handlers."""
        self.report[:] = b"\1" * len(self.report)

    def start_in_child(self) -> None:
        """Call this once the child is on the launch's CPUs, which its threads inherit."""
        for pool in self.pools:
            if pool.is_wanted:
                pool.start()
        deadline = time.monotonic() + MAX_SECONDS_TO_SETTLE
        while is_another_thread_running() and time.monotonic() < deadline:
            time.sleep(0.005)
        atexit.register(self.report_in_child, seconds_in_other_threads())

    def report_in_child(self, seconds_before: float) -> None:
        has_used_threads = seconds_in_other_threads() - seconds_before > MIN_SECONDS_IN_THREADS
        self.report[:] = bytes([has_used_threads, *(bool(it.is_started) for it in self.pools)])

    def review(self) -> tuple[bool, bool]:
        """Returns whether the ended launch has used threads, and whether it started a pool itself."""
        has_used_threads, *are_started = self.report[:]
        self.assume_the_most()
        late = [pool for pool, it in zip(self.pools, are_started) if it and not pool.is_wanted]
        for pool in late:
            pool.is_wanted = True
        return bool(has_used_threads), bool(late)
