//! A guess at how long a product on tensor cores takes, on the scale of [`crate::cost`].
//!
//! It is the longer, softly, of the busiest compute unit's work and of the path through one warp. The weights are
//! nanoseconds, from a least-squares fit to what the runtime's `sweep` example measured on an H200.

use sextant_drivers::Properties;

use super::Product;
use super::packing::depth;

/// For a kind of kernel, what each of these costs.
struct Weights {
    product: f64,
    load: f64,
    /// A load whose address is worked out for each term.
    indexed_load: f64,
    /// A word of factors for the work-group, and for each of its warps.
    word: f64,
    own_word: f64,
    /// An input that no earlier tap has brought into the cache.
    fresh_input: f64,
    sum: f64,
    /// More for a sum that is stored alone.
    scalar_store: f64,
    work_group: f64,
    /// The latencies of a slab, a product, a load, a warp's sum, and the whole.
    waits: [f64; 5],
}

const WARP: Weights = Weights {
    product: 1.06,
    load: 1.1,
    indexed_load: 0.481,
    word: 0.0116,
    own_word: 0.00555,
    fresh_input: 0.0319,
    sum: 0.0886,
    scalar_store: 0.0533,
    work_group: 11.7,
    waits: [92.5, 2.75, 9.53, 1.01, 0.0],
};
const GROUP: Weights = Weights {
    product: 0.419,
    load: 1.17,
    indexed_load: 0.208,
    word: 0.00661,
    own_word: 0.0,
    fresh_input: 0.0431,
    sum: 0.209,
    scalar_store: 0.0,
    work_group: 72.6,
    waits: [301.0, 0.867, 3.63, 0.0, 219.0],
};
const FIRST_LAUNCH: f64 = 200.0;
const LAUNCH: f64 = 567.0;
const PACKED_WORD: f64 = 0.00513;
const PART_OF_A_WEIGHT: f64 = 0.0024;

pub fn nanoseconds(product: &Product, device: &Properties) -> f64 {
    let Product { problem, tile, channels, slab, parts, .. } = *product;
    let (cost, depth) = (if tile.is_grouped { GROUP } else { WARP }, depth(problem.precision));
    let groups = product.groups(problem.lines).div_ceil(device.compute_units.max(1));
    let slabs = problem.chunks.div_ceil(slab).div_ceil(parts).div_ceil(tile.split);
    let (chunks, warps) = ((slabs * slab) as f64, (tile.across * tile.split) as f64);
    let products = chunks * (tile.strips * channels / 8 * if problem.precision.is_full() { 3 } else { 1 }) as f64;
    let loads = chunks * (tile.strips * depth / 2 / problem.piece) as f64;
    let (words, sums) = (chunks * (tile.split * product.chunk_words()) as f64, (channels * tile.lines()) as f64);
    let fresh = ((problem.stride as f64).powi(2) / problem.taps as f64).min(1.0);

    let load = cost.load * problem.stride.min(2) as f64 + if problem.by_tap { 0.0 } else { cost.indexed_load };
    let work = warps * (cost.product * products + load * loads)
        + words * (cost.word + cost.own_word * tile.across as f64)
        + cost.fresh_input * chunks * (tile.split * tile.lines() * depth) as f64 * fresh
        + sums * (cost.sum * tile.split as f64 + if problem.width == 1 { cost.scalar_store } else { 0.0 })
        + cost.work_group;
    let path: f64 =
        [slabs as f64, products, loads, sums / warps, 1.0].iter().zip(cost.waits).map(|(n, wait)| n * wait).sum();
    let packing = if problem.packs { LAUNCH + PACKED_WORD * product.packed() as f64 } else { 0.0 };
    let weights = (problem.groups * problem.outputs) as f64 * problem.lines as f64;
    let adding = if parts > 1 { LAUNCH + PART_OF_A_WEIGHT * parts as f64 * weights } else { 0.0 };
    FIRST_LAUNCH + (groups as f64 * work).hypot(groups.div_ceil(tile.at_once) as f64 * path) + packing + adding
}
