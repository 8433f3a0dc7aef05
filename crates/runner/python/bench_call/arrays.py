"""Treats the arrays of PyTorch, NumPy, CuPy and JAX alike, and writes them to a safetensors file."""

from __future__ import annotations

import ctypes
import json
import sys
from typing import Any, NamedTuple

SAFETENSORS_TYPES = {
    "bool": "BOOL",
    "bfloat16": "BF16",
    "float8_e4m3fn": "F8_E4M3",
    "float8_e5m2": "F8_E5M2",
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
}
ARRAY_CLASSES = [
    ("torch", "Tensor"),
    ("numpy", "ndarray"),
    ("numpy", "generic"),
    ("cupy", "ndarray"),
    ("jax", "Array"),
]


class HostArray(NamedTuple):
    """A copy of an array or of a Python value, in the host's memory."""

    dtype: str
    shape: list[int]
    data: Any


def framework_of(value: object) -> str | None:
    for module, name in ARRAY_CLASSES:
        if isinstance(value, getattr(sys.modules.get(module), name, ())):
            return module
    return None


def device_of(array: Any) -> str:
    """Returns `cpu`, `nvidia`, or the name of PyTorch's module for another kind of device."""
    framework = framework_of(array)
    if framework == "torch":
        is_nvidia = array.is_cuda and not sys.modules["torch"].version.hip
        return "nvidia" if is_nvidia else str(array.device.type)
    is_on_a_gpu = framework == "jax" and any(it.platform == "gpu" for it in array.devices())
    return "nvidia" if is_on_a_gpu or framework == "cupy" else "cpu"


def type_name(array: Any) -> str:
    return str(array.dtype)[6:] if framework_of(array) == "torch" else str(array.dtype.name)


def type_lost_in_a_file(array: Any) -> str | None:
    """Returns the array's type if safetensors has none like it, as for dates with their unit."""
    if not framework_of(array):
        return None
    name = type_name(array)
    is_known = name in SAFETENSORS_TYPES or name in ("complex64", "complex128")
    return None if is_known else name


def size_in_bytes(array: Any) -> int:
    if framework_of(array) == "torch":
        return int(array.numel() * array.element_size())
    return len(array.data) if isinstance(array, HostArray) else int(array.nbytes)


def copy(array: Any) -> Any:
    if isinstance(array, HostArray):
        return array
    return dense(array).clone() if framework_of(array) == "torch" else array.copy()


def dense(tensor: Any) -> Any:
    tensor = tensor.detach()
    return tensor.dequantize() if tensor.is_quantized else tensor.to_dense()


def are_equal(one: Any, other: Any) -> bool:
    """Unlike `==`, this takes NaN for equal to itself."""
    if isinstance(one, HostArray) or isinstance(other, HostArray):
        return type(one) is type(other) and bool(one == other)
    if framework_of(one) != framework_of(other) or one.shape != other.shape:
        return False
    if framework_of(one) == "torch":
        one, other = dense(one), dense(other)
    return bool(((one == other) | ((one != one) & (other != other))).all())


def to_host(array: Any) -> HostArray:
    if isinstance(array, HostArray):
        return array
    data: Any
    if framework_of(array) == "torch":
        layout = sys.modules["torch"].contiguous_format
        tensor = dense(array).to("cpu", copy=True, memory_format=layout).resolve_conj()
        dtype, shape, size = type_name(tensor), list(tensor.shape), tensor.element_size()
        data = (ctypes.c_char * (tensor.numel() * size)).from_address(tensor.data_ptr())
        data.owner = tensor
    else:
        numpy = sys.modules["numpy"]
        plain = numpy.asarray(array.get() if framework_of(array) == "cupy" else array)
        native = "int64" if plain.dtype.kind in "mM" else plain.dtype.newbyteorder("=")
        plain = numpy.array(plain, native, order="C")
        dtype, shape, size = plain.dtype.name, list(plain.shape), plain.itemsize
        data = plain.reshape(-1).view("uint8")
    if dtype.startswith("complex") and size <= 16:
        return HostArray(f"F{4 * size}", [*shape, 2], data)
    known = SAFETENSORS_TYPES.get(dtype)
    return HostArray(known, shape, data) if known else HostArray("U8", [*shape, size], data)


def write_safetensors(path: str, arrays: dict[str, HostArray]) -> None:
    header, start = {}, 0
    for name, (dtype, shape, data) in arrays.items():
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, start + len(data)]}
        start += len(data)
    text = json.dumps(header).encode()
    with open(path, "wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for array in arrays.values():
            file.write(array.data)
