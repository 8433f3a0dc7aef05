"""Knows the objects of common libraries that hold more than their conversion to one array shows."""

from __future__ import annotations

import sys
from typing import Any


def is_a(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_a_pandas_scalar(value: object) -> bool:
    pandas = sys.modules.get("pandas")
    kinds = ("Timestamp", "Timedelta", "Period", "Interval")
    return pandas is not None and (
        value is pandas.NA or value is pandas.NaT or any(is_a(value, "pandas", it) for it in kinds)
    )


def pandas_values(column: Any, names: list[object]) -> tuple[str, Any]:
    """Returns the values of a column or an index, after its `names` and its time zone."""
    zone = getattr(column.dtype, "tz", None)
    suffix = "".join(f" '{it}'" for it in names if it is not None)
    return (f"{suffix} in {zone}", column.values) if zone else (suffix, column.to_numpy())


def parts_of(value: Any) -> list[tuple[str, Any]] | None:
    """Returns the parts of such an object, each with what follows its name. None is for any other."""
    if is_a(value, "numpy.ma", "MaskedArray"):
        return [(".mask", sys.modules["numpy.ma"].getmaskarray(value)), ("", value.filled(0))]
    if (is_a(value, "numpy", "ndarray") or is_a(value, "numpy", "void")) and value.dtype.names:
        plain = sys.modules["numpy"].asarray(value)
        return [(f"[{it!r}]", plain[it]) for it in plain.dtype.names]
    if is_a(value, "pandas", "DataFrame"):
        columns = ((name, *pandas_values(it, [])) for name, it in value.items())
        named = [(f"[{at}: {name!r}]{zone}", it) for at, (name, zone, it) in enumerate(columns)]
        return [(".index", value.index), *named]
    if is_a(value, "pandas", "Series"):
        return [(".index", value.index), pandas_values(value, [value.name])]
    if is_a(value, "pandas", "Index"):
        return [pandas_values(value, value.names)]
    if is_a(value, "scipy.sparse", "spmatrix") or is_a(value, "scipy.sparse", "sparray"):
        matrix = value.tocsr(copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        places = [(f".{it}", getattr(matrix, it).astype("int64")) for it in ("indptr", "indices")]
        return [(".shape", tuple(map(int, matrix.shape))), *places, (".data", matrix.data)]
    if is_a(value, "torch.nn", "Module"):
        return [(f".{name}", it) for name, it in value.named_parameters()]
    return None
