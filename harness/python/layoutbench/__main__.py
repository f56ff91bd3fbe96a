"""The `layoutbench` command, with NumPy, PyTorch, JAX and OpenCV among its engines."""

import signal
import sys

from . import _native


def main() -> int:
    """Run the command in `sys.argv`, and return its exit status."""
    # Python's handler would wait for the interpreter, which gets no turn until the command ends.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.main(sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())
