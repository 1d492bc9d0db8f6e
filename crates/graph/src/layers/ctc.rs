//! The CTC loss as a layer.

use serde::{Deserialize, Serialize};

use super::padding::per_sample;
use super::recurrent::leading_axes;
use crate::sequence::Ctc;
use crate::{Condition, Error, Lower, Lowering, Result, Value, shape};

/// What a [`CtcLoss`] makes of its samples' losses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CtcTotal {
    /// One for each sample.
    Each,
    /// Their sum.
    Sum,
    /// Their mean.
    Mean,
    /// The mean, after each is divided by its label's length, or by 1 if that is empty: PyTorch's `mean`.
    MeanByLabel,
}

/// See [`Ctc`].
///
/// Inputs: logits of `[frames, batch, classes]`; labels of `[batch, longest]`; optionally a length for each sample; and
/// after that, optionally, one for each label. Without those, a row of labels is padded with negative numbers.
/// Outputs: the loss; and if a second is named, the gradient of each sample's own loss, shaped like the logits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CtcLoss {
    /// The class that stands for no entry. A negative one counts from the end.
    pub blank: isize,
    /// Whether the logits have the batch before the frames.
    pub batch_first: bool,
    /// What is made of the samples' losses.
    pub total: CtcTotal,
    /// Whether a label that no path spells counts as 0. Otherwise it counts as infinity, and stops training.
    pub zero_infinity: bool,
}

impl Default for CtcLoss {
    /// As PyTorch's.
    fn default() -> Self {
        Self { blank: 0, batch_first: false, total: CtcTotal::MeanByLabel, zero_infinity: false }
    }
}

impl Lower for CtcLoss {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let (graph, count) = (layer.graph, layer.inputs.len());
        if !(2..=4).contains(&count) {
            return Err(Error::invalid(format!(
                "it takes logits and labels, then optionally the lengths of each, but has {count} inputs"
            )));
        }
        let ((order, axes), extents) = (leading_axes(self.batch_first), layer.inputs[0].shape());
        if extents.len() != 3 || extents.contains(&0) {
            let (name, found) = (layer.input_name(0), shape::text(&extents));
            return Err(Error::shape(format!("it takes {axes} x classes, none of them 0, but `{name}` is {found}")));
        }
        let (logits, mut labels) = (layer.inputs[0].permute(&order)?, layer.inputs[1].detach()?);
        let [frames, batch, classes] = logits.extents()?;
        match labels.shape()[..] {
            [rows, 0] if rows == batch => labels = graph.full(&[batch, 1], -1.0)?,
            [rows, _] if rows == batch => {}
            _ => {
                let (name, found) = (layer.input_name(1), shape::text(&labels.shape()));
                return Err(Error::shape(format!(
                    "it needs a row of labels for each of {batch} samples, but `{name}` is {found}; it takes the \
                     logits as {axes} x classes"
                )));
            }
        }
        let lengths = if count > 2 { per_sample(layer, 2, batch)? } else { graph.full(&[batch], frames as f32)? };
        let label_lengths = match count {
            4 => per_sample(layer, 3, batch)?,
            // A negative entry before the last class falls within this count, and is then refused as no class.
            _ => graph.full(&[], 0.0)?.greater(labels)?.select(0.0, 1.0)?.sum(&[1])?.reshape(&[batch])?,
        };
        let blank =
            if self.blank < 0 { classes.checked_add_signed(self.blank) } else { Some(self.blank.unsigned_abs()) };
        let beyond = || Error::invalid(format!("the blank is {}, but there are only {classes} classes", self.blank));
        let names_gradient = layer.output_count() > 1;
        let ctc = Ctc::of(logits, labels, blank.ok_or_else(beyond)?, names_gradient || layer.is_training())?;
        let results = ctc.apply([logits, labels, lengths, label_lengths])?;
        let must_fit = layer.is_training() && !self.zero_infinity;
        layer.demand(Condition::Labels { ctc, must_fit }, &[labels, lengths, label_lengths]);

        let mut losses = results.losses;
        if self.zero_infinity {
            losses = losses.equal(f32::INFINITY)?.select(0.0, losses)?;
        }
        let loss = match self.total {
            CtcTotal::Each => losses,
            CtcTotal::Sum => losses.sum(&[0])?.reshape(&[])?,
            CtcTotal::Mean => losses.mean(&[0])?.reshape(&[])?,
            CtcTotal::MeanByLabel => losses.div(label_lengths.maximum(1.0)?)?.mean(&[0])?.reshape(&[])?,
        };
        let gradient = results.gradient.filter(|_| names_gradient).map(|gradient| gradient.detach()?.permute(&order));
        std::iter::once(Ok(loss)).chain(gradient).collect()
    }
}
