"""Writes `fixtures/networks.json`: PyTorch's logits, in f64, for the weights that `networks.rs` makes."""

import json
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torchvision import models  # type: ignore[import-untyped]


def lenet() -> nn.Module:
    features = [nn.Conv2d(1, 20, 5), nn.MaxPool2d(2), nn.Conv2d(20, 50, 5), nn.MaxPool2d(2)]
    return nn.Sequential(*features, nn.Flatten(), nn.Linear(800, 500), nn.ReLU(), nn.Linear(500, 10))


def nin() -> nn.Module:
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    for name, inputs, outputs, kernel, stride, pad, pooled in [
        ("conv1", 3, 96, 11, 4, 0, False),
        ("cccp1", 96, 96, 1, 1, 0, False),
        ("cccp2", 96, 96, 1, 1, 0, True),
        ("conv2", 96, 256, 5, 1, 2, False),
        ("cccp3", 256, 256, 1, 1, 0, False),
        ("cccp4", 256, 256, 1, 1, 0, True),
        ("conv3", 256, 384, 3, 1, 1, False),
        ("cccp5", 384, 384, 1, 1, 0, False),
        ("cccp6", 384, 384, 1, 1, 0, True),
        ("conv4-1024", 384, 1024, 3, 1, 1, False),
        ("cccp7-1024", 1024, 1024, 1, 1, 0, False),
        ("cccp8-1024", 1024, 1000, 1, 1, 0, False),
    ]:
        layers[name] = nn.Conv2d(inputs, outputs, kernel, stride, pad)
        layers[f"{name}_relu"] = nn.ReLU()
        if pooled:
            layers[f"{name}_pool"] = nn.MaxPool2d(3, 2, ceil_mode=True)
    layers.update(pool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten())
    return nn.Sequential(layers)


TWINS: dict[str, Callable[[], nn.Module]] = {
    "lenet": lenet,
    "alexnet": models.alexnet,
    "nin": nin,
    "squeezenet1_0": models.squeezenet1_0,
    "squeezenet1_1": models.squeezenet1_1,
    "googlenet": lambda: models.googlenet(aux_logits=False, init_weights=False),
    "resnet18": models.resnet18,
    "resnet50": models.resnet50,
}


def noise(name: str, shape: tuple[int, ...]) -> Tensor:
    start = 0
    for byte in name.encode():
        start = (start * 31 + byte) % 2**32
    bits = (np.arange(np.prod(shape), dtype=np.uint32) + np.uint32(start)) * np.uint32(0x9E3779B1)
    bits = (bits ^ (bits >> 15)) * np.uint32(0x85EBCA6B)
    return torch.from_numpy((bits >> 8) / 2.0**23 - 1).reshape(shape)


def weight(name: str, like: Tensor) -> Tensor:
    values = noise(name, like.shape)
    if like.dim() > 1:
        return values * float(np.sqrt(6 / like[0].numel()))
    return 1 + values / 4 if name.endswith(("weight", "var")) else values / 8


@torch.no_grad()
def describe(name: str) -> dict[str, object]:
    model = TWINS[name]().double().eval()
    for key, tensor in model.state_dict().items():
        if tensor.is_floating_point():
            tensor.copy_(weight(key, tensor))
    logits = model(noise("image", (1, 1, 28, 28) if name == "lenet" else (1, 3, 224, 224)))[0]
    return {"classes": len(logits), "first_logits": [float(f"{logit:.7g}") for logit in logits[:16]]}


if __name__ == "__main__":
    lines = ",\n".join(f'  "{name}": {json.dumps(describe(name))}' for name in TWINS)
    (Path(__file__).parent / "fixtures/networks.json").write_text(f"{{\n{lines}\n}}\n")
