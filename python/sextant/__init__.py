"""Trains and runs neural networks on a CPU, through CUDA or through OpenCL."""

from sextant._native import Device, Error, Model, __version__

__all__ = ["Device", "Error", "Model", "__version__"]
