//! How each of the untiled kernels spreads a step over work-items.

use std::sync::Arc;

use sextant_drivers::{Geometry, Properties};
use sextant_graph::primitive::Reduction;
use sextant_graph::shape;
use sextant_plan::{Conv, Core, Nchw, Packing, Panels, Source, Step, TermOrder};

use crate::codegen::{Four, four};
use crate::source::Recipe;

fn geometry(items: usize, group_size: usize, local_floats: usize) -> Geometry {
    Geometry { groups: items.div_ceil(group_size), group_size, local_bytes: 4 * local_floats }
}

/// The work-items that keep the whole device busy.
pub fn full_load(device: &Properties) -> usize {
    device.compute_units * 1024
}

pub fn map(step: &Step, group_size: usize) -> Recipe {
    let (axes, positions) = (step.output.axis_order(), shape::len(&step.shape));
    let is_vector = step.views().all(|view| four(&step.shape, view, &axes) != Four::Scattered);
    let width = if is_vector { 4 } else { 1 };
    Recipe {
        body: include_str!("kernels/map.cl"),
        macros: vec![("POSITIONS", positions)],
        coordinates: vec![("position", axes)],
        width,
        geometry: geometry(positions / width, group_size, 0),
        packing: None,
    }
}

/// A step's axes between rows and within one, each in the order of memory, and whether rows are contiguous there.
fn row_axes(step: &Step, axes: &[usize]) -> (Vec<usize>, Vec<usize>, bool) {
    let order = step.walk_order();
    let (within, between): (Vec<usize>, Vec<usize>) = order.iter().partition(|axis| axes.contains(axis));
    let is_contiguous = order.last() == within.last();
    (between, within, is_contiguous)
}

/// A row of this length is worth sharing even where local memory is slow.
pub const LONG_ROW: usize = 1 << 13;

/// The work-items that should share a row.
pub fn row_lanes(step: &Step, axes: &[usize], device: &Properties, group_size: usize) -> usize {
    let (between, within, is_contiguous) = row_axes(step, axes);
    let coalescing = if is_contiguous { 16 } else { 1 };
    let wanted = (full_load(device) / step.extent(&between)).max(coalescing).min(step.extent(&within) / 4);
    let is_shared = device.fast_local_memory || step.extent(&within) >= LONG_ROW;
    if is_shared { wanted.next_power_of_two().min(group_size) } else { 1 }
}

pub fn rows(step: &Step, axes: &[usize], reduced: bool, lanes: usize, group_size: usize) -> Recipe {
    let (between, within, _) = row_axes(step, axes);
    let (rows, length) = (step.extent(&between), step.extent(&within));
    let passes: Vec<Reduction> = step.expression.reductions().map(|(_, reduction, _)| reduction).collect();
    let max_passes =
        passes.iter().rev().fold(0, |bits, &reduction| 2 * bits + usize::from(reduction == Reduction::Max));
    Recipe {
        body: include_str!("kernels/rows.cl"),
        macros: vec![
            ("ROWS", rows),
            ("ROW_LENGTH", length),
            ("STORED", if reduced { 1 } else { length }),
            ("LANES", lanes),
            ("PASSES", passes.len()),
            ("MAX_PASSES", max_passes),
        ],
        coordinates: vec![("row", between), ("position", within)],
        width: 1,
        geometry: Geometry {
            groups: rows.div_ceil(group_size / lanes),
            group_size,
            local_bytes: if lanes > 1 { 4 * group_size.next_multiple_of(4) } else { 0 },
        },
        packing: None,
    }
}

/// Whether the sliding kernel can unroll a window.
pub fn is_small(source: &Source) -> bool {
    let [down, across] = source.windows;
    down.span() <= 9 && down.stride <= 4 && across.kernel <= 9
}

pub fn sliding(step: &Step, source: &Source, stack: usize, group_size: usize) -> Recipe {
    let output = Nchw::of(&step.shape);
    let items = output.batch * output.channels * output.height.div_ceil(stack) * output.width;
    let is_max = matches!(&step.core, Core::Pool(pool) if pool.reduction == Reduction::Max);
    let macros = [
        ("STACK", stack),
        ("IS_SMALL", is_small(source).into()),
        ("IS_MAX", is_max.into()),
        ("WEIGHTED", matches!(step.core, Core::Conv(_)).into()),
    ];
    Recipe::windowed(include_str!("kernels/sliding.cl"), geometry(items, group_size, 0), &macros)
}

pub fn direct(step: &Step, conv: &Conv, (channels, pixels): (usize, usize), group_size: usize) -> Recipe {
    let (output, panels) = (Nchw::of(&step.shape), Panels::new(conv, channels, TermOrder::ByTap));
    let items = panels.panels() * (output.batch * output.plane()).div_ceil(pixels);
    let macros = [("ITEM_CHANNELS", channels), ("ITEM_PIXELS", pixels)];
    let recipe = Recipe::windowed(include_str!("kernels/conv_direct.cl"), geometry(items, group_size, 0), &macros);
    Recipe { packing: Some(Arc::new(panels)), ..recipe }
}

/// Whether a convolution is one matrix times one vector.
pub fn is_matvec(step: &Step, conv: &Conv) -> bool {
    shape::len(&step.shape) == conv.outputs() && conv.groups == 1 && conv.source.taps() == 1 && !conv.source.is_padded()
}

pub fn matvec(conv: &Conv, group_size: usize) -> Recipe {
    let is_vector = conv.depth().is_multiple_of(4)
        && conv.source.strides().channels == 1
        && conv.source.view.offset.is_multiple_of(4);
    let piece = if is_vector { 4 } else { 1 };
    let lanes = (conv.depth() / (8 * piece)).next_power_of_two().max(32).min(group_size);
    let groups = conv.outputs().div_ceil(group_size / lanes);
    let geometry = Geometry { groups, group_size, local_bytes: 4 * group_size.next_multiple_of(4) };
    Recipe::windowed(include_str!("kernels/matvec.cl"), geometry, &[("LANES", lanes), ("PIECE", piece)])
}
