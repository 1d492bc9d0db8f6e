//! Pixels in memory, and the limits on how many there may be.

use std::borrow::Cow;
use std::fmt;

use image::metadata::Orientation;
use sextant_graph::{Error, ErrorKind, Result, limits};

/// The most pixels in an image, as read or as resized.
pub const MAX_PIXELS: usize = 250_000_000;

/// The longest side of an image, as read or as resized.
pub const MAX_SIDE: usize = 1_000_000;

/// The extents of an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    /// In pixels.
    pub width: usize,
    /// In pixels.
    pub height: usize,
}

impl Size {
    /// The number of pixels, once it is known to be within the limits. `what` names the image in the error.
    pub(crate) fn checked_area(self, what: &str) -> Result<usize> {
        match self.width.checked_mul(self.height) {
            Some(0) => Err(Error::invalid(format!("{what} is {self}, which has no pixels"))),
            Some(area) if area <= MAX_PIXELS && self.width.max(self.height) <= MAX_SIDE => Ok(area),
            _ => Err(Error::new(
                ErrorKind::Limit,
                format!("{what} is {self}; the limit is {MAX_PIXELS} pixels, and {MAX_SIDE} on a side"),
            )),
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.width, self.height)
    }
}

/// A rectangle in an image, in pixels from the top left corner of the first.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Region {
    pub left: f32,
    pub top: f32,
    pub right: f32,
    pub bottom: f32,
}

/// Rows of 8-bit pixels, grey or RGB, as the file stored them, and the turn that would set them upright.
#[derive(Clone)]
pub struct Image {
    pub(crate) size: Size,
    /// 1 or 3, interleaved.
    pub(crate) channels: usize,
    pub(crate) bytes: Vec<u8>,
    pub(crate) orientation: Orientation,
}

impl Image {
    pub(crate) fn new(size: Size, channels: usize, bytes: Vec<u8>) -> Self {
        Self { size, channels, bytes, orientation: Orientation::NoTransforms }
    }

    /// An upright image from rows of red, green and blue bytes.
    pub fn from_rgb(size: Size, bytes: Vec<u8>) -> Result<Self> {
        let needed = 3 * size.checked_area("the image")?;
        if bytes.len() != needed {
            return Err(Error::shape(format!("an RGB image of {size} has {needed} bytes, not {}", bytes.len())));
        }
        Ok(Self::new(size, 3, bytes))
    }

    /// The size as stored, or with `exif` as a viewer shows it.
    pub fn size(&self, exif: bool) -> Size {
        let (transposed, ..) = self.turn();
        if exif && transposed { Size { width: self.size.height, height: self.size.width } } else { self.size }
    }

    /// Whether rows and columns swap, and then whether the stored columns and the stored rows run backwards.
    fn turn(&self) -> (bool, bool, bool) {
        match self.orientation {
            Orientation::NoTransforms => (false, false, false),
            Orientation::FlipHorizontal => (false, true, false),
            Orientation::Rotate180 => (false, true, true),
            Orientation::FlipVertical => (false, false, true),
            Orientation::Rotate90FlipH => (true, false, false),
            Orientation::Rotate90 => (true, false, true),
            Orientation::Rotate270FlipH => (true, true, true),
            Orientation::Rotate270 => (true, true, false),
        }
    }

    /// The pixels as stored, or with `exif` as a viewer shows them.
    pub(crate) fn oriented(&self, exif: bool) -> Result<Cow<'_, Self>> {
        if !exif || self.orientation == Orientation::NoTransforms {
            return Ok(Cow::Borrowed(self));
        }
        let ((transposed, mirrored, flipped), size) = (self.turn(), self.size(true));
        let mut bytes = limits::reserved(self.bytes.len())?;
        for y in 0..size.height {
            for x in 0..size.width {
                let (column, row) = if transposed { (y, x) } else { (x, y) };
                let column = if mirrored { self.size.width - 1 - column } else { column };
                let row = if flipped { self.size.height - 1 - row } else { row };
                bytes.extend_from_slice(&self.row(row)[column * self.channels..][..self.channels]);
            }
        }
        Ok(Cow::Owned(Self::new(size, self.channels, bytes)))
    }

    pub(crate) fn row(&self, row: usize) -> &[u8] {
        let len = self.size.width * self.channels;
        &self.bytes[row * len..][..len]
    }

    /// The luma of an RGB image by Rec. 601, in the fixed point that Pillow uses.
    pub(crate) fn to_grey(&self) -> Result<Self> {
        let luma = |pixel: &[u8; 3]| {
            let [red, green, blue] = pixel.map(u32::from);
            ((19595 * red + 38470 * green + 7471 * blue + (1 << 15)) >> 16) as u8
        };
        Ok(Self::new(self.size, 1, limits::collected(self.bytes.as_chunks().0.iter().map(luma))?))
    }

    pub(crate) fn to_rgb(&self) -> Result<Self> {
        let mut bytes = limits::reserved(self.bytes.len() / self.channels * 3)?;
        match self.channels {
            1 => bytes.extend(self.bytes.iter().flat_map(|&grey| [grey; 3])),
            _ => bytes.extend_from_slice(&self.bytes),
        }
        Ok(Self::new(self.size, 3, bytes))
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Image({})", self.size(true))
    }
}
