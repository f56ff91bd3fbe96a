"""PyTorch's and JAX's arrays, and the frameworks as engines: `scripts/test-python --frameworks`."""

import itertools
import os
import weakref
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import layoutbench as lb
from layoutbench._arrays import View
from layoutbench._engines import load
from layoutbench._engines.task import Task
from support import OPTION_CASES, PLAIN_CASES, measure

pytestmark = pytest.mark.frameworks

# The first compilation can take minutes on a busy machine.
PATIENTLY = "--timeout", 900


@pytest.fixture
def torch() -> Any:
    import torch

    torch.manual_seed(0)
    return torch


def test_tensors_of_every_float_type(torch: Any) -> None:
    types = [torch.float32, torch.bfloat16, torch.float16, torch.float8_e5m2, torch.float8_e4m3fn]
    for source, target in itertools.product(types, types):
        src = torch.randn(2, 9, 11, 5).to(source).permute(0, 3, 1, 2)[:, 1:]
        dst, scale = torch.empty(src.shape, dtype=target), torch.rand(4, 1, 1).bfloat16()
        lb.copy(dst, src, scale, shift=torch.tensor(0.5))
        assert torch.equal(dst.float(), (src.float() * scale.float() + 0.5).to(target).float())


def test_new_arrays_are_tensors_for_tensors(torch: Any) -> None:
    src = torch.randn(2, 1, 3, 3).bfloat16().expand(2, 5, 3, 3)
    assert torch.equal(lb.unpack(lb.pack(src, "nChw8c"), "nChw8c", src.shape), src)
    assert torch.equal(lb.contiguous(src, torch.float32), src.float())
    assert lb.contiguous(torch.empty(0, 3)).shape == (0, 3)


def test_backward_notices_a_tensor_that_was_written(torch: Any) -> None:
    for saved in (torch.ones(3), torch.nn.Parameter(torch.ones(3), requires_grad=False)):
        loss = (torch.ones(3, requires_grad=True) * saved).sum()
        lb.copy(saved[1:] if type(saved) is torch.Tensor else saved, np.zeros(1))
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
    with torch.inference_mode():
        assert lb.contiguous(torch.ones(2), scale=2).tolist() == [2, 2]


def test_tensors_are_taken_scattered_and_padded(torch: Any) -> None:
    pool, indices = torch.randn(9, 4).bfloat16(), torch.tensor([[7, -9], [2, 3]], dtype=torch.int32)
    assert torch.equal(lb.take(pool, indices, dtype=torch.float32), pool[indices].float())
    assert torch.equal(lb.pad(pool, 1, -1.5), torch.nn.functional.pad(pool, [1] * 4, value=-1.5))
    for write in (
        lambda out: lb.take(pool, range(9), out=out),
        lambda out: lb.scatter(out, torch.arange(9), pool),
        lambda out: lb.pad(pool, 0, out=out),
        lambda out: lb.pack(pool, "ab", out=out),
    ):
        saved = torch.ones(9, 4)
        loss = (torch.ones(9, 4, requires_grad=True) * saved).sum()
        write(saved)
        assert torch.equal(saved, pool.float())
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


def test_bench_gives_valid_truth_values(torch: Any) -> None:
    dst, src = torch.empty(30, 40, dtype=torch.bool), torch.empty(40, 30, dtype=torch.bool).T
    functions = {"copy_": torch.Tensor.copy_, "ones": lambda dst, src: dst.fill_(True)}
    rows = lb.bench(dst, src, functions, time=0.01).rows
    assert [row["status"] for row in rows] == ["ok", "ok", "wrong"]


@pytest.mark.parametrize("engine", ["torch", "torch-compile"])
def test_pytorch_takes_tables_borders_and_groups(engine: str, tmp_path: Path) -> None:
    rows = measure(tmp_path, OPTION_CASES, "--engine", engine, "--threads", 1, *PATIENTLY)
    assert [(row["case"], row["note"]) for row in rows if row["status"] != "ok"] == []


def test_opencv_declines_tables_borders_and_groups(tmp_path: Path) -> None:
    _, *rows = measure(
        tmp_path, ["copy u8 9 a", *OPTION_CASES], "--engine", "opencv", "--threads", 1
    )
    assert all("takes no tables" in row["note"] for row in rows)


def test_a_copy_keeps_no_tensor_alive(torch: Any) -> None:
    memory = np.ones(3)
    alive = weakref.ref(memory)
    lb.copy(torch.from_numpy(memory), torch.from_numpy(memory))
    del memory
    assert alive() is None


def test_tensors_that_are_not_plain_memory_are_refused(torch: Any) -> None:
    for tensor, cause in [
        (torch.ones(3, requires_grad=True), "detach"),
        (torch.ones(3, device="meta"), "CPU"),
        (torch.ones(3).to_sparse(), "strided"),
        (torch.ones(3, dtype=torch.cfloat).conj(), "conjugate"),
        (torch.ones(3, dtype=torch.cfloat).conj().imag, "resolve_neg"),
    ]:
        with pytest.raises(ValueError, match=cause):
            lb.copy(np.zeros(3), tensor)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_jax_arrays_are_read_and_never_written(dtype: str) -> None:
    import jax.numpy as jnp

    array = jnp.arange(6, dtype=dtype).reshape(2, 3)
    assert lb.contiguous(array, "f4", scale=2).tolist() == [[0, 2, 4], [6, 8, 10]]
    with pytest.raises(ValueError, match="read-only"):
        lb.copy(array, np.ones(3))


def test_bench_gives_tensors_for_tensors(torch: Any) -> None:
    threads = torch.get_num_threads()
    dst, src = torch.empty(300, 400, dtype=torch.bfloat16), torch.empty(400, 300).T
    _, row = lb.bench(dst, src, {"torch": torch.Tensor.copy_}, time=0.01).rows
    assert (row["status"], row["note"]) == ("ok", "")
    assert torch.get_num_threads() == threads
    returning = {"torch": lambda dst, src: src.contiguous()}
    _, row = lb.bench(dst.float(), src, returning, time=0.01).rows
    assert row["status"] == "ok" and row["note"].endswith("timed with its allocation")


@pytest.mark.parametrize("engine", ["torch", "torch-compile", "jax"])
def test_an_engine_takes_plain_layouts_and_views(engine: str, tmp_path: Path) -> None:
    rows = measure(tmp_path, PLAIN_CASES, "--engine", engine, "--threads", 1, *PATIENTLY)
    assert [(row["case"], row["note"]) for row in rows if row["status"] != "ok"] == []


@pytest.mark.parametrize("engine", ["numpy", "torch", "jax"])
def test_an_engine_is_right_or_declines_for_every_pair_of_types(
    engine: str, tmp_path: Path
) -> None:
    types = ["f64", "f32", "bf16", "f16", "f8_e5m2", "f8_e4m3", "s32", "s8", "u8"]
    pairs = itertools.product(types, types, ["", "scale=8x1 shift=1"])
    cases = [f"convert {source} {target} 8x64 ab ba {options}" for source, target, options in pairs]
    rows = measure(tmp_path, cases, "--engine", engine, "--threads", 1)
    assert sum(row["status"] == "ok" for row in rows) > 0.75 * len(cases)


@pytest.mark.skipif((os.cpu_count() or 1) < 2, reason="needs two CPUs")
@pytest.mark.parametrize("engine", ["torch", "torch-compile", "jax"])
def test_an_engine_works_on_the_cpus_that_it_is_given(engine: str, tmp_path: Path) -> None:
    cases = ["reorder f32 16x64x56x56 nchw nhwc", "reorder f32 16x64x56x56 nhwc nchw"]
    rows = measure(tmp_path, cases, "--engine", engine, "--threads", "1,2", *PATIENTLY)
    assert [row["cpus"].isdigit() for row in rows] == [True, False] * 2
    assert not any("not given" in row["flags"] for row in rows)


# Together they need every function that the engine knows.
OPENCV_CASES = [
    "copy f32 99x70 strides:128x1",
    "reorder u8 50x70x3 abc bac",
    "reorder bf16 2x64x9x11 nchw nhwc",
    "reorder f64 6x7x8x9 abcd dbac",
    "reorder u8 3x50x70 abc bca",
    "reorder s16 4x50x70 bca abc",
    "convert u8 u8 50x70x3 abc abc flip=c",
    "convert u8 u8 50x70x3 abc abc flip=b",
    "convert u8 u8 50x70x3 abc bac flip=a",
    "convert f32 f32 50x70 ab ba flip=b",
    "convert f32 f16 51x71 ab ab",
    "convert u8 f32 3x90x70 bca abc scale=3x1x1 shift=3x1x1 flip=a",
    "convert f32 u8 3x91x71 abc bca scale=1 flip=a",
    "convert u8 f32 50x70x3 abc abc scale=1x1x3 shift=1",
]


def test_opencv_is_right_or_declines(tmp_path: Path) -> None:
    types = ["f32", "f16", "s16", "u16", "s8", "u8"]
    pairs = itertools.product(types, types, ["", "scale=1", "shift=1", "scale=1 shift=1"])
    cases = [f"convert {source} {target} 9x71 ab ba {options}" for source, target, options in pairs]
    taken = [*OPENCV_CASES, *cases]
    rows = measure(tmp_path, taken + PLAIN_CASES, "--engine", "opencv", "--threads", 1)
    assert [row["case"] for row in rows[: len(OPENCV_CASES)] if row["status"] != "ok"] == []
    assert sum(row["status"] == "ok" for row in rows) > 0.75 * len(rows)


def test_opencv_swaps_channels_by_the_function_made_for_it() -> None:
    # A flip of rows of three pixels gives the same result, several times slower.
    import cv2

    view = View("u8", 1, [50, 70, 3], [210, 3, 1])
    call: Any = load("opencv").plan(Task(view, view, [2], None, None)).bind(1 << 20, 1 << 20)
    assert (call.func, call.args[0].shape) == (cv2.cvtColor, (50, 70, 3))


@pytest.mark.skipif((os.cpu_count() or 1) < 2, reason="needs two CPUs")
def test_opencv_works_on_the_cpus_that_it_is_given(tmp_path: Path) -> None:
    cases = ["convert u8 u8 1080x1920x3 abc abc flip=c"]
    rows = measure(tmp_path, cases, "--engine", "opencv", "--threads", "1,2")
    assert [row["cpus"].isdigit() for row in rows] == [True, False]
    assert not any("not given" in row["flags"] for row in rows)


def test_xla_is_verified_where_it_gets_a_copy_of_the_source(tmp_path: Path) -> None:
    cases = ["convert f32 f16 20x30 ab ba", "convert f32 f16 20x30 strides:64x2 ab"]
    rows = measure(tmp_path, cases, "--engine", "jax", "--threads", 1, "--offset", "0,16")
    assert [row["status"] for row in rows] == ["ok"] * 4


def test_xla_is_not_timed_where_its_own_buffer_would_flatter_it(tmp_path: Path) -> None:
    flags = "--engine", "jax", "--threads", 1, "--cache", "warm,cold"
    warm, cold = measure(tmp_path, ["reorder f32 64x64 ab ba"], *flags)
    assert (warm["status"], cold["status"]) == ("ok", "skipped")
