//! How gradients change the weights.

use sextant_graph::Error;
use sextant_train::{Decay, Method, Rules, Slowing};

use super::Schedule;

const EPSILON: f32 = 1e-8;
const SECOND_MOMENTUM: f32 = 0.999;

/// A method with its learning rate, which is a number or a [`Schedule`]. The formulas are Caffe's, and AdamW's is
/// PyTorch's. A setting that is out of range, or that the method does not have, is an error when training starts.
///
/// ```
/// use sextant::{Schedule, Solver};
///
/// let plain = Solver::adam(1e-3);
/// let lenet = Solver::sgd(Schedule::inverse(0.01, 1e-4, 0.75)).momentum(0.9).weight_decay(5e-4);
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Solver {
    rules: Rules,
    /// A setting that the method does not have.
    foreign: Option<&'static str>,
}

impl Solver {
    fn new(method: Method, rate: impl Into<Schedule>, momentum: f64) -> Self {
        Self { rules: Rules::new(method, rate.into().0, momentum), foreign: None }
    }

    /// Gradient descent, with no momentum unless one is set.
    pub fn sgd(rate: impl Into<Schedule>) -> Self {
        Self::new(Method::Sgd, rate, 0.0)
    }

    /// Nesterov's momentum, of 0.9.
    pub fn nesterov(rate: impl Into<Schedule>) -> Self {
        Self::new(Method::Nesterov, rate, 0.9)
    }

    /// AdaGrad.
    pub fn adagrad(rate: impl Into<Schedule>) -> Self {
        Self::new(Method::AdaGrad { delta: EPSILON }, rate, 0.0)
    }

    /// AdaDelta, whose usual rate is 1. Its running means decay by the momentum, of 0.9, and its epsilon is 1e-6.
    pub fn adadelta(rate: impl Into<Schedule>) -> Self {
        Self::new(Method::AdaDelta { delta: 1e-6 }, rate, 0.9)
    }

    /// RMSProp, with a second momentum of 0.99.
    pub fn rmsprop(rate: impl Into<Schedule>) -> Self {
        Self::new(Method::RmsProp { decay: 0.99, delta: EPSILON }, rate, 0.0)
    }

    /// Adam, with momenta of 0.9 and 0.999.
    pub fn adam(rate: impl Into<Schedule>) -> Self {
        Self::new(Method::Adam { second_momentum: SECOND_MOMENTUM, delta: EPSILON }, rate, 0.9)
    }

    /// Adam with its weight decay, of 0.01, taken straight from the weights.
    pub fn adamw(rate: impl Into<Schedule>) -> Self {
        Self::new(Method::AdamW { second_momentum: SECOND_MOMENTUM, delta: EPSILON }, rate, 0.9).weight_decay(0.01)
    }

    /// The momentum, or Adam's first beta: from 0 to below 1. AdaGrad and RMSProp have none.
    pub fn momentum(mut self, momentum: impl Into<Schedule>) -> Self {
        self.rules.momentum = momentum.into().0;
        self
    }

    /// The share of itself that the running mean of squared gradients keeps, in Adam, AdamW and RMSProp.
    pub fn second_momentum(mut self, share: f32) -> Self {
        match &mut self.rules.solver.method {
            Method::RmsProp { decay: kept, .. }
            | Method::Adam { second_momentum: kept, .. }
            | Method::AdamW { second_momentum: kept, .. } => *kept = share,
            _ => self.foreign = Some("second momentum"),
        }
        self
    }

    /// What keeps an adaptive method's division from zero: 1e-8 by default.
    pub fn epsilon(mut self, epsilon: f32) -> Self {
        match &mut self.rules.solver.method {
            Method::Sgd | Method::Nesterov => self.foreign = Some("epsilon"),
            Method::AdaGrad { delta }
            | Method::AdaDelta { delta }
            | Method::RmsProp { delta, .. }
            | Method::Adam { delta, .. }
            | Method::AdamW { delta, .. } => *delta = epsilon,
        }
        self
    }

    /// Pulls each weight towards zero by this share of its value (L2).
    pub fn weight_decay(mut self, strength: f32) -> Self {
        self.rules.solver.decay = Decay::L2(strength);
        self
    }

    /// Pulls each weight towards zero by this much (L1), in place of [`Self::weight_decay`].
    pub fn l1_decay(mut self, strength: f32) -> Self {
        self.rules.solver.decay = Decay::L1(strength);
        self
    }

    /// Scales the gradients down whenever the norm of them all together is above this. As in Caffe, it is the sum of
    /// accumulated gradients that is clipped.
    pub fn clip_gradients(mut self, norm: f32) -> Self {
        self.rules.solver.clip = Some(norm);
        self
    }

    /// Makes each update from the mean gradient of this many batches: Caffe's `iter_size`.
    pub fn accumulate(mut self, batches: usize) -> Self {
        self.rules.solver.batches = batches;
        self
    }

    /// Multiplies the rate by `factor` whenever more than `patience` tests in a row gave no lower loss.
    pub fn slow_on_plateau(mut self, factor: f64, patience: u64) -> Self {
        self.rules.slowing = Some(Slowing { factor, patience, least_rate: 0.0 });
        self
    }

    pub(super) fn rules(&self) -> Result<Rules, Error> {
        let refusal = |what| Error::invalid(format!("{} takes no {what}", self.rules.solver.method.name()));
        self.foreign.map_or_else(|| Ok(self.rules.clone()), |what| Err(refusal(what)))
    }
}
