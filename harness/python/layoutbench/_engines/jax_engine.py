"""XLA through JAX: one compiled function for each case, which writes into a donated buffer.

XLA reads the harness's source in place. It will not write into memory that it does not own, so
the destination is a buffer of its own, which each call donates to the next.
"""

import ctypes
import math
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.extend.backend
import jax.numpy as jnp
import numpy as np

from .._arrays import View, numpy_type
from . import Call, Declined, Engine, Plan
from .affinity import start_pinned
from .steps import Steps
from .task import Task

HUGE_PAGE = 2 << 20
MADV_HUGEPAGE, MADV_COLLAPSE = 14, 25


class Jax(Engine):
    description = f"JAX {jax.__version__}, compiled by XLA for each case."
    delegates = True

    def __init__(self) -> None:
        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_enable_x64", True)
        # Handing a call to another thread only to wait for it would add to every time.
        jax.config.update("jax_cpu_enable_async_dispatch", False)
        self.setup: tuple[int, Sequence[int] | None] | None = None
        self.empty: Call | None = None

    def prepare(self, threads: int, cpus: Sequence[int] | None) -> None:
        super().prepare(threads, cpus)
        if self.setup != (threads, cpus):
            _restart_backend(threads, cpus)
            self.setup, self.empty = (threads, cpus), None

    def plan(self, task: Task) -> Plan:
        return JaxPlan(task.broadcastable())

    def empty_call(self) -> Call:
        if self.empty is None:
            view = View("f32", 4, [1], [4])
            plan = JaxPlan(Task(view, view, [], None, None))
            self.empty = plan.call_on(jnp.zeros(1, jnp.float32))
        return self.empty


def _restart_backend(threads: int, cpus: Sequence[int] | None) -> None:
    """XLA sizes its thread pool once, when its backend starts."""
    os.environ["PJRT_NPROC"] = str(threads)
    jax.extend.backend.clear_backends()
    # Once something has been compiled and run, the threads all have their names.
    start_pinned(lambda: jnp.arange(2).sum().block_until_ready(), cpus, "XLAEigen")


class Slice:
    """A view as XLA can have it: a slice of a row-major array, transposed and broadcast."""

    def __init__(self, view: View) -> None:
        self.view = view
        moving = [dim for dim, step in enumerate(view.strides) if step and view.shape[dim] > 1]
        self.order = sorted(moving, key=lambda dim: -view.strides[dim])
        self.shape: list[int] = []
        self.slices: list[slice] = []
        outer = 0
        for dim in self.order:
            unit = math.gcd(outer, view.strides[dim])
            step = view.strides[dim] // unit
            reach = (view.shape[dim] - 1) * step + 1
            self.shape.append(outer // unit or reach)
            self.slices.append(slice(0, reach, step))
            if reach > self.shape[-1]:
                raise Declined("XLA has no strides, and these are no slice of an array")
            outer = unit
        if outer > view.itemsize:
            self.shape.append(outer // view.itemsize)
            self.slices.append(slice(0, 1, 1))
        self.extents = [view.shape[dim] for dim in self.order]
        self.has_gaps = self.shape != self.extents
        self.type = jax.ShapeDtypeStruct(self.shape, numpy_type(view.dtype))

    def read(self, array: Any) -> Any:
        rank = len(self.view.shape)
        stored = jax.lax.slice(
            array, [0] * array.ndim, [s.stop for s in self.slices], [s.step for s in self.slices]
        )
        logical = stored.reshape(self.extents).transpose(np.argsort(self.order).tolist())
        kept = [self.view.shape[dim] if dim in self.order else 1 for dim in range(rank)]
        return jnp.broadcast_to(logical.reshape(kept), self.view.shape)

    def write(self, array: Any, values: Any) -> Any:
        logical = values.reshape([self.view.shape[dim] for dim in sorted(self.order)])
        stored = logical.transpose([sorted(self.order).index(dim) for dim in self.order])
        if not self.has_gaps:
            return stored
        stored = stored.reshape(self.extents + [1] * (array.ndim - stored.ndim))
        if all(s.step == 1 for s in self.slices):
            return jax.lax.dynamic_update_slice(array, stored, [0] * array.ndim)
        return array.at[tuple(self.slices)].set(stored)

    def imported(self, address: int) -> Any:
        """The harness's buffer, or a copy if it is misaligned or the array reaches past its end."""
        view = self.view
        span = (
            1
            + sum((n - 1) * step for n, step in zip(view.shape, view.strides, strict=True))
            // view.itemsize
        )
        flat = replace(view, shape=[span], strides=[view.itemsize]).bits_at(address, writable=True)
        if missing := math.prod(self.shape) - span:
            flat = np.pad(flat, (0, missing))
        return jax.device_put(flat.view(self.type.dtype).reshape(self.shape), may_alias=True)


class JaxPlan(Plan):
    has_own_destination = True

    def __init__(self, task: Task) -> None:
        self.task = task
        self.steps = Steps.of(task)
        self.target, self.source = Slice(task.dst), Slice(task.src)
        self.terms = [None if t is None else jnp.asarray(t) for t in (task.scale, task.shift)]
        function = jax.jit(self._convert, donate_argnums=0, keep_unused=True)
        self.compiled = function.lower(self.target.type, self.source.type, *self.terms).compile()
        self.output: Any = None
        self.dst = self.src = 0

    def _convert(self, output: Any, source: Any, scale: Any, shift: Any) -> Any:
        values = jnp.flip(self.source.read(source), tuple(self.task.flips))
        values = values.astype(numpy_type(self.steps.work_type))
        if scale is not None:
            values = values * scale
        if shift is not None:
            if not self.task.has_exact_product:
                # XLA would fuse the two and round once. Any operation between them stops that.
                values = jnp.where(jnp.isnan(values), jnp.nan, values)
            values = values + shift
        if self.steps.rounds:
            values = jnp.rint(values)
        if self.steps.bounds:
            values = jnp.clip(values, *np.array(self.steps.bounds, values.dtype))
        return self.target.write(output, values.astype(output.dtype))

    def bind(self, dst: int, src: int) -> Call:
        self.dst, self.src = dst, src
        source = self.source.imported(src)
        self.has_copied = source.unsafe_buffer_pointer() != src
        return self.call_on(source)

    def call_on(self, source: Any) -> Call:
        compiled, terms = self.compiled, self.terms

        def call() -> None:
            self.output = compiled(self.output, source, *terms).block_until_ready()

        if self.output is None:
            self.output = jnp.zeros(self.target.shape, self.target.type.dtype)
            address = self.output.unsafe_buffer_pointer()
            call()
            if self.output.unsafe_buffer_pointer() != address:
                raise Declined("XLA did not write into the buffer that was donated")
            _use_huge_pages(address, self.output.nbytes)
        return call

    def fetch(self) -> None:
        if self.has_copied:
            # Verification may have put other values in the source since.
            self.call_on(self.source.imported(self.src))()
        view = self.task.dst
        result = view.bits_at(self.output.unsafe_buffer_pointer(), writable=False)
        np.copyto(view.bits_at(self.dst, writable=True), result)


def _use_huge_pages(address: int, size: int) -> None:
    """As the harness's buffers do, as far as whole ones fit. Small pages would slow XLA alone."""
    start = address + -address % HUGE_PAGE
    length = (address + size - start) // HUGE_PAGE * HUGE_PAGE
    if sys.platform == "linux" and length > 0:
        for advice in (MADV_HUGEPAGE, MADV_COLLAPSE):
            ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(length), advice)
