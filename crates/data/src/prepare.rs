//! From an image to a model's input.

use std::borrow::Cow;

use sextant_graph::preprocessing::{Centring, Mean, Preprocessing, Resize};
use sextant_graph::{Error, Result, Tensor, Term, limits, shape};

use crate::resize::{Axis, resize};
use crate::{Image, Region, Size};

/// A model's input, and where it came from.
#[derive(Clone, Debug)]
pub struct Prepared {
    /// 1 x channels x height x width.
    pub tensor: Tensor,
    /// The part of the oriented image that the tensor shows.
    pub region: Region,
}

/// Checks all that can be known of the steps without an image, for a model that takes this many channels.
pub fn check_preprocessing(steps: &Preprocessing, channels: usize) -> Result<()> {
    if !matches!(channels, 1 | 3) {
        return Err(Error::shape(format!("the model takes {channels} channels, but an image has 1 or 3")));
    }
    check_steps(steps, channels)
}

/// The same for arrays, which may have any number of channels.
pub(crate) fn check_steps(steps: &Preprocessing, channels: usize) -> Result<()> {
    let square = |side: usize| Size { width: side, height: side };
    let resized = steps.resize.map(|resize| match resize {
        Resize::Exact { width, height } => Size { width, height },
        Resize::ShorterSide(side) => square(side),
    });
    resized.map(|size| size.checked_area("the size to resize to")).transpose()?;
    steps.crop.map(|side| square(side).checked_area("the crop")).transpose()?;

    let check_channels = |name: &str, count: usize| match count {
        _ if count == 1 || count == channels => Ok(()),
        _ => Err(Error::shape(format!("the {name} has {count} channels, but the model takes {channels}"))),
    };
    match &steps.mean {
        Mean::Channels(means) if means.iter().any(|mean| !mean.is_finite()) => {
            return Err(Error::invalid("the mean must be finite"));
        }
        Mean::Channels(means) => check_channels("mean", means.len())?,
        Mean::Image(image) => check_channels("mean image", mean_extents(image)?.0)?,
    }
    if !steps.scale.is_finite() || steps.std.iter().any(|std| !std.is_normal()) {
        return Err(Error::invalid("the scale and the std must be finite, and the std must not be 0"));
    }
    check_channels("std", steps.std.len())
}

/// The input for a model that takes this many channels: with 1 the image is made grey, with 3 grey is repeated.
pub fn prepare(image: &Image, steps: &Preprocessing, channels: usize) -> Result<Prepared> {
    check_preprocessing(steps, channels)?;
    let (window, mut values) = (axes(image.size(steps.exif), steps)?, Vec::new());
    append_image(image, steps, channels, &window, &mut values)?;
    let [columns, rows] = window;
    let tensor = Tensor::new(&[1, channels, rows.kept.len(), columns.kept.len()], values)?;
    let source = |axis: &Axis, output: usize| (output as f64 * axis.from as f64 / axis.to as f64) as f32;
    let region = Region {
        left: source(&columns, columns.kept.start),
        top: source(&rows, rows.kept.start),
        right: source(&columns, columns.kept.end),
        bottom: source(&rows, rows.kept.end),
    };
    Ok(Prepared { tensor, region })
}

/// Appends the planes of the part of the resized image that the window keeps. The steps must have been checked.
pub(crate) fn append_image(
    image: &Image,
    steps: &Preprocessing,
    channels: usize,
    window: &[Axis; 2],
    values: &mut Vec<f32>,
) -> Result<()> {
    let mut image = image.oriented(steps.exif)?;
    if image.channels > channels {
        image = Cow::Owned(image.to_grey()?);
    }
    let image = resize(&image, &window[0], &window[1], steps.interpolation)?;
    let planes = append_mean(&steps.mean, window, channels, values)?;
    for (channel, plane) in planes.chunks_exact_mut(image.size.width * image.size.height).enumerate() {
        let source = if steps.bgr { channels - 1 - channel } else { channel }.min(image.channels - 1);
        normalize(
            plane,
            image.bytes.chunks_exact(image.channels).map(|pixel| f32::from(pixel[source])),
            steps,
            channel,
        );
    }
    Ok(())
}

/// The resize and the centred crop, along the width and along the height.
pub(crate) fn axes(from: Size, steps: &Preprocessing) -> Result<[Axis; 2]> {
    let to = match steps.resize {
        None => from,
        Some(Resize::Exact { width, height }) => Size { width, height },
        Some(Resize::ShorterSide(side)) => {
            let shorter = from.width.min(from.height) as u64;
            let scaled = |extent: usize| usize::try_from(extent as u64 * side as u64 / shorter).unwrap_or(usize::MAX);
            Size { width: scaled(from.width), height: scaled(from.height) }
        }
    };
    to.checked_area("the resized image")?;
    if let Some(side) = steps.crop.filter(|&side| side > to.width.min(to.height)) {
        let state = if steps.resize.is_some() { "resized to " } else { "" };
        return Err(Error::shape(format!("the image is {state}{to}, which is too small for a crop of {side}"))
            .with_help(format!("give {} or more, or a smaller crop", Term::ResizeShorterSide(side))));
    }
    Ok([(from.width, to.width), (from.height, to.height)].map(|(from, to)| {
        let len = steps.crop.unwrap_or(to);
        let start = match steps.centring {
            Centring::Down => (to - len) / 2,
            Centring::Even => ((to - len) as f64 / 2.0).round_ties_even() as usize,
        };
        Axis { from, to, kept: start..start + len }
    }))
}

pub(crate) fn mean_extents(mean: &Tensor) -> Result<(usize, Size)> {
    match *mean.shape() {
        [channels, height, width] | [1, channels, height, width] => Ok((channels, Size { width, height })),
        [height, width] => Ok((1, Size { width, height })),
        _ => Err(Error::shape(format!("the mean is {}, not channels x height x width", shape::text(mean.shape())))),
    }
}

/// Appends what is subtracted from each value of the input, in its layout, and gives that part. A mean image of the
/// resized image's size is cropped with it; of another size the centre is taken.
pub(crate) fn append_mean<'v>(
    mean: &Mean,
    [columns, rows]: &[Axis; 2],
    channels: usize,
    planes: &'v mut Vec<f32>,
) -> Result<&'v mut [f32]> {
    let size = Size { width: columns.kept.len(), height: rows.kept.len() };
    let (area, start) = (size.width * size.height, planes.len());
    planes.try_reserve(channels * area).map_err(|_| limits::out_of_memory(4 * (channels * area) as u64))?;
    match mean {
        Mean::Channels(means) => {
            means.iter().cycle().take(channels).for_each(|&mean| planes.extend(std::iter::repeat_n(mean, area)));
        }
        Mean::Image(image) => {
            let ((_, whole), image) = (mean_extents(image)?, image.to_f32()?);
            if whole.width < size.width || whole.height < size.height {
                return Err(Error::shape(format!("the mean image is {whole}, smaller than the input of {size}"))
                    .with_help(format!(
                        "resize or crop the image, or give one mean a channel: {}",
                        Term::ChannelMeans
                    )));
            }
            let (left, top) = match whole == (Size { width: columns.to, height: rows.to }) {
                true => (columns.kept.start, rows.kept.start),
                false => ((whole.width - size.width) / 2, (whole.height - size.height) / 2),
            };
            for plane in image.values::<f32>()?.chunks_exact(whole.width * whole.height).cycle().take(channels) {
                let rows = plane.chunks_exact(whole.width).skip(top).take(size.height);
                rows.for_each(|row| planes.extend_from_slice(&row[left..][..size.width]));
            }
        }
    }
    Ok(&mut planes[start..])
}

/// Replaces the means of one channel by its normalised pixels.
pub(crate) fn normalize(means: &mut [f32], pixels: impl Iterator<Item = f32>, steps: &Preprocessing, channel: usize) {
    let (scale, pairs) = (steps.scale, means.iter_mut().zip(pixels));
    match steps.std[channel % steps.std.len()] {
        // The division would take most of the time.
        1.0 => pairs.for_each(|(value, pixel)| *value = (pixel - *value) * scale),
        std => pairs.for_each(|(value, pixel)| *value = (pixel - *value) * scale / std),
    }
}
