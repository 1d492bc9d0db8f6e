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

layer! {
    /// Reorders the axes. `[3, 0, 1, 2]` turns the columns of images into the frames of a recurrent layer.
    Permute(Permute)
}

impl Permute {
    /// With these axes of the input first. Any others follow as they were.
    pub fn new(order: impl Into<Vec<usize>>) -> Self {
        Self(graph::Permute { order: order.into() })
    }
}

layer! {
    /// Of `[values, lengths]`, with the batch first: zeroes what lies past each sample's length, so that the next
    /// convolution sees the same there in any batch.
    Mask(Mask) = graph::Mask { axis: -1 }
}

impl Mask {
    /// With the frames along this axis, instead of the last.
    pub fn axis(self, axis: isize) -> Self {
        Self(graph::Mask { axis })
    }
}
