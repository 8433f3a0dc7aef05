"""The preloaded parent: a Python that imports a program's slow modules once, and forks its launches.

Its folder is open only to its owner, and holds the socket on which bench sends it one JSON request
a line. It serves one bench and one launch at a time. Modules often note a path in the home folder
as they load, so the parent reaches a side only through the link `side` in its folder, which it
points at each launch's side in turn.
"""

from __future__ import annotations

import array
import contextlib
import ctypes
import json
import marshal
import os
import select
import shutil
import socket
import sys
import threading
import time
from typing import Any, NoReturn, Sequence

import forked_child
import heap_layout
import warm_start
from collector_watch import CollectorWatch
from hand_over import read
from launch_threads import LaunchThreads
from preloaded_modules import PreloadedModules
from quick_exit import QuickExit
from shared_pages import SharedPages

PR_SET_CHILD_SUBREAPER = 36
MAX_FILES = 250


def send(connection: socket.socket, data: bytes, files: Sequence[int] = ()) -> None:
    rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", files))]
    sent = connection.sendmsg([data], rights if files else [])
    if sent < len(data):
        connection.sendall(data[sent:])


def send_sized(connection: socket.socket, data: bytes, files: Sequence[int]) -> None:
    send(connection, len(data).to_bytes(4, "big") + data, files)


def receive_sized(connection: socket.socket) -> tuple[bytes, list[int]]:
    size, rights, _, _ = connection.recvmsg(4, socket.CMSG_SPACE(4 * MAX_FILES))
    files = [number for _, _, data in rights for number in array.array("i", data)]
    length = int.from_bytes(size, "big")
    return connection.recv(length, socket.MSG_WAITALL) if length else b"", files


def close_all(files: Sequence[int]) -> None:
    for file in files:
        os.close(file)


def open_memory_for_bench(connection: socket.socket) -> None:
    """Opens the memory of the launch's threads, as only an ancestor may on many systems."""
    with connection:
        while True:
            try:
                thread = connection.recv(4, socket.MSG_WAITALL)
                if not thread:
                    return
                with open(f"/proc/{int.from_bytes(thread, 'big')}/mem", "r+b", 0) as memory:
                    send(connection, b"\n", [memory.fileno()])
            except ConnectionError:
                return
            except OSError:
                send(connection, b"\n")


def end_all_children() -> tuple[float, int]:
    """Kills what a launch has left, and returns its CPU seconds and its peak memory in KiB."""
    seconds, peak, me = 0.0, 0, str(os.getpid()).encode()
    while True:
        try:
            ended, _, usage = os.wait4(-1, os.WNOHANG)
        except ChildProcessError:
            return seconds, peak
        if ended:
            seconds, peak = seconds + usage.ru_utime + usage.ru_stime, max(peak, usage.ru_maxrss)
            continue
        for process in filter(str.isdigit, os.listdir("/proc")):
            if read(f"/proc/{process}/stat").rpartition(b") ")[2].split()[1:2] == [me]:
                os.kill(int(process), 9)
        time.sleep(0.002)


class Parent:
    def __init__(self, settings: dict[str, Any], at_start: set[str]) -> None:
        self.folder: str = settings["folder"]
        self.listener = socket.socket(fileno=os.dup(0))
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        self.folder_file = os.open(self.folder, os.O_RDONLY)
        # The programs whose forked launches have been found to read as a plain one does.
        self.confirmed: set[str] = set()
        self.is_confirmed = False
        self.expires_at = 0.0
        self.exit = QuickExit(self.folder)
        self.collector = CollectorWatch()
        self.modules = PreloadedModules(settings, at_start)
        self.collector.stop_in_parent()
        self.threads = LaunchThreads()
        self.pages = SharedPages()
        forked_child.call_libc(forked_child.LIBC.prctl, PR_SET_CHILD_SUBREAPER, 1)

    def serve(self) -> dict[str, Any]:
        """Serves benches until its time is up. In a forked child, it returns the Python to become."""
        timeout = None
        while select.select([self.listener], [], [], timeout)[0]:
            with self.listener.accept()[0] as self.bench, self.bench.makefile("rb", 0) as requests:
                self.requests, keep_seconds = requests, None
                try:
                    for request in map(json.loads, iter(requests.readline, b"")):
                        if request["kind"] == "stop":
                            self.end()
                        if request["kind"] == "launch":
                            python = self.launch(request)
                            if python:
                                return python
                        elif request["kind"] == "confirm":
                            self.confirmed.add(request["program"])
                            self.is_confirmed = True
                        else:
                            keep_seconds = request["keep_seconds"]
                            self.exit.begin_command()
                            self.greet()
                except ConnectionError:
                    end_all_children()
            if keep_seconds is not None:
                self.expires_at = time.monotonic() + keep_seconds
            timeout = max(0.0, self.expires_at - time.monotonic())
        self.end()

    def end(self) -> NoReturn:
        shutil.rmtree(self.folder, ignore_errors=True)
        os._exit(0)

    def reply(self, files: Sequence[int] = (), **message: Any) -> None:
        send(self.bench, json.dumps(message).encode() + b"\n", files)

    def greet(self) -> None:
        self.reply(
            modules=len(self.modules.graph.changes_before),
            seconds=self.modules.seconds,
            is_confirmed=self.is_confirmed,
            changed_file=self.modules.changed_file(),
        )

    def launch(self, request: dict[str, Any]) -> dict[str, Any] | None:
        """Forks a child, and lets it run the launch's Python if that asks before the launch ends."""
        self.modules.move_to(request["side"])
        program, is_measured = request["program"], request["is_measured"]
        if not request["is_warm"]:
            # The side is new, and may have other overlays than the one that was checked.
            self.confirmed.discard(program)
        ours, childs = socket.socketpair()
        report = os.open(self.folder + "/report", os.O_CREAT | os.O_TRUNC | os.O_APPEND | os.O_RDWR)
        self.exit.prepare(request)
        child = os.fork()
        if not child:
            ours.close()
            return self.wait_in_child(childs, request, report)
        childs.close()
        os.close(report)
        with ours, socket.socket(socket.AF_UNIX) as listener:
            address = f"/proc/self/fd/{self.folder_file}/launch"
            if os.path.exists(address):
                os.unlink(address)
            listener.bind(address)
            listener.listen()
            opener = self.announce(child, receive_sized(ours)[1])
            outcome = self.run_launch(child, ours, listener, request)
        has_ended_as_usual = self.requests.readline()
        if has_ended_as_usual:
            outcome["teardown"] = self.exit.review(json.loads(has_ended_as_usual)["writes"])
        seconds, peak = end_all_children()
        if not request["times_kernels"] and not outcome.get("refusal"):
            outcome["has_used_threads"], has_started_late = self.threads.review()
            has_copied_late = self.pages.review(is_measured)
            outcome["was_unprepared"] = has_copied_late or (is_measured and has_started_late)
            outcome["depends_on_the_collector"] = self.collector.review(program, is_measured)
        if opener:
            opener.join()
        outcome["cpu_seconds"] = max(0.0, seconds + outcome.get("cpu_seconds", 0))
        outcome["peak_kib"] = max(outcome.get("peak_kib", 0), peak)
        if request["seccomp"] and not outcome.get("refusal") and has_ended_as_usual:
            outcome["doubts"] = self.modules.doubts()
        self.reply(program=program, is_confirmed=program in self.confirmed, **outcome)
        return None

    def announce(self, child: int, filter_files: list[int]) -> threading.Thread | None:
        """Tells bench of the child. For a watched one, it returns the thread that bench will need."""
        if not filter_files:
            self.reply(child=child)
            return None
        ours, benchs = socket.socketpair()
        opener = threading.Thread(target=open_memory_for_bench, args=[ours], daemon=True)
        opener.start()
        with benchs, open(filter_files[0], "rb", 0):
            self.reply([*filter_files, benchs.fileno()], child=child)
        return opener

    def run_launch(
        self, child: int, to_child: socket.socket, listener: socket.socket, request: Any
    ) -> dict[str, Any]:
        files_read = self.modules.files_read if request["seccomp"] else b""
        obstacle = "" if request["times_kernels"] else self.pages.obstacle
        refusal = "starts another Python program, or none"
        while listener in select.select([listener, self.bench], [], [])[0]:
            with listener.accept()[0] as stand_in:
                data, files = receive_sized(stand_in)
                python = marshal.loads(data) if data else {}
                if python and self.modules.are_of_the_program(python):
                    refusal = self.modules.reason_to_refuse(python) or obstacle
                if refusal:
                    close_all(files)
                    continue
                began_to_wait = time.monotonic()
                cpu_to_prepare = receive_sized(to_child)[0]
                wait = time.monotonic() - began_to_wait
                if not cpu_to_prepare:
                    close_all(files)
                    refusal = "had its forked process killed before the program began"
                    break
                send_sized(to_child, data, files)
                listener.close()
                stand_in.send(child.to_bytes(4, "big"))
                with contextlib.suppress(OSError):
                    send_sized(stand_in, files_read, [])
                self.exit.while_the_child_runs()
                _, status, usage = os.wait4(child, 0)
                if self.exit.trial:
                    self.exit.trial.finish(dict(zip(python["files"], files)), python, status == 0)
                close_all(files)
                with contextlib.suppress(OSError):
                    stand_in.send((status + 1).to_bytes(4, "big"))
                seconds = usage.ru_utime + usage.ru_stime - float(cpu_to_prepare)
                return {"cpu_seconds": seconds, "wait_seconds": wait, "peak_kib": usage.ru_maxrss}
        if self.exit.trial:
            self.exit.trial.finish({}, {}, succeeded=False)
        return {"refusal": refusal}

    def wait_in_child(self, parent: socket.socket, request: Any, report: int) -> dict[str, Any]:
        """Waits for the Python whose place this child takes, and prepares to run its program."""
        os.setpgid(0, 0)
        seccomp = request["seccomp"]
        for connection in (self.requests, self.bench, self.listener):
            connection.close()
        os.close(self.folder_file)
        data = b""
        # The parent hangs up if the launch has no use for this child.
        with parent, contextlib.suppress(ConnectionError):
            filter_files = [forked_child.install_filter(seccomp)] if seccomp else []
            send_sized(parent, b"", filter_files)
            close_all(filter_files)
            # The launch's command starts meanwhile.
            if not request["times_kernels"]:
                self.pages.copy_in_child()
                heap_layout.vary_in_child()
                self.collector.start_in_child()
            self.collector.resume_in_child()
            send_sized(parent, str(time.process_time()).encode(), [])
            data, files = receive_sized(parent)
        if not data:
            os._exit(0)
        python: dict[str, Any] = marshal.loads(data)
        forked_child.take_over_files(python["files"], files)
        forked_child.become(python, self.modules.graph)
        if not request["times_kernels"]:
            self.threads.start_in_child()
        if request["is_warm"]:
            warm_start.skip_compile_workers()
        if seccomp:
            positions = self.modules.start_checking(python["side"], report).positions
            # An import that the program may be timing must cost what it does in a plain launch.
            warm_start.cache_bytecode(python["side"], lambda: not positions.clock_readers())
        else:
            os.close(report)
            warm_start.cache_bytecode(python["side"], lambda: False)
        return python


def main(at_start: set[str]) -> None:
    """`at_start` names the modules that any Python here has loaded when its program begins."""
    settings = json.loads(sys.argv[1])
    del sys.path[0]
    # Python has noted that its streams are pipes, as a launch's will be. Nobody reads these ones.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(os.open(settings["folder"] + "/errors", os.O_WRONLY | os.O_CREAT, 0o600), 2)
    os.closerange(3, os.sysconf("SC_OPEN_MAX") if sys.version_info >= (3, 10) else 1024)
    parent = Parent(settings, at_start)
    # Freeing the parent's records would cost each launch time.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(parent))
    python = parent.serve()
    parent.exit.run_in_child(
        lambda: forked_child.run_program(python["program"][0], python["target"])
    )
