//! Data sets: samples that are read by index, from files that may be far larger than memory.
//!
//! Each kind of file is a [`Store`]. None keeps anything in memory for each sample: what cannot be read in place (text,
//! compressed data, the paths in a folder) is written once to a nameless temporary file.

mod arrays;
pub(crate) mod bytes;
mod catalog;
mod detect;
mod element;
mod folders;
#[cfg(feature = "hdf5")]
mod hdf5;
mod idx;
pub(crate) mod list;
mod lmdb;
mod names;
mod npz;
mod part;
mod pictures;
pub(crate) mod table;
pub(crate) mod text;
pub(crate) mod transcripts;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use sextant_graph::{Error, ErrorKind, Location, Result, Tensor, shape};

use crate::Image;

/// The most unreadable samples of one data set that are named in warnings.
pub(crate) const MAX_WARNINGS: usize = 20;

/// Where a data set's samples come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Kind {
    Memory,
    Idx,
    /// Sorted by class, so training must shuffle it.
    Folder,
    List,
    Npz,
    Csv,
    Lmdb,
    Hdf5,
}

/// What a file cannot say about itself.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The folder that the paths in a list start from, as Caffe's `root_folder`.
    pub root: Option<PathBuf>,
    /// The training set's classes, by which the names of folders and labels in text are numbered.
    pub classes: Option<Vec<String>>,
    /// The name of a table's column of labels, or its number from 1, or `0` if it has none.
    pub label_column: Option<String>,
    /// Of a file that holds both (`x_train`, `x_test`), takes the test set.
    pub test: bool,
}

/// One part of every sample.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    /// `data` or `label`, except in files that name their arrays.
    pub name: String,
    /// Of one sample as it is stored, and empty for one number. For pictures, that of the first.
    pub shape: Vec<usize>,
}

impl Field {
    fn data_and_label(shape: Vec<usize>) -> Vec<Self> {
        vec![Self { name: "data".into(), shape }, Self { name: "label".into(), shape: Vec::new() }]
    }

    /// Data and label, for a store whose samples each state their shape.
    fn of_first_readable(store: &dyn Store) -> Vec<Self> {
        let mut slot = Slot::default();
        let found = (0..store.len(0)).any(|index| store.read(index, 0, &mut slot).is_ok());
        Self::data_and_label(match slot.image {
            _ if !found => Vec::new(),
            Some(image) => vec![image.channels, image.size(true).height, image.size(true).width],
            None => slot.shape,
        })
    }
}

/// Where a sample is, for messages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// Its file and line, unless it is in memory.
    pub location: Option<Location>,
    /// Its key, index or path within that, where the location does not say it all.
    pub name: Option<String>,
}

impl Place {
    fn new(file: &Path, line: Option<usize>, name: Option<String>) -> Self {
        Self { location: Some(Location { file: file.to_owned(), line }), name }
    }

    /// The error, said of this sample.
    pub fn blame(&self, error: Error) -> Error {
        let prefix = self.name.as_ref().map_or_else(String::new, |name| format!("{name}: "));
        let blamed = Error::new(error.kind(), prefix + error.message());
        let blamed = blamed.at(self.location.clone()).at(error.location().cloned());
        error.help().into_iter().fold(blamed, Error::with_help)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.location, &self.name) {
            (Some(location), Some(name)) => write!(f, "{location} ({name})"),
            (Some(location), None) => write!(f, "{location}"),
            (None, name) => f.write_str(name.as_deref().unwrap_or("a sample")),
        }
    }
}

/// One field of one sample. A reader passes the same slot each time, so that its buffers are used again.
#[derive(Default)]
pub(crate) struct Slot {
    /// A decoded picture, in place of `shape` and `values`.
    pub(crate) image: Option<Image>,
    pub(crate) shape: Vec<usize>,
    pub(crate) values: Vec<f32>,
    window: bytes::Window,
    record: Record,
}

/// Windows on a catalog, which pass from field to field so that a sample is read once.
#[derive(Default)]
struct Record {
    entry: bytes::Window,
    payload: bytes::Window,
}

impl Slot {
    /// Empties the slot for an array of this shape.
    fn begin(&mut self, shape: &[usize]) -> &mut Vec<f32> {
        self.image = None;
        self.shape.clear();
        self.shape.extend(shape.iter().copied());
        self.values.clear();
        &mut self.values
    }
}

/// A kind of file. Indexes and fields are in range.
trait Store: Send + Sync {
    /// The number of samples in a field.
    fn len(&self, field: usize) -> usize;

    /// Does what must be done once before the field is read, such as unpacking it.
    fn ready(&self, _field: usize) -> Result<()> {
        Ok(())
    }

    /// The names of a table's columns of data, if it has a header.
    fn columns(&self) -> &[String] {
        &[]
    }

    /// Above 1 where looking at every label would take too long.
    fn visit_step(&self) -> usize {
        1
    }

    fn read(&self, index: usize, field: usize, slot: &mut Slot) -> Result<()>;

    fn place(&self, index: usize, field: usize) -> Place;
}

/// What opening a file finds.
struct Contents {
    kind: Kind,
    store: Box<dyn Store>,
    fields: Vec<Field>,
    classes: Option<Vec<String>>,
}

/// The samples that were found unreadable, as a sparse set of bits.
#[derive(Default)]
struct Skipped {
    words: BTreeMap<usize, u64>,
    count: usize,
}

struct Shared {
    path: Option<PathBuf>,
    contents: Contents,
    skipped: Mutex<Skipped>,
}

/// Samples with named fields, read by index. Clones share the open files, and the count of skipped samples.
#[derive(Clone)]
pub struct Dataset {
    shared: Arc<Shared>,
    fields: Vec<Field>,
    /// The store's number for each field.
    stored: Vec<usize>,
}

impl Dataset {
    /// Opens a file or a folder, whose kind is told from its contents.
    pub fn open(path: &Path, options: &Options) -> Result<Self> {
        detect::open(path, options).and_then(|contents| Self::new(Some(path), contents)).map_err(|e| e.in_file(path))
    }

    /// A field for each tensor, whose first axis counts the samples.
    pub fn from_tensors(tensors: Vec<(String, Tensor)>) -> Result<Self> {
        let set = Self::new(None, arrays::in_memory(tensors)?)?;
        set.ready().map(|()| set)
    }

    fn new(path: Option<&Path>, contents: Contents) -> Result<Self> {
        if contents.fields.is_empty() || contents.store.len(0) == 0 {
            return Err(Error::invalid("the data set has no samples"));
        }
        let (fields, stored) = (contents.fields.clone(), (0..contents.fields.len()).collect());
        let shared = Shared { path: path.map(Path::to_owned), contents, skipped: Mutex::default() };
        Ok(Self { shared: Arc::new(shared), fields, stored })
    }

    /// Where the samples come from.
    pub fn kind(&self) -> Kind {
        self.shared.contents.kind
    }

    /// The file or folder that was opened.
    pub fn path(&self) -> Option<&Path> {
        self.shared.path.as_deref()
    }

    /// The number of samples, readable or not. It is never 0.
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.store().len(self.stored[0])
    }

    /// The data first and the label second, where their names tell which they are.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// The names of the classes from 0 on, where the labels are names.
    pub fn classes(&self) -> Option<&[String]> {
        self.shared.contents.classes.as_deref()
    }

    /// The data set with a field for each of a net's inputs, in their order: the field of that name, else the first
    /// that is left.
    pub fn select(&self, inputs: &[impl AsRef<str>]) -> Result<Self> {
        let named = |input: &str| self.fields.iter().position(|field| field.name == input);
        let found: Vec<_> = inputs.iter().map(|input| named(input.as_ref())).collect();
        let mut left = (0..self.fields.len()).filter(|&field| !found.contains(&Some(field)));
        let mut set = Self { shared: self.shared.clone(), fields: Vec::new(), stored: Vec::new() };
        for (input, found) in inputs.iter().zip(&found) {
            let Some(field) = found.or_else(|| left.next()) else {
                let names: Vec<_> = self.fields.iter().map(|field| format!("`{}`", field.name)).collect();
                let (input, names) = (input.as_ref(), names.join(", "));
                let error = Error::invalid(format!("the data has nothing for the input `{input}`: it holds {names}"));
                return Err(self.locate(match self.kind() {
                    Kind::Idx => error.with_help(idx::WHERE_LABELS_ARE),
                    _ => error,
                }));
            };
            set.fields.push(self.fields[field].clone());
            set.stored.push(self.stored[field]);
        }
        set.ready().map(|()| set)
    }

    /// The data set with the values of a field under another shape, as when a table's rows are pictures.
    pub fn reshape(&self, field: usize, to: &[usize]) -> Result<Self> {
        let Field { name, shape: from } = self.field(field)?;
        if shape::checked_len(to)? != shape::len(from) {
            let (from, to) = (shape::text(from), shape::text(to));
            return Err(self.locate(Error::shape(format!("a sample of `{name}` is {from}, which does not make {to}"))));
        }
        let mut set = self.clone();
        set.fields[field].shape = to.to_vec();
        Ok(set)
    }

    /// Fails if this is a table that has the columns of `training` in another order.
    pub fn check_columns(&self, training: &Self) -> Result<()> {
        let (own, trained) = (self.store().columns(), training.store().columns());
        let Some((name, other)) = own.iter().zip(trained).find(|(name, other)| name != other && trained.contains(name))
        else {
            return Ok(());
        };
        let error = Error::invalid(format!("the column `{name}` stands where the training data has `{other}`"));
        Err(self.locate(error.with_help("put the columns of both tables in the same order")))
    }

    /// Where a sample is.
    pub fn place(&self, index: usize) -> Place {
        self.store().place(index.min(self.len() - 1), self.stored[0])
    }

    /// Shows `check` this field of every sample, in order, and gives its first error the sample's place. No picture is
    /// decoded for a label. What cannot be read is passed over, for the loader to name. Of an LMDB of over a gigabyte,
    /// an evenly spread part is shown.
    pub fn visit(&self, field: usize, mut check: impl FnMut(&[f32]) -> Result<()>) -> Result<()> {
        self.field(field)?;
        let (stored, mut slot) = (self.stored[field], Slot::default());
        self.store().ready(stored)?;
        for index in (0..self.store().len(stored)).step_by(self.store().visit_step()) {
            if self.store().read(index, stored, &mut slot).is_ok() {
                check(&slot.values).map_err(|error| self.store().place(index, stored).blame(error))?;
            }
        }
        Ok(())
    }

    /// How many different samples the batches that loaders have handed out so far had to skip.
    pub fn skipped(&self) -> usize {
        self.shared.skipped.lock().unwrap_or_else(PoisonError::into_inner).count
    }

    /// Counts an unreadable sample and warns of it, unless that was done before.
    pub(crate) fn skip(&self, index: usize, cause: Option<&Error>) {
        let mut skipped = self.shared.skipped.lock().unwrap_or_else(PoisonError::into_inner);
        let (word, bit) = (skipped.words.entry(index / 64).or_default(), 1 << (index % 64));
        if *word & bit != 0 {
            return;
        }
        *word |= bit;
        skipped.count += 1;
        if skipped.count <= MAX_WARNINGS {
            let cause = cause.map_or("it cannot be read", Error::message);
            tracing::warn!("skipped {}: {cause}", self.place(index));
        } else if skipped.count == MAX_WARNINGS + 1 {
            tracing::warn!("more than {MAX_WARNINGS} samples cannot be read; the rest are counted but not named");
        }
    }

    /// Checks that the fields belong together, and makes them readable.
    pub(crate) fn ready(&self) -> Result<()> {
        let first = self.field(0)?;
        for (Field { name, .. }, &stored) in self.fields.iter().zip(&self.stored) {
            let len = self.store().len(stored);
            if len != self.len() || len == 0 {
                let message = format!("`{}` has {} samples, but `{name}` has {len}", first.name, self.len());
                return Err(self.locate(Error::shape(message)));
            }
        }
        self.stored.iter().try_for_each(|&stored| self.store().ready(stored).map_err(|error| self.locate(error)))
    }

    pub(crate) fn read(&self, index: usize, field: usize, slot: &mut Slot) -> Result<()> {
        let stored = self.stored[field];
        self.store().read(index, stored, slot)?;
        if slot.image.is_none() && slot.shape.iter().eq(&self.shared.contents.fields[stored].shape) {
            slot.shape.clone_from(&self.fields[field].shape);
        }
        Ok(())
    }

    /// Reads each field into its slot.
    pub(crate) fn read_all(&self, index: usize, slots: &mut [Slot]) -> Result<()> {
        let mut record = std::mem::take(&mut slots[0].record);
        let outcome = slots.iter_mut().enumerate().try_for_each(|(field, slot)| {
            std::mem::swap(&mut slot.record, &mut record);
            let outcome = self.read(index, field, slot);
            std::mem::swap(&mut slot.record, &mut record);
            outcome
        });
        slots[0].record = record;
        outcome
    }

    pub(crate) fn locate(&self, error: Error) -> Error {
        self.path().into_iter().fold(error, Error::in_file)
    }

    fn field(&self, field: usize) -> Result<&Field> {
        self.fields.get(field).ok_or_else(|| self.locate(Error::invalid(format!("the data has no field {field}"))))
    }

    fn store(&self) -> &dyn Store {
        &*self.shared.contents.store
    }
}

impl fmt::Debug for Dataset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Dataset({:?}, {} samples of {:?})", self.kind(), self.len(), self.fields)
    }
}

pub(crate) fn malformed(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Format, message)
}

/// The number in up to eight bytes.
fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}
