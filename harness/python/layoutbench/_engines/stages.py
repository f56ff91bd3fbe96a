"""Tables, borders and partial groups, as the calls that a user of NumPy or PyTorch would make.

The stages are: gather, convert each region of whole blocks, zero the border, scatter. One that has
nothing to do is left out, and temporaries between them are made beforehand.
"""

import math
from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from .._arrays import View, empty
from . import Call, Engine, Plan, in_order
from .task import Task


class StagedEngine(Engine):
    """Its stages get NumPy arrays of bits, whose axes are in the paged array's memory order."""

    # Whether `take` is as good into any view as into one laid out like its source.
    takes_into_views = False

    def plan(self, task: Task) -> Plan:
        return Stages(task, self) if task.option_count else self.convert(task.broadcastable())

    @abstractmethod
    def convert(self, task: Task) -> Plan: ...

    @abstractmethod
    def take(self, paged: Any, dim: int, indices: Any, out: Any) -> Call: ...

    @abstractmethod
    def put(self, paged: Any, dim: int, indices: Any, values: Any) -> Call: ...

    @abstractmethod
    def zero(self, bits: Any) -> Call: ...


class Stages(Plan):
    def __init__(self, task: Task, engine: StagedEngine) -> None:
        self.task, self.engine = task, engine
        self.temporaries: dict[str, Any] = {}
        picked, interior, _, _ = self._places(task.dst, task.src)
        regions = _regions(task, interior, picked)
        self.plans = [engine.convert(region.broadcastable()) for region in regions]

    def bind(self, dst: int, src: int) -> Call:
        task, engine = self.task, self.engine
        target, source = replace(task.dst, address=dst), replace(task.src, address=src)
        picked, interior, slabs, padded = self._places(target, source)
        calls = []
        if task.gather:
            dim, (paged, out) = _in_memory_order(task.gather.dim, source, picked)
            calls.append(engine.take(paged, dim, task.gather.indices, out))
        for plan, region in zip(self.plans, _regions(task, interior, picked), strict=True):
            calls.append(plan.bind(region.dst.address, region.src.address))
        calls += [engine.zero(slab.bits_at(slab.address, writable=True)) for slab in slabs]
        if task.scatter:
            dim, (paged, values) = _in_memory_order(task.scatter.dim, target, padded)
            calls.append(engine.put(paged, dim, task.scatter.indices, values))
        return in_order(calls)

    def _places(self, dst: View, src: View) -> tuple[View, View, list[View], View]:
        """What is converted, where it goes, the slabs of the border, and those two together."""
        task, padded = self.task, dst
        only_moves = task.moves_bits and not task.flips
        if task.scatter and only_moves and task.option_count == 1:
            return src, src, [], src
        if task.scatter:
            padded = self._temporary(
                "scatter", dst.part(task.scatter.dim, 0, len(task.scatter.indices))
            )
        interior, slabs = padded, []
        for dim, (before, after) in enumerate(task.border):
            extent = task.shape[dim]
            slabs += [interior.part(dim, 0, before), interior.part(dim, before + extent, after)]
            interior = interior.part(dim, before, extent)
        picked = src
        if task.gather:
            picked = replace(src, shape=task.shape)
            suits = self.engine.takes_into_views or interior.strides == _dense(picked).strides
            picked = interior if only_moves and suits else self._temporary("gather", picked)
        return picked, interior, [slab for slab in slabs if all(slab.shape)], padded

    def _temporary(self, name: str, like: View) -> View:
        if name not in self.temporaries:
            self.temporaries[name] = empty(None, [math.prod(like.shape) * like.itemsize], "u8")
        return replace(_dense(like), address=self.temporaries[name].ctypes.data)


def _outermost_first(view: View) -> list[int]:
    return sorted(range(len(view.shape)), key=lambda dim: -view.strides[dim])


def _dense(view: View) -> View:
    """Its axes in the same order, without gaps."""
    strides, stride = list(view.strides), view.itemsize
    for dim in reversed(_outermost_first(view)):
        strides[dim], stride = stride, stride * view.shape[dim]
    return replace(view, strides=strides)


def _in_memory_order(dim: int, paged: View, other: View) -> tuple[int, list[Any]]:
    order = _outermost_first(paged)
    arrays = (view.bits_at(view.address, writable=True) for view in (paged, other))
    return order.index(dim), [array.transpose(order) for array in arrays]


def _regions(task: Task, dst: View, src: View) -> list[Task]:
    """Tasks without options, in each of which the blocks of the scale and the shift are alike."""
    regions = [] if dst is src else [Task(dst, src, task.flips, task.scale, task.shift)]
    for dim, size in enumerate(task.group):
        whole, rest = divmod(task.shape[dim], size)
        if whole and rest:
            parts = (0, whole * size, range(whole)), (whole * size, rest, range(whole, whole + 1))
            regions = [_part(region, dim, *part) for region in regions for part in parts]
    return regions


def _part(task: Task, dim: int, start: int, count: int, blocks: range) -> Task:
    read = task.src.shape[dim] - start - count if dim in task.flips else start
    scale, shift = (
        term if term is None or term.shape[dim] == 1 else np.take(term, blocks, dim)
        for term in (task.scale, task.shift)
    )
    return Task(
        task.dst.part(dim, start, count), task.src.part(dim, read, count), task.flips, scale, shift
    )
