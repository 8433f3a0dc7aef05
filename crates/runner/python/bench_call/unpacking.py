"""Takes a call's result or its arguments apart, into named arrays."""

from __future__ import annotations

import array
import enum
import inspect
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from . import Refusal, containers
from .arrays import HostArray, framework_of, type_lost_in_a_file

MAX_DEPTH = 32
MAX_PARTS = 15000
# The values of these types, and of those in these modules, are equal if their text is.
PLAIN_TYPES = (int, str, bytes, bytearray, type(None), type, enum.Enum, range, slice)
MODULES_OF_PLAIN_TYPES = ("datetime", "decimal", "fractions", "uuid", "numpy.dtypes")


def as_text(value: object) -> HostArray:
    data = bytes(value) if isinstance(value, (bytes, bytearray)) else repr(value).encode()
    return HostArray("U8", [len(data)], data)


def as_numbers(values: Any, shape: list[int]) -> HostArray | None:
    """Returns a sequence of Python's numbers as one array, or None if it holds anything else."""
    types = set(map(type, values))
    if not types or not types <= {int, float}:
        return None
    dtype, code = ("F64", "d") if float in types else ("I64", "q")
    try:
        return HostArray(dtype, shape, array.array(code, values).tobytes())
    except OverflowError:
        return as_text([hex(it) if type(it) is int else it for it in values])


def is_exact(value: Any) -> bool:
    """Whether a value holds no array and no float but NaN, so that its text can stand for it."""
    if type(value) in (list, tuple):
        return all(map(is_exact, value))
    if type(value) is float:
        return value != value
    return type(value) in (bool, int, str, bytes, type(None)) or is_a_plain_library_value(value)


def is_a_plain_library_value(value: object) -> bool:
    is_of_torch = any(containers.is_a(value, "torch", it) for it in ("dtype", "device"))
    module = type(value).__module__
    return is_of_torch or module in MODULES_OF_PLAIN_TYPES or containers.is_a_pandas_scalar(value)


def public_attributes(value: object) -> list[str]:
    slots = (vars(it).get("__slots__", ()) for it in type(value).__mro__)
    names = [*getattr(value, "__dict__", ()), *(name for it in slots for name in it)]
    return [it for it in names if not it.startswith("_") and hasattr(value, it)]


class Unpacking:
    """The arrays inside one value. A result is also made to compute what it has put off."""

    def __init__(self, value: object, name: str, is_result: bool) -> None:
        self.arrays: dict[str, Any] = {}
        self.is_result = is_result
        # Whether anything had to be computed or waited for.
        self.was_lazy = False
        # Whether an argument is an object that bench cannot look into.
        self.has_unknown_parts = False
        self.parts_seen = 0
        self.add(value, name, ())

    def add(self, value: Any, name: str, holders: tuple[int, ...]) -> None:
        self.parts_seen += 1
        if len(holders) > MAX_DEPTH or self.parts_seen > MAX_PARTS:
            if self.is_result:
                raise Refusal(f"at `{name}`, the result has over {MAX_PARTS} parts; return arrays")
            self.has_unknown_parts = True
            return
        if id(value) in holders:
            return
        known = containers.parts_of(value)
        whole = self.as_one_array(value) if known is None else None
        if whole is not None:
            lost = type_lost_in_a_file(whole)
            self.arrays[f"{name} as {lost}" if lost else name] = whole
            return
        for suffix, part in self.parts(value, name) if known is None else known:
            self.add(part, name + suffix, (*holders, id(value)))

    def as_one_array(self, value: Any) -> Any:
        framework = framework_of(value)
        if framework == "jax":
            self.was_lazy = True
            return None if value.is_deleted() else value.block_until_ready()
        if framework == "torch":
            torch = sys.modules["torch"]
            if not self.is_result or type(value) in (torch.Tensor, torch.nn.Parameter):
                return value
            self.was_lazy = True
            plain = torch.empty(value.shape, dtype=value.dtype, device=value.device)
            plain.copy_(value)
            return plain
        if framework:
            # Text is equal whatever room its array has for it.
            return None if value.dtype.hasobject or value.dtype.kind in "SU" else value
        if type(value) is complex:
            return as_numbers([value.real, value.imag], [2])
        if type(value) is int:
            return as_numbers([value], [])
        if isinstance(value, float):
            return as_numbers([float(value)], [])
        if isinstance(value, PLAIN_TYPES) or is_a_plain_library_value(value):
            return as_text(value)
        if type(value) in (list, tuple, array.array) and len(value) > 8:
            return as_numbers(value, [len(value)]) or (as_text(value) if is_exact(value) else None)
        if type(value) in (set, frozenset) and all(map(is_exact, value)):
            return as_text(sorted(map(repr, value)))
        if type(value) is dict and len(value) > 8 and all(map(is_exact, value.items())):
            return as_text(sorted(map(repr, value.items())))
        return None

    def parts(self, value: Any, name: str) -> Iterator[tuple[str, Any]]:
        self.was_lazy |= type(value) not in (list, tuple, dict) and not framework_of(value)
        if isinstance(value, Mapping):
            yield from ((f"[{key!r}]", part) for key, part in value.items())
        elif isinstance(value, (list, tuple, array.array)):
            yield from ((f"[{index}]", part) for index, part in enumerate(value))
        elif hasattr(value, "__dataclass_fields__") and not isinstance(value, type):
            yield from ((f".{it}", getattr(value, it)) for it in value.__dataclass_fields__)
        elif framework_of(value):
            yield from [("", value.tolist())] if framework_of(value) == "numpy" else []
        elif not self.is_result:
            self.has_unknown_parts = True
        elif hasattr(value, "add_done_callback"):
            yield "", value.wait() if hasattr(value, "wait") else value.result()
        elif isinstance(value, Iterator):
            yield "", list(value)
        elif hasattr(value, "__array__") and "numpy" in sys.modules:
            yield "", sys.modules["numpy"].asarray(value)
        elif public_attributes(value) and not inspect.isroutine(value):
            yield from ((f".{it}", getattr(value, it)) for it in public_attributes(value))
        else:
            raise Refusal(
                f"`{name}` is a {type(value).__name__}, which bench cannot compare; return arrays, "
                "numbers or text, or lists and dictionaries of them"
            )
