//! Samples to train or to test on.

use std::fmt;
use std::path::{Path, PathBuf};

use sextant_data::Options;
use sextant_train::Samples;

use crate::{Result, Tensor};

/// Samples, which are read as they are needed, so that a set may exceed memory. Clones share the open files.
///
/// Each of a model's inputs takes the field of its name, else the next: the data first, and then the labels.
#[derive(Clone)]
pub struct Dataset(pub(crate) Samples);

impl Dataset {
    /// Opens an IDX images file with its labels beside it, a folder with a sub-folder for each class, a list of
    /// pictures, an `.npz`, CSV or HDF5 file, or an LMDB.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        DatasetOptions::new().open(path)
    }

    /// A field for each tensor, whose first axis counts the samples.
    pub fn from_tensors(fields: &[(&str, Tensor)]) -> Result<Self> {
        let fields = fields.iter().map(|(name, tensor)| ((*name).to_owned(), tensor.clone())).collect();
        Ok(Self(Samples::in_memory(sextant_data::Dataset::from_tensors(fields)?)))
    }

    /// The number of samples, readable or not. It is never 0.
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.0.set.len()
    }

    /// The names of the classes from 0 on, where the labels are names.
    pub fn classes(&self) -> Option<&[String]> {
        self.0.set.classes()
    }

    /// Splits off one sample in `every`, evenly through the set and the same ones each time. The result is the rest,
    /// and those.
    pub fn hold_out(&self, every: usize) -> Result<(Self, Self)> {
        Ok(self.0.hold_out(every)?.map(Self).into())
    }
}

impl fmt::Debug for Dataset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.set.fmt(f)
    }
}

/// What a file cannot say about itself.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct DatasetOptions(Options);

impl DatasetOptions {
    /// Nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// A table's column of labels, by its name or by its number from 1.
    pub fn label_column(self, column: impl Into<String>) -> Self {
        Self(Options { label_column: Some(column.into()), ..self.0 })
    }

    /// The folder that the paths in a list start from, instead of the list's own.
    pub fn root(self, folder: impl Into<PathBuf>) -> Self {
        Self(Options { root: Some(folder.into()), ..self.0 })
    }

    /// Whether the test set is taken from a file that holds both (`x_train`, `x_test`).
    pub fn test(self, test: bool) -> Self {
        Self(Options { test, ..self.0 })
    }

    /// As [`Dataset::open`].
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Dataset> {
        Ok(Dataset(Samples::open(path.as_ref(), self.0.clone())?))
    }
}
