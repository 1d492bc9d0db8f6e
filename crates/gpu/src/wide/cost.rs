//! A guess at how long a product of channels-last halves takes.
//!
//! It is the longer, softly, of the busiest compute unit's work and of the path through its work-groups. The weights are
//! nanoseconds, from a least-squares fit to what the runtime's `sweep` example measured on an H200.

use sextant_drivers::Properties;

use super::Product;

/// For each slab: of a sum, and of a row that is copied.
const MULTIPLYING: f64 = 0.0151;
const COPYING: f64 = 0.843;
/// Of a sum, and more for one that is stored while no other work-group multiplies.
const STORING: f64 = 0.106;
const STORING_ALONE: f64 = 0.0197;
/// The latencies of a work-group, of a copy, and of each sum where a slab is waited for.
const START: f64 = 217.0;
const FETCH: f64 = 457.0;
const DRAIN: f64 = 0.00907;
const PART_OF_A_WEIGHT: f64 = 0.000674;

pub fn nanoseconds(product: &Product, device: &Properties) -> f64 {
    let Product { problem, tile, channels, parts, .. } = *product;
    let groups = product.groups(problem.lines).div_ceil(device.compute_units.max(1));
    let (slabs, sums) = (problem.slabs.div_ceil(parts) as f64, (tile.lines() * channels) as f64);
    let work = slabs * (MULTIPLYING * sums).hypot(COPYING * (tile.lines() + channels) as f64) + STORING * sums;
    let slab = FETCH / (tile.stages - 1 - tile.lag) as f64 + if tile.lag == 0 { DRAIN * sums } else { 0.0 };
    let path = groups.div_ceil(tile.at_once) as f64 * (START + slabs * slab);
    let alone = if tile.at_once == 1 { STORING_ALONE * groups as f64 * sums } else { 0.0 };
    let weights =
        if problem.is_gradient { (problem.groups * problem.outputs) as f64 * problem.lines as f64 } else { 0.0 };
    (groups as f64 * work).hypot(path) + alone + PART_OF_A_WEIGHT * parts as f64 * weights
}
