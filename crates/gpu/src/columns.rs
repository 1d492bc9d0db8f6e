//! Spreading a reduction over work-items where its rows lie side by side in 16-bit memory.

use sextant_drivers::{Geometry, Properties};
use sextant_graph::primitive::Reduction;
use sextant_plan::{Core, Step};

use crate::codegen::{Lie, may_align, spread};
use crate::rows::row_axes;
use crate::shapes::full_load;
use crate::source::Recipe;

const WIDTH: usize = 8;
/// The work-items that read one line of a cache.
const ACROSS: usize = 8;
/// The rounds of a work-item: enough to pay for the meeting, and few enough for a plain sum to stay precise.
const ROUNDS: [usize; 2] = [4, 256];

/// How `kernels/columns.cl` is launched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Columns {
    parts: usize,
}

impl Columns {
    pub fn fit(step: &Step, device: &Properties, group_size: usize) -> Option<Self> {
        let Core::Rows { axes, reduced: true } = &step.core else { return None };
        step.halves()?;
        let (between, within, _) = row_axes(step, axes);
        let is_vector = |view| spread(&step.shape, view, &between, WIDTH) == Lie::Vector;
        let suits = may_align(step)
            && step.operands.iter().any(|view| view.format.is_half() && is_vector(view))
            && step.expression.reductions().count() == 1
            && group_size >= ACROSS * WIDTH
            && device.local_bytes >= 4 * group_size * WIDTH;
        if !suits {
            return None;
        }
        let tiles = step.typical_extent(&between).div_ceil(ACROSS * WIDTH);
        let rounds = step.typical_extent(&within).div_ceil(group_size / ACROSS);
        let each = rounds.div_ceil((full_load(device) / group_size).div_ceil(tiles)).clamp(ROUNDS[0], ROUNDS[1]);
        Some(Self { parts: rounds.div_ceil(each) })
    }

    /// Of a work-item in either launch.
    pub fn rounds(self, length: usize, group_size: usize) -> usize {
        length.div_ceil(self.parts).max(self.parts).div_ceil(group_size / ACROSS)
    }

    pub fn recipe(self, step: &Step, axes: &[usize], group_size: usize) -> Recipe {
        let (between, within, _) = row_axes(step, axes);
        let is_max = step.expression.reductions().any(|(_, reduction, _)| reduction == Reduction::Max);
        let rows = step.extent(&between);
        let launch = |is_second: bool| {
            let (width, parts) = if is_second { (1, 1) } else { (WIDTH, self.parts) };
            let macros = [
                ("ACROSS", ACROSS),
                ("PARTS", parts),
                ("IS_MAX", is_max.into()),
                ("IS_SECOND", is_second.into()),
                ("IS_LAST", (parts == 1).into()),
            ];
            let groups = rows.div_ceil(ACROSS * width) * parts;
            let geometry = Geometry { groups, group_size, local_bytes: 4 * group_size * width };
            let coordinates = vec![("row", between.clone()), ("position", within.clone())];
            let mut recipe = Recipe::new(include_str!("kernels/columns.cl"), geometry, &macros, coordinates);
            let length = ("ROW_LENGTH", if is_second { self.parts } else { step.extent(&within) });
            recipe.sizes.push(("ROWS", rows));
            if is_second { &mut recipe.macros } else { &mut recipe.sizes }.push(length);
            Recipe { width, along: 0, ..recipe }
        };
        match self.parts {
            1 => launch(false),
            parts => Recipe { earlier: vec![launch(false)], scratch: parts * rows, ..launch(true) },
        }
    }
}
