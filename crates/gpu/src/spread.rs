//! The input gradient of an unpadded convolution of small images, whose own windows lie mostly in the padding.

use sextant_drivers::{Geometry, Properties};
use sextant_plan::{Conv, Nchw, Step};

use crate::live;
use crate::source::Recipe;
use crate::tiled::RESERVED_BYTES;

const GROUP_SIZE: usize = 128;
/// The most pixels of an image, and the most products for each of them in a work-group.
const MAX_SIDE: usize = 256;
const MAX_SLAB: usize = 10;

/// The sizes of `kernels/conv_spread.cl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spread {
    /// Both in whole eights.
    pixels: usize,
    weights: usize,
    /// The output channels of a work-group.
    own: usize,
    slab: usize,
    groups: usize,
}

impl Spread {
    pub fn fit(step: &Step, conv: &Conv, device: &Properties) -> Option<Self> {
        let (output, plane, taps) = (Nchw::of(&step.shape), conv.source.shape.plane(), conv.source.taps());
        let is_plain = conv.groups == 1 && conv.source.view.format.is_full() && !step.is_flexible;
        let gains = taps > 1 && (1..=MAX_SIDE).contains(&plane) && output.plane() >= plane + plane.div_ceil(2);
        (is_plain && gains && conv.filter.live().is_some() && device.max_group_size >= GROUP_SIZE).then_some(())?;

        let pixels = plane.next_multiple_of(8);
        let most = (GROUP_SIZE / (pixels / 8) * 8).min(MAX_SIDE) / taps;
        let parts = (most > 0).then(|| output.channels.div_ceil(most).max(1))?;
        let (own, channels) = (output.channels.div_ceil(parts), conv.group_channels());
        let slab = channels.div_ceil(channels.div_ceil(MAX_SLAB).max(1));
        let fitted =
            Self { pixels, weights: (own * taps).next_multiple_of(8), own, slab, groups: output.batch * parts };
        (4 * fitted.local_floats() + RESERVED_BYTES <= device.local_bytes).then_some(fitted)
    }

    fn local_floats(&self) -> usize {
        (self.weights * (self.pixels + 4)).max(self.slab * (self.pixels + self.weights))
    }

    /// The rounds of a work-item's two main loops, weighted by these costs.
    fn work(&self, step: &Step, conv: &Conv, of_channel: usize, of_tap: usize) -> usize {
        let outputs = (self.own * Nchw::of(&step.shape).plane()).div_ceil(GROUP_SIZE);
        conv.group_channels().saturating_mul(of_channel).saturating_add(outputs * conv.source.taps() * of_tap)
    }

    /// See `Variant::iterations`.
    pub fn iterations(&self, step: &Step, conv: &Conv) -> usize {
        self.work(step, conv, 100, 3)
    }

    /// On the scale of [`crate::cost`].
    pub fn nanoseconds(&self, step: &Step, conv: &Conv, device: &Properties) -> f64 {
        let waves = self.groups.div_ceil(device.compute_units.max(1));
        1500.0 + (waves as f64 + 0.5) * self.work(step, conv, 45, 3) as f64
    }

    pub fn recipe(&self, conv: &Conv) -> Option<Recipe> {
        let (Self { pixels, weights, own, slab, groups }, filter) = (*self, conv.filter.live()?);
        let sizes = [("PIXELS", pixels), ("WEIGHTS", weights), ("OWN", own), ("SLAB", slab)];
        let rest = [("LOCAL_FLOATS", self.local_floats()), ("FLIPPED", filter.flipped.into())];
        let geometry = Geometry { groups, group_size: GROUP_SIZE, local_bytes: 4 * self.local_floats() };
        let macros = [&sizes[..], &rest, &live::steps(filter)].concat();
        Some(Recipe::windowed(include_str!("kernels/conv_spread.cl"), geometry, &macros))
    }
}
