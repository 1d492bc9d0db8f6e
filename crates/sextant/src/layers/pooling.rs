//! Pooling.

use sextant_graph::layers as graph;
use sextant_graph::primitive::Window;

use super::layer;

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
    /// Pooling across neighbouring channels, at each place.
    ChannelPool(ChannelPool)
}

impl ChannelPool {
    /// The largest of each run of `kernel` channels, as in maxout. The stride is the run's length.
    pub fn max(kernel: usize) -> Self {
        let window = Window { kernel, stride: kernel, ..Window::POINT };
        Self(graph::ChannelPool { pooling: graph::Pooling::Max, window, rounding: graph::Rounding::Down })
    }

    /// As [`Self::max`], for a mean in which padding counts.
    pub fn average(kernel: usize) -> Self {
        Self(graph::ChannelPool { pooling: graph::Pooling::Average { count_padding: true }, ..Self::max(kernel).0 })
    }

    /// With this distance between runs.
    pub fn stride(mut self, stride: usize) -> Self {
        self.0.window.stride = stride;
        self
    }

    /// With this padding before the first channel and after the last.
    pub fn pad(mut self, pad: usize) -> Self {
        (self.0.window.pad_before, self.0.window.pad_after) = (pad, pad);
        self
    }
}
