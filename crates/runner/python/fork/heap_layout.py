"""Gives each forked launch a layout of the C heap of its own, as each plain launch has.

Whether `malloc` hands a freed array back to the system, and must have its pages faulted in again,
depends on which small blocks lie above it. That can halve a program's speed. Launches that all began
with the parent's heap would repeat one side's luck, and no number of them would average it out.
"""

from __future__ import annotations

import ctypes
import os

from forked_child import LIBC

# A random byte picks each block's size, from 16 bytes to 64 KiB. Much larger ones bypass the heap.
SIZES = [int(2 ** (4 + 12 * it / 256)) for it in range(256)]


def vary_in_child() -> None:
    """Allocates up to 255 blocks of random sizes, and frees about half of them."""
    allocate, free = LIBC["malloc"], LIBC["free"]
    allocate.restype = ctypes.c_void_p
    count = os.urandom(1)[0]
    blocks = [allocate(ctypes.c_size_t(SIZES[it])) for it in os.urandom(count)]
    for block, luck in zip(blocks, os.urandom(count)):
        if luck % 2:
            free(ctypes.c_void_p(block))
