import csv
import pickle
import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import layoutbench as lb
from support import command, python

BRIEFLY = 0.005


def fails(dst: np.ndarray, src: np.ndarray) -> None:
    raise KeyError("no such plane")


@pytest.fixture(scope="module")
def run() -> lb.Run:
    dst, src = np.zeros((3, 20, 30), "u1"), np.ones((20, 30, 3), "u1").transpose(2, 0, 1)
    functions = {"-<b>": np.copyto, "idle": lambda dst, src: None, "1": fails}
    run = lb.bench(dst, src, functions, time=BRIEFLY)
    assert not dst.any()
    return run


def test_functions_are_verified_before_they_are_timed(run: lb.Run) -> None:
    ours, right, idle, failing = run.rows
    assert [row["engine"] for row in run.rows] == ["layoutbench", "-<b>", "idle", "1"]
    assert [row["status"] for row in run.rows] == ["ok", "ok", "wrong", "wrong"]
    assert ours["case"] == "reorder u8 3x20x30 bca abc"
    assert (right["bytes"], right["threads"]) == (3600, 1)
    assert right["gbps"] == pytest.approx(3600 / right["median_ns"], rel=1e-5)
    assert right["empty_call_ns"] > 0 and ours["empty_call_ns"] is None
    assert idle["median_ns"] is None and "wrong element" in idle["note"]
    assert "KeyError: 'no such plane'" in failing["note"]


def test_a_run_prints_and_plots(run: lb.Run) -> None:
    assert "-<b>" in str(run) and "no such plane" in repr(run)
    page = run._repr_html_()
    assert "data:image/svg+xml" in page and "<b>" not in page
    assert pickle.loads(pickle.dumps(run)).rows == run.rows


def test_a_saved_run_is_like_the_commands(run: lb.Run, tmp_path: Path) -> None:
    assert "<svg" in run.save(tmp_path / "new" / "run").read_text()
    with open(tmp_path / "new" / "run" / "results.csv", newline="") as file:
        assert next(csv.reader(file)) == list(run.rows[0])
    assert "idle" in command("report", tmp_path / "new" / "run", "--out", tmp_path / "again").stdout
    with pytest.raises(FileExistsError):
        run.save(str(tmp_path / "new" / "run"))


@pytest.mark.parametrize("name", ["results.csv", "report.html", "summary.md"])
def test_saving_replaces_no_file(run: lb.Run, name: str, tmp_path: Path) -> None:
    (tmp_path / name).write_text("mine")
    with pytest.raises(FileExistsError, match=name):
        run.save(tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("dst", "src", "options"),
    [
        (np.zeros((6, 9))[::-1, 1:], np.zeros((9, 8))[:6, ::-1], {}),
        (np.zeros((6, 8), "f2"), np.zeros(8, "f4"), {}),
        (np.zeros((), "i8"), np.zeros((), "i8"), {}),
        (
            np.zeros((4, 5), "f4")[::-1],
            np.zeros((4, 5), "u1"),
            {"scale": [[1], [2], [3], [4]], "shift": 2},
        ),
    ],
)
def test_functions_get_arrays_like_those_given(
    dst: np.ndarray, src: np.ndarray, options: dict[str, Any]
) -> None:
    def copy(target: np.ndarray, source: np.ndarray, **terms: np.ndarray) -> None:
        for made, given in [(target, dst), (source, src)]:
            assert (made.shape, made.strides, made.dtype) == (
                given.shape,
                given.strides,
                given.dtype,
            )
        assert not source.flags.writeable and terms.keys() == options.keys()
        target[...] = source * terms["scale"] + terms["shift"] if terms else source

    rows = lb.bench(dst, src, {"mine": copy, "ours": lb.copy}, time=BRIEFLY, **options).rows
    assert [(row["status"], row["note"]) for row in rows] == [("ok", "")] * 3


def test_the_buffers_start_where_the_arrays_do() -> None:
    def array_at(offset: int) -> np.ndarray:
        memory = np.zeros(400 + 128, "u1")
        return memory[-memory.ctypes.data % 64 + offset :][:400].view("f4")

    starts = set()

    def mine(dst: np.ndarray, src: np.ndarray) -> None:
        starts.add((dst.ctypes.data % 64, src.ctypes.data % 64))
        dst[...] = src

    rows = lb.bench(array_at(16), array_at(37), {"mine": mine}, time=BRIEFLY).rows
    assert [(row["status"], row["offset"], row["src_offset"]) for row in rows] == [
        ("ok", 16, 36)
    ] * 2
    assert starts == {(16, 36)}


def outcomes(run: lb.Run) -> dict[str, str]:
    return {row["engine"]: f"{row['status']}: {row['note']}" for row in run.rows}


def test_a_function_may_return_its_result() -> None:
    functions = {
        "new": lambda dst, src: np.ascontiguousarray(src),
        "dst": lambda dst, src: np.positive(src, out=dst),
        "both": lambda dst, src: (np.copyto(dst, src), np.zeros(3))[1],
        "values": lambda dst, src: src[::-1].copy(),
        "view": lambda dst, src: src,
        "layout": lambda dst, src: src.copy("K"),
        "shape": lambda dst, src: src[:1].copy(),
    }
    run = lb.bench(np.zeros((20, 30), "i4"), np.zeros((30, 20), "i4").T, functions, time=BRIEFLY)
    found = outcomes(run)
    assert found["new"] == "ok: returns its result, and is timed with its allocation"
    assert "timed with its allocation" in str(run)
    assert found["dst"] == found["both"] == "ok: "
    assert found["values"].startswith("wrong: wrong element")
    for name in ("view", "layout", "shape"):
        assert re.match(f"wrong: .*returned .*{name.replace('layout', 'strides')}", found[name])


def test_ordinary_preprocessing_is_compared_within_a_tolerance() -> None:
    src, dst = np.zeros((20, 30, 3), "u1").transpose(2, 0, 1), np.zeros((3, 20, 30), "f4")
    mean, std = np.reshape([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], (2, 3, 1, 1))
    functions = {
        "right": lambda dst, src: np.copyto(dst, (src / 255 - mean) / std),
        "returns": lambda dst, src: (src / 255 - mean) / std,
        "256": lambda dst, src: np.copyto(dst, (src / 256 - mean) / std),
        "idle": lambda dst, src: None,
    }
    bench = partial(lb.bench, dst, src, functions, scale=1 / (255 * std), shift=-mean / std)
    exact = outcomes(bench(time=BRIEFLY))
    assert re.match(r"wrong: .*expected -?\d\.\d+, found -?\d\.\d+.*`rtol`", exact["right"])
    for tolerance in ({"atol": 1e-5}, {"rtol": 1e-3}):
        close = outcomes(bench(time=BRIEFLY, **tolerance))
        assert close["layoutbench"] == close["right"] == "ok: "
        assert re.match("ok: returns.*as float64 and in another layout", close["returns"])
        assert close["256"].startswith("wrong") and close["idle"].startswith("wrong")


def test_a_function_gets_the_callers_scale_and_shift() -> None:
    scale, seen = np.array([[0.1], [2], [-3]], "f4"), []

    def mine(dst: np.ndarray, src: np.ndarray, shift: np.ndarray) -> None:
        seen.append(shift.tolist())
        dst[...] = src * scale + shift

    dst, src = np.zeros((3, 2), "f4")[::-1], np.zeros((3, 2), "u1")
    run = lb.bench(dst, src, {"mine": mine}, scale=scale, shift=[5, 7], time=BRIEFLY)
    assert set(outcomes(run).values()) == {"ok: "} and seen[0] == [5, 7]


def test_a_64_bit_type_keeps_the_callers_scale_whole() -> None:
    functions = {"own": lambda dst, src: src * 0.1, "given": lambda dst, src, scale: src * scale}
    run = lb.bench(np.zeros(9), np.zeros(9, "u1"), functions, scale=0.1, time=BRIEFLY)
    assert [row["status"] for row in run.rows] == ["ok"] * 3


def test_no_tolerance_forgives_a_write_to_a_gap() -> None:
    def spills(dst: np.ndarray, src: np.ndarray) -> None:
        dst[...] = src
        np.lib.stride_tricks.as_strided(dst, (5,), (1,))[4] = 254

    dst, src = np.zeros((3, 8), "u1")[:, :4], np.zeros((3, 4), "u1")
    run = lb.bench(dst, src, {"spills": spills}, atol=1, time=BRIEFLY)
    assert "gap" in outcomes(run)["spills"]


def test_mistakes_are_refused() -> None:
    array = np.zeros(4)
    for arguments, error, cause in [
        ({"functions": [np.copyto]}, TypeError, "map names"),
        ({"functions": {"mine": 1}}, TypeError, "'mine': 1"),
        ({"functions": {"layoutbench": np.copyto}}, ValueError, "another name"),
        ({"src": np.zeros(5)}, ValueError, "broadcast"),
        ({"dst": bytes(4)}, ValueError, "read-only"),
        ({"src": array.astype(array.dtype.newbyteorder())}, ValueError, "machine's order"),
        ({"src": array.astype(bool)}, ValueError, "bool"),
        ({"rtol": -1}, ValueError, "rtol"),
        ({"atol": float("nan")}, ValueError, "atol"),
        ({"scale": np.ones(3)}, ValueError, "scale has shape"),
        ({"time": 0}, ValueError, "time"),
        ({"time": float("nan")}, ValueError, "time"),
    ]:
        with pytest.raises(error, match=cause):
            lb.bench(**{"dst": array, "src": array, **arguments})


def test_arguments_that_a_function_keeps_stay_valid() -> None:
    code = """
        import gc
        kept = {}
        def copy(dst, src):
            kept.update(dst=dst[1:], src=src[1:])
            dst[...] = src
        lb.bench(np.zeros(1 << 16), np.zeros(1 << 16), {"mine": copy}, time=0.005)
        gc.collect()
        print((kept["dst"] == kept["src"]).all())
    """
    assert python(code) == "True"


@pytest.mark.parametrize(
    "interrupt",
    [
        "os.kill(os.getpid(), signal.SIGINT); time.sleep(0.2)",
        "raise KeyboardInterrupt",
        "os.kill(os.getpid(), signal.SIGINT); any(False for _ in itertools.count())",
    ],
)
def test_ctrl_c_ends_a_benchmark(interrupt: str) -> None:
    code = f"""
        import itertools, os, signal, threading, time
        signal.signal(signal.SIGINT, signal.default_int_handler)
        calls = itertools.count()
        def copy(dst, src):
            dst[...] = src
            if next(calls) == 0:
                {interrupt}
        try:
            lb.bench(np.zeros(99), np.zeros(99), {{"mine": copy}}, time=400)
        except KeyboardInterrupt:
            for thread in threading.enumerate():
                if thread.name == "layoutbench":
                    thread.join()
            print("stopped")
    """
    assert python(code) == "stopped"


def test_truth_values_are_0_or_1() -> None:
    dst, src = np.empty((30, 40), bool), np.empty((40, 30), bool).T
    functions = {
        "cast": lambda dst, src: np.not_equal(src.view("u1"), 0, dst),
        "ones": lambda dst, src: dst.fill(True),
    }
    rows = lb.bench(dst, src, functions, time=0.01).rows
    assert [row["status"] for row in rows] == ["ok", "ok", "wrong"]
