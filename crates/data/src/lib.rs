//! Internal to Sextant: images, their preprocessing, the names of classes, and data sets.
//!
//! A file becomes an [`Image`] of 8-bit pixels, and [`prepare`] turns that into a model's input. The resizers give the
//! same bytes as Pillow's and OpenCV's, because a model's answers move with the resizer that it was trained with.
//!
//! With the feature `datasets`, a `Dataset` reads samples by index from files of any size, a `Transform` crops and
//! scales them, and a `Loader` makes batches in the background. This crate knows nothing of devices.

#[cfg(feature = "audio")]
pub mod audio;
mod decode;
mod draw;
mod folder;
mod labels;
#[cfg(feature = "datasets")]
mod loader;
mod palette_tiff;
mod pixels;
mod prepare;
mod resize;
#[cfg(feature = "series")]
pub mod series;
#[cfg(feature = "datasets")]
mod sets;

pub use draw::{Marker, draw};
pub use folder::list_images;
pub use labels::read_labels;
pub use pixels::{Image, MAX_PIXELS, MAX_SIDE, Region, Size};
pub use prepare::{Prepared, check_preprocessing, prepare};
#[cfg(feature = "datasets")]
pub use {
    loader::{Batch, Batching, CaffeTransform, Loader, Order, Position, Share, Transform, hash},
    sets::transcripts::{Media, Utterance, read_transcripts},
    sets::{Dataset, Field, Kind, Options, Place},
};
