"""Logs a plain launch's imports, for a parent to follow. `start.py` says what it may import."""

from __future__ import annotations

import marshal
import os
import sys
import time

from bytecode_cache import BytecodeCache
from hand_over import BOOTSTRAP, Side, apply, differences

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any

STANDARD_LOADERS = ("SourceFileLoader", "SourcelessFileLoader", "ExtensionFileLoader")


class ImportLogger:
    """Logs each outermost import of a module that is not the project's, as it begins and ends."""

    def __init__(self, path: str, side: Side, bytecode: BytecodeCache) -> None:
        self.path, self.side, self.bytecode = path, side, bytecode
        self.load = BOOTSTRAP._load_unlocked
        self.current_thread = sys.modules["_thread"].get_ident
        self.main_thread = self.current_thread()
        self.kind_being_loaded = "project"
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
        self.write("starter", b"%d" % os.getppid())
        BOOTSTRAP._load_unlocked = self.load_and_log

    def load_and_log(self, spec: ModuleSpec) -> Any:
        if self.current_thread() != self.main_thread or not spec.has_location:
            return self.load(spec)
        if self.side.is_project_code(str(spec.origin)):
            kind = "project"
        else:
            kind = "other" if type(spec.loader).__name__ in STANDARD_LOADERS else "hooked"
        outer_kind, self.kind_being_loaded = self.kind_being_loaded, kind
        try:
            if kind == "other" and outer_kind != "other":
                return self.load_outermost(spec)
            if kind == "hooked" and outer_kind == "project":
                return self.load_through_a_hook(spec)
            return self.load(spec)
        finally:
            self.kind_being_loaded = outer_kind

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
            self.write("end", str(self.now() - began).encode(), spec.name.encode())

    def load_through_a_hook(self, spec: ModuleSpec) -> Any:
        """A hook may rewrite the module, as pytest's does, so a parent cannot load it alike."""
        began = self.now()
        try:
            return self.load(spec)
        finally:
            hook = type(spec.loader).__name__
            self.write("hooked", str(self.now() - began).encode(), hook.encode())
