import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import layoutbench as lb
from support import MOVABLE, assert_same, converted, filled, shapes, views


@given(st.data(), shapes, st.sampled_from(MOVABLE))
def test_a_contiguous_copy(data: st.DataObject, shape: list[int], dtype: np.dtype) -> None:
    src, parent = data.draw(views(shape, dtype))
    copy = lb.contiguous(src)
    assert copy.flags.c_contiguous and copy.flags.writeable
    assert not np.shares_memory(copy, parent)
    assert_same(copy, src)


@pytest.mark.parametrize("dtype", [np.float16, "float16", "f2", np.dtype("f2")])
def test_a_contiguous_copy_converts(dtype: object) -> None:
    src = filled((5, 7), np.dtype("u1"), 0).T
    assert_same(lb.contiguous(src, dtype, 0.1, -1), converted(src, np.dtype("f2"), 0.1, -1))


@given(
    st.data(),
    st.tuples(st.integers(0, 2), st.integers(1, 40), st.integers(1, 9), st.integers(1, 9)),
    st.sampled_from(MOVABLE),
    st.sampled_from([4, 8, 16]),
)
def test_channels_are_packed_as_numpy_would(
    data: st.DataObject, shape: tuple[int, int, int, int], dtype: np.dtype, block: int
) -> None:
    src, _ = data.draw(views(shape, dtype))
    n, c, h, w = shape
    blocks = -(-c // block)
    padded = np.zeros((n, blocks * block, h, w), dtype)
    padded[:, :c] = src
    packed = lb.pack(src, f"nChw{block}c")
    assert_same(packed, padded.reshape(n, blocks, block, h, w).transpose(0, 1, 3, 4, 2))
    for form in (packed, packed.ravel(), np.asfortranarray(packed)):
        assert_same(lb.unpack(form, f"nChw{block}c", shape), src)


def test_several_blocks_and_none() -> None:
    weights = filled((32, 16, 3, 3), np.dtype("i1"), 0)
    expected = weights.reshape(2, 16, 1, 4, 4, 3, 3).transpose(0, 2, 5, 6, 3, 1, 4)
    assert_same(lb.pack(weights, "OIhw4i16o4i"), expected)
    assert_same(lb.pack(weights, "channels_last"), weights.transpose(0, 2, 3, 1))


def test_mistakes_are_refused() -> None:
    array = np.ones((1, 3, 4, 4), "f4")
    for mistake, cause in [
        (lambda: lb.pack(array, "nChw16x"), "nChw16c"),
        (lambda: lb.pack(array[0], "nChw16c"), "3"),
        (lambda: lb.pack(array, "strides:99x32x8x1"), "no gaps"),
        (lambda: lb.unpack(array, "nChw8c", array.shape), r"takes \(1, 1, 4, 4, 8\)"),
        (lambda: lb.unpack(array, "nchw", (1, -1, 4, 4)), "negative"),
    ]:
        with pytest.raises(ValueError, match=cause):
            mistake()
    with pytest.raises(TypeError, match="not supported"):
        lb.contiguous(array, object)
