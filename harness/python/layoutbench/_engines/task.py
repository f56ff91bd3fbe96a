"""A case, as the engines written in Python get it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._arrays import View

Described = tuple[str, int, list[int], list[int]]
Values = tuple[list[int], bytes] | None
# The dim and the length of each table, the widths before and after, and the group.
Options = tuple[list[tuple[int, int] | None], list[list[int]] | None, list[int] | None]


class Declined(Exception):
    """Why an engine does not take a case."""


@dataclass(frozen=True)
class Table:
    dim: int
    # Each call must read them anew, since the harness changes them in place.
    indices: Any


@dataclass(frozen=True)
class Task:
    """`dst[scatter] = pad(cast(flip(src[gather]) * scale + shift))`. No stride is negative."""

    dst: View
    src: View
    flips: Sequence[int]
    # float32, at the rank of `dst`. Without a group, each extent divides its dim.
    scale: Any
    shift: Any
    gather: Table | None = None
    scatter: Table | None = None
    # The widths before and after each dim, if any is not 0.
    border: Sequence[tuple[int, int]] = ()
    # The extents that share a scale and a shift, if some block is partial.
    group: Sequence[int] = ()

    @classmethod
    def from_native(
        cls,
        dst: Described,
        src: Described,
        flips: list[int],
        scale: Values,
        shift: Values,
        options: Options,
    ) -> Self:
        def array(values: Values) -> Any:
            return values and np.frombuffer(values[1], np.float32).reshape(values[0]).copy()

        def view(dtype: str, *rest: Any) -> View:
            # Truth values are only moved, which every framework can do with bytes.
            return View("u8" if dtype == "bool" else dtype, *rest)

        tables, pad, group = options
        gather, scatter = (Table(it[0], np.zeros(it[1], np.intp)) if it else None for it in tables)
        border = list(zip(*pad, strict=True)) if pad else []
        terms = array(scale), array(shift)
        return cls(view(*dst), view(*src), flips, *terms, gather, scatter, border, group or ())

    def set_tables(self, gather: bytes, scatter: bytes) -> None:
        for table, indices in ((self.gather, gather), (self.scatter, scatter)):
            if table:
                table.indices[:] = np.frombuffer(indices, np.intp)

    @property
    def option_count(self) -> int:
        """How many of a gather, a scatter, a border and a partial group it has."""
        return sum(map(bool, (self.gather, self.scatter, self.border, self.group)))

    @property
    def shape(self) -> list[int]:
        """The extents of the move itself."""
        shape = list(self.src.shape)
        if self.gather:
            shape[self.gather.dim] = len(self.gather.indices)
        return shape

    @property
    def terms_broadcast(self) -> bool:
        """Whether the scale and the shift have no groups."""
        shapes = (term.shape for term in (self.scale, self.shift) if term is not None)
        return all(n in (1, self.shape[dim]) for shape in shapes for dim, n in enumerate(shape))

    @property
    def has_arithmetic(self) -> bool:
        return self.scale is not None or self.shift is not None

    @property
    def moves_bits(self) -> bool:
        return self.src.dtype == self.dst.dtype and not self.has_arithmetic

    @property
    def arithmetic_type(self) -> str:
        return "f64" if 8 in (self.src.itemsize, self.dst.itemsize) else "f32"

    @property
    def has_exact_product(self) -> bool:
        """Whether a fused multiply-add gives the same bits as two steps."""
        if self.scale is None:
            return True
        source_bits = {"f32": 24, "f64": 53}.get(self.src.dtype, 8 * self.src.itemsize)
        spare_bits = {"f32": 24, "f64": 53}[self.arithmetic_type] - source_bits
        significands = np.frexp(self.scale)[0] * 2.0 ** max(spare_bits, 1)
        return bool((significands == np.rint(significands)).all())

    def broadcastable(self) -> Self:
        """The same task with each dim of grouped values split in two, so that they broadcast."""
        if self.option_count:
            raise Declined("this engine takes no tables, borders or partial groups")
        task = self
        for dim, extent in reversed(list(enumerate(self.dst.shape))):
            terms = (term for term in (task.scale, task.shift) if term is not None)
            groups = math.lcm(*(term.shape[dim] for term in terms))
            task = task._with_groups(dim, groups)
            if 1 < groups < extent:
                task = task._split(dim, groups, extent // groups)
        return task

    def _with_groups(self, dim: int, groups: int) -> Self:
        def repeated(term: Any) -> Any:
            if term is None or term.shape[dim] == 1:
                return term
            return term.repeat(groups // term.shape[dim], dim)

        return replace(self, scale=repeated(self.scale), shift=repeated(self.shift))

    def _split(self, dim: int, groups: int, size: int) -> Self:
        def split(view: View) -> View:
            shape, strides = list(view.shape), list(view.strides)
            shape[dim : dim + 1] = groups, size
            strides.insert(dim, strides[dim] * size)
            return replace(view, shape=shape, strides=strides)

        flips = [d for d in self.flips if d <= dim] + [d + 1 for d in self.flips if d >= dim]
        scale, shift = (
            None if term is None else np.expand_dims(term, dim + 1)
            for term in (self.scale, self.shift)
        )
        return type(self)(split(self.dst), split(self.src), flips, scale, shift)
