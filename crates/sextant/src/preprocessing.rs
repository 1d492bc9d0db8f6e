//! How a model wants its images prepared.

use std::fmt;
use std::path::Path;

use sextant_formats::{caffe, npy};
use sextant_graph::preprocessing::{self as graph, Interpolation, Mean, Resize};

use crate::{Image, Model, Result, Tensor};

/// The steps from a picture to a model's input. Whatever the order of the calls, they run in this one: turn upright,
/// resize, crop, reorder the channels, then `(pixel - mean) * scale / std` on pixels from 0 to 255.
///
/// ```
/// let caffe = sextant::Preprocessing::new().resize(256, 256).crop(227).bgr(true).mean(&[104.0, 117.0, 123.0]);
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Preprocessing(graph::Preprocessing);

impl Preprocessing {
    /// Upright RGB pixels as they are, resized to the size that the model states unless a resize or a crop is set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether the EXIF orientation is obeyed.
    pub fn exif(self, exif: bool) -> Self {
        Self(graph::Preprocessing { exif, ..self.0 })
    }

    /// Resizes to this size, whatever the picture's proportions.
    pub fn resize(self, width: usize, height: usize) -> Self {
        Self(graph::Preprocessing { resize: Some(Resize::Exact { width, height }), ..self.0 })
    }

    /// Resizes so that the shorter side has this length, keeping the proportions.
    pub fn resize_shorter_side(self, side: usize) -> Self {
        Self(graph::Preprocessing { resize: Some(Resize::ShorterSide(side)), ..self.0 })
    }

    /// Chooses between Pillow's antialiased bilinear resizing, the default, and OpenCV's `INTER_LINEAR`.
    pub fn antialias(self, antialias: bool) -> Self {
        let interpolation = if antialias { Interpolation::Bilinear } else { Interpolation::BilinearAliased };
        Self(graph::Preprocessing { interpolation, ..self.0 })
    }

    /// Keeps a centred square with this side.
    pub fn crop(self, side: usize) -> Self {
        Self(graph::Preprocessing { crop: Some(side), ..self.0 })
    }

    /// Whether the model takes blue first, as most Caffe models do.
    pub fn bgr(self, bgr: bool) -> Self {
        Self(graph::Preprocessing { bgr, ..self.0 })
    }

    /// Subtracts one value from all channels, or one from each, in the model's channel order.
    pub fn mean(self, mean: &[f32]) -> Self {
        Self(graph::Preprocessing { mean: Mean::Channels(mean.to_vec()), ..self.0 })
    }

    /// Subtracts the mean in a Caffe `.binaryproto` or a `.npy` file: a value for each channel, or an image of
    /// channels x height x width. Of an image larger than the input, the centre is taken.
    pub fn mean_file(self, path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let is_npy = path.file_name().is_some_and(|name| name.to_string_lossy().to_lowercase().contains(".npy"));
        let tensor = if is_npy { npy::read(path) } else { caffe::read_mean(path) }?.to_f32()?;
        let mean = match tensor.len() {
            1 | 3 => Mean::Channels(tensor.values()?.to_vec()),
            _ => Mean::Image(tensor),
        };
        Ok(Self(graph::Preprocessing { mean, ..self.0 }))
    }

    /// Multiplies by this, after the mean is subtracted.
    pub fn scale(self, scale: f32) -> Self {
        Self(graph::Preprocessing { scale, ..self.0 })
    }

    /// Last, divides all channels by one value, or each by its own, in the model's channel order.
    pub fn std(self, std: &[f32]) -> Self {
        Self(graph::Preprocessing { std: std.to_vec(), ..self.0 })
    }
}

impl fmt::Display for Preprocessing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Model {
    /// How the model's images are prepared, if it knows.
    pub fn preprocessing(&self) -> Option<Preprocessing> {
        self.graph.preprocessing.clone().map(Preprocessing)
    }

    /// Sets how the model's images are prepared.
    pub fn set_preprocessing(&mut self, preprocessing: Preprocessing) {
        self.graph_mut().preprocessing = Some(preprocessing.0);
    }

    /// Names the classes from a text file with one name on each line, such as `synset_words.txt`.
    pub fn load_labels(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.set_labels(sextant_data::read_labels(path.as_ref())?);
        Ok(())
    }

    /// The picture as this model's input: 1 x channels x height x width. For a model of one channel it is made grey.
    pub fn prepare(&self, image: &Image) -> Result<Tensor> {
        Ok(self.prepared(image)?.tensor)
    }

    pub(crate) fn prepared(&self, image: &Image) -> Result<sextant_data::Prepared> {
        let input = self.graph.image_input()?;
        sextant_data::prepare(&image.0, &self.graph.image_steps(input), self.graph.image_channels(input)?)
    }
}
