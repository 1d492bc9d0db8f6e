"""Tells the library of the interpreter that it is in."""

import atexit
import os
import sys

from sextant import _native


def _own_command() -> list[str]:
    """The words that start the command with this interpreter and this very package, where there are such."""
    # A frozen program and a server that embeds Python name themselves here, and must not be started again.
    if getattr(sys, "frozen", False) or not os.path.basename(sys.executable or "").lower().startswith("python"):
        return []
    home = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    folders = [folder for folder in _packages() if os.path.isabs(folder)]
    folders = folders if home in folders else [home, *folders]
    # Ctrl-C reaches the whole group of processes, and a worker that ended by it would be taken for a crashed driver.
    start = f"import sys; sys.path[:] = {folders!a}; import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"
    return [sys.executable, "-c", f"{start}; from sextant.__main__ import main; sys.exit(main())"]


def _packages() -> list[str]:
    return [folder for folder in sys.path if isinstance(folder, str)]


def introduce() -> None:
    """Names the command for workers and the folders of NVIDIA's wheels, and has the last warnings logged at exit."""
    _native.set_host(_own_command(), _packages())
    atexit.register(_native.flush_log)
