//! The layers. Each is a plain struct of attributes with one lowering function, named once in the list below.

mod activation;
mod arithmetic;
mod axes;
mod conv;
mod layout;
mod linear;
mod normalization;
mod pool;
mod softmax;

pub use activation::{Dropout, Relu};
pub use arithmetic::{Combination, Eltwise, Scale};
pub use conv::Conv;
pub use layout::{Concat, Flatten};
pub use linear::Linear;
pub use normalization::{BatchNorm, Lrn};
pub use pool::{Pool, Pooling, Rounding};
pub use softmax::Softmax;

use crate::Lower;

macro_rules! layers {
    ($($layer:ident),* $(,)?) => {
        /// Any layer's attributes.
        #[derive(Clone, Debug, PartialEq)]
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

layers!(BatchNorm, Concat, Conv, Dropout, Eltwise, Flatten, Linear, Lrn, Pool, Relu, Scale, Softmax);
