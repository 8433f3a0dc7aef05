"""Runs at the start of each Python of a launch, while bench may fork launches.

If a preloaded parent is waiting, this Python hands its command over to it, and only stands in for
the forked process until that ends. Whatever started Python, such as a script or `uv run`, therefore
runs as usual. Otherwise this logs the program's imports, from which a parent learns what to load.

The program starts after this, and may have modules named like the standard library's. So this file
imports only those that are built in or loaded already.
"""

from __future__ import annotations

import marshal
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from importlib.machinery import ModuleSpec
    from typing import Any

BOOTSTRAP: Any = sys.modules["_frozen_importlib"]
SOURCE_LOADER: Any = sys.modules["_frozen_importlib_external"].SourceFileLoader
STANDARD_LOADERS = ("SourceFileLoader", "SourcelessFileLoader", "ExtensionFileLoader")
PASSED_ON_SIGNALS = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2")


def read(path: str, limit: int = -1) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(limit)
    except OSError:
        return b""


def differences(before: Mapping[str, str], after: Mapping[str, str]) -> dict[str, str | None]:
    """Returns the variables that have changed, with None for those that are gone."""
    return {it: after.get(it) for it in {*before, *after} if before.get(it) != after.get(it)}


def apply(changes: Mapping[str, str | None], variables: Any) -> None:
    for name, value in changes.items():
        if value is None:
            variables.pop(name, None)
        else:
            variables[name] = value


class Side:
    """A side's folder, which can tell the project's code from the packages installed beside it."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.project_names: dict[str, set[str]] = {}

    def holds(self, real_path: str) -> bool:
        return (real_path + "/").startswith(self.folder + "/")

    def spell(self, path: str) -> str:
        """Spells a path that leads into the side, as through its build's path, by this folder."""
        real = os.path.realpath(path)
        return real if self.holds(real) else path

    def is_project_code(self, path: str) -> bool:
        real = os.path.realpath(path)
        site, separator, inside = real.rpartition("/site-packages/")
        if not separator or not self.holds(real):
            return self.holds(real)
        if site not in self.project_names:
            self.project_names[site] = installed_from_disk(site + separator)
        return inside.split("/")[0] in self.project_names[site]


def installed_from_disk(site: str) -> set[str]:
    """Returns the entries of a site folder that came from a local project, and not from an index."""
    records = (site + it for it in os.listdir(site) if it.endswith(".dist-info"))
    local = (it for it in records if b'"file:' in read(it + "/direct_url.json"))
    lines = (line for it in local for line in os.fsdecode(read(it + "/RECORD")).splitlines())
    return {line.split(",")[0].split("/")[0] for line in lines}


class BytecodeCache:
    """Keeps compiled modules in `folder`, for a Python that keeps none itself.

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


def process_settings() -> list[object]:
    """Returns what programs such as `nice` and `numactl` set, and a forked process would lack."""
    memory_policy = read("/proc/self/numa_maps", 64).split()[1:2]
    files = [read("/proc/self/" + it) for it in ["limits", "personality", "cgroup"]]
    priority = os.getpriority(os.PRIO_PROCESS, 0), os.sched_getscheduler(0)
    namespaces = [os.readlink("/proc/self/ns/" + it) for it in ["mnt", "net", "pid"]]
    return [memory_policy, files, priority, namespaces, os.geteuid()]


def describe_this_python(side: Side) -> dict[str, Any] | None:
    """Returns how this Python was started, or None if a forked process could not do the same."""
    words = [os.fsdecode(it) for it in read("/proc/self/cmdline").split(b"\0")[:-1]]
    kind = sys.argv[0] if sys.argv[0] in ("-m", "-c") else "script"
    at = len(words) - len(sys.argv)
    if at < 1 or words[at + 1 :] != sys.argv[1:]:
        return None
    options, target = words[1:at], words[at]
    if kind == "script":
        if not os.path.isfile(target) or read(target, 2) == b"PK" or target.endswith(".pyc"):
            return None
    elif options and options[-1].startswith("-") and options[-1].endswith(kind[1]):
        # The letter may end a group, as in `-um`.
        options[-1:] = [options[-1][:-1]] if options[-1] != kind else []
    else:
        return None
    folder, name = os.path.split(sys.executable)
    umask = os.umask(0)
    os.umask(umask)
    return {
        "side": side.folder,
        "interpreter": [os.path.join(side.spell(folder), name), *options],
        "program": [kind, side.spell(target) if kind == "script" else target],
        "target": target,
        "environment": dict(os.environ),
        "folder": os.getcwd(),
        "cpus": os.sched_getaffinity(0),
        "umask": umask,
        "settings": process_settings(),
        "sys": {
            it: getattr(sys, it)
            for it in ["argv", "orig_argv", "path", "executable", "prefix", "exec_prefix"]
            if hasattr(sys, it)
        },
    }


def inheritable_files() -> list[int]:
    numbers = []
    for number in map(int, os.listdir("/proc/self/fd")):
        try:
            numbers += [number] if os.get_inheritable(number) else []
        except OSError:
            pass
    return numbers


def hand_over(python: dict[str, Any], address: str) -> None:
    """Has the parent run this Python's command, and exits as that does. Returns if it declines."""
    socket, signal = __import__("_socket"), __import__("_signal")
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
    files = inheritable_files()
    request = marshal.dumps({**python, "files": files})
    numbers = b"".join(it.to_bytes(4, sys.byteorder) for it in files)

    def receive_number() -> int:
        return int.from_bytes(connection.recv(4, socket.MSG_WAITALL), "big")

    try:
        connection.connect(address)
        size = len(request).to_bytes(4, "big")
        connection.sendmsg([size], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, numbers)])
        connection.sendall(request)
        child = receive_number()
    except OSError:
        child = 0
    if not child:
        connection.close()
        return
    for name in PASSED_ON_SIGNALS:
        signal.signal(getattr(signal, name), lambda number, _: os.kill(child, number))
    try:
        # The parent adds one, so that its death does not look like success.
        status = receive_number() - 1
        if status >= 0 and os.WIFEXITED(status):
            os._exit(os.WEXITSTATUS(status))
        if status >= 0 and os.WTERMSIG(status) != signal.SIGKILL:
            signal.signal(os.WTERMSIG(status), signal.SIG_DFL)
            os.kill(os.getpid(), os.WTERMSIG(status))
    finally:
        os.kill(os.getpid(), signal.SIGKILL)


class ImportLogger:
    """Logs each outermost import of a module that is not the project's, as it begins and ends."""

    def __init__(self, path: str, side: Side, bytecode: BytecodeCache) -> None:
        self.path, self.side, self.bytecode = path, side, bytecode
        self.load = BOOTSTRAP._load_unlocked
        self.current_thread = sys.modules["_thread"].get_ident
        self.main_thread = self.current_thread()
        self.is_inside_an_import = False
        # The environment as it would be if only other projects' modules had changed it.
        self.expected = dict(os.environ)

    def write(self, kind: str, *fields: bytes) -> None:
        line = " ".join([str(os.getpid()), kind, *(it.hex() for it in fields)]) + "\n"
        try:
            with open(self.path, "ab", buffering=0) as log:
                log.write(line.encode())
        except OSError:
            pass

    def start(self, python: dict[str, Any]) -> None:
        self.write("python", marshal.dumps(python))
        # Without a locale, Python turns this mode on, and then sets a variable that would prevent it.
        utf8_mode = b"PYTHONUTF8=%d" % sys.flags.utf8_mode
        self.write("environment", *(b"=".join(it) for it in os.environb.items()), utf8_mode)
        self.write("interpreter", *map(os.fsencode, python["interpreter"]))
        BOOTSTRAP._load_unlocked = self.load_and_log

    def load_and_log(self, spec: ModuleSpec) -> Any:
        if self.current_thread() != self.main_thread or not spec.has_location:
            return self.load(spec)
        is_others = type(spec.loader).__name__ in STANDARD_LOADERS
        is_others = is_others and not self.side.is_project_code(str(spec.origin))
        was_inside, self.is_inside_an_import = self.is_inside_an_import, is_others
        try:
            return self.load_outermost(spec) if is_others and not was_inside else self.load(spec)
        finally:
            self.is_inside_an_import = was_inside

    def now(self) -> float:
        """Counts the time that the bytecode has saved too, since a plain launch would spend it."""
        return time.monotonic() + self.bytecode.saved_seconds

    def load_outermost(self, spec: ModuleSpec) -> Any:
        before, began = dict(os.environ), self.now()
        path = [self.side.spell(it) for it in sys.path if isinstance(it, str)]
        self.write("begin", marshal.dumps((spec.name, differences(self.expected, before), path)))
        try:
            return self.load(spec)
        finally:
            apply(differences(before, os.environ), self.expected)
            self.write("end", str(self.now() - began).encode())


def start(side_folder: str, log: str, address: str, bytecode: str) -> None:
    """An empty argument means that bench wants no log, has no parent, or offers no bytecode."""
    side = Side(side_folder)
    python = describe_this_python(side)
    if python and address:
        hand_over(python, address)
    elif python:
        cache = share_bytecode(bytecode, side)
        if log:
            ImportLogger(log, side, cache).start(python)
