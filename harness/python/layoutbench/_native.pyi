from collections.abc import Sequence
from os import PathLike
from typing import Any, final

from ._engines import Engine

__version__: str

def copy(
    dst: Any,
    src: Any,
    scale: Any = None,
    shift: Any = None,
    threads: int = 1,
    group: int | Sequence[int] | None = None,
) -> None:
    """Write `cast(src * scale + shift)` into `dst`, in one pass. See `help(layoutbench.copy)`."""

def take(
    array: Any,
    indices: Any,
    axis: int | None = 0,
    out: Any = None,
    *,
    dtype: Any = None,
    scale: Any = None,
    shift: Any = None,
    threads: int = 1,
) -> Any:
    """Return the entries of `array` that `indices` name along `axis`, as `numpy.take` does."""

def scatter(
    dst: Any,
    indices: Any,
    src: Any,
    axis: int = 0,
    *,
    scale: Any = None,
    shift: Any = None,
    threads: int = 1,
) -> None:
    """Write `src` to the entries of `dst` that `indices` name along `axis`."""

def pad(
    array: Any,
    widths: Any,
    value: Any = 0,
    out: Any = None,
    *,
    dtype: Any = None,
    scale: Any = None,
    shift: Any = None,
    threads: int = 1,
) -> Any:
    """Return `array` inside a border of `value`, as `numpy.pad` does."""

def describe(array: Any, name: str) -> tuple[str, int, list[int], list[int], bool, int]: ...
def packed_shape(dims: Sequence[int], layout: str) -> list[int]: ...
def pack(packed: Any, array: Any, layout: str, scale: Any, shift: Any, threads: int) -> None: ...
def unpack(array: Any, packed: Any, layout: str, threads: int) -> None: ...
def main(arguments: Sequence[str]) -> int: ...

@final
class Benchmark:
    def __new__(
        cls,
        dst: Any,
        src: Any,
        terms: tuple[Any, Any],
        tolerance: tuple[float, float],
        threads: int,
        time: float,
    ) -> Benchmark: ...
    def run(self, engines: Sequence[tuple[str, Engine]], folder: str | PathLike[str]) -> str: ...
    def stop(self) -> None: ...
