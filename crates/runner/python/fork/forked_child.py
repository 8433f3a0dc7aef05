"""Turns a process that the parent has forked into the Python that a launch has just started."""

from __future__ import annotations

import ctypes
import fcntl
import importlib
import os
import runpy
import site
import sys
import traceback
from importlib.machinery import SourceFileLoader
from typing import Any

from hand_over import apply, read
from import_graph import ImportGraph

PR_SET_NO_NEW_PRIVS = 38
SECCOMP_SET_MODE_FILTER = 1
LIBC = ctypes.CDLL(None, use_errno=True)


def call_libc(function: Any, *numbers: int) -> int:
    result: int = function(*map(ctypes.c_long, [*numbers, 0, 0, 0, 0][:5]))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def install_filter(seccomp: dict[str, Any]) -> int:
    """Installs bench's seccomp filter, and returns the file from which its calls are read."""
    program = ctypes.create_string_buffer(bytes.fromhex(seccomp["program"]))
    header = (ctypes.c_ulong * 2)(len(program) // 8, ctypes.addressof(program))
    call_libc(LIBC.prctl, PR_SET_NO_NEW_PRIVS, 1)
    arguments = SECCOMP_SET_MODE_FILTER, seccomp["flags"], ctypes.addressof(header)
    return call_libc(LIBC.syscall, seccomp["call"], *arguments)


def take_over_files(numbers: list[int], received: list[int]) -> None:
    """Gives each received file the number that it has in the launch's own Python."""
    moved = [fcntl.fcntl(it, fcntl.F_DUPFD_CLOEXEC, max(numbers) + 1) for it in received]
    for file in received:
        os.close(file)
    for number, file in zip(numbers, moved):
        if number < 3 or not os.path.exists(f"/proc/self/fd/{number}"):
            os.dup2(file, number)
        os.close(file)
    stdout: Any = sys.__stdout__
    stdout.reconfigure(line_buffering=os.isatty(1) and not stdout.write_through)


def become(python: dict[str, Any], graph: ImportGraph) -> None:
    """Takes on the state of the Python that `hand_over` has described, and finishes its start."""
    os.chdir(python["folder"])
    os.umask(python["umask"])
    os.sched_setaffinity(0, python["cpus"])
    os.environ.clear()
    os.environ.update(python["environment"])
    # A module may have kept the list itself.
    sys.argv[:] = python["sys"]["argv"]
    for name, value in python["sys"].items():
        setattr(sys, name, value)
    forking = os.environ.pop("SIDE_FORKING")
    sys.path_importer_cache.clear()
    importlib.invalidate_caches()
    # This reads the side's .pth files, and imports its own copy of bench's import hook.
    site.PREFIXES[:] = [sys.base_prefix, sys.base_exec_prefix]
    site.main()
    os.environ["SIDE_FORKING"] = forking
    side, changes = python["side"], graph.set_variables.items()
    apply({name: it and it.replace(graph.link, side) for name, it in changes}, os.environ)
    sys.path += [it.replace(graph.link, side) for it in graph.added_paths]
    kind, target = python["program"][0], python["target"]
    if not getattr(sys.flags, "safe_path", False):
        script_folder = os.path.dirname(os.path.realpath(target))
        sys.path.insert(0, {"-m": os.getcwd(), "-c": "", "script": script_folder}[kind])
    seed_afresh()


def seed_afresh() -> None:
    """Seeds the generators that seed themselves on import. The module `random` does so by itself."""
    numpy, torch = sys.modules.get("numpy.random"), sys.modules.get("torch")
    if hasattr(numpy, "mtrand") and numpy:
        numpy.seed()
    if hasattr(torch, "default_generator") and torch:
        torch.default_generator.seed()


def run_program(kind: str, target: str) -> None:
    """Runs a script, a module or a command as `__main__`, the way that Python does."""
    main = sys.modules["__main__"].__dict__
    try:
        if kind == "-m":
            getattr(runpy, "_run_module_as_main")(target)
        elif kind == "-c":
            exec(compile(target, "<string>", "exec", dont_inherit=True), main)
        else:
            path = os.path.join(os.getcwd(), target) if sys.version_info >= (3, 9) else target
            loader = SourceFileLoader("__main__", path)
            main.update(__file__=path, __cached__=None, __loader__=loader)
            exec(compile(read(path), path, "exec", dont_inherit=True), main)
    except Exception:
        traceback.print_exc()
        sys.exit(1)
