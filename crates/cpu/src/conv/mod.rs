//! Dense convolution, and with it matrix products.

mod direct;
mod padding;
mod tile;
pub mod winograd;
mod winograd_transforms;

pub use direct::Direct;
pub use winograd::Winograd;
