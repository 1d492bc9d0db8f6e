//! Internal to Sextant: SIMD kernels and threads.
