//! The loss as PyTorch defines it, from log probabilities that stay in a caller's memory.
//!
//! The way forward gives only the loss. The way back walks again, and writes the gradient once, with its factors.

#![allow(missing_docs, reason = "what has none is named as in PyTorch")]

use std::sync::{Arc, Mutex, PoisonError};

use sextant_graph::sequence::{Ctc, Part, Sequence};
use sextant_graph::{Error, Graph, Result, limits, shape};
use sextant_plan::{ALIGNMENT, Lent, Stream};
use sextant_runtime::{Guest, Source};

use super::loss::size_class;
use crate::{Device, Tensor};

/// The most sets of kernels that stay loaded.
const MAX_KEPT: usize = 256;

/// What is made of the samples' losses, as in PyTorch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    None,
    Sum,
    /// After each is divided by its label's length, or by 1 if that is empty.
    Mean,
}

/// The labels of a batch.
pub enum Labels {
    /// A row for each sample, or all of them end to end.
    Given(Tensor),
    /// Rows of this width, which the caller copies to [`LentBatch::labels`]. One that is no class makes its loss NaN.
    OnDevice { rows: usize, width: usize },
}

/// One call of the loss.
pub struct LentRequest {
    /// Frames, batch and classes.
    pub extents: [usize; 3],
    /// Whether the memory has the batch before the frames.
    pub is_batch_first: bool,
    pub labels: Labels,
    pub lengths: Vec<i64>,
    pub label_lengths: Vec<i64>,
    pub blank: usize,
    pub reduction: Reduction,
    pub zero_infinity: bool,
    pub needs_gradient: bool,
}

/// All that a program depends on.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Key {
    ctc: Ctc,
    is_summed: bool,
    zero_infinity: bool,
}

/// The kernels of one device, for batch after batch.
pub struct LentLoss {
    device: Device,
    /// The one used last comes last.
    guests: Mutex<Vec<(Key, Arc<Guest>)>>,
}

/// A batch that is checked, with its kernels.
pub struct LentBatch {
    ctc: Ctc,
    /// The start of the working memory: see [`Table`].
    table: Vec<f32>,
    forward: Arc<Guest>,
    backward: Option<Arc<Guest>>,
}

/// The small operands, in the order that they lie in the working memory.
#[derive(Clone, Copy)]
enum Table {
    Lengths,
    LabelLengths,
    /// Of each sample in the result.
    Weights,
    RowSteps,
    Labels,
}

impl Table {
    fn start(self, ctc: Ctc) -> usize {
        self as usize * ctc.batch.next_multiple_of(ALIGNMENT)
    }

    fn end(ctc: Ctc) -> usize {
        (Self::Labels.start(ctc) + ctc.batch * ctc.longest).next_multiple_of(ALIGNMENT)
    }
}

impl LentLoss {
    pub fn new(device: &Device) -> Self {
        Self { device: device.clone(), guests: Mutex::default() }
    }

    /// The first batch of each class of sizes builds and checks its kernels.
    pub fn prepare(&self, request: &LentRequest) -> Result<LentBatch> {
        let LentRequest { extents: [frames, batch, classes], blank, zero_infinity, .. } = *request;
        let longest = request.longest()?;
        // A GPU compiles for each size, and no kernel reads the frames that are added.
        let (frames, longest) = match self.device.id() {
            "cpu" => (frames, longest.max(1)),
            _ => {
                (frames.next_multiple_of((frames.next_power_of_two() / 8).max(32)), size_class(longest.max(31) + 1) - 1)
            }
        };
        let ctc = Ctc { frames, batch, classes, longest, blank, has_gradient: false, takes_logarithms: true };
        Sequence::Ctc(ctc).checked_len()?;
        let (table, is_summed) = (request.table(ctc)?, request.reduction != Reduction::None);
        let backward = Key { ctc: Ctc { has_gradient: true, ..ctc }, is_summed, zero_infinity: false };
        let backward = request.needs_gradient.then(|| self.guest(backward)).transpose()?;
        Ok(LentBatch { ctc, table, forward: self.guest(Key { ctc, is_summed, zero_infinity })?, backward })
    }

    fn guest(&self, key: Key) -> Result<Arc<Guest>> {
        let mut all = self.guests.lock().unwrap_or_else(PoisonError::into_inner);
        let entry = match all.iter().rposition(|(known, _)| *known == key) {
            Some(index) => all.remove(index),
            None => (key, Arc::new(key.build(&self.device)?)),
        };
        if all.len() == MAX_KEPT {
            all.remove(0);
        }
        all.push(entry.clone());
        Ok(entry.1)
    }
}

impl Key {
    fn build(self, device: &Device) -> Result<Guest> {
        let (graph, ctc @ Ctc { batch, .. }) = (Graph::default(), self.ctc);
        let mut sources = Vec::new();
        let mut input = |source: Source, shape: &[usize]| {
            sources.push(source);
            graph.input(shape)
        };
        let kept = |table: Table| Source::Kept(table.start(ctc));
        let weights = input(kept(Table::Weights), &[batch])?;
        let mut operands = vec![
            input(Source::Own(0), &[ctc.frames, batch, ctc.classes])?,
            input(kept(Table::Labels), &[batch, ctc.longest])?,
            input(kept(Table::Lengths), &[batch])?,
            input(kept(Table::LabelLengths), &[batch])?,
            input(kept(Table::RowSteps), &[2])?,
        ];
        if ctc.has_gradient {
            operands.push(weights.mul(input(Source::Own(1), &[if self.is_summed { 1 } else { batch }])?)?);
        }
        let sequence = Sequence::Ctc(ctc);
        let operand = |part: Part| Ok(operands[sequence.position(part).unwrap_or(0)]);
        let mut result = sequence.push(&graph, operand)?.vector();
        if self.zero_infinity {
            result = result.equal(f32::INFINITY)?.select(0.0, result)?;
        }
        if self.is_summed && !ctc.has_gradient {
            result = result.mul(weights)?.sum(&[0])?;
        }
        Guest::new(&device.0, &graph.program(&[result]), &sources)
    }
}

impl LentRequest {
    /// The length of the longest label, once the sizes and the lengths are checked.
    fn longest(&self) -> Result<usize> {
        let [frames, batch, _] = self.extents;
        if self.extents.contains(&0) {
            return Err(Error::shape(format!("the log probabilities are empty ({})", shape::text(&self.extents))));
        }
        let extents = match &self.labels {
            Labels::Given(labels) => labels.shape(),
            Labels::OnDevice { rows, width } => &[*rows, *width],
        };
        let room = match *extents {
            [rows, width] if rows == batch => width,
            [all] => all,
            _ => {
                let found = shape::text(extents);
                return Err(Error::shape(format!("the targets are {found}, but the batch is of {batch}"))
                    .with_help("give a row for each sample, or all the labels end to end"));
            }
        };
        for (name, lengths, most) in [("input", &self.lengths, frames), ("target", &self.label_lengths, room)] {
            if lengths.len() != batch {
                return Err(Error::shape(format!("there are {} {name} lengths for a batch of {batch}", lengths.len())));
            }
            if let Some(sample) = lengths.iter().position(|length| !(0..=most as i64).contains(length)) {
                let fault = format!("its {name} length is {}, but must be from 0 to {most}", lengths[sample]);
                return Err(Error::invalid(format!("sample {sample} of the batch: {fault}")));
            }
        }
        let sum: i64 = self.label_lengths.iter().sum();
        if extents.len() == 1 && sum != room as i64 {
            return Err(Error::shape(format!("there are {room} targets, but their lengths add up to {sum}")));
        }
        Ok(self.label_lengths.iter().max().map_or(0, |&longest| longest as usize))
    }

    /// Without the labels, if they are on the device.
    fn table(&self, ctc: Ctc) -> Result<Vec<f32>> {
        let given = if let Labels::Given(labels) = &self.labels { Some(labels.to_f32()?) } else { None };
        let mut table = limits::filled(if given.is_some() { Table::end(ctc) } else { Table::Labels.start(ctc) }, 0.0)?;
        let steps = if self.is_batch_first { [1, self.extents[0]] } else { [ctc.batch, 1] };
        table[Table::RowSteps.start(ctc)..][..2].copy_from_slice(&steps.map(|step| step as f32));
        let mut end = 0;
        for (sample, (&length, &entries)) in self.lengths.iter().zip(&self.label_lengths).enumerate() {
            let mean = 1.0 / (ctc.batch as f32 * entries.max(1) as f32);
            table[Table::Lengths.start(ctc) + sample] = length as f32;
            table[Table::LabelLengths.start(ctc) + sample] = entries as f32;
            table[Table::Weights.start(ctc) + sample] = if self.reduction == Reduction::Mean { mean } else { 1.0 };
            let Some(labels) = &given else { continue };
            let start = labels.shape().get(1).map_or(end, |width| sample * width);
            end = start + entries as usize;
            let label = &labels.values::<f32>()?[start..end];
            if let Some(flaw) = ctc.flaw(label, length as f32, entries as f32) {
                return Err(flaw.prefixed(format_args!("sample {sample} of the batch: ")));
            }
            table[Table::Labels.start(ctc) + sample * ctc.longest..][..label.len()].copy_from_slice(label);
        }
        Ok(table)
    }
}

impl LentBatch {
    /// The floats of working memory. It must stay as it is from the way forward to the way back.
    pub fn work_len(&self) -> usize {
        Table::end(self.ctc)
            + self.backward.iter().chain([&self.forward]).map(|guest| guest.work_len()).max().unwrap_or(0)
    }

    /// Where the rows of labels start in the working memory, and the floats from one to the next.
    pub fn labels(&self) -> (usize, usize) {
        (Table::Labels.start(self.ctc), self.ctc.longest)
    }

    /// The floats that the way back writes. They start with the gradient, as frames x batch x classes.
    pub fn gradient_len(&self) -> usize {
        (self.ctc.frames * self.ctc.classes + 1) * self.ctc.batch
    }

    /// Starts to write the loss, or one for each sample.
    pub fn forward(&self, logarithms: Lent, work: Lent, loss: Lent, stream: Stream) -> Result<()> {
        self.forward.start(work, Table::end(self.ctc), &self.table, &[logarithms], loss, stream)
    }

    /// Starts to write the gradient. `upstream` is the gradient with respect to what [`Self::forward`] wrote.
    pub fn backward(&self, logarithms: Lent, work: Lent, upstream: Lent, gradient: Lent, stream: Stream) -> Result<()> {
        let backward = self.backward.as_ref().ok_or_else(|| Error::invalid("no gradient was asked for"))?;
        backward.start(work, Table::end(self.ctc), &[], &[logarithms, upstream], gradient, stream)
    }
}
