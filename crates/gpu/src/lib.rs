//! Internal to Sextant: GPU kernels and their variants, over CUDA or OpenCL.
//!
//! Each kernel is one file in `kernels/`, in the C that CUDA and OpenCL 1.1 share. The text that is compiled is a
//! dialect's prelude, then the sizes as macros, then functions generated from the step's expression, then that file. In
//! a flexible kernel, the macros of free sizes name arguments, so those must stay out of `#if` and of arrays' lengths.
//! Images are channels-first, so neighbouring work-items take neighbouring pixels.

mod codegen;
mod cost;
mod ctc;
mod device;
mod filter_gradient;
mod live;
mod order;
mod recurrence;
mod rows;
mod shapes;
mod sizes;
mod source;
mod tensor;
mod tiled;
mod tiles;
mod variant;

pub use device::Gpu;
pub use source::Prepared;
pub use variant::Variant;
