//! The chaotic series of dx/dt = 0.2 x(t-17) / (1 + x(t-17)^10) - 0.1 x(t), with x = 1.2 up to t = 0.

use std::collections::VecDeque;

use sextant_graph::{Result, limits};

const START: f64 = 1.2;
const DELAY: usize = 17;
const STEPS_PER_UNIT: usize = 10;
const STEP: f64 = 1.0 / STEPS_PER_UNIT as f64;

/// The time that the series is given to forget its start.
const BURN_IN: usize = 1000;

fn slope(now: f64, delayed: f64) -> f64 {
    // `powi` rounds differently from one platform to the next, and chaos would magnify that.
    let square = delayed * delayed;
    let fourth = square * square;
    0.2 * delayed / (1.0 + fourth * fourth * square) - 0.1 * now
}

/// The first `len` values of the Mackey-Glass series, one unit of time apart, by fourth-order Runge-Kutta.
pub fn mackey_glass(len: usize) -> Result<Vec<f64>> {
    let mut values = Vec::new();
    values.try_reserve_exact(len).map_err(|_| limits::out_of_memory((len as u64).saturating_mul(8)))?;
    // The start, middle and end of each step within the delay.
    let mut past = VecDeque::from(vec![[START; 3]; DELAY * STEPS_PER_UNIT]);
    let mut now = START;
    for time in 0..BURN_IN.saturating_add(len) {
        if time >= BURN_IN {
            values.push(now);
        }
        for _ in 0..STEPS_PER_UNIT {
            let [start, middle, end] = past[0];
            let first = slope(now, start);
            let second = slope(now + STEP / 2.0 * first, middle);
            let third = slope(now + STEP / 2.0 * second, middle);
            let fourth = slope(now + STEP * third, end);
            let next = now + STEP / 6.0 * (first + 2.0 * second + 2.0 * third + fourth);
            // The middle is that of the cubic Hermite curve, which keeps the method's order.
            past[0] = [now, (now + next) / 2.0 + STEP / 8.0 * (first - slope(next, end)), next];
            past.rotate_left(1);
            now = next;
        }
    }
    Ok(values)
}
