//! Convolutions and the gradients of their filters over channels-last halves, by `wgmma` on compute capability 9.0.

mod cost;
mod launches;
mod packing;
mod problem;

use std::fmt;

use sextant_drivers::{Dialect, Properties, TensorCores};
use sextant_plan::Step;

use crate::tensor::UNIT_BYTES;
use problem::Problem;

/// The fastest is nearly always among so many tiles.
const MAX_OFFERED: usize = 5;

/// How a work-group divides its outputs. `kernels/wide_product.cl` explains the words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Tile {
    /// The most.
    channels: usize,
    /// The groups of four warps, and the strips of each.
    teams: usize,
    strips: usize,
    /// The most.
    stages: usize,
    lag: usize,
    /// The work-groups that should fit on a compute unit together.
    at_once: usize,
}

const fn tile(channels: usize, [teams, strips]: [usize; 2], [stages, lag]: [usize; 2], at_once: usize) -> Tile {
    Tile { channels, teams, strips, stages, lag, at_once }
}

const FORWARD: &[Tile] = &[
    tile(256, [2, 1], [4, 1], 1),
    tile(128, [2, 2], [4, 1], 1),
    tile(128, [2, 1], [6, 1], 1),
    tile(128, [2, 1], [3, 0], 2),
    tile(128, [1, 1], [3, 0], 3),
    tile(128, [1, 1], [2, 0], 4),
    tile(192, [2, 1], [2, 0], 2),
    tile(64, [2, 2], [2, 0], 2),
    tile(64, [2, 1], [3, 0], 3),
    tile(64, [1, 2], [2, 0], 4),
    tile(64, [1, 1], [3, 0], 4),
];
const GRADIENT: &[Tile] = &[
    tile(256, [2, 1], [4, 1], 1),
    tile(128, [2, 2], [4, 1], 1),
    tile(128, [2, 1], [3, 0], 2),
    tile(128, [2, 1], [6, 1], 1),
    tile(64, [1, 3], [3, 0], 2),
    tile(64, [1, 3], [2, 0], 3),
    tile(64, [2, 2], [2, 0], 2),
    tile(64, [2, 1], [3, 0], 3),
    tile(64, [1, 1], [3, 0], 4),
];

impl Tile {
    fn lines(&self) -> usize {
        64 * self.teams * self.strips
    }
}

/// Whether the device can run these kernels.
pub fn is_possible(device: &Properties) -> bool {
    device.tensor_cores == TensorCores::WarpGroup && matches!(device.dialect, Dialect::Cuda(_))
}

/// A tile, fitted to a step and a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Product {
    problem: Problem,
    tile: Tile,
    /// Of a work-group.
    channels: usize,
    stages: usize,
    /// The work-groups that share each sum.
    parts: usize,
}

impl Product {
    /// The best guess first.
    pub fn all(step: &Step, device: &Properties) -> Vec<Self> {
        let Some(problem) = Problem::of(step).filter(|_| is_possible(device)) else { return Vec::new() };
        let tiles = if problem.is_gradient { GRADIENT } else { FORWARD };
        let fitted = tiles.iter().filter_map(|&tile| Self::fit(problem, tile, device));
        let mut all = Vec::from_iter(fitted.map(|one| (one, cost::nanoseconds(&one, device))));
        all.sort_by(|a, b| a.1.total_cmp(&b.1));
        all.into_iter().map(|(one, _)| one).take(MAX_OFFERED).collect()
    }

    fn fit(problem: Problem, tile: Tile, device: &Properties) -> Option<Self> {
        let Problem { outputs, slabs, is_gradient, .. } = problem;
        let channels =
            outputs.div_ceil(outputs.div_ceil(tile.channels)).next_multiple_of(if is_gradient { 64 } else { 32 });
        let mut fitted = Self { problem, tile, channels, stages: 1, parts: 1 };
        if is_gradient {
            // Long runs of additions lose precision.
            let filling = device.compute_units * tile.at_once / fitted.groups(problem.lines);
            fitted.parts = slabs.div_ceil(slabs.div_ceil(filling.min(slabs / 4).max(slabs.div_ceil(256))));
        }
        fitted.stages = tile.stages.min(slabs.div_ceil(fitted.parts));
        let room = device.local_bytes.min(UNIT_BYTES / tile.at_once - 1024);
        (fitted.local_bytes() <= room && 2 * channels > tile.channels - 64).then_some(fitted)
    }

    fn panels(&self) -> usize {
        self.problem.groups * self.problem.outputs.div_ceil(self.channels)
    }

    fn groups(&self, lines: usize) -> usize {
        self.parts * self.panels() * lines.div_ceil(self.tile.lines())
    }

    /// With room to align them.
    fn local_bytes(&self) -> usize {
        self.stages * (self.tile.lines() + self.channels) * 128 + 1024
    }
}

impl fmt::Display for Product {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (tile, kind) = (self.tile, if self.problem.is_gradient { "filter-" } else { "" });
        write!(f, "{kind}wide/{}x{}-{}x{}", tile.channels, tile.lines(), tile.at_once, 128 * tile.teams)
    }
}
