"""Observes the teardown of one forked launch, and judges how much of it the program needs.

Part of this runs after Python has emptied the other modules, and so imports their functions by name.
"""

from __future__ import annotations

import contextlib
import ctypes
import math
import mmap
import os
import struct
import sys
import time
from fcntl import F_GETFL, fcntl
from gc import callbacks, collect
from os import fstat, write
from stat import S_IFIFO, S_IFMT, S_IFSOCK
from types import FrameType
from typing import Any, Iterator

from hand_over import Side, read
from light_teardown import finalise
from side_check import globals_of

# Unlike `CDLL`, this holds on to Python's lock, which an extension's exit handler may rely on.
LIBC = ctypes.PyDLL(None)
STREAMS = (1, 2)
TIMESPEC = struct.Struct("ll")
PIPES_STAYED_OPEN = "<pipes stayed open>"
# How much of the teardown a program needs, from the least to the most.
NOTHING, DESTRUCTORS, EVERYTHING = range(3)


def open_for_writing(*kinds: int) -> set[int]:
    """Returns the descriptors of these `kinds` of file."""
    numbers = set()
    for number in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            kind = S_IFMT(fstat(number).st_mode)
            if kind in kinds and fcntl(number, F_GETFL) & os.O_ACCMODE:
                numbers.add(number)
    return numbers


def files_with_finalisers() -> Iterator[str]:
    """Yields the file of each `__del__` that is loaded, whether or not its class has an object now."""
    classes: list[type] = [object]
    seen = set()
    while classes:
        for it in type.__subclasses__(classes.pop()):
            if id(it) not in seen:
                seen.add(id(it))
                classes.append(it)
                if "__del__" in vars(it):
                    code = getattr(vars(it)["__del__"], "__code__", None)
                    module = globals_of(str(vars(it).get("__module__")))
                    yield getattr(code, "co_filename", "")
                    yield str(module.get("__file__", ""))


class PipeCheck:
    """Writes a line to `log` if Python's teardown closes no pipe or socket, and so flushes none.

    It cannot go by those that are open, since a GPU's driver has some until the very end.
    """

    def __init__(self, log: int) -> None:
        self.log = log
        self.pipes = {it: fstat(it).st_ino for it in open_for_writing(S_IFIFO, S_IFSOCK)}
        # Python clears the module `sys` after all others.
        setattr(sys, "_pipe_check", self)

    def __del__(self) -> None:
        # Python's own last passes call none of these, whose modules are empty by now.
        callbacks.clear()
        collect()
        try:
            if all(fstat(number).st_ino == inode for number, inode in self.pipes.items()):
                write(self.log, b"\n" + PIPES_STAYED_OPEN.encode())
        except OSError:
            pass


class ExitTrial:
    """Catches what one launch prints in its teardown, and which files' code may run then."""

    def __init__(self, folder: str) -> None:
        self.paths = [f"{folder}/{it}" for it in ["teardown-code", "late-stdout", "late-stderr"]]
        self.files = [os.open(it, os.O_CREAT | os.O_TRUNC | os.O_WRONLY) for it in self.paths]
        self.shared_time = mmap.mmap(-1, TIMESPEC.size)
        self.has_succeeded = False
        self.began = 0.0
        # What the teardown has done that a launch must not skip, as far as that shows here.
        self.effect = ""

    def time_the_destructors(self) -> None:
        """Call this right after the fork. The handler gets the exit code 0, which names the clock."""
        address = ctypes.addressof(ctypes.c_char.from_buffer(self.shared_time))
        LIBC.on_exit(LIBC.clock_gettime, ctypes.c_void_p(address))

    def begin_in_child(self, objects_to_finalise: list[object]) -> None:
        log = self.files[0]

        def note(path: str) -> None:
            write(log, b"\n" + path.encode(errors="surrogateescape"))

        def note_call(frame: FrameType, event: str, _: object) -> None:
            if event == "call":
                note(frame.f_code.co_filename)

        for number in STREAMS:
            os.dup2(self.files[number], number)
        PipeCheck(log)
        write(log, str(time.time()).encode())
        for path in set(files_with_finalisers()):
            note(path)
        sys.setprofile(note_call)
        finalise(objects_to_finalise)

    def finish(self, streams: dict[int, int], python: dict[str, Any], succeeded: bool) -> None:
        """Call this once the child has ended. It passes late output on to the launch's `streams`."""
        self.has_succeeded = succeeded
        log, *outputs = map(read, self.paths)
        for file, path in zip(self.files, self.paths):
            os.close(file)
            os.unlink(path)
        for number, output in zip(STREAMS, outputs):
            with contextlib.suppress(OSError, KeyError):
                with open(streams[number], "wb", closefd=False) as stream:
                    stream.write(output)
        began, *files = os.fsdecode(log).split("\n")
        if not began:
            self.effect = "may close a file that is open for writing"
            return
        self.began, side = float(began), Side(python["side"])
        paths = (os.path.join(python["folder"], it) for it in sorted({*files}))
        # Generated code, and a library's Cython code, name files that are not there.
        own_code = next(filter(side.is_project_code, filter(os.path.isfile, paths)), None)
        if any(outputs):
            self.effect = "prints"
        elif own_code:
            self.effect = f"may run code in {os.path.basename(own_code)}"
        elif PIPES_STAYED_OPEN not in files:
            self.effect = "closes a pipe or a socket"

    def judge(self, writes: list[tuple[float, str]]) -> tuple[int, str]:
        """Returns how much of the teardown is needed, and why if that is all of it.

        `writes` are the latest times at which the launch wrote or removed a file, with its name.
        """
        seconds, nanoseconds = TIMESPEC.unpack(self.shared_time)
        destructors_began = seconds + nanoseconds / 1e9
        if self.effect:
            return EVERYTHING, self.effect
        for at, name in writes:
            if self.began <= at < (destructors_began or math.inf):
                return EVERYTHING, f"writes or removes {name}"
        return DESTRUCTORS if any(at >= destructors_began for at, _ in writes) else NOTHING, ""
