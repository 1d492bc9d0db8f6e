//! Activations and dropout.

use sextant_graph::layers as graph;

use super::layer;

layer! {
    /// Replaces negative values by 0.
    Relu(Relu) = graph::Relu { negative_slope: 0.0 }
}

impl Relu {
    /// A leaky ReLU, which multiplies negative values by this.
    pub fn leaky(negative_slope: f32) -> Self {
        Self(graph::Relu { negative_slope })
    }
}

layer! {
    /// `1 / (1 + exp(-x))`.
    Sigmoid(Sigmoid) = graph::Sigmoid
}

layer! {
    /// The hyperbolic tangent.
    Tanh(Tanh) = graph::Tanh
}

layer! {
    /// Turns scores into probabilities along the channels.
    Softmax(Softmax) = graph::Softmax { axis: 1 }
}

impl Softmax {
    /// Along this axis, instead of 1.
    pub fn axis(mut self, axis: isize) -> Self {
        self.0.axis = axis;
        self
    }
}

layer! {
    /// The logarithm of a [`Softmax`], which stays finite where that would be 0.
    LogSoftmax(LogSoftmax) = graph::LogSoftmax { axis: 1 }
}

impl LogSoftmax {
    /// Along this axis, instead of 1.
    pub fn axis(mut self, axis: isize) -> Self {
        self.0.axis = axis;
        self
    }
}

layer! {
    /// In training, zeroes values at random and scales up the rest to keep the mean. It does nothing at inference.
    Dropout(Dropout)
}

impl Dropout {
    /// Zeroing this share of the values, which is at least 0 and below 1.
    pub fn new(ratio: f32) -> Self {
        Self(graph::Dropout { ratio })
    }
}
