//! Internal to Sextant: SIMD kernels and threads.
//!
//! Each kernel is written once over a small vector abstraction and compiled for every instruction set of the target;
//! the best one that the processor has is chosen at run time. Images are channels-last, so a vector holds neighbouring
//! channels of one pixel.

#![allow(unsafe_code)]
// Tiles are small arrays that live in registers, and loops over constant ranges are what the compiler unrolls best.
#![allow(clippy::needless_range_loop)]

mod band;
mod buffer;
mod conv;
mod crew;
mod ctc;
mod device;
mod elementwise;
mod gradient;
mod host;
mod indexing;
mod instruction_set;
mod peak;
mod recurrence;
mod routine;
mod sliding;
mod store;
mod subnormals;
mod vector;

pub use device::Cpu;
pub use host::memory_bytes;
pub use instruction_set::InstructionSet;
