//! How a model wants its images prepared.

use crate::Tensor;

/// The size that an image is scaled to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resize {
    /// Both sides, whatever the image's proportions.
    Exact {
        /// In pixels.
        width: usize,
        /// In pixels.
        height: usize,
    },
    /// The shorter side; the other keeps the proportions.
    ShorterSide(usize),
}

/// How pixels are interpolated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interpolation {
    /// Antialiased bilinear, as Pillow's.
    Bilinear,
    /// Bilinear between the four nearest pixels, as OpenCV's.
    BilinearAliased,
    /// Antialiased bicubic, as Pillow's.
    Bicubic,
}

/// What is subtracted from the pixels.
#[derive(Clone, Debug, PartialEq)]
pub enum Mean {
    /// One value for all channels, or one for each.
    Channels(Vec<f32>),
    /// An image of channels x height x width.
    Image(Tensor),
}

/// In order: turn upright, resize, crop, reorder the channels, then `(pixel - mean) * scale / std`.
#[derive(Clone, Debug, PartialEq)]
pub struct Preprocessing {
    /// Whether the EXIF orientation is obeyed.
    pub exif: bool,
    /// The size to scale to.
    pub resize: Option<Resize>,
    /// How to scale.
    pub interpolation: Interpolation,
    /// The side of a centred square.
    pub crop: Option<usize>,
    /// Blue first, instead of red.
    pub bgr: bool,
    /// In the model's channel order.
    pub mean: Mean,
    /// Pixels run from 0 to 255 before it.
    pub scale: f32,
    /// One value for all channels or one for each, in the model's channel order.
    pub std: Vec<f32>,
}

impl Default for Preprocessing {
    fn default() -> Self {
        Self {
            exif: true,
            resize: None,
            interpolation: Interpolation::Bilinear,
            crop: None,
            bgr: false,
            mean: Mean::Channels(vec![0.0]),
            scale: 1.0,
            std: vec![1.0],
        }
    }
}
