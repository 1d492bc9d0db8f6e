//! Connectionist temporal classification: the loss and its gradient, from logits.

use serde::{Deserialize, Serialize};

use super::{Backward, Part, Parts, Recurrence, Sequence, real_frames};
use crate::{Error, Result, Value};

/// For each sample, minus the logarithm of the probability of its label, after a softmax over each frame. With `T`
/// frames, a batch of `B`, `C` classes and labels of `L` at the longest:
///
/// | Reads | | Writes | |
/// |---|---|---|---|
/// | `Logits` | `[T, B, C]` | `LogitGradient`, if it has one | `[T, B, C]`: of each sample's own loss |
/// | `Labels` | `[B, L]` | `Losses` | `[B]` |
/// | `Lengths`, `LabelLengths` | `[B]` | | |
///
/// What lies past a sample's lengths has no effect, and the gradient is 0 there. A logit of minus infinity is a
/// probability of 0. A label that no path spells has a loss of infinity, and a sample that [`Self::flaw`] refuses a
/// loss of NaN; both have a gradient of 0. NaN in a real frame makes the loss NaN, and that sample's gradient anything.
/// No gradient passes through the gradient.
///
/// With `takes_logarithms` there is no softmax, as in PyTorch: `Logits` are log probabilities, whether or not they sum
/// to 1, and the gradient still has their exponentials where it would have the softmax. Only NaN or infinity in the
/// blank or a class of the label makes the loss NaN. It reads no frame past a length, and has more operands:
///
/// | `RowSteps` | `[2]` | see [`Self::row`] |
/// |---|---|---|
/// | `Factors`, if it has a gradient | `[B]` | what each sample's gradient is multiplied by |
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Ctc {
    pub frames: usize,
    pub batch: usize,
    pub classes: usize,
    pub longest: usize,
    pub blank: usize,
    pub has_gradient: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub takes_logarithms: bool,
}

/// The results of a [`Ctc`], in its shapes.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct CtcResults<'g> {
    pub losses: Value<'g>,
    pub gradient: Option<Value<'g>>,
}

impl Ctc {
    /// The sizes of these operands.
    pub fn of(logits: Value<'_>, labels: Value<'_>, blank: usize, has_gradient: bool) -> Result<Self> {
        let ([frames, batch, classes], [_, longest]) = (logits.extents()?, labels.extents()?);
        Ok(Self { frames, batch, classes, longest, blank, has_gradient, takes_logarithms: false })
    }

    /// Adds it, over the logits, the labels, the lengths and the labels' lengths.
    pub fn apply(self, operands: [Value<'_>; 4]) -> Result<CtcResults<'_>> {
        let sequence = Sequence::Ctc(self);
        let walk = sequence.push(operands[0].graph(), |part| Ok(operands[sequence.position(part).unwrap_or(0)]))?;
        let gradient = self.has_gradient.then(|| walk.result(Part::LogitGradient)).transpose()?;
        Ok(CtcResults { losses: walk.result(Part::Losses)?, gradient })
    }

    pub(super) fn operands(&self) -> Parts {
        let mut operands = vec![
            (Part::Logits, vec![self.frames, self.batch, self.classes]),
            (Part::Labels, vec![self.batch, self.longest]),
            (Part::Lengths, vec![self.batch]),
            (Part::LabelLengths, vec![self.batch]),
        ];
        operands.extend(self.takes_logarithms.then(|| (Part::RowSteps, vec![2])));
        operands.extend((self.takes_logarithms && self.has_gradient).then(|| (Part::Factors, vec![self.batch])));
        operands
    }

    /// Which row of the logits holds a frame of a sample. `steps` are the `RowSteps`, if it has them: the rows from
    /// one frame to the next, and from one sample to the next.
    pub fn row(&self, steps: Option<[f32; 2]>, frame: usize, sample: usize) -> usize {
        let Some([across_frames, across_samples]) = steps.map(|steps| steps.map(|step| step as u32)) else {
            return frame * self.batch + sample;
        };
        let row = across_frames.wrapping_mul(frame as u32).wrapping_add(across_samples.wrapping_mul(sample as u32));
        (row as usize).min(self.frames * self.batch - 1)
    }

    pub(super) fn results(&self) -> Parts {
        let gradient = self.has_gradient.then(|| (Part::LogitGradient, vec![self.frames, self.batch, self.classes]));
        gradient.into_iter().chain([(Part::Losses, vec![self.batch])]).collect()
    }

    pub(super) fn gradients<'g>(self, node: &Backward<'_, 'g>) -> Result<Vec<(Part, Value<'g>)>> {
        let slopes = node.kept(Sequence::Ctc(Self { has_gradient: true, ..self }))?.result(Part::LogitGradient)?;
        let factors = node.gradient.result(Part::Losses)?.reshape(&[1, self.batch, 1])?;
        Ok(vec![(Part::Logits, slopes.mul(factors)?)])
    }

    /// What is wrong with one sample: a length beyond the tensor, a label's length that is no whole number up to
    /// `longest`, or an entry within it that is the blank or no class.
    pub fn flaw(&self, row: &[f32], length: f32, label_length: f32) -> Option<Error> {
        let is_index = |value: f32, count: usize| value >= 0.0 && value.fract() == 0.0 && (value as usize) < count;
        if let Some((_, error)) = Recurrence::bad_length(&[length], self.frames) {
            return Some(error);
        }
        if !is_index(label_length, self.longest + 1) {
            let room = self.longest;
            return Some(Error::invalid(format!(
                "its label's length is {label_length}, but a row of labels holds {room}"
            )));
        }
        let (blank, classes) = (self.blank, self.classes);
        let label = &row[..label_length as usize];
        // With no branch and no conversion, this is vectorised. Adding 2^23 rounds a smaller float to a whole number.
        let is_plainly_good = |class: f32| {
            let is_whole = (class + 8_388_608.0) - 8_388_608.0 == class;
            is_whole & (class >= 0.0) & (class < classes as f32) & (class != blank as f32)
        };
        if label.iter().fold(true, |all, &class| all & is_plainly_good(class)) {
            return None;
        }
        let is_bad = |&(_, &class): &(usize, &f32)| !is_index(class, classes) || class as usize == blank;
        let (at, &class) = label.iter().enumerate().find(is_bad)?;
        if is_index(class, classes) {
            return Some(Error::invalid(format!("entry {at} of its label is {class}, which is the blank")).with_help(
                "a label holds only the other classes; shift them, or name another blank. If this is padding, pad \
                 with -1 or give the labels' lengths",
            ));
        }
        let error =
            Error::invalid(format!("entry {at} of its label is {class}, but the classes are 0 to {}", classes - 1));
        Some(if class < 0.0 { error.with_help("padding may only follow a label's last entry") } else { error })
    }

    /// Why no path can spell the label of a sample that has no [`Self::flaw`], if none can.
    pub fn shortfall(&self, row: &[f32], length: f32, label_length: f32) -> Option<Error> {
        let (label, frames) = (&row[..label_length as usize], real_frames(length, self.frames));
        let needed = label.len() + label.windows(2).filter(|pair| pair[0] == pair[1]).count();
        (needed > frames).then(|| {
            Error::invalid(format!("its label needs {needed} frames, but it has {frames}, so its loss is infinite"))
                .with_help(
                    "each entry takes a frame, and a repeat one more; leave the sample out, or use a smaller stride",
                )
        })
    }
}
