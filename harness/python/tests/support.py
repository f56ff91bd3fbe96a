"""Arrays of every kind, the rules of a conversion in NumPy's words, and the command."""

import csv
import math
import subprocess
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from hypothesis import strategies as st

INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
SMALL_FLOATS = [ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, ml_dtypes.float8_e4m3fn]
FLOATS = [np.dtype(dtype) for dtype in ["f4", "f2", "f8", *SMALL_FLOATS]]
CONVERTIBLE = FLOATS + INTEGERS
MOVABLE = CONVERTIBLE + [np.dtype(dtype) for dtype in ("c8", "c16", "?")]

extents = st.one_of(st.integers(1, 5), st.sampled_from([0, 8, 16, 17, 33, 64, 70]))
shapes = st.lists(extents, max_size=5).filter(lambda shape: math.prod(shape) <= 20_000)


def filled(shape: Sequence[int], dtype: np.dtype, seed: int) -> np.ndarray:
    """Half random bits, with their NaNs and subnormals, and half small numbers, with ties."""
    random = np.random.default_rng(seed)
    bits = np.frombuffer(random.bytes(math.prod(shape) * dtype.itemsize), dtype)
    with np.errstate(all="ignore"):
        array = (random.integers(-600, 600, bits.size) / 2).astype(dtype)
    chosen = random.random(bits.size) < (0.5 if dtype.kind != "b" else 0)
    array[chosen] = bits[chosen]
    return array.reshape(shape)


@st.composite
def views(draw: st.DrawFn, shape: Sequence[int], dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """A view of `shape` with its axes permuted, cropped, stepped and flipped, and its parent."""
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 1, -1, 2, -3])) for _ in shape]
    margins = [draw(st.sampled_from([0, 0, 1])) for _ in shape]
    outer = [shape[dim] * abs(steps[dim]) + margins[dim] for dim in order]
    parent = filled(outer, dtype, draw(st.integers(0, 99)))
    view = parent.transpose(np.argsort(order))[(..., *(slice(None, None, s) for s in steps))]
    return view[(..., *(slice(extent) for extent in shape))], parent


@st.composite
def broadcast_to(draw: st.DrawFn, shape: Sequence[int]) -> list[int]:
    kept = shape[draw(st.integers(0, len(shape))) :]
    return [draw(st.sampled_from([extent, 1])) for extent in kept]


def converted(src: np.ndarray, dtype: np.dtype, scale: Any = None, shift: Any = None) -> np.ndarray:
    if scale is None and shift is None:
        if src.dtype == dtype:
            return src
        if src.dtype in INTEGERS and dtype in INTEGERS:
            return _saturated(np.array(src, object), dtype)
    with np.errstate(all="ignore"):
        values = src.astype("f8" if 8 in (src.itemsize, dtype.itemsize) else "f4")
        if scale is not None:
            values = values * np.asarray(scale, values.dtype)
        if shift is not None:
            values = values + np.asarray(shift, values.dtype)
        values = np.asarray(values)
        if dtype in INTEGERS:
            whole = np.rint(np.nan_to_num(values.astype("f8"), nan=0))
            return _saturated(np.frompyfunc(int, 1, 1)(whole), dtype)
        if dtype == ml_dtypes.float8_e4m3fn:
            # It saturates, where ml_dtypes gives NaN.
            values = np.asarray(values.clip(-448, 448))
        if values.dtype == "f8" and dtype in SMALL_FLOATS:
            values = _rounded_to_odd(values)
        return values.astype(dtype)


def _saturated(integers: Any, dtype: np.dtype) -> np.ndarray:
    limits = np.iinfo(dtype)
    clamp = np.frompyfunc(lambda number: min(max(number, limits.min), limits.max), 1, 1)
    return np.array(clamp(integers), dtype)


def _rounded_to_odd(values: np.ndarray) -> np.ndarray:
    """ml_dtypes casts through float32, and would round twice from any other float32."""
    near = values.astype("f4")
    inward = np.where(abs(near) > abs(values), np.nextafter(near, np.float32(0)), near)
    return np.asarray(inward.view("u4") | (inward != values)).view("f4")


def assert_same(found: np.ndarray, expected: np.ndarray) -> None:
    """Bit for bit, but that any NaN stands for another."""
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    if found.dtype in FLOATS:
        with np.errstate(all="ignore"):
            nan = np.array(np.nan, found.dtype)
            found, expected = (np.where(np.isnan(side), nan, side) for side in (found, expected))
    assert found.tobytes() == expected.tobytes(), f"{found!r} is not {expected!r}"


def python(code: str) -> str:
    """Runs code that might crash or hang in a process of its own, and returns what it prints."""
    program = "import numpy as np, layoutbench as lb\n" + textwrap.dedent(code)
    ended = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=300
    )
    assert ended.returncode == 0, ended.stderr
    return ended.stdout.strip()


def command(*arguments: object) -> subprocess.CompletedProcess[str]:
    words = [sys.executable, "-m", "layoutbench", *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, timeout=3000)


def measure(folder: Path, cases: Sequence[str], *flags: object) -> list[dict[str, str]]:
    """The rows of a short run, which must succeed."""
    (folder / "cases.txt").write_text("\n".join(cases))
    ended = command("run", folder / "cases.txt", "--time", 0.002, "--out", folder / "run", *flags)
    assert ended.returncode == 0, ended.stderr
    with open(folder / "run" / "results.csv", newline="") as file:
        return list(csv.DictReader(file))


# What every framework must take.
PLAIN_CASES = [
    "copy f32 4096 a",
    "copy u8 20x30 strides:64x2",
    "reorder f32 2x17x9x11 nchw nhwc",
    "reorder bf16 33x65 ab ba",
    "reorder f8_e4m3 33x65 ab ba",
    "reorder bool 9x7 ab ba",
    "reorder c128 9x20 ab ba",
    "reorder f32 2x8x6x6 strides:0x1x0x0 abcd",
    "reorder u8 1x3x20x30 strides:4800x1x120x3 strides:3000x1000x40x1",
    "reorder f32 5x4 strides:7x2 strides:2x11",
    "bias f32 2x5x7x7 nhwc",
    "convert u8 f32 1x3x24x40 nhwc nchw scale=channel shift=channel flip=b",
    "convert f32 f32 8x32 ab ab scale=1",
    "convert f32 bf16 33x65 ab ba",
    "convert f32 f16 33x65 ab ab shift=1",
    "convert f32 s8 16x64 ab ba scale=16x2 shift=4x4 flip=b",
    "convert s8 u8 16x64 ab ba",
    "convert s32 f32 16x64 ab ba scale=16x1",
    "convert u16 u16 16x64 ab ba flip=ab",
]

# The last three combine options.
OPTION_CASES = [
    "copy bf16 5x4x16 abc gather=a:40",
    "reorder f32 5x4x16 acb cab gather=b:3",
    "copy u8 6x5 strides:40x2 gather=a:11",
    "copy f16 5x8 ab scatter=a:40",
    "reorder bool 5x7 ab ba scatter=b:9",
    "convert bf16 f8_e4m3 5x8 ab ab scale=1 scatter=a:9",
    "convert s8 f32 5x8 ab ab scale=5x1 flip=b gather=a:9",
    "reorder f32 2x3x6x7 nchw nhwc pad=0x0x1x2:0x1x0x3",
    "convert u8 f32 1x3x6x7 nhwc nchw scale=channel shift=1 pad=0x0x2x0",
    "convert f8_e4m3 bf16 10x20 ab ba scale=3x3 shift=3x1 group=4x8 flip=b",
    "copy f32 4x6 ab gather=a:9 scatter=b:8",
    "convert f32 s8 4x6 ab ba scale=4x2 flip=a gather=a:9",
    "convert f32 f16 5x6 ab ab group=2x4 scatter=a:9 pad=0x1",
]
