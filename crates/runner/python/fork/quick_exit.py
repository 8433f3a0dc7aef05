"""Spares forked launches the teardown at the end of their exit, once that is known to do nothing.

With PyTorch, taking the modules and libraries apart takes longer than many a benchmark. But any
object may do something as it goes, such as write a file or print an error. So a side's watched
launch makes the whole exit, as a trial. Only if that has no effect do the side's launches end once
their exit handlers have run. The destructors of the parent's C libraries come last, and are judged
separately, since some only remove a file of their own.
"""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import math
import mmap
import os
import struct
import sys
import time
from fcntl import F_GETFL, fcntl
from os import write
from stat import S_ISREG
from types import FrameType
from typing import Any, Callable

from hand_over import Side, read

# Unlike `CDLL`, this holds on to Python's lock, which an extension's exit handler may rely on.
LIBC = ctypes.PyDLL(None)
HAS_ON_EXIT = hasattr(LIBC, "on_exit")
STREAMS = (1, 2)
TIMESPEC = struct.Struct("ll")


def files_open_for_writing() -> set[str]:
    numbers = set()
    for number in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            is_regular = S_ISREG(os.fstat(int(number)).st_mode)
            if is_regular and fcntl(int(number), F_GETFL) & os.O_ACCMODE:
                numbers.add(number)
    return numbers


class StderrThatActs:
    """Stands in for `sys.stderr`, which Python flushes between the exit handlers and the teardown."""

    def __init__(self, action: Callable[[], None]) -> None:
        self.stream, self.action = sys.stderr, action

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)

    def flush(self) -> None:
        self.stream.flush()
        if sys.is_finalizing():
            sys.stderr = self.stream
            for stream in (sys.__stdout__, sys.__stderr__):
                if stream and not stream.closed:
                    stream.flush()
            LIBC.fflush(None)
            self.action()


class ExitTrial:
    """Catches what one launch prints in its teardown, and which files' code runs then."""

    def __init__(self, folder: str) -> None:
        self.paths = [f"{folder}/{it}" for it in ["teardown-code", "late-stdout", "late-stderr"]]
        self.files = [os.open(it, os.O_CREAT | os.O_TRUNC | os.O_WRONLY) for it in self.paths]
        self.shared_time = mmap.mmap(-1, TIMESPEC.size)

    def time_the_destructors(self) -> None:
        """Call this right after the fork. The handler gets the exit code 0, which names the clock."""
        address = ctypes.addressof(ctypes.c_char.from_buffer(self.shared_time))
        LIBC.on_exit(LIBC.clock_gettime, ctypes.c_void_p(address))

    def destructors_began(self) -> float:
        seconds, nanoseconds = TIMESPEC.unpack(self.shared_time)
        return float(seconds + nanoseconds / 1e9)

    def begin_in_child(self) -> None:
        log = self.files[0]

        def note_call(frame: FrameType, event: str, _: object) -> None:
            if event == "call":
                write(log, b"\n" + frame.f_code.co_filename.encode(errors="surrogateescape"))

        for number in STREAMS:
            os.dup2(self.files[number], number)
        write(log, str(time.time()).encode())
        sys.setprofile(note_call)

    def finish(self, streams: dict[int, int], python: dict[str, Any]) -> float | None:
        """Passes late output on to the launch's `streams`, and says when the teardown began.

        It returns None if the teardown has printed or run the project's code, or was not reached.
        """
        log, *outputs = map(read, self.paths)
        for file, path in zip(self.files, self.paths):
            os.close(file)
            os.unlink(path)
        for number, output in zip(STREAMS, outputs):
            with contextlib.suppress(OSError, KeyError):
                with open(streams[number], "wb", closefd=False) as stream:
                    stream.write(output)
        began, *called = os.fsdecode(log).split("\n")
        if not began or any(outputs):
            return None
        side = Side(python["side"])
        paths = (os.path.join(python["folder"], it) for it in set(called) if not it.startswith("<"))
        return None if any(map(side.is_project_code, paths)) else float(began)


class QuickExit:
    """Learns in the parent which launches may end quickly, and has a forked child do so."""

    def __init__(self, folder: str) -> None:
        """Call this before any module is preloaded, so that their exit handlers run before ours."""
        self.folder = folder
        # The programs that have passed their trial, each with whether its caches were warm.
        self.passed: set[tuple[str, bool]] = set()
        # One failure counts for all sides, since they must end alike.
        self.has_any_failed = self.needs_destructors = False
        self.launch = ("", False)
        self.trial: ExitTrial | None = None
        self.teardown_began: float | None = None
        self.is_quick = self.needs_review = False
        self.at_teardown: Callable[[], None] | None = None
        atexit.register(self.after_the_exit_handlers)

    def prepare(self, program: str, is_warm: bool, is_watched: bool) -> None:
        """Call this before forking. A launch with cold caches may do more as it exits, never less."""
        self.launch, self.needs_review = (program, is_warm), False
        has_passed = bool(self.passed & {self.launch, (program, False)})
        self.is_quick = has_passed and not self.has_any_failed
        is_due = is_watched and not has_passed and not self.has_any_failed
        self.trial = ExitTrial(self.folder) if is_due else None

    def note_end(self, streams: dict[int, int], python: dict[str, Any], succeeded: bool) -> None:
        """Call this in the parent once the child has ended."""
        if self.trial:
            self.teardown_began, self.needs_review = self.trial.finish(streams, python), succeeded

    def review(self, writes: list[float]) -> None:
        """`writes` are the latest times at which the launch opened a file for writing, or removed one."""
        if not self.trial or not self.needs_review:
            return
        began, destructors_began = self.teardown_began, self.trial.destructors_began()
        if began and not any(began <= it < (destructors_began or math.inf) for it in writes):
            self.passed.add(self.launch)
            self.needs_destructors |= any(it >= destructors_began for it in writes)
        else:
            self.has_any_failed = True

    def run_in_child(self, program: Callable[[], None]) -> None:
        files_at_start, trial = files_open_for_writing(), self.trial
        if trial and HAS_ON_EXIT:
            trial.time_the_destructors()
        if self.is_quick and HAS_ON_EXIT and not self.needs_destructors:
            # Handlers run in reverse order, so these two take the place of all the parent's.
            LIBC.on_exit(LIBC["_exit"], None)
            LIBC["__cxa_atexit"](LIBC.fflush, None, None)
        try:
            program()
        except SystemExit as end:
            if end.code not in (None, 0):
                raise

        def at_teardown() -> None:
            if files_open_for_writing() <= files_at_start:
                trial.begin_in_child() if trial else LIBC.exit(0)

        self.at_teardown = at_teardown if trial or self.is_quick else None

    def after_the_exit_handlers(self) -> None:
        if self.at_teardown and sys.stderr:
            sys.stderr = StderrThatActs(self.at_teardown)
