"""Spares a forked launch the start-up work that an earlier launch of its side has made needless."""

from __future__ import annotations

import _imp
import contextlib
import marshal
import os
import sys
from importlib.machinery import SourceFileLoader
from typing import Any, Callable

from hand_over import read

COMPILE_THREADS = "TORCHINDUCTOR_COMPILE_THREADS"


def skip_compile_workers() -> None:
    """Keeps `torch.compile` from starting workers, since its caches leave them nothing to do.

    They would import PyTorch while the launch is being measured, and its exit would wait for that.
    """
    if "torch" in sys.modules and COMPILE_THREADS not in os.environ:
        os.environ[COMPILE_THREADS] = "1"
        if "torch._inductor.config" in sys.modules:
            setattr(sys.modules["torch._inductor.config"], "compile_threads", 1)


def cache_bytecode(side: str, may_add: Callable[[], bool]) -> None:
    """Keeps compiled modules in the side's own folder, if Python is told to write no bytecode.

    An entry is named by its source, so it cannot go stale. A new one is made only if `may_add`.
    """
    if not sys.dont_write_bytecode:
        return
    folder = f"{side}/home/.cache/__pycache__/{sys.implementation.cache_tag}-{sys.flags.optimize}"
    compile_source: Any = SourceFileLoader.source_to_code

    def source_to_code(loader: Any, source: Any, path: Any, *more: Any, **options: Any) -> Any:
        if type(loader) is not SourceFileLoader or type(source) is not bytes or options:
            return compile_source(loader, source, path, *more, **options)
        entry = f"{folder}/{_imp.source_hash(0, os.fsencode(path) + source).hex()}"
        with contextlib.suppress(EOFError, ValueError):
            return marshal.loads(read(entry))
        code = compile_source(loader, source, path, *more)
        if may_add():
            with contextlib.suppress(OSError):
                os.makedirs(folder, exist_ok=True)
                with open(entry, "wb") as file:
                    file.write(marshal.dumps(code))
        return code

    setattr(SourceFileLoader, "source_to_code", source_to_code)
