"""Pictures in every form, classifying and detecting."""

import csv
import io

import numpy as np
import pytest
from conftest import require, shared_data

import sextant

PIXELS = np.random.default_rng(1).integers(0, 256, (6, 9, 4), np.uint8)


@pytest.fixture
def echo(tmp_path):
    """A model that takes a picture of any size as it is."""
    (tmp_path / "echo.prototxt").write_text('input: "x" layer { name: "y" type: "ReLU" bottom: "x" top: "y" }')
    return sextant.load(tmp_path / "echo.prototxt", "cpu")


def planes(pixels):
    return np.asarray(pixels, np.float32).transpose(2, 0, 1)[None]


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA", "P", "1", "I;16"])
def test_every_form_of_a_picture_is_the_same(echo, tmp_path, mode):
    Image = require("PIL.Image")
    deep = Image.fromarray(PIXELS[..., 0].astype(np.uint16) * 257)
    picture = deep if mode == "I;16" else Image.fromarray(PIXELS).convert(mode)
    picture.save(path := tmp_path / "picture.png")
    expected = Image.fromarray(PIXELS[..., 0]) if mode == "I;16" else picture
    expected = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), expected.convert("RGBA")).convert("RGB")
    forms = [path, str(path), path.read_bytes(), bytearray(path.read_bytes()), picture]
    for form in forms + [np.asfortranarray(picture)] * (mode in ("RGB", "RGBA", "L")):
        np.testing.assert_allclose(echo.prepare(form), planes(expected), atol=int(mode in ("RGBA", "LA", "P")))


def test_pillows_image_is_turned_upright(echo):
    Image = require("PIL.Image")
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    Image.fromarray(PIXELS[..., :3]).save(file, "PNG", exif=exif)
    np.testing.assert_array_equal(echo.prepare(Image.open(file)), planes(np.rot90(PIXELS[..., :3], -1)))


def test_preprocessing(echo, tmp_path):
    rgb, mean, std = PIXELS[..., :3], np.array([10, 20, 30]), [1, 2, 4]
    np.save(tmp_path / "mean.npy", mean)
    for given in (mean, tmp_path / "mean.npy"):
        echo.preprocessing = sextant.Preprocessing(crop=4, bgr=True, mean=given, scale=0.5, std=std)
        np.testing.assert_allclose(echo.prepare(rgb), planes((rgb[1:5, 2:6, ::-1] - mean) * 0.5 / std), atol=1e-5)
    for resize, shape in [((5, 3), (3, 5)), ([5, 3], (3, 5)), (12, (12, 18))]:
        echo.preprocessing = sextant.Preprocessing(resize=resize)
        assert echo.prepare(rgb).shape == (1, 3, *shape)


@pytest.mark.parametrize(
    ("image", "exception"),
    [
        (PIXELS.astype(np.float32), sextant.Error),
        (PIXELS[..., :2], sextant.Error),
        (PIXELS[None], sextant.Error),
        (PIXELS[:0], sextant.Error),
        (b"no picture", sextant.Error),
        ("absent.png", FileNotFoundError),
        (None, TypeError),
    ],
)
def test_what_is_no_picture_is_refused(echo, image, exception):
    with pytest.raises(exception):
        echo.classify(image)


def test_classify_gives_opencvs_classes():
    model = sextant.load(shared_data("caffe/models/squeezenet_v1.1.prototxt"), "cpu")
    steps = {"resize": (256, 256), "crop": 227, "bgr": True, "mean": (104, 117, 123), "antialias": False, "exif": False}
    model.preprocessing = sextant.Preprocessing(**steps)
    model.load_labels(shared_data("images/synset_words.txt"))
    with shared_data("expected/squeezenet_v1.1_top5.tsv").open() as table:
        row = next(row for row in csv.reader(table, delimiter="\t") if "giant_panda" in row[0])
    best, second = model.classify(shared_data("images/imagenet/n02510455_giant_panda.jpg"), top=2)
    assert best.class_ == int(row[2]) and "giant panda" in best.label
    assert second.probability < best.probability == pytest.approx(float(row[3]), abs=0.01)


def test_detect_gives_opencvs_box(tmp_path):
    expected = np.load(shared_data("expected/wechat_qr_detect.npz"))
    _, class_, score, *box = expected["detection_output"][0, 0, 0]
    model = sextant.load(shared_data("caffe/models/wechat_qr_detect.prototxt"), "cpu")
    model.preprocessing = sextant.Preprocessing(scale=1 / 255)
    (found,) = model.detect(expected["input_u8"][0, 0], draw=tmp_path / "boxes.png")
    assert (found.class_, found.score) == (class_, pytest.approx(score, abs=1e-4))
    np.testing.assert_allclose(found.box, np.array(box) * 384, atol=0.05)
    assert require("PIL.Image").open(tmp_path / "boxes.png").size == (384, 384)
