//! Layers that join or reshape their inputs.

use sextant_graph::layers as graph;

use super::layer;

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
