"""The exception for whatever the library reports."""

from __future__ import annotations

import os
from functools import cache


class Error(Exception):
    """What failed, where, and what to try. `str` gives all of it.

    By its kind, it is also an OSError such as FileNotFoundError ("io"), a MemoryError ("memory"), a RuntimeError
    ("device"), or a ValueError ("format", "unsupported", "shape", "invalid" and "limit").

    Attributes:
        kind: The broad cause.
        message: What failed, without the place and the help.
        file: The file at fault, if one is.
        line: The line in that file, from 1.
        help: What to try.
    """

    __module__ = "sextant"

    kind: str = "invalid"
    message: str = ""
    file: str | None = None
    line: int | None = None
    help: str | None = None

    def __reduce__(self) -> tuple[object, ...]:
        fields = (self.kind, self.message, self.file, self.line, self.help, getattr(self, "errno", None))
        return of_kind, (str(self), *fields), vars(self)


@cache
def _also(built_in: type[Exception]) -> type[Error]:
    return type("Error", (Error, built_in), {"__module__": "sextant", "__doc__": Error.__doc__})


def of_kind(
    text: str, kind: str, message: str, file: str | None, line: int | None, help: str | None, errno: int | None
) -> Error:
    """An Error that is also the built-in exception which suits its kind."""
    # OSError chooses its subclass by the number, which on Windows is one of the system's own.
    of_system = OSError(errno, "") if os.name == "posix" else OSError(0, "", None, errno)
    built_in = {"io": type(of_system), "memory": MemoryError, "device": RuntimeError}.get(kind, ValueError)
    error = _also(built_in)(text)
    error.kind, error.message, error.file, error.line, error.help = kind, message, file, line, help
    if isinstance(error, OSError):
        error.errno = errno
    return error
