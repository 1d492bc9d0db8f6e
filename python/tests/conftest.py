"""What the tests share: skipping for lack of a tool, the folder of real data, and other interpreters."""

import importlib
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import sextant

ROOT = Path(__file__).resolve().parents[2]


def skip(what):
    """Ends the test for lack of `what`. With SEXTANT_TEST_STRICT set, as in CI, it fails."""
    if os.environ.get("SEXTANT_TEST_STRICT"):
        pytest.fail(f"this test needs {what}", pytrace=False)
    pytest.skip(f"needs {what}", allow_module_level=True)


def require(module):
    """Imports a package that only tests use, or skips."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        skip(f"the package {module} ({error})")


def shared_data(relative):
    """A path in the folder of real models and photos: SEXTANT_TEST_DATA, else ../shared/data beside the checkout."""
    folder = Path(os.environ.get("SEXTANT_TEST_DATA") or ROOT.parent / "shared/data")
    if not folder.exists() and "SEXTANT_TEST_NO_DATA" in os.environ:
        pytest.skip("this machine has no test data", allow_module_level=True)
    if not (folder / relative).exists():
        skip(f"the test data `{relative}`")
    return folder / relative


def environment(**variables):
    """That of an interpreter which finds the package under test from any folder. None unsets a variable."""
    folders = [str(Path(sextant.__file__).resolve().parents[1]), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    path = os.pathsep.join(os.path.abspath(folder) for folder in folders if folder)
    merged = {**os.environ, "PYTHONPATH": path, **variables}
    return {name: str(value) for name, value in merged.items() if value is not None}


def python(code, *arguments, cwd=None, **variables):
    """Runs code in another interpreter, which must succeed, and gives what it wrote."""
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    ended = subprocess.run(command, env=environment(**variables), cwd=cwd, capture_output=True, text=True, timeout=300)
    assert ended.returncode == 0, ended.stderr
    return ended


@pytest.fixture(scope="session", autouse=True)
def _own_settings(tmp_path_factory):
    """No test downloads, or reads or fills the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SEXTANT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("SEXTANT_OFFLINE", "1")
        yield
