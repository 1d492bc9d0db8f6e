"""Writes expected.safetensors: a small convolutional net with batch norm, after ten steps of each PyTorch solver.

The rate is constant, so SGD and Nesterov equal Caffe's. Caffe's Adam adds its epsilon before the correction for bias,
which is PyTorch's with an epsilon that changes at each step.
"""

import copy
import math
from collections import OrderedDict
from collections.abc import Callable, Iterable
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import nn, optim

STEPS, BATCH, RATE, DECAY, EPSILON = 10, 5, 0.02, 0.01, 1e-3

torch.manual_seed(0)
images, labels = torch.randint(-8, 9, (2, BATCH, 2, 7, 6)) / 4, torch.randint(3, (2, BATCH))
layers: dict[str, nn.Module] = {
    "conv1": nn.Conv2d(2, 4, 3, padding=1, bias=False),
    "norm": nn.BatchNorm2d(4),
    "relu": nn.ReLU(),
    "pool": nn.MaxPool2d(2),
    "conv2": nn.Conv2d(4, 7, 2),
    "tanh": nn.Tanh(),
    "flatten": nn.Flatten(),
    "fc": nn.Linear(28, 3),
}
start = nn.Sequential(OrderedDict(layers))
solvers: dict[str, Callable[[Iterable[nn.Parameter]], optim.Optimizer]] = {
    "sgd": lambda weights: optim.SGD(weights, RATE, momentum=0.9, weight_decay=DECAY),
    "nesterov": lambda weights: optim.SGD(weights, RATE, momentum=0.9, nesterov=True, weight_decay=DECAY),
    "adagrad": lambda weights: optim.Adagrad(weights, RATE, eps=EPSILON, weight_decay=DECAY),
    "adadelta": lambda weights: optim.Adadelta(weights, RATE, eps=EPSILON, weight_decay=DECAY),
    "rmsprop": lambda weights: optim.RMSprop(weights, RATE, eps=EPSILON, weight_decay=DECAY),
    "adam": lambda weights: optim.Adam(weights, RATE, weight_decay=DECAY),
    "adamw": lambda weights: optim.AdamW(weights, RATE, eps=EPSILON, weight_decay=DECAY),
}


def state(net: nn.Module, prefix: str) -> dict[str, torch.Tensor]:
    return {prefix + name: values.float() for name, values in net.state_dict().items() if values.is_floating_point()}


expected = {"images": images, "labels": labels.float(), **state(start, "")}
for name, make in solvers.items():
    net = copy.deepcopy(start).double()
    solver, losses = make(net.parameters()), []
    for step in range(STEPS):
        if name == "adam":
            solver.param_groups[0]["eps"] = EPSILON / math.sqrt(1 - 0.999 ** (step + 1))
        solver.zero_grad()
        loss = nn.functional.cross_entropy(net(images[step % 2].double()), labels[step % 2])
        loss.backward()
        solver.step()
        losses.append(loss.item())
    expected |= {f"{name}/losses": torch.tensor(losses), **state(net, f"{name}/")}
save_file(expected, Path(__file__).with_name("expected.safetensors"))
