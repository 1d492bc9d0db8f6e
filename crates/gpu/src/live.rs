//! Giving a convolution's kernel weights that change from run to run.

use sextant_plan::{Conv, LiveFilter, Packing, Panels, Step, TermOrder, View};

use crate::codegen::may_align;
use crate::shapes::geometry;
use crate::source::Recipe;

/// The terms that a work-item moves: a sector of memory.
const RUN: usize = 8;

/// The macros for the filter's strides.
pub fn steps(live: &LiveFilter) -> [(&'static str, usize); 5] {
    let names = ["LIVE_GROUP_STEP", "LIVE_OUTPUT_STEP", "LIVE_CHANNEL_STEP", "LIVE_ROW_STEP", "LIVE_COLUMN_STEP"];
    std::array::from_fn(|axis| (names[axis], live.view.strides[axis]))
}

/// The recipe, reading the filter where it lies if it wants it so, and else after a launch that packs it.
pub fn adapt(mut recipe: Recipe, step: &Step, conv: &Conv, live: &LiveFilter, group_size: usize) -> Recipe {
    let is_row_major = live.view.strides == View::row_major(live.view.slot, &conv.grouped_shape()).strides;
    let is_aligned = may_align(step) && live.view.offset.is_multiple_of(4);
    if recipe.panels.is_none() && is_row_major && !live.flipped && is_aligned {
        return recipe;
    }
    let panels = recipe.panels.take().unwrap_or_else(|| Panels::new(conv, 1, TermOrder::ByChannel));
    let terms = panels.panel_len() / panels.width;
    let macros = [
        ("PANEL_WIDTH", panels.width),
        ("RUN", RUN),
        ("BY_TAP", (panels.order == TermOrder::ByTap).into()),
        ("FLIPPED", live.flipped.into()),
    ];
    let sizes = [&[("PANEL_TERMS", terms)], &steps(live)[..]].concat();
    let items = panels.panels() * panels.width * terms.div_ceil(RUN);
    let pack = Recipe::new(include_str!("kernels/pack.cl"), geometry(items, group_size, 0), &macros, Vec::new());
    Recipe {
        earlier: vec![Recipe { only_packs: true, ..pack.sized(&sizes) }],
        scratch: panels.panels().saturating_mul(panels.panel_len()),
        ..recipe
    }
}
