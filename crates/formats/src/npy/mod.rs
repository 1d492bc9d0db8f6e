//! NumPy's arrays (`.npy`) and zip archives of them (`.npz`).

mod header;

use std::collections::BTreeSet;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::Path;

use bytemuck::Pod;
use sextant_graph::{DType, Element, Error, ErrorKind, Result, Tensor, limits, shape, types};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::source::{Source, cut_short, too_large, unpacking_allowance};
use crate::{malformed, write_whole};
pub use header::Header;

/// The array in a `.npy` file. Booleans become `u8`, and half-precision numbers `f32`.
pub fn read(path: &Path) -> Result<Tensor> {
    let source = Source::open(path, u64::MAX)?;
    decode(&mut source.cursor(), source.len()).map_err(|error| error.in_file(path))
}

/// The arrays in a `.npz` file with their names, in the file's order.
pub fn read_archive(path: &Path) -> Result<Vec<(String, Tensor)>> {
    decode_archive(&*Source::open(path, u64::MAX)?).map_err(|error| error.in_file(path))
}

/// Writes an uncompressed `.npz` file, whole or not at all.
pub fn write_archive(path: &Path, arrays: &[(String, Tensor)]) -> Result<()> {
    let mut names = BTreeSet::new();
    if let Some((name, _)) = arrays.iter().find(|(name, _)| !names.insert(name)) {
        return Err(Error::invalid(format!("two arrays are named `{name}`")).in_file(path));
    }
    write_whole(path, |file| {
        let mut archive = ZipWriter::new(BufWriter::new(file));
        for (name, tensor) in arrays {
            let (code, plain) = plain(tensor).map_err(io::Error::other)?;
            let (own, bytes) = stored_form(&plain).ok_or(io::ErrorKind::Unsupported)?;
            let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
            archive.start_file(format!("{name}.npy"), options.large_file(bytes.len() > i32::MAX as usize))?;
            archive.write_all(&header::encode(code.unwrap_or(own), tensor.shape()))?;
            archive.write_all(bytes)?;
        }
        archive.finish()?.flush()
    })
}

/// A tensor with the same bytes that [`stored_form`] takes, and its true code if that differs. NumPy has no `bf16`.
fn plain(tensor: &Tensor) -> Result<(Option<&'static str>, Tensor)> {
    if let Ok(halves) = tensor.values::<half::f16>() {
        return Ok((
            Some("f2"),
            Tensor::new(tensor.shape(), limits::collected(halves.iter().map(|half| half.to_bits()))?)?,
        ));
    }
    Ok(match tensor.dtype() {
        DType::Bool => (Some("b1"), types::converted(tensor, DType::U8)?),
        DType::Bf16 => (None, tensor.to_f32()?),
        _ => (None, tensor.clone()),
    })
}

fn decode_archive(source: &Source) -> Result<Vec<(String, Tensor)>> {
    if !source.head()?.starts_with(b"PK") {
        return Err(malformed("this is not a NumPy .npz archive"));
    }
    let damaged = |cause| malformed(format!("the archive is damaged or cut short: {cause}"));
    let mut archive = ZipArchive::new(BufReader::new(source.cursor())).map_err(damaged)?;
    let (allowance, mut unpacked, mut arrays) = (unpacking_allowance(source.len()), 0u64, Vec::new());
    for index in 0..archive.len() {
        let mut member = archive.by_index(index).map_err(damaged)?;
        if member.is_dir() {
            continue;
        }
        let (name, len) = (String::from_utf8_lossy(member.name_raw()).into_owned(), member.size());
        unpacked = unpacked.saturating_add(len);
        if unpacked > allowance {
            return Err(too_large(allowance));
        }
        let named = |error: Error| error.prefixed(format_args!("`{name}`: "));
        let tensor = decode(&mut member, len).map_err(named)?;
        // The checksum is compared only at the member's end.
        io::copy(&mut member.take(len), &mut io::sink()).map_err(|cause| named(read_failure(cause)))?;
        arrays.push((name.strip_suffix(".npy").unwrap_or(&name).to_owned(), tensor));
    }
    Ok(arrays)
}

macro_rules! element_codes {
    ($($code:literal $type:ty),*) => {
        /// The array in a stream of `len` bytes.
        fn decode(stream: &mut impl Read, len: u64) -> Result<Tensor> {
            let header = Header::read(stream)?;
            match header.code.as_str() {
                $($code => Tensor::new(&header.shape, elements::<$type>(stream, len, &header)?),)*
                "b1" => Tensor::new(&header.shape, elements::<u8>(stream, len, &header)?),
                "f2" => {
                    let halves = elements(stream, len, &header)?.into_iter().map(half::f16::from_bits);
                    Tensor::new(&header.shape, limits::collected(halves.map(f32::from))?)
                }
                other => Err(Error::new(ErrorKind::Unsupported, format!("arrays of type `{other}` are not supported"))
                    .with_help("save it as numbers, such as with `.astype(numpy.float32)`")),
            }
        }

        /// NumPy's code for the elements, and their bytes.
        fn stored_form(tensor: &Tensor) -> Option<(&'static str, &[u8])> {
            None$(.or_else(|| Some(($code, bytemuck::cast_slice(tensor.values::<$type>().ok()?)))))*
        }
    };
}

element_codes!("f4" f32, "f8" f64, "i1" i8, "i2" i16, "i4" i32, "i8" i64, "u1" u8, "u2" u16, "u4" u32, "u8" u64);

/// The elements in row-major order.
fn elements<T: Element + Pod>(stream: &mut impl Read, available: u64, header: &Header) -> Result<Vec<T>> {
    let count = shape::checked_len(&header.shape)?;
    if count as u64 * size_of::<T>() as u64 > available {
        return Err(cut_short(format_args!("it is too small for an array of {}", shape::text(&header.shape))));
    }
    let mut values = limits::filled(count, T::zeroed())?;
    let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut values);
    stream.read_exact(bytes).map_err(read_failure)?;
    if header.swapped {
        bytes.chunks_exact_mut(size_of::<T>()).for_each(<[u8]>::reverse);
    }
    if !header.fortran_order {
        return Ok(values);
    }
    let axes: Vec<(usize, usize)> = header.shape.iter().copied().zip(shape::strides(&header.shape)).rev().collect();
    let stored = |index: usize| axes.iter().fold(0, |at, (extent, stride)| at * extent + index / stride % extent);
    limits::collected((0..count).map(|index| values[stored(index)]))
}

fn read_failure(cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::UnexpectedEof => cut_short("it ends before its array does"),
        _ => malformed(format!("the array cannot be read: {cause}")).caused_by(cause),
    }
}
