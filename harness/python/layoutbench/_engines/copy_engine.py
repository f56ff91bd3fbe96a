"""Our kernels as a Python program gets them: through `copy`, with the cost of that call."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from .._arrays import numpy_type
from .._native import copy, pad, scatter, take
from . import Call, Declined, Engine, Plan
from .task import Task


class Copy(Engine):
    threads = 1

    def prepare(self, threads: int, cpus: Sequence[int] | None) -> None:
        super().prepare(threads, cpus)
        self.threads = threads

    def plan(self, task: Task) -> Plan:
        if task.option_count > 1 or (
            task.option_count and not (task.group or task.terms_broadcast)
        ):
            raise Declined("no single function takes two of a table, a border and groups")
        if task.gather and task.gather.dim in task.flips:
            raise Declined("take cannot flip the axis that it picks from")
        return CopyPlan(task if task.option_count else task.broadcastable(), self.threads)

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
        options = {"scale": task.scale, "shift": task.shift, "threads": self.threads}
        if task.gather:
            return partial(take, source, task.gather.indices, task.gather.dim, target, **options)
        if task.scatter:
            return partial(
                scatter, target, task.scatter.indices, source, task.scatter.dim, **options
            )
        if task.border:
            return partial(pad, source, task.border, 0, target, **options)
        return partial(
            copy, target, source, task.scale, task.shift, self.threads, task.group or None
        )
