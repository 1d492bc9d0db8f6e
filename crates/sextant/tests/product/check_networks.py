"""Checks the built-in networks against torchvision and timm, through the binary.

    python check_networks.py SEXTANT PHOTOS

Each network loads a file that PyTorch saved and must give PyTorch's logits. Then resnet18 and resnet50, with the
weights that they download, must name the JPEG photos in the folder PHOTOS as timm does. Needs torchvision and timm.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import timm
import torch
from make_networks import TWINS
from PIL import Image, ImageOps
from safetensors.torch import save_file
from timm.data.config import resolve_model_data_config
from timm.data.transforms_factory import create_transform
from torch import nn

TOLERANCE = 1e-4


def sextant(*arguments: object) -> str:
    command = [sys.argv[1], *map(str, arguments), "--quiet"]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def check_twin(name: str, folder: Path) -> bool:
    model = TWINS[name]().eval()
    for layer in model.modules():
        if isinstance(layer, (nn.Conv2d, nn.Linear)):
            nn.init.kaiming_normal_(layer.weight)
        if isinstance(layer, nn.BatchNorm2d):
            for tensor in layer.state_dict().values():
                tensor += (torch.rand(tensor.shape) / 4).to(tensor.dtype)
    image = torch.randn((2, 1, 28, 28) if name == "lenet" else (2, 3, 224, 224))
    weights, inputs, outputs = folder / "weights.safetensors", folder / "x.npy", folder / "y.npz"
    save_file(model.state_dict(), weights)
    np.save(inputs, image.numpy())
    sextant("run", name, "--weights", weights, "--input", inputs, "--output", outputs)
    expected = model(image).numpy()
    error = float(np.abs(np.load(outputs)["logits"] - expected).max() / np.abs(expected).max())
    print(f"{name}: logits within {error:.1e} of the largest")
    return error <= TOLERANCE


def check_timm(name: str, photos: list[Path]) -> bool:
    model = timm.create_model(f"{name}.a1_in1k", pretrained=True).eval()
    transform = create_transform(**resolve_model_data_config(model))  # type: ignore[no-untyped-call]
    images = [ImageOps.exif_transpose(Image.open(photo)).convert("RGB") for photo in photos]
    expected = torch.cat([model(transform(image)[None]).softmax(1) for image in images])
    report = json.loads(sextant("classify", name, *photos, "--json"))
    pairs = [(entry["top"], row) for entry, row in zip(report, expected, strict=True)]
    agreed = sum(top[0]["class"] == int(row.argmax()) for top, row in pairs)
    gap = max(abs(one["probability"] - float(row[one["class"]])) for top, row in pairs for one in top)
    print(f"{name}: timm's class for {agreed} of {len(photos)} photos, probabilities within {gap:.1e}")
    return bool(agreed == len(photos) and gap <= TOLERANCE)


if __name__ == "__main__":
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        results = [check_twin(name, Path(scratch)) for name in TWINS]
        jpegs = sorted(Path(sys.argv[2]).glob("*.jpg"))
        results += [check_timm(name, jpegs) for name in ["resnet18", "resnet50"]]
    sys.exit(0 if all(results) else 1)
