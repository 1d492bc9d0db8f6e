"""What layers, fillers, schedules, solvers and trainers have in common."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from sextant._learning import Made

if TYPE_CHECKING:
    from typing_extensions import Self


class Settings:
    """A call to the library, whose arguments are checked and copied when it is made. It never changes after that."""

    __slots__ = ("_arguments", "_callee", "_made")

    def __init__(self, *arguments: object, **settings: object) -> None:
        makers = [name for name, member in vars(type(self)).items() if isinstance(member, classmethod)]
        ways = ", ".join(f"{type(self).__name__}.{name}" for name in makers) or "a subclass"
        raise TypeError(f"a {type(self).__name__} is made by {ways}")

    def _make(self, callee: str, arguments: Mapping[str, object]) -> None:
        """`arguments` may be the `locals()` of a constructor, whose `self` or `cls` is passed over."""
        self._callee = callee
        self._arguments = {name: value for name, value in arguments.items() if value is not self and name != "cls"}
        self._made = Made(callee, self._arguments)

    @classmethod
    def _of(cls, callee: str, arguments: Mapping[str, object]) -> Self:
        settings = cls.__new__(cls)
        settings._make(callee, arguments)
        return settings

    def __reduce__(self) -> tuple[object, ...]:
        return self._of, (self._callee, self._arguments)

    def __repr__(self) -> str:
        maker = getattr(type(self), self._callee.partition(".")[2], type(self).__init__)
        defaults = getattr(maker, "__kwdefaults__", None) or {}
        given = {name: value for name, value in self._arguments.items() if value is not defaults.get(name)}
        callee = f"{given.pop('self')!r}.{self._callee.partition('.')[2]}" if "self" in given else self._callee
        return f"{callee}({', '.join(f'{name}={value!r}' for name, value in given.items())})"
