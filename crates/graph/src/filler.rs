//! The values that weights start training with.

use serde::{Deserialize, Serialize};

/// What a filler's variance is divided by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fan {
    /// The weight's length over its first extent.
    In,
    /// The weight's length over its second extent.
    Out,
    /// The mean of the two.
    Average,
}

/// How a weight's first values are drawn. All but the last are Caffe's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Filler {
    /// One value throughout.
    Constant(f32),
    /// Evenly between two values.
    Uniform { min: f32, max: f32 },
    /// Normal. With `sparse`, each value is kept with a probability of that over the first extent.
    Gaussian { mean: f32, std: f32, sparse: Option<usize> },
    /// Positive, and summing to 1 for each index of axis 0.
    PositiveUnitball,
    /// Uniform, with a variance of 1 over the fan.
    Xavier(Fan),
    /// Normal, with a variance of 2 over the fan.
    Msra(Fan),
    /// The kernel with which a deconvolution interpolates.
    Bilinear,
    /// As a matrix with a row for each index of axis 0, its rows or its columns are orthogonal and of this length.
    Orthogonal { gain: f32 },
}
