"""A conversion as the whole-array steps that a user of NumPy, PyTorch or JAX would write."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._arrays import TYPE_NAMES
from . import Declined
from .task import Task


@dataclass(frozen=True)
class Steps:
    """Cast to `work_type`, scale, shift, round, clip, and cast to the destination's type."""

    work_type: str
    rounds: bool = False
    bounds: tuple[int, int] | None = None

    @classmethod
    def of(cls, task: Task) -> Self:
        """Declines where those steps would not give the reference's bits."""
        source, target = task.src.dtype, task.dst.dtype
        if task.moves_bits:
            return cls(target)
        if not _is_integer(target):
            if task.arithmetic_type == "f64" and task.dst.itemsize < 4:
                raise Declined(f"it may round twice from 64 bits to {target}")
            return cls(task.arithmetic_type if task.has_arithmetic else target)
        low, high = _range(target)
        if _is_integer(source) and not task.has_arithmetic:
            least, most = _range(source)
            if low <= least and most <= high:
                return cls(target)
            return cls(source, bounds=(max(low, least), min(high, most)))
        if int(np.array(high, TYPE_NAMES[task.arithmetic_type])) != high:
            raise Declined(
                f"{task.arithmetic_type} cannot hold the greatest {target}, so clipping to it "
                "does not saturate"
            )
        return cls(task.arithmetic_type, rounds=True, bounds=(low, high))


def _is_integer(dtype: str) -> bool:
    return dtype[0] in "su"


def _range(dtype: str) -> tuple[int, int]:
    limits = np.iinfo(TYPE_NAMES[dtype])
    return limits.min, limits.max
