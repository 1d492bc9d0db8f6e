//! The loss and its gradient, on any device.

use std::fmt;

use sextant_graph::sequence::Ctc;
use sextant_graph::{Error, limits, shape};

use crate::layers::CtcLoss;
use crate::{Builder, Device, Instance, Result, Tensor};

const INPUTS: [&str; 4] = ["logits", "labels", "lengths", "label_lengths"];

/// What [`loss`] gives.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Losses {
    /// For each sample, minus the logarithm of its label's probability. It is infinite if the label needs more frames
    /// than the sample has.
    pub losses: Vec<f32>,
    /// Of the sum of the losses, in the shape of the logits. It is 0 past a sample's length, and where its loss is
    /// infinite.
    pub gradient: Tensor,
}

/// The loss of each sample, and the gradient. For many batches, a [`Loss`] is faster.
///
/// `logits` is frames x batch x classes, and `labels` is batch x longest, of any type. What lies past a sample's entry
/// in `input_lengths` or in `label_lengths` has no effect. A label that is the blank or no class, and a length beyond
/// its tensor, are errors that name the sample.
pub fn loss(
    logits: &Tensor,
    labels: &Tensor,
    input_lengths: &[usize],
    label_lengths: &[usize],
    blank: usize,
    device: &Device,
) -> Result<Losses> {
    Loss::new(blank, device)?.run(logits, labels, input_lengths, label_lengths)
}

/// [`loss`] for batch after batch, from any number of threads. It keeps its plans, its kernels and its memory.
pub struct Loss {
    instance: Instance,
    blank: usize,
}

impl Loss {
    /// With this class as the blank. Nothing is built until the first run.
    pub fn new(blank: usize, device: &Device) -> Result<Self> {
        if blank >= limits::MAX_ELEMENTS {
            return Err(Error::invalid(format!("the blank is {blank}, but no tensor has that many classes")));
        }
        let mut net = Builder::new("ctc");
        let shapes: [&[usize]; 4] = [&[1, 1, blank + 1], &[1, 1], &[1], &[1]];
        let inputs: Vec<_> = INPUTS.iter().zip(shapes).map(|(name, shape)| net.input(name, shape)).collect();
        let layer = CtcLoss::new().blank(blank as isize).per_sample();
        let alone = net.add("alone", layer.clone(), &inputs);
        let [losses, gradient] = net.add_with_results("ctc", layer, &inputs);
        net.output("losses_alone", alone);
        net.output("losses", losses);
        net.output("gradient", gradient);
        Ok(Self { instance: net.build()?.on(device), blank })
    }

    /// As [`loss`].
    pub fn run(
        &self,
        logits: &Tensor,
        labels: &Tensor,
        input_lengths: &[usize],
        label_lengths: &[usize],
    ) -> Result<Losses> {
        let Some(inputs) = self.inputs(logits, labels, input_lengths, label_lengths)? else {
            return Ok(Losses { losses: Vec::new(), gradient: logits.to_f32()? });
        };
        let outputs = self.instance.run_for(&inputs, &["losses", "gradient"])?;
        let gradient = resized(&outputs["gradient"], 0, logits.shape()[0])?;
        Ok(Losses { losses: outputs["losses"].values()?.to_vec(), gradient })
    }

    /// As [`Self::run`] without the gradient, which is faster.
    pub fn losses(
        &self,
        logits: &Tensor,
        labels: &Tensor,
        input_lengths: &[usize],
        label_lengths: &[usize],
    ) -> Result<Vec<f32>> {
        let Some(inputs) = self.inputs(logits, labels, input_lengths, label_lengths)? else { return Ok(Vec::new()) };
        Ok(self.instance.run_for(&inputs, &["losses_alone"])?["losses_alone"].values()?.to_vec())
    }

    /// Checked and padded. An empty batch has none.
    fn inputs(
        &self,
        logits: &Tensor,
        labels: &Tensor,
        input_lengths: &[usize],
        label_lengths: &[usize],
    ) -> Result<Option<Vec<(&'static str, Tensor)>>> {
        let ctc = sizes(logits, labels, self.blank)?;
        let numbers = |name: &str, lengths: &[usize]| match lengths.len() {
            count if count == ctc.batch => Tensor::new(&[count], lengths.iter().map(|&it| it as f32).collect()),
            count => Err(Error::shape(format!("there are {count} {name} for a batch of {}", ctc.batch))),
        };
        let (labels, both) =
            (labels.to_f32()?, [numbers("lengths", input_lengths)?, numbers("label lengths", label_lengths)?]);
        let rows = labels.values::<f32>()?;
        for sample in 0..ctc.batch {
            let row = &rows[sample * ctc.longest..][..ctc.longest];
            if let Some(flaw) = ctc.flaw(row, input_lengths[sample] as f32, label_lengths[sample] as f32) {
                return Err(flaw.prefixed(format_args!("sample {sample} of the batch: ")));
            }
        }
        // A new shape costs the CPU less than a copy would, but a GPU compiles for each.
        let compiles = !matches!(self.instance.device().id(), "cpu" | "reference");
        let room = |extent: usize| if compiles { size_class(extent) } else { extent.max(1) };
        let padded = [resized(&logits.to_f32()?, 0, room(ctc.frames))?, resized(&labels, 1, room(ctc.longest))?];
        Ok((ctc.batch > 0).then(|| INPUTS.into_iter().zip(padded.into_iter().chain(both)).collect()))
    }
}

impl fmt::Debug for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Loss(blank {} on {})", self.blank, self.instance.device().id())
    }
}

fn sizes(logits: &Tensor, labels: &Tensor, blank: usize) -> Result<Ctc, Error> {
    let [frames, batch, classes] = super::paths::batch_extents(logits)?;
    if blank >= classes {
        return Err(Error::invalid(format!("the blank is {blank}, but there are only {classes} classes")));
    }
    match *labels.shape() {
        [rows, longest] if rows == batch => {
            Ok(Ctc { frames, batch, classes, longest, blank, has_gradient: true, takes_logarithms: false })
        }
        _ => {
            let [logits, labels] = [logits, labels].map(|tensor| shape::text(tensor.shape()));
            Err(Error::shape(format!("the labels are {labels}, but logits of {logits} need a row for each of {batch}"))
                .with_help("the logits are frames x batch x classes, and the labels batch x longest"))
        }
    }
}

/// The least of 16, 24, 32, 48, 64 and so on that is at least `extent`.
pub(super) fn size_class(extent: usize) -> usize {
    let step = extent.max(16).next_power_of_two() / 4;
    extent.max(16).next_multiple_of(step)
}

/// Cut along an axis, or padded with zeros.
fn resized(tensor: &Tensor, axis: usize, extent: usize) -> Result<Tensor, Error> {
    let mut extents = tensor.shape().to_vec();
    let (old, inner) = (std::mem::replace(&mut extents[axis], extent), shape::len(&extents[axis + 1..]));
    if old == extent {
        return Ok(tensor.clone());
    }
    let (given, mut values) = (tensor.values::<f32>()?, limits::reserved(shape::checked_len(&extents)?)?);
    for outer in 0..shape::len(&extents[..axis]) {
        values.extend_from_slice(&given[outer * old * inner..][..old.min(extent) * inner]);
        values.resize((outer + 1) * extent * inner, 0f32);
    }
    Tensor::new(&extents, values)
}
