import json
import subprocess
import sys
from pathlib import Path

import pytest

import layoutbench as lb
from support import PLAIN_CASES, command, measure, python


def test_exit_statuses_and_the_version() -> None:
    assert command("--version").stdout.split()[:2] == ["layoutbench", lb.__version__]
    refused = command("run", "--case", "nonsense")
    assert refused.returncode == 2 and "Traceback" not in refused.stderr
    assert "Usage: layoutbench run" in command("run", "--help").stdout


def test_importing_the_package_starts_no_threads_before_the_command_forks() -> None:
    code = "import sys, layoutbench.__main__; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("engine", ["NumPy", "lb.copy"])
def test_an_engine_takes_plain_layouts_and_views(engine: str, tmp_path: Path) -> None:
    declined = {
        "reorder f32 1x3x8x8 nchw nChw8c": "blocked",
        "convert s4 f32 8x8 ab ab": "4-bit",
        "mean f32 1x3x8x8 nchw": "only",
    }
    if engine == "NumPy":
        declined["convert f32 s32 8x8 ab ab"] = "saturate"
    rows = measure(tmp_path, [*PLAIN_CASES, *declined], "--engine", engine, "--threads", 1)
    taken, skipped = rows[: len(PLAIN_CASES)], rows[len(PLAIN_CASES) :]
    assert [(row["case"], row["note"]) for row in taken if row["status"] != "ok"] == []
    for row, reason in zip(skipped, declined.values(), strict=True):
        assert row["status"] == "skipped" and reason in row["note"]
    run = json.loads((tmp_path / "run" / "run.json").read_text())
    assert run["settings"]["command"][:2] == ["layoutbench", "run"]


def test_a_row_that_is_mostly_pythons_call_is_marked(tmp_path: Path) -> None:
    cases = ["copy f32 2 a", "reorder u8 1000x1000 ab ba"]
    tiny, large = measure(tmp_path, cases, "--engine", "numpy", "--threads", 1)
    assert "empty call" in tiny["flags"] and "empty call" not in large["flags"]


def test_a_missing_framework_gets_its_install_line(tmp_path: Path) -> None:
    code = f"""
        import os, sys
        from layoutbench.__main__ import main
        os.dup2(1, 2)
        sys.modules["torch"] = None
        sys.argv[1:] = ["run", "--engine", "torch", "--out", {str(tmp_path)!r}]
        print(main())
    """
    assert python(code).endswith("pip install torch\n2")
