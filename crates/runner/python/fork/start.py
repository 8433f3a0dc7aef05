"""Runs at the start of each Python of a launch, while bench may fork launches.

If a preloaded parent is waiting, this Python hands its command over to it. Otherwise it is a first
launch, which uses the shared bytecode and may log its imports.

The program starts after this, and may have modules named like the standard library's. So this file,
and those that it loads, import only modules that are built in or loaded already.
"""

from __future__ import annotations

import sys

# bench appends a line that fills this with the modules below, which are in no folder.
SOURCES: dict[str, str] = {}


def load(name: str) -> None:
    module = sys.modules[name] = type(sys)(name)
    exec(compile(SOURCES[name], "<bench>", "exec"), vars(module))


def start(side_folder: str, log: str, address: str, bytecode: str) -> None:
    """An empty argument means that bench wants no log, has no parent, or offers no bytecode."""
    try:
        load("hand_over")
        from hand_over import Side, describe_this_python, hand_over

        side = Side(side_folder)
        python = describe_this_python(side)
        if python and address:
            hand_over(python, address)
        elif python:
            load("bytecode_cache")
            load("import_logger")
            from bytecode_cache import share_bytecode
            from import_logger import ImportLogger

            cache = share_bytecode(bytecode, side)
            if log:
                ImportLogger(log, side, cache).start(python)
    finally:
        for name in SOURCES:
            sys.modules.pop(name, None)
