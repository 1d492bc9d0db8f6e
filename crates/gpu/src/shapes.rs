//! How each of the untiled kernels spreads a step over work-items.

use sextant_drivers::{Geometry, Properties};
use sextant_graph::primitive::Reduction;
use sextant_graph::shape;
use sextant_plan::{Conv, Core, Indexing, Nchw, Packing, Panels, PoolGradient, Source, Step, TermOrder, View};

use crate::codegen::{Lie, four_in, may_align, spread};
use crate::source::Recipe;

pub fn geometry(items: usize, group_size: usize, local_floats: usize) -> Geometry {
    Geometry { groups: items.div_ceil(group_size), group_size, local_bytes: 4 * local_floats }
}

/// The work-items that keep the whole device busy.
pub fn full_load(device: &Properties) -> usize {
    device.compute_units * 1024
}

/// Whether neighbouring columns are neighbours in each image that the core reads, as tiles need them.
pub fn reads_along_rows(step: &Step) -> bool {
    let images = if let Core::Conv(_) = step.core { 1 } else { 2 };
    step.core.reads(&step.shape).iter().take(images).all(|(view, shape)| shape[3] == 1 || view.strides[3] == 1)
}

/// Whether images lie channels-last.
pub fn is_channels_last(view: &View) -> bool {
    view.strides[1] == 1 && view.strides[2..].iter().any(|&stride| stride > 0)
}

/// The channels that a work-item of a sliding window takes together, up to `most`.
fn channel_width(step: &Step, most: usize) -> usize {
    let is_vector = |(view, shape): &(&View, Vec<usize>)| spread(shape, view, &[1], most) == Lie::Vector;
    let is_plain = match &step.core {
        Core::Conv(conv) => conv.group_outputs() == 1 && conv.filter.fixed().is_some(),
        _ => true,
    };
    let has_vectors =
        may_align(step) && is_channels_last(&step.output) && step.core.reads(&step.shape).iter().all(is_vector);
    if is_plain && has_vectors { most } else { 1 }
}

pub fn map(step: &Step, group_size: usize) -> Recipe {
    let (axes, positions) = (step.output.axis_order(), shape::len(&step.shape));
    let is_vector = |&width: &usize| {
        may_align(step) && step.views().all(|view| spread(&step.shape, view, &axes, width) != Lie::Scattered)
    };
    let width = [8, 4].into_iter().skip(step.halves().is_none().into()).find(is_vector).unwrap_or(1);
    let is_long = width == 8 && !step.is_flexible && positions >= 1 << 22;
    let rounds = if is_long && positions.is_multiple_of(4 * width * group_size) { 4 } else { 1 };
    let (geometry, coordinates) = (geometry(positions / width / rounds, group_size, 0), vec![("position", axes)]);
    Recipe { width, ..Recipe::new(include_str!("kernels/map.cl"), geometry, &[("ROUNDS", rounds)], coordinates) }
        .sized(&[("POSITIONS", positions)])
}

/// The output's axes up to the one that the largest operand lies along, and those after it, if both are long.
pub fn turned(step: &Step) -> Option<[Vec<usize>; 2]> {
    let (mut lines, along) = (step.output.axis_order(), *step.walk_order().last()?);
    let positions = lines.split_off(lines.iter().position(|&axis| axis == along)? + 1);
    let is_whole = |view: &View| view.strides[along] == 1 && positions.iter().any(|&axis| view.strides[axis] > 0);
    (step.typical(step.shape[along]) >= 8
        && step.typical_extent(&positions) >= 16
        && step.operands.iter().any(is_whole))
    .then_some([lines, positions])
}

pub fn turn(step: &Step, group_size: usize) -> Option<Recipe> {
    let [lines, positions] = turned(step)?;
    let width = if four_in(step, &step.output, &positions) == Lie::Vector { 4 } else { 1 };
    let sizes = [("LINES", step.extent(&lines)), ("POSITIONS", step.extent(&positions))];
    let groups = sizes[0].1.div_ceil(group_size / 8) * sizes[1].1.div_ceil(8 * width);
    let (geometry, coordinates) =
        (Geometry { groups, group_size, local_bytes: 0 }, vec![("line", lines), ("position", positions)]);
    Some(Recipe { width, ..Recipe::new(include_str!("kernels/turn.cl"), geometry, &[], coordinates) }.sized(&sizes))
}

/// Whether the sliding kernel can unroll a window.
pub fn is_small(source: &Source) -> bool {
    let [down, across] = source.windows;
    down.span() <= 9 && down.stride <= 4 && across.kernel <= 9
}

pub fn sliding(step: &Step, source: &Source, stack: usize, group_size: usize) -> Recipe {
    let (output, width) = (Nchw::of(&step.shape), channel_width(step, 8));
    let items = output.batch * output.channels / width * output.height.div_ceil(stack) * output.width;
    let is_max = matches!(&step.core, Core::Pool(pool) if pool.reduction == Reduction::Max);
    let macros = [
        ("STACK", stack),
        ("IS_SMALL", is_small(source).into()),
        ("IS_MAX", is_max.into()),
        ("WEIGHTED", matches!(step.core, Core::Conv(_)).into()),
        ("CHANNELS_FIRST", (!is_channels_last(&step.output)).into()),
    ];
    let panels = match &step.core {
        Core::Conv(conv) if width > 1 => {
            Some(Panels { groups: 1, group_outputs: conv.groups, ..Panels::new(conv, conv.groups, TermOrder::ByTap) })
        }
        _ => None,
    };
    let recipe = Recipe::windowed(include_str!("kernels/sliding.cl"), geometry(items, group_size, 0), &macros);
    Recipe { width, along: 1, panels, ..recipe }
}

pub fn direct(step: &Step, conv: &Conv, (channels, pixels): (usize, usize), group_size: usize) -> Recipe {
    let (output, panels) = (Nchw::of(&step.shape), Panels::new(conv, channels, TermOrder::ByTap));
    let items = panels.panels() * (output.batch * output.plane()).div_ceil(pixels);
    let macros = [("ITEM_CHANNELS", channels), ("ITEM_PIXELS", pixels)];
    let recipe = Recipe::windowed(include_str!("kernels/conv_direct.cl"), geometry(items, group_size, 0), &macros);
    Recipe { panels: Some(panels), ..recipe }
}

/// Whether the inputs under four neighbouring outputs lie together, and are few enough for registers.
pub fn has_strips(step: &Step, conv: &Conv) -> bool {
    let across = conv.source.windows[1];
    let reach = across.stride.saturating_mul(3).saturating_add(across.span());
    reach <= 16 && step.typical(step.shape[3]) >= 6 && reads_along_rows(step)
}

pub fn strips(step: &Step, conv: &Conv, channels: usize, group_size: usize) -> Recipe {
    let (output, panels) = (Nchw::of(&step.shape), Panels::new(conv, channels, TermOrder::ByChannel));
    let geometry = geometry(panels.panels() * output.batch * output.height * output.width.div_ceil(4), group_size, 0);
    let recipe = Recipe::windowed(include_str!("kernels/conv_strip.cl"), geometry, &[("ITEM_CHANNELS", channels)]);
    Recipe { panels: Some(panels), ..recipe }
}

/// Whether a convolution is one matrix times one vector.
pub fn is_matvec(step: &Step, conv: &Conv) -> bool {
    shape::len(&step.shape) == conv.outputs()
        && conv.groups == 1
        && conv.source.taps() == 1
        && !conv.source.is_padded()
        && conv.source.view.format.is_full()
}

/// An extent of the filter, as a kernel is chosen by it: that of a live one may be free.
pub fn typical_of_filter(step: &Step, conv: &Conv, extent: usize) -> usize {
    if conv.filter.live().is_some() { step.typical(extent) } else { extent }
}

pub fn matvec(step: &Step, conv: &Conv, group_size: usize) -> Recipe {
    let is_vector = (conv.filter.live().is_none() || may_align(step))
        && conv.depth().is_multiple_of(4)
        && conv.source.strides().channels == 1
        && conv.source.view.offset.is_multiple_of(4);
    let piece = if is_vector { 4 } else { 1 };
    let lanes = (typical_of_filter(step, conv, conv.depth()) / (8 * piece)).next_power_of_two().max(32).min(group_size);
    let groups = conv.outputs().div_ceil(group_size / lanes);
    let geometry = Geometry { groups, group_size, local_bytes: 4 * group_size.next_multiple_of(4) };
    Recipe::windowed(include_str!("kernels/matvec.cl"), geometry, &[("LANES", lanes), ("PIECE", piece)])
}

/// The windows that a work-item of a pooling's gradient visits, and the inputs that it reads in each.
pub fn pool_visits(core: &PoolGradient) -> (usize, usize) {
    let [down, across] = core.windows;
    let windows = down.span().div_ceil(down.stride).saturating_mul(across.span().div_ceil(across.stride));
    (windows, if core.input.is_some() { down.kernel.saturating_mul(across.kernel) } else { 1 })
}

/// With `by_stride`, a work-item takes as many elements as the stride, where that is small.
pub fn pool_gradient(step: &Step, core: &PoolGradient, by_stride: bool, group_size: usize) -> Recipe {
    let [(rows, down), (columns, across)] = [0, 1].map(|axis| {
        let window = core.windows[axis];
        let cell = if by_stride && window.stride <= 4 { window.stride } else { 1 };
        (cell, (window.pad_before + step.shape[2 + axis]).div_ceil(cell) - window.pad_before / cell)
    });
    let (windows, taps) = pool_visits(core);
    let macros = [
        ("CELL_ROWS", rows),
        ("CELL_COLUMNS", columns),
        ("CELLS_DOWN", down),
        ("CELLS_ACROSS", across),
        ("IS_SMALL", (windows.saturating_mul(taps) <= 100).into()),
        ("IS_MAX", core.input.is_some().into()),
        ("CHANNELS_FIRST", (!is_channels_last(&step.output)).into()),
    ];
    let width = channel_width(step, 4);
    let geometry = geometry(step.shape[0] * step.shape[1] / width * down * across, group_size, 0);
    Recipe { width, along: 1, ..Recipe::windowed(include_str!("kernels/pool_gradient.cl"), geometry, &macros) }
}

/// The elements that a work-item of a gather or a scatter stores.
pub fn indexed_each(step: &Step, by: &Indexing) -> usize {
    let shares_indices = by.indices.strides[by.axis + 1..].iter().all(|&stride| stride == 0);
    let is_scatter = matches!(step.core, Core::ScatterAdd(_));
    let inner = step.typical_extent(&Vec::from_iter(by.axis + 1..step.shape.len()));
    if shares_indices && is_scatter { (inner / 32).clamp(1, 8) } else { 1 }
}

pub fn indexing(step: &Step, by: &Indexing, group_size: usize) -> Recipe {
    let (before, after): (Vec<usize>, Vec<usize>) = ((0..by.axis).collect(), (by.axis + 1..step.shape.len()).collect());
    let (outer, along, inner) = (step.extent(&before), step.shape[by.axis], step.extent(&after));
    let each = indexed_each(step, by);
    let sizes = [("OUTER", outer), ("ALONG", along), ("INNER", inner), ("EXTENT", by.extent)];
    let macros = [("EACH", each), ("IS_GATHER", matches!(step.core, Core::Gather(_)).into())];
    let geometry = geometry(outer * along * inner.div_ceil(each), group_size, 0);
    let coordinates = vec![("outer", before), ("along", vec![by.axis]), ("inner", after)];
    Recipe::new(include_str!("kernels/indexing.cl"), geometry, &macros, coordinates).sized(&sizes)
}
