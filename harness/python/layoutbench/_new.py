"""Copies into new arrays: contiguous, or in blocked layouts."""

import math
from collections.abc import Sequence
from typing import Any

from . import _native
from ._arrays import View, empty, type_name


def contiguous(
    array: Any, dtype: Any = None, scale: Any = None, shift: Any = None, threads: int = 1
) -> Any:
    """Return a new row-major copy of `array`, as `dtype` if that is given.

    It is a tensor if `array` is PyTorch's, and otherwise a NumPy array. The other arguments and
    the rules are those of `copy`.
    """
    view = View.of(array, "array")
    result = empty(array, view.shape, view.dtype if dtype is None else type_name(dtype))
    _native.copy(result, array, scale, shift, threads)
    return result


def pack(array: Any, layout: str, threads: int = 1) -> Any:
    """Return a new array that holds `array` in a layout such as "nChw16c", padded with zeros.

    The axes of `array` are in logical order, such as N, C, H, W, whatever its strides. Those of
    the result are the layout's, outermost first:

    >>> import numpy as np
    >>> pack(np.ones((1, 17, 5, 5), np.float32), "nChw16c").shape
    (1, 2, 5, 5, 16)
    """
    view = View.of(array, "array")
    if not view.is_native:
        array = contiguous(array, threads=threads)
    packed = empty(array, _native.packed_shape(view.shape, layout), view.dtype)
    _native.pack(packed, array, layout, threads)
    return packed


def unpack(packed: Any, layout: str, shape: Sequence[int], threads: int = 1) -> Any:
    """Return the row-major array of `shape` that `packed` holds in `layout`: the inverse of `pack`.

    `packed` has the shape that `pack` gives, or is flat.
    """
    view = View.of(packed, "packed")
    if any(extent < 0 for extent in shape):
        raise ValueError(f"the shape {tuple(shape)} has a negative extent")
    expected = _native.packed_shape(shape, layout)
    if view.shape not in (expected, [math.prod(expected)]):
        raise ValueError(
            f"packed has shape {tuple(view.shape)}, but shape {tuple(shape)} in {layout} "
            f"takes {tuple(expected)}"
        )
    if not (view.is_native and _is_row_major(view)):
        packed = contiguous(packed, threads=threads)
    array = empty(packed, shape, view.dtype)
    _native.unpack(array, packed, layout, threads)
    return array


def _is_row_major(view: View) -> bool:
    return all(
        extent == 1 or view.strides[dim] == view.itemsize * math.prod(view.shape[dim + 1 :])
        for dim, extent in enumerate(view.shape)
    )
