//! What each input of a model with a CTC loss is for, and running such a model on samples of any lengths.

use std::collections::BTreeMap;
use std::sync::Arc;

use sextant_graph::layers::{CtcLoss, Op};
use sextant_graph::sequence::real_frames;
use sextant_graph::{Error, Model, Result, Tensor, TensorId, limits, shape};

use super::size_class;
use crate::Infer;
use crate::measures::loss_weight;
use crate::product::inputs_of;

/// At inference, a batch has about this many frames in all, within `MOST_ROWS` samples.
const BATCH_FRAMES: usize = 2048;
const MOST_ROWS: usize = 32;

/// One sample's logits, a frame after another.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct Scores {
    pub values: Vec<f32>,
    pub classes: usize,
}

/// What an input is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Values,
    Lengths,
    Labels,
    LabelLengths,
}

/// A model, as its heaviest CTC loss sees it.
#[derive(Clone, Debug)]
pub struct Wiring {
    /// For each of the model's inputs.
    pub(super) roles: Vec<Role>,
    pub(super) loss: CtcLoss,
    pub(super) loss_weight: f32,
    logits: TensorId,
    /// The lengths of the logits.
    frames: Option<TensorId>,
}

impl Wiring {
    /// The labels and the lengths are the inputs behind those of the loss, and one more input holds the samples.
    pub fn of(model: &Model) -> Result<Self> {
        let losses = model.layers.iter().filter_map(|layer| match &layer.op {
            Op::CtcLoss(loss) if layer.inputs.len() >= 2 => Some((layer, loss)),
            _ => None,
        });
        let Some((layer, loss)) = losses.max_by(|a, b| loss_weight(a.0).total_cmp(&loss_weight(b.0))) else {
            let error = Error::invalid("samples with a text each need a model with a CTC loss, and this has none");
            return Err(error.with_help("add a `CtcLoss` of the logits, the labels and the lengths"));
        };
        let behind = |operand: usize, input: TensorId| {
            layer.inputs.get(operand).is_some_and(|&tensor| inputs_of(model, &[tensor]).contains(&input))
        };
        let role = |input: &sextant_graph::Input| match input.tensor {
            input if behind(1, input) => Role::Labels,
            input if behind(3, input) => Role::LabelLengths,
            _ if input.shape.as_ref().is_some_and(|shape| shape.iter().skip(1).any(|&extent| extent > 1)) => {
                Role::Values
            }
            input if behind(2, input) => Role::Lengths,
            _ => Role::Values,
        };
        let roles: Vec<Role> = model.inputs.iter().map(role).collect();
        let count = |role: Role| roles.iter().filter(|&&other| other == role).count();
        if count(Role::Values) != 1 || count(Role::Labels) != 1 || count(Role::Lengths) > 1 {
            let error = Error::invalid("it is not clear which of the model's inputs takes what").with_help(
                "have one for the samples, one for the labels, and one for the lengths that also reaches the loss",
            );
            return Err(layer.blame(error));
        }
        let (logits, frames) = (layer.inputs[0], layer.inputs.get(2).copied());
        Ok(Self { roles, loss: loss.clone(), loss_weight: loss_weight(layer), logits, frames })
    }

    /// The blank, among this many classes.
    pub fn blank(&self, classes: usize) -> usize {
        let blank = self.loss.blank;
        if blank < 0 { classes.saturating_add_signed(blank) } else { blank.unsigned_abs() }
    }

    /// The shape of each input, for a batch of samples of this shape with labels of this width.
    pub(super) fn shapes(&self, batch: usize, frame_shape: &[usize], frames: usize, width: usize) -> Vec<Vec<usize>> {
        let shape = |role: &Role| match role {
            Role::Values => [&[batch], frame_shape, &[frames]].concat(),
            Role::Labels => vec![batch, width],
            Role::Lengths | Role::LabelLengths => vec![batch],
        };
        self.roles.iter().map(shape).collect()
    }

    /// The logits' shape as frames, batch and classes.
    pub(super) fn extents(&self, shape: &[usize]) -> Result<[usize; 3]> {
        match *shape {
            [batch, frames, classes] if self.loss.batch_first => Ok([frames, batch, classes]),
            [frames, batch, classes] => Ok([frames, batch, classes]),
            _ => Err(Error::shape(format!("the logits must have three axes, but are {}", shape::text(shape)))),
        }
    }

    /// The number of classes that the model has for inputs of these shapes.
    pub(super) fn classes(&self, model: &Model, shapes: &[Vec<usize>]) -> Result<usize> {
        Ok(self.extents(&crate::measures::tensor_shapes(model, shapes)?[self.logits.0])?[2])
    }

    /// The logits of each sample. They run in batches of their own size class, whose shapes depend on that alone; a lone
    /// sample runs alone.
    pub fn scores(&self, infer: &mut Infer<'_>, model: &Arc<Model>, samples: &[Tensor]) -> Result<Vec<Scores>> {
        let mut classes: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for (index, sample) in samples.iter().enumerate() {
            classes.entry(size_class(frames_of(sample))).or_default().push(index);
        }
        let mut scores = vec![Scores::default(); samples.len()];
        for (&class, members) in classes.iter().rev() {
            let rows = if samples.len() == 1 { 1 } else { (BATCH_FRAMES / class).clamp(1, MOST_ROWS) };
            for members in members.chunks(rows) {
                let batch: Vec<&Tensor> = members.iter().map(|&index| &samples[index]).collect();
                let found = self.run(infer, model, &batch, rows, class)?;
                members.iter().zip(found).for_each(|(&index, found)| scores[index] = found);
            }
        }
        Ok(scores)
    }

    /// The rows that are left over repeat the first sample.
    fn run(
        &self,
        infer: &mut Infer<'_>,
        model: &Arc<Model>,
        samples: &[&Tensor],
        rows: usize,
        class: usize,
    ) -> Result<Vec<Scores>> {
        let frame_shape = samples[0].shape().split_last().map_or(&[][..], |(_, rest)| rest);
        let filled = (0..rows).map(|row| samples.get(row).unwrap_or(&samples[0]).values::<f32>());
        let (values, lengths) = padded(&filled.collect::<Result<Vec<_>>>()?, frame_shape, class)?;
        let given = model.inputs.iter().zip(&self.roles).filter_map(|(input, role)| match role {
            Role::Values => Some((input.tensor, values.clone())),
            Role::Lengths => Some((input.tensor, lengths.clone())),
            Role::Labels | Role::LabelLengths => None,
        });
        let given: Vec<_> = given.collect();
        let computed = self.frames.filter(|frames| given.iter().all(|(input, _)| input != frames));
        let outputs = infer(model, &given, &[&[self.logits], computed.as_slice()].concat())?;
        let lengths = self.frames.map(|_| outputs.get(1).unwrap_or(&lengths).values::<f32>()).transpose()?;

        let ([frames, batch, classes], logits) = (self.extents(outputs[0].shape())?, outputs[0].values::<f32>()?);
        if batch != rows || lengths.is_some_and(|lengths| lengths.len() != rows) {
            return Err(Error::shape(format!("a batch of {rows} gives logits of {}", shape::text(outputs[0].shape()))));
        }
        let scores = |row: usize| {
            let real = lengths.map_or(frames, |lengths| real_frames(lengths[row], frames));
            let mut values = limits::reserved(real * classes)?;
            for frame in 0..real {
                let at = if self.loss.batch_first { row * frames + frame } else { frame * rows + row };
                values.extend_from_slice(&logits[at * classes..][..classes]);
            }
            Ok(Scores { values, classes })
        };
        (0..samples.len()).map(scores).collect()
    }
}

fn frames_of(sample: &Tensor) -> usize {
    sample.shape().last().copied().unwrap_or(0)
}

/// The samples as one tensor with zeros up to `frames`, and their lengths.
pub(super) fn padded(samples: &[&[f32]], frame_shape: &[usize], frames: usize) -> Result<(Tensor, Tensor)> {
    let (shape, lines) = ([&[samples.len()], frame_shape, &[frames]].concat(), shape::len(frame_shape).max(1));
    let (mut values, mut lengths) = (limits::filled(shape::checked_len(&shape)?, 0f32)?, Vec::new());
    for (sample, room) in samples.iter().zip(values.chunks_mut(lines * frames)) {
        let length = sample.len() / lines;
        if length * lines != sample.len() || !(1..=frames).contains(&length) {
            let (found, frame) = (sample.len(), shape::text(frame_shape));
            return Err(Error::shape(format!("a sample of {found} values is not 1 to {frames} frames of {frame}")));
        }
        room.chunks_mut(frames).zip(sample.chunks(length)).for_each(|(to, from)| to[..length].copy_from_slice(from));
        lengths.push(length as f32);
    }
    Ok((Tensor::new(&shape, values)?, Tensor::new(&[samples.len()], lengths)?))
}
