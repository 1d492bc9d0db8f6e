"""Makes the folder `arrays`: NumPy and safetensors files, written by those libraries themselves."""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

FOLDER = Path(__file__).parent / "arrays"

if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    count = np.arange(24).reshape(2, 3, 4)
    arrays = {
        f"{name}/{code}": count.astype(order + code)
        for name, order in [("little", "<"), ("big", ">")]
        for code in ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]
    }
    arrays |= {"fortran": np.asfortranarray(count, "f4"), "bool": count % 2 == 1, "empty": np.zeros((0, 3), "f4")}
    np.savez_compressed(FOLDER / "kinds.npz", allow_pickle=False, **arrays)
    np.save(FOLDER / "scalar.npy", np.float64(2.5))
    np.save(FOLDER / "text.npy", np.array(["a", "b"]))

    values = torch.arange(24).reshape(2, 3, 4) / 4 - 2
    tensors = {str(kind): values.to(kind) for kind in [torch.float16, torch.bfloat16, torch.float32, torch.float64]}
    save_file(tensors | {"num_batches_tracked": torch.tensor(7)}, FOLDER / "kinds.safetensors", {"format": "pt"})
