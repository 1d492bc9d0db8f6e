"""`sextant.onnxruntime`, with ONNX Runtime itself as the oracle."""

import dataclasses
import json
import logging

import numpy as np
import pytest
from conftest import python, require
from small_models import dense, identity
from test_arrays import TYPES

import sextant.onnxruntime as ours

CPU = ["CPUExecutionProvider"]
FEED = {"x": np.array([[1, -2, 3]], np.float32), "offset": np.ones((1, 4), np.float32)}
PAGE = ["Sextant reads this page", "The quick brown fox jumps", "over 13 lazy dogs in 2048"]


@pytest.fixture(scope="module")
def theirs():
    return require("onnxruntime")


def described(session):
    ports = [(one.name, one.type, one.shape) for one in session.get_inputs() + session.get_outputs()]
    metadata = [getattr(session.get_modelmeta(), field.name) for field in dataclasses.fields(ours.ModelMetadata)]
    return ports, metadata, session.get_providers(), session.get_provider_options()


def test_a_model_is_described_alike(theirs, tmp_path):
    header = {"producer_name": "tests", "domain": "a.b", "model_version": 3, "doc_string": "of the model"}
    (path := tmp_path / "dense.onnx").write_bytes(dense(**header))
    for source in [path, str(path), dense(), *map(identity, TYPES)]:
        own, other = (module.InferenceSession(source, providers=CPU) for module in (ours, theirs))
        assert described(own) == described(other)


def test_a_program_may_fill_in_the_shapes_that_it_is_given(theirs):
    for module in (ours, theirs):
        session = module.InferenceSession(dense(), providers=CPU)
        first = session.get_inputs()[0]
        free, first.shape[0] = first.shape[0], 1
        assert isinstance(free, str) and session.get_inputs()[0].shape[0] == free
        assert len(set(session.get_inputs())) == 2
        options = module.SessionOptions()
        options.add_free_dimension_override_by_name(free, 5)
        assert module.InferenceSession(dense(), options, CPU).get_inputs()[0].shape == [5, 3]


@pytest.mark.parametrize("names", [None, [], ["active"], ["active", "sum"], ("sum",)])
def test_a_run_gives_the_same_list(theirs, names):
    sessions = [(module, module.InferenceSession(dense(), providers=CPU)) for module in (ours, theirs)]
    for feed in (FEED, {**FEED, "absent": None}, {"x": [[1, 2, 3]], "offset": [[0.5] * 4]}):
        own, other = (session.run(names, feed, module.RunOptions()) for module, session in sessions)
        assert isinstance(own, list)
        np.testing.assert_array_equal(own, other, strict=True)


def test_options_have_the_same_defaults(theirs):
    for name in ("SessionOptions", "RunOptions"):
        own, other = getattr(ours, name)(), getattr(theirs, name)()
        for key in (field.name for field in dataclasses.fields(own) if field.init):
            value = getattr(other, key)
            assert getattr(own, key) == getattr(value, "value", value), key
        with pytest.raises(AttributeError):
            own.misspelt = 1
    for name in ("GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder"):
        assert getattr(ours, name).__members__ == {
            key: int(it) for key, it in getattr(theirs, name).__members__.items()
        }
    assert set(ours.__all__) <= set(dir(theirs))


def test_the_same_mistakes_fail(theirs):
    for module in (ours, theirs):
        session, stopped = module.InferenceSession(dense(), providers=CPU), module.RunOptions()
        stopped.terminate = True
        with pytest.raises(ValueError, match="offset"):
            session.run(None, {"x": FEED["x"]})
        with pytest.raises(Exception, match="nothing"):
            session.run(["nothing"], FEED)
        with pytest.raises(Exception, match="terminate"):
            session.run(None, FEED, stopped)
        with pytest.raises(ValueError, match="same length"):
            session.set_providers(CPU, [{}, {}])


def test_the_thread_count_reaches_the_device():
    options = ours.SessionOptions()
    options.intra_op_num_threads = 5000
    with pytest.raises(ValueError, match="not 5000"):
        ours.InferenceSession(dense(), options, CPU)


@pytest.mark.parametrize(
    ("providers", "options"),
    [
        ([("CUDAExecutionProvider", {"device_id": 99}), *CPU], None),
        (["CUDAExecutionProvider"], [{"device_id": "99"}]),
        (["DmlExecutionProvider"], None),
    ],
)
def test_a_provider_that_is_passed_over_is_warned_of(providers, options):
    with pytest.warns(UserWarning, match="passing over the provider (CUDA|Dml)") as warnings:
        session = ours.InferenceSession(dense(), providers=providers, provider_options=options)
    assert session.get_providers() == CPU and [one.filename for one in warnings] == [__file__]


@pytest.mark.filterwarnings("error")
def test_every_available_provider_works():
    available, session = ours.get_available_providers(), ours.InferenceSession(dense())
    assert available[-1:] == CPU and (ours.get_device() == "GPU") == (available != CPU)
    expected = session.run(None, FEED)
    for provider in available:
        session.set_providers([provider])
        assert session.get_providers()[0] == provider
        np.testing.assert_allclose(session.run(None, FEED), expected)


def test_the_severity_is_the_loggers_level(caplog):
    caplog.set_level(logging.DEBUG, "sextant")
    for severity, is_shown in [(2, False), (1, True)]:
        ours.set_default_logger_severity(severity)
        ours.InferenceSession(dense(), providers=CPU)
        assert ("using cpu" in caplog.text) == is_shown


def test_rapidocr_reads_a_page_to_the_same_text(tmp_path):
    require("rapidocr_onnxruntime")
    page = require("PIL.Image").new("RGB", (640, 240), "white")
    font = require("PIL.ImageFont").load_default(36)
    require("PIL.ImageDraw").Draw(page).multiline_text((30, 30), "\n".join(PAGE), "black", font, spacing=30)
    page.save(tmp_path / "page.png")
    code = """
        import importlib, json, sys
        sys.modules["onnxruntime"] = importlib.import_module(sys.argv[1])
        from rapidocr_onnxruntime import RapidOCR
        reader = RapidOCR()
        assert type(reader.text_rec.session.session).__module__.startswith(sys.argv[1])
        print(json.dumps(reader("page.png")[0]))
    """
    modules = ("sextant.onnxruntime", "onnxruntime")
    own, other = (list(zip(*json.loads(python(code, it, cwd=tmp_path).stdout), strict=True)) for it in modules)
    assert own[:2] == other[:2] and own[2] == pytest.approx(other[2], abs=1e-3)
    assert "".join(own[1]).replace(" ", "") == "".join(PAGE).replace(" ", "")
