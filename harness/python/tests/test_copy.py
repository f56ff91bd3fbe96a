import array
import ctypes
import itertools
import platform
import sys
import threading
from typing import Any

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import as_strided, sliding_window_view

import layoutbench as lb
from support import (
    CONVERTIBLE,
    MOVABLE,
    assert_same,
    broadcast_to,
    converted,
    filled,
    python,
    shapes,
    views,
)


def check(dst: np.ndarray, parent: np.ndarray, src: np.ndarray, **options: Any) -> None:
    """All of `parent` must end as NumPy would leave it, the gaps of `dst` included."""
    terms = options.get("scale"), options.get("shift")
    before = parent.copy()
    np.copyto(dst, converted(src, dst.dtype, *terms))
    expected = parent.copy()
    parent[...] = before
    lb.copy(dst, src, **options)
    assert_same(parent, expected)


@given(st.data(), shapes, st.sampled_from(MOVABLE), st.sampled_from([1, 2]))
def test_any_view_moves_to_any_other(
    data: st.DataObject, shape: list[int], dtype: np.dtype, threads: int
) -> None:
    dst, parent = data.draw(views(shape, dtype))
    src, _ = data.draw(views(data.draw(st.just(shape) | broadcast_to(shape)), dtype))
    check(dst, parent, src, threads=threads)
    assert dst.tobytes() == np.broadcast_to(src, shape).tobytes()


@given(st.data(), shapes, st.sampled_from(CONVERTIBLE), st.sampled_from(CONVERTIBLE))
def test_conversions_follow_the_rules(
    data: st.DataObject, shape: list[int], source: np.dtype, target: np.dtype
) -> None:
    dst, parent = data.draw(views(shape, target))
    src, _ = data.draw(views(data.draw(st.just(shape) | broadcast_to(shape)), source))
    arrays = st.tuples(broadcast_to(shape), st.sampled_from(CONVERTIBLE[:3]))
    terms = st.none() | st.floats(-9, 9) | arrays.flatmap(lambda a: views(*a).map(lambda v: v[0]))
    check(dst, parent, src, scale=data.draw(terms), shift=data.draw(terms))


@pytest.mark.parametrize("source", CONVERTIBLE, ids=str)
def test_every_pair_of_types(source: np.dtype) -> None:
    for target, scale in itertools.product(CONVERTIBLE, [None, 0.3]):
        dst = np.zeros((19, 35), target)
        check(dst, dst, filled((35, 19), source, 0).T, scale=scale)


@given(st.data(), st.integers(1, 40), st.sampled_from([None, 2.0]))
def test_overlapping_arrays_get_numpys_result(
    data: st.DataObject, size: int, scale: float | None
) -> None:
    parent = np.arange(4 * size * size, dtype="f4").reshape(2 * size, 2 * size)
    forwards = st.integers(0, size).map(lambda start: slice(start, start + size))
    slices = forwards | st.sampled_from([slice(None, None, step) for step in (2, -2)])
    dst, src = (parent[data.draw(slices), data.draw(slices)] for _ in range(2))
    check(dst, parent, src.T if data.draw(st.booleans()) else src, scale=scale)


def test_a_scale_inside_the_destination_is_read_first() -> None:
    dst = np.arange(1, 13, dtype="f4").reshape(3, 4)
    check(dst, dst, dst, scale=dst[0], shift=dst[:, :1])


def test_a_cached_plan_never_stands_in_for_other_values() -> None:
    dst, src, scale = np.zeros(40, "f4"), np.ones(40, "u1"), np.ones(40, "f4")
    for index in [0, 39, 39, 20]:
        scale[index] += 1
        check(dst, dst, src, scale=scale)
    for number in [0.0, -0.0, *range(600)]:
        check(dst, dst, src, scale=number)


def test_ranks_beyond_the_kernels() -> None:
    src = filled([2] * 15, np.dtype("i2"), 0).T[::-1]
    for dtype, scale in [("i2", None), ("f4", filled([2, 1, 2] * 5, np.dtype("i1"), 1))]:
        dst = np.zeros([2] * 15, dtype)[:, ::-1]
        check(dst, dst.base, src, scale=scale)


def test_strides_that_are_no_whole_elements() -> None:
    for source, target, scale in [("f4", "f4", None), ("i2", "f8", 0.5)]:
        records = np.zeros((6, 7), [("tag", "u1"), ("from", source), ("to", target)])
        records["from"] = np.arange(42).reshape(6, 7)
        lb.copy(records["to"], records["from"][::-1], scale)
        assert (records["to"] == records["from"][::-1] * (scale or 1)).all()
        assert not records["tag"].any()


def test_misaligned_and_self_overlapping_sources() -> None:
    memory = filled([8 * 300 + 1], np.dtype("u1"), 0)
    src = sliding_window_view(memory[1:].view("f8"), 50)
    for dtype in ("f8", "f2"):
        dst = np.zeros(src.size * np.dtype(dtype).itemsize + 3, "u1")[3:].view(dtype)
        check(dst.reshape(50, -1).T, dst, src)


def test_large_arrays_on_threads() -> None:
    src = filled((700, 900, 3), np.dtype("u1"), 0)[10:-10, 10:-10, ::-1].transpose(2, 0, 1)
    dst = np.zeros(src.shape, "f4")
    check(dst, dst, src, scale=[[[0.1]], [[0.2]], [[0.3]]], shift=-1, threads=1000)


class OnlyDLPack:
    def __init__(self, array: np.ndarray) -> None:
        self.array = array

    def __dlpack__(self, **options: Any) -> object:
        return self.array.__dlpack__(**options)


class OldDLPack(OnlyDLPack):
    def __dlpack__(self) -> object:
        return self.array.__dlpack__()


class OnDevice(OnlyDLPack):
    def __dlpack__(self) -> object:
        capsule = self.array.__dlpack__()
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        ctypes.c_int32.from_address(tensor + ctypes.sizeof(ctypes.c_void_p)).value = 2
        return capsule


@pytest.mark.parametrize("wrap", [OnlyDLPack, OldDLPack, memoryview])
def test_other_exporters(wrap: Any) -> None:
    dst, src = np.zeros((3, 4), "f2"), np.arange(12).reshape(4, 3).T[::-1]
    lb.copy(wrap(dst), wrap(src), scale=wrap(np.arange(4.0)))
    assert (dst == src * np.arange(4)).all()


def test_the_standard_librarys_buffers() -> None:
    floats, shorts, text = array.array("f", [0] * 3), (ctypes.c_int16 * 3 * 2)(), bytearray(3)
    lb.copy(floats, b"abc", shift=1)
    lb.copy(shorts, floats)
    lb.copy(text, shorts[1])
    assert text == b"bcd"


class TwoBytes(ctypes.Union):
    """Its buffer has the format `B` with items of two bytes, as MLX's bfloat16 has."""

    _fields_ = (("bits", ctypes.c_uint16),)


def test_a_format_that_disagrees_with_its_item_size_gives_way_to_dlpack() -> None:
    class Halves(TwoBytes * 3):
        def __dlpack__(self) -> object:
            return np.frombuffer(self, "f2").__dlpack__()

    values = np.array([1.5, -2, 3], "f2")
    assert_same(lb.contiguous(Halves.from_buffer(values), "f4"), values.astype("f4"))
    lb.copy(Halves.from_buffer(values), np.arange(3))
    assert values.tolist() == [0, 1, 2]


@pytest.mark.parametrize("dtype", CONVERTIBLE, ids=str)
def test_any_true_byte_converts_to_one(dtype: np.dtype) -> None:
    mask = np.array([[0, 1, 2], [128, 255, 0]], "u1").view(bool).T
    assert lb.contiguous(mask, dtype).tolist() == [[0, 1], [1, 1], [1, 0]]
    assert lb.contiguous(mask, dtype, scale=3, shift=1).tolist() == [[1, 4], [4, 4], [4, 1]]


def test_overflow_to_float8_e4m3_saturates() -> None:
    values = np.array([448, 465, 1e30, np.inf, -500, -np.inf], "f4")
    assert lb.contiguous(values, "float8_e4m3fn").tolist() == [448] * 4 + [-448] * 2


@pytest.mark.parametrize("form", [int, np.int64, np.float64, lambda number: [number] * 2])
def test_a_64_bit_type_keeps_the_scale_and_the_shift_whole(form: Any) -> None:
    big = 1_700_000_001
    assert lb.contiguous(np.arange(2), shift=form(big)).tolist() == [big, big + 1]
    assert lb.contiguous(np.arange(2, dtype="u1"), "f8", scale=form(big)).tolist() == [0, big]
    assert lb.contiguous(np.array([big, big + 1.0]), "f4", shift=form(-big)).tolist() == [0, 1]


def swapped(array: np.ndarray) -> np.ndarray:
    return array.byteswap().view(array.dtype.newbyteorder())


@pytest.mark.parametrize("dtype", ["i2", "u4", "i8", "f2", "f4", "f8", "c8", "c16", "bfloat16"])
def test_the_other_byte_order_is_read_and_written(dtype: str) -> None:
    values = filled((6, 5), np.dtype(dtype), 0)
    assert_same(lb.contiguous(swapped(values).T[::-1]), values.T[::-1])
    assert_same(lb.unpack(swapped(lb.pack(swapped(values), "aB4b")), "aB4b", (6, 5)), values)
    for src in (values, swapped(values)):
        dst = swapped(np.zeros((5, 6), dtype))
        lb.copy(dst.T, src)
        assert dst.T.tobytes() == swapped(values).tobytes()
        lb.copy(dst, dst[::-1])
        assert dst[::-1].T.tobytes() == swapped(values).tobytes()


def test_the_other_byte_order_converts() -> None:
    src, scale = filled((6, 5), np.dtype("i2"), 0), np.arange(5, dtype="f4")
    dst = swapped(np.zeros((6, 5), "f4"))
    lb.copy(dst, swapped(src), swapped(scale))
    assert (dst == src * scale).all()


@pytest.mark.parametrize("dtype", CONVERTIBLE, ids=str)
def test_a_scalar_of_any_type_is_a_scale(dtype: np.dtype) -> None:
    assert lb.contiguous(np.ones(2), scale=dtype.type(3), shift=dtype.type(2)).tolist() == [5, 5]


def test_writing_a_tensor_raises_its_version() -> None:
    # A stand-in with the names of PyTorch's that matter; test_frameworks.py has the real one.
    code = """
        import sys, types
        class Tensor:
            version, requires_grad = 0, False
            def __init__(self): self.array = np.zeros(3)
            def __dlpack__(self): return self.array.__dlpack__()
            def is_neg(self): return False
        def increment_version(tensor): tensor.version += 1
        sys.modules["torch"] = types.SimpleNamespace(Tensor=Tensor)
        sys.modules["torch.autograd.graph"] = types.SimpleNamespace(
            increment_version=increment_version
        )
        dst, src = Tensor(), Tensor()
        lb.copy(dst, src)
        print(dst.version, src.version)
    """
    assert python(code) == "1 0"


def read_only(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array


ONES = np.ones((2, 3), "f4")


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"src": ONES.T}, ValueError, r"src has shape \(3, 2\).* shape \(2, 3\)"),
        ({"src": np.ones((2, 2, 3))}, ValueError, "does not broadcast"),
        ({"src": [1, 2, 3]}, TypeError, "src must be an array.* list"),
        ({"src": None}, TypeError, "src must be an array"),
        ({"src": ONES.astype(object)}, TypeError, "src.*not numbers"),
        ({"src": ONES.astype("U3")}, TypeError, "src.*not numbers"),
        ({"src": ONES.astype("M8[s]")}, TypeError, "datetime64"),
        ({"src": ONES.astype(ml_dtypes.float8_e4m3)}, TypeError, "cannot convert f8_e4m3ieee"),
        ({"src": ONES.astype(ml_dtypes.int4)}, TypeError, "int4"),
        ({"src": (TwoBytes * 3)()}, TypeError, "format 'B' and 2 bytes"),
        ({"src": ONES.astype("c8")}, TypeError, "cannot convert c64 to f32"),
        ({"src": OnDevice(ONES)}, ValueError, "not on the CPU"),
        ({"dst": read_only(ONES.copy())}, ValueError, "read-only"),
        ({"dst": OnlyDLPack(read_only(ONES.copy()))}, ValueError, "read-only"),
        ({"dst": b"abc", "src": ONES[0]}, ValueError, "read-only"),
        ({"dst": as_strided(np.zeros(3), (2, 3), (0, 8))}, ValueError, "share memory"),
        ({"dst": as_strided(np.zeros(3), (2, 3), (1 << 62, 1 << 62))}, ValueError, "outside"),
        ({"scale": np.ones(2)}, ValueError, r"scale has shape \(2,\)"),
        ({"shift": "1"}, TypeError, "shift must be an array"),
        ({"shift": 1j}, TypeError, "shift must be an array"),
        ({"scale": np.ones(3, "c8")}, TypeError, "real numbers"),
        ({"scale": 10**400}, ValueError, "too large"),
        ({"threads": 0}, ValueError, "1 or more"),
        ({"threads": -(10**30)}, ValueError, "1 or more"),
        ({"threads": 1.5}, TypeError, "integer"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(
    arguments: dict[str, Any], error: type[Exception], cause: str
) -> None:
    dst = np.zeros((2, 3), "f4")
    with pytest.raises(error, match=cause):
        lb.copy(**{"dst": dst, "src": ONES, **arguments})
    assert not dst.any()


def test_the_gil_is_released() -> None:
    # With this interval, the other thread runs only if the GIL is given up.
    code = """
        import sys, threading
        sys.setswitchinterval(1000)
        dst, src, go, ran = np.empty(1 << 22), np.ones(1 << 22), threading.Event(), []
        threading.Thread(target=lambda: ran.append(go.wait())).start()
        go.set()
        for _ in range(2000):
            if not ran:
                lb.copy(dst, src)
        print(ran)
    """
    assert python(code) == "[True]"


def test_threads_may_copy_at_once() -> None:
    dst, src = np.zeros((200, 200, 4), "i4"), filled((4, 200, 200), np.dtype("i4"), 0)
    copies = [threading.Thread(target=lb.copy, args=(dst[..., i], src[i].T)) for i in range(4)]
    for copy in copies:
        copy.start()
    for copy in copies:
        copy.join()
    assert (dst == src.T).all()


@pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="it edits x86's fenv_t"
)
def test_workers_follow_the_callers_floating_point_mode() -> None:
    code = """
        import ctypes
        libm, environment = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
        src = np.full(1 << 22, 1e-40, "f4")
        # As torch.set_flush_denormal does, in MXCSR.
        for flush in (0x8040, 0, 0x8040):
            libm.fegetenv(environment)
            environment[7] = environment[7] & ~0x8040 | flush
            libm.fesetenv(environment)
            print(lb.contiguous(src, scale=2, threads=2).view("u4").astype(bool).mean())
    """
    assert python(code).split() == ["0.0", "1.0", "0.0"]


def test_the_smallest_thread_stack_is_enough() -> None:
    code = """
        import os, threading
        src = np.arange(1 << 20, dtype="f4").reshape(4, 64, 64, 64).transpose(0, 3, 1, 2)
        def work():
            for threads in (1, 2):
                print((lb.contiguous(src, "f8", scale=2, threads=threads) == 2 * src).all())
            print((lb.unpack(lb.pack(src, "nChw16c"), "nChw16c", src.shape) == src).all())
            rows = lb.bench(np.zeros((9, 8), "f2"), np.zeros((8, 9), "f4").T, time=0.005).rows
            print(rows[0]["status"])
        threading.stack_size(max(32 << 10, os.sysconf("SC_THREAD_STACK_MIN")))
        threading.Thread(target=work).start()
    """
    assert python(code).split() == ["True", "True", "True", "ok"]


def test_a_forked_child_copies_on_threads_of_its_own() -> None:
    code = """
        import os
        src = np.arange(1 << 22, dtype="f4").reshape(2048, 2048).T
        lb.contiguous(src, threads=2)
        if os.fork() == 0:
            os._exit(7 if (lb.contiguous(src, threads=2) == src).all() else 1)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert python(code) == "7"
