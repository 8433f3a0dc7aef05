"""Holds a side's first forked launch to what the parent's modules were loaded under.

A preloaded module does not run again, so it cannot notice that this side would not have imported
it, has set a variable first, or has a file that it looks for. This finds such cases as the program
asks for each module. It slows imports down, and so never runs in a measured launch.
"""

from __future__ import annotations

import atexit
import json
import os
import sys
from typing import Iterator, Mapping

from hand_over import Side, differences
from import_graph import ImportGraph, RequestTracer
from import_position import ImportPositions

NOT_IMPORTED = "does not import it"


class SideCheck:
    """Appends a line to the file `report` for each module that is used, with what is amiss."""

    def __init__(self, graph: ImportGraph, side: Side, report: int, at_start: set[str]) -> None:
        self.graph, self.side, self.report = graph, side, report
        self.used = set(at_start)
        self.environment = dict(os.environ)
        self.is_checking = False
        self.positions = ImportPositions(side)
        self.first_surroundings = self.surroundings()
        self.hidden: dict[str, object] = {}
        self.hide_lazy_submodules()
        # Any module may be altered before it is imported, since a lazy package can lead to it unseen.
        self.namespaces = {name: dict(globals_of(name)) for name in list(sys.modules)}

    def start(self) -> None:
        RequestTracer(self.on_request).start()
        # These copies would keep the modules' objects from being finalised in their turn.
        atexit.register(self.namespaces.clear)

    def on_request(self, names: list[str]) -> None:
        if self.is_checking or self.used.issuperset(names):
            return
        self.is_checking = True
        try:
            new = [it for it in self.graph.closure(names, self.used) if it in self.namespaces]
            if new:
                self.check(new)
        finally:
            self.is_checking = False

    def check(self, new: list[str]) -> None:
        link, answers = self.graph.link, {}
        changes = differences(self.environment, os.environ).items()
        changed = {name: it and it.replace(self.side.folder, link) for name, it in changes}
        position, surroundings = self.positions.current(), self.surroundings()
        # The program has had the chance to alter the modules that it got earlier.
        earlier = {it for name in new for it in self.graph.imports.get(name, ())} - set(new)
        altered = {it: sorted(self.alterations(it)) for it in earlier & self.namespaces.keys()}
        found = {}
        for name in new:
            amiss: list[object] = []
            facts = self.graph.facts.get(name, {})
            for question, expected in facts.items():
                if question not in answers:
                    answers[question] = self.graph.answer(*question, self.side)
                if answers[question] != expected:
                    what = f"`{question[1]}`" if question[1] else "arguments"
                    amiss += [f"differs in {what}, which it looks at", answers[question]]
            if name in self.graph.changes_before:
                expected = self.graph.changes_before[name]
                if changed != expected:
                    variable = min(it for it, _ in changed.items() ^ expected.items())
                    amiss += [
                        f"has another {variable} by then",
                        hash(repr(sorted(changed.items()))),
                    ]
                for other in sorted(self.graph.imports.get(name, set()) & altered.keys()):
                    if altered[other]:
                        amiss += [f"alters `{other}` first", hash(repr(altered[other]))]
                if surroundings != self.first_surroundings:
                    amiss += ["changes its CPUs or its folder first", surroundings]
                if position:
                    amiss += ["imports it at another point, where it may be timed", position]
            if name in self.hidden:
                package, _, attribute = name.rpartition(".")
                setattr(sys.modules[package], attribute, self.hidden.pop(name))
            found[name] = amiss
        os.write(self.report, json.dumps(found).encode() + b"\n")

    def alterations(self, name: str) -> Iterator[tuple[str, str]]:
        now = globals_of(name)
        for key, before in self.namespaces[name].items():
            value = now.get(key)
            if value is not before:
                yield key, repr(value) if type(value) in (bool, int, float) else ""

    def surroundings(self) -> list[object]:
        """Returns what a module may look at as it loads, and a program may have set before."""
        return [sorted(os.sched_getaffinity(0)), os.getcwd().replace(self.side.folder, "")]

    def hide_lazy_submodules(self) -> None:
        """Takes from its package each module that may be imported by naming it, as `scipy.stats` is.

        Its first use then asks for it again, as in a plain launch.
        """
        for name in self.graph.outermost:
            package, _, attribute = name.rpartition(".")
            namespace = globals_of(package)
            if "__getattr__" in namespace and namespace.get(attribute) is sys.modules.get(
                name, self
            ):
                self.hidden[name] = vars(sys.modules[package]).pop(attribute)


def globals_of(name: str) -> Mapping[str, object]:
    """Returns a module's globals, without waking one that loads lazily."""
    try:
        found: Mapping[str, object] = object.__getattribute__(sys.modules.get(name), "__dict__")
        return found
    except (AttributeError, TypeError):
        return {}


def read_findings(report: bytes, graph: ImportGraph) -> dict[str, list[object]]:
    """Returns what is amiss with each module, given all that a `SideCheck` has written."""
    found: dict[str, list[object]] = {it: [NOT_IMPORTED] for it in graph.changes_before}
    for line in report.split(b"\n")[:-1]:
        found.update(json.loads(line))
    return {name: amiss for name, amiss in found.items() if amiss}
