//! How a rate or a momentum changes over the iterations, which count from 0.

use std::f64::consts::PI;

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
}

impl Schedule {
    /// The value at an iteration.
    pub fn at(&self, iteration: u64) -> f64 {
        let warmth = if iteration < self.warm_up { (iteration + 1) as f64 / self.warm_up as f64 } else { 1.0 };
        self.base * self.policy.at(iteration) * warmth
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
#[derive(Clone, Debug, PartialEq)]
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

    /// Takes one loss. It has stalled if more than `patience` in a row were no better; the count then starts again.
    pub fn has_stalled(&mut self, loss: f64) -> bool {
        let is_better = loss.is_finite() && self.best.is_none_or(|best| loss < best - self.threshold * best.abs());
        (self.best, self.waited) = if is_better { (Some(loss), 0) } else { (self.best, self.waited + 1) };
        let has_stalled = self.waited > self.patience;
        if has_stalled {
            self.waited = 0;
        }
        has_stalled
    }
}
