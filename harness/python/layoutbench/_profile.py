"""`profile` and its result."""

import html
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from ._bench import Run

# The name by which `layoutbench replay FOLDER` finds a profile's trace.
TRACE = "trace.json.gz"


class Profile(Run):
    """The result of `profile`. It prints as its answer and the costliest lines."""

    pass_ms: float
    """The median time of a whole pass, without the profiler."""

    moves: list[dict[str, Any]]
    """What one pass moves, the costliest first: a dict for each case of each source.

    Its keys are "case", "calls", "ms", "source" as "file.py:123", "operator", and "assumed" and
    "left_out", which say what the case takes for granted and what work it lacks, or are None.
    """

    unmeasured: list[dict[str, Any]]
    """The moves that no case expresses, with "reason" in place of "case"."""

    def __init__(self, answer: str, tables: str, files: Mapping[str, bytes]) -> None:
        super().__init__(f"{answer}\n\n{tables}".strip(), files)
        self._answer, self._tables = answer, tables
        replay = json.loads(files["run.json"])["replay"]
        self.pass_ms = replay["passes"]["pass_ms"]
        self.moves, self.unmeasured = [], []
        cases = {case["case"]: case for case in replay["cases"]}
        for site in replay["sites"]:
            facts = {**site["cost"], "source": site["source"], "operator": site["operator"]}
            if case := cases.get(site["case"]):
                marks = {key: case[key] for key in ("assumed", "left_out")}
                self.moves.append({"case": site["case"], **facts, **marks})
            else:
                self.unmeasured.append({"reason": site["reason"], **facts})

    def _repr_html_(self) -> str:
        sentences = "".join(f"<li>{html.escape(line)}</li>" for line in self._answer.splitlines())
        return f"<ul>{sentences}</ul>{self._first_plot()}<pre>{html.escape(self._tables)}</pre>"


def profile(model: Callable[..., object], /, *inputs: Any, **keywords: Any) -> Profile:
    """Find every copy that `model(*inputs, **keywords)` makes, its cost, and the line behind it.

    `model` is any callable that runs PyTorch on the CPU. It is called many times, for a few seconds
    in all, just as it is: put a module in `eval()` and call this under `torch.no_grad()` if that is
    how it runs. Its copies are then measured by themselves, in another process.
    """
    if not callable(model):
        raise TypeError(f"model must be callable, and is a {type(model).__name__}")
    from ._trace import record

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        record(partial(model, *inputs, **keywords), folder / TRACE, sys._getframe(1))
        answer, tables = _replay(folder)
        files = [*(folder / "run").iterdir(), folder / TRACE]
        return Profile(answer, tables, {file.name: file.read_bytes() for file in files})


def _replay(folder: Path) -> tuple[str, str]:
    """The command's sentences and tables. It pins and starts threads, so it runs by itself."""
    command = [sys.executable, "-m", "layoutbench", "replay", TRACE, "--out", "run"]
    search_path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
    environment = os.environ | {"PYTHONPATH": search_path, "PYTHONIOENCODING": "utf-8"}
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, encoding="utf-8", check=False
    )
    # A case that could not be measured has its note in the report, and spoils no other.
    if not (folder / "run" / "report.html").exists():
        raise RuntimeError(f"the trace could not be replayed: {done.stderr.strip()}")
    # A terminal is read from the bottom, so the command prints doubts first and its answer last.
    blocks = done.stdout.strip().split("\n\n")
    answer = next(block for block in blocks if "Moving data takes" in block)
    tables = [block for block in blocks if block != answer]
    first = next((at for at, table in enumerate(tables) if table.startswith("Moves by")), 0)
    alerts, headline, rest = answer.partition("Moving data takes")
    return f"{headline}{rest}\n{alerts}".strip(), "\n\n".join(tables[first:] + tables[:first])
