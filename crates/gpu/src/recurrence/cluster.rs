//! Fitting `kernels/recurrence_cluster.cu` to a recurrence.

use sextant_drivers::{Dialect, Geometry, Properties};

use super::layout::{Layout, Problem};
use super::{BLOCK_WEIGHTS, HELD_WEIGHTS, REGISTERS};

const WARP: usize = 32;
const MULTIPLIERS: usize = 256;

/// The threads that advance tracks, unless one row needs more.
const FINISHERS: usize = 128;

/// Beyond this, another wave of clusters costs no more.
const MAX_ROWS: usize = 8;

/// A recurrence whose weights stay in the registers and the shared memory of a cluster of blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cluster(pub Layout);

impl Cluster {
    /// For each size of cluster that holds the weights, its best number of rows.
    pub fn all(problem: Problem, device: &Properties) -> Vec<Self> {
        let best = |blocks: usize| {
            let all = (1..=MAX_ROWS).map(|rows| Self(Layout::sliced(problem, blocks, rows, MULTIPLIERS)));
            let fitting = all.filter(|cluster| cluster.fits(device));
            fitting.min_by(|a, b| a.microseconds(device).total_cmp(&b.microseconds(device)))
        };
        let is_useful = |&blocks: &usize| blocks <= device.compute_units / 2 && 8 * blocks <= problem.sizes.hidden;
        match device.dialect {
            Dialect::Cuda(90..) => [2, 4, 8, 16].into_iter().filter(is_useful).filter_map(best).collect(),
            _ => Vec::new(),
        }
    }

    fn multipliers(&self) -> usize {
        self.0.items().next_multiple_of(WARP)
    }

    /// The chunks whose weights a thread keeps in registers.
    fn held(&self) -> usize {
        self.0.depth().min(HELD_WEIGHTS / self.0.problem.chunk_weights())
    }

    pub fn geometry(&self) -> Geometry {
        let (layout, crew) = (self.0, self.0.units.next_multiple_of(WARP));
        let slot = (layout.slices * layout.units * layout.problem.message() / 4).max(layout.depth() * layout.teams);
        let spilled = (layout.depth() - self.held()) * layout.problem.used_inputs() * self.multipliers();
        Geometry {
            groups: layout.groups(),
            group_size: self.multipliers() + crew * (FINISHERS / crew).clamp(1, layout.rows),
            local_bytes: (layout.rows * (2 * slot + self.multipliers() + 1) + spilled).saturating_mul(16),
        }
    }

    fn fits(&self, device: &Properties) -> bool {
        let Geometry { group_size, local_bytes, .. } = self.geometry();
        let registers = group_size.next_multiple_of(4 * WARP) * (self.held() * self.0.problem.chunk_weights() + 32);
        local_bytes <= device.local_bytes && group_size <= device.max_group_size && registers <= REGISTERS
    }

    /// For one tick.
    pub fn microseconds(&self, device: &Properties) -> f64 {
        let Layout { problem, slices, rows, .. } = self.0;
        // A cluster lies within one of the chip's partitions, and larger ones leave more of those unused.
        let at_once = if slices > 2 { device.compute_units * 91 / 100 } else { device.compute_units };
        let waves = (self.0.groups() / slices).div_ceil((at_once / slices).max(1));
        let blocks = |chunks: usize| (chunks * problem.chunk_weights() * self.multipliers()) as f64 / BLOCK_WEIGHTS;
        let row =
            0.05 + 0.006 * slices as f64 + 0.11 * blocks(self.held()) + 0.6 * blocks(self.0.depth() - self.held());
        waves as f64 * (0.3 + rows as f64 * row)
    }

    pub fn macros(&self) -> [(&'static str, usize); 2] {
        [("MULTIPLIERS", self.multipliers()), ("HELD", self.held())]
    }
}
