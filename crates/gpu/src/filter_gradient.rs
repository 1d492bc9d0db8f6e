//! Spreading the gradient of a filter over work-items.
//!
//! It has few sums, and long ones. So the pixels are cut into parts that different work-items sum, and a second launch
//! adds the parts in a fixed order.

use std::fmt;

use sextant_drivers::{Geometry, Properties};
use sextant_graph::primitive::Window;
use sextant_plan::{FilterGradient, Nchw, Step, View};

use crate::codegen::{Coordinate, Lie, four};
use crate::shapes::{full_load, geometry};
use crate::source::Recipe;
use crate::tiled::{RESERVED_BYTES, can_copy, copies_asynchronously};

/// The most rows or columns of a padded window that the tiled kernel's masks hold.
const MAX_MASKED: usize = 15;

/// The most pixels that a work-item of the direct kernel sums.
const MAX_DIRECT_PIXELS: usize = 768;

/// How a work-group divides its sums: output channels by terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    outputs: usize,
    terms: usize,
    item_outputs: usize,
    item_terms: usize,
    /// The pixels in a slab.
    slab: usize,
}

const fn tile(group: [usize; 2], item: [usize; 2], slab: usize) -> Tile {
    Tile { outputs: group[0], terms: group[1], item_outputs: item[0], item_terms: item[1], slab }
}

/// 72 and 144 terms are whole channels of a 3x3 filter, and 160 hold three channels of a 7x7 one.
const TILES: &[Tile] = &[
    tile([64, 144], [8, 9], 16),
    tile([128, 72], [8, 9], 16),
    tile([64, 128], [8, 8], 16),
    tile([64, 160], [8, 10], 16),
    tile([64, 64], [8, 4], 16),
    tile([32, 64], [4, 4], 32),
    tile([32, 32], [4, 2], 32),
    tile([16, 32], [2, 2], 32),
];

impl Tile {
    fn group_size(&self) -> usize {
        self.outputs / self.item_outputs * (self.terms / self.item_terms)
    }

    /// The work-groups that should fit on a compute unit together, which bounds each one's registers.
    fn groups_at_once(&self) -> usize {
        if self.item_outputs * self.item_terms > 32 { 3 } else { 4 }
    }
}

/// One way to do it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Tiled { tile: Tile, stages: usize, parts: usize },
    Direct { outputs: usize, terms: usize, parts: usize },
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tiled { tile, .. } => {
                write!(f, "filter-tiled/{}x{}-{}x{}", tile.outputs, tile.terms, tile.item_outputs, tile.item_terms)
            }
            Self::Direct { outputs, terms, .. } => write!(f, "filter-direct/{outputs}x{terms}"),
        }
    }
}

fn tiles(core: &FilterGradient, outputs: usize, terms: usize) -> usize {
    core.groups * core.group_outputs().div_ceil(outputs) * core.depth().div_ceil(terms)
}

fn weights(core: &FilterGradient) -> usize {
    core.gradient.shape.channels * core.depth()
}

/// The pixels in one copy of the gradient, and in one of the input.
fn pieces(core: &FilterGradient) -> [usize; 2] {
    let is_vector = |shape: Nchw, view: &View| four(&shape.array(), view, &[2, 3]) == Lie::Vector;
    let is_pointwise = core.source.windows == [Window::POINT; 2] && is_vector(core.source.shape, &core.source.view);
    [is_vector(core.gradient.shape, &core.gradient.view), is_pointwise].map(|is_vector| if is_vector { 4 } else { 1 })
}

fn local_floats(tile: Tile, stages: usize) -> usize {
    stages * (tile.outputs + tile.terms) * (tile.slab + 4)
}

/// A guess, from the instructions that the busiest compute unit issues, and the traffic of the parts.
fn nanoseconds(core: &FilterGradient, tile: Tile, parts: usize, device: &Properties) -> f64 {
    const CYCLE: f64 = 0.57;
    const LAUNCH: f64 = 1500.0;
    const PART_OF_A_WEIGHT: f64 = 0.003;
    let groups = (tiles(core, tile.outputs, tile.terms) * parts).div_ceil(device.compute_units.max(1));
    let (resident, slabs) = (groups.min(tile.groups_at_once()), core.pixels().div_ceil(tile.slab).div_ceil(parts));
    let (sums, [gradient_piece, source_piece]) = (tile.item_outputs * tile.item_terms, pieces(core));
    let copies = tile.slab * (tile.outputs / gradient_piece + tile.terms / source_piece) / tile.group_size();
    let slab = tile.slab * sums + tile.slab * (tile.item_outputs + tile.item_terms) + 6 * copies + 60;
    let warps = tile.group_size() as f64 / 128.0;
    let issuing = groups as f64 * warps * (slabs as f64 * slab as f64 + 8.0 * sums as f64 + 300.0) * CYCLE;
    let latency = groups.div_ceil(resident) as f64 * (700.0 + 60.0 * slabs as f64);
    let adding = if parts > 1 { LAUNCH + PART_OF_A_WEIGHT * parts as f64 * weights(core) as f64 } else { 0.0 };
    issuing * (1.0 + 0.4 / (resident as f64 * warps)) + latency + adding
}

/// With its time.
fn tiled(core: &FilterGradient, tile: Tile, device: &Properties) -> Option<(Method, f64)> {
    let is_masked = !core.source.is_padded() || core.source.windows.iter().all(|window| window.kernel <= MAX_MASKED);
    let fits = |&stages: &usize| 4 * local_floats(tile, stages) + RESERVED_BYTES <= device.local_bytes;
    let stages = (2..=if copies_asynchronously(device) { 3 } else { 2 }).rfind(fits)?;
    let (slabs, count) = (core.pixels().div_ceil(tile.slab), tiles(core, tile.outputs, tile.terms));
    // Long runs of additions lose precision.
    let fewest = core.pixels().div_ceil(1 << 14);
    let parts = |quarters: usize| (device.compute_units * quarters / 4 / count).max(fewest).min(slabs);
    let timed = |parts: usize| (slabs.div_ceil(slabs.div_ceil(parts)), nanoseconds(core, tile, parts, device));
    let (parts, time) =
        [0, 1, 2, 4, 8, 12, 16, 24, 36].map(parts).map(timed).into_iter().min_by(|a, b| a.1.total_cmp(&b.1))?;
    (is_masked && tile.group_size() <= device.max_group_size).then_some((Method::Tiled { tile, stages, parts }, time))
}

fn direct(core: &FilterGradient, outputs: usize, terms: usize, device: &Properties) -> Method {
    let (outputs, terms) = (outputs.min(core.group_outputs()), terms.min(core.depth()));
    let wanted = (full_load(device) / tiles(core, outputs, terms)).min(core.pixels() / 16);
    Method::Direct { outputs, terms, parts: wanted.max(core.pixels().div_ceil(MAX_DIRECT_PIXELS)) }
}

/// The best guess first, the plainest last. The tiled ones come with their times.
pub fn methods(step: &Step, core: &FilterGradient, device: &Properties) -> Vec<(Method, f64)> {
    let tiles = if can_copy(step, device) { TILES } else { &[] };
    let mut methods: Vec<_> = tiles.iter().filter_map(|&tile| tiled(core, tile, device)).collect();
    methods.sort_by(|a, b| a.1.total_cmp(&b.1));
    // Every tile would be mostly padding for a narrow group.
    let is_first = !device.fast_local_memory || (core.groups > 1 && core.group_outputs() <= 4);
    let (wide, plainest) = (direct(core, 4, 9, device), direct(core, 1, 1, device));
    methods.splice(
        if is_first { 0..0 } else { methods.len()..methods.len() },
        (wide != plainest).then_some((wide, if is_first { 0.0 } else { f64::MAX })),
    );
    methods.push((plainest, f64::MAX));
    methods
}

pub fn coordinates() -> Vec<Coordinate> {
    vec![("channel", vec![0]), ("term", vec![1, 2, 3])]
}

impl Method {
    fn parts(self) -> usize {
        let (Self::Tiled { parts, .. } | Self::Direct { parts, .. }) = self;
        parts
    }

    /// The rounds of a work-item's main loop, and the iterations of the loops in each.
    pub fn iterations(self, core: &FilterGradient) -> (usize, usize) {
        let pixels = core.pixels().div_ceil(self.parts());
        let (rounds, each) = match self {
            Self::Tiled { tile, .. } => {
                let products = tile.slab / 4 * (tile.item_outputs + 4 * tile.item_terms * (tile.item_outputs + 2) + 4);
                let copies = 2 * tile.slab * (tile.outputs + tile.terms) / tile.group_size();
                (pixels.div_ceil(tile.slab) + 2, products + copies + 2 * MAX_MASKED + 12)
            }
            Self::Direct { outputs, terms, .. } => (pixels, outputs + terms * (outputs + 2) + 3),
        };
        if self.parts() > rounds * each { (self.parts(), 1) } else { (rounds, each) }
    }

    /// Launches that are not tiled have work-groups of this size.
    pub fn recipe(self, core: &FilterGradient, group_size: usize, device: &Properties) -> Recipe {
        let parts = self.parts();
        let (body, geometry, macros) = match self {
            Self::Tiled { tile, stages, .. } => {
                let [gradient_piece, source_piece] = pieces(core);
                let macros = vec![
                    ("TILE_OUTPUTS", tile.outputs),
                    ("TILE_TERMS", tile.terms),
                    ("ITEM_OUTPUTS", tile.item_outputs),
                    ("ITEM_TERMS", tile.item_terms),
                    ("SLAB", tile.slab),
                    ("STAGES", stages),
                    ("GRADIENT_PIECE", gradient_piece),
                    ("SOURCE_PIECE", source_piece),
                    ("GROUPS_AT_ONCE", tile.groups_at_once()),
                ];
                let (groups, local_bytes) =
                    (parts * tiles(core, tile.outputs, tile.terms), 4 * local_floats(tile, stages));
                let geometry = Geometry { groups, group_size: tile.group_size(), local_bytes };
                (include_str!("kernels/filter_tiled.cl"), geometry, macros)
            }
            Self::Direct { outputs, terms, .. } => {
                let geometry = geometry(parts * tiles(core, outputs, terms), group_size, 0);
                (
                    include_str!("kernels/filter_direct.cl"),
                    geometry,
                    vec![("ITEM_OUTPUTS", outputs), ("ITEM_TERMS", terms)],
                )
            }
        };
        let macros = [macros, vec![("PARTS", parts)]].concat();
        if parts == 1 {
            return Recipe::new(body, geometry, &macros, coordinates());
        }
        let earlier = vec![Recipe::new(body, geometry, &macros, Vec::new())];
        Recipe { earlier, scratch: parts.saturating_mul(weights(core)), ..adding(core, parts, group_size, device) }
    }
}

pub fn adding(core: &FilterGradient, parts: usize, group_size: usize, device: &Properties) -> Recipe {
    let is_shared = device.fast_local_memory && device.local_bytes >= 4 * group_size.max(4);
    let wanted = (full_load(device) / weights(core)).min(parts / 4).min(group_size / 8);
    let lanes = if is_shared { 1 << wanted.max(1).ilog2() } else { 1 };
    let geometry = geometry(weights(core).next_multiple_of(group_size / lanes) * lanes, group_size, 0);
    let geometry = Geometry { local_bytes: if lanes > 1 { 4 * group_size } else { 0 }, ..geometry };
    let macros = [("WEIGHTS", weights(core)), ("TERMS", core.depth()), ("PARTS", parts), ("LANES", lanes)];
    Recipe::new(include_str!("kernels/filter_parts.cl"), geometry, &macros, coordinates())
}
