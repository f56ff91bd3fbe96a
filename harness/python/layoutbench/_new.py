"""Copies into new arrays: contiguous, or in blocked layouts."""

import math
from collections.abc import Sequence
from typing import Any

from . import _native
from ._arrays import View, empty, result


def contiguous(
    array: Any,
    dtype: Any = None,
    scale: Any = None,
    shift: Any = None,
    threads: int = 1,
    group: int | Sequence[int] | None = None,
) -> Any:
    """Return a new row-major copy of `array`, as `dtype` if that is given.

    It is a tensor if `array` is PyTorch's, and otherwise a NumPy array. The other arguments and
    the rules are those of `copy`.
    """
    view = View.of(array, "array")
    out = result(array, view.shape, view.dtype, dtype, None)
    _native.copy(out, array, scale, shift, threads, group)
    return out


def pack(
    array: Any,
    layout: str,
    dtype: Any = None,
    out: Any = None,
    *,
    scale: Any = None,
    shift: Any = None,
    threads: int = 1,
) -> Any:
    """Return `array` in a layout such as "nChw16c", padded with zeros.

    The axes of `array` are in logical order, such as N, C, H, W, whatever its strides. Those of
    the result are the layout's, outermost first:

    >>> import numpy as np
    >>> pack(np.ones((1, 17, 5, 5), np.float32), "nChw16c").shape
    (1, 2, 5, 5, 16)

    The result goes into `out`, which has that shape or is flat, or else into a new array of
    `dtype`. `scale` and `shift` broadcast to `array`. They and `threads` are as in `copy`.
    """
    view = View.of(array, "array")
    shape = _native.packed_shape(view.shape, layout)
    out = result(array, shape, view.dtype, dtype, out)
    target = View.of(out, "out")
    _check_packed("out", target, view.shape, layout, shape)
    if view.dtype == "bool" != target.dtype:
        array = contiguous(array, "uint8", threads=threads)
    elif not view.is_native or view.overlaps(target):
        array = contiguous(array, threads=threads)
    is_direct = target.is_native and _is_row_major(target)
    packed = out if is_direct else empty(out, target.shape, target.dtype)
    _native.pack(packed, array, layout, scale, shift, threads)
    if not is_direct:
        _native.copy(out, packed, threads=threads)
    return out


def unpack(packed: Any, layout: str, shape: Sequence[int], threads: int = 1) -> Any:
    """Return the row-major array of `shape` that `packed` holds in `layout`: the inverse of `pack`.

    `packed` has the shape that `pack` gives, or is flat.
    """
    view = View.of(packed, "packed")
    if any(extent < 0 for extent in shape):
        raise ValueError(f"the shape {tuple(shape)} has a negative extent")
    _check_packed("packed", view, shape, layout, _native.packed_shape(shape, layout))
    if not (view.is_native and _is_row_major(view)):
        packed = contiguous(packed, threads=threads)
    array = empty(packed, shape, view.dtype)
    _native.unpack(array, packed, layout, threads)
    return array


def _check_packed(
    name: str, view: View, shape: Sequence[int], layout: str, expected: list[int]
) -> None:
    if view.shape not in (expected, [math.prod(expected)]):
        raise ValueError(
            f"{name} has shape {tuple(view.shape)}, but shape {tuple(shape)} in {layout} "
            f"takes {tuple(expected)}"
        )


def _is_row_major(view: View) -> bool:
    return all(
        extent == 1 or view.strides[dim] == view.itemsize * math.prod(view.shape[dim + 1 :])
        for dim, extent in enumerate(view.shape)
    )
