//! Layers that apply a matrix or a filter of weights.

use sextant_graph::layers as graph;

use super::{Formula, PerAxis, layer, windows};

layer! {
    /// A convolution, with the weights `weight` and `bias`.
    Conv(Conv)
}

impl Conv {
    /// With a stride of 1, no padding, and a bias.
    pub fn new(outputs: usize, kernel: impl PerAxis) -> Self {
        let mut conv = graph::Conv::new(outputs, 1);
        windows::set(&mut conv.windows, kernel, windows::kernel);
        Self(conv)
    }

    /// With this stride.
    pub fn stride(mut self, stride: impl PerAxis) -> Self {
        windows::set(&mut self.0.windows, stride, windows::stride);
        self
    }

    /// With this many zeros on each side.
    pub fn pad(mut self, pad: impl PerAxis) -> Self {
        windows::set(&mut self.0.windows, pad, windows::pad);
        self
    }

    /// With this distance between the kernel's taps.
    pub fn dilation(mut self, dilation: impl PerAxis) -> Self {
        windows::set(&mut self.0.windows, dilation, |window, size| window.dilation = size);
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

    /// A layer that turns the samples' lengths along the last axis into their lengths after this convolution. They may
    /// have a fraction, which every layer rounds up.
    pub fn lengths(&self) -> Formula {
        windows::lengths(self.0.windows[self.0.windows.len() - 1], false)
    }
}

layer! {
    /// A transposed convolution, with the weights `weight` and `bias`.
    Deconv(Deconv)
}

impl Deconv {
    /// With a stride of 1, no padding, and a bias.
    pub fn new(outputs: usize, kernel: impl PerAxis) -> Self {
        let graph::Conv { windows, groups, bias, axis, .. } = Conv::new(outputs, kernel).0;
        Self(graph::Deconv { outputs, windows, groups, bias, axis })
    }

    /// With this stride, which enlarges the image about as many times.
    pub fn stride(mut self, stride: impl PerAxis) -> Self {
        windows::set(&mut self.0.windows, stride, windows::stride);
        self
    }

    /// With this much cut from each side of the result.
    pub fn pad(mut self, pad: impl PerAxis) -> Self {
        windows::set(&mut self.0.windows, pad, windows::pad);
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
