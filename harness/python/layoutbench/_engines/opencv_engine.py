"""OpenCV: the function that fits the move, called on each image of the tensor.

OpenCV has no strides but the one between rows. So three axes are taken as the rows, columns and
channels of an image, in the way that leaves the fewest calls for a loop over the others.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, cast

import cv2
import numpy as np
from numpy.lib.stride_tricks import as_strided

from .._arrays import numpy_type
from . import Call, Declined, Engine, Plan, in_order
from .affinity import start_pinned
from .task import Task

Array = Any
# Is given operands of rows, columns and channels. `None` if their strides do not suit it.
Way = Callable[..., Call | None]

# Bits move under a type of their size that every function takes.
BITS = {1: "u1", 2: "u2", 4: "f4", 8: "f8"}
TRANSPOSED_PIXEL_BYTES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
DEPTHS = {
    "u8": cv2.CV_8U,
    "s8": cv2.CV_8S,
    "u16": cv2.CV_16U,
    "s16": cv2.CV_16S,
    "f16": cv2.CV_16F,
    "f32": cv2.CV_32F,
}
MOST_CHANNELS = 4
# A loop over smaller images would time Python.
FEWEST_ELEMENTS_IN_A_LOOP = 4096


class OpenCV(Engine):
    description = f"OpenCV {cv2.__version__}, with the function that fits each case."
    setup: tuple[int, Sequence[int] | None] | None = None

    def prepare(self, threads: int, cpus: Sequence[int] | None) -> None:
        super().prepare(threads, cpus)
        if self.setup != (threads, cpus):
            # One thread ends the pool, and the first large call starts the next.
            cv2.setNumThreads(1)
            cv2.setNumThreads(threads)
            image = np.zeros((1024, 1024, 3), np.uint8)
            start_pinned(partial(cv2.cvtColor, image, cv2.COLOR_BGR2HSV), cpus and cpus[1:])
            self.setup = threads, cpus

    def plan(self, task: Task) -> Plan:
        return OpenCVPlan(task.broadcastable())

    def empty_call(self) -> Call:
        return partial(cv2.copyTo, np.zeros((1, 1)), None, np.zeros((1, 1)))


class OpenCVPlan(Plan):
    def __init__(self, task: Task) -> None:
        self.task = task
        if task.src.itemsize not in BITS:
            raise Declined(f"OpenCV has no {task.src.dtype}")
        if not task.moves_bits and not {task.src.dtype, task.dst.dtype} <= DEPTHS.keys():
            raise Declined(f"OpenCV converts here only among {', '.join(DEPTHS)}")
        if task.src.dtype == "f16" and task.shift is not None:
            raise Declined("OpenCV rounds a shift to f16 where the source has that type")
        # Binding reads no memory, so any address shows whether some function fits.
        self.bind(1 << 20, 1 << 20)

    def bind(self, dst: int, src: int) -> Call:
        task = self.task
        target = task.dst.bits_at(dst, writable=True)
        source = task.src.flipped(task.flips).bits_at(src, writable=False)
        if task.moves_bits:
            return in_order(_move(target, source))
        target = target.view(numpy_type(task.dst.dtype))
        source = source.view(numpy_type(task.src.dtype))
        if calls := self._convert(target, source):
            return in_order(calls)
        # The layout changes in a pass of its own, in the narrower type.
        if source.itemsize <= target.itemsize:
            moved = np.empty_like(target, source.dtype)
            passes = [_move(moved, source), self._convert(target, moved)]
        else:
            converted = np.flip(np.empty_like(source, target.dtype), tuple(task.flips))
            passes = [self._convert(converted, source), _move(target, converted)]
        if not all(passes):
            raise Declined("no function of OpenCV converts with these strides and scales")
        return in_order(passes[0] + passes[1])

    def _convert(self, target: Array, source: Array) -> list[Call]:
        task = self.task
        # Adding -0 changes no number.
        terms = (
            1.0 if task.scale is None else task.scale,
            -0.0 if task.shift is None else task.shift,
        )
        operands = (np.broadcast_to(term, target.shape) for term in terms)
        return _on_each_image([self._scale_and_shift], target, source, *operands)

    def _scale_and_shift(self, dst: Array, src: Array, *terms: Array) -> Call | None:
        varies_by_pixel = any(term.strides[:2] != (0, 0) for term in terms)
        if varies_by_pixel or not _are_images(dst, src):
            return None
        task, depth = self.task, DEPTHS[self.task.dst.dtype]
        scale, shift = (tuple(np.resize(term[0, 0], MOST_CHANNELS).tolist()) for term in terms)
        dst, src = _mat(dst), _mat(src)
        if task.scale is None:
            return partial(cv2.add, src, shift, dst, None, depth)
        # It takes one scale and one shift, and rounds only their sum.
        if len(set(scale)) == len(set(shift)) == 1 and (
            task.shift is None or task.has_exact_product
        ):
            return partial(cv2.addWeighted, src, scale[0], src, 0, shift[0], dst, depth)
        work = dst if depth == cv2.CV_32F else np.empty(dst.shape, np.float32)
        multiply = partial(cv2.multiply, src, scale, work, 1, cv2.CV_32F)
        return in_order([multiply, partial(cv2.add, work, shift, dst, None, depth)])


def _move(target: Array, source: Array) -> list[Call]:
    target, source = (array.view(BITS[array.itemsize]) for array in (target, source))
    ways = [_copy_or_flip, _swap_channels, _split, _merge, _transpose_or_rotate]
    if calls := _on_each_image(ways, target, source):
        return calls
    dst, src = _fused(_in_memory_order([target, source]))
    order = np.argsort(src.strides)[::-1]
    stored = src.transpose(order)
    if not (dst.flags.c_contiguous and stored.flags.c_contiguous and dst.ndim > 3):
        raise Declined("no function of OpenCV moves between these strides")
    return [partial(cv2.transposeND, stored, np.argsort(order).tolist(), dst)]


def _copy_or_flip(dst: Array, src: Array) -> Call | None:
    if _are_images(dst, src):
        return partial(cv2.copyTo, _mat(src), None, _mat(dst))
    for code, stored in [(0, src[::-1]), (1, src[:, ::-1]), (-1, src[::-1, ::-1])]:
        if _are_images(dst, stored):
            return partial(cv2.flip, _mat(stored), code, _mat(dst))
    return None


def _swap_channels(dst: Array, src: Array) -> Call | None:
    if dst.shape[2] == 3 and dst.itemsize < 8 and _are_images(dst, src[..., ::-1]):
        return partial(cv2.cvtColor, _mat(src[..., ::-1]), cv2.COLOR_BGR2RGB, _mat(dst))
    return None


def _split(dst: Array, src: Array) -> Call | None:
    found = _pixels_and_planes(src, dst)
    return found and partial(cv2.split, *found)


def _merge(dst: Array, src: Array) -> Call | None:
    found = _pixels_and_planes(dst, src)
    return found and partial(cv2.merge, found[1], found[0])


def _pixels_and_planes(pixels: Array, planar: Array) -> tuple[Array, list[Array]] | None:
    if pixels.strides[2] < 0:
        pixels, planar = pixels[..., ::-1], planar[..., ::-1]
    planes = np.split(planar, planar.shape[2], axis=2)
    return (_mat(pixels), list(map(_mat, planes))) if _are_images(pixels, *planes) else None


def _transpose_or_rotate(dst: Array, src: Array) -> Call | None:
    if dst.shape[2] * dst.itemsize not in TRANSPOSED_PIXEL_BYTES:
        return None
    src = src.swapaxes(0, 1)
    if _are_images(dst, src):
        return partial(cv2.transpose, _mat(src), _mat(dst))
    turns = (cv2.ROTATE_90_CLOCKWISE, src[::-1]), (cv2.ROTATE_90_COUNTERCLOCKWISE, src[:, ::-1])
    for code, stored in turns:
        if _are_images(dst, stored):
            return partial(cv2.rotate, _mat(stored), code, _mat(dst))
    return None


def _on_each_image(ways: Sequence[Way], *operands: Array) -> list[Call]:
    """The calls of the first way that needs the fewest, or none if no way fits."""
    arrays = _in_memory_order(operands)
    # OpenCV shares rows among its threads, so axes are fused only if that saves calls.
    stacks = [*_stacks(arrays), *_stacks(_fused(arrays))]
    for count, group in itertools.groupby(sorted(stacks, key=_images), _images):
        if count > 1 and arrays[0].size < count * FEWEST_ELEMENTS_IN_A_LOOP:
            break
        for way, stack in itertools.product(ways, group):
            indices = np.ndindex(stack[0].shape[:-3])
            calls = (way(*(array[index] for array in stack)) for index in indices)
            if fitting := list(itertools.takewhile(bool, calls)):
                return cast(list[Call], fitting)
    return []


def _stacks(arrays: Sequence[Array]) -> Iterator[list[Array]]:
    """The arrays with every choice of rows, columns and channels as their last three axes."""
    axes = [*range(arrays[0].ndim), None, None, None]
    is_long = {axis: extent > MOST_CHANNELS for axis, extent in enumerate(arrays[0].shape)}
    for choice in dict.fromkeys(itertools.permutations(axes, 3)):
        # Rows of a few pixels would be right, but slow.
        _, long_columns, long_channels = (axis is not None and is_long[axis] for axis in choice)
        if not long_channels and (long_columns or not any(is_long.values())):
            chosen = [axis for axis in choice if axis is not None]
            index = (..., *(None if axis is None else slice(None) for axis in choice))
            yield [np.moveaxis(array, chosen, range(-len(chosen), 0))[index] for array in arrays]


def _images(stack: Sequence[Array]) -> int:
    return math.prod(stack[0].shape[:-3])


def _in_memory_order(arrays: Sequence[Array]) -> list[Array]:
    """Without axes of 1, and with the others as the first array stores them, forwards."""
    arrays = [array.squeeze() for array in arrays]
    strides = np.array(arrays[0].strides)
    forwards = (..., *(slice(None, None, -1 if stride < 0 else 1) for stride in strides))
    return [array[forwards].transpose(np.argsort(-abs(strides))) for array in arrays]


def _fused(arrays: Sequence[Array]) -> list[Array]:
    """Joins each axis to the next where it continues that one in every array."""
    shape = list(arrays[0].shape)
    strides = [list(array.strides) for array in arrays]
    for inner in reversed(range(1, len(shape))):
        if all(steps[inner - 1] == steps[inner] * shape[inner] for steps in strides):
            shape[inner - 1 : inner + 1] = [shape[inner - 1] * shape[inner]]
            for steps in strides:
                del steps[inner - 1]
    return [as_strided(array, shape, steps) for array, steps in zip(arrays, strides, strict=True)]


def _are_images(*arrays: Array) -> bool:
    return all(
        array[0].flags.c_contiguous and (len(array) == 1 or array.strides[0] >= array[0].nbytes)
        for array in arrays
    )


def _mat(image: Array) -> Array:
    """With ordinary strides along axes of 1 too, or OpenCV would work on a copy."""
    pitch = max(image.strides[0], image[0].nbytes)
    return as_strided(image, strides=(pitch, image[0, 0].nbytes, image.itemsize))
