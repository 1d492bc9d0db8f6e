"""The CTC loss on arrays."""

from __future__ import annotations

import os
from collections.abc import Sized
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from sextant._native import Device, Loss

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray


@lru_cache(maxsize=16)
def _kept_loss(blank: int, device: Device | str | None, process: int) -> Loss:
    """A forked process gets its own, since the threads of a device stay behind in the parent."""
    return Loss(blank, device)


def _padded(labels: Any) -> Any:
    """A list of rows gets one length. The padding is no class, so a label length that reaches it is an error."""
    if not isinstance(labels, (list, tuple)) or not all(isinstance(row, Sized) for row in labels):
        return labels
    longest = max(map(len, labels), default=0)
    return [[*row, *[-1] * (longest - len(row))] for row in labels]


def ctc_loss(
    logits: ArrayLike,
    labels: ArrayLike,
    input_lengths: ArrayLike,
    label_lengths: ArrayLike,
    blank: int = 0,
    *,
    device: Device | str | None = None,
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The CTC loss of each sample, and the gradient of their sum, in the shape of the logits.

    `logits` is time x batch x classes, before the softmax, and `labels` is batch x longest, or a list of rows of any
    lengths. What lies past a sample's entry in `input_lengths` or in `label_lengths` has no effect. A label that needs
    more frames than its sample has gives an infinite loss and a gradient of 0. By default the device is
    SEXTANT_DEVICE, else "auto".
    """
    return _kept_loss(blank, device, os.getpid()).run(logits, _padded(labels), input_lengths, label_lengths)
