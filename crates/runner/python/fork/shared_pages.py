"""Gives a forked child its own copy of the parent's memory, as far as the program will write to it.

Otherwise each page is copied at the first write, perhaps while the program times itself. A pass of
the garbage collector writes to many of them, and would take several times as long as in a plain
launch. Copying all of PyTorch's memory can take as long as the rest of a launch, though. So each
launch reports the pages that it has written to, and later launches copy those in advance. A measured
launch that has written to many others is repeated.
"""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import mmap
import os
import re
from typing import Iterable, Iterator

from forked_child import LIBC
from hand_over import read

# Even old systems let any process lock this many bytes.
LOCK_SIZE = 64 * 1024
# Launches differ a little in the pages that they write to. Copying this many takes under 1 ms.
MAX_LATE_PAGES = 256
# After this many repeated launches, all pages are copied.
MAX_REPEATS = 3
# The last byte of a page's entry in `pagemap`, if the page is present and belongs to no file.
SHARED, OWN = 0x80, 0x81
ENTRY_SIZE = 8


def states_of(ranges: Iterable[range]) -> bytes:
    """Returns a byte for each page in these ranges of page numbers."""
    with open("/proc/self/pagemap", "rb", 0) as file:
        parts = (os.pread(file.fileno(), ENTRY_SIZE * len(it), ENTRY_SIZE * it[0]) for it in ranges)
        return b"".join(it[ENTRY_SIZE - 1 :: ENTRY_SIZE] for it in parts)


def runs_in(pages: range, marks: bytes) -> Iterator[range]:
    """Yields the stretches of `pages` whose mark is 1."""
    return (pages[it.start() : it.end()] for it in re.finditer(b"\1+", marks))


def marks_where(states: bytes, *wanted: int) -> bytes:
    return states.translate(bytes(it in wanted for it in range(256)))


def ranges_in_use() -> Iterator[range]:
    """Leaves out what was never written to, since a plain launch also pays for its first write."""
    for mapping in re.finditer(rb"(?m)^(\w+)-(\w+) rw.p", read("/proc/self/maps")):
        pages = range(*(int(it, 16) // mmap.PAGESIZE for it in mapping.groups()))
        yield from runs_in(pages, marks_where(states_of([pages]), SHARED, OWN))


def copy(pages: range) -> bool:
    """Locks each page for a moment, which makes Linux copy it. Returns whether that was allowed."""
    end, failures = pages.stop * mmap.PAGESIZE, 0
    for address in range(pages.start * mmap.PAGESIZE, end, LOCK_SIZE):
        part = ctypes.c_void_p(address), ctypes.c_size_t(min(LOCK_SIZE, end - address))
        failures += LIBC.mlock(*part) or LIBC.munlock(*part)
    return not failures


class SharedPages:
    """Create this once the modules are loaded. A mark is a byte for each page in `ranges`."""

    def __init__(self) -> None:
        self.ranges = list(ranges_in_use())
        self.to_copy = bytes(sum(map(len, self.ranges)))
        # A child puts its marks here, and then a 1.
        self.report = mmap.mmap(-1, len(self.to_copy) + 1)
        can_copy = copy(max(self.ranges, key=len)[: LOCK_SIZE // mmap.PAGESIZE])
        self.obstacle = "" if can_copy else "may not lock 64 KiB of memory; raise `ulimit -l`"
        self.repeats = 0
        self.has_forked_again = False

    def copy_in_child(self) -> None:
        start = 0
        for pages in self.ranges:
            for run in runs_in(pages, self.to_copy[start : start + len(pages)]):
                copy(run)
            start += len(pages)
        os.register_at_fork(before=lambda: setattr(self, "has_forked_again", True))
        atexit.register(self.report_in_child)

    def report_in_child(self) -> None:
        """A page that the program shares with a child of its own would pass for unwritten."""
        if 0 in self.to_copy and not self.has_forked_again:
            with contextlib.suppress(OSError):
                self.report[:] = marks_where(states_of(self.ranges), OWN) + b"\1"

    def review(self, is_measured: bool) -> bool:
        """Learns from a launch that has ended. Returns whether it must be repeated."""
        everything, copied = b"\1" * len(self.to_copy), self.to_copy.count(1)
        written = self.report[:-1] if self.report[-1] else everything
        self.report[-1] = 0
        self.to_copy = bytes(map(max, self.to_copy, written))
        is_spoilt = is_measured and self.to_copy.count(1) - copied > MAX_LATE_PAGES
        self.repeats += is_spoilt
        if self.repeats >= MAX_REPEATS:
            self.to_copy = everything
        return is_spoilt
