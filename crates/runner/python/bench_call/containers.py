"""Knows the objects of common libraries that hold more than their conversion to one array shows."""

from __future__ import annotations

import sys
from typing import Any


def is_a(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def parts_of(value: Any) -> list[tuple[str, Any]] | None:
    """Returns the parts of such an object, each with what follows its name. None is for any other."""
    if is_a(value, "numpy.ma", "MaskedArray"):
        return [(".mask", sys.modules["numpy.ma"].getmaskarray(value)), ("", value.filled(0))]
    if (is_a(value, "numpy", "ndarray") or is_a(value, "numpy", "void")) and value.dtype.names:
        plain = sys.modules["numpy"].asarray(value)
        return [(f"[{it!r}]", plain[it]) for it in plain.dtype.names]
    if is_a(value, "pandas", "DataFrame"):
        columns = [
            (f"[{at}: {name!r}]", it.to_numpy()) for at, (name, it) in enumerate(value.items())
        ]
        return [(".index", value.index), *columns]
    if is_a(value, "pandas", "Series"):
        return [(".index", value.index), ("", value.to_numpy())]
    if is_a(value, "pandas", "Index"):
        return [("", value.to_numpy())]
    if is_a(value, "scipy.sparse", "spmatrix") or is_a(value, "scipy.sparse", "sparray"):
        matrix = value.tocsr(copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        places = [(f".{it}", getattr(matrix, it).astype("int64")) for it in ("indptr", "indices")]
        return [(".shape", tuple(map(int, matrix.shape))), *places, (".data", matrix.data)]
    if is_a(value, "torch.nn", "Module"):
        return [(f".{name}", it) for name, it in value.named_parameters()]
    return None
