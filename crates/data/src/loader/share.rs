//! One process's part of the work, where several train together.

use std::ops::Range;

/// The `index`-th of `count` parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    /// From 0.
    pub index: usize,
    /// At least 1.
    pub count: usize,
}

impl Share {
    /// All of it.
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    /// Its part of `len` things. The first parts have one more where they do not divide evenly.
    pub fn of(self, len: usize) -> Range<usize> {
        let start = |index: usize| index * (len / self.count) + index.min(len % self.count);
        start(self.index)..start(self.index + 1)
    }
}
