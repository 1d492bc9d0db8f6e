//! The layers that a [`Builder`](crate::Builder) takes. Images are batch x channels x height x width, and weights have
//! PyTorch's names and layouts. Each layer finds the size of its input for itself.

use sextant_graph::layers as graph;

/// One of the layers in this module. It cannot be implemented elsewhere.
pub trait Layer: sealed::IntoOp {}

mod sealed {
    pub trait IntoOp {
        #[doc(hidden)]
        fn into_op(self) -> sextant_graph::layers::Op;
    }
}

macro_rules! layer {
    ($(#[$doc:meta])* $name:ident($inner:ident) $(= $default:expr)?) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        #[must_use]
        pub struct $name(graph::$inner);

        impl Layer for $name {}

        impl sealed::IntoOp for $name {
            fn into_op(self) -> graph::Op {
                self.0.into()
            }
        }

        $(
            impl $name {
                /// The layer with its usual settings.
                pub fn new() -> Self {
                    Self($default)
                }
            }

            impl Default for $name {
                fn default() -> Self {
                    Self::new()
                }
            }
        )?
    };
}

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
    /// Pooling over the height and the width.
    Pool(Pool)
}

impl Pool {
    /// The largest value in each square window. The stride is the window's size.
    pub fn max(kernel: usize) -> Self {
        Self(graph::Pool::max(kernel))
    }

    /// The mean of each square window, in which padding counts. The stride is the window's size.
    pub fn average(kernel: usize) -> Self {
        Self(graph::Pool::average(kernel))
    }

    /// The mean of each whole plane.
    pub fn global_average() -> Self {
        Self(graph::Pool::global_average())
    }

    /// With this stride along both axes.
    pub fn stride(self, stride: usize) -> Self {
        Self(self.0.stride(stride))
    }

    /// With this padding on every side.
    pub fn pad(self, pad: usize) -> Self {
        Self(self.0.pad(pad))
    }

    /// Keeping a last window that hangs over the edge, as Caffe does, and PyTorch with `ceil_mode`.
    pub fn round_up(self) -> Self {
        Self(self.0.round_up())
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
}

layer! {
    /// Batch normalisation, with the weights `running_mean`, `running_var`, `weight` and `bias`.
    BatchNorm(BatchNorm) = graph::BatchNorm::default()
}

impl BatchNorm {
    /// With this added to the variance, instead of 1e-5.
    pub fn epsilon(self, epsilon: f32) -> Self {
        Self(graph::BatchNorm { epsilon, ..self.0 })
    }
}

layer! {
    /// Zeroes values at random in training, and does nothing at inference.
    Dropout(Dropout)
}

impl Dropout {
    /// Zeroing this share of the values.
    pub fn new(ratio: f32) -> Self {
        Self(graph::Dropout { ratio })
    }
}

layer! {
    /// Replaces negative values by 0.
    Relu(Relu) = graph::Relu { negative_slope: 0.0 }
}

layer! {
    /// Adds its inputs, which have one shape.
    Add(Eltwise) = graph::Eltwise::sum()
}

layer! {
    /// Joins its inputs along the channels.
    Concat(Concat) = graph::Concat { axis: 1 }
}

layer! {
    /// Merges all axes but the first.
    Flatten(Flatten) = graph::Flatten::default()
}

layer! {
    /// Turns scores into probabilities along the channels.
    Softmax(Softmax) = graph::Softmax { axis: 1 }
}
