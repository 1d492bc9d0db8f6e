//! Internal to Sextant: GPU kernels and their variants, over CUDA or OpenCL.
//!
//! Each kernel is one file in `kernels/`, in the C that CUDA and OpenCL 1.1 share. The text that is compiled is a
//! dialect's prelude, then the sizes as macros, then functions generated from the step's expression, then that file. In
//! a flexible kernel, the macros of free sizes name arguments, so those must stay out of `#if` and of arrays' lengths.
//! Images are channels-first, so neighbouring work-items take neighbouring pixels. Large ones in 16 bits may be
//! channels-last, and then a work-item takes neighbouring channels.

mod codegen;
mod columns;
mod cost;
mod ctc;
mod device;
mod filter_gradient;
mod libraries;
mod live;
mod order;
mod peak;
mod recurrence;
mod rows;
mod shapes;
mod sizes;
mod source;
mod spread;
mod tensor;
mod tiled;
mod tiles;
mod variant;
mod wide;

pub use device::Gpu;
pub use source::Prepared;
pub use variant::Variant;
