"""Fast changes of an array's layout and type, and a benchmark for your own.

>>> import numpy as np, layoutbench as lb
>>> pixels = np.full((720, 1280, 3), 255, np.uint8)
>>> planes = np.empty((3, 720, 1280), np.float32)
>>> lb.copy(planes, pixels.transpose(2, 0, 1), scale=1 / 255)
>>> run = lb.bench(planes, pixels.transpose(2, 0, 1), {"numpy": np.copyto})
"""

# Nothing here may import NumPy: that starts threads, and the command forks before it has any.
from ._bench import Run, bench
from ._native import __version__, copy, pad, scatter, take
from ._new import contiguous, pack, unpack
from ._profile import Profile, profile

__all__ = [
    "Profile",
    "Run",
    "__version__",
    "bench",
    "contiguous",
    "copy",
    "pack",
    "pad",
    "profile",
    "scatter",
    "take",
    "unpack",
]
