"""Usage: FILE:FUNCTION SEED warm|cold [NAME=VALUE | NAME[ WORD... ]]... never|always|if-small

A variable whose name ends in `?` is only passed to a function that takes it. The last word says
whether to save results.
"""

from __future__ import annotations

import contextlib
import importlib.util
import inspect
import itertools
import os
import sys
from typing import Any, Callable, Iterator

from . import Refusal
from .arrays import write_safetensors
from .timed_calls import TimedCalls

SAMPLES_FILE = ".sampled-calls.safetensors"


def literal(word: str) -> object:
    for kind in (int, float) if any(map(str.isdigit, word)) else ():
        with contextlib.suppress(ValueError):
            return kind(word)
    return {"true": True, "false": False}.get(word.lower(), word)


def variables(words: Iterator[str]) -> Iterator[tuple[str, object]]:
    for word in words:
        name, is_assigned, value = word.partition("=")
        if is_assigned:
            yield name, literal(value)
        else:
            yield name[:-1], [literal(it) for it in itertools.takewhile("]".__ne__, words)]


def keywords(case: Callable[..., Any], words: list[str]) -> dict[str, object]:
    signature, found = inspect.signature(case), {}
    for name, value in variables(iter(words)):
        keyword = name.rstrip("?").replace("-", "_")
        if keyword in signature.parameters or not name.endswith("?"):
            found[keyword] = value
    try:
        signature.bind(0, **found)
    except TypeError as error:
        names = ", ".join(["seed", *found])
        raise Refusal(f"the case cannot be called as case({names}): {error}") from None
    return found


def load(call: str) -> Callable[..., Any]:
    """Imports the file as Python would run it, but not as `__main__`."""
    file, _, name = call.rpartition(":")
    sys.argv[:] = [file]
    sys.path.insert(0, os.path.dirname(os.path.abspath(file)))
    sys.path += [os.path.abspath("src")] if os.path.isdir("src") else []
    spec = importlib.util.spec_from_file_location(
        os.path.basename(file)[:-3], os.path.abspath(file)
    )
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(spec.name, module)
    spec.loader.exec_module(module)
    case: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(case):
        raise Refusal(f"{file} has no function `{name}`")
    return case


def main() -> None:
    call, seed, cache, *words, saving = sys.argv[1:]
    samples_file, write = os.path.abspath(SAMPLES_FILE), os.write
    case = load(call)
    given = keywords(case, words)
    calls = TimedCalls(lambda it: case(it, **given), int(seed), cache == "warm")
    seconds, samples = calls.measure(saving)
    write_safetensors(samples_file, samples)
    sys.stdout.flush()
    write(1, f"\ntime of one call: {seconds:.6e} s\n".encode())


try:
    main()
except Refusal as refusal:
    sys.exit(f"error: {refusal}")
