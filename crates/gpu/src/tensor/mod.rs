//! Convolutions and the gradients of their filters on NVIDIA's tensor cores.
//!
//! At full precision each factor is split in two TF32 numbers, and three products stand in for one.

mod cost;
mod launches;
mod packing;
mod problem;
mod tiles;

use std::fmt;

use sextant_drivers::{Properties, TensorCores};
use sextant_plan::Step;

use crate::tiled::RESERVED_BYTES;
use problem::Problem;
use tiles::Tile;

/// Only so many tiles are offered for a step. The fastest is nearly always among them.
const MAX_OFFERED: usize = 5;
/// The most floats of a packed gradient, which would otherwise add much to the memory of training.
const MAX_PACKED: usize = 1 << 25;
/// The shared memory of a compute unit that has `wgmma`. Each work-group takes a KiB more than it asks for.
pub const UNIT_BYTES: usize = 228 << 10;
const MAX_STAGES: usize = 4;

/// A tile, fitted to a step and a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Product {
    problem: Problem,
    tile: Tile,
    /// Of a work-group.
    channels: usize,
    slab: usize,
    stages: usize,
    /// The work-groups that share each sum.
    parts: usize,
}

impl Product {
    /// The best that fit, with a guess at its nanoseconds.
    pub fn all(step: &Step, device: &Properties) -> Vec<(Self, f64)> {
        let Some(problem) = Problem::of(step) else { return Vec::new() };
        let least = if step.precision.is_full() { TensorCores::FastWarp } else { TensorCores::Warp };
        let needs = |tile: &Tile| if tile.is_grouped { TensorCores::WarpGroup } else { least };
        let tiles = tiles::all(step.precision).filter(|tile| needs(tile) <= device.tensor_cores);
        let fitted =
            tiles.filter_map(|tile| (1..=tile.slab).rev().find_map(|slab| Self::fit(problem, tile, slab, device)));
        let mut all = Vec::from_iter(fitted.map(|one| (one, cost::nanoseconds(&one, device))));
        all.sort_by(|a, b| a.1.total_cmp(&b.1));
        all.truncate(MAX_OFFERED);
        all
    }

    /// With slabs of `most` chunks at most.
    fn fit(problem: Problem, tile: Tile, most: usize, device: &Properties) -> Option<Self> {
        let Problem { outputs, chunks, .. } = problem;
        let panels = outputs.div_ceil(tile.channels);
        let channels = outputs.div_ceil(panels).next_multiple_of(if tile.is_grouped { 8 } else { 16 });
        let most = most.min(chunks.div_ceil(tile.split));
        let slab = (most.div_ceil(2)..=most).rev().min_by_key(|&slab| chunks.div_ceil(slab) * (2 * slab + 1))?;
        let (slabs, mut fitted) = (chunks.div_ceil(slab), Self { problem, tile, channels, slab, stages: 1, parts: 1 });
        if problem.is_gradient {
            // Long runs of additions lose precision.
            let fewest = (chunks * packing::depth(problem.precision)).div_ceil(1 << 14);
            let filling = device.compute_units * tile.at_once / fitted.groups(problem.lines);
            fitted.parts = slabs.div_ceil(slabs.div_ceil(filling.min(slabs / (4 * tile.split)).max(fewest)));
        }
        if tile.is_grouped {
            let room = (device.local_bytes - RESERVED_BYTES).min(UNIT_BYTES / tile.at_once - 1024) / 4;
            let slabs = slabs.div_ceil(fitted.parts);
            fitted.stages = (room / (slab * fitted.chunk_words() + 4)).min(MAX_STAGES).min(slabs);
            (fitted.stages >= slabs.min(if slab > 2 { 3 } else { 2 })).then_some(())?;
        }
        let fits = 4 * fitted.local_floats() + RESERVED_BYTES <= device.local_bytes
            && tile.group_size() <= device.max_group_size
            && fitted.packed() <= if problem.is_gradient { MAX_PACKED } else { i32::MAX as usize };
        (fits && 2 * slabs > tile.split).then_some(fitted)
    }

    fn panels(&self) -> usize {
        self.problem.groups * self.problem.outputs.div_ceil(self.channels)
    }

    fn groups(&self, lines: usize) -> usize {
        self.parts * self.panels() * lines.div_ceil(self.tile.lines())
    }

    fn chunk_words(&self) -> usize {
        self.channels * packing::words(self.problem.precision, self.tile.is_grouped)
    }

    /// With those of zeros that fill the last slab.
    fn chunks(&self) -> usize {
        self.problem.chunks.next_multiple_of(self.slab)
    }

    /// The floats of all the factors.
    fn packed(&self) -> usize {
        self.chunks().saturating_mul(self.panels() * self.chunk_words())
    }

    fn local_floats(&self) -> usize {
        let sums = self.tile.split * self.channels * (self.tile.lines() + 4);
        if self.tile.is_grouped {
            sums.max(self.stages * self.slab * self.chunk_words()) + 4 * self.stages
        } else {
            sums
        }
    }
}

impl fmt::Display for Product {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}tensor/{}", if self.problem.is_gradient { "filter-" } else { "" }, self.tile)
    }
}
