"""Tells at which point of a program an import is made, in terms that an unrelated edit leaves alone.

A preloaded module costs nothing to import. If only one side imports it while its timer runs, that
side would look quicker than it is. So both must import each module from the same functions, and
after reading their clocks in as many places.
"""

from __future__ import annotations

import os
import sys
import time
from types import FrameType
from typing import Any

from hand_over import Side

CLOCKS = ["monotonic", "perf_counter", "process_time", "thread_time", "time"]
OWN_FOLDER = os.path.dirname(__file__)


class Clock:
    """Wraps a function that reads a clock. Unlike a function, it never becomes a class's method."""

    def __init__(self, function: Any, readers: set[tuple[str, int]]) -> None:
        self.__wrapped__, self.readers = function, readers
        # A harness may pass its timer on by name, as pytest-benchmark does.
        self.__name__ = self.__qualname__ = function.__name__
        self.__module__ = "time"

    def __reduce__(self) -> str:
        return str(self.__name__)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        caller = sys._getframe(1)
        self.readers.add((caller.f_code.co_filename, caller.f_lineno))
        return self.__wrapped__(*arguments, **options)


class ImportPositions:
    def __init__(self, side: Side) -> None:
        self.side = side
        self.is_project_file: dict[str, bool] = {}
        # The lines that have read a clock so far.
        self.readers: set[tuple[str, int]] = set()
        for name in CLOCKS + [it + "_ns" for it in CLOCKS]:
            setattr(time, name, Clock(getattr(time, name), self.readers))
        event = getattr(sys.modules.get("torch.cuda"), "Event", None)
        if event:
            self.watch_cuda_events(event)

    def watch_cuda_events(self, event: Any) -> None:
        record = event.record

        def note_and_record(*arguments: Any, **options: Any) -> Any:
            caller = sys._getframe(1)
            self.readers.add((caller.f_code.co_filename, caller.f_lineno))
            return record(*arguments, **options)

        event.record = note_and_record

    def is_the_projects(self, file: str) -> bool:
        if file not in self.is_project_file:
            self.is_project_file[file] = file == "<string>" or (
                not file.startswith("<") and self.side.is_project_code(file)
            )
        return self.is_project_file[file]

    def clock_readers(self) -> int:
        """Returns how many lines of the project have read a clock so far."""
        return sum(self.is_the_projects(file) for file, _ in list(self.readers))

    def current(self) -> list[object]:
        """Describes the import that is being made. It is empty for one at the top of the program."""
        position: list[object] = []
        frame: FrameType | None = sys._getframe()
        while frame:
            file, function = frame.f_code.co_filename, frame.f_code.co_name
            is_machinery = file.startswith((OWN_FOLDER, "<frozen")) or "importlib" in file
            if function != "<module>" and not is_machinery:
                # A harness calls the same function to warm up and to measure, from different lines.
                position.append(function if self.is_the_projects(file) else frame.f_lineno)
            frame = frame.f_back
        clock_readers = self.clock_readers()
        return [*position, f"{clock_readers} clocks"] if clock_readers else position
