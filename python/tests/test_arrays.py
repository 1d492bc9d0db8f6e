"""Whatever NumPy takes for an array goes in, and comes out the same."""

import sys

import numpy as np
import pytest
from conftest import python, require
from small_models import identity, written

import sextant

TYPES = {
    "FLOAT": "f4",
    "FLOAT16": "f2",
    "DOUBLE": "f8",
    "INT8": "i1",
    "INT16": "i2",
    "INT32": "i4",
    "INT64": "i8",
    "UINT8": "u1",
    "UINT16": "u2",
    "UINT32": "u4",
    "UINT64": "u8",
    "BOOL": "?",
}
BLOCK = np.arange(24, dtype=np.float32).reshape(2, 3, 4) - 7.5


def unaligned(array):
    moved = np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)
    assert not moved.flags.aligned and not moved.flags.writeable
    return moved


def field_of_records(array):
    records = np.zeros(array.shape, [("tag", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


LAYOUTS = {
    "plain": BLOCK,
    "transposed": BLOCK.transpose(2, 0, 1),
    "fortran": np.asfortranarray(BLOCK),
    "reversed": BLOCK[::-1, :, ::-2],
    "broadcast": np.broadcast_to(BLOCK[0, 0], (5, 4)),
    "overlapping": np.lib.stride_tricks.sliding_window_view(BLOCK.ravel(), 5),
    "swapped": BLOCK.astype(BLOCK.dtype.newbyteorder()),
    "unaligned": unaligned(BLOCK),
    "field": field_of_records(BLOCK),
    "double": BLOCK.astype(np.float64).T,
    "long double": BLOCK.astype(np.longdouble),
    "masked": np.ma.masked_array(BLOCK),
    "no axis": np.array(2.5, np.float32),
    "no axis, swapped": np.array(2.5, ">f4"),
    "empty": BLOCK[:, :0],
    "large": np.arange(1 << 19, dtype=np.float32),
    "NumPy's scalar": np.float32(2.5),
    "scalar": 2.5,
    "list": [[1.5, 2.0], [3.0, 4.0]],
    "list of whole numbers": [[1, 2], [3, 4]],
    "buffer": memoryview(BLOCK),
}


@pytest.fixture(scope="module")
def echo():
    return sextant.load(identity(), "cpu")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout(echo, layout):
    given = LAYOUTS[layout]
    for inputs in (given, {"x": given}):
        np.testing.assert_array_equal(echo.run(inputs)["y"], np.asarray(given, np.float32), strict=True)


@pytest.mark.parametrize("element", TYPES)
def test_every_type_comes_back(element):
    dtype, model = np.dtype(TYPES[element]), sextant.load(identity(element), "cpu")
    if dtype.kind in "iu":
        given = np.array([[np.iinfo(dtype).min, 1], [min(np.iinfo(dtype).max, 2**53 - 1), 100]], dtype)
    else:
        given = np.array([[0, 1 / 3], [-np.inf, np.nan]]).astype(dtype)
    for array in (given, given.T, given.astype(dtype.newbyteorder()), given[:0]):
        np.testing.assert_array_equal(model.run(array)["y"], array.astype(dtype), strict=True)


def test_bfloat16_goes_in_and_comes_out_as_float32():
    given = np.array([[1 / 3, 3e38], [-2, 0]], require("ml_dtypes").bfloat16).T
    found = sextant.load(identity("BFLOAT16"), "cpu").run(given)["y"]
    np.testing.assert_array_equal(found, given.astype(np.float32), strict=True)


def test_any_byte_but_zero_is_true():
    found = sextant.load(identity("BOOL"), "cpu").run(np.array([0, 1, 2, 255], np.uint8).view(bool))["y"]
    assert found.view(np.uint8).tolist() == [0, 1, 1, 1]


def test_a_result_is_the_callers_own():
    nodes = [("Constant", [], ["y"], {"value_floats": [1.0, 2.0]}), ("Identity", ["y"], ["z"])]
    model = sextant.load(written(nodes, [], [("y", "FLOAT", [2]), ("z", "FLOAT", [2])]), "cpu")
    first = model.run({})
    first["y"][:] = 9
    assert first["z"].tolist() == model.run({})["y"].tolist() == [1, 2]


def test_a_result_shares_nothing_with_the_input(echo):
    assert not np.shares_memory(echo.run(BLOCK)["y"], BLOCK)


@pytest.mark.parametrize("given", [None, "text", np.array(["a"]), np.zeros(2, complex), np.zeros(2, "M8[s]"), object()])
def test_what_is_no_real_number_is_refused(echo, given):
    with pytest.raises(TypeError, match="`x`: expected an array of real numbers"):
        echo.run({"x": given})


def test_an_array_of_whole_numbers_is_no_array_of_floats(echo):
    with pytest.raises(sextant.Error, match="must be of type f32, but is u8"):
        echo.run(np.zeros(3, np.uint8))


def test_an_array_beyond_the_limit_is_refused_before_it_is_copied(echo):
    with pytest.raises(sextant.Error) as caught:
        echo.run(np.broadcast_to(np.float32(0), (1 << 20, 1 << 20)))
    assert caught.value.kind == "limit"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_failed_allocation_raises(tmp_path):
    (tmp_path / "echo.onnx").write_bytes(identity())
    code = """
        import resource, numpy as np, pytest, sextant
        model = sextant.load("echo.onnx", "cpu")
        model.run(1.0)
        large = np.zeros(1 << 28, np.float32)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (300 << 20),) * 2)
        for array in (large, large[::-1]):
            with pytest.raises(MemoryError):
                model.run(array)
        print(model.run(2.0)["y"])
    """
    assert python(code, cwd=tmp_path).stdout == "2.0\n"
