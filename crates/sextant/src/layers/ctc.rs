//! The CTC loss.

use sextant_graph::layers::{self as graph, CtcTotal};

use super::Layer;
use super::sealed::IntoOp;

/// Connectionist temporal classification, as PyTorch's `CTCLoss` after a `log_softmax`: the mean over the batch of each
/// sample's loss, divided by the length of its label.
///
/// | Input | Shape |
/// |---|---|
/// | the logits, before any softmax | frames x batch x classes |
/// | the labels | batch x longest |
/// | optionally, the frames of each sample | batch |
/// | after those, optionally, the length of each label. Without it, a row of labels is padded with -1 | batch |
///
/// [`Builder::add_with_results`](crate::Builder::add_with_results) also gives `NAME.gradient`: that of each sample's
/// own loss, in the shape of the logits. [`crate::ctc`] has the same as a function, and decodes.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct CtcLoss(graph::CtcLoss);

impl Layer for CtcLoss {}

impl IntoOp for CtcLoss {
    fn into_op(self, _: usize) -> graph::Op {
        self.0.into()
    }

    fn further_results(&self) -> &'static [&'static str] {
        &["gradient"]
    }
}

impl CtcLoss {
    /// With class 0 as the blank.
    pub fn new() -> Self {
        Self::default()
    }

    /// With this class as the blank. -1 is the last.
    pub fn blank(self, blank: isize) -> Self {
        Self(graph::CtcLoss { blank, ..self.0 })
    }

    /// For logits with the batch before the frames.
    pub fn batch_first(self) -> Self {
        Self(graph::CtcLoss { batch_first: true, ..self.0 })
    }

    /// With a label that is too long for its frames counting as 0. Otherwise its loss is infinite, and training stops
    /// with an error that names the sample.
    pub fn zero_infinity(self) -> Self {
        Self(graph::CtcLoss { zero_infinity: true, ..self.0 })
    }

    /// Giving the sum of the samples' losses.
    pub fn sum(self) -> Self {
        Self(graph::CtcLoss { total: CtcTotal::Sum, ..self.0 })
    }

    /// Giving the mean of the samples' losses, whatever the lengths of their labels.
    pub fn batch_mean(self) -> Self {
        Self(graph::CtcLoss { total: CtcTotal::Mean, ..self.0 })
    }

    /// Giving each sample's loss.
    pub fn per_sample(self) -> Self {
        Self(graph::CtcLoss { total: CtcTotal::Each, ..self.0 })
    }
}
