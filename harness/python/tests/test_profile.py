"""`profile`, on small models whose copies are known. It needs PyTorch."""

import gzip
import inspect
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

import layoutbench as lb

pytestmark = pytest.mark.frameworks


def line_of(function: Callable[..., object], code: str) -> str:
    lines, first = inspect.getsourcelines(function)
    return f"test_profile.py:{first + next(i for i, line in enumerate(lines) if code in line)}"


def test_each_move_has_its_case_and_its_line(tmp_path: Path) -> None:
    import torch

    convolution = torch.nn.Conv2d(32, 32, 3).requires_grad_(False)
    cache = torch.zeros(4, 300, 64)

    def model(image: Any, *, new: Any) -> None:
        for _ in range(2):
            image.permute(0, 2, 3, 1).contiguous()
        cache[:, :100] = new
        convolution(image)
        image.to_mkldnn()

    profile = lb.profile(model, torch.rand(2, 32, 40, 48), new=torch.rand(4, 100, 64))

    def moves(code: str) -> list[tuple[str, int]]:
        found = (move for move in profile.moves if move["source"] == line_of(model, code))
        return [(move["case"], move["calls"]) for move in found]

    assert moves("contiguous") == [("reorder f32 2x40x48x32 adbc abcd", 2)]
    assert moves("= new") == [("reorder f32 4x100x64 abc strides:19200x64x1", 1)]
    assert any("32x32x3x3" in case for case, _ in moves("convolution(image)"))
    # PyTorch's operator and oneDNN's reorder are one move.
    assert moves("to_mkldnn") == [("copy f32 2x32x40x48 abcd", 1)]
    assert profile.unmeasured == []
    assert profile.pass_ms > 0
    assert all(move["ms"] > 0 for move in profile.moves)

    assert "Moving data takes" in str(profile).split("\n\n")[0]
    assert line_of(model, "contiguous") in str(profile)
    assert profile._repr_html_().startswith("<ul>")
    page = profile.save(tmp_path / "out")
    assert str(Path(__file__).parent) not in page.read_text()
    assert b"traceEvents" in gzip.decompress((tmp_path / "out/trace.json.gz").read_bytes())
    command = [sys.executable, "-m", "layoutbench", "replay", "out", "out", "--out", "both"]
    compared = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "A whole pass takes" in compared.stdout


def test_a_model_that_moves_nothing_is_said_to() -> None:
    import torch

    profile = lb.profile(torch.relu, torch.ones(8))
    assert profile.moves == []
    assert str(profile).startswith("Moving data takes 0% of a pass")


@pytest.mark.parametrize("is_verbose", [False, True])
def test_settings_and_output_are_left_as_found_even_if_the_model_raises(
    is_verbose: bool, capfd: pytest.CaptureFixture[str]
) -> None:
    import torch

    def model() -> None:
        if torch.autograd._profiler_enabled():
            subprocess.run(["echo", "the model's own output"], check=True)
            raise KeyError

    tracer = sys.gettrace()
    with torch.backends.mkldnn.verbose(int(is_verbose)):
        with pytest.raises(KeyError):
            lb.profile(model)
        torch.ones(3, 5).to_mkldnn()
    output = capfd.readouterr().out
    assert "the model's own output" in output
    assert ("3x5" in output) == is_verbose
    assert not torch.autograd._profiler_enabled()
    assert sys.gettrace() is tracer


def test_a_profiler_that_is_running_is_not_disturbed() -> None:
    import torch

    with torch.profiler.profile() as outer:
        with pytest.raises(RuntimeError, match="profiler is running"):
            lb.profile(torch.relu, torch.ones(8))
        torch.ones(8).neg()
    assert any(event.name == "aten::neg" for event in outer.events())
