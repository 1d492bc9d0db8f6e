//! Data sets of arrays whose first axis counts the samples: tensors, IDX, npz and HDF5.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use sextant_graph::{Error, Result, Tensor, limits, shape};

use super::bytes::Bytes;
use super::element::Element;
use super::{Contents, Field, Kind, Place, Slot, Store};

/// A field up to this size is kept in memory, which saves a system call for each label.
const SMALL_FIELD: u64 = 512 << 10;

/// The size of an array whose elements have `item` bytes, or the largest number.
pub(super) fn byte_len(shape: &[usize], item: usize) -> u64 {
    shape.iter().fold(item as u64, |len, &extent| len.saturating_mul(extent as u64))
}

/// Samples that lie one after another.
pub(super) enum Rows {
    Stored { bytes: Arc<Bytes>, start: u64, element: Element },
    Tensor(Tensor),
}

impl Rows {
    /// An array of this whole shape at `start`, once it is known to fit.
    pub(super) fn stored(bytes: Arc<Bytes>, start: u64, element: Element, shape: &[usize]) -> Result<Self> {
        bytes.require(start, byte_len(shape, element.bytes)).map(|()| Self::Stored { bytes, start, element })
    }

    fn read(&self, row: usize, sample: &[usize], slot: &mut Slot) -> Result<()> {
        let len = shape::len(sample);
        slot.begin(sample).try_reserve(len).map_err(|_| limits::out_of_memory(4 * len as u64))?;
        match self {
            Self::Stored { bytes, start, element } => {
                let size = len * element.bytes;
                (element.decode)(slot.window.read(bytes, start + row as u64 * size as u64, size)?, &mut slot.values);
            }
            Self::Tensor(tensor) => match tensor.values::<f32>() {
                Ok(values) => slot.values.extend_from_slice(&values[row * len..][..len]),
                Err(_) => slot.values.extend(tensor.values::<u8>()?[row * len..][..len].iter().map(|&x| f32::from(x))),
            },
        }
        Ok(())
    }
}

/// One file's share of a field. It is unpacked only if the field is used.
struct Part {
    file: Option<PathBuf>,
    /// The index of its first sample in the field.
    first: usize,
    open: Box<dyn Fn() -> Result<Rows> + Send + Sync>,
    rows: OnceLock<Result<Rows>>,
}

impl Part {
    /// `keep` gives the size of the rows if they are to be read into memory.
    fn rows(&self, keep: impl FnOnce(Element) -> Option<usize>) -> Result<&Rows> {
        let open = || match (self.open)()? {
            Rows::Stored { bytes, start, element } => Ok(match keep(element) {
                Some(len) => {
                    Rows::Stored { bytes: Arc::new(Bytes::Memory(bytes.read_vec(start, len)?)), start: 0, element }
                }
                None => Rows::Stored { bytes, start, element },
            }),
            rows => Ok(rows),
        };
        let opened = self.rows.get_or_init(open).as_ref();
        opened.map_err(|error| self.file.iter().fold(error.clone(), |error, file| error.in_file(file)))
    }
}

/// A field and its samples.
pub(super) struct Column {
    pub(super) field: Field,
    pub(super) len: usize,
    parts: Vec<Part>,
}

impl Column {
    /// For an array of this whole shape.
    pub(super) fn new(
        name: &str,
        whole: &[usize],
        file: Option<PathBuf>,
        open: impl Fn() -> Result<Rows> + Send + Sync + 'static,
    ) -> Result<Self> {
        let Some((&len, sample)) = whole.split_first() else {
            return Err(Error::shape(format!("`{name}` is one number, with no axis that counts the samples")));
        };
        // A sample's bytes must be countable on a 32-bit machine too.
        if shape::checked_len(sample)?.checked_mul(8).is_none_or(|bytes| bytes == 0) {
            return Err(Error::shape(format!("the samples of `{name}` cannot be {}", shape::text(sample))));
        }
        let part = Part { file, first: 0, open: Box::new(open), rows: OnceLock::new() };
        Ok(Self { field: Field { name: name.to_owned(), shape: sample.to_vec() }, len, parts: vec![part] })
    }

    fn rows<'c>(&self, part: &'c Part) -> Result<&'c Rows> {
        part.rows(|element| {
            let len = byte_len(&self.field.shape, element.bytes).saturating_mul(self.len as u64);
            (self.parts.len() == 1 && len <= SMALL_FIELD).then_some(len as usize)
        })
    }

    fn part(&self, index: usize) -> &Part {
        &self.parts[self.parts.partition_point(|part| part.first <= index) - 1]
    }
}

/// Columns that span several files.
#[cfg(feature = "hdf5")]
impl Column {
    /// Puts another file's samples after these.
    pub(super) fn append(&mut self, other: Self) -> Result<()> {
        if other.field != self.field {
            let (name, [before, now]) = (&self.field.name, [&*self, &other].map(|it| shape::text(&it.field.shape)));
            return Err(Error::shape(format!("a sample of `{name}` is {now}, but in the files before it is {before}")));
        }
        let first = self.len;
        self.len = first.checked_add(other.len).ok_or_else(|| Error::invalid("there are too many samples"))?;
        self.parts.extend(other.parts.into_iter().map(|part| Part { first: first + part.first, ..part }));
        Ok(())
    }

    /// Adds the samples of a column of one file to `copy`, and lets go of that file. They are then read from
    /// `finished`.
    pub(super) fn move_into(
        &mut self,
        copy: &mut super::bytes::Spill,
        finished: &Arc<OnceLock<Arc<Bytes>>>,
    ) -> Result<()> {
        let Rows::Stored { bytes, start, element } = self.parts[0].rows(|_| None)? else { return Ok(()) };
        let (moved, element, finished) = (copy.len(), *element, finished.clone());
        let len = byte_len(&self.field.shape, element.bytes) * self.len as u64;
        for at in (0..len).step_by(super::bytes::BLOCK_BYTES) {
            copy.write(&bytes.read_vec(start + at, (len - at).min(super::bytes::BLOCK_BYTES as u64) as usize)?)?;
        }
        self.parts[0].open =
            Box::new(move || Ok(Rows::Stored { bytes: finished.wait().clone(), start: moved, element }));
        self.parts[0].rows.take();
        Ok(())
    }
}

impl Store for Vec<Column> {
    fn len(&self, field: usize) -> usize {
        self[field].len
    }

    fn ready(&self, field: usize) -> Result<()> {
        self[field].parts.iter().try_for_each(|part| self[field].rows(part).map(drop))
    }

    fn read(&self, index: usize, field: usize, slot: &mut Slot) -> Result<()> {
        let part = self[field].part(index);
        self[field].rows(part)?.read(index - part.first, &self[field].field.shape, slot)
    }

    fn place(&self, index: usize, field: usize) -> Place {
        let part = self[field].part(index);
        let name = Some(format!("sample {}", index - part.first));
        match &part.file {
            Some(file) => Place::new(file, None, name),
            None => Place { location: None, name },
        }
    }
}

pub(super) fn contents(kind: Kind, columns: Vec<Column>) -> Contents {
    let fields = columns.iter().map(|column| column.field.clone()).collect();
    Contents { kind, store: Box::new(columns), fields, classes: None }
}

pub(super) fn in_memory(tensors: Vec<(String, Tensor)>) -> Result<Contents> {
    let column = |(name, tensor): (String, Tensor)| {
        // Bytes are kept as they are, at a quarter of the size.
        let kept = if tensor.values::<u8>().is_ok() { tensor.clone() } else { tensor.to_f32()? };
        Column::new(&name, tensor.shape(), None, move || Ok(Rows::Tensor(kept.clone())))
    };
    Ok(contents(Kind::Memory, tensors.into_iter().map(column).collect::<Result<_>>()?))
}
