"""`take`, `scatter`, `pad`, groups of scales and `pack` into an array, against NumPy."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import layoutbench as lb
from support import (
    CONVERTIBLE,
    INTEGERS,
    MOVABLE,
    OPTION_CASES,
    assert_same,
    broadcast_to,
    converted,
    filled,
    measure,
    views,
)

extents = st.sampled_from([1, 1, 2, 2, 3, 3, 4, 5, 17, 0])
shapes = st.lists(extents, min_size=1, max_size=4).filter(lambda it: math.prod(it) < 2000)


@st.composite
def conversions(draw: st.DrawFn, shape: Any) -> tuple[np.dtype, np.dtype, dict[str, Any]]:
    """The source's type, the destination's, and the keywords of a scale and a shift."""
    if draw(st.booleans()):
        dtype = draw(st.sampled_from(MOVABLE))
        return dtype, dtype, {}
    names = draw(st.sets(st.sampled_from(["scale", "shift"])))
    random = np.random.default_rng(draw(st.integers(0, 9)))
    terms = {name: random.integers(1, 99, draw(broadcast_to(shape))) / 8 for name in sorted(names)}
    return draw(st.sampled_from(CONVERTIBLE)), draw(st.sampled_from(CONVERTIBLE)), terms


@st.composite
def picks(draw: st.DrawFn, shape: list[int], distinct: bool) -> tuple[Any, int]:
    """Indices of any shape, sign and type, and their axis."""
    axis = draw(st.integers(-len(shape), len(shape) - 1))
    entries, own = shape[axis], draw(st.lists(st.sampled_from([1, 2, 3, 2, 0]), max_size=3))
    if math.prod(own) > (entries if distinct else 99 * entries):
        own = [draw(st.integers(0, entries))]
    random, dtype = np.random.default_rng(draw(st.integers(0, 99))), draw(st.sampled_from(INTEGERS))
    indices = random.choice(entries, math.prod(own), replace=not distinct)
    if dtype.kind == "i":
        indices -= entries * random.integers(2, size=indices.shape)
    indices = indices.astype(dtype).reshape(own[::-1]).T
    return indices.tolist() if draw(st.booleans()) and all(own[:-1]) else indices, axis


def assert_only_view_written(
    view: np.ndarray, parent: np.ndarray, call: Any, expected: Any
) -> None:
    old_view, old_parent = view.copy(), parent.copy()
    call()
    assert_same(view, np.asarray(expected))
    view[...] = old_view
    assert parent.tobytes() == old_parent.tobytes()


@given(st.data(), shapes)
def test_take_is_numpys(data: st.DataObject, shape: list[int]) -> None:
    indices, axis = data.draw(picks(shape, distinct=False))
    table = np.asarray(indices, np.intp)
    picked = np.take(np.empty(shape), table, axis).shape
    source, target, terms = data.draw(conversions(picked))
    array, _ = data.draw(views(shape, source))
    out, parent = data.draw(views(picked, target))
    expected = converted(np.asarray(np.take(array, table, axis)), target, **terms)
    assert_same(lb.take(array, indices, axis, dtype=target, **terms), expected)
    assert_only_view_written(
        out, parent, lambda: lb.take(array, indices, axis, out, **terms), expected
    )


@given(st.data(), shapes)
def test_scatter_is_an_assignment(data: st.DataObject, shape: list[int]) -> None:
    indices, axis = data.draw(picks(shape, distinct=True))
    key = (*[slice(None)] * (axis % len(shape)), np.asarray(indices, np.intp))
    picked = np.empty(shape)[key].shape
    source, target, terms = data.draw(conversions(picked))
    src, _ = data.draw(views(data.draw(st.one_of(st.just(picked), broadcast_to(picked))), source))
    dst, parent = data.draw(views(shape, target))
    expected = dst.copy()
    expected[key] = converted(np.broadcast_to(src, picked), target, **terms)
    assert_only_view_written(
        dst, parent, lambda: lb.scatter(dst, indices, src, axis, **terms), expected
    )


@given(st.data(), shapes, st.sampled_from([0, 0, 0.0, -0.0, 1, 114]))
def test_pad_is_numpys(data: st.DataObject, shape: list[int], value: float) -> None:
    width = st.integers(0, 3)
    pair = st.tuples(width, width)
    each = [
        st.lists(it, min_size=len(shape), max_size=len(shape)) for it in (pair, st.tuples(width))
    ]
    by_axis = st.dictionaries(st.integers(-len(shape), -1), st.one_of(width, pair))
    widths = data.draw(
        st.one_of(*each, each[0].map(np.array), width, pair, st.tuples(pair), by_axis)
    )
    source, target, terms = data.draw(conversions(shape))
    array, _ = data.draw(views(shape, source))
    expected = np.pad(converted(array, target, **terms), widths, constant_values=value)
    out, parent = data.draw(views(expected.shape, target))
    assert_same(lb.pad(array, widths, value, dtype=target, **terms), expected)
    assert_only_view_written(
        out, parent, lambda: lb.pad(array, widths, value, out, **terms), expected
    )


@given(st.data(), shapes)
def test_a_group_shares_a_scale_and_a_shift(data: st.DataObject, shape: list[int]) -> None:
    group = data.draw(st.lists(st.sampled_from([1, 2, 3, 16]), min_size=1, max_size=len(shape)))
    sizes = [1] * (len(shape) - len(group)) + group
    blocks = [-(-extent // size) for extent, size in zip(shape, sizes, strict=True)]
    source, target, terms = data.draw(conversions(blocks).filter(lambda it: it[2]))
    src, _ = data.draw(views(shape, source))
    dst, parent = data.draw(views(shape, target))
    block_of = np.ix_(
        *(np.arange(extent) // size for extent, size in zip(shape, sizes, strict=True))
    )
    each = {name: np.broadcast_to(term, blocks)[block_of] for name, term in terms.items()}
    expected = converted(src, target, **each)
    assert_same(lb.contiguous(src, target, group=group, **terms), expected)
    assert_only_view_written(dst, parent, lambda: lb.copy(dst, src, group=group, **terms), expected)


@given(st.data(), st.tuples(extents, extents))
def test_pack_converts_into_any_array(data: st.DataObject, shape: tuple[int, int]) -> None:
    source, target, terms = data.draw(conversions(shape))
    array, _ = data.draw(views(shape, source))
    padded = np.pad(converted(array, target, **terms), [(0, 0), (0, -shape[1] % 4)])
    expected = padded.reshape(shape[0], padded.shape[1] // 4, 4).transpose(1, 0, 2)
    assert_same(lb.pack(array, "Ba4b", target, **terms), expected)
    expected = data.draw(st.sampled_from([expected, expected.ravel()]))
    out, parent = data.draw(views(expected.shape, target))
    assert_only_view_written(
        out, parent, lambda: lb.pack(array, "Ba4b", out=out, **terms), expected
    )


def test_the_arrays_and_the_indices_may_overlap() -> None:
    array = np.array([3, 0, 2, 1])
    assert lb.take(array, array, out=array) is array and array.tolist() == [1, 3, 2, 0]
    lb.scatter(array, array, array[::-1])
    assert array.tolist() == [1, 0, 3, 2]
    for value in (0, 7):
        array = np.arange(1, 6)
        assert lb.pad(array[:3], 1, value, array).tolist() == [value, 1, 2, 3, value]
    matrix = np.arange(4).reshape(2, 2)
    assert lb.pack(matrix, "ba", out=matrix).tolist() == [[0, 2], [1, 3]]


@pytest.mark.parametrize("source", ["<i4", ">i4", "?"])
@pytest.mark.parametrize("target", ["<i4", ">i4", ">f8"])
def test_fields_of_records_in_either_byte_order(source: str, target: str) -> None:
    def field(shape: tuple[int, int], dtype: str) -> np.ndarray:
        return np.ones(shape, [("skipped", "u1"), ("kept", dtype)])["kept"]

    array = field((4, 3), source)
    array[...] = np.arange(12).reshape(4, 3) % 5
    for indices in ([2], [3, 0]):
        taken = lb.take(array, np.array(indices, ">i2"), out=field((len(indices), 3), target))
        assert (taken == array[indices]).all()
        dst, expected = field((4, 3), target), np.ones((4, 3))
        lb.scatter(dst, indices, array[1])
        expected[indices] = array[1]
        assert (dst == expected).all()
    for value in (0, 1):
        padded = lb.pad(array, 1, value, field((6, 5), target))
        assert (padded == np.pad(array, 1, constant_values=value)).all()
    assert (lb.pack(array, "ba", out=field((3, 4), target)) == array.T).all()


def test_threads_and_new_tables_with_one_plan() -> None:
    pool = filled((600, 4096), np.dtype("u1"), 0)
    for seed in range(2):
        indices = np.random.default_rng(seed).permutation(600)[:500]
        assert_same(lb.take(pool, indices, threads=2), pool[indices])
        back = np.zeros_like(pool)
        lb.scatter(back, indices, pool[indices], threads=2)
        assert_same(back, np.where(np.isin(range(600), indices)[:, None], pool, 0))
    assert lb.take(pool.T, range(3), None).tolist() == pool[:3, 0].tolist()


def test_a_mistake_is_named_as_it_was_written_and_nothing_is_written() -> None:
    src, dst = np.ones((4, 3), "u1"), np.zeros((4, 3), "u1")
    shared = np.lib.stride_tricks.as_strided(dst, (3, 3), (0, 1))
    frozen = np.broadcast_to(dst, dst.shape)
    for mistake, error, cause in [
        (lambda: lb.take(src, [0, 1, 2, -5], out=dst), IndexError, "index -5 .* 4 entries"),
        (lambda: lb.take(src, np.uint64(2**64 - 1)), IndexError, str(2**64 - 1)),
        (lambda: lb.take(src[:0], [0]), IndexError, "index 0 "),
        (lambda: lb.scatter(dst, [0, 3], src[:, :2], -1), IndexError, "index 3 .* axis -1"),
        (lambda: lb.scatter(dst, [1, -2, -2], src[0]), ValueError, "index -2 is repeated;"),
        (lambda: lb.scatter(dst[::-1], [0, 3, -1], src[0]), ValueError, "3 is repeated as -1"),
        (lambda: lb.scatter(dst, [0, 1, 2, 3, 2], src[0]), ValueError, "index 2 is repeated"),
        (lambda: lb.scatter(dst, [0], src), ValueError, r"the indices pick \(1, 3\)"),
        (lambda: lb.scatter(dst, [True, False], src[0]), TypeError, "integers"),
        (lambda: lb.scatter(frozen, [0], src[0]), ValueError, "read-only"),
        (lambda: lb.take(src, [0.0]), TypeError, "integers"),
        (lambda: lb.take(src, [0], 2), ValueError, "axis 2"),
        (lambda: lb.take(src, [0], out=dst), ValueError, r"result has shape \(1, 3\)"),
        (lambda: lb.take(src, range(4), out=dst, dtype="f4"), TypeError, "out is uint8"),
        (lambda: lb.pad(src, -1), ValueError, "a width is -1"),
        (lambda: lb.pad(src, 1.5), TypeError, "widths"),
        (lambda: lb.pad(src, (1, 2, 3)), ValueError, "a pair for each axis"),
        (lambda: lb.pad(src[:2, :1], 1, 300, dst), ValueError, "uint8 cannot hold"),
        (lambda: lb.pad(src[:2, :1], 1, (1, 2), dst), TypeError, "one number"),
        (lambda: lb.pad(src[:1, :1], 1, 0, shared), ValueError, "share memory"),
        (lambda: lb.pad(src[:1, :1], 1, 5, shared), ValueError, "share memory"),
        (lambda: lb.pad(np.ones([1] * 13), (0, 1)), ValueError, "at most 12 axes"),
        (lambda: lb.copy(dst, src, group=2), ValueError, "needs a scale"),
        (lambda: lb.copy(dst, src, 2, group=(2, 0)), ValueError, "1 or more"),
        (lambda: lb.copy(dst, src, 2, group=(2, 2, 2)), ValueError, "dst has 2"),
        (lambda: lb.copy(dst, src, src, group=(3, 2)), ValueError, r"blocks \(2, 2\)"),
        (lambda: lb.pack(src, "ba", out=dst), ValueError, r"takes \(3, 4\)"),
    ]:
        with pytest.raises(error, match=cause):
            mistake()
        assert not dst.any()


def test_the_engines_take_tables_borders_and_groups(tmp_path: Path) -> None:
    rows = measure(
        tmp_path, OPTION_CASES, "--engine", "numpy", "--engine", "lb.copy", "--threads", 1
    )
    assert [(row["case"], row["note"]) for row in rows[::2] if row["status"] != "ok"] == []
    assert "".join(row["status"][0] for row in rows[1::2]) == "oooooooooosss"
