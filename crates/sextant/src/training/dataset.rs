//! Samples to train or to test on.

use std::fmt;
use std::path::{Path, PathBuf};

use sextant_data::Options;
use sextant_graph::Error;
use sextant_train::Samples;

use super::sequences::{Label, SequenceSet};
use crate::ctc::Alphabet;
use crate::{Result, Tensor};

/// Samples, which are read as they are needed, so that a set may exceed memory. Clones share the open files.
///
/// Each of a model's inputs takes the field of its name, else the next: the data first, and then the labels.
#[derive(Clone)]
pub struct Dataset(pub(crate) Form);

#[derive(Clone)]
pub(crate) enum Form {
    /// Each field has one shape.
    Fixed(Samples),
    Sequences(SequenceSet),
}

impl Dataset {
    /// Opens an IDX images file with its labels beside it, a folder with a sub-folder for each class, a list of
    /// pictures, an `.npz`, CSV or HDF5 file, or an LMDB.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        DatasetOptions::new().open(path)
    }

    /// A field for each tensor, whose first axis counts the samples.
    pub fn from_tensors(fields: &[(&str, Tensor)]) -> Result<Self> {
        let fields = fields.iter().map(|(name, tensor)| ((*name).to_owned(), tensor.clone())).collect();
        Ok(Self(Form::Fixed(Samples::in_memory(sextant_data::Dataset::from_tensors(fields)?))))
    }

    /// Samples of different lengths, each with the classes that it spells, for a model with a
    /// [`CtcLoss`](crate::layers::CtcLoss). A sample's frames lie along its last axis, and only that axis may vary.
    ///
    /// Samples of like length are batched together, and padded with zeros to one of a few sizes. The model's inputs are
    /// told apart by what they reach of the loss: the batch, the labels, and the lengths if it takes them. Tests report
    /// the error rates of greedy decoding.
    pub fn from_sequences(samples: impl IntoIterator<Item = (Tensor, Vec<usize>)>) -> Result<Self> {
        let samples = samples.into_iter().map(|(values, classes)| (values, Label::Classes(classes)));
        Ok(Self(Form::Sequences(SequenceSet::in_memory(samples)?)))
    }

    /// As [`Self::from_sequences`], with a text for each sample. It is spelled in the model's
    /// [alphabet](crate::Model::alphabet); a model that has none gets that of the training data.
    pub fn from_transcribed(samples: impl IntoIterator<Item = (Tensor, impl Into<String>)>) -> Result<Self> {
        let samples = samples.into_iter().map(|(values, text)| (values, Label::Text(text.into())));
        Ok(Self(Form::Sequences(SequenceSet::in_memory(samples)?)))
    }

    /// As [`Self::from_transcribed`], for a list of pictures of lines with their transcripts: TSV, CSV or JSON Lines,
    /// with paths that start from its folder. Each is prepared by [`Model::prepare_line`](crate::Model::prepare_line),
    /// and one that cannot be read is skipped with a warning.
    pub fn open_lines(list: impl AsRef<Path>) -> Result<Self> {
        Ok(Self(Form::Sequences(SequenceSet::listed(list.as_ref())?)))
    }

    /// The characters of its texts, after the blank as class 0.
    pub fn alphabet(&self) -> Result<Alphabet> {
        match &self.0 {
            Form::Sequences(set) if set.has_texts() => Ok(Alphabet(set.alphabet()?)),
            _ => Err(Error::invalid("the data set has no texts, and so no alphabet")),
        }
    }

    pub(super) fn fixed(&self) -> Option<Samples> {
        if let Form::Fixed(samples) = &self.0 { Some(samples.clone()) } else { None }
    }

    pub(super) fn sequences(&self) -> Option<SequenceSet> {
        if let Form::Sequences(set) = &self.0 { Some(set.clone()) } else { None }
    }

    /// The number of samples, readable or not. It is never 0.
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        match &self.0 {
            Form::Fixed(samples) => samples.set.len(),
            Form::Sequences(set) => set.len(),
        }
    }

    /// The names of the classes from 0 on, where the labels are names.
    pub fn classes(&self) -> Option<&[String]> {
        if let Form::Fixed(samples) = &self.0 { samples.set.classes() } else { None }
    }

    /// Splits off one sample in `every`, evenly through the set and the same ones each time. The result is the rest,
    /// and those.
    pub fn hold_out(&self, every: usize) -> Result<(Self, Self)> {
        let parts = match &self.0 {
            Form::Fixed(samples) => samples.hold_out(every)?.map(Form::Fixed),
            Form::Sequences(set) => set.hold_out(every)?.map(Form::Sequences),
        };
        Ok(parts.map(Self).into())
    }
}

impl fmt::Debug for Dataset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Form::Fixed(samples) => samples.set.fmt(f),
            Form::Sequences(set) => set.fmt(f),
        }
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
        Ok(Dataset(Form::Fixed(Samples::open(path.as_ref(), self.0.clone())?)))
    }
}
