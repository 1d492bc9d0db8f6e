//! How a rate or a momentum changes over the iterations, which count from 0.

use std::f64::consts::PI;

use serde::{Deserialize, Serialize};

/// What multiplies a schedule's base. Up to `Sigmoid`, these are Caffe's `lr_policy`, with its names.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Policy {
    /// 1.
    Fixed,
    /// `gamma` once more after every `size` iterations.
    Step { gamma: f64, size: u64 },
    /// `gamma` once more at each of these iterations.
    MultiStep { gamma: f64, steps: Vec<u64> },
    /// `gamma ^ iteration`.
    Exp { gamma: f64 },
    /// `(1 + gamma * iteration) ^ -power`.
    Inv { gamma: f64, power: f64 },
    /// `(1 - iteration / end) ^ power`, and 0 beyond the end.
    Poly { power: f64, end: u64 },
    /// `1 / (1 + exp(-gamma * (iteration - middle)))`.
    Sigmoid { gamma: f64, middle: u64 },
    /// Half a cosine, from 1 to `floor` at the end, where it stays.
    Cosine { floor: f64, end: u64 },
    /// `from + (to - from) * (iteration / end) ^ power`, and `to` beyond the end.
    Ramp { from: f64, to: f64, power: f64, end: u64 },
    /// Each schedule for its number of iterations, counting its own from 0. The last goes on for ever.
    Staged(Vec<(u64, Schedule)>),
}

/// A value for each iteration.
#[derive(Clone, Debug, PartialEq)]
pub struct Schedule {
    /// Caffe's `base_lr`.
    pub base: f64,
    /// What multiplies it.
    pub policy: Policy,
    /// Over this many first iterations, the value also rises in equal steps to its whole.
    pub warm_up: u64,
    /// What it rises from.
    pub warm_from: f64,
}

impl Schedule {
    /// With no warm-up.
    pub fn new(base: f64, policy: Policy) -> Self {
        Self { base, policy, warm_up: 0, warm_from: 0.0 }
    }

    /// The same shape, with another value where this one has its base, or its first stage has.
    pub fn rebased(self, base: f64) -> Self {
        match self.height() {
            0.0 => Self { base, ..self },
            height => Self { base: self.base / height * base, ..self },
        }
    }

    fn height(&self) -> f64 {
        match &self.policy {
            Policy::Ramp { from, to, .. } => self.base * from.max(*to),
            Policy::Cosine { floor, .. } => self.base * floor.max(1.0),
            Policy::Staged(stages) => self.base * stages.first().map_or(1.0, |(_, first)| first.height()),
            _ => self.base,
        }
    }

    /// The value at an iteration.
    pub fn at(&self, iteration: u64) -> f64 {
        let warmth = if iteration < self.warm_up { (iteration + 1) as f64 / self.warm_up as f64 } else { 1.0 };
        self.base * self.policy.at(iteration) * warmth + self.warm_from * (1.0 - warmth)
    }
}

impl Policy {
    fn at(&self, iteration: u64) -> f64 {
        let (time, share) = (iteration as f64, |end: u64| (iteration as f64 / end.max(1) as f64).min(1.0));
        match *self {
            Self::Fixed => 1.0,
            Self::Step { gamma, size } => gamma.powf((iteration / size.max(1)) as f64),
            Self::MultiStep { gamma, ref steps } => {
                gamma.powf(steps.iter().filter(|&&step| step <= iteration).count() as f64)
            }
            Self::Exp { gamma } => gamma.powf(time),
            Self::Inv { gamma, power } => (1.0 + gamma * time).powf(-power),
            Self::Poly { power, end } => (1.0 - share(end)).powf(power),
            Self::Sigmoid { gamma, middle } => (1.0 + (gamma * (middle as f64 - time)).exp()).recip(),
            Self::Cosine { floor, end } => floor + (1.0 - floor) * (1.0 + (PI * share(end)).cos()) / 2.0,
            Self::Ramp { from, to, power, end } => from + (to - from) * share(end).powf(power),
            Self::Staged(ref stages) => {
                let Some(((_, last), earlier)) = stages.split_last() else { return 1.0 };
                let mut left = iteration;
                for (length, stage) in earlier {
                    let Some(rest) = left.checked_sub(*length) else { return stage.at(left) };
                    left = rest;
                }
                last.at(left)
            }
        }
    }
}

/// Watches a validation loss, to lower the rate or to stop when that no longer falls.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plateau {
    patience: u64,
    threshold: f64,
    best: Option<f64>,
    /// The losses since the best, or since the last stall.
    waited: u64,
}

impl Plateau {
    /// A loss counts as better if it is below the best by the share `threshold` of it.
    pub fn new(patience: u64, threshold: f64) -> Self {
        Self { patience, threshold, best: None, waited: 0 }
    }

    /// With what an earlier run's watcher had seen.
    pub fn after(self, earlier: &Self) -> Self {
        Self { best: earlier.best, waited: earlier.waited, ..self }
    }

    /// Takes one loss. It has stalled if more than `patience` in a row were no better; the count then starts again.
    pub fn has_stalled(&mut self, loss: f64) -> bool {
        let is_better = loss.is_finite() && self.best.is_none_or(|best| loss < best - self.threshold * best.abs());
        (self.best, self.waited) = if is_better { (Some(loss), 0) } else { (self.best, self.waited.saturating_add(1)) };
        let has_stalled = self.waited > self.patience;
        if has_stalled {
            self.waited = 0;
        }
        has_stalled
    }
}
