//! What each output of CTC may be.
//!
//! The classes that a label does not use matter only through their sum. So the reference gets each sample with those
//! merged into one, however large the alphabet is, and their gradient is their softmax.

use sextant_graph::primitive::Primitive;
use sextant_graph::sequence::{Ctc, Sequence, real_frames};
use sextant_graph::{Result, Tensor, limits};

use super::Visit;
use super::near::FLUSHED;
use crate::check::bounds::{Bound, ROUNDING};
use crate::check::results::evaluate;

/// One frame's softmax.
struct Softmax {
    top: f32,
    /// Of the exponentials, less `top`.
    total: f64,
    /// The roundings in any probability: of a sum that is made in runs, of a logit as large as `top`, and of the
    /// functions.
    roundings: f64,
}

/// A sample that has no flaw.
struct Sample<'a> {
    sizes: Ctc,
    /// The logits of each real frame.
    rows: Vec<&'a [f32]>,
    label: &'a [f32],
    /// The blank and the label's classes, in ascending order.
    used: Vec<usize>,
    /// Of its gradient.
    factor: f64,
}

impl Sample<'_> {
    /// Each frame's softmax, its exponentials if the gradient needs them, and its logits with the unused classes
    /// merged into a last one. None if a frame has no softmax.
    fn merged(&self, exponentials: &mut Vec<f32>) -> Result<Option<(Vec<Softmax>, Vec<f32>)>> {
        let Ctc { classes, takes_logarithms, .. } = self.sizes;
        let mut softmaxes = limits::reserved(self.rows.len())?;
        let mut logits = limits::reserved(self.rows.len() * (self.used.len() + 1))?;
        exponentials.clear();
        for row in &self.rows {
            let top = row.iter().fold(f32::NEG_INFINITY, |top, &logit| if logit > top { logit } else { top });
            let top = if takes_logarithms { top.clamp(-80.0, 80.0) } else { top };
            let start = if self.sizes.has_gradient { exponentials.len() } else { 0 };
            exponentials.truncate(start);
            exponentials.extend(row.iter().map(|logit| (logit - top).exp()));
            let terms = &mut exponentials[start..];
            let used: f64 = self.used.iter().map(|&class| f64::from(std::mem::take(&mut terms[class]))).sum();
            let others: f64 = terms.iter().map(|&term| f64::from(term)).sum();
            let total = if takes_logarithms { f64::from(-top).exp() } else { used + others };
            if !(used + total).is_finite() {
                return Ok(None);
            }
            logits.extend(self.used.iter().map(|&class| row[class]).chain([(f64::from(top) + others.ln()) as f32]));
            let roundings = classes.min(530 + classes / 256) as f64 + 4.0 * f64::from(top.abs()) + 16.0;
            softmaxes.push(Softmax { top, total, roundings });
        }
        Ok(Some((softmaxes, logits)))
    }

    /// The reference's gradient of the merged logits, if one is wanted, and then the loss.
    fn reference(&self, logits: Vec<f32>) -> Result<Tensor> {
        let renamed = |class: usize| self.used.partition_point(|&other| other < class);
        let (frames, classes, longest) = (self.rows.len(), self.used.len() + 1, self.label.len() + 1);
        let sizes = Ctc { frames, batch: 1, classes, longest, blank: renamed(self.sizes.blank), ..self.sizes };
        let label = self.label.iter().map(|&class| renamed(class as usize) as f32).chain([0.0]).collect();
        let mut operands = vec![
            Tensor::new(&[frames, 1, classes], logits)?,
            Tensor::new(&[1, longest], label)?,
            Tensor::new(&[1], vec![frames as f32])?,
            Tensor::new(&[1], vec![self.label.len() as f32])?,
            Tensor::new(&[2], vec![1f32; 2])?,
            Tensor::new(&[1], vec![1f32])?,
        ];
        operands.truncate(Sequence::Ctc(sizes).operands().len());
        evaluate(Primitive::Sequence(Sequence::Ctc(sizes)), &operands, &[Sequence::Ctc(sizes).checked_len()?])
    }

    /// The bound of the loss. `visit` is shown the gradient of each real frame, by the frame and the class.
    fn bounds(
        &self,
        growth: f64,
        exponentials: &mut Vec<f32>,
        mut visit: impl FnMut(usize, usize, Bound),
    ) -> Result<Bound> {
        let Ctc { classes, has_gradient, .. } = self.sizes;
        let frames = if has_gradient { self.rows.len() } else { 0 };
        let mut all = |bound| (0..frames).for_each(|frame| (0..classes).for_each(|class| visit(frame, class, bound)));
        if self.rows.is_empty() {
            return Ok(Bound::of(if self.label.is_empty() { 0.0 } else { f32::INFINITY }));
        }
        let Some((softmaxes, logits)) = self.merged(exponentials)? else {
            all(Bound::ANYTHING);
            let has_nan = self.rows.iter().any(|row| row.iter().any(|logit| logit.is_nan()));
            return Ok(if has_nan { Bound::of(f32::NAN) } else { Bound::ANYTHING });
        };
        let results = self.reference(logits)?;
        let results = results.values::<f32>()?;
        let loss = f64::from(results[results.len() - 1]);
        if !loss.is_finite() {
            all(Bound::of(0.0));
            return Ok(Bound::new(loss, 0.0));
        }

        let mut visit = |frame, class, value: f64, error: f64| {
            let bound = Bound { value: value * self.factor, error: error * self.factor.abs() + FLUSHED };
            visit(frame, class, if value.is_nan() { Bound::of(f32::NAN) } else { bound })
        };
        let drift = growth * lattice_error(loss, &softmaxes);
        for (frame, Softmax { top, total, roundings }) in softmaxes.iter().enumerate().take(frames) {
            let (terms, scale) = (&exponentials[frame * classes..][..classes], total.recip());
            let merged = &results[frame * (self.used.len() + 1)..];
            let (mut next, mut used) = (0, self.used.iter().copied().zip(merged));
            while next < classes {
                let (end, gradient) = used.next().map_or((classes, None), |(class, &value)| (class, Some(value)));
                for (class, &term) in (next..).zip(&terms[next..end]) {
                    let (value, below) = (f64::from(term) * scale, (top - self.rows[frame][class]).min(128.0));
                    let error = growth * ROUNDING * (roundings + 3.0 * f64::from(below)) * value;
                    visit(frame, class, value, error);
                }
                // A share of the paths is at most 1, and a kernel may take the blank's as what the others leave.
                if let Some(value) = gradient.map(f64::from) {
                    visit(frame, end, value, drift.exp_m1() + growth * ROUNDING * roundings * value.max(1.0));
                }
                next = end + 1;
            }
        }
        // An error that a whole frame shares cancels in the gradient, but not here.
        let shared: f64 = softmaxes.iter().map(|softmax| softmax.roundings).sum();
        Ok(Bound::new(loss, drift + growth * ROUNDING * shared))
    }
}

/// How far the logarithm of a sum over paths may be off. Those that matter are no larger than the loss, and each frame
/// rounds them a few times, as a random walk. The errors of fast logarithms may all have one sign.
fn lattice_error(loss: f64, softmaxes: &[Softmax]) -> f64 {
    let (frames, top) = (softmaxes.len() as f64, softmaxes.iter().map(|one| one.top.abs()).fold(0.0, f32::max));
    ROUNDING * ((8.0 + 2.0 * frames.sqrt()) * (loss.abs() + 16.0 + 4.0 * f64::from(top)) + 8.0 * frames)
}

/// See [`super::outputs`].
pub fn outputs(sizes: Ctc, memory: &[Vec<f32>], growth: f64, mut visit: impl Visit) -> Result<()> {
    let Ctc { frames, batch, classes, longest, blank, has_gradient, .. } = sizes;
    let (logits, labels, lengths, label_lengths) = (&memory[0], &memory[1], &memory[2], &memory[3]);
    let gradient_frames = if has_gradient { frames } else { 0 };
    let mut exponentials = limits::reserved(gradient_frames.max(1) * classes)?;
    for (index, row) in labels.chunks(longest).enumerate() {
        let start = |frame: usize| (frame * batch + index) * classes;
        let (loss, len) = if sizes.flaw(row, lengths[index], label_lengths[index]).is_some() {
            (Bound::of(f32::NAN), 0)
        } else {
            let (label, len) = (&row[..label_lengths[index] as usize], real_frames(lengths[index], frames));
            let mut used: Vec<usize> = label.iter().map(|&class| class as usize).chain([blank]).collect();
            used.sort_unstable();
            used.dedup();
            let steps = memory.get(4).map(|steps| [steps[0], steps[1]]);
            let rows = (0..len).map(|frame| &logits[sizes.row(steps, frame, index) * classes..][..classes]).collect();
            let factor = memory.get(5).map_or(1.0, |factors| factors[index].into());
            let show = |frame, class, bound| _ = visit(start(frame) + class, bound);
            (Sample { sizes, rows, label, used, factor }.bounds(growth, &mut exponentials, show)?, len)
        };
        for frame in len..gradient_frames {
            (start(frame)..start(frame) + classes).for_each(|at| _ = visit(at, Bound::of(0.0)));
        }
        visit(gradient_frames * batch * classes + index, loss);
    }
    Ok(())
}
