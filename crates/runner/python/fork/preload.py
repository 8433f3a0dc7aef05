"""Loads, in the parent, the modules that a plain launch is importing at the same time.

An import cannot be undone, and only making it shows whether it is safe to fork afterwards. So a
forked backup waits while the parent imports. If a module starts a driver or a thread, or loads the
project's code, the parent exits, and the backup takes its place and goes on without that module.
"""

from __future__ import annotations

import _thread
import builtins
import contextlib
import io
import json
import marshal
import os
import stat
import sys
import time
from importlib.machinery import ModuleSpec
from typing import Any, Callable, Dict, Iterator, List, NoReturn, Optional, Tuple

from hand_over import BOOTSTRAP, Side, apply, differences, read
from import_graph import ImportGraph, RequestTracer, with_packages

# A module's name, with the program's changes to its environment and its `sys.path` at the time.
LoggedImport = Tuple[str, Dict[str, Optional[str]], List[str]]

SECONDS_BETWEEN_BACKUPS = 0.5
MAX_TAKEOVERS = 20
HARMLESS_DEVICES = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom")


class ImportLog:
    """Follows what one Python of a plain launch logs, until bench marks the log as complete."""

    def __init__(self, path: str, process: str) -> None:
        self.file, self.process = os.open(path, os.O_RDONLY), process.encode()
        self.path, self.position, self.is_complete = path, 0, False
        self.entries: list[Any] = []

    def get(self, index: int) -> Any:
        """Entry 0 describes the Python, and each other one an import. None is past the end."""
        while index >= len(self.entries) and not self.is_complete:
            data = os.pread(self.file, os.fstat(self.file).st_size, self.position)
            lines = data.split(b"\n")[:-1]
            if not lines:
                time.sleep(0.005)
                # The path is gone if bench has been killed.
                self.is_complete = not os.access(self.path, os.F_OK)
            for line in lines:
                self.position += len(line) + 1
                self.is_complete |= line == b"complete"
                words = line.split(b" ")
                if words[0] == self.process and words[1] in (b"python", b"begin"):
                    self.entries.append(marshal.loads(bytes.fromhex(words[2].decode())))
        return self.entries[index] if index < len(self.entries) else None


class Backup:
    """A forked copy of the parent, which waits to hear whether it has to take over."""

    def __init__(self) -> None:
        self.process, self.pipe, self.made_at = 0, -1, 0.0

    def renew(self) -> dict[str, Any] | None:
        """Returns None in the parent. In a backup that takes over, it returns the last message."""
        self.dismiss()
        receiving, self.pipe = os.pipe()
        self.process, self.made_at = os.fork(), time.monotonic()
        os.close(receiving if self.process else self.pipe)
        if self.process:
            return None
        message: dict[str, Any] = {}
        with open(receiving, "rb") as lines:
            for line in lines:
                message = json.loads(line)
                if "unsafe" in message:
                    break
        if not message:
            os._exit(0)
        self.made_at = 0.0
        return message

    def tell(self, **message: Any) -> None:
        with open(self.pipe, "wb", closefd=False) as pipe:
            pipe.write(json.dumps(message).encode() + b"\n")

    def dismiss(self) -> None:
        if self.process:
            os.kill(self.process, 9)
            os.waitpid(self.process, 0)
            os.close(self.pipe)
        self.process = 0


class Observed:
    """Wraps a function that takes a path. Unlike a function, it never becomes a class's method."""

    def __init__(self, function: Any, on_path: Callable[[Any, object], None]) -> None:
        self.__wrapped__, self.on_path = function, on_path

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if arguments:
            self.on_path(arguments[0], arguments[1] if arguments[1:] else options.get("mode", "r"))
        return self.__wrapped__(*arguments, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__dict__.get("__wrapped__"), name)


class Preloader:
    """Loads the logged modules, and records in `graph` what each needs and depends on."""

    def __init__(self, log: ImportLog, graph: ImportGraph, excluded: list[str]) -> None:
        self.log, self.graph, self.excluded = log, graph, set(excluded)
        self.side = Side(log.get(0)["side"])
        self.backup, self.position = Backup(), 1
        self.load_module = BOOTSTRAP._load_unlocked
        self.expected = dict(os.environ)
        self.changes: dict[str, str | None] = {}
        self.loading: list[str] = []
        self.completed: list[str] = []
        self.answers: dict[tuple[str, str], object] = {}
        self.safe_files: set[str] = set()
        self.is_paused = False
        self.seconds = 0.0

    def to_link(self, text: str) -> str:
        return text.replace(self.side.folder, self.graph.link)

    def run(self) -> None:
        restore = self.start_observing()
        # For an import that proved unsafe, the modules in it that are still worth loading.
        salvaged: dict[int, list[str]] = {}
        takeovers = 0
        while takeovers < MAX_TAKEOVERS and self.log.get(self.position):
            if time.monotonic() > self.backup.made_at + SECONDS_BETWEEN_BACKUPS:
                failure = self.backup.renew()
                if failure:
                    self.excluded.update(failure.get("unsafe", []))
                    salvaged[failure["position"]] = failure.get("safe", [])
                    takeovers += 1
                    continue
            logged = self.log.get(self.position)
            self.backup.tell(position=self.position)
            self.load_logged(logged, salvaged.get(self.position, [logged[0]]))
            self.position += 1
        self.backup.dismiss()
        restore()

    def load_logged(self, logged: LoggedImport, names: list[str]) -> None:
        _, changes, path = logged
        self.changes = {name: it and self.to_link(it) for name, it in changes.items()}
        apply(differences(os.environ, self.expected), os.environ)
        apply(self.changes, os.environ)
        sys.path[:] = path = [*map(self.to_link, path), *self.graph.added_paths]
        before, began = dict(os.environ), time.monotonic()
        self.completed, self.answers = [], {}
        self.safe_files = set(self.open_files())
        for name in names:
            if not self.excluded.intersection(with_packages(name)):
                self.loading = [name]
                try:
                    BOOTSTRAP._find_and_load(name, BOOTSTRAP._gcd_import)
                except BaseException:
                    self.give_up()
                self.check_libraries()
                self.graph.outermost.append(name)
        self.loading = []
        have_triton_hash_itself()
        apply(differences(before, os.environ), self.expected)
        self.graph.set_variables.update(differences(before, os.environ))
        self.graph.added_paths += [it for it in sys.path if it not in path]
        self.seconds += time.monotonic() - began

    def give_up(self) -> NoReturn:
        """Leaves the field to the backup, without the modules that are being loaded."""
        unsafe = self.excluded | set(self.loading)
        needs = {it: {*self.graph.imports[it], *with_packages(it)} for it in self.completed}
        count = 0
        while count < len(unsafe):
            count = len(unsafe)
            unsafe.update([name for name in needs if needs[name] & unsafe])
        safe = [it for it in self.completed if it not in unsafe]
        self.backup.tell(position=self.position, unsafe=sorted(unsafe), safe=safe)
        os._exit(0)

    def load_and_check(self, spec: ModuleSpec) -> Any:
        if self.is_paused or not self.loading:
            return self.load_module(spec)
        importer = self.loading[-1]
        self.graph.imports[importer].add(spec.name)
        self.loading.append(spec.name)
        if spec.has_location:
            self.check_code(str(spec.origin))
        if spec.name in self.excluded:
            self.give_up()
        try:
            module = self.load_module(spec)
            if _thread._count() or self.has_opened_what_cannot_be_shared():
                self.give_up()
        finally:
            self.loading.pop()
        self.graph.changes_before[spec.name] = self.changes
        self.completed.append(spec.name)
        return module

    def check_code(self, path: str) -> None:
        self.is_paused = True
        if self.side.is_project_code(path):
            self.give_up()
        self.is_paused = False
        self.on_path(path)

    def check_libraries(self) -> None:
        """Checks the shared libraries that have been loaded from the side."""
        for path in mapped_files():
            if self.side.holds(path) and ("file", path) not in self.answers:
                self.check_code(path)

    def open_files(self) -> Iterator[str]:
        return (it for it in os.listdir("/proc/self/fd") if os.path.exists("/proc/self/fd/" + it))

    def has_opened_what_cannot_be_shared(self) -> bool:
        """Whether a device such as a GPU, a connection or a file of the side is open."""
        for number in set(os.listdir("/proc/self/fd")) - self.safe_files:
            try:
                mode, path = os.fstat(int(number)).st_mode, os.readlink("/proc/self/fd/" + number)
            except OSError:
                continue
            is_own = self.side.holds(path) or path.startswith(os.path.dirname(self.graph.link))
            if is_own or not (stat.S_ISREG(mode) or path in HARMLESS_DEVICES):
                return True
        return False

    def note(self, kind: str, subject: str) -> None:
        """Records the answer that the module which is being loaded gets to a question."""
        if self.loading and not self.is_paused:
            self.is_paused = True
            try:
                if (kind, subject) not in self.answers:
                    self.answers[kind, subject] = self.graph.answer(kind, subject, self.side)
                self.graph.facts[self.loading[-1]][kind, subject] = self.answers[kind, subject]
            finally:
                self.is_paused = False

    def on_path(self, path: Any, mode: object = "r") -> None:
        if isinstance(path, (str, bytes, os.PathLike)) and not self.is_paused:
            whole = self.to_link(os.path.abspath(os.fsdecode(path)))
            inside = whole[len(self.graph.link) + 1 :]
            if not whole.startswith(self.graph.link):
                self.graph.other_files.update([whole] if "r" in str(mode) else [])
            elif inside.split("/")[0] not in ("home", "tmp"):
                self.note("file", inside)

    def on_request(self, names: list[str]) -> None:
        if self.loading and not self.is_paused:
            self.graph.imports[self.loading[-1]].update(names)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        """Lets this be an import finder, which finds nothing but sees each search."""
        if path is None:
            self.note("module", name)

    def start_observing(self) -> Callable[[], None]:
        """Returns a function that ends it, since a forked launch must run at full speed."""
        preloader, get_folder = self, os.getcwd

        class ObservedArguments(List[str]):
            def __getitem__(self, index: Any) -> Any:
                if index != 0:
                    preloader.note("arguments", "")
                return list.__getitem__(self, index)

            def __iter__(self) -> Iterator[str]:
                preloader.note("arguments", "")
                return list.__iter__(self)

            def __contains__(self, word: object) -> bool:
                return word in list(self)

        def folder_by_link() -> str:
            return self.to_link(get_folder()) if self.loading else get_folder()

        replacements: list[tuple[Any, str, Any]] = [
            (BOOTSTRAP, "_load_unlocked", self.load_and_check),
            (os, "getcwd", folder_by_link),
            (os, "stat", Observed(os.stat, self.on_path)),
            (io, "open", Observed(io.open, self.on_path)),
            (builtins, "open", Observed(open, self.on_path)),
        ]
        originals = [(owner, name, getattr(owner, name)) for owner, name, _ in replacements]
        for owner, name, value in replacements:
            setattr(owner, name, value)
        sys.argv = ObservedArguments(map(self.to_link, self.log.get(0)["sys"]["argv"]))
        sys.meta_path.insert(0, self)
        tracer = RequestTracer(self.on_request)
        tracer.start()

        def restore() -> None:
            self.is_paused = True
            tracer.stop()
            sys.meta_path.remove(self)
            for owner, name, value in originals:
                setattr(owner, name, value)

        return restore


def have_triton_hash_itself() -> None:
    """Triton hashes its own files once in each process, which takes as long as many a benchmark."""
    for name in ["triton.runtime.cache", "triton.compiler.compiler"]:
        with contextlib.suppress(Exception):
            sys.modules[name].triton_key()


def mapped_files() -> set[str]:
    lines = os.fsdecode(read("/proc/self/maps")).splitlines()
    return {line[line.index("/") :] for line in lines if "/" in line}
