//! Losses over classes.

use super::site::{Site, spliced};
use super::{Definition, many, one};
use crate::layers::{along, log_softmax};
use crate::{Result, Value};

pub const ALL: &[Definition] = &[
    one("NegativeLogLikelihoodLoss", "ignore_index reduction", |s| likelihood(s, s.images(0)?)).indices(&[1]),
    many("SoftmaxCrossEntropyLoss", "ignore_index reduction", |s| {
        let logs = log_softmax(s.images(0)?, 1)?;
        Ok(vec![likelihood(s, logs)?, logs])
    })
    .indices(&[1]),
];

fn likelihood<'g>(s: &Site<'_, 'g>, logs: Value<'g>) -> Result<Value<'g>> {
    let from = logs.shape();
    let labels = s.input(1)?.reshape(&spliced(&from, 1, &[1]))?;
    let is_ignored = labels.equal(s.operator.int("ignore_index").map_or(f32::NAN, |ignored| ignored as f32))?;
    let classes = is_ignored.select(0.0, labels)?;
    let weights =
        s.optional(2).map_or(s.number(1.0), |all| all.reshape(&along(1, from.len(), from[1]))?.gather(1, classes))?;
    let (losses, all) =
        (is_ignored.select(0.0, logs.gather(1, classes)?.neg()?.mul(weights)?)?, Vec::from_iter(0..from.len()));
    match s.choice("reduction", &["mean", "sum", "none"])? {
        "none" => losses.reshape(&spliced(&from, 1, &[])),
        "sum" => losses.sum(&all)?.reshape(&[]),
        _ => losses.sum(&all)?.div(is_ignored.select(0.0, weights)?.sum(&all)?)?.reshape(&[]),
    }
}
