"""Writes expected.json: ten steps of each solver, and each schedule, from PyTorch.

Where Caffe's formula differs from PyTorch's, or PyTorch has none, it is written out here in f64, and the gradients
still come from PyTorch.
"""

import json
import math
from pathlib import Path

import torch
from torch import optim
from torch.optim import lr_scheduler

torch.set_default_dtype(torch.float64)
torch.manual_seed(0)
X, TARGET, WEIGHT, BIAS = (torch.randn(shape).float().double() for shape in [(7, 5), (7, 3), (3, 5), (3,)])
STEPS, RATE, DECAY = 10, 0.05, 0.02


def train(update, batches=1, clip=None):
    """A dense layer with tanh, under squared error. The bias has twice the rate and no decay."""
    weights = [WEIGHT.clone().requires_grad_(), BIAS.clone().requires_grad_()]
    step = update(weights)
    for iteration in range(STEPS):
        for weight in weights:
            weight.grad = None
        (batches * (torch.tanh(X @ weights[0].T + weights[1]) - TARGET).square().sum() / 14).backward()
        if clip:
            norm = math.sqrt(sum(weight.grad.square().sum() for weight in weights))
            assert iteration > 0 or norm > clip
            for weight in weights:
                weight.grad *= min(1, clip / norm) / batches
        with torch.no_grad():
            step(iteration)
    return torch.cat([weight.detach().flatten() for weight in weights]).tolist()


def pytorch(kind, max_norm=None, **options):
    def update(weights):
        groups = [{"params": weights[:1], "weight_decay": DECAY}, {"params": weights[1:], "lr": 2 * RATE}]
        solver = kind(groups, lr=RATE, weight_decay=0, **options)

        def step(_):
            solver.step()
            if max_norm:
                weights[0].renorm_(2, 0, max_norm)

        return step

    return update


def caffe(rule, pull=lambda weight: weight):
    """The rate halves every three iterations."""

    def update(weights):
        slots = [[0, 0], [0, 0]]

        def step(iteration):
            for weight, slot, rate, decay in zip(weights, slots, (RATE, 2 * RATE), (DECAY, 0), strict=True):
                weight -= rule(weight.grad + decay * pull(weight), slot, rate * 0.5 ** (iteration // 3), iteration + 1)

        return step

    return update


def sgd(gradient, slot, rate, _):
    slot[0] = 0.9 * slot[0] + rate * gradient
    return slot[0]


def nesterov(gradient, slot, rate, count):
    before = slot[0]
    return 1.9 * sgd(gradient, slot, rate, count) - 0.9 * before


def adam(gradient, slot, rate, count):
    slot[0] = 0.9 * slot[0] + 0.1 * gradient
    slot[1] = 0.99 * slot[1] + 0.01 * gradient**2
    return rate * math.sqrt(1 - 0.99**count) / (1 - 0.9**count) * slot[0] / (slot[1].sqrt() + 1e-3)


def rates(make, losses=None):
    solver = optim.SGD([torch.zeros(1)], lr=0.5)
    scheduler, values = make(solver), []
    for iteration in range(12):
        values.append(solver.param_groups[0]["lr"])
        solver.step()
        scheduler.step(*([losses[iteration]] if losses else []))
    return values


def staged(solver):
    stages = [lr_scheduler.LinearLR(solver, 0.25, total_iters=3), lr_scheduler.CosineAnnealingLR(solver, 7)]
    return lr_scheduler.SequentialLR(solver, stages, [4])


LOSSES = [5, 4, 3.9, 3.9, 3, 3.1, 2.9, 3, 3, 2, 2, 2]
expected = {
    "data": {"x": X, "target": TARGET, "weight": WEIGHT, "bias": BIAS},
    "solvers": {
        "sgd": train(pytorch(optim.SGD, momentum=0.9)),
        "nesterov": train(pytorch(optim.SGD, momentum=0.9, nesterov=True)),
        "adagrad": train(pytorch(optim.Adagrad, eps=1e-3)),
        "adadelta": train(pytorch(optim.Adadelta, rho=0.9, eps=1e-3)),
        "rmsprop": train(pytorch(optim.RMSprop, alpha=0.95, eps=1e-3)),
        "adamw": train(pytorch(optim.AdamW, betas=(0.9, 0.99), eps=1e-3)),
        "max norm": train(pytorch(optim.SGD, max_norm=2.0, momentum=0.9)),
        "caffe sgd": train(caffe(sgd)),
        "caffe nesterov": train(caffe(nesterov)),
        "caffe adam": train(caffe(adam)),
        "caffe l1": train(caffe(sgd, torch.sign)),
        "caffe clipped": train(caffe(sgd), batches=3, clip=0.3),
    },
    "schedules": {
        "step": rates(lambda solver: lr_scheduler.StepLR(solver, 5, 0.1)),
        "multistep": rates(lambda solver: lr_scheduler.MultiStepLR(solver, [2, 9], 0.1)),
        "exp": rates(lambda solver: lr_scheduler.ExponentialLR(solver, 0.9)),
        "poly": rates(lambda solver: lr_scheduler.PolynomialLR(solver, 9, 0.5)),
        "cosine": rates(lambda solver: lr_scheduler.CosineAnnealingLR(solver, 11, 0.05)),
        "staged": rates(staged),
        "plateau": rates(lambda solver: lr_scheduler.ReduceLROnPlateau(solver, "min", 0.5, 1, 0.1), LOSSES),
        "inv": [0.5 * (1 + 0.1 * iteration) ** -0.75 for iteration in range(12)],
        "sigmoid": [0.5 / (1 + math.exp(0.8 * (iteration - 6))) for iteration in range(12)],
        "losses": LOSSES,
    },
}
expected["data"] = {name: tensor.flatten().tolist() for name, tensor in expected["data"].items()}
short = json.loads(json.dumps(expected), parse_float=lambda text: float(f"{float(text):.9g}"))
lines = [f'  "{group}/{name}": {json.dumps(row)}' for group, rows in short.items() for name, row in rows.items()]
Path(__file__).with_name("expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
