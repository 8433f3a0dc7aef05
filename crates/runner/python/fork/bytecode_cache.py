"""Keeps compiled modules for a Python that keeps none itself. `start.py` says what it may import."""

from __future__ import annotations

import marshal
import os
import sys
import time

from hand_over import Side, read

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

SOURCE_LOADER: Any = sys.modules["_frozen_importlib_external"].SourceFileLoader


class BytecodeCache:
    """Keeps compiled modules in `folder`.

    An entry is named by its module's path and source, so it cannot go stale. It is used only for a
    path that `covers` accepts, and a new one is made only while `may_add`.
    """

    def __init__(
        self, folder: str, covers: Callable[[str], bool], may_add: Callable[[], bool]
    ) -> None:
        self.folder = f"{folder}/{sys.implementation.cache_tag}-{sys.flags.optimize}"
        self.covers, self.may_add = covers, may_add
        self.compile_source = SOURCE_LOADER.source_to_code
        self.clock = time.monotonic
        # How long the modules that were found here had taken to compile.
        self.saved_seconds = 0.0

    def start(self) -> None:
        def source_to_code(loader: Any, source: Any, path: Any, *more: Any, **options: Any) -> Any:
            is_usual = type(loader) is SOURCE_LOADER and type(source) is bytes and not options
            if is_usual and self.covers(os.fsdecode(path)):
                return self.find_or_compile(loader, source, path, *more)
            return self.compile_source(loader, source, path, *more, **options)

        SOURCE_LOADER.source_to_code = source_to_code

    def stop(self) -> None:
        SOURCE_LOADER.source_to_code = self.compile_source

    def find_or_compile(self, loader: Any, source: bytes, path: Any, *more: Any) -> Any:
        key = sys.modules["_imp"].source_hash(0, os.fsencode(path) + source)
        entry = f"{self.folder}/{key.hex()}"
        try:
            seconds, code = marshal.loads(read(entry))
            self.saved_seconds += seconds
            return code
        except (EOFError, TypeError, ValueError):
            pass
        began = self.clock()
        code = self.compile_source(loader, source, path, *more)
        if self.may_add():
            self.save(entry, marshal.dumps((self.clock() - began, code)))
        return code

    def save(self, entry: str, content: bytes) -> None:
        try:
            os.makedirs(self.folder, exist_ok=True)
            with open(f"{entry}.{os.getpid()}", "wb") as file:
                file.write(content)
            os.replace(file.name, entry)
        except OSError:
            pass


def share_bytecode(folder: str, side: Side) -> BytecodeCache:
    """Starts using bench's own cache, for the modules outside `side` that Python would compile again."""

    def covers(path: str) -> bool:
        is_kept = not sys.dont_write_bytecode and os.access(os.path.dirname(path), os.W_OK)
        return bool(folder) and not is_kept and not side.holds(os.path.realpath(path))

    cache = BytecodeCache(folder, covers, lambda: True)
    cache.start()
    return cache
