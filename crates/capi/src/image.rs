//! Pictures: preparing them, classifying them, and finding things in them.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::ptr::null;

use sextant::{ErrorKind, Image};

use crate::arguments::{self, array, check_array, required, room_for, too_large};
use crate::error::{Failure, sextant_status};
use crate::model::sextant_model;
use crate::ownership::give;
use crate::tensor::sextant_tensor;

/// A picture of 8-bit pixels. It never changes.
pub struct sextant_image(Image);

/// A SEXTANT_PIXELS_ constant: the bytes of one pixel, in their order in memory.
pub type sextant_pixel_format = i32;

/// One byte.
pub const SEXTANT_PIXELS_GREY: sextant_pixel_format = 1;
/// Red, green and blue.
pub const SEXTANT_PIXELS_RGB: sextant_pixel_format = 2;
/// Blue, green and red, as in OpenCV.
pub const SEXTANT_PIXELS_BGR: sextant_pixel_format = 3;
/// Red, green, blue, and a byte that is ignored.
pub const SEXTANT_PIXELS_RGBA: sextant_pixel_format = 4;
/// Blue, green, red, and a byte that is ignored.
pub const SEXTANT_PIXELS_BGRA: sextant_pixel_format = 5;

/// One of the classes that a picture may show.
#[repr(C)]
pub struct sextant_prediction {
    /// Counts from 0.
    pub class_index: usize,
    /// The class's name, or NULL if the model has none for it.
    pub label: *const c_char,
    /// From 0 to 1.
    pub probability: f32,
}

/// What sextant_model_classify() gives.
#[repr(C)]
pub struct sextant_predictions {
    /// The length of `items`.
    pub count: usize,
    /// Best first.
    pub items: *const *const sextant_prediction,
}

/// Something found in a picture. Its box is in pixels from the top left corner, and lies within the picture.
#[repr(C)]
pub struct sextant_detection {
    /// Counts from 0, which in most detectors is the background.
    pub class_index: usize,
    /// The class's name, or NULL if the model has none for it.
    pub label: *const c_char,
    /// The model's confidence.
    pub score: f32,
    /// The box's left edge.
    pub left: f32,
    /// Its top edge.
    pub top: f32,
    /// Its right edge.
    pub right: f32,
    /// Its bottom edge.
    pub bottom: f32,
}

/// What sextant_model_detect() gives.
#[repr(C)]
pub struct sextant_detections {
    /// The length of `items`.
    pub count: usize,
    /// Best first.
    pub items: *const *const sextant_detection,
}

/// Reads a JPEG, PNG, BMP, WebP or TIFF file, whatever its name. Transparent pixels are laid over white.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sextant_image_open(
    path: *const c_char,
    image: Option<&mut MaybeUninit<*mut sextant_image>>,
) -> sextant_status {
    give(image, "image", |_| {
        // SAFETY: it is null or text.
        Ok(sextant_image(Image::open(required(unsafe { arguments::path(path, "path") }?, "path")?)?))
    })
}

/// Makes a picture from a copy of `height` rows of `width` pixels, top row first. `stride` is the bytes from the start
/// of one row to that of the next, or 0 if nothing lies between them. What lies between or after them is not read.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sextant_image_from_pixels(
    pixels: *const u8,
    width: usize,
    height: usize,
    stride: usize,
    format: sextant_pixel_format,
    image: Option<&mut MaybeUninit<*mut sextant_image>>,
) -> sextant_status {
    give(image, "image", |_| {
        type Append = fn(&mut Vec<u8>, &[u8]);
        let (depth, append): (usize, Append) = match format {
            SEXTANT_PIXELS_GREY => (1, |rgb, row| append(rgb, row, |[grey]| [grey; 3])),
            SEXTANT_PIXELS_RGB => (3, Vec::extend_from_slice),
            SEXTANT_PIXELS_BGR => (3, |rgb, row| append(rgb, row, |[blue, green, red]| [red, green, blue])),
            SEXTANT_PIXELS_RGBA => (4, |rgb, row| append(rgb, row, |[red, green, blue, _]| [red, green, blue])),
            SEXTANT_PIXELS_BGRA => (4, |rgb, row| append(rgb, row, |[blue, green, red, _]| [red, green, blue])),
            _ => return Err(Failure::invalid(format!("{format} is not a SEXTANT_PIXELS_ constant"))),
        };
        // A size of nothing or beyond the limits is refused before any pixel is read, and before the products below.
        if let Some(error) = Image::from_rgb(width, height, Vec::new()).err().filter(|it| it.kind() != ErrorKind::Shape)
        {
            return Err(error.into());
        }
        let row = width * depth;
        let stride = if stride == 0 { row } else { stride };
        if stride < row {
            return Err(Failure::invalid(format!("`stride` is {stride}, but a row takes {row} bytes")));
        }
        let span = stride.checked_mul(height - 1).and_then(|before| before.checked_add(row));
        check_array(pixels, span.ok_or_else(|| too_large("pixels"))?, "pixels")?;
        let mut rgb = room_for(3 * width * height, "pixels")?;
        for index in 0..height {
            // SAFETY: the caller has that many rows of that length, that far apart.
            append(&mut rgb, unsafe { array(pixels.add(index * stride), row, "pixels") }?);
        }
        Ok(sextant_image(Image::from_rgb(width, height, rgb)?))
    })
}

fn append<const DEPTH: usize>(rgb: &mut Vec<u8>, row: &[u8], convert: impl Fn([u8; DEPTH]) -> [u8; 3]) {
    rgb.extend(row.as_chunks().0.iter().flat_map(|&pixel| convert(pixel)));
}

/// Gives the picture as the model's input: floats, 1 x channels x height x width. It takes the steps that the model
/// stores, which `sextant convert` sets. With none, that is RGB from 0 to 255, resized to the input's stated size,
/// and the first picture gets a warning: few models were trained so.
#[unsafe(no_mangle)]
pub extern "C" fn sextant_model_prepare(
    model: Option<&sextant_model>,
    image: Option<&sextant_image>,
    tensor: Option<&mut MaybeUninit<*mut sextant_tensor>>,
) -> sextant_status {
    give(tensor, "tensor", |_| {
        Ok(sextant_tensor(sextant_model::for_pictures(model)?.model().prepare(&required(image, "image")?.0)?))
    })
}

/// Prepares the picture, and gives its `top` likeliest classes. Scores pass through a softmax unless the model ends in
/// one.
#[unsafe(no_mangle)]
pub extern "C" fn sextant_model_classify(
    model: Option<&sextant_model>,
    image: Option<&sextant_image>,
    top: usize,
    predictions: Option<&mut MaybeUninit<*mut sextant_predictions>>,
) -> sextant_status {
    give(predictions, "predictions", |arena| {
        let all = sextant_model::for_pictures(model)?.classify(&required(image, "image")?.0, top)?;
        let items = arena.list(&all, |arena, found| sextant_prediction {
            class_index: found.class,
            label: found.label.as_ref().map_or(null(), |label| arena.text(label)),
            probability: found.probability,
        });
        Ok(sextant_predictions { count: all.len(), items })
    })
}

/// Prepares the picture, and gives what a model with an SSD DetectionOutput layer finds with a score of at least
/// `threshold`.
#[unsafe(no_mangle)]
pub extern "C" fn sextant_model_detect(
    model: Option<&sextant_model>,
    image: Option<&sextant_image>,
    threshold: f32,
    detections: Option<&mut MaybeUninit<*mut sextant_detections>>,
) -> sextant_status {
    give(detections, "detections", |arena| {
        let all = sextant_model::for_pictures(model)?.detect(&required(image, "image")?.0, threshold)?;
        let items = arena.list(&all, |arena, found| sextant_detection {
            class_index: found.class,
            label: found.label.as_ref().map_or(null(), |label| arena.text(label)),
            score: found.score,
            left: found.left,
            top: found.top,
            right: found.right,
            bottom: found.bottom,
        });
        Ok(sextant_detections { count: all.len(), items })
    })
}
