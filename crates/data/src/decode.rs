//! Image files, told apart by their content, to and from pixels.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;

use image::codecs::{jpeg::JpegEncoder, png::PngEncoder};
use image::metadata::Orientation;
use image::{ColorType, ExtendedColorType, ImageDecoder, ImageEncoder, ImageError, ImageFormat, ImageReader};
use sextant_graph::{Error, ErrorKind, Result, limits};

use crate::{Image, Size, palette_tiff};

/// The most bytes in a file, and in its pixels at their stored depth.
const MAX_BYTES: u64 = 1_000_000_000;

/// Enough to tell the formats apart.
const HEAD_BYTES: u64 = 64;

/// Twice the most that a JPEG can pack, at one bit for each block of 64. The decoder would make up the rest, slowly.
const JPEG_PIXELS_PER_BYTE: usize = 1024;

const FORMATS: [(ImageFormat, &str); 5] = [
    (ImageFormat::Jpeg, "JPEG"),
    (ImageFormat::Png, "PNG"),
    (ImageFormat::Bmp, "BMP"),
    (ImageFormat::WebP, "WebP"),
    (ImageFormat::Tiff, "TIFF"),
];

impl Image {
    /// Reads a JPEG, PNG, BMP, WebP or TIFF file, whatever its name.
    pub fn open(path: &Path) -> Result<Self> {
        read_file(path).and_then(|bytes| Self::decode(&bytes)).map_err(|error| error.in_file(path))
    }

    /// Decodes the content of an image file. Transparent pixels are laid over white.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let (format, name) = identify(bytes)?;
        if format == ImageFormat::Jpeg && !reaches_end_of_jpeg(bytes) {
            return Err(damaged(name, "it is cut short"));
        }
        // The decoders are other people's code, fed with anybody's files.
        let decoded = std::panic::catch_unwind(|| match palette_tiff::as_grey(bytes)? {
            Some((grey, palette)) => palette.apply(&decode_as(&grey, format, name)?),
            None => decode_as(bytes, format, name),
        });
        decoded.unwrap_or_else(|_| Err(damaged(name, "its decoder failed")))
    }

    /// The content of a file of this name: a JPEG or a PNG of the upright picture, by the extension.
    pub fn encode_for(&self, path: &Path) -> Result<Vec<u8>> {
        let (upright, mut file) = (self.oriented(true)?, Vec::new());
        let (width, height) = (upright.size.width as u32, upright.size.height as u32);
        let colour = if self.channels == 1 { ExtendedColorType::L8 } else { ExtendedColorType::Rgb8 };
        let encoded = match ImageFormat::from_path(path) {
            Ok(ImageFormat::Png) => PngEncoder::new(&mut file).write_image(&upright.bytes, width, height, colour),
            Ok(ImageFormat::Jpeg) => {
                JpegEncoder::new_with_quality(&mut file, 92).write_image(&upright.bytes, width, height, colour)
            }
            _ => return Err(Error::invalid("images are written as .png or .jpg").in_file(path)),
        };
        encoded.map_err(|cause| Error::invalid(format!("cannot encode the image: {cause}")).in_file(path))?;
        Ok(file)
    }
}

/// Whether the file's name or its first bytes say that it is an image of a known format.
pub(crate) fn is_image(path: &Path) -> bool {
    let starts_like_one = || {
        let mut head = Vec::new();
        File::open(path).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head)).is_ok()
            && identify(&head).is_ok()
    };
    ImageFormat::from_path(path).is_ok_and(|format| FORMATS.iter().any(|known| known.0 == format)) || starts_like_one()
}

fn read_file(path: &Path) -> Result<Vec<u8>> {
    let failed = |cause: io::Error| Error::io("read", path, cause);
    let too_large = || Error::new(ErrorKind::Limit, format!("the file is over the limit of {MAX_BYTES} bytes"));
    let (mut file, mut bytes) = (File::open(path).map_err(failed)?, Vec::new());
    (&mut file).take(HEAD_BYTES).read_to_end(&mut bytes).map_err(failed)?;
    identify(&bytes)?;
    let stated = file.metadata().map_err(failed)?.len();
    if stated > MAX_BYTES {
        return Err(too_large());
    }
    bytes.try_reserve_exact(stated as usize).map_err(|_| limits::out_of_memory(stated))?;
    // A pipe states no length.
    file.take(MAX_BYTES).read_to_end(&mut bytes).map_err(failed)?;
    if bytes.len() as u64 > MAX_BYTES { Err(too_large()) } else { Ok(bytes) }
}

fn identify(head: &[u8]) -> Result<(ImageFormat, &'static str)> {
    let is_big_tiff = head.starts_with(b"II+\0") || head.starts_with(b"MM\0+");
    let guessed = if is_big_tiff { Some(ImageFormat::Tiff) } else { image::guess_format(head).ok() };
    FORMATS.into_iter().find(|known| Some(known.0) == guessed).ok_or_else(|| {
        let convert = "convert it to JPEG, PNG, BMP, WebP or TIFF";
        let (kind, message, help) = match head.trim_ascii_start() {
            _ if head.is_empty() => (ErrorKind::Format, "the file is empty", "copy or download it again"),
            [b'<', ..] => (ErrorKind::Format, "this is HTML or XML, not an image", "download the image itself"),
            text if text.starts_with(b"version https://git-lfs") => {
                (ErrorKind::Format, "this is a Git LFS pointer, not an image", "run `git lfs pull`")
            }
            _ if guessed == Some(ImageFormat::Gif) => (ErrorKind::Unsupported, "GIF images are not read", convert),
            _ if matches!(head.get(4..12), Some(b"ftypheic" | b"ftypheix" | b"ftypmif1" | b"ftypavif")) => {
                (ErrorKind::Unsupported, "HEIC and AVIF images are not read", convert)
            }
            _ => {
                (ErrorKind::Format, "this is not an image of a known format", "JPEG, PNG, BMP, WebP and TIFF are read")
            }
        };
        Error::new(kind, message).with_help(help)
    })
}

/// The decoder fills what is missing from a JPEG with grey and says nothing, so the markers are walked here.
fn reaches_end_of_jpeg(mut rest: &[u8]) -> bool {
    loop {
        rest = match rest {
            [0xff, 0xd9, ..] => return true,
            // A segment is skipped whole, because it may hold a thumbnail with an end of its own.
            [0xff, 0xc0..=0xcf | 0xda..=0xfe, high, low, ..] => {
                rest.get(2 + usize::from(u16::from_be_bytes([*high, *low]))..).unwrap_or_default()
            }
            [_, tail @ ..] => &tail[tail.iter().position(|&byte| byte == 0xff).unwrap_or(tail.len())..],
            [] => return false,
        };
    }
}

fn damaged(format: &str, why: &str) -> Error {
    Error::new(ErrorKind::Format, format!("the {format} image is damaged: {}", why.trim()))
}

fn decode_as(bytes: &[u8], format: ImageFormat, name: &str) -> Result<Image> {
    let failed = |cause: ImageError| {
        let error = match &cause {
            ImageError::Limits(_) => Error::new(ErrorKind::Limit, format!("the {name} image is too large: {cause}")),
            // The BMP decoder's word for a size that overflows, as 4 GiB does on 32 bits.
            ImageError::Unsupported(why) if why.to_string().ends_with("are too large") => {
                Error::new(ErrorKind::Limit, format!("the {name} image is too large for this machine's addresses"))
            }
            ImageError::Unsupported(why) => {
                Error::new(ErrorKind::Unsupported, format!("this kind of {name} image is not read: {why}"))
                    .with_help("convert it to PNG")
            }
            ImageError::IoError(why) if why.kind() == io::ErrorKind::UnexpectedEof => damaged(name, "it is cut short"),
            _ => damaged(name, &std::error::Error::source(&cause).unwrap_or(&cause).to_string()),
        };
        error.caused_by(cause)
    };
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    let mut allowance = image::Limits::default();
    // Room for the pixels, and for the decoder's own buffers.
    allowance.max_alloc = Some(MAX_BYTES + MAX_BYTES / 2);
    reader.limits(allowance);
    let mut decoder = reader.into_decoder().map_err(failed)?;

    let (width, height) = decoder.dimensions();
    let size = Size { width: width as usize, height: height as usize };
    let area = size.checked_area("the image")?;
    if decoder.total_bytes() > MAX_BYTES {
        let message = format!("the image is {size}, which at its depth is over the limit of {MAX_BYTES} bytes");
        return Err(Error::new(ErrorKind::Limit, message));
    }
    if format == ImageFormat::Jpeg && area / JPEG_PIXELS_PER_BYTE > bytes.len() {
        return Err(damaged(name, &format!("{} bytes cannot hold a picture of {size}", bytes.len())));
    }
    // Viewers show a picture whose metadata is damaged as it is stored.
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let colour = decoder.color_type();
    let mut bytes = limits::filled(decoder.total_bytes() as usize, 0)?;
    decoder.read_image(&mut bytes).map_err(failed)?;
    let channels = flatten(&mut bytes, colour, area);
    Ok(Image { size, channels, bytes, orientation })
}

/// Brings samples to 8 bits and lays them over white, in place. Returns the number of channels left.
fn flatten(bytes: &mut Vec<u8>, colour: ColorType, area: usize) -> usize {
    let stored = usize::from(colour.channel_count());
    let (channels, depth) = (stored - usize::from(colour.has_alpha()), usize::from(colour.bytes_per_pixel()) / stored);
    if (channels, depth) == (stored, 1) {
        return channels;
    }
    let sample = |bytes: &[u8], index: usize| match bytes[index * depth..][..depth] {
        [a, b] => f32::from(u16::from_ne_bytes([a, b])) / 65535.0,
        [a, b, c, d] => f32::from_ne_bytes([a, b, c, d]).clamp(0.0, 1.0),
        _ => f32::from(bytes[index]) / 255.0,
    };
    for pixel in 0..area {
        let alpha = if channels < stored { sample(bytes, pixel * stored + channels) } else { 1.0 };
        for channel in 0..channels {
            let shown = sample(bytes, pixel * stored + channel) * alpha + (1.0 - alpha);
            bytes[pixel * channels + channel] = (shown * 255.0 + 0.5) as u8;
        }
    }
    bytes.truncate(area * channels);
    bytes.shrink_to_fit();
    channels
}
