"""Gives a forked child its own copy of the memory that it shares with the parent.

Otherwise each page is copied when the program first writes to it, perhaps while it times itself. A
pass of the garbage collector writes to nearly all of them, and would take several times as long as
in a plain launch.
"""

from __future__ import annotations

import ctypes
import os
import re
from typing import Iterator

from forked_child import LIBC
from hand_over import read

PAGE_SIZE = os.sysconf("SC_PAGE_SIZE")
# Even old systems let any process lock this many bytes.
LOCK_SIZE = 64 * 1024


def resident_private_ranges() -> Iterator[tuple[int, int]]:
    """Leaves out what is only reserved, since a plain launch also pays for its first use."""
    for mapping in re.finditer(rb"(?m)^(\w+)-(\w+) rw.p", read("/proc/self/maps")):
        start, end = int(mapping[1], 16), int(mapping[2], 16)
        is_resident = ctypes.create_string_buffer((end - start) // PAGE_SIZE)
        LIBC.mincore(ctypes.c_void_p(start), ctypes.c_size_t(end - start), is_resident)
        for pages in re.finditer(rb"[^\0]+", is_resident.raw):
            yield start + pages.start() * PAGE_SIZE, start + pages.end() * PAGE_SIZE


def copy_all() -> None:
    """Locks each page for a moment, which makes Linux copy it."""
    for start, end in resident_private_ranges():
        for address in range(start, end, LOCK_SIZE):
            part = ctypes.c_void_p(address), ctypes.c_size_t(min(LOCK_SIZE, end - address))
            LIBC.mlock(*part)
            LIBC.munlock(*part)
