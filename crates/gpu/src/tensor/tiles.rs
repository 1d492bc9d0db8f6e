//! The tiles of the products on tensor cores.

use std::fmt;

use sextant_plan::Precision;

/// How a work-group divides its outputs. `kernels/tensor.cl` explains the words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    /// Whether four warps multiply together, with the factors in shared memory.
    pub is_grouped: bool,
    /// The most channels of a warp, and its strips of 16 lines.
    pub channels: usize,
    pub strips: usize,
    /// The warps along the lines, and along the sums.
    pub across: usize,
    pub split: usize,
    /// The most chunks in a slab.
    pub slab: usize,
    /// The work-groups that should fit on a compute unit together, which bounds each one's registers.
    pub at_once: usize,
}

const fn grouped(channels: usize, across: usize, slab: usize, at_once: usize) -> Tile {
    Tile { is_grouped: true, channels, strips: 1, across, split: 1, slab, at_once }
}

const fn warps([channels, strips]: [usize; 2], across: usize, split: usize, slab: usize, at_once: usize) -> Tile {
    Tile { is_grouped: false, channels, strips, across, split, slab, at_once }
}

/// For many lines. A split product has two sets of sums in its registers.
const SPLIT: &[Tile] = &[
    grouped(128, 8, 4, 1),
    grouped(128, 12, 2, 1),
    grouped(128, 4, 3, 2),
    grouped(64, 8, 4, 2),
    grouped(64, 4, 4, 3),
    warps([64, 2], 8, 1, 2, 1),
    warps([64, 2], 4, 1, 1, 2),
];
const WHOLE: &[Tile] = &[
    grouped(256, 8, 4, 1),
    grouped(192, 12, 3, 1),
    grouped(128, 8, 3, 2),
    grouped(128, 4, 3, 4),
    grouped(64, 4, 4, 4),
    warps([64, 2], 4, 1, 1, 3),
    warps([32, 1], 4, 1, 4, 2),
];

/// For few lines, where warps share each sum.
const SMALL: &[Tile] = &[
    warps([32, 2], 2, 4, 2, 2),
    warps([32, 1], 2, 2, 4, 2),
    warps([64, 1], 1, 8, 2, 1),
    warps([32, 1], 1, 8, 3, 1),
    warps([32, 1], 1, 16, 2, 1),
    warps([16, 1], 1, 16, 3, 1),
    warps([16, 1], 1, 4, 4, 2),
];

pub fn all(precision: Precision) -> impl Iterator<Item = Tile> {
    if precision.is_full() { SPLIT } else { WHOLE }.iter().chain(SMALL).copied()
}

impl Tile {
    pub fn group_size(&self) -> usize {
        32 * self.across * self.split
    }

    pub fn lines(&self) -> usize {
        16 * self.strips * self.across
    }
}

impl fmt::Display for Tile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}x{}", if self.is_grouped { "group" } else { "warp" }, self.channels, self.lines())?;
        if self.split > 1 { write!(f, "-split{}", self.split) } else { Ok(()) }
    }
}
