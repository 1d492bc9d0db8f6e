//! Dense convolution, and with it matrix products.

mod direct;
mod live;
mod padding;
pub mod patches;
pub mod spread;
mod tile;
pub mod winograd;
pub mod winograd_transforms;

pub use direct::Direct;
pub use live::Packer;
pub use padding::Padding;
pub use spread::Spread;
pub use tile::panel_width;
pub use winograd::Winograd;
