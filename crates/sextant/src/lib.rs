//! Runs neural networks on a CPU, through CUDA or through OpenCL.
