//! Losses and accuracy. Each gives one number, for `Builder::loss` or `Builder::metric`.

use sextant_graph::layers as graph;

use super::sealed::IntoOp;
use super::{Layer, layer};
use crate::Tensor;

layer! {
    /// Softmax cross-entropy of `[scores, labels]`, as PyTorch's `CrossEntropyLoss`. The labels are class indices, or
    /// probabilities if they have the scores' own shape.
    CrossEntropyLoss(CrossEntropyLoss) = graph::CrossEntropyLoss { axis: 1, ignore_label: None, class_weights: None }
}

layer! {
    /// Of `[logarithms of probabilities, class indices]`, as PyTorch's `NLLLoss`.
    NegativeLogLikelihoodLoss(LikelihoodLoss) =
        graph::LikelihoodLoss { axis: 1, ignore_label: None, class_weights: None }
}

layer! {
    /// Of `[scores, class indices]`: the share of samples whose class has the best score. A tie counts against it.
    Accuracy(Accuracy) = graph::Accuracy { top_k: 1, axis: 1, ignore_label: None }
}

impl Accuracy {
    /// The share of samples whose class is among the best `top_k`.
    pub fn top(top_k: usize) -> Self {
        Self(graph::Accuracy { top_k, ..Self::new().0 })
    }
}

macro_rules! labelled {
    ($($name:ident),*) => {$(
        impl $name {
            /// With the classes along this axis of the scores, instead of 1.
            pub fn axis(mut self, axis: isize) -> Self {
                self.0.axis = axis;
                self
            }

            /// Leaving out the samples that have this label, which need not be a class.
            pub fn ignore_label(mut self, label: i32) -> Self {
                self.0.ignore_label = Some(label);
                self
            }
        }
    )*};
}

labelled!(CrossEntropyLoss, NegativeLogLikelihoodLoss, Accuracy, InfogainLoss);

impl CrossEntropyLoss {
    /// With each class counting for this much.
    pub fn class_weights(mut self, weights: impl Into<Vec<f32>>) -> Self {
        self.0.class_weights = Some(weights.into());
        self
    }
}

impl NegativeLogLikelihoodLoss {
    /// With each class counting for this much.
    pub fn class_weights(mut self, weights: impl Into<Vec<f32>>) -> Self {
        self.0.class_weights = Some(weights.into());
        self
    }
}

layer! {
    /// The mean squared difference between the values of two inputs, as PyTorch's `MSELoss`.
    SquaredErrorLoss(SquaredErrorLoss) = graph::SquaredErrorLoss
}

layer! {
    /// The mean absolute difference between the values of two inputs, as PyTorch's `L1Loss`.
    L1Loss(AbsoluteErrorLoss) = graph::AbsoluteErrorLoss
}

layer! {
    /// Of `[scores, probabilities]`, as PyTorch's `BCEWithLogitsLoss`. The probabilities get no gradient.
    SigmoidCrossEntropyLoss(SigmoidLoss) =
        graph::SigmoidLoss { ignore_label: None, averaging: graph::Averaging::Counted }
}

impl SigmoidCrossEntropyLoss {
    /// Leaving out the targets that have this value.
    pub fn ignore_label(self, label: i32) -> Self {
        Self(graph::SigmoidLoss { ignore_label: Some(label), ..self.0 })
    }
}

layer! {
    /// Of `[scores, class indices]`, as PyTorch's `MultiMarginLoss`.
    HingeLoss(MarginLoss) = graph::MarginLoss { margin: 1.0, squared: false }
}

impl HingeLoss {
    /// With the right class needing to lead by this, instead of 1.
    pub fn margin(self, margin: f32) -> Self {
        Self(graph::MarginLoss { margin, ..self.0 })
    }

    /// With each term squared.
    pub fn squared(self) -> Self {
        Self(graph::MarginLoss { squared: true, ..self.0 })
    }
}

layer! {
    /// Of `[first, second, alike]`. With `d` the distance between two samples, it is half the mean of `d²` where
    /// `alike` is not 0, and of `max(margin - d, 0)²` elsewhere.
    ContrastiveLoss(ContrastiveLoss) = graph::ContrastiveLoss { margin: 1.0, squared_margin: false }
}

impl ContrastiveLoss {
    /// With this margin, instead of 1.
    pub fn margin(self, margin: f32) -> Self {
        Self(graph::ContrastiveLoss { margin, ..self.0 })
    }
}

layer! {
    /// Of `[means, logarithms of variances]`: the divergence from the standard normal distribution, summed over each
    /// sample and averaged over the batch, as in a variational autoencoder.
    GaussianKlLoss(GaussianKlLoss) = graph::GaussianKlLoss
}

/// Softmax cross-entropy of `[scores, class indices]`, in which the label picks a row of weights for all classes.
#[derive(Clone, Debug)]
#[must_use]
pub struct InfogainLoss(graph::InfogainLoss, Tensor);

impl InfogainLoss {
    /// With this matrix of classes x classes, which becomes the weight `weight` and is never learned.
    pub fn new(matrix: Tensor) -> Self {
        Self(graph::InfogainLoss { axis: 1, ignore_label: None, averaging: graph::Averaging::Counted }, matrix)
    }
}

/// Of `[predicted, target]`, whose samples each sum to 1: the mean cost of moving one onto the other, by Sinkhorn's
/// iteration.
#[derive(Clone, Debug)]
#[must_use]
pub struct WassersteinLoss(graph::WassersteinLoss, Tensor);

impl WassersteinLoss {
    /// With this cost from each predicted bin (a row) to each target bin (a column). It becomes the weight
    /// `ground_metric`, and is never learned.
    pub fn new(ground_metric: Tensor) -> Self {
        Self(graph::WassersteinLoss { lambda: 50.0, iterations: 50 }, ground_metric)
    }

    /// With this inverse weight of the entropy, instead of 50. A larger one is more exact, and needs more iterations.
    pub fn lambda(mut self, lambda: f32) -> Self {
        self.0.lambda = lambda;
        self
    }

    /// With this many iterations, instead of 50.
    pub fn iterations(mut self, iterations: usize) -> Self {
        self.0.iterations = iterations;
        self
    }
}

macro_rules! with_matrix {
    ($($name:ident: $role:literal),*) => {$(
        impl Layer for $name {}

        impl IntoOp for $name {
            fn into_op(self, _: usize) -> graph::Op {
                self.0.into()
            }

            fn stated_weight(&self) -> Option<(&'static str, &Tensor)> {
                Some(($role, &self.1))
            }
        }
    )*};
}

with_matrix!(InfogainLoss: "weight", WassersteinLoss: "ground_metric");
