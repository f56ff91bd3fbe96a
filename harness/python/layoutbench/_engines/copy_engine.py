"""Our kernels as a Python program gets them: through `copy`, with the cost of that call."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from .._arrays import numpy_type
from .._native import copy
from . import Call, Engine, Plan
from .task import Task


class Copy(Engine):
    threads = 1

    def prepare(self, threads: int, cpus: Sequence[int] | None) -> None:
        super().prepare(threads, cpus)
        self.threads = threads

    def plan(self, task: Task) -> Plan:
        return CopyPlan(task.broadcastable(), self.threads)

    def empty_call(self) -> Call:
        return partial(copy, np.zeros(1), np.zeros(1))


class CopyPlan(Plan):
    def __init__(self, task: Task, threads: int) -> None:
        self.task = task
        self.threads = threads
        self.types = [] if task.moves_bits else [numpy_type(v.dtype) for v in (task.dst, task.src)]

    def bind(self, dst: int, src: int) -> Call:
        task = self.task
        target = task.dst.bits_at(dst, writable=True)
        source = task.src.flipped(task.flips).bits_at(src, writable=False)
        if self.types:
            target, source = target.view(self.types[0]), source.view(self.types[1])
        return partial(copy, target, source, task.scale, task.shift, self.threads)
