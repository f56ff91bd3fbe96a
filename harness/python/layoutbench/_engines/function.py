"""A user's function in `bench`."""

import inspect
import math
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from .._arrays import TYPE_NAMES, View, as_tensor, is_tensor, numpy_type
from .._native import copy
from . import Call, Engine, Plan, Wrong
from .affinity import running_on
from .task import Task


class Arguments:
    """Makes arrays like those that `bench` was given, over the benchmark's buffers."""

    def __init__(self, dst: Any, src: Any, scale: Any, shift: Any) -> None:
        self.dst, self.src = View.of(dst, "dst"), View.of(src, "src")
        self.are_tensors = is_tensor(dst), is_tensor(src)
        given = {"scale": scale, "shift": shift}
        dtype = "f8" if 8 in (self.dst.itemsize, self.src.itemsize) else "f4"
        self.terms = {n: _values(n, term, dtype) for n, term in given.items() if term is not None}
        self.tensor_terms = {n for n in self.terms if is_tensor(given[n]) or all(self.are_tensors)}
        # It keeps the buffers mapped, for as long as a function keeps one of its arguments.
        self.owner: object = None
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

    def forwards(self, name: str) -> Any:
        """A term as the harness indexes it: forwards through the destination's memory."""
        values = self.terms.get(name)
        if values is None:
            return None
        strides = self.dst.strides[::-1][: values.ndim]
        return np.flip(values, tuple(-1 - dim for dim, step in enumerate(strides) if step < 0))

    def keywords(self, function: Callable[..., object]) -> dict[str, Any]:
        """The terms that `function` has a parameter for, each in an array of its own."""
        keywords = {}
        for name, values in self.terms.items():
            if _takes(function, name):
                own = values.copy()
                is_torch = name in self.tensor_terms
                keywords[name] = sys.modules["torch"].from_numpy(own) if is_torch else own
        return keywords


def _values(name: str, term: Any, dtype: str) -> Any:
    """A scale or a shift as `copy` reads it."""
    values = np.empty(np.shape(term), dtype)
    copy(values, np.array(1.0 if name == "scale" else -0.0, dtype), **{name: term})
    return values


def _takes(function: Callable[..., object], keyword: str) -> bool:
    try:
        inspect.signature(function).bind_partial(**{keyword: None})
    except TypeError:
        return False
    except ValueError:
        pass  # It has no signature to go by.
    return True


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
        # Verification tries values that overflow.
        np.seterr(all="ignore")
        self.arguments.threads.add(threading.get_ident())

    def plan(self, task: Task) -> Plan:
        return FunctionPlan(self.function, self.arguments)

    def empty_call(self) -> Call:
        return partial(lambda dst, src: None, None, None)


class FunctionPlan(Plan):
    def __init__(self, function: Callable[..., object], arguments: Arguments) -> None:
        self.function = partial(function, **arguments.keywords(function))
        self.arguments = arguments
        # Unknown until the first call.
        self.returns_result: bool | None = None

    def bind(self, dst: int, src: int) -> Call:
        self.dst, self.src = self.arguments.arrays(dst, src)
        self.call: Call = partial(self.function, self.dst, self.src)
        if self.returns_result is None:
            bits = self.arguments.dst.bits_at(dst, writable=True)
            bits[...] = -1
            # Threads that a library starts in its first call would keep this thread's one CPU.
            with running_on(self.arguments.all_cpus):
                result = self.call()
            self.returns_result = self._is_another_array(result) and bool((bits == -1).all())
            # JAX returns before it has done the work.
            self.must_wait = hasattr(result, "block_until_ready")
        call: Any = self.call
        return (lambda: call().block_until_ready()) if self.must_wait else call

    def _is_another_array(self, result: object) -> bool:
        if not hasattr(result, "shape"):
            return False
        return not View.of(result, "the result").overlaps(View.of(self.dst, "dst"))

    def fetch(self) -> None:
        """Timed calls drop their result at once, so this makes one more."""
        if self.returns_result:
            result = self.call()
            self.note = self._describe(View.of(result, "the result"))
            copy(self.dst, result)

    def _describe(self, result: View) -> str:
        """The row's note. Raises `Wrong` for a result that skips the job."""
        dst, src = self.arguments.dst, View.of(self.src, "src")
        if result.shape != dst.shape:
            raise Wrong(f"returned the shape {tuple(result.shape)}, not {tuple(dst.shape)}")
        if result.overlaps(src):
            raise Wrong("returned a view of the source, so it moved nothing")
        other = []
        if result.dtype != dst.dtype:
            other.append(f"as {TYPE_NAMES[result.dtype]}")
        if not _has_layout_of(result, dst):
            if src.dtype == dst.dtype and not self.arguments.terms:
                raise Wrong(
                    f"returned the strides {tuple(result.strides)}, "
                    f"not those of dst, {tuple(dst.strides)}"
                )
            other.append("in another layout than dst's")
        note = "returns its result, and is timed with its allocation"
        return f"{note}; it leaves it {' and '.join(other)}" if other else note


def _has_layout_of(result: View, dst: View) -> bool:
    """Whether it has the strides of `dst`, or stores the axes in that order without gaps."""
    dims = [dim for dim, extent in enumerate(dst.shape) if extent > 1]
    dims.sort(key=lambda dim: abs(dst.strides[dim]))
    dense = [math.prod(dst.shape[inner] for inner in dims[:count]) for count in range(len(dims))]
    found, given = ([view.strides[dim] // view.itemsize for dim in dims] for view in (result, dst))
    return found in (given, dense)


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
