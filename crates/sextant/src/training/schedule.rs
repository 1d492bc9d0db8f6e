//! How a rate or a momentum changes.

use sextant_train::{self as train, Policy};

/// A value for each iteration, counted from 0. A plain number converts to a constant one.
///
/// ```
/// use sextant::Schedule;
///
/// let rate = Schedule::constant(0.1).warm_up(100).then(1000, Schedule::cosine(0.1, 0.0, 4000));
/// assert_eq!([rate.at(49), rate.at(500), rate.at(5000)], [0.05, 0.1, 0.0]);
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Schedule(pub(crate) train::Schedule);

impl Schedule {
    fn new(base: f64, policy: Policy) -> Self {
        Self(train::Schedule::new(base, policy))
    }

    /// Always this value.
    pub fn constant(value: f64) -> Self {
        Self::new(value, Policy::Fixed)
    }

    /// Multiplied by `factor` after every `interval` iterations: Caffe's `step`.
    pub fn step(start: f64, factor: f64, interval: u64) -> Self {
        Self::new(start, Policy::Step { gamma: factor, size: interval })
    }

    /// Multiplied by `factor` at each of these iterations: Caffe's `multistep`.
    pub fn multistep(start: f64, factor: f64, iterations: &[u64]) -> Self {
        Self::new(start, Policy::MultiStep { gamma: factor, steps: iterations.to_vec() })
    }

    /// Multiplied by `factor` at every iteration: Caffe's `exp`.
    pub fn exponential(start: f64, factor: f64) -> Self {
        Self::new(start, Policy::Exp { gamma: factor })
    }

    /// `start * (1 + gamma * iteration) ^ -power`: Caffe's `inv`.
    pub fn inverse(start: f64, gamma: f64, power: f64) -> Self {
        Self::new(start, Policy::Inv { gamma, power })
    }

    /// `start * (1 - iteration / iterations) ^ power`, and then 0: Caffe's `poly`.
    pub fn polynomial(start: f64, power: f64, iterations: u64) -> Self {
        Self::new(start, Policy::Poly { power, end: iterations })
    }

    /// `height / (1 + exp(-gamma * (iteration - middle)))`: Caffe's `sigmoid`. It falls if `gamma` is negative.
    pub fn sigmoid(height: f64, gamma: f64, middle: u64) -> Self {
        Self::new(height, Policy::Sigmoid { gamma, middle })
    }

    /// Half a cosine from `start` to `end`, where it stays.
    pub fn cosine(start: f64, end: f64, iterations: u64) -> Self {
        // The policy scales its start, which therefore cannot be 0. No rate can tell this one from it.
        let start = if start == 0.0 { 1e-100 } else { start };
        Self::new(start, Policy::Cosine { floor: end / start, end: iterations })
    }

    /// A straight line from `start` to `end`, where it stays.
    pub fn linear(start: f64, end: f64, iterations: u64) -> Self {
        Self::new(1.0, Policy::Ramp { from: start, to: end, power: 1.0, end: iterations })
    }

    /// Over this many first iterations, the value also rises in equal steps to its whole.
    pub fn warm_up(self, iterations: u64) -> Self {
        Self(train::Schedule { warm_up: iterations, ..self.0 })
    }

    /// From this iteration on, `next` takes over, and counts its own from 0.
    pub fn then(self, iteration: u64, next: impl Into<Self>) -> Self {
        Self::new(1.0, Policy::Staged(vec![(iteration, self.0), (u64::MAX, next.into().0)]))
    }

    /// The value at an iteration.
    pub fn at(&self, iteration: u64) -> f64 {
        self.0.at(iteration)
    }
}

impl From<f64> for Schedule {
    fn from(value: f64) -> Self {
        Self::constant(value)
    }
}
