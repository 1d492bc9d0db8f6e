//! Internal to Sextant: images, their preprocessing, and the names of classes.
//!
//! A file becomes an [`Image`] of 8-bit pixels, and [`prepare`] turns that into a model's input. The resizers give the
//! same bytes as Pillow's and OpenCV's, because a model's answers move with the resizer that it was trained with.
//! This crate knows nothing of devices.

mod decode;
mod draw;
mod folder;
mod labels;
mod palette_tiff;
mod pixels;
mod prepare;
mod resize;

pub use draw::{Marker, draw};
pub use folder::list_images;
pub use labels::read_labels;
pub use pixels::{Image, MAX_PIXELS, MAX_SIDE, Region, Size};
pub use prepare::{Prepared, check_preprocessing, prepare};
