//! A guess at how long a tiling takes, which orders the variants.
//!
//! It counts the instructions that the busiest compute unit issues, and the latency that too few warps fail to hide.
//! The weights are nanoseconds, from a least-squares fit to what the runtime's `sweep` example measured on an H200.

use sextant_drivers::Properties;

use crate::tiled::Tiling;

const MULTIPLY_ADD: f64 = 0.507;
const LOCAL_LOAD: f64 = 0.161;
const INPUT_COPY: f64 = 10.8;
const WEIGHT_COPY: f64 = 15.9;
const SLAB: f64 = 16.9;
const SUM: f64 = 0.35;
const STORE: f64 = 29.2;
const INPUT_OFFSET: f64 = 3.7;
const WORK_ITEM: f64 = 120.0;
/// The slowdown of a scheduler that has a single warp.
const STALL: f64 = 0.363;
const WAVE_LATENCY: f64 = 42.4;
const SLAB_LATENCY: f64 = 16.1;

/// The work-items that a compute unit issues for at once, and the most that it holds.
const ISSUE_WIDTH: f64 = 128.0;
const MAX_ITEMS: usize = 2048;
const REGISTERS: usize = 65_536;

pub fn nanoseconds(tiling: &Tiling, device: &Properties) -> f64 {
    let (tile, size) = (tiling.tile, tiling.tile.group_size());
    let sums = tile.item_channels * tile.item_pixels;
    let groups = tiling.groups.div_ceil(device.compute_units.max(1));
    let by_memory = device.local_bytes / (4 * tiling.local_floats() + 1024);
    let by_registers = REGISTERS / ((sums * 5 / 4 + 48) * size);
    let resident = groups.min(by_memory).min(by_registers).min(MAX_ITEMS / size).max(1);

    let term = MULTIPLY_ADD * sums as f64 + LOCAL_LOAD * (tile.item_channels + tile.item_pixels) as f64;
    let input_copies = (tiling.slab * tile.pixels).div_ceil(tiling.piece * size) as f64;
    let weight_copies = (tiling.slab * tile.channels).div_ceil(4 * size) as f64;
    let products = term * tiling.slab.div_ceil(tile.split) as f64;
    let slab = products + INPUT_COPY * input_copies + WEIGHT_COPY * weight_copies + SLAB;
    let stores = sums as f64 * (SUM + STORE / (tiling.width * tile.split) as f64);
    let item = tiling.slabs as f64 * slab + stores + INPUT_OFFSET * input_copies + WORK_ITEM;

    let warps = size as f64 / ISSUE_WIDTH;
    let issuing = groups as f64 * warps * item * (1.0 + STALL / (resident as f64 * warps));
    issuing + groups.div_ceil(resident) as f64 * (WAVE_LATENCY + SLAB_LATENCY * tiling.slabs as f64)
}
