"""Spares forked launches the teardown at the end of their exit, once that is known to do nothing.

With PyTorch, taking the modules and libraries apart takes longer than many a benchmark. But any
object may do something as it goes, such as write a file or print an error. So a side's watched
launch makes the whole exit, as a trial. Only if that has no effect do the side's launches end once
their exit handlers have run. The destructors of the parent's C libraries come last, and are judged
separately, since some only remove a file of their own.

One launch cannot show what a later one would print. So nothing is left out if the recipe goes by
the absence of a line, or if the trial has loaded a class of the project with a `__del__`.

Kernel times depend on nothing that a teardown prints. For them, once the parent's modules have passed
a whole trial, a new side's trial has a light teardown.
"""

from __future__ import annotations

import atexit
import sys
from stat import S_IFREG
from typing import Any, Callable

from exit_trial import EVERYTHING, LIBC, NOTHING, ExitTrial, open_for_writing
from light_teardown import LightTeardown

HAS_ON_EXIT = hasattr(LIBC, "on_exit")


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


class QuickExit:
    """Learns in the parent which launches may end quickly, and has a forked child do so."""

    def __init__(self, folder: str) -> None:
        """Call this before any module is preloaded, so that their exit handlers run before ours."""
        self.folder = folder
        # What each trial has shown, by the program and whether its caches were warm.
        self.trials: dict[tuple[str, bool], int] = {}
        # The most that any side of the present command needs, since all must end alike.
        self.needed = NOTHING
        self.launch = ("", False)
        self.trial: ExitTrial | None = None
        self.is_quick = False
        self.light = LightTeardown()
        self.times_kernels = False
        self.at_teardown: Callable[[], None] | None = None
        atexit.register(self.after_the_exit_handlers)

    def begin_command(self) -> None:
        self.needed = NOTHING

    def prepare(self, request: dict[str, Any]) -> None:
        """Call this before forking. A launch with cold caches may do more as it exits, never less."""
        self.launch = (request["program"], request["is_warm"])
        shown = self.trials.get(self.launch, self.trials.get((request["program"], False)))
        if shown is None and request["only_steers"] and self.trials:
            shown = NOTHING
        least = EVERYTHING if request["needs_every_line"] else shown or NOTHING
        self.needed = max(self.needed, least)
        self.is_quick = shown is not None and self.needed < EVERYTHING
        is_due = request["seccomp"] and shown is None and self.needed < EVERYTHING
        self.trial = ExitTrial(self.folder) if is_due else None
        self.times_kernels = request["times_kernels"]

    def while_the_child_runs(self) -> None:
        """Uses the parent's wait for a trial, which is not measured, to prepare later ones."""
        if self.trial and self.times_kernels:
            self.light.prepare_in_parent()

    def review(self, writes: list[tuple[float, str]]) -> str:
        """Judges a launch's trial, if it was one. Returns what its teardown does that is needed."""
        if not self.trial or not self.trial.has_succeeded:
            return ""
        shown, effect = self.trial.judge(writes)
        self.trials[self.launch], self.needed = shown, max(self.needed, shown)
        return effect

    def run_in_child(self, program: Callable[[], None]) -> None:
        files_at_start, trial = open_for_writing(S_IFREG), self.trial
        have_all_passed = max(self.trials.values(), default=EVERYTHING) < EVERYTHING
        self.light.after_fork(is_wanted=bool(trial) and have_all_passed)
        if trial and HAS_ON_EXIT:
            trial.time_the_destructors()
        if self.is_quick and HAS_ON_EXIT and self.needed == NOTHING:
            # Handlers run in reverse order, so these two take the place of all the parent's.
            LIBC.on_exit(LIBC["_exit"], None)
            LIBC["__cxa_atexit"](LIBC.fflush, None, None)
        try:
            program()
        except SystemExit as end:
            if end.code not in (None, 0):
                raise

        def at_teardown() -> None:
            if not open_for_writing(S_IFREG) <= files_at_start:
                self.light.cancel()
            elif trial:
                trial.begin_in_child(self.light.objects_to_finalise())
            else:
                LIBC.exit(0)

        self.at_teardown = at_teardown if trial or self.is_quick else None

    def after_the_exit_handlers(self) -> None:
        if self.at_teardown and sys.stderr:
            sys.stderr = StderrThatActs(self.at_teardown)
        else:
            self.light.cancel()
