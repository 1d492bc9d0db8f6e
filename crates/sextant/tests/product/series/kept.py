"""Writes kept.json: rows, and their forecast by kept.sextant, worked out with PyTorch in f64.

If there is no kept.sextant, it is trained first: python kept.py path/to/sextant
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open

HERE = Path(__file__).parent
MODEL = HERE / "kept.sextant"
STEPS = 40


def rows() -> np.ndarray:
    """A chaotic factor on a growing level, which needs the LSTM and the logarithm, beside a column with a jump."""
    chaos = [0.3]
    while len(chaos) < 600:
        chaos.append(3.7 * chaos[-1] * (1 - chaos[-1]))
    time = np.arange(600)
    return np.stack([np.exp(0.02 * time + 0.05 * np.array(chaos)), np.sin(time / 3) + 20 * (time > 596)], 1).round(4)


def train(binary: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(f"{folder}/rows.csv", rows(), "%.4f", ",", header="y,x", comments="")
        flags = ["--column", "y", "--input", "x", "--window", "8", "--output", str(MODEL)]
        subprocess.run([binary, "series", "train", f"{folder}/rows.csv", *flags], check=True)


def forecast(window: torch.Tensor, weights: dict[str, torch.Tensor], knee: float, unit: float) -> torch.Tensor:
    warped = torch.stack([(window[:, 0] / knee).log(), window[:, 1]])
    changes = warped.diff()
    changes = changes.where(changes.abs() <= weights["changes.jump"], 0) / weights["changes.unit"]
    latest = changes[:, -len(weights["frames.sums"]) :]
    levels = latest.cumsum(1)
    frames = torch.cat([latest, (levels - levels.mean(1, keepdim=True)) / weights["frames.spread"]]).T
    lstm = torch.nn.LSTM(4, 32).double()
    lstm.load_state_dict({name[5:]: value for name, value in weights.items() if name.startswith("lstm.")})
    moved = weights["head.weight"] @ lstm(frames)[0][-1] + weights["head.bias"]
    moved += weights["linear.weight"] @ changes.flatten() + weights["linear.bias"]
    return knee * (warped[0, -1] + unit * moved).exp()


def main() -> None:
    if not MODEL.exists():
        train(sys.argv[1])
    with safe_open(MODEL, "pt") as file:
        settings = json.loads(json.loads(file.metadata()["sextant.model"])["metadata"]["series"])
        weights = {name: file.get_tensor(name).double() for name in file.keys()}  # noqa: SIM118
    assert weights["head.weight"].any(), "the LSTM should count"
    size, scaling = settings["window"], settings["scaling"]
    table = torch.tensor(rows()[-size:])
    while len(table) < size + STEPS:
        values = forecast(table[-size:], weights, scaling["knee"], scaling["units"][0]).detach()
        table = torch.cat([table, torch.stack([values, table[-1, 1].expand(len(values))], 1)])
    kept = {"window": table[:size].flatten().tolist(), "values": table[size : size + STEPS, 0].tolist()}
    (HERE / "kept.json").write_text(json.dumps(kept) + "\n")


if __name__ == "__main__":
    main()
