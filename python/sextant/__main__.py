"""The `sextant` command."""

import signal
import sys

from sextant import _native

__all__ = ["main"]


def main() -> int:
    """Does what `sys.argv` asks, and gives the exit status."""
    # Python's handler only sets a flag, which no code of Python's would look at until the command has ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.run_command(["sextant", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
