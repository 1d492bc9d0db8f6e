//! Internal to Sextant: GPU kernels and their variants, over CUDA or OpenCL.
