//! NumPy's archives and arrays. A stored array is read in place; a deflated one is unpacked once.

use std::io::{self, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use sextant_formats::npy::Header;
use sextant_graph::{Error, ErrorKind, Result, limits, shape};
use zip::{CompressionMethod, ZipArchive};

use super::arrays::{self, Column, Rows};
use super::bytes::{BLOCK_BYTES, Bytes, Spill, Stream, Window};
use super::catalog::Labeller;
use super::element::{Element, Number};
use super::{Contents, Kind, Options, malformed, names};

const CLASS_NAMES: [&str; 4] = ["classes", "class_names", "label_names", "target_names"];
const MAX_CLASS_NAMES: usize = 1 << 20;

/// An array in a file.
#[derive(Clone)]
struct Array {
    name: String,
    file: Arc<Bytes>,
    /// Its number in the archive, unless it is the whole file.
    member: Option<usize>,
    header: Arc<Header>,
    header_len: u64,
}

pub(super) fn open(path: &Path, file: Bytes, options: &Options) -> Result<Contents> {
    let mut found = list(&Arc::new(file))?;
    let is_class_list = |array: &&Array| CLASS_NAMES.contains(&&*array.name) && array.text_width().is_some();
    let mut classes = None;
    if let Some(array) = found.iter().find(is_class_list).filter(|array| array.header.shape[0] <= MAX_CLASS_NAMES) {
        let names = classes.insert(Vec::new());
        array.each_text(|name| {
            names.push(name.to_owned());
            Ok(())
        })?;
    }
    found.retain(|array| !array.header.shape.is_empty() && !is_class_list(&array));
    names::arrange(&mut found, |array| &array.name, options.test);

    let mut columns = Vec::new();
    for array in found {
        let (name, whole, file) = (array.name.clone(), array.header.shape.clone(), Some(path.to_owned()));
        if columns.len() == 1 && array.text_width().is_some() {
            let (numbers, names) = array.numbered(path, options.classes.as_deref().or(classes.as_deref()))?;
            classes = names;
            let (numbers, len) = (Arc::new(numbers), whole[0]);
            columns.push(Column::new(&name, &whole, file, move || {
                Rows::stored(numbers.clone(), 0, Element::F32, &[len])
            })?);
        } else {
            columns.push(Column::new(&name, &whole, file, move || array.rows().map_err(|error| array.blame(error)))?);
        }
    }
    Ok(Contents { classes, ..arrays::contents(Kind::Npz, columns) })
}

fn archive(file: &Bytes) -> Result<ZipArchive<BufReader<Stream<'_>>>> {
    ZipArchive::new(BufReader::new(file.stream())).map_err(damaged)
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    malformed(format!("the archive is damaged or cut short: {cause}")).with_help("copy or save it again")
}

fn list(file: &Arc<Bytes>) -> Result<Vec<Array>> {
    let array = |name: &str, member: Option<usize>, stream: &mut dyn Read| {
        let mut counted = stream.take(u64::MAX);
        let header = Arc::new(Header::read(&mut counted).map_err(|error| error.prefixed(format_args!("`{name}`: ")))?);
        Ok(Array { name: name.to_owned(), file: file.clone(), member, header, header_len: u64::MAX - counted.limit() })
    };
    if !file.head()?.starts_with(b"PK") {
        return Ok(vec![array("data", None, &mut file.stream())?]);
    }
    let (mut archive, mut arrays) = (archive(file)?, Vec::new());
    for index in 0..archive.len() {
        let mut member = archive.by_index(index).map_err(damaged)?;
        if let Some(name) = String::from_utf8_lossy(member.name_raw()).strip_suffix(".npy").map(str::to_owned) {
            arrays.push(array(&name, Some(index), &mut member)?);
        }
    }
    if arrays.is_empty() {
        return Err(malformed("this zip archive holds no NumPy arrays")
            .with_help("unpack a folder of pictures first, and save a spreadsheet as CSV"));
    }
    Ok(arrays)
}

impl Array {
    fn blame(&self, error: Error) -> Error {
        error.prefixed(format_args!("`{}`: ", self.name))
    }

    fn is_big_endian(&self) -> bool {
        self.header.swapped == cfg!(target_endian = "little")
    }

    /// The bytes that hold the elements, and where those start. The member's checksum is compared on the way.
    fn elements(&self) -> Result<(Arc<Bytes>, u64)> {
        let Some(index) = self.member else { return Ok((self.file.clone(), self.header_len)) };
        let mut archive = archive(&self.file)?;
        let mut member = archive.by_index(index).map_err(damaged)?;
        match (member.compression(), member.data_start()) {
            (CompressionMethod::Stored, Some(start)) => {
                let len = io::copy(&mut member, &mut io::sink()).map_err(damaged)?;
                let item = self.text_width().or(self.element().ok().map(|element| element.bytes)).unwrap_or(1);
                if len - self.header_len.min(len) < arrays::byte_len(&self.header.shape, item) {
                    return Err(damaged("the array is shorter than its header says"));
                }
                Ok((self.file.clone(), start + self.header_len))
            }
            _ => Ok((Arc::new(Bytes::copy(member, damaged)?), self.header_len)),
        }
    }

    fn element(&self) -> Result<Element> {
        let code = &self.header.code;
        let number = match code.chars().next() {
            Some('u' | 'b') => Some(Number::Unsigned),
            Some('i') => Some(Number::Signed),
            Some('f') => Some(Number::Float),
            _ => None,
        };
        number.and_then(|number| Element::new(number, code[1..].parse().ok()?, self.is_big_endian())).ok_or_else(|| {
            Error::new(ErrorKind::Unsupported, format!("its type `{code}` is not one of real numbers"))
                .with_help("save it with `.astype(numpy.float32)`, or labels with `.astype(str)`")
        })
    }

    fn rows(&self) -> Result<Rows> {
        let (element, whole) = (self.element()?, &self.header.shape);
        let (bytes, start) = self.elements()?;
        if !self.header.fortran_order || whole.len() < 2 {
            return Rows::stored(bytes, start, element, whole);
        }
        bytes.require(start, arrays::byte_len(whole, element.bytes))?;
        Rows::stored(Arc::new(by_rows(&bytes, start, element.bytes, whole)?), 0, element, whole)
    }

    /// The bytes of each string, if this is a list of them.
    fn text_width(&self) -> Option<usize> {
        let (kind, letters) = self.header.code.split_at_checked(1).filter(|_| self.header.shape.len() == 1)?;
        let letters = letters.parse::<u16>().ok().filter(|&letters| letters > 0).map(usize::from)?;
        [("S", letters), ("U", 4 * letters)].into_iter().find(|known| known.0 == kind).map(|known| known.1)
    }

    fn each_text(&self, mut take: impl FnMut(&str) -> Result<()>) -> Result<()> {
        let ((bytes, start), width, mut window) = (self.elements()?, self.text_width().unwrap_or(1), Window::default());
        let code = if self.is_big_endian() { u32::from_be_bytes } else { u32::from_le_bytes };
        (0..self.header.shape[0] as u64).try_for_each(|index| {
            let stored = window.read(&bytes, start + index * width as u64, width)?;
            let text: String = match self.header.code.starts_with('U') {
                true => stored.as_chunks().0.iter().filter_map(|&letter| char::from_u32(code(letter))).collect(),
                false => String::from_utf8_lossy(stored).into_owned(),
            };
            take(text.trim_end_matches('\0'))
        })
    }

    /// Labels in text as numbers, with the names of their classes.
    fn numbered(&self, path: &Path, known: Option<&[String]>) -> Result<(Bytes, Option<Vec<String>>)> {
        let (mut labeller, mut again, mut numbers) = (Labeller::default(), Labeller::default(), Spill::default());
        self.each_text(|text| labeller.add(text, None, None).map(drop))?;
        let labels = labeller.finish(path, known)?;
        self.each_text(|text| numbers.write(&labels.value(again.add(text, None, None)?)?.to_le_bytes()))?;
        Ok((numbers.finish()?, labels.classes))
    }
}

/// An array whose first axis varies fastest, with the last varying fastest instead. It is turned a block at a time.
fn by_rows(bytes: &Bytes, start: u64, item: usize, whole: &[usize]) -> Result<Bytes> {
    let (len, sample) = (whole[0], &whole[1..]);
    let (width, strides, mut turned) = (shape::len(sample), shape::strides(sample), Spill::default());
    let step = (BLOCK_BYTES / (width * item)).max(1);
    for first in (0..len).step_by(step) {
        let rows = step.min(len - first);
        let (mut block, mut run) = (limits::filled(rows * width * item, 0)?, vec![0; rows * item]);
        for stored in 0..width {
            let place = |(rest, at): (usize, usize), (extent, stride)| (rest / extent, at + rest % extent * stride);
            let (_, column) = sample.iter().zip(&strides).fold((stored, 0), place);
            bytes.read(start + (stored as u64 * len as u64 + first as u64) * item as u64, &mut run)?;
            for (row, value) in block.chunks_exact_mut(width * item).zip(run.chunks_exact(item)) {
                row[column * item..][..item].copy_from_slice(value);
            }
        }
        turned.write(&block)?;
    }
    turned.finish()
}
