//! Scaling the loss, so that small gradients survive being rounded to `f16`.
//!
//! The scale halves after an update whose gradients overflow, which is skipped, and otherwise grows slowly. It is kept
//! on the device as the number of halvings, from 0.

use std::f32::consts::LN_2;

use sextant_graph::{Result, Value};

use crate::programs::{flaw, grand_total};

/// The state.
pub const HALVINGS: &str = "halvings of the loss scale";

/// The scale's power of two at the start, and the range of the halvings.
const START: f32 = 12.0;
const RANGE: [f32; 2] = [-12.0, 16.0];
/// The updates in which the scale doubles.
const GROWTH: f32 = 2000.0;

pub fn scale(halvings: Value<'_>) -> Result<Value<'_>> {
    halvings.sub(START)?.mul(-LN_2)?.exp()?.detach()
}

/// What follows from the gradients of a scaled loss.
pub struct Unscaled<'g> {
    pub gradients: Vec<Value<'g>>,
    /// Not 0 if the update must be skipped.
    pub overflows: Value<'g>,
    pub halvings: Value<'g>,
}

pub fn unscaled<'g>(gradients: &[Value<'g>], halvings: Value<'g>) -> Result<Unscaled<'g>> {
    let add = |sum: Value<'g>, &gradient: &Value<'g>| sum.add(grand_total(flaw(gradient)?)?);
    let is_finite = gradients.iter().try_fold(halvings.graph().full(&[], 0.0)?, add)?.equal(0.0)?;
    // Past the least scale, the cause is another. Those gradients are let through, so that the run stops and says why.
    let overflows = is_finite.select(0.0, halvings.less(RANGE[1])?)?;
    let factor = scale(halvings)?.recip()?;
    Ok(Unscaled {
        gradients: gradients.iter().map(|gradient| gradient.mul(factor)).collect::<Result<_>>()?,
        overflows,
        halvings: overflows.select(halvings.add(1.0)?, halvings.sub(1.0 / GROWTH)?.maximum(RANGE[0])?)?,
    })
}
