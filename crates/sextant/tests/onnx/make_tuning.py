"""Writes the classifiers of `tuning.rs` into `tuning`, from both of PyTorch's exporters, with a free and a fixed batch.

`expected.json` has each one's scores after a few steps of SGD in PyTorch, in f64.
"""

import json
from pathlib import Path

import onnx
import torch
from torch import nn
from torchvision.models import VisionTransformer

HERE = Path(__file__).parent / "tuning"
SAMPLES = torch.sin(torch.arange(4 * 3 * 8 * 8, dtype=torch.float64) ** 2).reshape(4, 3, 8, 8)
LABELS = torch.tensor([0, 1, 2, 1])


class Convolutional(nn.Module):
    """Constants that must stay, an inverted residual, and SqueezeNet's head."""

    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.tensor([0.1, 0.2, 0.3]).reshape(1, 3, 1, 1))
        self.stem = nn.Sequential(nn.Conv2d(3, 4, 3, 2, 1), nn.PReLU(4))
        widen = [nn.Conv2d(4, 6, 1), nn.ReLU6(), nn.Conv2d(6, 6, 3, padding=1, groups=6), nn.Hardswish()]
        self.block = nn.Sequential(*widen, nn.Conv2d(6, 4, 1), nn.Softplus())
        self.head = nn.Sequential(nn.Conv2d(4, 3, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten())

    def forward(self, x):
        x = self.stem((x - self.mean) * 1.5)
        return self.head(x + self.block(x))


class Masked(nn.Module):
    """Parameters of few elements, a mask of infinities, and a head that is a bare `MatMul`."""

    def __init__(self):
        super().__init__()
        self.register_buffer("mask", torch.full((3, 3), -torch.inf).triu(1))
        self.embed = nn.Sequential(nn.Linear(64, 4), nn.LayerNorm(4))
        self.head = nn.Linear(4, 3, bias=False)

    def forward(self, x):
        x = self.embed(x.flatten(2))
        return self.head(((x @ x.transpose(1, 2) + self.mask).softmax(-1) @ x).mean(1))


class Standardized(nn.Module):
    """A divisor and a mask of zeros and ones that must stay, and a bias that is a row."""

    def __init__(self):
        super().__init__()
        self.register_buffer("deviation", torch.linspace(1, 3, 24))
        self.register_buffer("mask", (torch.arange(24) % 3 > 0).float())
        self.weight, self.bias = nn.Parameter(torch.zeros(24, 3)), nn.Parameter(torch.zeros(1, 3))

    def forward(self, x):
        return (x.mean(3).flatten(1) / self.deviation * self.mask) @ self.weight + self.bias


def export(net, path, dynamo, free):
    axes = {"dynamic_shapes": ({0: "batch"},)} if dynamo else {"dynamic_axes": {"x": {0: "batch"}, "y": {0: "batch"}}}
    options = {"input_names": ["x"], "output_names": ["y"], "external_data": False, **(axes if free else {})}
    torch.onnx.export(net, (SAMPLES[: 1 + free].float(),), path, dynamo=dynamo, verbose=False, **options)
    # What is left out is most of the file, and has the paths of the source.
    model = onnx.load(path)
    del model.graph.value_info[:]
    for part in [model.graph, *model.graph.node, *model.graph.input, *model.graph.output, *model.graph.initializer]:
        del part.metadata_props[:]
        part.doc_string = ""
    model.metadata_props.add(key="character", value="a\nb")
    onnx.save(model, path)


def trained_scores(net):
    solver = torch.optim.SGD(net.double().train().parameters(), 0.1, momentum=0.9, weight_decay=0.1)
    for _ in range(3):
        solver.zero_grad()
        nn.functional.cross_entropy(net(SAMPLES), LABELS).backward()
        solver.step()
    return net(SAMPLES).flatten().tolist()


def main():
    torch.manual_seed(0)
    HERE.mkdir(exist_ok=True)
    transformer = VisionTransformer(8, 4, num_layers=1, num_heads=2, hidden_dim=10, mlp_dim=8, num_classes=3)
    expected = {}
    nets = {"convolutional": Convolutional(), "masked": Masked(), "transformer": transformer}
    for name, net in (nets | {"standardized": Standardized()}).items():
        for weight in net.parameters():
            weight.data += 0.1 * torch.randn_like(weight)
        for exporter in ["script", "dynamo"]:
            for batch in ["free", "fixed"]:
                export(net.eval(), HERE / f"{name}_{exporter}_{batch}.onnx", exporter == "dynamo", batch == "free")
        expected[name] = trained_scores(net)
    (HERE / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
