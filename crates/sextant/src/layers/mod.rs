//! The layers that a [`Builder`](crate::Builder) takes. Images are batch x channels x height x width, and weights have
//! PyTorch's names and layouts. Each layer finds the size of its input for itself, and a negative axis counts from the
//! end. A [`Formula`] is a layer of your own.

mod activations;
mod ctc;
mod formula;
mod losses;
mod normalization;
mod pooling;
mod products;
mod recurrent;
mod windows;
mod wiring;

pub use activations::{Dropout, LogSoftmax, Relu, Sigmoid, Softmax, Tanh};
pub use ctc::CtcLoss;
pub use formula::Formula;
pub use losses::{
    Accuracy, ContrastiveLoss, CrossEntropyLoss, GaussianKlLoss, HingeLoss, InfogainLoss, L1Loss,
    NegativeLogLikelihoodLoss, SigmoidCrossEntropyLoss, SquaredErrorLoss, WassersteinLoss,
};
pub use normalization::{BatchNorm, LayerNorm};
pub use pooling::{ChannelPool, Pool};
pub use products::{Conv, Deconv, Embedding, Linear};
pub use recurrent::{Gru, Lstm, Rnn};
pub use windows::PerAxis;
pub use wiring::{Add, Concat, Flatten, Mask, Permute};

/// One of the layers in this module. It cannot be implemented elsewhere.
pub trait Layer: sealed::IntoOp {}

mod sealed {
    pub trait IntoOp {
        /// For this many inputs.
        #[doc(hidden)]
        fn into_op(self, inputs: usize) -> sextant_graph::layers::Op;

        /// The roles of the results that it can give after its first.
        #[doc(hidden)]
        fn further_results(&self) -> &'static [&'static str] {
            &[]
        }

        /// A weight that is part of the layer's definition, with its role.
        #[doc(hidden)]
        fn stated_weight(&self) -> Option<(&'static str, &crate::Tensor)> {
            None
        }
    }
}

macro_rules! layer {
    ($(#[$doc:meta])* $name:ident($inner:ident) $(= $default:expr)?) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        #[must_use]
        pub struct $name(sextant_graph::layers::$inner);

        impl $crate::layers::Layer for $name {}

        impl $crate::layers::sealed::IntoOp for $name {
            fn into_op(self, _: usize) -> sextant_graph::layers::Op {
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
use layer;
