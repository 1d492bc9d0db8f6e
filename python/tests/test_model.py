"""Loading, running, changing, saving and checking a model."""

import copy
import errno
import pickle

import numpy as np
import pytest
from conftest import require, shared_data
from small_models import WEIGHT, dense

import sextant

X = np.array([[1, -2, 3], [0.5, 0, -1]], np.float32)
FEED = {"x": X, "offset": np.ones((2, 4), np.float32)}
DIGITS = np.random.default_rng(1).random((2, 1, 28, 28), np.float32)


def lenet(seed=0, device="cpu"):
    model = sextant.load("lenet", device)
    model.randomize_weights(seed)
    return model


def test_outputs_come_in_the_models_order_and_tensors_in_the_callers():
    model = sextant.load(dense(), "cpu")
    outputs = model.run(FEED)
    assert list(outputs) == model.outputs == ["sum", "active"] and model.inputs == ["x", "offset"]
    np.testing.assert_allclose(outputs["active"], np.maximum(X @ WEIGHT + 1, 0))
    assert list(model.run(FEED, ("sum", "product", "active", "sum"))) == ["sum", "product", "active"]
    np.testing.assert_allclose(model.run({"x": X}, "product")["product"], X @ WEIGHT)
    assert model.metadata == {"character": "a\nb", "größe": "7"}


def test_a_caffe_model_gives_opencvs_tensors():
    expected = np.load(shared_data("expected/lenet.npz"))
    model = sextant.load(shared_data("caffe/models/lenet.prototxt"), "cpu")
    found = model.run(expected["input_u8"] * expected["input_scale"], ["pool1", "ip1", "prob"])
    for name, value in found.items():
        np.testing.assert_allclose(value, expected[name], atol=1e-4 * abs(expected[name]).max())


def test_a_change_takes_effect_and_leaves_copies_alone():
    model = lenet(1)
    first, others = model.run(DIGITS)["logits"], [model.on("cpu"), copy.copy(model), copy.deepcopy(model)]
    model.randomize_weights(2)
    assert not np.allclose(model.run(DIGITS)["logits"], first)
    for other in others:
        np.testing.assert_array_equal(other.run(DIGITS)["logits"], first)


@pytest.mark.parametrize("name", ["net.sextant", "net.onnx", "net.safetensors"])
def test_what_is_saved_gives_the_same_answers(tmp_path, name):
    model = lenet()
    model.save(tmp_path / name)
    is_whole = not name.endswith("safetensors")
    loaded = sextant.load(tmp_path / name) if is_whole else sextant.load("lenet", weights=tmp_path / name)
    np.testing.assert_allclose(loaded.on("cpu").run(DIGITS)["logits"], model.run(DIGITS)["logits"], atol=1e-5)


def test_settings_are_saved(tmp_path):
    model = lenet()
    assert (model.labels, model.alphabet, model.input_shape("image")) == ([], None, (1, 1, 28, 28))
    model.alphabet = sextant.ctc.Alphabet("abcdefghi", blank=9)
    model.preprocessing = steps = sextant.Preprocessing(resize=30, crop=28, mean=3, scale=0.5)
    model.set_input_shape("image", [4, 1, 28, 28])
    model.save(tmp_path / "net.sextant")
    loaded = sextant.load(tmp_path / "net.sextant")
    assert loaded.labels == [*"abcdefghi", ""] and loaded.alphabet == model.alphabet
    assert loaded.preprocessing == steps != sextant.Preprocessing()
    assert loaded.input_shape("image") == (4, 1, 28, 28) and loaded.layers == model.layers


def test_a_failed_change_loses_nothing(tmp_path):
    model = lenet()
    before = model.run(DIGITS)["logits"]
    (tmp_path / "bad.safetensors").write_bytes(b"nonsense")
    with pytest.raises(sextant.Error):
        model.load_weights(tmp_path / "bad.safetensors")
    np.testing.assert_array_equal(model.run(DIGITS)["logits"], before)


def test_weights_can_be_left_out():
    for model, inputs in [
        (sextant.load("resnet18", weights=False), np.zeros((1, 3, 32, 32))),
        (sextant.load(dense(), weights=False), FEED),
    ]:
        with pytest.raises(sextant.Error, match="no weights"):
            model.run(inputs)


def test_bytes_cannot_name_files(tmp_path, monkeypatch):
    onnx = require("onnx")
    monkeypatch.chdir(tmp_path)
    onnx.save(onnx.load_from_string(dense()), "net.onnx", save_as_external_data=True, location="w", size_threshold=0)
    assert sextant.load("net.onnx", "cpu").run(FEED)["sum"].shape == (2, 4)
    with pytest.raises(sextant.Error, match="give the model's path"):
        sextant.load((tmp_path / "net.onnx").read_bytes())


def test_devices(monkeypatch):
    listed = {one.id: one for one in sextant.devices()}
    assert listed["cpu"].usable and listed["reference"].problem is None and "threads" in listed["cpu"].details
    device = sextant.Device("cpu", threads=1, precision="f16")
    assert (device.id, device.name, device.precision) == ("cpu", listed["cpu"].name, "f32")
    assert sextant.load("lenet", device).device.id == "cpu"
    monkeypatch.setenv("SEXTANT_DEVICE", "reference")
    assert sextant.load("lenet").device.id == sextant.load("lenet", threads=1).device.id == "reference"


MISTAKES = {
    "no input `y`": (ValueError, lambda: lenet().run({"y": DIGITS})),
    "no input `z`; it takes `image`": (ValueError, lambda: lenet().input_shape("z")),
    "the nearest name is `logits`": (ValueError, lambda: lenet().run(DIGITS, "logit")),
    "`offset` is missing": (ValueError, lambda: sextant.load(dense()).run({"x": X})),
    "the model takes `x`, `offset`": (ValueError, lambda: sextant.load(dense()).run(X)),
    "must be batch x 3": (ValueError, lambda: sextant.load(dense()).run({**FEED, "x": X.T})),
    "whole numbers from 0 up": (ValueError, lambda: lenet().set_input_shape("image", [-1, 1])),
    "from 0 up, but got -1": (ValueError, lambda: sextant.ctc.greedy(X, blank=-1)),
    "no layer `nothing`": (ValueError, lambda: lenet().freeze("nothing")),
    "names no device": (ValueError, lambda: sextant.load("lenet", "gpu")),
    "at least 1": (ValueError, lambda: sextant.Device(threads=-1)),
    "is not f32": (ValueError, lambda: sextant.load("lenet", precision="f8")),
    "an open device has": (ValueError, lambda: sextant.load("lenet", sextant.Device("cpu"), threads=1)),
    "number of seconds": (ValueError, lambda: lenet().tune(budget=-1)),
    "<bytes>": (ValueError, lambda: sextant.load(dense()[:-40])),
    "(?i)cuda": (RuntimeError, lambda: sextant.load("lenet", "cuda:99")),
    "absent.onnx": (FileNotFoundError, lambda: sextant.load("absent.onnx")),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    built_in, mistake = MISTAKES[message]
    with pytest.raises(sextant.Error, match=message) as caught:
        mistake()
    copied = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(copied, built_in) and type(copied) is type(caught.value)
    assert (str(copied), vars(copied)) == (str(caught.value), vars(caught.value))


def test_an_error_has_its_parts(tmp_path):
    net = tmp_path / "net.prototxt"
    net.write_text('input: "x"\n\nlayer { name: "y" type: "Rleu" bottom: "x" top: "y" }\n')
    with pytest.raises(sextant.Error) as caught:
        sextant.load(net)
    error = caught.value
    assert (error.kind, error.file, error.line) == ("unsupported", str(net), 3) and "Rleu" in error.message
    assert str(error) == f"{net}:3: {error.message}\nhelp: {error.help}"
    with pytest.raises(OSError) as caught:
        lenet().save(tmp_path / "absent/net.onnx")
    assert (caught.value.kind, caught.value.errno) == ("io", errno.ENOENT)


def test_compare_finds_the_tensor_that_was_changed(tmp_path):
    model = sextant.load(dense(), "cpu")
    for against in (None, "cpu", sextant.Device("reference")):
        agreed = model.compare(FEED, against)
        assert agreed.first_difference is None and {one.verdict for one in agreed.tensors} == {"agrees"}
    theirs = {"product": X @ WEIGHT, "sum": X @ WEIGHT + 1, "other": X}
    theirs["sum"][1, 2] += 0.5
    np.savez(tmp_path / "theirs.npz", **theirs)
    found = model.compare(FEED, np.load(tmp_path / "theirs.npz"))
    assert (found.first_difference, found.ignored, found.worst.index) == ("sum", ["other"], (1, 2))
    assert found.worst.expected - found.worst.got == 0.5
    assert [(one.name, one.shape, one.verdict) for one in found.tensors][-1] == ("sum", (2, 4), "other_departs")
    assert model.compare(FEED, theirs, atol=0.6).first_difference is None
    assert model.compare(FEED, theirs, rtol=0.5).first_difference is None
    assert pickle.loads(pickle.dumps(found)) == found


def test_doctor_and_tune_work_in_child_processes(tmp_path, caplog):
    diagnosis = sextant.doctor(sextant.Device("cpu", threads=1), only="softmax", quick=True)
    assert diagnosis.passed > 0 and (diagnosis.device, diagnosis.failed, diagnosis.failures) == ("cpu", 0, [])
    model = lenet()
    before = model.run(DIGITS)["logits"]
    tuning = model.tune(budget=0.2, output=tmp_path)
    assert tuning.before_ms > 0 and tuning.after_ms > 0
    np.testing.assert_allclose(model.run(DIGITS)["logits"], before, atol=1e-4)
    assert not caplog.records
