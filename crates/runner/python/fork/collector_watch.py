"""Notices a forked launch whose garbage collector may act otherwise than in a plain launch.

When Python makes a full collection by itself depends on all that was allocated before, and the parent
has another history. So that pause can fall inside the timed code in forked launches alone, or in
plain ones alone. And `gc.freeze` also freezes the modules that a plain launch would import only
afterwards. The side that the parent was learnt from is held to a plain launch in any case. That does
not vouch for a side that makes a full collection, freezes, or allocates a different number of objects.
Noticing these costs the program no time.
"""

from __future__ import annotations

import atexit
import functools
import gc
import mmap
import weakref
from sys import is_finalizing
from typing import Any, Callable

# With large packages loaded, a full collection comes about once in 75,000 allocations.
MAX_DIFFERENCE_IN_ALLOCATIONS = 2000


def allocations() -> int:
    """Returns how far the collector has counted since Python started."""
    passes = sum(int(it["collections"]) for it in gc.get_stats())
    return passes * gc.get_threshold()[0] + gc.get_count()[0]


class Cycle:
    """Once it is in the oldest generation, only a full collection can free it."""

    def __init__(self) -> None:
        self.itself = self


class CollectorWatch:
    """Create this before the modules are loaded."""

    def __init__(self) -> None:
        # A child puts a flag here, and its `allocations` as it exits.
        self.report = memoryview(mmap.mmap(-1, 16)).cast("q")
        self.first_program = ""
        self.allocations_of_first = 0
        self.cycle: Cycle | None = Cycle()
        self.reference: weakref.ref[Cycle] | None = None
        self.is_enabled = True
        gc.collect(1)

    def stop_in_parent(self) -> None:
        """Keeps the collector as the modules have left it, so that all launches find it alike."""
        self.is_enabled = gc.isenabled()
        gc.disable()

    def resume_in_child(self) -> None:
        if self.is_enabled:
            gc.enable()

    def start_in_child(self) -> None:
        self.release_the_cycle()
        atexit.register(lambda: self.report.__setitem__(1, allocations()))
        collect, freeze = gc.collect, gc.freeze

        def collect_on_request(generation: int = 2) -> int:
            """This pause falls where it would in a plain launch. The cycle must outlive it."""
            self.cycle = self.reference() if self.reference else None
            found = collect(generation)
            self.release_the_cycle()
            return found

        def note_and_freeze() -> None:
            self.note()
            freeze()

        replace(collect, collect_on_request)
        replace(freeze, note_and_freeze)

    def release_the_cycle(self) -> None:
        if self.cycle:
            self.reference, self.cycle = weakref.ref(self.cycle, self.note), None

    def note(self, _: object = None) -> None:
        if not is_finalizing():
            self.report[0] = 1

    def review(self, program: str, is_measured: bool) -> bool:
        """Returns whether the launch of `program` that has just ended was one to notice."""
        flag, count = self.report
        self.report[0] = self.report[1] = 0
        self.first_program = self.first_program or program
        if program == self.first_program and is_measured:
            self.allocations_of_first = count
        counts = count, self.allocations_of_first
        return bool(flag) or max(counts) - MAX_DIFFERENCE_IN_ALLOCATIONS > min(counts) > 0


def replace(function: Callable[..., Any], replacement: Callable[..., Any]) -> None:
    setattr(gc, function.__name__, functools.wraps(function)(replacement))
