"""The public names and their signatures, which are kept for ever. SEXTANT_TEST_UPDATE=1 writes surface.txt anew."""

import dataclasses
import enum
import importlib
import inspect
import os
import pkgutil
import re
from pathlib import Path

import pytest
from conftest import require

import sextant

SNAPSHOT = Path(__file__).with_name("surface.txt")
MODULES = ["sextant", *(f"sextant.{it.name}" for it in pkgutil.iter_modules(sextant.__path__) if it.name[0] != "_")]
# Python adds other special methods by itself, and not the same in each version.
PROTOCOLS = "call len iter next getitem enter exit neg abs add radd sub rsub mul rmul truediv rtruediv pow matmul"
SPECIAL = {f"__{name}__" for name in PROTOCOLS.split()}


def signature(function):
    """Without the annotations, whose spelling may change, and with the keys that typed `**settings` stand for."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return ""
    bare = []
    for one in parameters:
        if typed := re.fullmatch(r"Unpack\[(\w+)\]", str(one.annotation)):
            keys = getattr(inspect.getmodule(function), typed[1]).__annotations__
            bare += [inspect.Parameter(key, one.KEYWORD_ONLY, default=None) for key in keys]
        elif one.name != "self":
            bare.append(one.replace(annotation=one.empty))
    return re.sub(r" at 0x[0-9a-fA-F]+", "", str(inspect.Signature(bare)))


def members(path, cls):
    fields = [it.name for it in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    own = [base for base in cls.__mro__ if base.__module__.startswith("sextant")]
    for name in {*fields, *(name for base in own for name in vars(base))}:
        member = inspect.getattr_static(cls, name, None)
        if name in SPECIAL or name in ("__lt__", "__gt__") and inspect.isfunction(member):
            yield f"{path}.{name}", True
        elif name.startswith("_"):
            continue
        elif name in fields or not (inspect.isroutine(member) or inspect.isdatadescriptor(member)):
            yield f"{path}.{name}", any(re.search(rf"\b{name}\b", base.__doc__ or "") for base in own)
        else:
            yield from entries(f"{path}.{name}", getattr(cls, name))


def entries(path, item):
    """Each line of the snapshot, and whether its item is documented."""
    if inspect.isclass(item):
        # A dataclass with no documentation gets its signature instead.
        is_documented = bool(item.__doc__) and not item.__doc__.startswith(f"{item.__name__}(")
        if issubclass(item, enum.Enum):
            yield from ((f"{path}.{it.name} = {it.value!r}", is_documented) for it in item)
        else:
            yield f"{path}{signature(item)}", is_documented
            yield from members(path, item)
    elif inspect.isroutine(item):
        yield f"{path}{signature(item)}", bool(inspect.getdoc(item))
    else:
        yield path, not (inspect.ismodule(item) or inspect.isdatadescriptor(item)) or bool(item.__doc__)


@pytest.fixture(scope="module")
def surface():
    require("torch")
    found = {}
    for module in map(importlib.import_module, MODULES):
        found.update(entries(module.__name__, module))
        for name in module.__all__:
            found.update(entries(f"{module.__name__}.{name}", getattr(module, name)))
    return found


def test_every_item_is_documented(surface):
    assert sorted(line for line, is_documented in surface.items() if not is_documented) == []


def test_nothing_has_changed(surface):
    if os.environ.get("SEXTANT_TEST_UPDATE"):
        SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted(surface)), encoding="utf-8")
    kept = set(SNAPSHOT.read_text(encoding="utf-8").splitlines())
    assert sorted(kept - set(surface)) == [], "these were removed or changed, which breaks users' programs"
    assert sorted(set(surface) - kept) == [], "these are new: run with SEXTANT_TEST_UPDATE=1 to keep them for ever"
