//! Batch and layer normalisation.

use sextant_graph::layers as graph;

use super::layer;

layer! {
    /// Batch normalisation, with the weights `running_mean`, `running_var`, `weight` and `bias`. Training
    /// uses each batch's own mean and variance, and moves the running ones towards them.
    ///
    /// A second input is a length for each sample, along the last axis. What lies past it counts in no statistic, and
    /// is 0 in the result.
    BatchNorm(BatchNorm) = graph::BatchNorm::default()
}

impl BatchNorm {
    /// With this added to the variance, instead of 1e-5.
    pub fn epsilon(self, epsilon: f32) -> Self {
        Self(graph::BatchNorm { epsilon, ..self.0 })
    }

    /// With each training step moving the running statistics this share of the way, instead of 0.1.
    pub fn momentum(mut self, momentum: f32) -> Self {
        self.0.average = graph::RunningAverage::Exponential { momentum };
        self
    }

    /// With or without `weight` and `bias`.
    pub fn affine(mut self, affine: bool) -> Self {
        self.0.affine = affine;
        self
    }
}

layer! {
    /// Layer normalisation over the last axis, with the weights `weight` and `bias`.
    LayerNorm(LayerNorm) = graph::LayerNorm { axis: -1, epsilon: 1e-5, affine: true }
}

impl LayerNorm {
    /// Over this axis and all after it.
    pub fn axis(mut self, axis: isize) -> Self {
        self.0.axis = axis;
        self
    }

    /// With this added to the variance, instead of 1e-5.
    pub fn epsilon(mut self, epsilon: f32) -> Self {
        self.0.epsilon = epsilon;
        self
    }

    /// With or without `weight` and `bias`.
    pub fn affine(mut self, affine: bool) -> Self {
        self.0.affine = affine;
        self
    }
}
