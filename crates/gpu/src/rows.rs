//! Spreading a step with reductions over work-items.

use sextant_drivers::{Dialect, Geometry, Properties};
use sextant_graph::primitive::Reduction;
use sextant_plan::Step;

use crate::codegen::{Lie, four_in};
use crate::shapes::full_load;
use crate::source::Recipe;

/// A row of this length is worth sharing even where local memory is slow.
pub const LONG_ROW: usize = 1 << 13;

/// The rounds that a work-item makes over a part of a long row: enough to pay for the meeting, and few enough for a
/// plain sum to stay precise.
const ROUNDS: std::ops::RangeInclusive<usize> = 4..=256;

/// A step's axes between rows and within one, each in the order of memory, and whether rows are contiguous there.
pub fn row_axes(step: &Step, axes: &[usize]) -> (Vec<usize>, Vec<usize>, bool) {
    let order = step.walk_order();
    let (within, between): (Vec<usize>, Vec<usize>) = order.iter().partition(|axis| axes.contains(axis));
    let is_contiguous = order.last() == within.last();
    (between, within, is_contiguous)
}

/// The work-items that should share a row.
pub fn lanes(step: &Step, axes: &[usize], device: &Properties, group_size: usize) -> usize {
    let (between, within, is_contiguous) = row_axes(step, axes);
    let coalescing = if is_contiguous { 16 } else { 1 };
    let wanted =
        (full_load(device) / step.typical_extent(&between)).max(coalescing).min(step.typical_extent(&within) / 4);
    let is_shared = device.fast_local_memory || step.typical_extent(&within) >= LONG_ROW;
    if is_shared { wanted.next_power_of_two().min(group_size) } else { 1 }
}

/// The number of passes, and a bit for each that is a maximum.
fn passes(step: &Step) -> [(&'static str, usize); 2] {
    let passes: Vec<Reduction> = step.expression.reductions().map(|(_, reduction, _)| reduction).collect();
    let maxima = passes.iter().rev().fold(0, |bits, &reduction| 2 * bits + usize::from(reduction == Reduction::Max));
    [("PASSES", passes.len()), ("MAX_PASSES", maxima)]
}

pub fn recipe(step: &Step, axes: &[usize], reduced: bool, lanes: usize, group_size: usize) -> Recipe {
    let (between, within, _) = row_axes(step, axes);
    let (rows, length) = (step.extent(&between), step.extent(&within));
    let sizes = [("ROWS", rows), ("ROW_LENGTH", length), ("STORED", if reduced { 1 } else { length })];
    let geometry = Geometry {
        groups: rows.div_ceil(group_size / lanes),
        group_size,
        local_bytes: if lanes > 1 { 4 * group_size.next_multiple_of(4) } else { 0 },
    };
    let coordinates = vec![("row", between), ("position", within)];
    Recipe::new(
        include_str!("kernels/rows.cl"),
        geometry,
        &[&[("LANES", lanes)], &passes(step)[..]].concat(),
        coordinates,
    )
    .sized(&sizes)
}

/// How long rows are shared among work-groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sharing {
    pub parts: usize,
    pub group_size: usize,
    width: usize,
}

impl Sharing {
    /// The best guess first. There is none for rows that are short, or that lie across the memory.
    pub fn all(step: &Step, axes: &[usize], device: &Properties, group_size: usize) -> Vec<Self> {
        let (between, within, is_contiguous) = row_axes(step, axes);
        let (rows, length) = (step.typical_extent(&between), step.typical_extent(&within));
        if length < LONG_ROW / 4 || !is_contiguous || device.local_bytes < 4 * (group_size + 16) {
            return Vec::new();
        }
        let is_vector = step.operands.iter().any(|view| four_in(step, view, &within) == Lie::Vector);
        let width = if is_vector { 4 } else { 1 };
        let sharing = |group_size: usize, wanted: usize| {
            let rounds = length.div_ceil(group_size * width);
            let each = rounds.div_ceil(wanted).clamp(*ROUNDS.start(), *ROUNDS.end());
            Self { parts: rounds.div_ceil(each), group_size, width }
        };
        // A second launch costs as much as a large work-group takes for a few rounds.
        let is_few = rows <= device.compute_units && matches!(device.dialect, Dialect::Cuda(_));
        let whole = sharing(if is_few { device.max_group_size.min(512) } else { group_size }, 1);
        let spread = sharing(group_size, (4 * full_load(device) / group_size).div_ceil(rows));
        let is_short = length <= 32 * whole.group_size * width || rows * group_size >= full_load(device);
        let mut all = if is_short { vec![whole, spread] } else { vec![spread, whole] };
        all.dedup_by_key(|sharing| (sharing.parts > 1, sharing.group_size));
        all
    }

    /// Of a work-item over its part of a row.
    pub fn rounds(self, length: usize) -> usize {
        length.div_ceil(self.group_size * self.width).div_ceil(self.parts)
    }

    pub fn recipe(self, step: &Step, axes: &[usize], reduced: bool) -> Recipe {
        let (Self { parts, group_size, width }, (between, within, _)) = (self, row_axes(step, axes));
        let (rows, last) = (step.extent(&between), step.expression.reductions().count());
        let launch = |launch: usize| {
            let sizes = [("ROWS", rows), ("ROW_LENGTH", step.extent(&within))];
            let own = [("PARTS", parts), ("LAUNCH", launch), ("IS_REDUCED", reduced.into())];
            let macros = [&own[..], &passes(step)].concat();
            let groups = if launch == last && reduced { rows } else { rows * parts };
            let geometry = Geometry { groups, group_size, local_bytes: 4 * (group_size.next_multiple_of(4) + 16) };
            let coordinates = vec![("row", between.clone()), ("position", within.clone())];
            Recipe { width, ..Recipe::new(include_str!("kernels/long_rows.cl"), geometry, &macros, coordinates) }
                .sized(&sizes)
        };
        match parts {
            1 => launch(last),
            _ => Recipe { earlier: (0..last).map(launch).collect(), scratch: last * rows * parts, ..launch(last) },
        }
    }
}
