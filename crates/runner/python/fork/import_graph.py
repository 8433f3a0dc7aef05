"""Describes what the preloaded modules need, and what their loading has depended on.

The parent fills an `ImportGraph` while it loads them. A side's first forked launch is then held to
it: would this side have loaded the same modules, and would they have found the same things?
"""

from __future__ import annotations

import builtins
import os
import sys
import zlib
from collections import defaultdict
from importlib.util import resolve_name
from typing import Any, Callable, Iterable, Iterator

from hand_over import BOOTSTRAP, Side

# Only this much of each end of a larger file is compared. A library's build id is at its start.
COMPARED_BYTES = 2 << 20


def with_packages(name: str) -> Iterator[str]:
    """Yields a module's name, and those of the packages that it is in."""
    while name:
        yield name
        name = name.rpartition(".")[0]


class ImportGraph:
    def __init__(self, link: str) -> None:
        # Preloaded modules know a side's folder only by this link, which moves from side to side.
        self.link = link
        # For each preloaded module, the changes that the program had made to its environment.
        self.changes_before: dict[str, dict[str, str | None]] = {}
        # The modules that the program itself asked for, in order.
        self.outermost: list[str] = []
        self.imports: dict[str, set[str]] = defaultdict(set)
        # For each module, the answers that it got while it loaded, by kind and subject.
        self.facts: dict[str, dict[tuple[str, str], object]] = defaultdict(dict)
        # The files outside the side that modules have read or looked for.
        self.other_files: set[str] = set()
        # What the modules themselves have added to the environment and to `sys.path`.
        self.set_variables: dict[str, str | None] = {}
        self.added_paths: list[str] = []

    def closure(self, names: Iterable[str], known: set[str]) -> list[str]:
        """Returns all modules that importing `names` loads, without `known` ones, which it extends."""
        found, waiting = [], list(names)
        while waiting:
            for name in with_packages(waiting.pop()):
                if name not in known:
                    known.add(name)
                    found.append(name)
                    waiting += self.imports.get(name, ())
        return found

    def answer(self, kind: str, subject: str, side: Side) -> object:
        """Returns where a `module` is found, what a `file` in the side holds, or the `arguments`."""
        if kind == "file":
            return describe_file(os.path.join(side.folder, subject))
        if kind == "arguments":
            return [it.replace(side.folder, self.link) for it in list.copy(sys.argv)]
        finders = (it for it in list(sys.meta_path) if hasattr(it, "find_spec"))
        spec = next(filter(None, (it.find_spec(subject, None) for it in finders)), None)
        if spec is None or not spec.has_location:
            return spec is not None
        return os.path.realpath(str(spec.origin)).replace(side.folder, self.link)


def describe_file(path: str) -> object:
    if not os.path.isfile(path):
        return os.path.exists(path)
    try:
        with open(path, "rb") as file:
            size, checksum = os.path.getsize(path), zlib.crc32(file.read(COMPARED_BYTES))
            file.seek(max(file.tell(), size - COMPARED_BYTES))
            return size, zlib.crc32(file.read(), checksum)
    except OSError:
        return None


class RequestTracer:
    """Tells `on_request` of the modules that each import asks for, even if they are loaded."""

    def __init__(self, on_request: Callable[[list[str]], None]) -> None:
        self.on_request = on_request
        self.statement, self.function = builtins.__import__, BOOTSTRAP._gcd_import
        self.is_on = False

    def start(self) -> None:
        self.is_on = True
        builtins.__import__, BOOTSTRAP._gcd_import = self.trace_statement, self.trace_function

    def stop(self) -> None:
        self.is_on = False
        builtins.__import__, BOOTSTRAP._gcd_import = self.statement, self.function

    def report(self, name: str, package: Any, level: int, members: Any) -> None:
        try:
            name = resolve_name("." * level + name, package).rstrip(".")
            names = [name, *(f"{name}.{it}" for it in members or ())]
        except (ImportError, ValueError, TypeError, AttributeError):
            return
        if self.is_on:
            self.on_request(names)

    def trace_statement(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        self.report(name, level and globals and globals.get("__package__"), level, fromlist)
        return self.statement(name, globals, locals, fromlist, level)

    def trace_function(self, name: str, package: Any = None, level: int = 0) -> Any:
        self.report(name, package, level, ())
        return self.function(name, package, level)
