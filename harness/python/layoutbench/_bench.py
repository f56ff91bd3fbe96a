"""`bench` and its result."""

import base64
import csv
import ctypes
import html
import io
import os
import re
import tempfile
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import _native

# These stay text even where they look like a number.
TEXT_COLUMNS = frozenset(
    {"case", "engine", "isa", "status", "note", "limit_method", "cpus", "flags", "label"}
    | {"host", "commit", "user_commit", "implementation", "fallback", "started", "failed_probes"}
)

# Windows looks for Ctrl-C only between waits.
WAIT_SECONDS = 0.5


class Run:
    """The result of `bench`. It prints as a table, and shows its plot in a notebook."""

    rows: list[dict[str, Any]]
    """One dict for each contender, with the columns of results.csv. A missing number is None."""

    def __init__(self, text: str, files: Mapping[str, bytes]) -> None:
        self._text = text
        self._files = files
        table = csv.DictReader(io.StringIO(files["results.csv"].decode(), newline=""))
        self.rows = [{name: _value(name, field) for name, field in row.items()} for row in table]

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write the run and its report into `folder`, and return the path of report.html.

        `layoutbench report` and `layoutbench compare` read the folder. Raises `FileExistsError`,
        and writes nothing, if that would replace a file.
        """
        folder = Path(folder)
        for name in self._files:
            if os.path.lexists(folder / name):
                raise FileExistsError(
                    f"{folder / name} is there already, and nothing is overwritten: "
                    "name another folder"
                )
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in self._files.items():
            with open(folder / name, "xb") as file:
                file.write(content)
        return folder / "report.html"

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        return f"{self._first_plot()}<pre>{html.escape(self._text)}</pre>"

    def _first_plot(self) -> str:
        plots = re.findall(r"\]\(([\w.-]+\.svg)\)", self._files["summary.md"].decode())
        # As images, the plots' styles and the notebook's stay apart.
        images = (
            f'<img alt="{name}" src="data:image/svg+xml;base64,'
            f'{base64.b64encode(self._files[name]).decode()}">'
            for name in plots[:1]
        )
        return "".join(images)


def _value(column: str, field: str) -> Any:
    if column in TEXT_COLUMNS:
        # The apostrophe keeps a spreadsheet from reading a formula.
        return re.sub(r"^'(?=\s*[=+@-])", "", field)
    for number in (int, float):
        with suppress(ValueError):
            return number(field)
    return field or None


def bench(
    dst: Any,
    src: Any,
    functions: Mapping[str, Callable[..., object]] | None = None,
    *,
    scale: Any = None,
    shift: Any = None,
    threads: int = 1,
    time: float = 0.2,
    rtol: float = 0.0,
    atol: float = 0.0,
) -> Run:
    """Time each `function(dst, src)` in turns with our kernels and the hardware's limit.

    `dst` and `src` are left alone. The functions get arrays of the same kinds, types, shapes and
    strides, over the buffers and values that all contenders share, and must do what `copy` does.
    A function writes into `dst`, or returns its result and is timed with the allocation. If it has
    the parameter `scale` or `shift`, it gets your values there as an array.

    A function is `wrong`, and gets no time, if an element is further than
    `atol + rtol * abs(expected)` from what `copy` gives. An exception becomes the note of its row.
    `time` is the seconds for each contender.
    """
    from ._engines.function import Arguments, Function, torch_threads_kept

    functions = {} if functions is None else functions
    _check(functions)
    arguments = Arguments(dst, src, scale, shift)
    terms = arguments.forwards("scale"), arguments.forwards("shift")
    benchmark = arguments.owner = _native.Benchmark(dst, src, terms, (rtol, atol), threads, time)
    engines = [(name, Function(function, arguments)) for name, function in functions.items()]

    # After Ctrl-C it may still be writing, so the thread that measures owns the folder.
    def measure() -> Run:
        with tempfile.TemporaryDirectory() as folder:
            text = benchmark.run(engines, folder)
            return Run(text, {file.name: file.read_bytes() for file in Path(folder).iterdir()})

    with torch_threads_kept():
        return _interruptibly(benchmark.stop, measure, arguments.threads)


def _check(functions: Mapping[str, object]) -> None:
    if not isinstance(functions, Mapping):
        raise TypeError('functions must map names to functions, as in {"mine": my_function}')
    for name, function in functions.items():
        if not isinstance(name, str) or not callable(function):
            raise TypeError(
                f"functions must map names to functions, and has {name!r}: {function!r}"
            )
        if name.strip() in ("", "layoutbench"):
            raise ValueError(f"a function cannot be named {name!r}: give it another name")


def _interruptibly(
    stop: Callable[[], None], run: Callable[[], Run], timing_threads: set[int]
) -> Run:
    """Leaves this thread free for Ctrl-C, which Python gives to the main thread alone."""
    result: Future[Run] = Future()

    def work() -> None:
        try:
            result.set_result(run())
        except BaseException as error:
            result.set_exception(error)

    try:
        threading.Thread(target=work, name="layoutbench", daemon=True).start()
        while not result.done():
            wait([result], WAIT_SECONDS)
    except BaseException:
        stop()
        # A function that never returns is stopped where it is.
        if not wait([result], WAIT_SECONDS).done:
            for thread in tuple(timing_threads):
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(thread), ctypes.py_object(KeyboardInterrupt)
                )
            wait([result], WAIT_SECONDS)
        raise
    return result.result()
