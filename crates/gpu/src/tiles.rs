//! The tiles of the tiled convolution.

use std::fmt;

/// How a work-group divides its outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    /// The work-group's output channels.
    pub channels: usize,
    /// The work-group's pixels. It divides the group's size.
    pub pixels: usize,
    /// A work-item's output channels: a multiple of 4.
    pub item_channels: usize,
    /// A work-item's pixels: a multiple of 4.
    pub item_pixels: usize,
    /// The teams that share each sum.
    pub split: usize,
    /// The terms that a slab should hold.
    pub depth: usize,
    /// The slabs in local memory, where copies are asynchronous.
    pub stages: usize,
}

const fn tile(group: [usize; 2], item: [usize; 2], split: usize, depth: usize, stages: usize) -> Tile {
    Tile { channels: group[0], pixels: group[1], item_channels: item[0], item_pixels: item[1], split, depth, stages }
}

pub const TILES: &[Tile] = &[
    tile([64, 128], [8, 8], 1, 18, 3),
    tile([128, 64], [8, 8], 1, 18, 3),
    tile([96, 128], [12, 8], 1, 18, 3),
    tile([64, 64], [8, 4], 1, 18, 3),
    tile([48, 128], [12, 4], 1, 18, 3),
    tile([16, 128], [4, 4], 1, 18, 3),
    tile([64, 64], [8, 8], 2, 36, 3),
    tile([32, 64], [8, 4], 2, 36, 3),
    tile([64, 32], [8, 4], 4, 72, 3),
    tile([32, 32], [4, 4], 2, 36, 3),
    tile([32, 32], [8, 4], 8, 144, 3),
    tile([32, 16], [4, 4], 8, 144, 4),
    tile([16, 16], [4, 4], 16, 288, 4),
    tile([16, 4], [4, 4], 32, 288, 4),
    tile([16, 16], [4, 4], 4, 36, 3),
];

impl Tile {
    pub fn group_size(&self) -> usize {
        self.channels / self.item_channels * (self.pixels / self.item_pixels) * self.split
    }

    /// The work-groups that should fit on a compute unit together, which bounds each one's registers.
    pub fn groups_at_once(&self) -> usize {
        match (self.item_channels * self.item_pixels, self.group_size()) {
            (65.., _) | (33.., 129..) => 2,
            (33.., _) => 3,
            (_, size) => (256 / size).max(1),
        }
    }
}

impl fmt::Display for Tile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}-{}x{}", self.channels, self.pixels, self.item_channels, self.item_pixels)?;
        if self.split > 1 { write!(f, "-split{}", self.split) } else { Ok(()) }
    }
}
