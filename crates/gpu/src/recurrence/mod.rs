//! The ways to do a recurrence or its gradient, and which to try first.
//!
//! The times are fitted to an H200. They only order the ways.

mod cluster;
mod layout;

use std::fmt;

use sextant_drivers::{Dialect, Geometry, Properties};
use sextant_graph::sequence::Sequence;

use crate::shapes::geometry;
use crate::source::Recipe;
use crate::tiled::RESERVED_BYTES;
use cluster::Cluster;
use layout::{Layout, Problem};

/// Of a compute unit.
const REGISTERS: usize = 65_536;

/// The weights that a work-item keeps in registers, with ease.
const HELD_WEIGHTS: usize = 128;

/// Those of a work-group of 256, which the times are in terms of.
const BLOCK_WEIGHTS: f64 = 32_768.0;

/// The units and the samples of a work-group that does one tick, from the smallest.
const TICK_TILES: [[usize; 2]; 7] = [[4, 1], [8, 2], [8, 4], [16, 4], [16, 8], [32, 8], [32, 16]];

macro_rules! kernel {
    ($file:literal) => {
        concat!(include_str!("../kernels/recurrence.cl"), include_str!(concat!("../kernels/", $file)))
    };
}

/// One way to do it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// One launch, with the weights in a work-group's registers.
    Held(Layout),
    /// One launch, which reads the weights at each tick.
    Streamed(Layout),
    /// One launch on CUDA's clusters.
    Cluster(Cluster),
    /// A launch for each tick.
    Ticks(Layout),
    /// The same with one team, which needs no local memory.
    Plain(Layout),
}

fn held(problem: Problem, device: &Properties) -> Option<Method> {
    let items = (problem.weights() / 64).clamp(64, 384).min(device.max_group_size);
    let rows = (problem.directions() * problem.sizes.batch).div_ceil(device.compute_units.max(1) * 512 / items);
    let fits = |layout: &Layout| {
        let weights = layout.depth() * problem.chunk_weights();
        weights <= HELD_WEIGHTS * 3 / 2 && layout.items().next_multiple_of(128) * (weights + 56) <= REGISTERS
    };
    let layouts = [items, items.min(256)].map(|items| Layout::sliced(problem, 1, rows.min(2), items));
    layouts.into_iter().find(fits).map(Method::Held)
}

fn streamed(problem: Problem, device: &Properties) -> Method {
    let rows = (problem.directions() * problem.sizes.batch).div_ceil(device.compute_units.max(1));
    let items = if device.fast_local_memory { device.max_group_size.min(512) } else { 1 };
    Method::Streamed(Layout::sliced(problem, 1, rows.min(4), items))
}

fn ticks(problem: Problem, device: &Properties) -> Method {
    let layouts = TICK_TILES.map(|[units, rows]| Layout::new(problem, units, rows, device.max_group_size.min(256)));
    let fits = |layout: &Layout| Method::Ticks(*layout).fits(device);
    let (mut fitting, most) = (layouts.into_iter().filter(fits), device.compute_units * 5 / 4);
    let enough = fitting.clone().find(|layout| layout.groups() <= most);
    Method::Ticks(enough.or(fitting.next_back()).unwrap_or(layouts[0]))
}

fn plain(problem: Problem, group_size: usize) -> Method {
    let units = (group_size * 4 / problem.sums()).min(problem.sizes.hidden.next_multiple_of(4));
    Method::Plain(Layout::new(problem, units, 2, 1))
}

impl Method {
    /// Those that can do it on this device: the best guess first, the plainest last.
    pub fn all(sequence: Sequence, device: &Properties) -> Vec<Self> {
        let Some(problem) = Problem::of(sequence) else { return Vec::new() };
        let mut methods: Vec<Self> = Cluster::all(problem, device).into_iter().map(Self::Cluster).collect();
        methods.extend(held(problem, device).into_iter().chain([streamed(problem, device), ticks(problem, device)]));
        methods.retain(|method| method.fits(device));
        methods.sort_by(|a, b| a.microseconds(device).total_cmp(&b.microseconds(device)));
        let [usual, smaller @ ..] = [64, 16, 1].map(|size| plain(problem, device.max_group_size.clamp(1, size)));
        if device.fast_local_memory {
            methods.push(usual);
        } else {
            // Teams gain nothing there, and few launches matter only while the samples alone fill the device.
            let is_whole = |method: &Self| matches!(method, Self::Streamed(_)) && problem.weights() <= 1 << 16;
            methods.sort_by_key(|method| !is_whole(method));
            methods.insert(usize::from(methods.first().is_some_and(is_whole)), usual);
        }
        for method in smaller {
            if !methods.contains(&method) {
                methods.push(method);
            }
        }
        methods
    }

    /// The same way, for another batch or number of frames.
    pub fn at(mut self, sequence: Sequence) -> Self {
        let (Self::Held(layout)
        | Self::Streamed(layout)
        | Self::Ticks(layout)
        | Self::Plain(layout)
        | Self::Cluster(Cluster(layout))) = &mut self;
        layout.problem = Problem::of(sequence).unwrap_or(layout.problem);
        self
    }

    fn layout(&self) -> Layout {
        match *self {
            Self::Held(layout) | Self::Streamed(layout) | Self::Ticks(layout) | Self::Plain(layout) => layout,
            Self::Cluster(Cluster(layout)) => layout,
        }
    }

    fn geometry(&self) -> Geometry {
        let layout = self.layout();
        let vectors = match self {
            Self::Cluster(cluster) => return cluster.geometry(),
            Self::Held(_) | Self::Streamed(_) => layout.depth() * layout.teams + layout.items(),
            _ if layout.teams == 1 => 0,
            _ => layout.items(),
        };
        Geometry { groups: layout.groups(), group_size: layout.items(), local_bytes: 16 * layout.rows * vectors }
    }

    fn fits(&self, device: &Properties) -> bool {
        let Geometry { group_size, local_bytes, .. } = self.geometry();
        let has_room =
            group_size <= device.max_group_size.min(512) && local_bytes + RESERVED_BYTES <= device.local_bytes;
        has_room || matches!(self, Self::Cluster(_))
    }

    /// For one tick.
    fn microseconds(&self, device: &Properties) -> f64 {
        let (layout, compute_units) = (self.layout(), device.compute_units.max(1));
        let (blocks, rows) = (layout.problem.weights() as f64 / BLOCK_WEIGHTS, layout.rows as f64);
        let waves = layout.groups().div_ceil(compute_units) as f64;
        match self {
            Self::Cluster(cluster) => cluster.microseconds(device),
            Self::Held(_) => 0.24 + waves * rows * 0.3 * blocks,
            Self::Streamed(_) => 0.5 + waves * blocks * (0.9 + 0.1 * rows),
            Self::Ticks(_) | Self::Plain(_) => {
                let launch = if device.dialect == Dialect::OpenCl { 4.0 } else { 2.2 };
                launch + waves * rows * 0.47 * blocks / layout.slices as f64
            }
        }
    }

    /// See `Variant::iterations`.
    pub fn iterations(&self) -> usize {
        let layout = self.layout();
        let tracks = (layout.rows * layout.units).div_ceil(layout.items());
        let tick = layout.depth() * (7 + 6 * layout.rows) + tracks * (layout.teams + 24) + 2 * layout.rows + 8;
        match self {
            Self::Ticks(_) | Self::Plain(_) => tick,
            _ => tick.saturating_mul(layout.problem.ticks() + 8),
        }
    }

    pub fn recipe(&self) -> Recipe {
        let (layout, own) = (self.layout(), self.geometry());
        let launch = |body, geometry, extra: &[(&'static str, usize)]| {
            Recipe::new(body, geometry, &[&layout.macros(), extra].concat(), Vec::new())
                .sized(&layout.problem.free_sizes())
        };
        let whole = |is_held: bool| launch(kernel!("recurrence_whole.cl"), own, &[("IS_HELD", is_held.into())]);
        let earlier = vec![launch(kernel!("recurrence_pack.cl"), geometry(layout.packed(), own.group_size, 0), &[])];
        let (problem, packed) = (layout.problem, layout.packed().saturating_mul(4));
        match self {
            Self::Cluster(cluster) => launch(kernel!("recurrence_cluster.cu"), own, &cluster.macros()),
            Self::Held(_) => whole(true),
            Self::Streamed(_) => Recipe { earlier, scratch: packed, ..whole(false) },
            Self::Ticks(_) | Self::Plain(_) => {
                let samples = problem.directions() * problem.sizes.batch;
                let tracks_at = packed.saturating_add(samples.saturating_mul(8 * problem.chunks()));
                let scratch = tracks_at.saturating_add((samples * problem.sizes.hidden).saturating_mul(3));
                let mut tick = launch(kernel!("recurrence_tick.cl"), own, &[("MESSAGES_AT", packed)]);
                tick.sizes.push(("TRACKS_AT", tracks_at));
                Recipe { earlier, scratch, repeats: Some(problem.ticks() + 1), ..tick }
            }
        }
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("recurrence/")?;
        match self {
            Self::Held(_) => f.write_str("held"),
            Self::Streamed(_) => f.write_str("streamed"),
            Self::Cluster(Cluster(layout)) => write!(f, "cluster{}", layout.slices),
            Self::Ticks(_) => f.write_str("ticks"),
            Self::Plain(layout) => match layout.items() {
                1 => f.write_str("plain-single"),
                ..=16 => f.write_str("plain-narrow"),
                _ => f.write_str("plain"),
            },
        }
    }
}
