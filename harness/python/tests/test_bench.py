import csv
import pickle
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
    functions = {"-<b>": np.copyto, "idle": lambda dst, src: src.copy(), "1": fails}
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
        (np.zeros((4, 5), "f4")[::-1], np.zeros((4, 5), "u1"), {"scale": [[1]] * 4, "shift": 2}),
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
