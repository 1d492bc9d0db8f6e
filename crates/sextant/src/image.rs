//! Pictures.

use std::fmt;
use std::io::Write;
use std::path::Path;

use sextant_data::Size;

use crate::Result;

/// A picture of 8-bit pixels. Its EXIF orientation is kept beside them, and obeyed unless a model's
/// [`Preprocessing`](crate::Preprocessing) says otherwise.
#[derive(Clone)]
pub struct Image(pub(crate) sextant_data::Image);

impl Image {
    /// Reads a JPEG, PNG, BMP, WebP or TIFF file, whatever its name. Transparent pixels are laid over white.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self(sextant_data::Image::open(path.as_ref())?))
    }

    /// As [`Self::open`], from the content of a file.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        Ok(Self(sextant_data::Image::decode(bytes)?))
    }

    /// A picture from rows of red, green and blue bytes, top row first.
    pub fn from_rgb(width: usize, height: usize, bytes: Vec<u8>) -> Result<Self> {
        Ok(Self(sextant_data::Image::from_rgb(Size { width, height }, bytes)?))
    }

    /// In pixels, upright.
    pub fn width(&self) -> usize {
        self.0.size(true).width
    }

    /// In pixels, upright.
    pub fn height(&self) -> usize {
        self.0.size(true).height
    }

    /// Writes the upright picture as a `.png` or a `.jpg`, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let bytes = self.0.encode_for(path.as_ref())?;
        sextant_formats::write_whole(path.as_ref(), |file| file.write_all(&bytes))
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
