"""Describes a launch's Python, and hands its command over to the preloaded parent.

This Python then only stands in for the forked process until that ends. Whatever started Python,
such as a script or `uv run`, therefore runs as usual. `start.py` says what this file may import.
"""

from __future__ import annotations

import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

BOOTSTRAP: Any = sys.modules["_frozen_importlib"]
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


def show_to_the_watch(paths: list[bytes]) -> None:
    """Opens the files that the parent has read for this launch, so that bench sees them being used."""
    for path in paths:
        try:
            os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
        except OSError:
            pass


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
        size_of_list = receive_number()
        if size_of_list:
            show_to_the_watch(connection.recv(size_of_list, socket.MSG_WAITALL).split(b"\0"))
        # The parent adds one, so that its death does not look like success.
        status = receive_number() - 1
        if status >= 0 and os.WIFEXITED(status):
            os._exit(os.WEXITSTATUS(status))
        if status >= 0 and os.WTERMSIG(status) != signal.SIGKILL:
            signal.signal(os.WTERMSIG(status), signal.SIG_DFL)
            os.kill(os.getpid(), os.WTERMSIG(status))
    finally:
        os.kill(os.getpid(), signal.SIGKILL)
