"""Spares a forked launch the start-up work that an earlier launch of its side has made needless."""

from __future__ import annotations

import os
import sys
from typing import Callable

from bytecode_cache import BytecodeCache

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
    """Keeps compiled modules in the side's own folder, if Python is told to write no bytecode."""
    if sys.dont_write_bytecode:
        BytecodeCache(f"{side}/home/.cache/__pycache__", lambda _: True, may_add).start()
