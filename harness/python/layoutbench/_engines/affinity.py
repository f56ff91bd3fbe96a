"""Keeps a library's threads off the timing thread's one CPU, which they would inherit."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def running_on(cpus: Iterable[int] | None) -> Iterator[None]:
    if cpus is None or sys.platform != "linux":
        yield
        return
    own = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, own)


def start_pinned(start: Callable[[], object], cpus: Sequence[int] | None, name: str = "") -> None:
    """Gives one of `cpus` to each thread that `start` starts and that has `name` in its own."""
    if not cpus or sys.platform != "linux":
        return
    tasks = Path("/proc/self/task")
    earlier = set(tasks.iterdir())
    with running_on(cpus):
        start()
    started = sorted(set(tasks.iterdir()) - earlier)
    workers = [int(task.name) for task in started if name in _thread_name(task)]
    for worker, cpu in zip(workers, cpus, strict=False):
        os.sched_setaffinity(worker, [cpu])


def _thread_name(task: Path) -> str:
    try:
        return (task / "comm").read_text()
    except OSError:
        return ""
