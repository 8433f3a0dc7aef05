"""Notices a forked launch whose garbage collector may act otherwise than in a plain launch.

When Python makes a full collection by itself depends on all that was allocated before, and the parent
has another history. So that pause can fall inside the timed code in forked launches alone. And
`gc.freeze` also freezes the modules that a plain launch would import only afterwards. bench holds a
side that does either to a plain launch of its own. Noticing this costs the program no time.
"""

from __future__ import annotations

import functools
import gc
import mmap
import weakref
from sys import is_finalizing
from typing import Any, Callable


class Cycle:
    """Once it is in the oldest generation, only a full collection can free it."""

    def __init__(self) -> None:
        self.itself = self


class CollectorWatch:
    """Create this before the modules are loaded."""

    def __init__(self) -> None:
        self.flag = mmap.mmap(-1, 1)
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
            self.flag[0] = 1

    def take_flag(self) -> bool:
        """Returns whether the launch that has just ended was one to notice."""
        was_set, self.flag[0] = bool(self.flag[0]), 0
        return was_set


def replace(function: Callable[..., Any], replacement: Callable[..., Any]) -> None:
    setattr(gc, function.__name__, functools.wraps(function)(replacement))
