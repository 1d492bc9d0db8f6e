//! The gradients that are not convolutions: those of filters, and of pooling.

mod dense;
mod depthwise;
pub mod narrow;
mod outer;
mod partials;
mod pool;
pub mod winograd;

pub use dense::DenseGradient;
pub use depthwise::DepthwiseGradient;
pub use narrow::NarrowGradient;
pub use pool::Unpool;
pub use winograd::WinogradGradient;
