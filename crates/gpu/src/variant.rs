//! The ways to do a step on a GPU, and which to try first.

use std::fmt;

use sextant_drivers::{Dialect, Properties};
use sextant_graph::sequence::Sequence;
use sextant_graph::{Error, ErrorKind, Result};
use sextant_plan::{Conv, Core, Filter, Source, Step};

use crate::columns::Columns;
use crate::rows::Sharing;
use crate::source::Prepared;
use crate::spread::Spread;
use crate::tensor::Product;
use crate::tiled::Tiling;
use crate::{cost, ctc, filter_gradient, live, recurrence, rows, shapes, tiles, wide};

/// A driver may allow a kernel fewer work-items than the device's limit.
const SMALLER_GROUPS: [usize; 2] = [16, 1];

/// A kernel and its sizes. It prints as its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variant {
    kind: Kind,
    group_size: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Map,
    Turn,
    Rows { lanes: usize },
    Sliding { stack: usize },
    Matvec,
    Direct { channels: usize, pixels: usize },
    Strips { channels: usize },
    Spread(Spread),
    Tiled(Tiling),
    Tensor(Product),
    Wide(wide::Product),
    Columns(Columns),
    LongRows(Sharing),
    FilterGradient(filter_gradient::Method),
    PoolGradient { by_stride: bool },
    Indexing,
    Recurrence(recurrence::Method),
    Ctc(ctc::Method),
}

impl Variant {
    /// Those that can do the step on this device: the best guess first, the plainest last.
    pub fn all(step: &Step, device: &Properties) -> Vec<Self> {
        let mut variants = Self::candidates(step, device);
        // The loops around the main one add a little. If no variant ends in time, the check says so.
        let ends = |variant: &Self| variant.iterations(step) <= device.max_iterations / 16 * 15;
        if variants.iter().any(ends) {
            variants.retain(ends);
        }
        variants
    }

    /// Refuses one whose loops the driver would leave early, however much it unrolls them.
    pub fn check_loops(&self, step: &Step, device: &Properties) -> Result<()> {
        let (needed, most) = (self.iterations(step), device.max_iterations);
        // The check finds what lies between, but it does not see every size of a flexible step.
        if needed / if step.is_flexible { 1 } else { 16 } > most {
            let message = format!("its loops take about {needed} iterations, and the driver stops at {most}");
            return Err(Error::new(ErrorKind::Limit, message));
        }
        Ok(())
    }

    /// The iterations of one work-item's main loop and of those inside it, if the compiler unrolls none. The test
    /// that ends a loop counts as one more.
    fn iterations(&self, step: &Step) -> usize {
        let (rounds, each) = match (self.kind, &step.core) {
            (Kind::Rows { lanes }, Core::Rows { axes, reduced }) => {
                (step.extent(axes) / lanes, step.expression.reductions().count() + usize::from(!reduced))
            }
            (Kind::Direct { channels, pixels }, Core::Conv(conv)) => (conv.depth(), 2 + pixels * (2 + channels / 4)),
            (Kind::Strips { channels }, Core::Conv(conv)) => {
                let columns = conv.source.windows[1].kernel;
                (conv.depth() / columns, 20 + columns * (2 + 6 * channels / 4))
            }
            (Kind::Spread(spread), Core::Conv(conv)) => (spread.iterations(step, conv), 1),
            (Kind::Matvec, Core::Conv(conv)) => (conv.depth() / self.group_size, 1),
            (Kind::Tiled(tiling), Core::Conv(conv)) => (conv.depth().div_ceil(tiling.slab), tiling.slab_iterations()),
            (Kind::LongRows(sharing), Core::Rows { axes, .. }) => {
                let passes = step.expression.reductions().count() + 1;
                (sharing.rounds(step.extent(axes)) + sharing.parts / sharing.group_size + 64, passes)
            }
            (Kind::Columns(columns), Core::Rows { axes, .. }) => {
                (columns.rounds(step.extent(axes), self.group_size), 40)
            }
            (Kind::FilterGradient(method), Core::FilterGradient(core)) => method.iterations(core),
            (Kind::Recurrence(method), Core::Sequence(sequence, _)) => (method.at(*sequence).iterations(), 1),
            (Kind::Ctc(method), Core::Sequence(sequence, _)) => (method.iterations(*sequence), 1),
            (_, Core::PoolGradient(core)) => {
                let (windows, taps) = shapes::pool_visits(core);
                (windows, taps.saturating_mul(2).saturating_add(30))
            }
            (_, Core::ScatterAdd(by)) => (by.extent, 2 + shapes::indexed_each(step, by)),
            _ => (step.source().map_or(0, Source::taps), 1),
        };
        rounds.saturating_mul(each)
    }

    fn candidates(step: &Step, device: &Properties) -> Vec<Self> {
        let usual = if device.fast_local_memory { 256 } else { 64 };
        let group_size = 1 << device.max_group_size.clamp(1, usual).ilog2();
        let has_local = device.local_bytes >= 4 * group_size.max(4);
        let mut kinds = match &step.core {
            Core::Map if group_size >= 64 && shapes::turned(step).is_some() => vec![Kind::Turn, Kind::Map],
            Core::Map => vec![Kind::Map],
            Core::Sequence(sequence, _) => {
                return walks(step, *sequence, device).into_iter().map(|kind| Self { kind, group_size }).collect();
            }
            Core::Rows { axes, .. } => return Self::rows(step, axes, device, group_size, has_local),
            Core::Pool(pool) => sliding(step, &pool.source, device),
            Core::Conv(conv) => convolutions(step, conv, device, has_local),
            Core::FilterGradient(core) => {
                let plain = filter_gradient::methods(step, core, device).into_iter();
                with_tensor_cores(plain.map(|(method, time)| (Kind::FilterGradient(method), time)), step, device)
            }
            Core::PoolGradient(core) => {
                let has_cells = core.windows.iter().any(|window| (2..=4).contains(&window.stride));
                vec![Kind::PoolGradient { by_stride: has_cells }, Kind::PoolGradient { by_stride: false }]
            }
            Core::Gather(_) | Core::ScatterAdd(_) => vec![Kind::Indexing],
        };
        kinds.dedup();
        let smaller = kinds
            .last()
            .copied()
            .into_iter()
            .flat_map(|kind| SMALLER_GROUPS.map(|group_size| Self { kind, group_size }));
        let smaller = smaller.filter(|variant| variant.group_size < group_size);
        kinds.into_iter().map(|kind| Self { kind, group_size }).chain(smaller).collect()
    }

    fn rows(step: &Step, axes: &[usize], device: &Properties, most: usize, has_local: bool) -> Vec<Self> {
        let length = step.typical_extent(axes);
        let mut sizes = vec![(if has_local { rows::lanes(step, axes, device, most) } else { 1 }, most), (1, most)];
        for size in SMALLER_GROUPS.into_iter().filter(|&size| size < most) {
            sizes.extend([(if has_local && length >= rows::LONG_ROW { size } else { 1 }, size), (1, size)]);
        }
        sizes.dedup();
        let shared = Sharing::all(step, axes, device, most).into_iter();
        let shared = shared.map(|sharing| Self { kind: Kind::LongRows(sharing), group_size: sharing.group_size });
        let columns = Columns::fit(step, device, most).map(|one| Self { kind: Kind::Columns(one), group_size: most });
        columns
            .into_iter()
            .chain(shared)
            .chain(sizes.into_iter().map(|(lanes, group_size)| Self { kind: Kind::Rows { lanes }, group_size }))
            .collect()
    }

    /// The kernel for the step that [`Self::all`] gave this variant for.
    pub fn prepare(&self, step: &Step, device: &Properties) -> Option<Prepared> {
        let size = self.group_size;
        let recipe = match (self.kind, &step.core) {
            (Kind::Map, Core::Map) => shapes::map(step, size),
            (Kind::Turn, Core::Map) => shapes::turn(step, size)?,
            (Kind::Rows { lanes }, Core::Rows { axes, reduced }) => rows::recipe(step, axes, *reduced, lanes, size),
            (Kind::Sliding { stack }, _) => shapes::sliding(step, step.source()?, stack, size),
            (Kind::Matvec, Core::Conv(conv)) => shapes::matvec(step, conv, size),
            (Kind::Direct { channels, pixels }, Core::Conv(conv)) => {
                shapes::direct(step, conv, (channels, pixels), size)
            }
            (Kind::Strips { channels }, Core::Conv(conv)) => shapes::strips(step, conv, channels, size),
            (Kind::Spread(spread), Core::Conv(conv)) => {
                return Some(spread.recipe(conv)?.prepare(step, device.dialect));
            }
            (Kind::Tiled(tiling), Core::Conv(conv)) => tiling.recipe(step, conv),
            (Kind::Tensor(product), Core::Conv(conv)) => {
                return Some(product.convolution(step, conv).prepare(step, device.dialect));
            }
            (Kind::Tensor(product), Core::FilterGradient(core)) => product.gradient(core, size, device),
            (Kind::Wide(product), Core::Conv(conv)) => {
                return Some(product.convolution(step, conv).prepare(step, device.dialect));
            }
            (Kind::Wide(product), Core::FilterGradient(core)) => product.gradient(core, size, device),
            (Kind::Columns(columns), Core::Rows { axes, .. }) => columns.recipe(step, axes, size),
            (Kind::LongRows(sharing), Core::Rows { axes, reduced }) => sharing.recipe(step, axes, *reduced),
            (Kind::FilterGradient(method), Core::FilterGradient(core)) => method.recipe(core, size, device),
            (Kind::PoolGradient { by_stride }, Core::PoolGradient(core)) => {
                shapes::pool_gradient(step, core, by_stride, size)
            }
            (Kind::Indexing, Core::Gather(by) | Core::ScatterAdd(by)) => shapes::indexing(step, by, size),
            (Kind::Recurrence(method), Core::Sequence(sequence, _)) => method.at(*sequence).recipe(),
            (Kind::Ctc(method), Core::Sequence(sequence, _)) => method.recipe(*sequence, step, device)?,
            _ => return None,
        };
        let recipe = match &step.core {
            Core::Conv(conv @ Conv { filter: Filter::Live(filter), .. }) => {
                live::adapt(recipe, step, conv, filter, size)
            }
            _ => recipe,
        };
        Some(recipe.prepare(step, device.dialect))
    }
}

/// These choose their own work-groups.
fn walks(step: &Step, mut sequence: Sequence, device: &Properties) -> Vec<Kind> {
    if let Sequence::Recurrence(sizes) = &mut sequence {
        (sizes.frames, sizes.batch) = (step.typical(sizes.frames), step.typical(sizes.batch));
    }
    match sequence {
        Sequence::Ctc(_) => ctc::Method::all(sequence, device).into_iter().map(Kind::Ctc).collect(),
        _ => recurrence::Method::all(sequence, device).into_iter().map(Kind::Recurrence).collect(),
    }
}

fn sliding(step: &Step, source: &Source, device: &Properties) -> Vec<Kind> {
    let height = step.typical(step.shape[2]);
    let stacks = match (shapes::is_small(source), step.typical_len() >= 4 * shapes::full_load(device)) {
        (true, true) if shapes::is_channels_last(&step.output) => match source.windows[0].stride {
            1 => vec![height.min(2), height.min(4), 1],
            _ => vec![1, height.min(2)],
        },
        (true, true) => vec![height.div_ceil(height.div_ceil(7)), 1],
        (true, false) => vec![1, height.min(4)],
        (false, _) => vec![1],
    };
    stacks.into_iter().map(|stack| Kind::Sliding { stack }).collect()
}

/// These ways and those on tensor cores, in the order of their times.
fn with_tensor_cores(plain: impl Iterator<Item = (Kind, f64)>, step: &Step, device: &Properties) -> Vec<Kind> {
    let products = Product::all(step, device).into_iter().map(|(product, time)| (Kind::Tensor(product), time));
    let mut all: Vec<(Kind, f64)> = plain.chain(products).collect();
    all.sort_by(|a, b| a.1.total_cmp(&b.1));
    wide::Product::all(step, device).into_iter().map(Kind::Wide).chain(all.into_iter().map(|(kind, _)| kind)).collect()
}

fn convolutions(step: &Step, conv: &Conv, device: &Properties, has_local: bool) -> Vec<Kind> {
    let plainest = Kind::Direct { channels: 4, pixels: 1 };
    let group_outputs = shapes::typical_of_filter(step, conv, conv.group_outputs());
    if conv.group_channels() == 1 && group_outputs < 8 {
        return sliding(step, &conv.source, device).into_iter().chain([plainest]).collect();
    }
    let tilings = tiles::TILES.iter().filter_map(|&tile| Tiling::fit(tile, step, conv, device));
    let timed = tilings.map(|tiling| (Kind::Tiled(tiling), cost::nanoseconds(&tiling, device)));
    let matvec = (has_local && shapes::is_matvec(step, conv)).then_some(Kind::Matvec);
    let spread = Spread::fit(step, conv, device).map(|one| (Kind::Spread(one), one.nanoseconds(step, conv, device)));
    let mut local = with_tensor_cores(timed.chain(spread), step, device);
    // Tensor cores get one vector only where they have half the weights to read.
    let first = local.iter().position(|kind| matches!(kind, Kind::Tensor(_))).filter(|_| matvec.is_some());
    let halves = first.map(|index| local.remove(index));
    let local = halves.into_iter().chain(matvec).chain(local);

    let pixels = if step.typical_extent(&[0, 2, 3]) >= 4 { 4 } else { 1 };
    let is_narrow = group_outputs <= 4;
    let direct =
        [if is_narrow { Kind::Direct { channels: 4, pixels: 4 } } else { Kind::Direct { channels: 8, pixels } }];
    // Every tile would be mostly padding for a narrow group.
    if device.fast_local_memory && !(is_narrow && conv.groups > 1) {
        local.chain(direct).chain([plainest]).collect()
    } else {
        let has_strips =
            !device.fast_local_memory && device.dialect == Dialect::OpenCl && shapes::has_strips(step, conv);
        let strips = [8, 4].into_iter().skip(is_narrow.into()).filter(|_| has_strips);
        strips.map(|channels| Kind::Strips { channels }).chain(direct).chain(local).chain([plainest]).collect()
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Kind::Tiled(tiling) => return write!(f, "tiled/{}", tiling.tile),
            Kind::Spread(_) => return f.write_str("spread/8x8"),
            Kind::Tensor(product) => return product.fmt(f),
            Kind::FilterGradient(method @ filter_gradient::Method::Tiled { .. }) => return method.fmt(f),
            Kind::FilterGradient(method) => write!(f, "{method}-")?,
            Kind::LongRows(sharing) => write!(f, "long-rows/{}-", if sharing.parts > 1 { "parts" } else { "whole" })?,
            Kind::PoolGradient { by_stride } => write!(f, "pool-gradient/{}", if by_stride { "cells-" } else { "" })?,
            Kind::Recurrence(method) => return method.fmt(f),
            Kind::Ctc(method) => return method.fmt(f),
            Kind::Wide(product) => return product.fmt(f),
            Kind::Columns(_) => f.write_str("columns/")?,
            Kind::Indexing => f.write_str("indexing/")?,
            Kind::Turn => f.write_str("turn/")?,
            Kind::Map => f.write_str("map/")?,
            Kind::Rows { lanes } => write!(f, "rows/lanes{lanes}-")?,
            Kind::Sliding { stack } => write!(f, "sliding/stack{stack}-")?,
            Kind::Strips { channels } => write!(f, "strips/{channels}x4-")?,
            Kind::Matvec => f.write_str("matvec/")?,
            Kind::Direct { channels, pixels } => write!(f, "direct/{channels}x{pixels}-")?,
        }
        write!(f, "group{}", self.group_size)
    }
}
