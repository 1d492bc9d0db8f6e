//! The layers. Each is a plain struct of attributes with one lowering function, named once in the list below.

mod activation;
mod arithmetic;
mod axes;
mod classification;
mod conv;
mod ctc;
mod deconv;
mod detection;
mod entropy;
mod formula;
mod labels;
mod layout;
mod linear;
mod loss;
mod normalization;
mod padding;
mod pool;
mod recurrent;
mod reduce;
mod selection;
mod softmax;
mod standardization;
mod streams;
mod transport;
mod wiring;

pub use activation::{
    Abs, Clip, Dropout, Elu, Exp, Log, Power, Prelu, Relu, Sigmoid, Softplus, Swish, Tanh, Threshold,
};
pub(crate) use activation::{log1p, sigmoid, softplus};
pub use arithmetic::{Bias, Combination, Eltwise, Scale};
pub use axes::positions;
pub(crate) use axes::{along, taps};
pub use classification::{Accuracy, HingeLoss, MarginLoss};
pub(crate) use conv::correlate;
pub use conv::{Conv, Unfold};
pub use ctc::{CtcLoss, CtcTotal};
pub use deconv::Deconv;
pub(crate) use deconv::deconvolve;
pub use detection::{DetectionOutput, PriorBox};
pub use entropy::{CrossEntropyLoss, InfogainLoss, LikelihoodLoss, LogisticLoss, SoftmaxLoss};
pub use formula::{Formula, Operation, Term};
pub use layout::{Concat, Crop, Flatten, NewExtent, Permute, Reshape, Slice, Tile};
pub use linear::{Embedding, Linear};
pub use loss::{
    AbsoluteErrorLoss, Averaging, ContrastiveLoss, EuclideanLoss, GaussianKlLoss, SigmoidLoss, SquaredErrorLoss,
};
pub use normalization::{L2Norm, Lrn, MeanVarianceNorm};
pub use padding::Mask;
pub use pool::{ChannelPool, Pool, Pooling, PyramidPool, Rounding};
pub use recurrent::Recurrent;
pub use reduce::{Reduce, Summary};
pub use selection::{ArgMax, BatchReindex, Filter};
pub use softmax::{LogSoftmax, Softmax};
pub(crate) use softmax::{log_softmax, softmax};
pub use standardization::{BatchNorm, LayerNorm, RunningAverage, Statistics};
pub use streams::{LstmUnit, StreamCell, StreamRecurrent};
pub use transport::WassersteinLoss;
pub use wiring::{Fill, Parameter, Silence, Split};

use serde::{Deserialize, Serialize};

use crate::Lower;
use crate::operators::Operator;

macro_rules! layers {
    ($($layer:ident),* $(,)?) => {
        /// Any layer's attributes.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        pub enum Op {
            $(#[doc = concat!("See [`", stringify!($layer), "`].")] $layer($layer),)*
        }

        impl Op {
            /// The name of its type.
            pub fn name(&self) -> &'static str {
                match self { $(Self::$layer(_) => stringify!($layer),)* }
            }

            /// What it computes.
            pub fn as_lower(&self) -> &dyn Lower {
                match self { $(Self::$layer(layer) => layer,)* }
            }
        }

        $(impl From<$layer> for Op {
            fn from(layer: $layer) -> Self {
                Self::$layer(layer)
            }
        })*
    };
}

impl Op {
    /// Whether it is one of these operators of ONNX.
    pub fn is_one_of(&self, operators: &[&str]) -> bool {
        matches!(self, Self::Operator(operator) if operators.contains(&operator.name.as_str()))
    }
}

layers!(
    Abs,
    AbsoluteErrorLoss,
    Accuracy,
    ArgMax,
    BatchNorm,
    BatchReindex,
    Bias,
    ChannelPool,
    Clip,
    Concat,
    ContrastiveLoss,
    Conv,
    Crop,
    CrossEntropyLoss,
    CtcLoss,
    Deconv,
    DetectionOutput,
    Dropout,
    Eltwise,
    Elu,
    Embedding,
    EuclideanLoss,
    Exp,
    Fill,
    Filter,
    Flatten,
    Formula,
    GaussianKlLoss,
    HingeLoss,
    InfogainLoss,
    L2Norm,
    LayerNorm,
    LikelihoodLoss,
    Linear,
    Log,
    LogisticLoss,
    LogSoftmax,
    Lrn,
    LstmUnit,
    MarginLoss,
    Mask,
    MeanVarianceNorm,
    Operator,
    Parameter,
    Permute,
    Pool,
    Power,
    Prelu,
    PriorBox,
    PyramidPool,
    Recurrent,
    Reduce,
    Relu,
    Reshape,
    Scale,
    Sigmoid,
    SigmoidLoss,
    Silence,
    Slice,
    Softmax,
    SoftmaxLoss,
    Softplus,
    Split,
    SquaredErrorLoss,
    StreamRecurrent,
    Swish,
    Tanh,
    Threshold,
    Tile,
    Unfold,
    WassersteinLoss
);
