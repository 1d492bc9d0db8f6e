"""Writes the images in `fixtures`, and what Pillow and OpenCV make of them.

Expected pixels go in binary PPM files, which the tests read without any decoder.
"""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageOps

FOLDER = Path(__file__).parent / "fixtures"
ORIENTATION_TAG = 0x0112


def scene() -> Image.Image:
    """Smooth, so that it survives JPEG, and with no symmetry, so that any wrong turn shows."""
    y, x = np.mgrid[:13, :19]
    return Image.fromarray(np.dstack([10 + 12 * x, 240 - 17 * y, 30 + 5 * x + 8 * y]).astype(np.uint8))


def shown(path: Path) -> Image.Image:
    """The picture that a viewer shows."""
    image = ImageOps.exif_transpose(Image.open(path))
    if image.mode.startswith("I"):
        image = Image.fromarray(np.round(np.asarray(image) / 257).astype(np.uint8))
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")


def save(name: str, image: Image.Image, **options: Any) -> None:
    path = FOLDER / "formats" / name
    image.save(path, **options)
    shown(path).save(f"{path}.ppm")


def turned(orientation: int) -> Image.Exif:
    exif = Image.Exif()
    exif[ORIENTATION_TAG] = orientation
    return exif


def formats() -> None:
    colour = scene()
    grey, palette = colour.convert("L"), colour.quantize(40)
    clear = colour.copy()
    clear.putalpha(Image.linear_gradient("L").resize(colour.size))
    deep = Image.fromarray(np.asarray(grey).astype(np.uint16) * 251)
    for extension in ["jpg", "png", "bmp", "webp", "tiff"]:
        save(f"colour.{extension}", colour)
        save(f"grey.{extension}", grey)
    for extension in ["png", "bmp", "tiff"]:
        save(f"palette.{extension}", palette)
        save(f"one_bit.{extension}", colour.convert("1"))
    for extension in ["png", "webp", "tiff"]:
        save(f"alpha.{extension}", clear, lossless=True)
        save(f"turned.{extension}", colour, exif=turned(6), lossless=True)
    for orientation in range(1, 9):
        save(f"orientation_{orientation}.jpg", colour, exif=turned(orientation), subsampling=0)
    for extension in ["png", "tiff"]:
        save(f"grey_16_bit.{extension}", deep)
        path = FOLDER / "formats" / f"colour_16_bit.{extension}"
        samples = np.asarray(colour).astype(np.uint16) * 251
        cv2.imwrite(str(path), samples[..., ::-1])
        Image.fromarray(np.round(samples / 257).astype(np.uint8)).save(f"{path}.ppm")
    save("cmyk.jpg", colour.convert("CMYK"))
    save("cmyk.tiff", colour.convert("CMYK"))
    save("progressive.jpg", colour, progressive=True)
    save("big.tiff", colour, big_tiff=True)
    save("lzw.tiff", colour, compression="tiff_lzw")
    save("grey_alpha.png", clear.convert("LA"))
    save("palette_alpha.png", palette, transparency=3)
    save("png_named.jpg", colour, format="PNG")


def resizes() -> None:
    folder = FOLDER / "resizes"
    pixels = np.random.default_rng(0).integers(256, size=(22, 34, 3), dtype=np.uint8)
    noise = Image.fromarray(pixels)
    noise.save(folder / "noise.ppm")
    noise.convert("L").convert("RGB").save(folder / "grey.ppm")
    for width, height in [(7, 5), (17, 11), (34, 9), (13, 41), (47, 29), (1, 1)]:
        size = f"{width}x{height}"
        noise.resize((width, height), Image.Resampling.BILINEAR).save(folder / f"bilinear_{size}.ppm")
        noise.resize((width, height), Image.Resampling.BICUBIC).save(folder / f"bicubic_{size}.ppm")
        aliased = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR)
        Image.fromarray(aliased).save(folder / f"aliased_{size}.ppm")


if __name__ == "__main__":
    for part in ["formats", "resizes"]:
        (FOLDER / part).mkdir(parents=True, exist_ok=True)
    formats()
    resizes()
