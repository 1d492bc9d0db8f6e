//! What is done to the first field of each sample: resize, crop, mirror, mean and scale.

use sextant_graph::preprocessing::{Interpolation, Mean, Preprocessing, Resize};
use sextant_graph::{Error, Result, Tensor, limits, shape};

use crate::prepare::{append_image, append_mean, axes, check_preprocessing, mean_extents, normalize};
use crate::resize::Axis;
use crate::sets::Slot;
use crate::{Image, Size};

/// Caffe's `transform_param`, with the sizes of its `image_data_param`.
#[derive(Clone, Debug, PartialEq)]
pub struct CaffeTransform {
    /// Applied after the mean.
    pub scale: f32,
    /// Whether half of the training samples are mirrored.
    pub mirror: bool,
    /// The side of a square: at random in training, centred in testing.
    pub crop_size: Option<usize>,
    /// The contents of `mean_file`.
    pub mean_image: Option<Tensor>,
    /// None, one for all channels, or one for each.
    pub mean_values: Vec<f32>,
    /// 3 for `force_color` or `is_color`, 1 for `force_gray`; else pictures keep what they have.
    pub channels: Option<usize>,
    /// `new_width` and `new_height`.
    pub resize: Option<Size>,
}

impl Default for CaffeTransform {
    fn default() -> Self {
        let (mean_values, mirror) = (Vec::new(), false);
        Self { scale: 1.0, mirror, crop_size: None, mean_image: None, mean_values, channels: None, resize: None }
    }
}

/// What is done to the first field of each sample. The default leaves arrays as they are, and gives pictures as planes
/// of red, green and blue from 0 to 255.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Transform {
    pub(super) steps: Preprocessing,
    pub(super) channels: Option<usize>,
    mirror: bool,
    pub(super) arrays: Arrays,
}

/// How samples that are arrays, and not picture files, are understood.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Arrays {
    #[default]
    Untouched,
    /// As pictures whose channels are in the net's order already.
    InOrder,
    /// As pictures with red first.
    Rgb,
    /// As pictures with blue first.
    Bgr,
}

impl Transform {
    /// As Caffe's data layers: pictures are decoded to BGR and resized as by OpenCV.
    pub fn caffe(param: CaffeTransform) -> Result<Self> {
        let mean = match (param.mean_image, param.mean_values) {
            (Some(image), values) if values.is_empty() => Mean::Image(image.to_f32()?),
            (Some(_), _) => return Err(Error::invalid("`mean_file` and `mean_value` cannot both be given")),
            (None, values) => Mean::Channels(if values.is_empty() { vec![0.0] } else { values }),
        };
        let steps = Preprocessing {
            resize: param.resize.map(|Size { width, height }| Resize::Exact { width, height }),
            interpolation: Interpolation::BilinearAliased,
            crop: param.crop_size.filter(|&side| side > 0),
            bgr: true,
            mean,
            scale: param.scale,
            ..Preprocessing::default()
        };
        Ok(Self { steps, channels: param.channels, mirror: param.mirror, arrays: Arrays::InOrder })
    }

    /// A model's own steps, for a model that takes this many channels. In training the crop is at random, and with
    /// `mirror` half of the samples are mirrored.
    pub fn pictures(steps: Preprocessing, channels: usize, mirror: bool) -> Result<Self> {
        crate::prepare::check_steps(&steps, channels)?;
        Ok(Self { steps, channels: Some(channels), mirror, arrays: Arrays::Rgb })
    }

    /// Appends a sample and gives its shape. With `chance` it is augmented by those bits.
    pub(super) fn append(&self, slot: &Slot, chance: Option<u64>, values: &mut Vec<f32>) -> Result<Shape> {
        let start = values.len();
        let (channels, [columns, rows]) = match (&slot.image, self.planes(slot)) {
            (Some(image), _) => self.append_picture(image, &self.steps, chance, values)?,
            (None, Some(planes)) => self.append_planes(planes, &slot.values, chance, values)?,
            (None, None) => return self.append_flat(slot, values).map(|()| Shape::Kept),
        };
        if self.mirror && chance.is_some_and(|bits| bits >> 63 == 1) {
            values[start..].chunks_exact_mut(columns.kept.len()).for_each(<[f32]>::reverse);
        }
        Ok(Shape::Picture([channels, rows.kept.len(), columns.kept.len()]))
    }

    /// How an array is a picture, if it is one.
    pub(super) fn planes(&self, slot: &Slot) -> Option<Planes> {
        let (channels, height, width, interleaved) = match *slot.shape {
            _ if self.arrays == Arrays::Untouched || slot.image.is_some() => return None,
            [height, width] => (1, height, width, false),
            [height @ (5..), width @ (5..), channels @ (1 | 3)] => (channels, height, width, true),
            [channels, height, width] => (channels, height, width, false),
            _ => return None,
        };
        Some(Planes { channels, size: Size { width, height }, interleaved })
    }

    fn window(&self, size: Size, chance: Option<u64>) -> Result<[Axis; 2]> {
        let mut window = axes(size, &self.steps).map_err(|error| {
            Error::new(error.kind(), error.message()).with_help("resize the pictures, or take a smaller crop")
        })?;
        if let Some(bits) = chance {
            for (axis, shift) in window.iter_mut().zip([0, 31]) {
                let (len, fraction) = (axis.kept.len(), (bits >> shift) & 0x7fff_ffff);
                let start = ((fraction * (axis.to - len + 1) as u64) >> 31) as usize;
                axis.kept = start..start + len;
            }
        }
        Ok(window)
    }

    fn append_picture(
        &self,
        image: &Image,
        steps: &Preprocessing,
        chance: Option<u64>,
        values: &mut Vec<f32>,
    ) -> Result<(usize, [Axis; 2])> {
        let channels = self.channels.unwrap_or(image.channels);
        check_preprocessing(steps, channels)?;
        let window = self.window(image.size(steps.exif), chance)?;
        append_image(image, steps, channels, &window, values).map(|()| (channels, window))
    }

    fn append_planes(
        &self,
        planes: Planes,
        stored: &[f32],
        chance: Option<u64>,
        values: &mut Vec<f32>,
    ) -> Result<(usize, [Axis; 2])> {
        let (Planes { channels, size, interleaved }, steps) = (planes, &self.steps);
        let blue_first = if self.arrays == Arrays::InOrder { steps.bgr } else { self.arrays == Arrays::Bgr };
        let window = self.window(size, chance)?;
        if window.iter().any(|axis| axis.from != axis.to) || self.channels.is_some_and(|wanted| wanted != channels) {
            return self.append_picture(&planes.to_image(stored, blue_first)?, steps, chance, values);
        }
        self.check_mean(channels)?;
        let ([columns, rows], area) = (&window, size.width * size.height);
        let source = |channel: usize| if blue_first == steps.bgr || channels != 3 { channel } else { 2 - channel };
        if let (Mean::Channels(means), None, false, [1.0]) = (&steps.mean, steps.crop, interleaved, &*steps.std) {
            // The usual case for small pictures, where a batch must cost next to nothing, in one pass.
            for (channel, &mean) in means.iter().cycle().take(channels).enumerate() {
                let scale = steps.scale;
                values.extend(stored[source(channel) * area..][..area].iter().map(|pixel| (pixel - mean) * scale));
            }
            return Ok((channels, window));
        }
        let output = append_mean(&steps.mean, &window, channels, values)?;
        for (channel, plane) in output.chunks_exact_mut(columns.kept.len() * rows.kept.len()).enumerate() {
            let source = source(channel);
            for (row, line) in rows.kept.clone().zip(plane.chunks_exact_mut(columns.kept.len())) {
                let at = row * size.width + columns.kept.start;
                if interleaved {
                    normalize(line, stored[at * channels + source..].iter().step_by(channels).copied(), steps, channel);
                } else {
                    normalize(line, stored[source * area + at..].iter().copied(), steps, channel);
                }
            }
        }
        Ok((channels, window))
    }

    fn check_mean(&self, channels: usize) -> Result<()> {
        let means = match &self.steps.mean {
            Mean::Channels(means) => means.len(),
            Mean::Image(image) => mean_extents(image)?.0,
        };
        if means != 1 && means != channels {
            return Err(Error::shape(format!("the mean has {means} channels, but the data has {channels}")));
        }
        Ok(())
    }

    /// An array that is no picture can only be shifted and scaled.
    fn append_flat(&self, slot: &Slot, values: &mut Vec<f32>) -> Result<()> {
        let (steps, start, len) = (&self.steps, values.len(), slot.values.len());
        if self.arrays == Arrays::Untouched {
            values.extend_from_slice(&slot.values);
            return Ok(());
        }
        let means = match &steps.mean {
            Mean::Channels(means) => means,
            Mean::Image(image) => image.values::<f32>()?,
        };
        if steps.resize.is_some() || steps.crop.is_some() || ![1, len].contains(&means.len()) || steps.std.len() > 1 {
            let message = format!("a sample is {}, but the transform is for pictures", shape::text(&slot.shape));
            return Err(Error::shape(message).with_help("store each sample as channels x height x width"));
        }
        values.extend(means.iter().cycle().take(len));
        normalize(&mut values[start..], slot.values.iter().copied(), steps, 0);
        Ok(())
    }
}

/// The shape of a transformed sample.
pub(super) enum Shape {
    Kept,
    Picture([usize; 3]),
}

impl Shape {
    pub(super) fn of<'s>(&'s self, slot: &'s Slot) -> &'s [usize] {
        match self {
            Self::Kept => &slot.shape,
            Self::Picture(shape) => shape,
        }
    }
}

/// The layout of an array that holds a picture.
#[derive(Clone, Copy)]
pub(super) struct Planes {
    channels: usize,
    pub(super) size: Size,
    /// Whether the channels are the last axis.
    interleaved: bool,
}

impl Planes {
    fn to_image(self, stored: &[f32], blue_first: bool) -> Result<Image> {
        let Self { channels, size, interleaved } = self;
        if !matches!(channels, 1 | 3) || stored.iter().any(|&value| f32::from(value as u8) != value) {
            let message = "an array is resized or recoloured only if it has 1 or 3 channels of whole numbers up to 255";
            return Err(Error::shape(message).with_help("store the pictures as bytes, or at the net's own shape"));
        }
        let byte = |at: usize| {
            let (pixel, channel) =
                (at / channels, if blue_first { channels - 1 - at % channels } else { at % channels });
            stored[if interleaved { pixel * channels + channel } else { channel * size.width * size.height + pixel }]
                as u8
        };
        Ok(Image::new(size, channels, limits::collected((0..stored.len()).map(byte))?))
    }
}
