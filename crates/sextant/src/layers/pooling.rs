//! Pooling.

use sextant_graph::layers as graph;
use sextant_graph::primitive::Window;

use super::{Formula, PerAxis, layer, windows};

layer! {
    /// Pooling over the height and the width.
    Pool(Pool)
}

impl Pool {
    /// The largest value in each window. The stride is the window's size.
    pub fn max(kernel: impl PerAxis) -> Self {
        Self(graph::Pool::max(1)).with(kernel, tile)
    }

    /// The mean of each window, in which padding counts. The stride is the window's size.
    pub fn average(kernel: impl PerAxis) -> Self {
        Self(graph::Pool::average(1)).with(kernel, tile)
    }

    /// The mean of each whole plane.
    pub fn global_average() -> Self {
        Self(graph::Pool::global_average())
    }

    /// With this stride.
    pub fn stride(self, stride: impl PerAxis) -> Self {
        self.with(stride, windows::stride)
    }

    /// With this padding on each side.
    pub fn pad(self, pad: impl PerAxis) -> Self {
        self.with(pad, windows::pad)
    }

    /// Keeping a last window that hangs over the edge, as Caffe does, and PyTorch with `ceil_mode`.
    pub fn round_up(self) -> Self {
        Self(self.0.round_up())
    }

    /// As [`Conv::lengths`](super::Conv::lengths), for this pooling. A window that overhangs a sample's end reads the
    /// batch's zeros there.
    pub fn lengths(&self) -> Formula {
        match self.0.windows {
            Some([_, columns]) => windows::lengths(columns, self.0.rounding != graph::Rounding::Down),
            None => Formula::new(|_, [lengths]| lengths.minimum(1.0)),
        }
    }

    fn with(mut self, sizes: impl PerAxis, set: fn(&mut Window, usize)) -> Self {
        self.0.windows.iter_mut().for_each(|both| windows::set_each(both, &sizes, set));
        self
    }
}

fn tile(window: &mut Window, size: usize) {
    (window.kernel, window.stride) = (size, size);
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
