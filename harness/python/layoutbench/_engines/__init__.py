"""Engines written in Python. The harness verifies and times them like any other.

Every method is called on the timing thread, which is pinned. An exception from `prepare` or `plan`
skips the case, and one from a call makes its row `wrong`.
"""

import ctypes
import importlib
import importlib.util
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from .task import Declined as Declined
from .task import Task

Call = Callable[[], object]

# The module that each imports, the package that has it, and where the engine is.
ENGINES = {
    "numpy": ("numpy", "numpy", ".numpy_engine", "NumPy"),
    "torch": ("torch", "torch", ".torch_engine", "Torch"),
    "torch-compile": ("torch", "torch", ".torch_compile_engine", "TorchCompile"),
    "jax": ("jax", "jax", ".jax_engine", "Jax"),
    "opencv": ("cv2", "opencv-python-headless", ".opencv_engine", "OpenCV"),
    "lb.copy": ("numpy", "numpy", ".copy_engine", "Copy"),
}


class Wrong(Exception):
    """Why a call's result does not count."""


class Plan(ABC):
    """One case, ready to be bound to buffers."""

    # If so, `fetch` brings the result to the harness's buffer for verification.
    has_own_destination = False
    # What the row should say of how the work was done.
    note: str | None = None

    @abstractmethod
    def bind(self, dst: int, src: int) -> Call:
        """The call to time, on the buffers that start at these addresses."""

    def fetch(self) -> None:
        return


class Engine(ABC):
    # Which version stands behind the name.
    description: str | None = None
    # A library that links the OpenMP runtime whose team the harness must pin.
    openmp_library: str | None = None
    # Whether the calling thread waits while others work, one of them on its CPU.
    delegates = False

    def prepare(self, threads: int, cpus: Sequence[int] | None) -> None:
        """Starts and pins the workers."""
        # Never released. Python would otherwise make this thread's state anew for each timed call.
        ctypes.pythonapi.PyGILState_Ensure()

    @abstractmethod
    def plan(self, task: Task) -> Plan: ...

    @abstractmethod
    def empty_call(self) -> Call:
        """A call like the timed ones, with next to nothing to do."""


def load(name: str) -> Engine:
    """The engine that `--engine` calls `name`."""
    needed, package, module, class_name = ENGINES[name]
    if importlib.util.find_spec(needed) is None:
        raise Declined(f"{needed} is not installed beside this layoutbench: pip install {package}")
    engine: Engine = getattr(importlib.import_module(module, __name__), class_name)()
    return engine


def in_order(calls: Sequence[Call]) -> Call:
    """One call that makes all of these."""

    def call_all() -> None:
        for call in calls:
            call()

    return calls[0] if len(calls) == 1 else call_all
