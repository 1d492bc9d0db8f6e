//! Samples to train or to test on.

use std::path::PathBuf;

use pyo3::prelude::*;
use sextant::{DatasetOptions, Tensor};

use super::arguments::{Argument, arguments, checked};
use crate::arrays;
use crate::ctc::Alphabet;
use crate::errors::OrRaise;
use crate::waiting::{briefly, interruptibly};

/// Samples. Those in files are read as they are needed, so a set may exceed memory.
///
/// Each of a model's inputs takes the field of its name, else the next: the data first, and then the labels.
#[pyclass(module = "sextant", frozen)]
pub struct Dataset(sextant::Dataset);

/// A column's name, or its number from 1.
pub struct Column(pub String);

arguments! {
    sextant::Dataset: "a Dataset", |value| Ok(value.cast::<Dataset>()?.get().0.clone());
    Column: "a name or a number from 1",
        |value| String::read(value).or_else(|_| usize::read(value).map(|number| number.to_string())).map(Column);
}

impl Dataset {
    fn of(py: Python<'_>, make: impl FnOnce() -> sextant::Result<sextant::Dataset> + Send + 'static) -> PyResult<Self> {
        Ok(Self(interruptibly(py, None, make)?.or_raise()?))
    }
}

fn labelled<Label: Argument>(samples: &Bound<'_, PyAny>) -> PyResult<Vec<(Tensor, Label)>> {
    let sample = |(index, sample): (usize, PyResult<Bound<'_, PyAny>>)| {
        samples.py().check_signals()?;
        checked(&format!("sample {index}"), &sample?)
    };
    samples.try_iter()?.enumerate().map(sample).collect()
}

#[pymethods]
impl Dataset {
    /// Opens an IDX images file with its labels beside it, a folder with a sub-folder for each class, a list of
    /// pictures, an `.npz`, CSV or HDF5 file, or an LMDB.
    ///
    /// `label_column` is a table's column of labels, by name or by number from 1. `root` is the folder that the paths
    /// in a list start from, instead of its own. `test` takes the test set from a file that holds both.
    #[staticmethod]
    #[pyo3(signature = (path, *, label_column = None, root = None, test = false))]
    fn open(
        py: Python<'_>,
        path: PathBuf,
        label_column: Option<&Bound<'_, PyAny>>,
        root: Option<PathBuf>,
        test: bool,
    ) -> PyResult<Self> {
        let mut options = root.into_iter().fold(DatasetOptions::new().test(test), DatasetOptions::root);
        if let Some(column) = label_column {
            options = options.label_column(checked::<Column>("`label_column`", column)?.0);
        }
        Self::of(py, move || options.open(path))
    }

    /// A field for each array of a mapping. Their first axes count the samples. They are copied.
    #[staticmethod]
    fn from_tensors(fields: &Bound<'_, PyAny>) -> PyResult<Self> {
        let named = arrays::named(fields)?;
        Self::of(fields.py(), move || sextant::Dataset::from_tensors(&borrowed(&named)))
    }

    /// Pairs of an array and the classes that it spells, for a model with a `CtcLoss`. An array has no batch axis. Its
    /// frames lie along its last, and only that may vary. Tests report the error rates of greedy decoding.
    #[staticmethod]
    fn from_sequences(samples: &Bound<'_, PyAny>) -> PyResult<Self> {
        let pairs = labelled(samples)?;
        Self::of(samples.py(), || sextant::Dataset::from_sequences(pairs))
    }

    /// As `from_sequences`, with a text for each array. It is spelled in the model's alphabet; a model that has none
    /// gets that of the training data.
    #[staticmethod]
    fn from_transcribed(samples: &Bound<'_, PyAny>) -> PyResult<Self> {
        let pairs = labelled::<String>(samples)?;
        Self::of(samples.py(), || sextant::Dataset::from_transcribed(pairs))
    }

    /// As `from_transcribed`, for a list of pictures of lines with their transcripts: TSV, CSV or JSON Lines, with
    /// paths that start from its folder. A picture that cannot be read is skipped with a warning.
    #[staticmethod]
    fn open_lines(py: Python<'_>, list: PathBuf) -> PyResult<Self> {
        Self::of(py, || sextant::Dataset::open_lines(list))
    }

    /// The characters of its texts, after the blank as class 0.
    fn alphabet(&self, py: Python<'_>) -> PyResult<Alphabet> {
        Ok(Alphabet(briefly(py, || self.0.alphabet())?.or_raise()?))
    }

    /// The names of the classes from 0 on, where the labels are names.
    #[getter]
    fn classes(&self) -> Option<Vec<String>> {
        self.0.classes().map(<[String]>::to_vec)
    }

    /// Splits off one sample in `every`, evenly through the set and the same ones each time. It gives the rest, and
    /// those.
    fn hold_out(&self, py: Python<'_>, every: &Bound<'_, PyAny>) -> PyResult<(Self, Self)> {
        let every = checked("`every`", every)?;
        let (rest, held) = briefly(py, || self.0.hold_out(every))?.or_raise()?;
        Ok((Self(rest), Self(held)))
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

/// As the library takes named tensors.
pub fn borrowed(named: &[(String, Tensor)]) -> Vec<(&str, Tensor)> {
    named.iter().map(|(name, tensor)| (name.as_str(), tensor.clone())).collect()
}
