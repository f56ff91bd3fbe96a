"""PyTorch in eager mode: `copy_` between two views, with arithmetic in place."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch

from .._arrays import as_tensor, torch_type
from . import Call, Declined, Plan, in_order
from .stages import StagedEngine
from .steps import Steps
from .task import Task


class Torch(StagedEngine):
    description = f"PyTorch {torch.__version__}, in eager mode."
    openmp_library = next(map(str, Path(torch.__file__).parent.glob("lib/libtorch_cpu.so")), None)
    takes_into_views = True

    def prepare(self, threads: int, cpus: Sequence[int] | None) -> None:
        super().prepare(threads, cpus)
        torch.set_num_threads(threads)

    def convert(self, task: Task) -> Plan:
        return TorchPlan(task)

    def take(self, paged: Any, dim: int, indices: Any, out: Any) -> Call:
        source, table, target = map(torch.from_numpy, (paged, indices, out))
        return partial(torch.index_select, source, dim, table, out=target)

    def put(self, paged: Any, dim: int, indices: Any, values: Any) -> Call:
        target, table, source = map(torch.from_numpy, (paged, indices, values))
        # It moves an element at a time, so wider ones are faster. `index_copy_` is slower still.
        if dim < paged.ndim - 1 and not (paged.ctypes.data | values.ctypes.data) % 8:
            with suppress(RuntimeError):
                target, source = target.view(torch.int64), source.view(torch.int64)
        return partial(target.__setitem__, (*[slice(None)] * dim, table), source)

    def zero(self, bits: Any) -> Call:
        return partial(torch.from_numpy(bits).zero_)

    def empty_call(self) -> Call:
        return partial(torch.zeros(1).copy_, torch.zeros(1))


class TorchPlan(Plan):
    def __init__(self, task: Task) -> None:
        self.task = task
        self.steps = Steps.of(task)
        for dtype in (task.dst.dtype, task.src.dtype):
            torch_type(dtype)
        if self.steps.work_type in ("u16", "u32", "u64") and self.steps.bounds:
            raise Declined(f"PyTorch cannot clamp {self.steps.work_type}")

    def bind(self, dst: int, src: int) -> Call:
        task, steps = self.task, self.steps
        target = as_tensor(task.dst.bits_at(dst, writable=True), task.dst.dtype)
        source = as_tensor(task.src.bits_at(src, writable=True), task.src.dtype)
        work_type = torch_type(steps.work_type)
        work = target if work_type == target.dtype else torch.empty_like(target, dtype=work_type)
        calls: list[Call] = [partial(work.copy_, source)]
        if task.flips:
            # Tensors have no negative strides, so a flip is a copy of its own.
            # It takes only some types, and any of the same size will do.
            bits = torch.from_numpy(task.src.bits_at(src, writable=True))
            calls = [lambda: work.copy_(bits.flip(task.flips).view(source.dtype))]
        if task.scale is not None:
            scale = torch.from_numpy(task.scale).to(work_type)
            calls.append(partial(work.mul_, scale))
            # With no layout to change and no cast, the product can do the copy too.
            if source.stride() == work.stride() and source.dtype == work_type and not task.flips:
                calls = [partial(torch.mul, source, scale, out=work)]
        if task.shift is not None:
            calls.append(partial(work.add_, torch.from_numpy(task.shift).to(work_type)))
        if steps.rounds:
            calls.append(work.round_)
        if steps.bounds:
            calls.append(partial(work.clamp_, *steps.bounds))
        if work is not target:
            calls.append(partial(target.copy_, work))
        return in_order(calls)
