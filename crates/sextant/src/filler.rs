//! The values that weights start training with.

use sextant_graph::Filler as Rule;

/// What a filler's variance is divided by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fan {
    /// The weight's length over its first extent.
    In,
    /// The weight's length over its second extent.
    Out,
    /// The mean of the two.
    Average,
}

impl Fan {
    fn inner(self) -> sextant_graph::Fan {
        match self {
            Self::In => sextant_graph::Fan::In,
            Self::Out => sextant_graph::Fan::Out,
            Self::Average => sextant_graph::Fan::Average,
        }
    }
}

/// How a weight's first values are drawn. All but [`Self::orthogonal`] are Caffe's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Filler(pub(crate) Rule);

impl Filler {
    /// One value throughout.
    pub fn constant(value: f32) -> Self {
        Self(Rule::Constant(value))
    }

    /// Evenly between two values.
    pub fn uniform(min: f32, max: f32) -> Self {
        Self(Rule::Uniform { min, max })
    }

    /// Normal.
    pub fn gaussian(mean: f32, std: f32) -> Self {
        Self(Rule::Gaussian { mean, std, sparse: None })
    }

    /// Normal around 0, and mostly zeros: on average, each input reaches `kept` outputs.
    pub fn sparse(std: f32, kept: usize) -> Self {
        Self(Rule::Gaussian { mean: 0.0, std, sparse: Some(kept) })
    }

    /// Positive, and summing to 1 for each output.
    pub fn positive_unitball() -> Self {
        Self(Rule::PositiveUnitball)
    }

    /// Uniform, with a variance of 1 over the fan.
    pub fn xavier(fan: Fan) -> Self {
        Self(Rule::Xavier(fan.inner()))
    }

    /// Normal, with a variance of 2 over the fan, which suits a ReLU.
    pub fn msra(fan: Fan) -> Self {
        Self(Rule::Msra(fan.inner()))
    }

    /// The kernel with which a `Deconv` interpolates.
    pub fn bilinear() -> Self {
        Self(Rule::Bilinear)
    }

    /// As a matrix with a row for each output, its rows are orthogonal and of length `gain`, or its columns if they
    /// are fewer.
    pub fn orthogonal(gain: f32) -> Self {
        Self(Rule::Orthogonal { gain })
    }
}
