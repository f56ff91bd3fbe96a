"""`torch.compile`: one function for each case, which Inductor fuses and which writes in place."""

from collections.abc import Sequence
from functools import partial
from types import FunctionType
from typing import Any

import torch

# It takes seconds, which the first case should not be charged with.
import torch._inductor.compile_fx

from .._arrays import View, as_tensor, torch_type
from . import Call, Plan
from .task import Task
from .torch_engine import Torch, TorchPlan


class TorchCompile(Torch):
    description = f"PyTorch {torch.__version__}, compiled by Inductor for each case."

    def __init__(self) -> None:
        self.threads = 0
        self.empty: Call = lambda: None

    def prepare(self, threads: int, cpus: Sequence[int] | None) -> None:
        super().prepare(threads, cpus)
        # A compiled function would be compiled again for another thread count.
        if threads != self.threads:
            view = View("f32", 4, [1], [4])
            plan = CompiledPlan(Task(view, view, [], None, None))
            self.empty = partial(plan.compiled, torch.zeros(1), torch.zeros(1), *plan.arguments)
            self.threads = threads

    def plan(self, task: Task) -> Plan:
        # Grouped scales broadcast only over split dims, which a table or a border does not fit.
        return CompiledPlan(task) if task.terms_broadcast else super().plan(task)

    def convert(self, task: Task) -> Plan:
        return CompiledPlan(task)

    def empty_call(self) -> Call:
        return self.empty


class CompiledPlan(TorchPlan):
    def __init__(self, task: Task) -> None:
        super().__init__(task)
        flips, work_type = list(task.flips), torch_type(self.steps.work_type)
        rounds, bounds = self.steps.rounds, self.steps.bounds
        gather_dim, scatter_dim = (table and table.dim for table in (task.gather, task.scatter))
        widths = [width for pair in reversed(task.border) for width in pair]

        def convert(dst: Any, src: Any, scale: Any, shift: Any, gather: Any, scatter: Any) -> None:
            values = src if gather is None else src.index_select(gather_dim, gather)
            values = (values.flip(flips) if flips else values).to(work_type)
            if scale is not None:
                values = values * scale
            if shift is not None:
                values = values + shift
            if rounds:
                values = values.round()
            if bounds:
                values = values.clamp(*bounds)
            if widths:
                values = torch.nn.functional.pad(values, widths)
            if scatter is None:
                dst.copy_(values)
            else:
                dst.index_copy_(scatter_dim, scatter, values.to(dst.dtype))

        # PyTorch keeps compiled code by the code object, and only a few versions of each.
        own = FunctionType(convert.__code__.replace(), globals(), closure=convert.__closure__)
        # No pool of compiling processes is left to compete with the timing.
        options = {"compile_threads": 1}
        self.compiled = torch.compile(own, fullgraph=True, dynamic=False, options=options)
        self.arguments = [
            None if term is None else torch.from_numpy(term).to(work_type)
            for term in (task.scale, task.shift)
        ] + [table and torch.from_numpy(table.indices) for table in (task.gather, task.scatter)]
        # The first call compiles. Made here, its failure declines the case.
        self.compiled(_example(task.dst), _example(task.src), *self.arguments)

    def bind(self, dst: int, src: int) -> Call:
        target = as_tensor(self.task.dst.bits_at(dst, writable=True), self.task.dst.dtype)
        source = as_tensor(self.task.src.bits_at(src, writable=True), self.task.src.dtype)
        return partial(self.compiled, target, source, *self.arguments)


def _example(view: View) -> Any:
    strides = [stride // view.itemsize for stride in view.strides]
    return torch.empty_strided(view.shape, strides, dtype=torch_type(view.dtype))
