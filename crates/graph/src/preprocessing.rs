//! How a model wants its images prepared.

use std::fmt;

use crate::layers::Op;
use crate::{Error, Input, Model, Result, Tensor, shape};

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

/// Where a centred crop starts when the margin is odd.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Centring {
    /// At the lower index, as in Caffe.
    Down,
    /// At the even index, as in torchvision.
    Even,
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
    /// How the square is centred.
    pub centring: Centring,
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
            centring: Centring::Down,
            bgr: false,
            mean: Mean::Channels(vec![0.0]),
            scale: 1.0,
            std: vec![1.0],
        }
    }
}

impl fmt::Display for Preprocessing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |values: &[f32]| values.iter().map(f32::to_string).collect::<Vec<_>>().join(",");
        let filter = match self.interpolation {
            Interpolation::Bilinear => "antialiased bilinear",
            Interpolation::BilinearAliased => "bilinear, not antialiased",
            Interpolation::Bicubic => "bicubic",
        };
        match self.resize {
            Some(Resize::Exact { width, height }) => write!(f, "resize to {width}x{height} ({filter})")?,
            Some(Resize::ShorterSide(side)) => write!(f, "resize the shorter side to {side} ({filter})")?,
            None => f.write_str("no resize")?,
        }
        self.crop.map_or(Ok(()), |side| write!(f, ", crop {side}"))?;
        write!(f, ", {} from 0 to 255", if self.bgr { "BGR" } else { "RGB" })?;
        match &self.mean {
            Mean::Channels(means) => write!(f, ", mean {}", list(means))?,
            Mean::Image(image) => write!(f, ", a mean image of {}", shape::text(image.shape()))?,
        }
        write!(f, ", scale {}, std {}", self.scale, list(&self.std))?;
        f.write_str(if self.exif { "" } else { ", EXIF ignored" })
    }
}

impl Model {
    /// The input that is given the picture when classifying or detecting.
    pub fn image_input(&self) -> Result<&Input> {
        let planar = self.inputs.iter().find(|input| input.shape.as_ref().is_none_or(|shape| shape.len() == 4));
        planar.or(self.inputs.first()).ok_or_else(|| Error::invalid("the model has no input"))
    }

    /// The channels of an image for this input: as stated, else as the convolution that reads it was trained, else 3.
    pub fn image_channels(&self, input: &Input) -> Result<usize> {
        match input.shape.as_deref() {
            Some([_, channels, _, _]) => Ok(*channels),
            Some(other) => {
                let (name, other) = (self.tensor_name(input.tensor), shape::text(other));
                let message =
                    format!("the input `{name}` is {other}, but an image is batch x channels x height x width");
                Err(Error::shape(message))
            }
            None => {
                let mut readers = self.layers.iter().filter(|layer| layer.inputs == [input.tensor]);
                let trained = readers.find_map(|layer| {
                    let Op::Conv(conv) = &layer.op else { return None };
                    self.weights.get(&layer.weight_name("weight"))?.shape().get(1)?.checked_mul(conv.groups)
                });
                Ok(trained.unwrap_or(3))
            }
        }
    }

    /// How an image is prepared for this input. Steps that set no size get a resize to the input's stated size.
    pub fn image_steps(&self, input: &Input) -> Preprocessing {
        let mut steps = self.preprocessing.clone().unwrap_or_default();
        if let (None, None, Some(&[_, _, height, width])) = (steps.resize, steps.crop, input.shape.as_deref()) {
            steps.resize = Some(Resize::Exact { width, height });
        }
        steps
    }
}
