"""A user's function in `bench`."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from .._arrays import View, as_tensor, is_tensor, numpy_type
from . import Call, Engine, Plan
from .affinity import running_on
from .task import Task


class Arguments:
    """Makes arrays like those that `bench` was given, over the benchmark's buffers."""

    def __init__(self, dst: Any, src: Any, scale: Any, shift: Any, owner: object) -> None:
        self.dst, self.src = View.of(dst, "dst"), View.of(src, "src")
        self.are_tensors = is_tensor(dst), is_tensor(src)
        self.terms = {
            name: (np.shape(term), is_tensor(term) or all(self.are_tensors))
            for name, term in (("scale", scale), ("shift", shift))
            if term is not None
        }
        # It keeps the buffers mapped, for as long as a function keeps one of its arguments.
        self.owner = owner
        # The threads that the functions are called on.
        self.threads: set[int] = set()
        self.all_cpus = os.sched_getaffinity(0) if sys.platform == "linux" else None

    def arrays(self, dst: int, src: int) -> list[Any]:
        arrays = []
        sides = zip((self.dst, self.src), (dst, src), self.are_tensors, (True, False), strict=True)
        for view, address, as_torch, is_destination in sides:
            # Tensors cannot be read-only. The harness notices a changed source all the same.
            bits = view.bits_at(address, writable=is_destination or as_torch, owner=self.owner)
            arrays.append(
                as_tensor(bits, view.dtype) if as_torch else bits.view(numpy_type(view.dtype))
            )
        return arrays

    def keywords(self, task: Task) -> dict[str, Any]:
        # The task's values follow the destination's memory, forwards.
        backwards = tuple(dim for dim, stride in enumerate(self.dst.strides) if stride < 0)
        keywords = {}
        for name, (shape, as_torch) in self.terms.items():
            values = np.flip(getattr(task, name), backwards).reshape(shape).copy()
            keywords[name] = as_tensor(values, "f32") if as_torch else values
        return keywords


class Function(Engine):
    def __init__(self, function: Callable[..., object], arguments: Arguments) -> None:
        self.function = function
        self.arguments = arguments
        # The function may use PyTorch, whose threads would all crowd onto the caller's one CPU.
        self.torch: Engine | None = None
        if "torch" in sys.modules:
            from .torch_engine import Torch

            self.torch = Torch()
            self.openmp_library = self.torch.openmp_library

    def prepare(self, threads: int, cpus: Sequence[int] | None) -> None:
        super().prepare(threads, cpus)
        if self.torch:
            self.torch.prepare(threads, cpus)
        self.arguments.threads.add(threading.get_ident())

    def plan(self, task: Task) -> Plan:
        return FunctionPlan(self.function, self.arguments, self.arguments.keywords(task))

    def empty_call(self) -> Call:
        return partial(lambda dst, src: None, None, None)


class FunctionPlan(Plan):
    def __init__(
        self, function: Callable[..., object], arguments: Arguments, keywords: dict[str, Any]
    ) -> None:
        self.function = function
        self.arguments = arguments
        self.keywords = keywords

    def bind(self, dst: int, src: int) -> Call:
        call = partial(self.function, *self.arguments.arrays(dst, src), **self.keywords)
        # Threads that a library starts in its first call would keep this thread's one CPU for good.
        with running_on(self.arguments.all_cpus):
            call()
        return call


@contextmanager
def torch_threads_kept() -> Iterator[None]:
    """Gives PyTorch its thread count back afterwards."""
    torch = sys.modules.get("torch")
    threads = torch and torch.get_num_threads()
    try:
        yield
    finally:
        if torch:
            torch.set_num_threads(threads)
