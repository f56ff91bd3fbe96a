"""NumPy: `copyto` between two views, with arithmetic in place."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from .._arrays import numpy_type
from . import Call, Plan, in_order
from .stages import StagedEngine
from .steps import Steps
from .task import Task


class NumPy(StagedEngine):
    description = f"NumPy {np.__version__}, which copies on one thread."

    def prepare(self, threads: int, cpus: Sequence[int] | None) -> None:
        super().prepare(threads, cpus)
        # Overflow to infinity is part of the rules.
        np.seterr(all="ignore")

    def convert(self, task: Task) -> Plan:
        return NumPyPlan(task)

    def take(self, paged: Any, dim: int, indices: Any, out: Any) -> Call:
        # `take` would first copy all of a view, and in its default mode it buffers `out`.
        if paged.flags.c_contiguous:
            return partial(paged.take, indices, dim, out, "clip")
        key = (*[slice(None)] * dim, indices)
        return lambda: np.copyto(out, paged[key])

    def put(self, paged: Any, dim: int, indices: Any, values: Any) -> Call:
        return partial(paged.__setitem__, (*[slice(None)] * dim, indices), values)

    def zero(self, bits: Any) -> Call:
        return partial(bits.fill, 0)

    def empty_call(self) -> Call:
        return partial(np.copyto, np.zeros(1), np.zeros(1), "unsafe")


class NumPyPlan(Plan):
    def __init__(self, task: Task) -> None:
        self.task = task
        self.steps = Steps.of(task)
        # Bits move under any type of their size, so they need no ml_dtypes.
        names = [] if task.moves_bits else [task.dst.dtype, task.src.dtype, self.steps.work_type]
        self.types = [numpy_type(name) for name in names]

    def bind(self, dst: int, src: int) -> Call:
        task, steps = self.task, self.steps
        target = task.dst.bits_at(dst, writable=True)
        source = task.src.flipped(task.flips).bits_at(src, writable=False)
        if task.moves_bits:
            return partial(np.copyto, target, source, "unsafe")
        target_type, source_type, work_type = self.types
        target, source = target.view(target_type), source.view(source_type)
        work = target if work_type == target_type else np.empty_like(target, work_type)
        calls: list[Call] = [partial(np.copyto, work, source, "unsafe")]
        if task.scale is not None:
            calls.append(partial(np.multiply, work, task.scale.astype(work_type), work))
            # With no layout to change and no cast, the product can do the copy too.
            if source.strides == work.strides and source_type == work_type:
                calls = [partial(np.multiply, source, task.scale.astype(work_type), work)]
        if task.shift is not None:
            calls.append(partial(np.add, work, task.shift.astype(work_type), work))
        if steps.rounds:
            calls.append(partial(np.rint, work, work))
        if steps.bounds:
            calls.append(partial(work.clip, *np.array(steps.bounds, work_type), work))
        if work is not target:
            calls.append(partial(np.copyto, target, work, "unsafe"))
        return in_order(calls)
