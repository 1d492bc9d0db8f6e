//! Any fused expression. [`Lines`] keeps its values in registers, where the tensors lie alike. The others take any
//! strides, and go a term at a time over blocks that fit in the first-level cache.

mod code;
mod columns;
mod evaluator;
mod exponentials;
mod functions;
mod layout;
pub mod lines;
mod machine;
mod map;
mod pass;
mod rows;
pub mod turn;
mod walk;

pub use columns::Columns;
pub use lines::Lines;
pub use map::Map;
pub use rows::Rows;
pub use turn::Turn;
