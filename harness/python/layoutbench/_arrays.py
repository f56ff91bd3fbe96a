"""The arrays of NumPy, PyTorch and others: getting at their memory, and making more of a kind."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, Self

from . import _native

# NumPy, ml_dtypes and PyTorch agree on these names.
TYPE_NAMES = {
    **{f"s{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"c{bits}": f"complex{bits}" for bits in (64, 128)},
    **{f"f8_{kind}": f"float8_{kind}" for kind in ("e5m2", "e3m4", "e5m2fnuz", "e4m3fnuz")},
    "f8_e4m3": "float8_e4m3fn",
    "f8_e4m3ieee": "float8_e4m3",
    "f8_e4m3b11fnuz": "float8_e4m3b11fnuz",
    "e8m0": "float8_e8m0fnu",
    "bf16": "bfloat16",
    "bool": "bool",
}

CACHE_LINE = 64


@dataclass(frozen=True)
class View:
    """Where an array's elements lie. Strides are in bytes."""

    dtype: str
    itemsize: int
    shape: Sequence[int]
    strides: Sequence[int]
    # The strides are whole elements, whose bytes are in this machine's order.
    is_native: bool = True
    # The lowest address that it reaches, if it describes an array that exists.
    address: int = 0

    @classmethod
    def of(cls, array: Any, name: str) -> Self:
        return cls(*_native.describe(array, name))

    def bits_at(self, lowest: int, *, writable: bool, owner: object = None) -> Any:
        """A NumPy array of opaque elements over memory that starts at the address `lowest`."""
        import numpy as np

        axes = zip(self.shape, self.strides, strict=True)
        first = lowest - sum((extent - 1) * stride for extent, stride in axes if stride < 0)
        interface = {
            "version": 3,
            "data": (first, not writable),
            "typestr": np.dtype(f"i{self.itemsize}" if self.itemsize < 16 else complex).str,
            "shape": tuple(self.shape),
            "strides": tuple(self.strides),
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))

    def overlaps(self, other: Self) -> bool:
        """Whether the two ranges of addresses meet."""
        return self.address < other._end() and other.address < self._end()

    def _end(self) -> int:
        axes = zip(self.shape, self.strides, strict=True)
        return self.address + self.itemsize + sum((n - 1) * abs(stride) for n, stride in axes)

    def part(self, dim: int, start: int, count: int) -> Self:
        """So many indices of `dim`, whose stride is not negative."""
        shape = [*self.shape[:dim], count, *self.shape[dim + 1 :]]
        return replace(self, shape=shape, address=self.address + start * self.strides[dim])

    def flipped(self, dims: Sequence[int]) -> Self:
        strides = [-step if dim in dims else step for dim, step in enumerate(self.strides)]
        return replace(self, strides=strides)


def export(array: Any, name: str) -> Any:
    """For an array with no usable buffer: a DLPack capsule, or its bits and their type's name."""
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(array, numpy.ndarray | numpy.generic):
        if array.dtype.name not in TYPE_NAMES.values():
            raise TypeError(f"{name} has the type {array.dtype}, which is not supported")
        bits = numpy.asarray(array).view(f"{array.dtype.byteorder}u{array.itemsize}")
        return bits, array.dtype.name
    if not hasattr(array, "__dlpack__"):
        raise TypeError(
            f"{name} must be an array, with the buffer protocol or DLPack, "
            f"and this {type(array).__name__} offers neither"
        )
    if is_tensor(array) and array.is_neg():
        raise ValueError(f"{name} is negated lazily, which DLPack cannot say: use resolve_neg()")
    try:
        try:
            capsule = array.__dlpack__(max_version=(1, 0))
        except TypeError:
            capsule = array.__dlpack__()
    except (BufferError, RuntimeError) as error:
        raise ValueError(f"{name} does not give its memory on the CPU: {error}") from error
    if type(capsule).__name__ != "PyCapsule":
        raise TypeError(f"{name}.__dlpack__() returned no capsule")
    return capsule


def is_tensor(array: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor)


def type_name(dtype: Any) -> str:
    """Our name for a type of NumPy or PyTorch, or for its name."""
    import numpy as np

    name = str(dtype).removeprefix("torch.")
    if name not in TYPE_NAMES.values():
        name = np.dtype(dtype).name
    for ours, theirs in TYPE_NAMES.items():
        if theirs == name:
            return ours
    raise TypeError(f"the type {dtype} is not supported")


def numpy_type(dtype: str) -> Any:
    import numpy as np

    name = TYPE_NAMES[dtype]
    if name in np.sctypeDict:
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        raise TypeError(f"NumPy has no {name} of its own: pip install ml_dtypes") from None
    return np.dtype(getattr(ml_dtypes, name))


def torch_type(dtype: str) -> Any:
    import torch

    if not hasattr(torch, TYPE_NAMES[dtype]):
        raise TypeError(f"PyTorch has no {TYPE_NAMES[dtype]}")
    return getattr(torch, TYPE_NAMES[dtype])


def as_tensor(bits: Any, dtype: str) -> Any:
    """A tensor over the memory of a writable array from `View.bits_at`."""
    import torch

    return torch.from_numpy(bits).view(torch_type(dtype))


def empty(like: Any, shape: Sequence[int], dtype: str) -> Any:
    """A row-major array that starts on a cache line: a tensor if `like` is one, else NumPy's."""
    import numpy as np

    if is_tensor(like):
        import torch

        return torch.empty(shape, dtype=torch_type(dtype), device="cpu")
    numpy_dtype = numpy_type(dtype)
    memory = np.empty(math.prod(shape) * numpy_dtype.itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, numpy_dtype, memory, -memory.ctypes.data % CACHE_LINE)


def result(like: Any, shape: Sequence[int], default: str, dtype: Any, out: Any) -> Any:
    """`out` if it is given and agrees with `dtype`. Else a new array, of `dtype` or `default`."""
    if out is None:
        return empty(like, shape, default if dtype is None else type_name(dtype))
    if dtype is not None and type_name(dtype) != (found := View.of(out, "out").dtype):
        raise TypeError(f"dtype is {dtype}, but out is {TYPE_NAMES[found]}")
    return out


def element(like: Any, value: Any, dtype: str) -> bytes:
    """The bytes of `value` as an element of `dtype`, cast by the library that `like` is from."""
    import numpy as np

    if np.ndim(value) != 0 or isinstance(value, str | bytes):
        raise TypeError(f"value is {value!r}; give one number")
    try:
        if is_tensor(like):
            import torch

            number = value.item() if hasattr(value, "item") else value
            one = torch.full((1,), number, dtype=torch_type(dtype), device="cpu")
            return bytes(one.view(torch.uint8).tolist())
        return bytes(np.array(value, numpy_type(dtype)).tobytes())
    except (OverflowError, RuntimeError, ValueError) as error:
        raise ValueError(f"value is {value}, which {TYPE_NAMES[dtype]} cannot hold") from error
