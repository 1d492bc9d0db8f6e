//! How a recurrence is shared between threads. No result depends on it.

use super::track::Sizes;

/// The most samples in a group, so that their states stay in the cache.
pub const MAX_ROWS: usize = 48;

/// The multiply-adds that are worth a task.
const TASK: usize = 1 << 17;

/// A task is one part of the units, for one group of samples in one direction.
#[derive(Clone, Copy, Debug)]
pub struct Split {
    pub groups: usize,
    /// With more than one, the threads meet after every product.
    pub parts: usize,
}

/// The time that a thread takes for a product, in multiply-adds. With few rows it waits for the weights, and the longer
/// the more of them it and the others go through in a frame.
fn product_time(weights: usize, rows: usize, own: usize, all: usize) -> usize {
    let fewest = match (own, all) {
        (..100_000, _) => 2,
        (_, ..4_000_000) => 4,
        _ => 12,
    };
    weights.saturating_mul(rows.max(fewest))
}

impl Split {
    /// The one that should take least time, where the units fill so many vectors.
    pub fn choose(sizes: &Sizes, vectors: usize, threads: usize) -> Self {
        let (directions, weights) = (sizes.directions, sizes.gates * sizes.hidden * sizes.hidden);
        let (fewest, all) = (sizes.batch.div_ceil(MAX_ROWS), directions * weights);
        let time = |split: &Self| {
            let (rows, each) = (sizes.batch.div_ceil(split.groups), weights / vectors * vectors.div_ceil(split.parts));
            let tasks = directions * split.groups * split.parts;
            let (rounds, working) = (tasks.div_ceil(threads), tasks.min(threads));
            let frame = product_time(each, rows, each * rounds.min(directions), all).saturating_mul(rounds);
            // At a meeting, each thread also fetches the states that the others wrote.
            let meeting = if split.parts > 1 { TASK / 2 + TASK / 16 * working + 64 * rows * sizes.hidden } else { 0 };
            frame.saturating_add(meeting).saturating_mul(sizes.frames).saturating_add(TASK / 4 * working)
        };
        let with_parts = |groups: usize| {
            let most = threads.div_ceil(directions * groups).max(threads.min(4)).min(vectors.div_ceil(2));
            (1..=most).map(move |parts| Self { groups, parts })
        };
        let splits = (fewest..=sizes.batch.min(fewest + threads - 1)).flat_map(with_parts);
        splits.min_by_key(time).unwrap_or(Self { groups: fewest, parts: 1 })
    }
}
