//! Any fused expression, evaluated a term at a time over blocks that fit in the first-level cache.
//!
//! The loops here are plain ones that the compiler vectorises for each instruction set.

mod columns;
mod evaluator;
mod functions;
mod map;
mod pass;
mod rows;
mod walk;

pub use columns::Columns;
pub use map::Map;
pub use rows::Rows;
