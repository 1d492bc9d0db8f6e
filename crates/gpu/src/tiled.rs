//! Fitting a tile to a convolution and a device.

use sextant_drivers::{Dialect, Geometry, Properties};
use sextant_graph::primitive::Window;
use sextant_plan::{Conv, Packing, Panels, Step, TermOrder};

use crate::codegen::{Lie, four, may_align};
use crate::shapes::{reads_along_rows, typical_of_filter};
use crate::source::Recipe;
use crate::tiles::Tile;

/// The most floats of input that a work-item gathers for one slab; each takes a register.
const MAX_GATHERED: usize = 32;

/// A driver takes a little of the local memory for itself.
pub const RESERVED_BYTES: usize = 256;

/// The sizes that `kernels/conv_tiled.cl` is compiled with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tiling {
    pub tile: Tile,
    /// The terms in a slab.
    pub slab: usize,
    /// Whether a slab is one row of taps, instead of whole channels.
    pub by_row: bool,
    /// The slabs in local memory.
    pub stages: usize,
    /// The pixels in one copy of the input: 4 for a 1x1 kernel over aligned planes, else 1.
    pub piece: usize,
    /// The pixels in one store.
    pub width: usize,
    /// The slabs in a sum and the work-groups, at the step's typical size.
    pub slabs: usize,
    pub groups: usize,
}

/// Whether the device copies to local memory without going through registers.
pub fn copies_asynchronously(device: &Properties) -> bool {
    matches!(device.dialect, Dialect::Cuda(80..))
}

/// Whether the images that the core reads can be copied to local memory. An asynchronous copy cannot widen halves.
pub fn can_copy(step: &Step, device: &Properties) -> bool {
    let has_halves = step.core.reads(&step.shape).iter().any(|(view, _)| view.format.is_half());
    reads_along_rows(step) && !(has_halves && copies_asynchronously(device))
}

impl Tiling {
    /// None if the device's limits leave no room for the tile.
    pub fn fit(tile: Tile, step: &Step, conv: &Conv, device: &Properties) -> Option<Self> {
        let source = &conv.source;
        let is_vector = |shape: &[usize], view| may_align(step) && four(shape, view, &[2, 3]) == Lie::Vector;
        let is_pointwise = source.windows == [Window::POINT; 2] && is_vector(&source.shape.array(), &source.view);
        let (piece, width) =
            (if is_pointwise { 4 } else { 1 }, if is_vector(&step.shape, &step.output) { 4 } else { 1 });
        let stages = if copies_asynchronously(device) { tile.stages } else { 2 };

        let local_floats = device.local_bytes.saturating_sub(RESERVED_BYTES) / 4;
        let by_memory = local_floats / (stages * (tile.channels + tile.pixels));
        let most = by_memory.min(MAX_GATHERED * tile.group_size() / tile.pixels);
        let by_row = source.taps() > most.min(tile.depth * 3 / 2);
        let typical = |extent| typical_of_filter(step, conv, extent);
        let group_channels = typical(conv.group_channels());
        let slab = if by_row {
            source.windows[1].kernel
        } else {
            let channels = (most.min(tile.depth) / source.taps()).clamp(1, group_channels);
            let divisor = (channels.div_ceil(2)..=channels).rev().find(|&count| group_channels.is_multiple_of(count));
            divisor.unwrap_or(channels) * source.taps()
        };
        let pixel_tiles = step.typical_extent(&[0, 2, 3]).div_ceil(tile.pixels);
        let groups = pixel_tiles * typical(conv.groups) * typical(conv.group_outputs()).div_ceil(tile.channels);
        let mut slabs = (group_channels * source.taps()).div_ceil(slab);
        if step.is_flexible && conv.filter.live().is_some() {
            // A sum may be longer than the typical one, so local memory must have room for every stage.
            slabs = slabs.max(stages);
        }
        let tiling = Self { tile, slab, by_row, stages: stages.min(slabs + 1), piece, width, slabs, groups };
        let fits = can_copy(step, device)
            && slab <= most
            && tile.group_size() <= device.max_group_size
            && tiling.local_floats() <= local_floats;
        fits.then_some(tiling)
    }

    pub fn local_floats(&self) -> usize {
        let Tile { channels, pixels, split, .. } = self.tile;
        (self.stages.min(self.slabs) * self.slab * (channels + pixels)).max(split * channels * pixels)
    }

    /// The iterations of a work-item's loops for one slab: multiplying its terms, and fetching and placing the next.
    pub fn slab_iterations(&self) -> usize {
        let Tile { channels, pixels, item_channels, item_pixels, split, .. } = self.tile;
        let term = item_channels * (item_pixels + 2) + (item_channels + item_pixels) / 4 + 4;
        let copies = (self.slab * (pixels + channels / 4)).div_ceil(self.tile.group_size()) + 1;
        self.slab.div_ceil(split) * term + 2 * copies + 6
    }

    pub fn recipe(&self, step: &Step, conv: &Conv) -> Recipe {
        let tile = self.tile;
        let extra_terms = conv.depth().next_multiple_of(self.slab) - conv.depth();
        let panels = Panels { extra_terms, ..Panels::new(conv, tile.channels, TermOrder::ByChannel) };
        let macros = [
            ("TILE_CHANNELS", tile.channels),
            ("TILE_PIXELS", tile.pixels),
            ("ITEM_CHANNELS", tile.item_channels),
            ("ITEM_PIXELS", tile.item_pixels),
            ("SPLIT", tile.split),
            ("SLAB", self.slab),
            ("BY_ROW", self.by_row.into()),
            ("STAGES", self.stages),
            ("PIECE", self.piece),
            ("LOCAL_FLOATS", self.local_floats()),
            ("GROUPS_AT_ONCE", tile.groups_at_once()),
        ];
        let groups = step.extent(&[0, 2, 3]).div_ceil(tile.pixels) * panels.panels();
        let geometry = Geometry { groups, group_size: tile.group_size(), local_bytes: 4 * self.local_floats() };
        let recipe = Recipe::windowed(include_str!("kernels/conv_tiled.cl"), geometry, &macros);
        Recipe { width: self.width, panels: Some(panels), ..recipe }
    }
}
