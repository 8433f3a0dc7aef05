"""Spares a forked launch from taking apart what the parent has loaded.

With PyTorch that takes longer than many a benchmark, since each page that it touches has to be
copied first. The program's own objects are still finalised, and its own exit handlers still run.
A preloaded library may hold back output until its destructors run, as C++ streams do. So a watched
launch makes the whole exit, and shows whether later launches can leave out the end of it.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import os
import sys

# These are needed after Python has emptied their modules.
from fcntl import F_GETFL, fcntl
from os import O_ACCMODE, dup2, fstat, listdir, write
from stat import S_ISREG
from typing import Callable, Iterable

from hand_over import read

# Unlike `CDLL`, this holds on to Python's lock, which an extension's exit handler may rely on.
LIBC = ctypes.PyDLL(None)
FLUSH, EXIT = LIBC.fflush, LIBC.exit
STREAMS = (1, 2)


def never_free(value: object) -> None:
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))


def keep_preloaded_modules(preloaded: Iterable[str]) -> None:
    """Call this last. The program's own modules are still cleared, so that its files get closed."""
    never_free(list(sys.modules.values()))
    for name in preloaded:
        sys.modules.pop(name, None)
    gc.freeze()


def files_open_for_writing() -> set[int]:
    numbers = set()
    for number in map(int, listdir("/proc/self/fd")):
        try:
            if S_ISREG(fstat(number).st_mode) and fcntl(number, F_GETFL) & O_ACCMODE:
                numbers.add(number)
        except OSError:
            pass
    return numbers


class LastAction:
    """Flushes the standard streams and calls `action`, once Python has cleared its other modules."""

    def __init__(self, action: Callable[[], object]) -> None:
        self.action, self.streams = action, [sys.__stdout__, sys.__stderr__]
        # Python clears the module `sys` last.
        setattr(sys, "_last_action", self)

    def __del__(self) -> None:
        for stream in self.streams:
            if stream and not stream.closed:
                stream.flush()
        FLUSH(None)
        self.action()


class ExitTrial:
    """Catches what one launch writes in the part of its exit that could be left out."""

    def __init__(self, folder: str) -> None:
        flags = os.O_CREAT | os.O_TRUNC | os.O_WRONLY
        self.paths = {it: f"{folder}/late-output-{it}" for it in STREAMS}
        self.late_output = {it: os.open(path, flags) for it, path in self.paths.items()}
        self.sign_of_closed_files = os.open(folder + "/files-were-closed", flags)

    def divert_the_streams(self, files_at_start: set[int]) -> None:
        if files_open_for_writing() <= files_at_start:
            write(self.sign_of_closed_files, b".")
        for number, file in self.late_output.items():
            dup2(file, number)

    def finish(self, streams: dict[int, int]) -> bool:
        """Passes late output on to the launch's `streams`. Returns whether the exit wrote nothing."""
        is_quiet = fstat(self.sign_of_closed_files).st_size > 0
        os.close(self.sign_of_closed_files)
        for number, path in self.paths.items():
            os.close(self.late_output[number])
            output = read(path)
            os.unlink(path)
            is_quiet &= not output
            with contextlib.suppress(OSError, KeyError):
                with open(streams[number], "wb", closefd=False) as stream:
                    stream.write(output)
        return is_quiet


class QuickExit:
    """Learns in the parent whether launches may end quickly, and has a forked child do so."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        # Whether every watched launch has had a quiet exit. It is None until one has succeeded.
        self.is_safe: bool | None = None
        self.trial: ExitTrial | None = None
        self.is_quick = False

    def prepare(self, is_watched: bool, is_warm: bool) -> None:
        """Call this before forking. A launch with cold caches may fill them as it exits."""
        self.trial = ExitTrial(self.folder) if is_watched else None
        self.is_quick = bool(self.is_safe and is_warm and not is_watched)

    def review(self, streams: dict[int, int], has_succeeded: bool) -> None:
        """Call this in the parent once the child has ended."""
        trial, self.trial = self.trial, None
        if trial:
            is_quiet = trial.finish(streams)
            if has_succeeded and self.is_safe is not False:
                self.is_safe = is_quiet

    def run_in_child(self, program: Callable[[], None]) -> None:
        trial = self.trial
        if trial:
            files = files_open_for_writing()
            LastAction(lambda: trial.divert_the_streams(files))
        if self.is_quick and hasattr(LIBC, "on_exit"):
            # Handlers run in reverse order, so these two take the place of all the parent's.
            LIBC.on_exit(LIBC["_exit"], None)
            LIBC["__cxa_atexit"](FLUSH, None, None)
        try:
            program()
        except SystemExit as end:
            if end.code not in (None, 0):
                raise
        if self.is_quick:
            LastAction(lambda: EXIT(0))
