//! Where batches come from, and the checks that each gets on the host.

use std::ops::Range;

use sextant_data::Share;
use sextant_graph::{ClassInput, Error, Model, Result, Tensor, Term};

/// Searching an input up to this size for NaN costs next to nothing. In a larger one, the device's loss shows it.
const MAX_SEARCHED: usize = 1 << 20;

/// Where a source stands, in numbers of its own choosing.
pub type Position = Vec<u64>;

/// Where a source is to begin.
#[derive(Clone, Copy, Debug)]
pub enum Start<'p> {
    /// Where a batch ended.
    At(&'p [u64]),
    /// After this many batches, for a run that did not keep its position.
    After(u64),
}

/// The inputs for one pass.
#[derive(Clone, Debug)]
pub struct Batch {
    /// One of `f32` for each of the model's inputs.
    pub tensors: Vec<Tensor>,
    /// For each of the source's data sets, the index of each sample.
    pub indexes: Vec<Vec<usize>>,
    /// Where this batch is fetched again.
    pub start: Position,
    /// Where the next begins.
    pub end: Position,
}

/// Batches without end, which follow from a seed and a position alone.
pub trait Source: Send {
    /// For each of the model's inputs; where batches differ, in the largest.
    fn shapes(&self) -> &[Vec<usize>];

    /// The samples in a whole batch.
    fn batch_size(&self) -> usize;

    /// The samples in an epoch, unless they are made up.
    fn samples(&self) -> Option<usize>;

    /// Refuses data that the model cannot take, such as a label that is no class.
    fn check(&self, model: &Model) -> Result<()>;

    /// From now on a batch, and [`Self::shapes`], hold only this share of the samples. It is an error if that cannot be.
    fn divide(&mut self, share: Share) -> Result<()>;

    /// Comes before the first batch.
    fn seek(&mut self, seed: u64, start: Start<'_>) -> Result<Position>;

    /// The next batch.
    fn next(&mut self) -> Result<Batch>;

    /// An earlier batch.
    fn fetch(&self, start: &[u64]) -> Result<Batch>;

    /// The error, said of the sample at fault.
    fn blame(&self, batch: &Batch, fault: Fault) -> Error;

    /// How many different samples could not be read.
    fn skipped(&self) -> usize;
}

/// The samples of a batch that fall to a share, of which every share must have one.
pub fn own_samples(share: Share, batch_size: usize) -> Result<Range<usize>> {
    if batch_size < share.count {
        let error = Error::invalid(format!("a batch of {batch_size} cannot be divided among {} ranks", share.count));
        return Err(error.with_help(format!(
            "the batch size is that of all ranks together: raise it ({}), or start fewer ranks",
            Term::BatchSize
        )));
    }
    Ok(share.of(batch_size))
}

/// A value that a model cannot take.
#[derive(Debug)]
pub struct Fault {
    /// Its position among the model's inputs.
    pub input: usize,
    /// Along the first axis.
    pub sample: usize,
    /// What is wrong with it.
    pub error: Error,
}

impl Fault {
    fn new(input: usize, tensor: &Tensor, at: usize, error: Error) -> Self {
        let samples = tensor.shape().first().copied().unwrap_or(1).max(1);
        Self { input, sample: at / (tensor.len() / samples).max(1), error }
    }

    /// The error, where the sample has no other name than its place in the batch.
    pub fn in_batch(self) -> Error {
        self.error.prefixed(format_args!("sample {} of the batch: ", self.sample))
    }
}

/// The first of `labels` that is no class.
pub fn bad_label(model: &Model, reading: &ClassInput, labels: &[f32]) -> Option<(usize, Error)> {
    let is_class = |label: f32| label >= 0.0 && (label as usize) < reading.classes && label as usize as f32 == label;
    let is_ignored = |label: f32| reading.ignored.is_some_and(|ignored| ignored as f32 == label);
    let at = labels.iter().position(|&label| !is_class(label) && !is_ignored(label))?;
    let (layer, label, classes) = (&model.layers[reading.layer.0], labels[at], reading.classes);
    let place = layer.origin.iter().filter(|origin| origin.line.is_some()).map(|origin| format!(" at {origin}"));
    let (place, last) = (place.collect::<String>(), classes.saturating_sub(1));
    let help = match label {
        _ if label == classes as f32 => "classes count from 0; if these do, the last layer needs more outputs",
        _ if label.fract() != 0.0 => "a class is a whole number; check that these are the labels",
        _ if label < 0.0 => "classes count from 0; to leave such samples out, have the loss ignore that label",
        _ => "the last layer needs an output for each class (in Caffe, `num_output`)",
    };
    let message = format!("the label is {label}, but {layer}{place} takes {classes} classes, from 0 to {last}");
    Some((at, Error::invalid(message).with_help(help)))
}

/// The first label of a batch that is no class.
pub fn label_fault(model: &Model, readings: &[ClassInput], tensors: &[Tensor]) -> Option<Fault> {
    readings.iter().find_map(|reading| {
        let tensor = &tensors[reading.input];
        let (at, error) = bad_label(model, reading, tensor.values().ok()?)?;
        Some(Fault::new(reading.input, tensor, at, error))
    })
}

/// The first NaN of a batch, unless that would take long to find. A ReLU can hide one from the loss.
pub fn nan_fault(model: &Model, tensors: &[Tensor]) -> Option<Fault> {
    value_fault(model, tensors, MAX_SEARCHED, f32::is_nan)
}

/// The first value of a batch that is not finite.
pub fn infinite_fault(model: &Model, tensors: &[Tensor]) -> Option<Fault> {
    value_fault(model, tensors, usize::MAX, |value| !value.is_finite())
}

fn value_fault(model: &Model, tensors: &[Tensor], most: usize, is_bad: impl Fn(f32) -> bool) -> Option<Fault> {
    tensors.iter().enumerate().filter(|(_, tensor)| tensor.len() <= most).find_map(|(input, tensor)| {
        let (id, values) = (model.inputs[input].tensor, tensor.values::<f32>().ok()?);
        // With no early exit, this loop runs on vectors.
        values.iter().fold(false, |found, &value| found | is_bad(value)).then_some(())?;
        let reader = model.layers.iter().find(|layer| layer.inputs.contains(&id))?;
        let (at, name) = (values.iter().position(|&value| is_bad(value))?, model.tensor_name(id));
        let error = Error::invalid(format!("the input `{name}` of {reader} holds {}", values[at]));
        Some(Fault::new(input, tensor, at, error.with_help("mend or remove that sample")))
    })
}
