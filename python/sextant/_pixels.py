"""Arrays and Pillow's images as plain RGB pixels."""

from __future__ import annotations

import importlib
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sextant._errors import of_kind


def rgb(image: Any) -> NDArray[np.uint8]:
    """Height x width x 3. Transparent pixels are laid over white, as they are in a file."""
    pillow = sys.modules.get("PIL.Image")
    pixels = _of_pillow(image) if pillow and isinstance(image, pillow.Image) else np.asarray(image)
    if pixels.dtype == object:
        raise TypeError(f"expected a path, a file's bytes, an array or a PIL image, but got {type(image).__name__}")
    channels = pixels[:, :, None] if pixels.ndim == 2 else pixels
    if channels.dtype != np.uint8 or channels.ndim != 3 or channels.shape[2] not in (1, 3, 4):
        message = f"pixels must be uint8, height x width with 1, 3 or 4 channels, but are {pixels.dtype} {pixels.shape}"
        help = "give an input that is prepared already to `run`"
        raise of_kind(f"{message}\nhelp: {help}", "invalid", message, None, None, help, None)
    if channels.shape[2] == 4:
        alpha = channels[:, :, 3:].astype(np.uint16)
        channels = ((channels[:, :, :3] * alpha + 255 * (255 - alpha) + 127) // 255).astype(np.uint8)
    return np.broadcast_to(channels, (*channels.shape[:2], 3))


def _of_pillow(image: Any) -> NDArray[Any]:
    upright = importlib.import_module("PIL.ImageOps").exif_transpose(image)
    # Pillow's own conversion clips these at 255.
    if upright.mode.startswith("I;16"):
        return ((np.asarray(upright, np.uint32) + 128) // 257).astype(np.uint8)
    is_opaque = upright.mode in ("L", "RGB") and "transparency" not in upright.info
    return np.asarray(upright if is_opaque else upright.convert("RGBA"))
