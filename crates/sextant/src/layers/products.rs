//! Layers that apply a matrix or a filter of weights.

use sextant_graph::layers as graph;

use super::layer;

layer! {
    /// A convolution, with the weights `weight` and `bias`.
    Conv(Conv)
}

impl Conv {
    /// A square kernel, a stride of 1, no padding, and a bias.
    pub fn new(outputs: usize, kernel: usize) -> Self {
        Self(graph::Conv::new(outputs, kernel))
    }

    /// With this stride along both axes.
    pub fn stride(self, stride: usize) -> Self {
        Self(self.0.stride(stride))
    }

    /// With this many zeros on every side.
    pub fn pad(self, pad: usize) -> Self {
        Self(self.0.pad(pad))
    }

    /// With this distance between the kernel's taps.
    pub fn dilation(mut self, dilation: usize) -> Self {
        self.0.windows.iter_mut().for_each(|window| window.dilation = dilation);
        self
    }

    /// With the channels split into groups that do not mix. One group for each channel makes it depthwise.
    pub fn groups(self, groups: usize) -> Self {
        Self(graph::Conv { groups, ..self.0 })
    }

    /// With or without a bias.
    pub fn bias(self, bias: bool) -> Self {
        Self(graph::Conv { bias, ..self.0 })
    }
}

layer! {
    /// A transposed convolution, with the weights `weight` and `bias`.
    Deconv(Deconv)
}

impl Deconv {
    /// A square kernel, a stride of 1, no padding, and a bias.
    pub fn new(outputs: usize, kernel: usize) -> Self {
        let graph::Conv { windows, groups, bias, axis, .. } = graph::Conv::new(outputs, kernel);
        Self(graph::Deconv { outputs, windows, groups, bias, axis })
    }

    /// With this stride along both axes, which enlarges the image about as many times.
    pub fn stride(mut self, stride: usize) -> Self {
        self.0.windows[0].stride = stride;
        self
    }

    /// With this much cut from every side of the result.
    pub fn pad(mut self, pad: usize) -> Self {
        (self.0.windows[0].pad_before, self.0.windows[0].pad_after) = (pad, pad);
        self
    }

    /// With the channels split into groups that do not mix.
    pub fn groups(mut self, groups: usize) -> Self {
        self.0.groups = groups;
        self
    }

    /// With or without a bias.
    pub fn bias(mut self, bias: bool) -> Self {
        self.0.bias = bias;
        self
    }
}

layer! {
    /// A fully connected layer over all axes but the first, with the weights `weight` and `bias`.
    Linear(Linear)
}

impl Linear {
    /// This many outputs for each sample, and a bias.
    pub fn new(outputs: usize) -> Self {
        Self(graph::Linear::new(outputs))
    }

    /// With or without a bias.
    pub fn bias(self, bias: bool) -> Self {
        Self(graph::Linear { bias, ..self.0 })
    }

    /// Over this axis and all after it. With -1 it works on each step of a sequence.
    pub fn axis(mut self, axis: isize) -> Self {
        self.0.axis = axis;
        self
    }
}

layer! {
    /// Replaces each index by that row of the weight `weight`, along a new last axis.
    Embedding(Embedding)
}

impl Embedding {
    /// For indices below `rows`, with `outputs` values for each.
    pub fn new(rows: usize, outputs: usize) -> Self {
        Self(graph::Embedding { rows, outputs, bias: false })
    }
}
