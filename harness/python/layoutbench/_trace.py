"""Records passes of a model as one PyTorch trace, with what that profiler does not see.

The trace gains a mark for each line of Python that starts to run, the lines that oneDNN logged, and
the times of passes without the profiler.
"""

import gzip
import json
import os
import re
import shutil
import statistics
import sys
import tempfile
import time
import warnings
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import IO, Any

import torch
from torch._C._profiler import _RecordFunctionFast as Annotation

WARM_UP_PASSES = 2
# The seconds to spend, and the fewest and the most passes. The first traced one only warms up.
CLOCKED = (1.5, 4, 300)
TRACED = (2.0, 4, 16)

# Frames in these folders are never a copy's source.
HIDDEN = tuple(os.path.dirname(file) + os.sep for file in (torch.__file__, __file__))
ONEDNN_LINE = re.compile(rb"onednn_verbose,([^\n]*)\n")


def record(run: Callable[[], object], path: Path, caller: FrameType) -> None:
    """Call `run` many times, and write the trace to `path`, gzipped."""
    if torch.autograd._profiler_enabled():
        raise RuntimeError(
            "PyTorch's profiler is running, and a second cannot: call this outside it"
        )
    for _ in range(WARM_UP_PASSES):
        run()
    seconds = _clock(run)
    budget, fewest, most = TRACED
    steps = max(fewest, min(most, int(budget / max(statistics.median(seconds), 1e-9))))

    activities = [torch.profiler.ProfilerActivity.CPU]
    profiler = torch.profiler.profile(activities=activities, record_shapes=True)
    with warnings.catch_warnings(), _onednn_log() as log:
        warnings.filterwarnings("ignore", module=r"torch\.profiler")
        marks = Marks(caller, log)
        with profiler:
            for step in range(steps):
                with Annotation(f"ProfilerStep#{step}"), marks.following(step):
                    run()
        added = marks.logged_events()
    # Timed on both sides of the traced passes, a drift of the machine evens out.
    added += [_event("pass", dur=each * 1e6) for each in seconds + _clock(run)]
    added.append(_event("threads", args={"threads": torch.get_num_threads()}))

    exported = path.with_suffix("")
    profiler.export_chrome_trace(str(exported))
    with open(exported, "rb") as plain, gzip.open(path, "wb", compresslevel=1) as packed:
        # The added events become the first key of the trace.
        start = plain.read(64).lstrip().removeprefix(b"{")
        packed.write(b'{"layoutbench": ' + json.dumps(added, indent=0).encode() + b"," + start)
        shutil.copyfileobj(plain, packed)


def _clock(run: Callable[[], object]) -> list[float]:
    budget, fewest, most = CLOCKED
    seconds: list[float] = []
    while len(seconds) < fewest or (sum(seconds) < budget and len(seconds) < most):
        start = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - start)
    return seconds


def _event(name: str, **fields: object) -> dict[str, object]:
    return {"ph": "i", "cat": "layoutbench", "name": name, **fields}


class Marks:
    """Puts each line outside PyTorch into the trace as it starts to run.

    The profiler's own stacks name no line for what is not a call, such as `cache[n] = x`.
    """

    def __init__(self, caller: FrameType, log: IO[bytes]) -> None:
        self._log = log
        self._step = 0
        self._caller = self._source(caller)
        # How long oneDNN's log was when a line started, with its step and the line.
        self._starts: list[tuple[int, int, str]] = []

    @contextmanager
    def following(self, step: int) -> Iterator[None]:
        self._step = step
        # The lines of a model that is all PyTorch's, such as a Sequential, go to the caller.
        self._mark(self._caller)
        previous = sys.gettrace()
        sys.settrace(self._on_call)
        try:
            yield
        finally:
            sys.settrace(previous)

    def logged_events(self) -> list[dict[str, object]]:
        """oneDNN's lines, each with the step and the source that were running."""
        self._log.seek(0)
        events = []
        for found in ONEDNN_LINE.finditer(self._log.read()):
            at = bisect_right(self._starts, found.start(), key=lambda start: start[0])
            if at > 0:
                _, step, source = self._starts[at - 1]
                message = found[1].decode(errors="replace").strip()
                events.append(
                    _event("oneDNN", args={"step": step, "source": source, "message": message})
                )
        return events

    def _on_call(self, frame: FrameType, _event: str, _argument: Any) -> Any:
        return None if _is_hidden(frame) else self._on_line

    def _on_line(self, frame: FrameType, event: str, _argument: Any) -> Any:
        if event == "line":
            self._mark(self._source(frame))
        elif event == "return":
            outer = frame.f_back
            while outer and _is_hidden(outer):
                outer = outer.f_back
            self._mark(self._source(outer) if outer else self._caller)
        return self._on_line

    def _mark(self, source: str) -> None:
        start = (os.lseek(self._log.fileno(), 0, os.SEEK_CUR), self._step, source)
        if self._starts and self._starts[-1][0] == start[0]:
            self._starts.pop()
        self._starts.append(start)
        with Annotation(f"layoutbench line {source}"):
            pass

    @staticmethod
    def _source(frame: FrameType) -> str:
        # The profiler writes names into its JSON without escapes.
        file = frame.f_code.co_filename.replace("\\", "/").replace('"', "'")
        return f"{file}:{frame.f_lineno}"


def _is_hidden(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(HIDDEN)


@contextmanager
def _onednn_log() -> Iterator[IO[bytes]]:
    """Has oneDNN log into a file. That takes over standard output, so all else is passed on."""
    with tempfile.TemporaryFile(buffering=0) as log:
        _flush()
        stdout = os.dup(1)
        os.dup2(log.fileno(), 1)
        is_available = torch.backends.mkldnn.is_available()
        was_on = False
        try:
            # The setting cannot be read, but a reorder shows it.
            if is_available:
                torch.ones(2, 2, dtype=torch.float32, device="cpu").to_mkldnn()
            log.seek(0)
            was_on = b",exec," in log.read()
            if is_available and not was_on:
                torch._C._verbose.mkldnn_set_verbose(1)
            yield log
        finally:
            if is_available and not was_on:
                torch._C._verbose.mkldnn_set_verbose(0)
            _flush()
            os.dup2(stdout, 1)
            log.seek(0)
            with open(stdout, "wb") as original:
                original.write(log.read() if was_on else ONEDNN_LINE.sub(b"", log.read()))


def _flush() -> None:
    with suppress(AttributeError, ValueError):
        sys.stdout.flush()
