"""Holds what the parent has loaded, and judges which launches may be forked from that."""

from __future__ import annotations

import json
import os
import shutil
import sys
import unicodedata  # noqa: F401  The compiler imports this, but only where it finds no bytecode.
from typing import Any

from bytecode_cache import share_bytecode
from hand_over import Side, process_settings, read
from import_graph import ImportGraph
from preload import ImportLog, Preloader, mapped_files
from side_check import SideCheck, globals_of, read_findings

OWN_MODULES = [it[:-3] for it in os.listdir(os.path.dirname(__file__)) if it.endswith(".py")]


def stamp(path: str) -> object:
    """The time of the last change of status also shows an edit that has kept the size and the date."""
    try:
        found = os.stat(path)
        return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
    except OSError:
        return None


def is_or_may_become_a_file(path: str) -> bool:
    return not path.startswith(("/proc/", "/sys/", "/dev/")) and not os.path.isdir(path)


class PreloadedModules:
    def __init__(self, settings: dict[str, Any], at_start: set[str]) -> None:
        """Loads the modules of the Python that `settings` names, as its log tells of them."""
        self.folder: str = settings["folder"]
        self.ignored_variables = set(settings["ignored_variables"])
        self.at_start = at_start - {"sitecustomize"}
        self.graph = ImportGraph(self.folder + "/side")
        self.process_settings = process_settings()
        # What was amiss in a forked launch of the side that the modules were learnt from.
        self.usual_findings: dict[str, list[object]] | None = None

        log = ImportLog(settings["log"], settings["process"])
        self.learnt_from = log.get(0)
        self.interpreter = os.path.realpath(sys.executable)
        side = Side(self.learnt_from["side"])
        os.chdir(self.learnt_from["folder"])
        for name in set(sys.modules) - at_start - set(OWN_MODULES):
            if "." not in name:
                self.graph.facts[name]["module", name] = self.graph.answer("module", name, side)
        for name in OWN_MODULES:
            del sys.modules[name]
        preloader = Preloader(log, self.graph, settings["excluded"])
        bytecode = share_bytecode(settings["bytecode"], side)
        preloader.run()
        bytecode.stop()
        os.close(log.file)
        self.seconds = preloader.seconds + bytecode.saved_seconds
        self.forget(side)
        os.chdir("/")
        libraries = [it for it in mapped_files() if not side.holds(it) and ".so" in it]
        files = (globals_of(it).get("__file__") for it in list(sys.modules))
        paths = {it for it in [*files, *self.learnt_from["sys"]["path"]] if isinstance(it, str)}
        paths.update(it for it in self.graph.other_files if is_or_may_become_a_file(it))
        paths = {it for it in paths if not side.holds(it) and not it.startswith(self.folder)}
        self.stamps = {it: stamp(it) for it in [*paths, *libraries, self.interpreter]}
        files = (globals_of(it).get("__file__") for it in self.graph.changes_before)
        # The files that a plain launch would have read for itself, separated by zero bytes.
        self.files_read = b"\0".join(
            os.fsencode(it) for it in [*files, *libraries] if isinstance(it, str)
        )

    def forget(self, side: Side) -> None:
        """Drops the import hooks that this Python took from the side as it started."""
        files = {it: getattr(sys.modules.get(it), "__file__", None) for it in self.at_start}
        own = {name for name, file in files.items() if file and side.holds(os.path.realpath(file))}
        own.add("sitecustomize")
        all_hooks: list[list[Any]] = [sys.meta_path, sys.path_hooks]
        for hooks in all_hooks:
            hooks[:] = [it for it in hooks if getattr(it, "__module__", "") not in own]
        for name in own:
            sys.modules.pop(name, None)

    def changed_file(self) -> str | None:
        """Returns a file or folder of the packages that is no longer as it was loaded."""
        return next((it for it in self.stamps if stamp(it) != self.stamps[it]), None)

    def move_to(self, side: str) -> None:
        """Points the link at `side`, and gives that the files which the modules made on import."""
        os.unlink(self.graph.link)
        os.symlink(side, self.graph.link)
        for name in ["home", "tmp"]:
            for folder, _, files in os.walk(f"{self.folder}/own/{name}"):
                in_side = side + folder[len(self.folder + "/own") :]
                try:
                    os.makedirs(in_side, exist_ok=True)
                    for file in files:
                        if not os.path.lexists(f"{in_side}/{file}"):
                            shutil.copy2(f"{folder}/{file}", in_side, follow_symlinks=False)
                except OSError:
                    pass

    def by_link(self, python: dict[str, Any], key: str) -> Any:
        """Returns a part of a Python's description, with the link in place of its side."""
        return json.loads(
            json.dumps(python[key]).replace(json.dumps(python["side"])[1:-1], "<side>")
        )

    def wanted(self, key: str) -> Any:
        return self.by_link(self.learnt_from, key)

    def are_of_the_program(self, python: dict[str, Any]) -> bool:
        return bool(self.by_link(python, "program") == self.wanted("program"))

    def reason_to_refuse(self, python: dict[str, Any]) -> str:
        """Says how a launch's Python is unlike this one, if it is."""
        variables = self.by_link(python, "environment").items() ^ self.wanted("environment").items()
        names = {name for name, _ in variables} - self.ignored_variables
        if names:
            return f"has another {min(names)} in its environment"
        is_same = os.path.realpath(python["interpreter"][0]) == self.interpreter
        if not is_same or self.by_link(python, "interpreter") != self.wanted("interpreter"):
            return "starts another Python, or gives it other options"
        if python["settings"] != self.process_settings:
            return "starts Python with other limits or priorities than bench has"
        return ""

    def doubts(self) -> list[tuple[str, object]]:
        """Returns the modules that the latest launch should not have got preloaded, each with why.

        Those that the program itself asked for come first.
        """
        found = read_findings(read(self.folder + "/report"), self.graph)
        if self.usual_findings is None:
            self.usual_findings = {it: found[it] for it in found if it in self.graph.changes_before}
        doubts = []
        for name, amiss in found.items():
            usual = self.usual_findings.get(name, [])
            if amiss != usual:
                reasons = (it for it in amiss if isinstance(it, str) and it not in usual)
                doubts.append((name, next(reasons, amiss[0])))
        outermost = set(self.graph.outermost)
        return sorted(doubts, key=lambda it: it[0] not in outermost)

    def start_checking(self, side: str, report: int) -> SideCheck:
        """Has a forked child report to a file how its use of the modules differs."""
        check = SideCheck(self.graph, Side(side), report, self.at_start)
        check.start()
        return check
