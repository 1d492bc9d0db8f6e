//! What a layer says about its own training.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Filler, LayerId};

/// How one weight starts and learns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Learning {
    /// Caffe's `lr_mult`. With 0 the weight is frozen.
    pub rate_factor: f32,
    /// Caffe's `decay_mult`.
    pub decay_factor: f32,
    /// The most that the norm of one output's weights (one index of axis 0) may be.
    pub max_norm: Option<f32>,
    /// Its first values. With none, they follow from the weight's [`crate::Init`].
    pub filler: Option<Filler>,
}

impl Default for Learning {
    fn default() -> Self {
        Self { rate_factor: 1.0, decay_factor: 1.0, max_norm: None, filler: None }
    }
}

/// The part of a layer that only training reads.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Training {
    /// By role. A weight that is not here has the default. Of layers that share a weight, the first decides.
    pub weights: BTreeMap<String, Learning>,
    /// What the sum of each output counts for in the loss. Outputs beyond the list count for nothing.
    pub loss_weights: Vec<f32>,
    /// Whether the mean of its first output is reported beside the loss.
    pub metric: bool,
    /// The positions of the inputs that get no gradient through this layer.
    pub detached: Vec<usize>,
    /// Whether training leaves all its weights as they are, running statistics and shared weights included.
    pub frozen: bool,
}

/// An input that a layer reads as class indices, so that a bad one can be refused before it is run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClassInput {
    /// Its position among the inputs.
    pub input: usize,
    /// The layer that reads it.
    pub layer: LayerId,
    /// Each index is a whole number from 0 to below this.
    pub classes: usize,
    /// One more value that is allowed.
    pub ignored: Option<i32>,
}
