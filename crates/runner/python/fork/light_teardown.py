"""Shortens a trial of the exit, by leaving the parent's objects out of the garbage collector's passes.

Those passes take most of the teardown's time. Whatever the preloaded modules hold is then never freed,
so the finalisers that could do something are called here instead.
"""

from __future__ import annotations

import ctypes
import gc
from types import FunctionType


def objects_with_python_finalisers() -> list[object]:
    objects = gc.get_objects()

    def has_one(kind: type) -> bool:
        return any(isinstance(vars(it).get("__del__"), FunctionType) for it in kind.__mro__)

    kinds = {id(type(it)): type(it) for it in objects}
    wanted = {key for key, kind in kinds.items() if has_one(kind)}
    return [it for it in objects if id(type(it)) in wanted]


class LightTeardown:
    def __init__(self) -> None:
        # In a child, this is None unless its teardown is to be a light one.
        self.parents_objects: list[object] | None = None

    def prepare_in_parent(self) -> None:
        if self.parents_objects is None:
            self.parents_objects = objects_with_python_finalisers()

    def after_fork(self, is_wanted: bool) -> None:
        if is_wanted and self.parents_objects is not None:
            gc.freeze()
        else:
            # The list would keep them from being finalised in their turn.
            self.parents_objects = None

    def cancel(self) -> None:
        """Has a child make the whole teardown after all."""
        if self.parents_objects is not None:
            self.parents_objects = None
            gc.unfreeze()

    def objects_to_finalise(self) -> list[object]:
        """Returns the parent's, and all that the launch has made, if its teardown is a light one."""
        if self.parents_objects is None:
            return []
        return [*gc.get_objects(), *self.parents_objects]


def finalise(objects: list[object]) -> None:
    """Runs each object's finaliser, if it has one. Python will not run it again."""
    call = ctypes.pythonapi["PyObject_CallFinalizer"]
    call.argtypes, call.restype = [ctypes.py_object], None
    while objects:
        call(ctypes.py_object(objects.pop()))
